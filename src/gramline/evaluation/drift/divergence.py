"""How far apart two sets of counts are, and which outcomes make them so."""

import numpy as np

from gramline.core.arrays import Array, Float64Array


def divergence_parts(first: Array, second: Array) -> Float64Array:
    """Each outcome's part of the Jensen-Shannon divergence between two arrays of counts, in bits.

    Outcomes lie along the last axis. To rank only some, add one that counts all the others.
    """
    p, q = (counts / np.maximum(counts.sum(-1, keepdims=True), 1) for counts in (first, second))
    mean = np.maximum((p + q) / 2, 1e-300)
    parts = [shares * np.log2(np.where(shares > 0, shares / mean, 1)) for shares in (p, q)]
    return np.asarray(np.maximum((parts[0] + parts[1]) / 2, 0))
