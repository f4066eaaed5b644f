"""Expected counts of links between words, as sparse tables."""

from typing import NamedTuple

import numpy as np

from gramline.core.arrays import Array, Float32Array, Int32Array, Int64Array, frozen, offsets_of
from gramline.core.kernels import kernel


class Counts(NamedTuple):
    source: Int32Array
    target: Int32Array
    weight: Float32Array

    @classmethod
    def empty(cls, size: int = 0) -> "Counts":
        return cls(np.empty(size, np.int32), np.empty(size, np.int32), np.empty(size, np.float32))

    def take(self, chosen: Array | slice) -> "Counts":
        return Counts(self.source[chosen], self.target[chosen], self.weight[chosen])

    def first(self, size: int) -> "Counts":
        return Counts(
            self.source[:size].copy(), self.target[:size].copy(), self.weight[:size].copy()
        )


def merge(parts: list[Counts]) -> Counts:
    return summed(Counts(*(np.concatenate(column) for column in zip(*parts, strict=True))))


def summed(joined: Counts) -> Counts:
    """One entry for each pair of words, sorted by source."""
    merged = Counts.empty(len(joined.weight))
    places = np.full(joined.target.max(initial=0) + 1, -1, np.int64)
    return merged.first(_merge(joined, sorted_by(joined.source), places, merged))


def sorted_by(keys: Int32Array) -> Int32Array:
    """The stable order of small non-negative keys, by counting."""
    order = np.empty(len(keys), np.int32)
    _place(frozen(keys), offsets_of(np.bincount(keys)), order)
    return order


@kernel
def _place(keys: Int32Array, starts: Int64Array, order: Int32Array) -> None:
    for i in range(keys.size):
        order[starts[keys[i]]] = i
        starts[keys[i]] += 1


@kernel
def _merge(counts: Counts, order: Int32Array, places: Int64Array, merged: Counts) -> int:
    sources, targets, weights = counts
    merged_sources, merged_targets, merged_weights = merged
    size, first, current = 0, 0, -1
    for entry in order:
        source, target = sources[entry], targets[entry]
        if source != current:
            current, first = source, size
        if places[target] < first:
            places[target] = size
            merged_sources[size], merged_targets[size], merged_weights[size] = source, target, 0
            size += 1
        merged_weights[places[target]] += weights[entry]
    return size
