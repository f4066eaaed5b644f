"""How strongly two words go together: p(s, t) / (p(s) p(t)), with Kneser-Ney smoothing of p(s, t).

A pair of words keeps part of its count, and frees the rest to its pair of stems, which does the
same, down to a level at which words are independent. Freed mass returns to words in proportion
to what they freed. So every word keeps its total, and both conditionals sum to one.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gramline.core.arrays import (
    Array,
    Arrays,
    Float32Array,
    Int32Array,
    Int64Array,
    UInt32Array,
    frozen,
)
from gramline.kernels import kernel
from gramline.kernels.intrinsics import prefetch
from gramline.models.aligner.counts import Counts, sorted_starts
from gramline.models.aligner.sentences import SIDES, Block
from gramline.models.aligner.words import LEVELS

LEAST_SHARE = 0.002  # A pair that would keep less of the rarer word's links frees them all.
_LEAST_FREED = 1e-7
_AHEAD = 8


class Table(NamedTuple):
    """What the pairs of every level kept, by source class.

    An association is both words' base weights times 1 plus the values of their pairs of classes.
    """

    starts: Int64Array
    targets: Int32Array
    values: Float32Array


class _Flow:
    """One side's links on their way up from words through their stems to the last class."""

    def __init__(self, classes: Int32Array, links: Array) -> None:
        size = int(classes[:, -1].max()) + 2
        self.parents = np.full(size, size - 1, np.int32)
        self.parents[classes[:, :-1]] = classes[:, 1:]
        self.levels = [slice(*own) for own in pairwise([*classes[0], size - 1])]
        self.masses, self.held = np.pad(links, (0, size - len(links))), np.zeros(size)
        self._freed = np.ones(size)

    def rise(self, level: int) -> None:
        """Passes on what the classes of a level did not hold."""
        own = self.levels[level]
        self._freed[own] = np.maximum(1 - self.held[own] / self.masses[own], _LEAST_FREED)
        np.add.at(self.masses, self.parents[own], self.masses[own] * self._freed[own])

    def weights(self, total: float) -> tuple[Float32Array, Float32Array]:
        """Each class's base weight, and what turns its kept counts into the table's values."""
        base = self._freed.copy()  # It becomes the share that falls through to independence.
        base[-1] = np.sqrt(total / self.masses[-1])
        for own in reversed(self.levels):
            base[own] *= base.take(self.parents[own])
        return base.astype(np.float32), (np.sqrt(total) / (self.masses * base)).astype(np.float32)


def estimate(
    counts: Counts,
    links: list[Array],
    classes: list[Int32Array],
    discount: float,
    least_kept: float,
) -> Arrays:
    """The table, and each class's base weight.

    For each side, `links` has each word's total: more than its counts, and the same sum on both.
    A pair keeps the share `least_kept` of its count, however large the discount.
    """
    source, target = flows = [_Flow(*own) for own in zip(classes, links, strict=True)]
    tables = []
    for level in range(LEVELS):
        kept, freed = Counts.empty(len(counts.weight)), Counts.empty(len(counts.weight))
        left, right = ((flow.masses, flow.parents) for flow in flows)
        size = _discount(counts, left, right, discount, least_kept, kept, freed)
        tables.append(kept.shrunk(size))
        kept.add_totals(source.held, target.held)
        for flow in flows:
            flow.rise(level)
        counts = freed.summed() if level < LEVELS - 1 else Counts.empty()
    sources, targets, values = Counts.joined(tables)
    arrays = {}
    for side, flow, own in zip(SIDES, flows, (sources, targets), strict=True):
        arrays[f"{side}_base"], scales = flow.weights(links[0].sum())
        values *= scales[own]
    starts = np.searchsorted(sources, np.arange(len(source.parents) + 1, dtype=np.int32))
    return arrays | Table(starts, targets, values)._asdict()


