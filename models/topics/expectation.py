"""The E-step: sharing each token among the topics.

A token of word w in document d gives topic k the share θ[d, k] φ[w, k] / p, where p is the sum of
those products. Topics lie along the last axis, which zeros pad to a whole number of lanes.
"""

from typing import Any

import numpy as np

from gramline.core.arrays import (
    Float32Array,
    Float64Array,
    Int32Array,
    Int64Array,
    frozen,
)
from gramline.core.kernels import inline, kernel
from gramline.models.aligner.lanes import WIDTH, Lanes, as_lanes, spread
from gramline.models.text.bags import Bags

_RUN = 128
_MOST_ROUNDS = 200
_SETTLED = 1e-4  # The largest move of a topic's share at which inference stops.


def width_of(topics: int) -> int:
    return -(-topics // WIDTH) * WIDTH


def in_lanes(matrix: Float32Array) -> Float32Array:
    return matrix.reshape(len(matrix), matrix.shape[1] // WIDTH, WIDTH)


def infer(bags: Bags, phi: Float32Array, topics: int, alpha: float) -> Float64Array:
    """Each document's mixture under fixed topics. It is the one maximum of a concave function."""
    mixtures = np.empty((len(bags.offsets) - 1, topics))
    _infer(*bags.frozen(), frozen(in_lanes(phi)), alpha, mixtures)
    return mixtures


@kernel
def word_chances(
    offsets: Int64Array,
    words: Int32Array,
    phi: Float32Array,
    mixtures: Float64Array,
    chances: Float64Array,
) -> None:
    for document in range(len(mixtures)):
        for entry in range(offsets[document], offsets[document + 1]):
            chances[entry] = 0.0
            for k in range(mixtures.shape[1]):
                chances[entry] += mixtures[document, k] * phi[words[entry], k]


@inline
def ahead(now: Any, before: Any, momentum: Any) -> Any:
    """A count carried on in the direction of its last move, but kept well above zero."""
    return max(now + momentum * (now - before), np.float32(0.25) * now)


@inline
def _share(
    words: Int32Array,
    counts: Int32Array,
    phi: Lanes,
    theta: Lanes,
    partial: Float32Array,
    chances: Float32Array,
    pull: Lanes,
    pulls: Lanes,
) -> None:
    """For up to _RUN of a document's words: p, pull += φ count / p, and pulls += θ count / p.

    The loops over words are innermost, so that many words are fetched from memory at once.
    """
    sums = as_lanes(partial)
    for i in range(words.size):
        sums[i] = theta[0] * phi[np.uint32(words[i]), 0]
    for block in range(1, theta.size):
        own = theta[block]
        for i in range(words.size):
            sums[i] += own * phi[np.uint32(words[i]), block]
    for i in range(words.size):
        low = (partial[i, 0] + partial[i, 1]) + (partial[i, 2] + partial[i, 3])
        chances[i] = low + (partial[i, 4] + partial[i, 5]) + (partial[i, 6] + partial[i, 7])
        sums[i] = spread(np.float32(counts[i]) / chances[i])
    for block in range(theta.size):
        own, total = theta[block], pull[block]
        for i in range(words.size):
            total += phi[np.uint32(words[i]), block] * sums[i]
            if len(pulls):
                pulls[np.uint32(words[i]), block] += own * sums[i]
        pull[block] = total


@kernel
def sweep(
    offsets: Int64Array,
    words: Int32Array,
    counts: Int32Array,
    phi: Float32Array,
    now: Float32Array,
    before: Float32Array,
    momentum: float,
    alpha: float,
    chances: Float32Array,
    pulls: Float32Array,
) -> float:
    """One EM step from the documents' topic counts `now`, carried on by `momentum`.

    The new counts replace `before`. `pulls` × φ are the words' new counts. Gives Σ log θ.
    """
    topics, blocks = now.shape[1], phi.shape[1]
    vectors = np.zeros((2, blocks, WIDTH), np.float32)
    theta, pull = vectors[0].ravel(), vectors[1].ravel()
    partial = np.empty((_RUN, WIDTH), np.float32)
    theta_lanes, pull_lanes = as_lanes(vectors[0]), as_lanes(vectors[1])
    phi_lanes, word_lanes = as_lanes(phi), as_lanes(pulls)
    log_thetas, product = 0.0, 1.0
    for document in range(len(now)):
        total = 0.0
        for k in range(topics):
            theta[k] = ahead(now[document, k], before[document, k], momentum) + alpha
            total += theta[k]
        for k in range(topics):
            theta[k] /= total
            pull[k] = 0
            product *= theta[k]
            if product < 1e-250:
                log_thetas, product = log_thetas + np.log(product), 1.0
        for start in range(offsets[document], offsets[document + 1], _RUN):
            stop = min(start + _RUN, offsets[document + 1])
            _share(
                words[start:stop],
                counts[start:stop],
                phi_lanes,
                theta_lanes,
                partial,
                chances[start:stop],
                pull_lanes,
                word_lanes,
            )
        for k in range(topics):
            before[document, k] = theta[k] * pull[k]
    return float(log_thetas + np.log(product))


@kernel
def _infer(
    offsets: Int64Array,
    words: Int32Array,
    counts: Int32Array,
    phi: Float32Array,
    alpha: float,
    mixtures: Float64Array,
) -> None:
    topics, blocks = mixtures.shape[1], phi.shape[1]
    vectors = np.zeros((2, blocks, WIDTH), np.float32)
    theta, pull = vectors[0].ravel(), vectors[1].ravel()
    partial = np.empty((_RUN, WIDTH), np.float32)
    theta_lanes, pull_lanes, phi_lanes = as_lanes(vectors[0]), as_lanes(vectors[1]), as_lanes(phi)
    chances, nothing = np.empty(_RUN, np.float32), as_lanes(np.empty((0, 1, WIDTH), np.float32))
    for document in range(len(mixtures)):
        mixture = mixtures[document]
        for k in range(topics):
            theta[k] = 1 / topics
        for _ in range(_MOST_ROUNDS):
            for start in range(offsets[document], offsets[document + 1], _RUN):
                stop = min(start + _RUN, offsets[document + 1])
                _share(
                    words[start:stop],
                    counts[start:stop],
                    phi_lanes,
                    theta_lanes,
                    partial,
                    chances,
                    pull_lanes,
                    nothing,
                )
            total = move = 0.0
            for k in range(topics):
                mixture[k] = theta[k] * pull[k] + alpha
                total += mixture[k]
            for k in range(topics):
                mixture[k] /= total
                move = max(move, abs(mixture[k] - theta[k]))
                theta[k], pull[k] = mixture[k], 0
            if move < _SETTLED:
                break
