"""Phrase-based translation: the noisy channel, as a log-linear model with a beam decoder."""
