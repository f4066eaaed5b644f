"""Expected counts of links between words, as sparse tables."""

from typing import NamedTuple

import numpy as np

from gramline.core.arrays import Array, Float32Array, Int32Array, UInt32Array, frozen
from gramline.kernels import kernel


class Counts(NamedTuple):
    source: Int32Array
    target: Int32Array
    weight: Float32Array

    @classmethod
    def empty(cls, size: int = 0) -> "Counts":
        return cls(np.empty(size, np.int32), np.empty(size, np.int32), np.empty(size, np.float32))

    def shrunk(self, size: int) -> "Counts":
        """The first entries. The memory of the rest is freed, so nothing may refer to it."""
        for column in self:
            column.resize(size, refcheck=False)
        return self

    def summed(self) -> "Counts":
        """One entry for each pair of words, sorted by source."""
        merged = Counts.empty(len(self.weight))
        last_ends = np.zeros(self.target.max(initial=0) + 1, np.uint32)
        return merged.shrunk(_merge(self, sorted_starts(self.source), last_ends, merged))

    def add_totals(self, source: Array, target: Array) -> None:
        """Adds each word's weights to its float64 total."""
        _add_totals(self, source, target)


def sorted_starts(keys: Int32Array) -> UInt32Array:
    """For each small key from 0 up, how many keys are lower: the first step of a counting sort."""
    starts = np.zeros(keys.max(initial=0) + 1, np.uint32)
    _find_starts(frozen(keys), starts)
    return starts


def counting_argsort(keys: Int32Array) -> Int32Array:
    """The stable order of small non-negative keys."""
    order = np.empty(len(keys), np.int32)
    _place(keys, sorted_starts(keys), order)
    return order


@kernel
def _find_starts(keys: Int32Array, starts: UInt32Array) -> None:
    for i in range(keys.size):
        starts[np.uint32(keys[i])] += 1
    total = 0
    for key in range(starts.size):
        starts[key], total = total, total + starts[key]


@kernel
def _place(keys: Int32Array, starts: UInt32Array, order: Int32Array) -> None:
    for i in range(keys.size):
        order[starts[keys[i]]] = i
        starts[keys[i]] += 1


@kernel
def _merge(counts: Counts, starts: UInt32Array, last_ends: UInt32Array, merged: Counts) -> int:
    """Sorts into `merged`, and sums there. `last_ends` is where each target's last entry ends."""
    sources, targets, weights = merged
    for i in range(weights.size):
        at = starts[np.uint32(counts.source[i])]
        starts[np.uint32(counts.source[i])] += 1
        targets[at], weights[at] = counts.target[i], counts.weight[i]
    size = start = np.uint32(0)
    for source in range(starts.size):
        first = size
        for entry in range(start, starts[source]):
            target, weight = np.uint32(targets[entry]), weights[entry]
            if last_ends[target] <= first:
                sources[size], targets[size], weights[size] = source, target, weight
                last_ends[target] = size = np.uint32(size + 1)
            else:
                weights[np.uint32(last_ends[target] - 1)] += weight
        start = starts[source]
    return int(size)


@kernel
def _add_totals(counts: Counts, source: Array, target: Array) -> None:
    for i in range(counts.weight.size):
        source[np.uint32(counts.source[i])] += counts.weight[i]
        target[np.uint32(counts.target[i])] += counts.weight[i]
