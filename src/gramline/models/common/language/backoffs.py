"""The backoff weights that make each context's probabilities sum to 1."""

import numpy as np

from gramline.core.arrays import Array, Float64Array, UInt32Array
from gramline.kernels import kernel
from gramline.models.common.language.trie import Trie, parents_in

LEAST_MASS = 1e-7  # Less than this is lost in the rounding of float32 probabilities.


def set_backoffs(trie: Trie, contexts: slice, log_probs: Array, suffix_log_probs: Array) -> None:
    """gamma(c) = (1 - sum p(w | c)) / (1 - sum p(w | shorter c)), over the w that c lists."""
    parents, count = parents_in(trie, contexts), contexts.stop - contexts.start
    left = mass_left(parents, np.exp(log_probs * np.log(10)), count)
    suffix_left = mass_left(parents, np.exp(suffix_log_probs * np.log(10)), count)
    trie.backoffs[contexts] = np.log10(left / suffix_left)


def mass_left(parents: UInt32Array, probs: Array, count: int) -> Float64Array:
    """For each of `count` contexts, 1 less the `probs` of the n-grams that have it as parent."""
    return np.maximum(1 - mass_listed(parents, probs, count), LEAST_MASS)


def mass_listed(parents: UInt32Array, probs: Array, count: int) -> Float64Array:
    """`np.bincount(parents, probs, count)`, without its copies of both arrays."""
    sums = np.zeros(count)
    _add_to_parents(parents, probs, sums)
    return sums


@kernel
def _add_to_parents(parents: UInt32Array, probs: Array, sums: Float64Array) -> None:
    for i in range(parents.size):
        sums[parents[i]] += probs[i]
