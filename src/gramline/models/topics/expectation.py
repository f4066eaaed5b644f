"""The E-step: sharing each token among the topics.

A token of word w in document d gives topic k the share θ[d, k] φ[w, k] / p, where p is the sum of
those products. Topics lie along the last axis, which zeros pad to a whole number of lanes.
"""

from typing import Any, NamedTuple

import numpy as np

from gramline.core.arrays import (
    Float32Array,
    Float64Array,
    Int32Array,
    Int64Array,
    frozen,
)
from gramline.kernels import inline, kernel
from gramline.kernels.intrinsics import prefetch
from gramline.kernels.simd import WIDTH, aligned_zeros, as_lanes, spread
from gramline.models.text.bags import Bags

_RUN = 48
_MOST_ROUNDS = 200
_SETTLED = 1e-4  # The largest move of a topic's share at which inference stops.


def width_of(topics: int) -> int:
    return -(-topics // WIDTH) * WIDTH


def table_for(words: int, topics: int) -> Float32Array:
    """Zeros, with a padded row for each word."""
    return aligned_zeros(words, width_of(topics) // WIDTH).reshape(words, -1)


def in_lanes(matrix: Float32Array) -> Float32Array:
    return matrix.reshape(len(matrix), matrix.shape[1] // WIDTH, WIDTH)


class Work(NamedTuple):
    """What the kernels write, with topics in lanes."""

    theta: Float32Array  # The mixture of the document in hand.
    pull: Float32Array  # Times theta, its new counts.
    partial: Float32Array  # For a run of its words, p before the lanes are added.
    chances: Float32Array  # For each entry, p.
    pulls: Float32Array  # For each word that is being learnt. Times φ, its new counts.

    @classmethod
    def of(cls, bags: Bags, phi: Float32Array, learning: bool) -> "Work":
        blocks, chances = phi.shape[1] // WIDTH, np.empty(len(bags.words), np.float32)
        pulls = aligned_zeros(len(phi) if learning else 0, blocks)
        return cls(
            aligned_zeros(blocks), aligned_zeros(blocks), aligned_zeros(_RUN), chances, pulls
        )


def infer(bags: Bags, phi: Float32Array, topics: int, alpha: float) -> Float64Array:
    """Each document's mixture under fixed topics. It is the one maximum of a concave function."""
    mixtures = np.empty((len(bags.offsets) - 1, topics))
    _infer(bags.frozen(), frozen(in_lanes(phi)), alpha, Work.of(bags, phi, False), mixtures)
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


@kernel
def _share(bags: Bags, document: int, table: Float32Array, work: Work) -> None:
    """For each of a document's words: p, pull += φ count / p, and pulls += θ count / p.

    The loops over words are innermost, so that many words are fetched from memory at once.
    """
    offsets, all_words, counts = bags
    phi, theta, pull = as_lanes(table), as_lanes(work.theta), as_lanes(work.pull)
    partial, sums, pulls = work.partial, as_lanes(work.partial), as_lanes(work.pulls)
    chances = work.chances
    for start in range(offsets[document], offsets[document + 1], _RUN):
        words = all_words[start : min(start + _RUN, offsets[document + 1])]
        for word in words:
            for block in range(0, theta.size, 2):  # Two to a cache line.
                prefetch(phi, word * theta.size + block)
                if len(pulls):
                    prefetch(pulls, word * theta.size + block)
        for i in range(words.size):
            sums[i] = theta[0] * phi[np.uint32(words[i]), 0]
        for block in range(1, theta.size):
            own = theta[block]
            for i in range(words.size):
                sums[i] += own * phi[np.uint32(words[i]), block]
        for i in range(words.size):
            low = (partial[i, 0] + partial[i, 1]) + (partial[i, 2] + partial[i, 3])
            p = low + (partial[i, 4] + partial[i, 5]) + (partial[i, 6] + partial[i, 7])
            entry = np.uint64(start + i)
            chances[entry], sums[i] = p, spread(np.float32(counts[entry]) / p)
        for block in range(theta.size):
            own, total = theta[block], pull[block]
            for i in range(words.size):
                total += phi[np.uint32(words[i]), block] * sums[i]
                if len(pulls):
                    pulls[np.uint32(words[i]), block] += own * sums[i]
            pull[block] = total


@kernel
def sweep(
    bags: Bags,
    phi: Float32Array,
    now: Float32Array,
    before: Float32Array,
    momentum: float,
    alpha: float,
    work: Work,
) -> float:
    """One EM step from the documents' topic counts `now`, carried on by `momentum`.

    The new counts replace `before`. `work.pulls` × φ are the words' new counts. Gives Σ log θ.
    """
    topics, theta, pull = now.shape[1], work.theta.ravel(), work.pull.ravel()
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
        _share(bags, document, phi, work)
        for k in range(topics):
            before[document, k] = theta[k] * pull[k]
    return float(log_thetas + np.log(product))


@kernel
def _infer(bags: Bags, phi: Float32Array, alpha: float, work: Work, mixtures: Float64Array) -> None:
    topics, theta, pull = mixtures.shape[1], work.theta.ravel(), work.pull.ravel()
    for document in range(len(mixtures)):
        mixture = mixtures[document]
        for k in range(topics):
            theta[k] = 1 / topics
        for _ in range(_MOST_ROUNDS):
            _share(bags, document, phi, work)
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
