"""Anomaly scores: the share of training rows that are more likely than a given one."""

import numpy as np

from gramline.core.arrays import Float64Array
from gramline.models.common.gaussians.mixture import Gaussians

QUANTILES = 2000


def quantiles(gaussians: Gaussians, sample: Float64Array) -> Float64Array:
    """Evenly spaced ranks of the training rows' log-likelihoods, lowest first."""
    pieces = np.array_split(sample, len(sample) // 1024 + 1)  # Few posteriors are held at once.
    likelihoods = np.concatenate(
        [gaussians.completed(piece, gaussians.posteriors(piece)[1]) for piece in pieces]
    )
    count = min(len(likelihoods), QUANTILES)
    return np.sort(likelihoods)[np.arange(1, count + 1) * (len(likelihoods) + 1) // (count + 1) - 1]


def scores(likelihoods: Float64Array, quantiles: Float64Array) -> Float64Array:
    """From 0 to 1. Past the lowest quantile scores still rise, so that outliers can be ranked."""
    below = np.interp(likelihoods, quantiles, np.arange(1, len(quantiles) + 1))
    beyond = np.maximum(quantiles[0] - likelihoods, 0)
    return np.asarray(1 - below / (len(quantiles) + 1) / (1 + np.log1p(beyond)))
