"""Linear regression: least squares, and its Bayesian form."""
