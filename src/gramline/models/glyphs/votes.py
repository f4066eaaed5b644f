"""Proposals: the styles and poses that an image's features vote for."""

from typing import NamedTuple

import numpy as np

from gramline.core.arrays import Array, BoolArray, ByteArray, Float64Array, Int32Array, Int64Array
from gramline.kernels import kernel
from gramline.models.glyphs.features import CELLS, CHANNELS, EDGES, HIDDEN, POSES, STEPS, Ballot

REACH = 3  # Cells that a template may be moved each way.
SHIFTS = 2 * REACH + 1
OFFSETS = 2.0 * np.mgrid[-REACH : REACH + 1, -REACH : REACH + 1][::-1].reshape(2, -1).T
LEEWAY = 7  # The search goes on from any shift that is within this many nats of the best.
COVERED_LEEWAY = 25
STYLES_A_CONCEPT = 3
_NEVER = -(1 << 30)


class Votes(NamedTuple):
    """For each view, the leading styles, best first. A list that ends early has odds of -inf."""

    styles: Int64Array
    odds: Float64Array
    poses: Float64Array


class Bonuses(NamedTuple):
    """Each view's log priors."""

    shifts: Array
    poses: Array


def vote(
    found: BoolArray, ballot: Ballot, concepts: Int64Array, bonuses: Bonuses, most: int
) -> tuple[Votes, Int64Array]:
    """With each view's number of edges."""
    styles, places = np.zeros((2, len(found), most), np.int64)
    odds, edges = np.full(styles.shape, -np.inf), np.zeros(len(found), np.int64)
    present = ballot.present.reshape(-1, len(ballot.absent))
    steps = Bonuses(*((STEPS * own).astype(np.int64) for own in bonuses))
    _vote(
        found.reshape(-1, len(present)),
        present,
        ballot.absent,
        concepts,
        steps,
        styles,
        odds,
        places,
        edges,
    )
    poses = POSES[places % len(POSES)]
    poses[:, :, :2] = OFFSETS[places // len(POSES)]
    return Votes(styles, odds / STEPS, poses), edges


@kernel
def _tally(present: ByteArray, rows: Int64Array, sums: Array) -> None:
    """The sum of some rows, taken four at a time."""
    count = rows.size
    for t in range(sums.size):
        sums[t] = 0  # A template's votes come to far less than 2¹⁶.
    for k in range(0, count - 3, 4):
        a, b, c, d = (
            present[rows[k]],
            present[rows[k + 1]],
            present[rows[k + 2]],
            present[rows[k + 3]],
        )
        for t in range(sums.size):
            sums[t] += a[t] + b[t] + c[t] + d[t]
    for k in range(count - count % 4, count):
        a = present[rows[k]]
        for t in range(sums.size):
            sums[t] += a[t]


@kernel
def _vote(
    found: BoolArray,
    present: ByteArray,
    absent: Int32Array,
    concepts: Int64Array,
    bonuses: Bonuses,
    styles: Int64Array,
    odds: Float64Array,
    places: Int64Array,
    edges: Int64Array,
) -> None:
    """The search climbs from the centre and from the likeliest shift, while it stays near the top.

    A shift's promise is its best neighbour's votes. A key is a template's votes and then its shift
    as six more bits, so that the largest key gives both.
    """
    features, rows = np.empty(len(present) + 1, np.int64), np.empty(len(present) + 1, np.int64)
    promise, keys = np.empty(SHIFTS * SHIFTS, np.int64), np.empty(absent.size, np.int32)
    sums, bases = np.empty(absent.size, np.uint16), np.empty(absent.size, np.int32)
    for n in range(len(found)):
        flags, count = found[n], 0
        for feature in range(flags.size):
            features[count] = feature
            count += flags[feature]
        covered = False
        for feature in features[:count]:
            edges[n] += feature % CHANNELS < EDGES
            covered |= feature % CHANNELS == HIDDEN
        for t in range(keys.size):
            keys[t], bases[t] = _NEVER, absent[t] + bonuses.poses[n, t % len(POSES)]
        for shift in range(promise.size):
            promise[shift] = _NEVER
        promise[_largest(bonuses.shifts[n])] = promise[promise.size // 2] = -_NEVER
        record = _NEVER
        for _ in range(promise.size):
            shift = _largest(promise)
            if promise[shift] < record - STEPS * (COVERED_LEEWAY if covered else LEEWAY):
                break
            down, across, inside = shift // SHIFTS - REACH, shift % SHIFTS - REACH, 0
            for feature in features[:count]:
                i, j = feature // (CELLS * CHANNELS) - down, feature // CHANNELS % CELLS - across
                rows[inside] = feature - (down * CELLS + across) * CHANNELS
                inside += (i >= 0) & (i < CELLS) & (j >= 0) & (j < CELLS)
            _tally(present, rows[:inside], sums)
            top, bonus = np.int32(_NEVER), np.int32(bonuses.shifts[n, shift])
            for t in range(keys.size):
                key = np.int32((sums[t] + bases[t] + bonus) * 64 + shift)
                keys[t], top = max(keys[t], key), max(top, key)
            record, promise[shift] = max(record, int(top) >> 6), 2 * _NEVER
            for i, j in (
                (down - 1, across),
                (down + 1, across),
                (down, across - 1),
                (down, across + 1),
            ):
                other = (i + REACH) * SHIFTS + j + REACH
                if max(abs(i), abs(j)) <= REACH and promise[other] >= _NEVER:
                    promise[other] = max(promise[other], top >> 6)
        _shortlist(keys, concepts, styles[n], odds[n], places[n])


@kernel
def _shortlist(
    keys: Int32Array,
    concepts: Int64Array,
    styles: Int64Array,
    odds: Float64Array,
    places: Int64Array,
) -> None:
    """The leading styles, of which no concept takes many. Keys gain four bits for the pose."""
    leaders, taken = np.empty(concepts.size, np.int64), np.zeros(concepts.size, np.int64)
    for style in range(leaders.size):
        leaders[style] = 16 * _NEVER
        for pose in range(len(POSES)):
            leaders[style] = max(leaders[style], keys[style * len(POSES) + pose] * 16 + pose)
    listed = 0
    for _ in range(min(leaders.size, 8 * styles.size)):
        style = _largest(leaders)
        key, leaders[style] = leaders[style], 32 * _NEVER
        taken[concepts[style]] += 1
        if taken[concepts[style]] <= STYLES_A_CONCEPT:
            styles[listed], odds[listed] = style, key >> 10
            places[listed] = (key >> 4 & 63) * len(POSES) + (key & 15)
            if (listed := listed + 1) == styles.size:
                break


@kernel
def _largest(values: Int64Array) -> int:
    best = 0
    for i in range(values.size):
        best = i if values[i] > values[best] else best
    return best
