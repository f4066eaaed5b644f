"""Each word's neighbours on both sides, from bigram counts."""

from typing import NamedTuple

import numpy as np

from gramline.core.arrays import Int32Array, Int64Array, frozen, offsets_of
from gramline.core.spill import Spill
from gramline.kernels import kernel
from gramline.models.counting import CountRun
from gramline.models.text.sentences import EOS

AFTER, BEFORE = range(2)


class Graph(NamedTuple):
    """The neighbours of word w on side s are the entries from starts[2w + s] up to the next."""

    starts: Int64Array
    neighbours: Int32Array
    counts: Int64Array
    repeats: Int64Array  # How often each word follows itself, which has no entry.
    occurrences: Int64Array

    @classmethod
    def of(cls, bigrams: CountRun) -> "Graph":
        """Two passes over the counts: one finds the sizes, and one fills the entries in."""
        degrees = np.zeros(2 * len(bigrams.words), np.int64)
        repeats = np.zeros(len(bigrams.words), np.int64)
        for ids, counts in bigrams.map(lambda block: block):
            _measure(frozen(ids), frozen(counts), degrees, repeats)
        starts, spill = offsets_of(degrees), Spill()
        entries = spill.zeros(starts[-1], np.int32), spill.zeros(starts[-1], np.int64)
        ends = starts[:-1].copy()
        for ids, counts in bigrams.map(lambda block: block):
            _fill(frozen(ids), frozen(counts), ends, *entries)
        occurrences = bigrams.occurrences.astype(np.int64)
        return cls(*map(frozen, (starts, *entries, repeats, occurrences)))

    def class_pairs(self, classes: Int32Array, size: int) -> Int64Array:
        """How often each class is followed by each."""
        pairs = np.zeros((size, size), np.int64)
        _count_pairs(self, frozen(classes), pairs)
        return pairs


@kernel
def _measure(ids: Int32Array, counts: Int64Array, degrees: Int64Array, repeats: Int64Array) -> None:
    for i in range(counts.size):
        first, second = ids[i, 0], ids[i, 1]
        if first == second and first != EOS:
            repeats[first] += counts[i]
        elif first != EOS:
            degrees[2 * first + AFTER] += 1
            degrees[2 * second + BEFORE] += 1


@kernel
def _fill(
    ids: Int32Array,
    totals: Int64Array,
    ends: Int64Array,
    neighbours: Int32Array,
    counts: Int64Array,
) -> None:
    for i in range(totals.size):
        if ids[i, 0] != ids[i, 1] and ids[i, 0] != EOS:
            for side in (AFTER, BEFORE):
                row = 2 * ids[i, side] + side
                neighbours[ends[row]], counts[ends[row]] = ids[i, 1 - side], totals[i]
                ends[row] += 1


@kernel
def _count_pairs(graph: Graph, classes: Int32Array, pairs: Int64Array) -> None:
    starts, neighbours, counts, repeats, _ = graph
    for word in range(classes.size):
        pairs[classes[word], classes[word]] += repeats[word]
        for entry in range(starts[2 * word + AFTER], starts[2 * word + AFTER + 1]):
            pairs[classes[word], classes[neighbours[entry]]] += counts[entry]
