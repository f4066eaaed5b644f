"""Measuring models and corpora: comparison, drift and entropy."""
