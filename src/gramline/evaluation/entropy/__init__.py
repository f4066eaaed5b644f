"""The entropy of a corpus: exact figures for its words, bounds, and estimates for its source."""
