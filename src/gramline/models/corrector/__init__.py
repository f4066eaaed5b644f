"""Spelling correction: a language model as the prior, and a model of slips as the channel."""
