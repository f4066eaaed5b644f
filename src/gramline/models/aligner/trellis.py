"""Sums over all alignments in one direction, for a group of pairs that are padded to one shape.

Each generated word j comes from one given word i, or from none. Its emission is the ratio of its
probability to its unigram probability, so a sum is a likelihood ratio. Given position 0 is the
start, and given words count from 1. Each SIMD lane holds one pair of the group.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gramline.core.arrays import Float32Array
from gramline.core.limits import limits
from gramline.core.spill import Spill
from gramline.kernels import inline, kernel
from gramline.kernels.simd import WIDTH, Lanes, aligned_zeros, as_lanes, larger, spread

# A jump by d weighs 1 + locality * DECAY^|d|, plus a learnt weight if d is within REACH. Both
# terms can be summed in one sweep, so a pair's time is linear in its cells.
REACH, DECAY = 6, 0.85
BAND = 2 * REACH + 1
PADDED_BAND = 2 * WIDTH
_SMALL_GRID = 1 << 15  # Cells. Seven such grids take 7 MB.

GridMaker = Callable[[int, int], Float32Array]


def grid_maker() -> GridMaker:
    """Makes grids as `aligned_zeros` does, but those of very long pairs go to disk if they must."""
    spill = Spill(0.25 / limits().threads)

    def grid(height: int, width: int) -> Float32Array:
        if height * width <= _SMALL_GRID:
            return aligned_zeros(height, width)
        return spill.zeros(height * width * WIDTH, np.float32).reshape(height, width, WIDTH)

    return grid


class Trellis(NamedTuple):
    """The working arrays of one direction. The last axis of each is the lanes."""

    is_given: Float32Array  # [REACH + i]: 1 for a word, else 0.
    is_generated: Float32Array  # [REACH + 1 + j]: the other direction's `is_given`.
    near: Float32Array  # [REACH + i, REACH + d]: the learnt weight of a jump from i by d.
    emission: Float32Array  # [j, i]
    null: Float32Array  # [j]: 1 in padding, which leaves the state as it is.
    linked: Float32Array  # [j, i]: the probability that j comes from i.
    sums: Float32Array  # [j]: the likelihood ratio of word j, given those before.
    alpha: Float32Array  # [j, i]: the probability that i has the last link before j.
    vectors: Float32Array  # Four scratch vectors of [REACH + i].
    jumps: Float32Array  # [i, REACH + d]: expected jumps over their weight; last, see `infer`.

    @classmethod
    def both(cls, height: int, width: int, grid: GridMaker) -> tuple["Trellis", "Trellis"]:
        """The trellis in which `height` words are given, and that of the reverse direction."""
        sizes = height + 1, width + 1
        present = [aligned_zeros(size + 2 * REACH) for size in sizes]
        forward, reverse = (
            cls(
                is_given=present[side],
                is_generated=present[1 - side],
                near=aligned_zeros(states + 2 * REACH, PADDED_BAND),
                emission=grid(words, states),
                null=aligned_zeros(words),
                linked=grid(words, states),
                sums=aligned_zeros(words),
                alpha=grid(words, states),
                vectors=aligned_zeros(4, max(sizes) + 2 * REACH),
                jumps=aligned_zeros(states, BAND + 1),
            )
            for side, (states, words) in enumerate((sizes, sizes[::-1]))
        )
        return forward, reverse


_NORMALIZER, _MOVING, _BETA, _LOCAL = range(4)  # The rows of `vectors` in the HMM's passes.


@inline
def _add_near_jumps(near: Lanes, values: Lanes, i: Any, total: Lanes) -> Lanes:
    for d in range(BAND):
        total += near[REACH + i, d] * values[i + d]
    return total


@inline
def _sum_local_jumps(values: Lanes, states: int, locality: float, local: Lanes) -> None:
    """For each state i, the sum over all k of locality * DECAY^|k - i| * values[REACH + k]."""
    from_left = from_right = spread(0)
    for i in range(states):
        from_left = local[i] = from_left * DECAY + values[REACH + i]
    for step in range(states):
        i = states - 1 - step
        from_right = (from_right + values[REACH + i + 1]) * DECAY
        local[i] = (local[i] + from_right) * locality


@kernel
def forward_pass(trellis: Trellis, words: int, states: int, locality: float) -> None:
    """The HMM's forward algorithm. `uniform` is the mass that reaches every state alike."""
    emission, null = as_lanes(trellis.emission), as_lanes(trellis.null)
    near = as_lanes(trellis.near)
    is_given, is_generated = as_lanes(trellis.is_given), as_lanes(trellis.is_generated)
    linked, sums, alpha = as_lanes(trellis.linked), as_lanes(trellis.sums), as_lanes(trellis.alpha)
    normalizer = as_lanes(trellis.vectors)[_NORMALIZER]
    leaving, local = as_lanes(trellis.vectors)[_MOVING], as_lanes(trellis.vectors)[_LOCAL]
    count = spread(0)
    for i in range(states + 2 * REACH):
        leaving[i] = spread(0)
        count += is_given[i]
    _sum_local_jumps(is_given, states, locality, local)
    for i in range(states):
        normalizer[i] = 1 / _add_near_jumps(near, is_given, i, count + local[i])  # Of jumps from i.
        alpha[0, i] = spread(i == 0)
    for j in range(words):
        uniform = total = spread(0)
        for i in range(states):
            leaving[REACH + i] = alpha[j, i] * normalizer[i]
            uniform += leaving[REACH + i]
        _sum_local_jumps(leaving, states, locality, local)
        for i in range(states):
            arriving = uniform + local[i]
            for d in range(BAND):
                arriving += near[i + d, BAND - 1 - d] * leaving[i + d]
            linked[j, i] = arriving * emission[j, i]
            alpha[j + 1, i] = linked[j, i] + null[j] * alpha[j, i]
            total += alpha[j + 1, i]
        is_word = is_generated[REACH + 1 + j]
        sums[j] = total * is_word + (1 - is_word)
        scale = 1 / sums[j]
        for i in range(states):
            alpha[j + 1, i] *= scale


