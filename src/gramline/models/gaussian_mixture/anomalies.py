"""Anomaly scores: the share of training rows that are more likely than a given one."""

import numpy as np

from gramline.core.arrays import Float64Array

QUANTILES = 2000


def quantiles(likelihoods: Float64Array) -> Float64Array:
    """Evenly spaced ranks of the training rows' log-likelihoods, lowest first."""
    count = min(len(likelihoods), QUANTILES)
    return np.sort(likelihoods)[np.arange(1, count + 1) * (len(likelihoods) + 1) // (count + 1) - 1]


def scores(likelihoods: Float64Array, quantiles: Float64Array) -> Float64Array:
    """From 0 to 1. Past the lowest quantile scores still rise, so that outliers can be ranked."""
    below = np.interp(likelihoods, quantiles, np.arange(1, len(quantiles) + 1))
    beyond = np.maximum(quantiles[0] - likelihoods, 0)
    return np.asarray(1 - below / (len(quantiles) + 1) / (1 + np.log1p(beyond)))
