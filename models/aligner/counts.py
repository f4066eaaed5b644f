"""Expected counts of links between words, as sparse tables."""

from typing import NamedTuple

import numpy as np

from gramline.core.arrays import Array, Float32Array, Int32Array, Int64Array, frozen, offsets_of
from gramline.core.kernels import kernel
from gramline.models.aligner.sentences import Block

_FLOOR = 0.1  # A cell is counted if it has this share of what even posteriors would give it.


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
    """One entry for each pair of words, sorted by source."""
    return _merged(Counts(*(np.concatenate(column) for column in zip(*parts, strict=True))))


def _merged(joined: Counts) -> Counts:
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


def agreed(block: Block, forward: Float32Array, reverse: Float32Array) -> Counts:
    """Counts the product of the two directions' posteriors (Liang, Taskar and Klein 2006)."""
    links = Counts.empty(len(forward) + 1)
    return _merged(links.take(slice(_list_products(block, forward, reverse, links))))


@kernel
def _list_products(
    block: Block, forward: Float32Array, reverse: Float32Array, links: Counts
) -> int:
    source, target, source_offsets, target_offsets, cells, _ = block
    sources, targets, weights = links
    size = at = np.uint64(0)
    for pair in range(cells.size - 1):
        least = np.float32(_FLOOR / (cells[pair + 1] - cells[pair]))
        first, last = np.uint64(target_offsets[pair]), np.uint64(target_offsets[pair + 1])
        for i in range(source_offsets[pair], source_offsets[pair + 1]):
            word = source[i]
            for j in range(first, last):
                product = forward[at] * reverse[at]
                sources[size], targets[size], weights[size] = word, target[j], product
                size += np.uint64(product > least)
                at += np.uint64(1)
    return np.int64(size)  # type: ignore[return-value]
