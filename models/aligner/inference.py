"""Sums over all alignments in one direction, in which given words generate the other side's.

Each generated word j comes from one given word i, or from none. Its emission is the ratio of its
probability to its unigram probability, so a sum is a likelihood ratio.
"""

from typing import Any, NamedTuple

import numpy as np

from gramline.core.arrays import Float32Array, Float64Array, Int32Array, Int64Array
from gramline.core.kernels import inline, kernel
from gramline.models.aligner.lanes import WIDTH, Lanes, as_lanes, least, spread

REACH = 6  # Longer jumps share one weight, so a pair costs time in step with its cells.
BAND = 2 * REACH + 1


class Direction(NamedTuple):
    """The pairs of a block, seen from the given side. Offsets count tokens, and cells."""

    given_words: Int32Array
    generated_words: Int32Array
    given: Int64Array
    generated: Int64Array
    cells: Int64Array
    given_is_source: bool


class Moves(NamedTuple):
    """The prior of a link's position.

    In the HMM, a jump by d from the word w has the weight 1 + near[habits[w], REACH + d], or 1 out
    of reach (He 2007). The start has habit 0. Otherwise a link has the weight
    exp(-tension |i/I - j/J|) (Dyer, Chahuneau and Smith 2013).
    """

    markov: bool
    near: Float32Array
    habits: Int32Array
    tension: float


class _Group(NamedTuple):
    """WIDTH pairs, padded to one shape. Given position 0 is the start, and words count from 1."""

    emission: Float32Array  # [j, i, lane]
    null: Float32Array  # [j, lane]: 1 in padding, which leaves the state as it is.
    near: Float32Array  # [REACH + i, d, lane]
    is_given: Float32Array  # [REACH + i, lane]: 1 for a word, else 0.
    is_generated: Float32Array  # [j, lane]
    sizes: Float32Array  # [2, lane]: I and J.


class _Trellis(NamedTuple):
    linked: Float32Array  # [j, i, lane]: the probability that j comes from i.
    sums: Float32Array  # [j, lane]: the likelihood ratio of word j, given those before.
    alpha: Float32Array  # [j, i, lane]: the probability that i has the last link before j.
    leave: Float32Array  # [i, lane]: 1 over the weight of all jumps from i.
    jumps: Float32Array  # [i, d, lane]: expected jumps over their weight; last, the total of all.


@inline
def _band(near: Lanes, values: Lanes, i: Any, total: Lanes) -> Lanes:
    for d in range(BAND):
        total += near[REACH + i, d] * values[i + d]
    return total


@kernel
def _forward(group: _Group, trellis: _Trellis) -> None:
    emission, null, near = as_lanes(group.emission), as_lanes(group.null), as_lanes(group.near)
    is_given, is_generated = as_lanes(group.is_given), as_lanes(group.is_generated)
    linked, sums = as_lanes(trellis.linked), as_lanes(trellis.sums)
    alpha, leave = as_lanes(trellis.alpha), as_lanes(trellis.leave)
    words, states = emission.shape
    leaving = as_lanes(np.zeros((states + 2 * REACH, WIDTH), np.float32))
    for i in range(states):
        leave[i] = 1 / _band(near, is_given, i, as_lanes(group.sizes)[0])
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
        sums[j] = total * is_generated[j] + (1 - is_generated[j])
        scale = 1 / sums[j]
        for i in range(states):
            alpha[j + 1, i] *= scale


@kernel
def _backward(group: _Group, trellis: _Trellis) -> None:
    """Turns `linked` into posteriors, given also that a last jump ends just past the last word."""
    emission, null, near = as_lanes(group.emission), as_lanes(group.null), as_lanes(group.near)
    linked, sums, jumps = as_lanes(trellis.linked), as_lanes(trellis.sums), as_lanes(trellis.jumps)
    alpha, leave, is_given = (
        as_lanes(trellis.alpha),
        as_lanes(trellis.leave),
        as_lanes(group.is_given),
    )
    words, states = emission.shape
    beta = as_lanes(np.empty((states, WIDTH), np.float32))
    arriving = as_lanes(np.zeros((states + 2 * REACH, WIDTH), np.float32))
    for i in range(states):
        arriving[REACH + i + 1] = is_given[REACH + i] * (1 - is_given[REACH + i + 1])
    total = spread(0)
    for i in range(states):
        beta[i] = _band(near, arriving, i, spread(1))
        total += alpha[words, i] * beta[i]
    for i in range(states):
        beta[i] = beta[i] / total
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
        for i in range(len(jumps)):
            leaving = alpha[j, i] * leave[i]
            for d in range(BAND):
                jumps[i, d] += leaving * arriving[i + d]
            jumps[i, BAND] += leaving * anywhere


@kernel
def _independent(group: _Group, trellis: _Trellis, tension: float) -> None:
    """IBM 1 and 2, in which each word chooses its link alone."""
    emission, null, is_given = (
        as_lanes(group.emission),
        as_lanes(group.null),
        as_lanes(group.is_given),
    )
    linked, sums, sizes = as_lanes(trellis.linked), as_lanes(trellis.sums), group.sizes
    words, states = emission.shape
    slopes = np.empty((2, max(words, states) + 1, WIDTH), np.float32)
    for side in range(2):
        for lane in range(WIDTH):
            step = np.exp(tension / sizes[side, lane])
            slope = 1 / np.sqrt(step)
            for i in range(slopes.shape[1]):
                slopes[side, i, lane] = slope  # exp(tension (i - 1/2) / I)
                slope *= step if i < sizes[side, lane] else 1.0
    rise = as_lanes(slopes)
    for j in range(words):
        priors = total = spread(0)
        for i in range(states):
            ratio = rise[0, i] / rise[1, j + 1]
            prior = least(ratio, 1 / ratio) * is_given[REACH + i]
            linked[j, i] = prior * emission[j, i]
            priors += prior
            total += linked[j, i]
        sums[j] = total / priors + null[j]
        scale = 1 / (priors * sums[j])
        for i in range(states):
            linked[j, i] *= scale


