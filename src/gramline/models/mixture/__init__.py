"""Linear interpolation of language models."""