@kernel
def _discount(
    counts: Counts,
    source: tuple[Array, Int32Array],
    target: tuple[Array, Int32Array],
    discount: float,
    least_kept: float,
    kept: Counts,
    freed: Counts,
) -> int:
    """Lists what the pairs keep and what they free to their parents. Gives how many keep any."""
    (source_masses, source_parents), (target_masses, target_parents) = source, target
    size = 0
    for i in range(counts.weight.size):
        s, t, weight = np.uint32(counts.source[i]), np.uint32(counts.target[i]), counts.weight[i]
        own = np.float32(max(weight - discount, weight * least_kept))
        own *= own >= min(LEAST_SHARE * min(source_masses[s], target_masses[t]), 0.5)
        kept.source[size], kept.target[size], kept.weight[size] = s, t, own
        size += int(own > 0)
        freed.source[i], freed.target[i] = source_parents[s], target_parents[t]
        freed.weight[i] = weight - own
    return size


def base_weights(arrays: Arrays, side: str, classes: Int32Array) -> Float32Array:
    """Each word's weight: that of its finest known class, which is the smallest."""
    return np.asarray(np.min([arrays[f"{side}_base"].take(own) for own in classes.T], axis=0))


def associations(block: Block, parameters: Arrays, spare: int) -> Float32Array:
    """For each cell, its association over both words' base weights, and then `spare` ones."""
    cells = np.empty(block.cells[-1] + spare, np.float32)
    cells[block.cells[-1] :] = 1
    ranks = parameters["source_ranks"].take(block.source)
    rows = np.empty((len(ranks), 4), np.uint32)
    _sort_rows(block, ranks, sorted_starts(ranks), rows)
    _associate(
        rows,
        block.target,
        Table(*(frozen(parameters[name]) for name in Table._fields)),
        parameters["source_classes"],
        parameters["target_classes"],
        np.zeros(len(parameters["target_base"]), np.float32),
        cells,
    )
    return cells


@kernel
def _sort_rows(block: Block, ranks: Int32Array, places: UInt32Array, rows: UInt32Array) -> None:
    """For each source token, by rank: its word, its first cell, and its range of target tokens."""
    source, _, source_offsets, target_offsets, cells, _ = block
    for pair in range(cells.size - 1):
        at, first, last = cells[pair], target_offsets[pair], target_offsets[pair + 1]
        for token in range(np.uint64(source_offsets[pair]), np.uint64(source_offsets[pair + 1])):
            rank = np.uint32(ranks[token])
            row = places[rank]
            places[rank] += 1
            rows[row, 0], rows[row, 1], rows[row, 2], rows[row, 3] = source[token], at, first, last
            at += last - first


@kernel
def _associate(
    rows: UInt32Array,
    target: Int32Array,
    table: Table,
    source_classes: Int32Array,
    target_classes: Int32Array,
    laid_out: Float32Array,
    cells: Float32Array,
) -> None:
    """Tokens come class by class, so their parts of the table can be laid out by target class."""
    starts, targets, values = table
    word = -1
    for n in range(len(rows)):
        later = min(n + _AHEAD, len(rows) - 1)
        prefetch(cells, rows[later, 1])
        prefetch(cells, rows[later, 1] + 16)
        prefetch(target, rows[later, 2])
        prefetch(target, rows[later, 3])
        if rows[n, 0] != word:
            for level in range(LEVELS):
                own = source_classes[rows[n, 0] * LEVELS + level]
                # The last class is the unknown one, which has no entries.
                old = source_classes[word * LEVELS + level] if n else starts.size - 2
                if own != old:
                    for entry in range(np.uint64(starts[old]), np.uint64(starts[old + 1])):
                        laid_out[np.uint32(targets[entry])] = 0
                    for entry in range(np.uint64(starts[own]), np.uint64(starts[own + 1])):
                        laid_out[np.uint32(targets[entry])] = values[entry]
            word = int(np.int64(rows[n, 0]))
        at = np.uint64(rows[n, 1])
        for token in range(np.uint64(rows[n, 2]), np.uint64(rows[n, 3])):
            first, total = np.int64(np.uint32(target[token])) * LEVELS, np.float32(1)
            for level in range(LEVELS):
                total += laid_out[np.uint32(target_classes[first + level])]
            cells[at] = total
            at += np.uint64(1)
