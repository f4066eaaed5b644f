"""Sums over all alignments in one direction, for a group of pairs that are padded to one shape.

Each generated word j comes from one given word i, or from none. Its emission is the ratio of its
probability to its unigram probability, so a sum is a likelihood ratio. Given position 0 is the
start, and given words count from 1.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gramline.core.arrays import Float32Array
from gramline.core.limits import limits
from gramline.core.spill import Spill
from gramline.kernels import inline, kernel
from gramline.kernels.simd import WIDTH, Lanes, aligned_zeros, as_lanes, larger, spread

REACH = 6  # Longer jumps share one weight, so a pair costs time in step with its cells.
BAND = 2 * REACH + 1
PADDED_BAND = 2 * WIDTH
_SMALL_GRID = 1 << 15  # Cells. Seven such grids take 7 MB.

Room = Callable[..., Float32Array]


def grid_room() -> Room:
    """Makes zeros as `room` does, but the grids of very long pairs go to disk if they must."""
    space = Spill(0.25 / limits().threads)

    def grid(height: int, width: int) -> Float32Array:
        if height * width <= _SMALL_GRID:
            return aligned_zeros(height, width)
        return space.zeros(height * width * WIDTH, np.float32).reshape(height, width, WIDTH)

    return grid


class Trellis(NamedTuple):
    """Room for one direction. The last axis of each array is the lanes."""

    is_given: Float32Array  # [REACH + i]: 1 for a word, else 0.
    is_generated: Float32Array  # [REACH + 1 + j]: the other direction's `is_given`.
    near: Float32Array  # [REACH + i, REACH + d]: a jump from i by d weighs 1 + near (He 2007).
    emission: Float32Array  # [j, i]
    null: Float32Array  # [j]: 1 in padding, which leaves the state as it is.
    linked: Float32Array  # [j, i]: the probability that j comes from i.
    sums: Float32Array  # [j]: the likelihood ratio of word j, given those before.
    alpha: Float32Array  # [j, i]: the probability that i has the last link before j.
    vectors: Float32Array  # Three of [REACH + i], for each kernel's own use.
    jumps: Float32Array  # [i, REACH + d]: expected jumps over their weight; last, those of all d.

    @classmethod
    def both(cls, height: int, width: int, grid: Room) -> tuple["Trellis", "Trellis"]:
        """Room for the direction in which `height` words are given, and for its reverse."""
        sizes = height + 1, width + 1
        present = [aligned_zeros(size + 2 * REACH) for size in sizes]
        forward, reverse = (
            cls(
                present[side],
                present[1 - side],
                aligned_zeros(states + 2 * REACH, PADDED_BAND),
                grid(words, states),
                aligned_zeros(words),
                grid(words, states),
                aligned_zeros(words),
                grid(words, states),
                aligned_zeros(3, max(sizes) + 2 * REACH),
                aligned_zeros(states, BAND + 1),
            )
            for side, (states, words) in enumerate((sizes, sizes[::-1]))
        )
        return forward, reverse


_LEAVE, _MOVING, _BETA = range(3)


@inline
def _band(near: Lanes, values: Lanes, i: Any, total: Lanes) -> Lanes:
    for d in range(BAND):
        total += near[REACH + i, d] * values[i + d]
    return total


@kernel
def run_forward(trellis: Trellis, words: int, states: int) -> None:
    emission, null = as_lanes(trellis.emission), as_lanes(trellis.null)
    near = as_lanes(trellis.near)
    is_given, is_generated = as_lanes(trellis.is_given), as_lanes(trellis.is_generated)
    linked, sums, alpha = as_lanes(trellis.linked), as_lanes(trellis.sums), as_lanes(trellis.alpha)
    leave, leaving = as_lanes(trellis.vectors)[_LEAVE], as_lanes(trellis.vectors)[_MOVING]
    count = spread(0)
    for i in range(states + 2 * REACH):
        leaving[i] = spread(0)
        count += is_given[i]
    for i in range(states):
        leave[i] = 1 / _band(near, is_given, i, count)  # Over the weight of all jumps from i.
        alpha[0, i] = spread(i == 0)
    for j in range(words):
        anywhere = total = spread(0)
        for i in range(states):
            leaving[REACH + i] = alpha[j, i] * leave[i]
            anywhere += leaving[REACH + i]
        for i in range(states):
            arriving = anywhere
            for d in range(BAND):
                arriving += near[i + d, BAND - 1 - d] * leaving[i + d]
            linked[j, i] = arriving * emission[j, i]
            alpha[j + 1, i] = linked[j, i] + null[j] * alpha[j, i]
            total += alpha[j + 1, i]
        real = is_generated[REACH + 1 + j]
        sums[j] = total * real + (1 - real)
        scale = 1 / sums[j]
        for i in range(states):
            alpha[j + 1, i] *= scale


@kernel
def run_backward(trellis: Trellis, words: int, states: int, counting: bool) -> None:
    """Turns `linked` into posteriors, given also that a last jump ends just past the last word."""
    emission, null = as_lanes(trellis.emission), as_lanes(trellis.null)
    near = as_lanes(trellis.near)
    linked, sums, alpha = as_lanes(trellis.linked), as_lanes(trellis.sums), as_lanes(trellis.alpha)
    is_given, jumps = as_lanes(trellis.is_given), as_lanes(trellis.jumps)
    vectors = as_lanes(trellis.vectors)
    leave, arriving, beta = vectors[_LEAVE], vectors[_MOVING], vectors[_BETA]
    total = arriving[REACH] = spread(0)
    for i in range(states):
        arriving[REACH + i + 1] = is_given[REACH + i] * (1 - is_given[REACH + i + 1])
    for i in range(states):
        beta[i] = _band(near, arriving, i, spread(1))
        total += alpha[words, i] * beta[i]
    for i in range(states):
        beta[i] = beta[i] / total
        for d in range((BAND + 1) * counting):
            jumps[i, d] = spread(0)
    arriving[REACH + states] = spread(0)
    for back in range(words):
        j = np.uint64(words - 1 - back)
        anywhere, scale = spread(0), 1 / sums[j]
        for i in range(states):
            beta[i] *= scale
            linked[j, i] *= beta[i]
            arriving[REACH + i] = beta[i] * emission[j, i]
            anywhere += arriving[REACH + i]
        for i in range(states):
            beta[i] = leave[i] * _band(near, arriving, i, anywhere) + null[j] * beta[i]
        for i in range(states * counting):
            leaving = alpha[j, i] * leave[i]
            for d in range(BAND):
                jumps[i, d] += leaving * arriving[i + d]
            jumps[i, BAND] += leaving * anywhere


@kernel
def _rise(present: Float32Array, count: int, tension: float, rise: Float32Array) -> None:
    """exp(tension (i - 1/2) / I) for each of the I words that are present."""
    for lane in range(WIDTH):
        size = 0.0
        for i in range(count):
            size += present[REACH + i, lane]
        step = np.exp(tension / size)
        value = np.sqrt(step)
        for i in range(count):
            rise[i, lane] = value / step
            value *= step if i < size else 1.0


@kernel
def run_independent(trellis: Trellis, words: int, states: int, tension: float) -> None:
    """IBM 1 and 2: a link weighs exp(-tension |i/I - j/J|) (Dyer, Chahuneau and Smith 2013)."""
    emission, null = as_lanes(trellis.emission), as_lanes(trellis.null)
    is_given = as_lanes(trellis.is_given)
    linked, sums, rise = as_lanes(trellis.linked), as_lanes(trellis.sums), as_lanes(trellis.vectors)
    _rise(trellis.is_given, states, tension, trellis.vectors[0])
    _rise(trellis.is_generated, words + 1, tension, trellis.vectors[1])
    for j in range(words):
        priors = total = spread(0)
        for i in range(states):
            higher = larger(rise[0, i], rise[1, j + 1])
            prior = rise[0, i] * rise[1, j + 1] / (higher * higher) * is_given[REACH + i]
            linked[j, i] = prior * emission[j, i]
            priors += prior
            total += linked[j, i]
        sums[j] = total / priors + null[j]
        scale = 1 / (priors * sums[j])
        for i in range(states):
            linked[j, i] *= scale
