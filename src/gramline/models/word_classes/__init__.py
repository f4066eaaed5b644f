"""Word classes by exchange clustering, and the language model that they give."""
