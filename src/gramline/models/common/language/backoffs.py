"""The backoff weights that make each context's probabilities sum to 1."""

import numpy as np

from gramline.core.arrays import Array, Float64Array, UInt32Array
from gramline.kernels import kernel

LEAST_MASS = 1e-7  # Less than this is lost in the rounding of float32 probabilities.


def backoff_weights(parents: UInt32Array, probs: Array, suffix_probs: Array, count: int) -> Array:
    """gamma(c) = (1 - sum p(w | c)) / (1 - sum p(w | shorter c)), over the w that c lists."""
    return mass_left(parents, probs, count) / mass_left(parents, suffix_probs, count)


def mass_left(parents: UInt32Array, probs: Array, count: int) -> Float64Array:
    """For each of `count` contexts, 1 less the `probs` of the n-grams that have it as parent."""
    left = np.ones(count)
    _subtract(parents, probs, left)
    return np.maximum(left, LEAST_MASS, out=left)


@kernel
def _subtract(parents: UInt32Array, probs: Array, left: Float64Array) -> None:
    for i in range(parents.size):
        left[parents[i]] -= probs[i]
