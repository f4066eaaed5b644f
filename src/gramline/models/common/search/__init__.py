"""Searches under a language model, which the segmenter, the corrector and the translator share."""
