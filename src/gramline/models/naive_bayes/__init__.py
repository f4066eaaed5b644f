"""Naive Bayes over word or character n-grams, tuned and calibrated on held-out rows."""