@inline
def _steps(given: Any, generated: Any, given_is_source: bool) -> tuple[Any, Any]:
    """How far apart the cells of neighbouring given words are, and those of generated words."""
    return (generated, 1) if given_is_source else (1, given)


@kernel
def _load(
    direction: Direction,
    pairs: Int64Array,
    emissions: Float32Array,
    moves: Moves,
    cells: Float32Array,
) -> _Group:
    given_words, generated_words, given, generated, firsts, given_is_source = direction
    markov, weights, habits, _ = moves
    states = words = 0
    for pair in pairs:
        states = max(states, given[pair + 1] - given[pair] + 1)
        words = max(words, generated[pair + 1] - generated[pair])
    emission = np.zeros((words, states, WIDTH), np.float32)
    near = np.zeros((states + 2 * REACH, BAND, WIDTH), np.float32)
    null, is_generated = np.empty((words, WIDTH), np.float32), np.empty((words, WIDTH), np.float32)
    is_given = np.zeros((states + 2 * REACH, WIDTH), np.float32)
    sizes = np.empty((2, WIDTH), np.float32)
    for lane in range(WIDTH):
        pair = pairs[min(lane, pairs.size - 1)]
        height = given[pair + 1] - given[pair]
        width = (generated[pair + 1] - generated[pair]) * (lane < pairs.size)
        given_step, generated_step = _steps(height, width, given_is_source)
        sizes[0, lane], sizes[1, lane] = height, max(width, 1)
        for i in range(height + 1):
            is_given[REACH + i, lane] = i > 0
            if markov:
                habit = np.uint32(habits[given_words[given[pair] + i - 1]] if i else 0)
                for d in range(BAND):
                    near[REACH + i, d, lane] = weights[habit, d]
        for j in range(words):
            null[j, lane], is_generated[j, lane] = 1, j < width
        for j in range(width):
            word = np.uint32(generated_words[generated[pair] + j])
            scale, shift, null[j, lane] = emissions[word, 0], emissions[word, 1], emissions[word, 2]
            first = firsts[pair] + j * generated_step
            for i in range(height):
                emission[j, i + 1, lane] = cells[np.uint64(first + i * given_step)] * scale + shift
    return _Group(emission, null, near, is_given, is_generated, sizes)


@kernel
def infer(
    direction: Direction,
    order: Int64Array,
    emissions: Float32Array,
    moves: Moves,
    cells: Float32Array,
    sums: Float32Array,
    posteriors: Float32Array,
    jumps: Float64Array,
    jump_interval: int,
) -> None:
    """Fills `sums`, whose product over a pair's generated tokens is its sum over alignments.

    A word with the `emissions` (a, b, c) has a * cell + b from a given word, and c from none.
    Unless they are empty, this also fills `posteriors` for each cell, and adds the expected jumps
    of one group in every `jump_interval` to `jumps[habit]`, with those out of reach last.
    """
    given_words, _, given, generated, firsts, given_is_source = direction
    markov, near, habits, tension = moves
    for start in range(0, order.size, WIDTH):
        pairs = order[start : start + WIDTH]
        group = _load(direction, pairs, emissions, moves, cells)
        words, states, _ = group.emission.shape
        counted = markov and jumps.size > 0 and start // WIDTH % jump_interval == 0
        linked = np.empty((words, states, WIDTH), np.float32)
        own_sums = np.empty((words, WIDTH), np.float32)
        own_jumps = np.zeros((states * counted, BAND + 1, WIDTH), np.float32)
        alpha = np.empty((words + 1, states, WIDTH), np.float32)
        trellis = _Trellis(
            linked, own_sums, alpha, np.empty((states, WIDTH), np.float32), own_jumps
        )
        if markov:
            _forward(group, trellis)
            if posteriors.size:
                _backward(group, trellis)
        else:
            _independent(group, trellis, tension)
        for lane in range(pairs.size):
            pair = pairs[lane]
            height, width = given[pair + 1] - given[pair], generated[pair + 1] - generated[pair]
            given_step, generated_step = _steps(height, width, given_is_source)
            for i in range((height + 1) * counted):
                habit = np.uint32(habits[given_words[given[pair] + i - 1]] if i else 0)
                beyond = own_jumps[i, BAND, lane]
                for d in range(BAND):
                    jumps[habit, d] += own_jumps[i, d, lane] * (1 + near[habit, d])
                    beyond -= own_jumps[i, d, lane]
                jumps[habit, BAND] += max(beyond, 0)
            for j in range(width):
                sums[generated[pair] + j] = own_sums[j, lane]
                first = firsts[pair] + j * generated_step
                for i in range(height if posteriors.size else 0):
                    posteriors[np.uint64(first + i * given_step)] = linked[j, i + 1, lane]
