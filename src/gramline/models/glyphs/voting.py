"""Proposals: the styles and poses that an image's features vote for."""

from typing import NamedTuple

import numpy as np

from gramline.core.arrays import Array, BoolArray, ByteArray, Float64Array, Int32Array, Int64Array
from gramline.kernels import kernel
from gramline.models.glyphs.features import CELLS, CHANNELS, HIDDEN, POSES, VOTES_PER_NAT, Templates

REACH = 3  # Cells that a template may be moved each way.
SHIFTS = 2 * REACH + 1
OFFSETS = 2.0 * np.mgrid[-REACH : REACH + 1, -REACH : REACH + 1][::-1].reshape(2, -1).T
LEEWAY = 7  # The search goes on from any shift that is within this many nats of the best.
COVERED_LEEWAY = 25
STYLES_PER_CONCEPT = 3
_TRIED_PER_LISTED = 8  # Styles that are looked at, for each that can be listed.
_NEVER = -(1 << 30)  # Fewer votes than any template gets.
# A key is a number of votes followed by the bits of its shift, and later by those of its pose, so
# that the largest key gives all of them.
_SHIFT_BITS, _POSE_BITS = 6, 4
_NEIGHBOURS = ((-1, 0), (1, 0), (0, -1), (0, 1))


class Votes(NamedTuple):
    """For each crop, the leading styles, best first. A list that ends early has odds of -inf."""

    styles: Int64Array
    odds: Float64Array
    poses: Float64Array


class LogPriors(NamedTuple):
    """For each crop, of each shift and of each pose."""

    shifts: Array
    poses: Array


def vote(
    features: BoolArray, templates: Templates, concepts: Int64Array, priors: LogPriors, most: int
) -> Votes:
    present = templates.present.reshape(-1, len(templates.absent))
    in_votes = LogPriors._make((VOTES_PER_NAT * nats).astype(np.int64) for nats in priors)
    styles, keys = np.full((2, len(features), most), -1)
    flags = features.reshape(-1, len(present))
    _vote(flags, Templates(present, templates.absent), concepts, in_votes, styles, keys)
    keys, poses = np.divmod(keys, 1 << _POSE_BITS)
    votes, shifts = np.divmod(keys, 1 << _SHIFT_BITS)
    listed = styles >= 0
    placed = POSES[poses * listed]
    placed[:, :, :2] = OFFSETS[shifts * listed]
    return Votes(styles, np.where(listed, votes / VOTES_PER_NAT, -np.inf), placed)


@kernel
def _tally(present: ByteArray, rows: Int64Array, sums: Array) -> None:
    """The sum of some rows, taken four at a time."""
    count = rows.size
    for t in range(sums.size):
        sums[t] = 0  # A template's votes come to far less than 2¹⁶.
    for k in range(0, count - 3, 4):
        a, b = present[rows[k]], present[rows[k + 1]]
        c, d = present[rows[k + 2]], present[rows[k + 3]]
        for t in range(sums.size):
            sums[t] += a[t] + b[t] + c[t] + d[t]
    for k in range(count - count % 4, count):
        a = present[rows[k]]
        for t in range(sums.size):
            sums[t] += a[t]


@kernel
def _vote(
    flags: BoolArray,
    templates: Templates,
    concepts: Int64Array,
    priors: LogPriors,
    styles: Int64Array,
    style_keys: Int64Array,
) -> None:
    """The search climbs from the centre and from the likeliest shift, while it stays near the top.

    It next tries the shift with the highest promise, which is the votes of its best neighbour.
    """
    present, absent = templates
    features, rows = np.empty(len(present) + 1, np.int64), np.empty(len(present) + 1, np.int64)
    promise, keys = np.empty(SHIFTS * SHIFTS, np.int64), np.empty(absent.size, np.int32)
    sums, bases = np.empty(absent.size, np.uint16), np.empty(absent.size, np.int32)
    for n in range(len(flags)):
        has, count, leeway = flags[n], 0, LEEWAY
        for feature in range(has.size):
            features[count] = feature
            count += has[feature]
        for feature in features[:count]:
            if feature % CHANNELS == HIDDEN:
                leeway = COVERED_LEEWAY
        for t in range(keys.size):
            keys[t], bases[t] = _NEVER, absent[t] + priors.poses[n, t % len(POSES)]
        for shift in range(promise.size):
            promise[shift] = _NEVER
        promise[_largest(priors.shifts[n])] = promise[promise.size // 2] = -_NEVER
        most_votes = _NEVER
        for _ in range(promise.size):
            shift = _largest(promise)
            if promise[shift] < most_votes - VOTES_PER_NAT * leeway:
                break
            down, across, inside = shift // SHIFTS - REACH, shift % SHIFTS - REACH, 0
            for feature in features[:count]:
                i, j = feature // (CELLS * CHANNELS) - down, feature // CHANNELS % CELLS - across
                rows[inside] = feature - (down * CELLS + across) * CHANNELS
                inside += (i >= 0) & (i < CELLS) & (j >= 0) & (j < CELLS)
            _tally(present, rows[:inside], sums)
            top, prior = np.int32(_NEVER), np.int32(priors.shifts[n, shift])
            for t in range(keys.size):
                key = np.int32(((sums[t] + bases[t] + prior) << _SHIFT_BITS) + shift)
                keys[t], top = max(keys[t], key), max(top, key)
            votes = int(top) >> _SHIFT_BITS
            most_votes = max(most_votes, votes)
            promise[shift] = 2 * _NEVER  # Below _NEVER means that it has been tried.
            for step_down, step_across in _NEIGHBOURS:
                i, j = down + step_down, across + step_across
                other = (i + REACH) * SHIFTS + j + REACH
                if max(abs(i), abs(j)) <= REACH and promise[other] >= _NEVER:
                    promise[other] = max(promise[other], votes)
        _shortlist(keys, concepts, styles[n], style_keys[n])


@kernel
def _shortlist(
    keys: Int32Array, concepts: Int64Array, styles: Int64Array, style_keys: Int64Array
) -> None:
    """Lists the leading styles with the keys of their best poses. No concept gets many."""
    best, taken = np.empty(concepts.size, np.int64), np.zeros(concepts.size, np.int64)
    for style in range(best.size):
        best[style] = _NEVER << _POSE_BITS
        for pose in range(len(POSES)):
            best[style] = max(best[style], (keys[style * len(POSES) + pose] << _POSE_BITS) + pose)
    listed = 0
    for _ in range(min(best.size, _TRIED_PER_LISTED * styles.size)):
        style = _largest(best)
        key, best[style] = best[style], 2 * _NEVER << _POSE_BITS
        taken[concepts[style]] += 1
        if taken[concepts[style]] <= STYLES_PER_CONCEPT:
            styles[listed], style_keys[listed] = style, key
            listed += 1
            if listed == styles.size:
                break


@kernel
def _largest(values: Int64Array) -> int:
    best = 0
    for i in range(values.size):
        best = i if values[i] > values[best] else best
    return best
