"""The E-step: sharing each token among the topics.

A token of word w in document d gives topic k the share θ[d, k] φ[w, k] / p, where p is the sum of
those products. Topics lie along the last axis, which zeros pad to a whole number of lanes.
"""

from typing import Any, NamedTuple

import numpy as np

from gramline.core.arrays import Float32Array, Float64Array, Int32Array, Int64Array, frozen
from gramline.kernels import inline, kernel
from gramline.kernels.intrinsics import prefetch
from gramline.kernels.simd import WIDTH, aligned_zeros, as_lanes, spread
from gramline.models.text.bags import Bags

_STRETCH = 48  # A document's words are taken this many at a time.
_LEAST_PRODUCT = 1e-250  # A product of probabilities is logged before it can underflow.
_LEAST_KEPT = 0.25  # The share of a count that momentum must leave.
_MOST_ROUNDS = 200
_TOLERANCE = 1e-4  # The largest move of a topic's share at which inference stops.


def width_of(topics: int) -> int:
    """The number of topics, rounded up to whole lanes."""
    return -(-topics // WIDTH) * WIDTH


def table_for(words: int, topics: int) -> Float32Array:
    """Zeros, with a padded row for each word."""
    return aligned_zeros(words, width_of(topics) // WIDTH).reshape(words, -1)


def in_lanes(matrix: Float32Array) -> Float32Array:
    return matrix.reshape(len(matrix), matrix.shape[1] // WIDTH, WIDTH)


class Buffers(NamedTuple):
    """What the kernels write, with topics in lanes."""

    theta: Float32Array  # The mixture of the document in hand.
    theta_gradient: Float32Array  # Of its log-likelihood. Times θ, it gives its new counts.
    partial: Float32Array  # For a stretch of its words, p before the lanes are added.
    probabilities: Float32Array  # For each entry, p.
    phi_gradient: Float32Array  # Times φ, the words' new counts. It is empty unless learning.

    @classmethod
    def of(cls, bags: Bags, phi: Float32Array, learning: bool) -> "Buffers":
        blocks = phi.shape[1] // WIDTH
        return cls(
            theta=aligned_zeros(blocks),
            theta_gradient=aligned_zeros(blocks),
            partial=aligned_zeros(_STRETCH),
            probabilities=np.empty(len(bags.words), np.float32),
            phi_gradient=aligned_zeros(len(phi) if learning else 0, blocks),
        )


def infer(bags: Bags, phi: Float32Array, topics: int, alpha: float) -> Float64Array:
    """Each document's mixture under fixed topics. It is the one maximum of a concave function."""
    mixtures = np.empty((len(bags.offsets) - 1, topics))
    buffers = Buffers.of(bags, phi, learning=False)
    _infer(bags.frozen(), frozen(in_lanes(phi)), alpha, buffers, mixtures)
    return mixtures


@kernel
def predict_words(
    words: Int32Array,
    offsets: Int64Array,
    phi: Float32Array,
    mixtures: Float64Array,
    probabilities: Float64Array,
) -> None:
    for document in range(len(mixtures)):
        for entry in range(offsets[document], offsets[document + 1]):
            probabilities[entry] = 0.0
            for k in range(mixtures.shape[1]):
                probabilities[entry] += mixtures[document, k] * phi[words[entry], k]


@inline
def extrapolate(now: Any, before: Any, momentum: Any) -> Any:
    """A count carried on in the direction of its last move, but kept well above zero."""
    return max(now + momentum * (now - before), np.float32(_LEAST_KEPT) * now)


@kernel
def _share_tokens(bags: Bags, document: int, table: Float32Array, buffers: Buffers) -> None:
    """For each of a document's words: finds p, and adds count / p × (φ, θ) to the gradients.

    The loops over words are innermost, so that many words are fetched from memory at once.
    """
    offsets, all_words, counts = bags
    phi, phi_gradient = as_lanes(table), as_lanes(buffers.phi_gradient)
    theta, theta_gradient = as_lanes(buffers.theta), as_lanes(buffers.theta_gradient)
    partial, sums = buffers.partial, as_lanes(buffers.partial)
    probabilities = buffers.probabilities
    for start in range(offsets[document], offsets[document + 1], _STRETCH):
        words = all_words[start : min(start + _STRETCH, offsets[document + 1])]
        for word in words:
            for block in range(0, theta.size, 2):  # Two to a cache line.
                prefetch(phi, word * theta.size + block)
                if len(phi_gradient):
                    prefetch(phi_gradient, word * theta.size + block)
        for i in range(words.size):
            sums[i] = theta[0] * phi[np.uint32(words[i]), 0]
        for block in range(1, theta.size):
            theta_block = theta[block]
            for i in range(words.size):
                sums[i] += theta_block * phi[np.uint32(words[i]), block]
        for i in range(words.size):  # From here on, `sums` holds count / p.
            low = (partial[i, 0] + partial[i, 1]) + (partial[i, 2] + partial[i, 3])
            p = low + (partial[i, 4] + partial[i, 5]) + (partial[i, 6] + partial[i, 7])
            entry = np.uint64(start + i)
            probabilities[entry], sums[i] = p, spread(np.float32(counts[entry]) / p)
        for block in range(theta.size):
            theta_block, total = theta[block], theta_gradient[block]
            for i in range(words.size):
                total += phi[np.uint32(words[i]), block] * sums[i]
                if len(phi_gradient):
                    phi_gradient[np.uint32(words[i]), block] += theta_block * sums[i]
            theta_gradient[block] = total


@kernel
def sweep(
    bags: Bags,
    phi: Float32Array,
    now: Float32Array,
    before: Float32Array,
    momentum: float,
    alpha: float,
    buffers: Buffers,
) -> float:
    """One EM step from the documents' topic counts `now`, carried on by `momentum`.

    The new counts replace `before`, and `buffers.phi_gradient` is added to. Gives Σ log θ.
    """
    topics = now.shape[1]
    theta, theta_gradient = buffers.theta.ravel(), buffers.theta_gradient.ravel()
    log_thetas, product = 0.0, 1.0
    for document in range(len(now)):
        total = 0.0
        for k in range(topics):
            theta[k] = extrapolate(now[document, k], before[document, k], momentum) + alpha
            total += theta[k]
        for k in range(topics):
            theta[k] /= total
            theta_gradient[k] = 0
            product *= theta[k]
            if product < _LEAST_PRODUCT:
                log_thetas, product = log_thetas + np.log(product), 1.0
        _share_tokens(bags, document, phi, buffers)
        for k in range(topics):
            before[document, k] = theta[k] * theta_gradient[k]
    return float(log_thetas + np.log(product))


@kernel
def _infer(
    bags: Bags, phi: Float32Array, alpha: float, buffers: Buffers, mixtures: Float64Array
) -> None:
    topics = mixtures.shape[1]
    theta, theta_gradient = buffers.theta.ravel(), buffers.theta_gradient.ravel()
    for document in range(len(mixtures)):
        mixture = mixtures[document]
        for k in range(topics):
            theta[k] = 1 / topics
        for _ in range(_MOST_ROUNDS):
            _share_tokens(bags, document, phi, buffers)
            total = move = 0.0
            for k in range(topics):
                mixture[k] = theta[k] * theta_gradient[k] + alpha
                total += mixture[k]
            for k in range(topics):
                mixture[k] /= total
                move = max(move, abs(mixture[k] - theta[k]))
                theta[k], theta_gradient[k] = mixture[k], 0
            if move < _TOLERANCE:
                break