@kernel
def backward_pass(
    trellis: Trellis, words: int, states: int, locality: float, count_jumps: bool
) -> None:
    """Turns `linked` into posteriors, given also that a last jump ends just past the last word."""
    emission, null = as_lanes(trellis.emission), as_lanes(trellis.null)
    near = as_lanes(trellis.near)
    linked, sums, alpha = as_lanes(trellis.linked), as_lanes(trellis.sums), as_lanes(trellis.alpha)
    is_given, jumps = as_lanes(trellis.is_given), as_lanes(trellis.jumps)
    vectors = as_lanes(trellis.vectors)
    normalizer, arriving, beta = vectors[_NORMALIZER], vectors[_MOVING], vectors[_BETA]
    local = vectors[_LOCAL]
    total = arriving[REACH] = spread(0)
    for i in range(states):
        arriving[REACH + i + 1] = is_given[REACH + i] * (1 - is_given[REACH + i + 1])
    _sum_local_jumps(arriving, states, locality, local)
    for i in range(states):
        beta[i] = _add_near_jumps(near, arriving, i, 1 + local[i])
        total += alpha[words, i] * beta[i]
    for i in range(states):
        beta[i] = beta[i] / total
        for d in range((BAND + 1) * count_jumps):
            jumps[i, d] = spread(0)
    arriving[REACH + states] = spread(0)
    for step in range(words):
        j = np.uint64(words - 1 - step)
        uniform, scale = spread(0), 1 / sums[j]
        for i in range(states):
            beta[i] *= scale
            linked[j, i] *= beta[i]
            arriving[REACH + i] = beta[i] * emission[j, i]
            uniform += arriving[REACH + i]
        _sum_local_jumps(arriving, states, locality, local)
        for i in range(states):
            onward = _add_near_jumps(near, arriving, i, uniform + local[i])
            beta[i] = normalizer[i] * onward + null[j] * beta[i]
        for i in range(states * count_jumps):
            leaving = alpha[j, i] * normalizer[i]
            for d in range(BAND):
                jumps[i, d] += leaving * arriving[i + d]
            jumps[i, BAND] += leaving * (uniform + local[i])


@kernel
def discourage_reuse(trellis: Trellis, words: int, states: int, penalty: float) -> None:
    """Weakens each emission by the links that its given word has elsewhere, going by `linked`.

    That stands in for fertility. The two neighbours' links are free, so a word can give a phrase.
    """
    emission, linked = as_lanes(trellis.emission), as_lanes(trellis.linked)
    for i in range(states):
        links = spread(0)
        for j in range(words):
            links += linked[j, i]
        previous = spread(0)
        for j in range(words):
            following = linked[j + 1, i] if j + 1 < words else spread(0)
            divisor = 1 + penalty * larger(links - previous - linked[j, i] - following, 0)
            emission[j, i] = emission[j, i] / (divisor * divisor)
            previous = linked[j, i]


@kernel
def _position_factors(present: Float32Array, count: int, tension: float, out: Float32Array) -> None:
    """exp(tension (i - 1/2) / I) for each of the I words that are present."""
    for lane in range(WIDTH):
        size = 0.0
        for i in range(count):
            size += present[REACH + i, lane]
        step = np.exp(tension / size)
        value = np.sqrt(step)
        for i in range(count):
            out[i, lane] = value / step
            value *= step if i < size else 1.0


@kernel
def independent_pass(trellis: Trellis, words: int, states: int, tension: float) -> None:
    """IBM 1 and 2: a link weighs exp(-tension |i/I - j/J|) (Dyer, Chahuneau and Smith 2013)."""
    emission, null = as_lanes(trellis.emission), as_lanes(trellis.null)
    linked, sums = as_lanes(trellis.linked), as_lanes(trellis.sums)
    is_given, factors = as_lanes(trellis.is_given), as_lanes(trellis.vectors)
    _position_factors(trellis.is_given, states, tension, trellis.vectors[0])
    _position_factors(trellis.is_generated, words + 1, tension, trellis.vectors[1])
    for j in range(words):
        priors = total = spread(0)
        for i in range(states):
            higher = larger(factors[0, i], factors[1, j + 1])  # The prior is lower / higher.
            prior = factors[0, i] * factors[1, j + 1] / (higher * higher) * is_given[REACH + i]
            linked[j, i] = prior * emission[j, i]
            priors += prior
            total += linked[j, i]
        sums[j] = total / priors + null[j]
        scale = 1 / (priors * sums[j])
        for i in range(states):
            linked[j, i] *= scale
