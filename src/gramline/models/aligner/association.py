"""How strongly two words go together: p(s, t) / (p(s) p(t)), with Kneser-Ney smoothing of p(s, t).

A pair of words keeps some of its count, and frees the rest to its pair of stems. That does the
same, down to a level at which words are independent. Freed mass returns to words in proportion
to what they freed. So every word keeps its total, and both conditionals sum to one.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gramline.core.arrays import Array, Arrays, Float32Array, Int32Array, UInt32Array, frozen
from gramline.kernels import kernel
from gramline.kernels.intrinsics import prefetch
from gramline.models.aligner.blocks import Block
from gramline.models.aligner.counts import Counts, sorted_starts
from gramline.models.aligner.words import LEVELS, Forms
from gramline.models.common.fields import drained
from gramline.models.common.parallel_text import SIDES

# A pair keeps nothing unless that is this share of its rarer word's links, or else this count.
_LEAST_SHARE, _ENOUGH_COUNT = 0.002, 0.5
_LEAST_FREED_SHARE = 1e-7
_PREFETCH_ROWS = 8
_WORD, _CELL, _FIRST_TARGET, _STOP_TARGET = range(4)  # The columns of `_sort_rows`.


class Table(NamedTuple):
    """What the pairs of every level kept. Source class c has the entries from starts[c] on.

    An association is both words' base weights times 1 plus the values of their pairs of classes.
    """

    starts: Array
    targets: Int32Array
    values: Float32Array


class _Hierarchy:
    """One side's classes, with the links that pass from words through their stems to the root."""

    def __init__(self, classes: Int32Array, links: Array) -> None:
        root = int(classes[:, -1].max()) + 1
        self.parents = np.full(root + 1, root, np.int32)
        self.parents[classes[:, :-1]] = classes[:, 1:]
        self.levels = [slice(start, stop) for start, stop in pairwise([*classes[0], root])]
        self.masses, self.kept = np.pad(links, (0, root + 1 - len(links))), np.zeros(root + 1)
        self._freed = np.ones(root + 1)  # The share of each class's mass that goes to its parent.

    def free_to_parents(self, depth: int) -> None:
        level = self.levels[depth]
        freed = np.maximum(1 - self.kept[level] / self.masses[level], _LEAST_FREED_SHARE)
        self._freed[level] = freed
        np.add.at(self.masses, self.parents[level], self.masses[level] * freed)

    def weights(self, total: float) -> tuple[Float32Array, Float32Array]:
        """Each class's base weight, and the factor from its kept counts to the table's values."""
        base = self._freed.copy()  # It becomes the share that is freed all the way to the root.
        base[-1] = np.sqrt(total / self.masses[-1])
        for level in reversed(self.levels):
            base[level] *= base.take(self.parents[level])
        return base.astype(np.float32), (np.sqrt(total) / (self.masses * base)).astype(np.float32)


def estimate(
    counts: Counts, links: list[Array], forms: list[Forms], discount: float, least_kept: float
) -> Arrays:
    """The table, and each class's base weight.

    For each side, `links` has each word's total: more than its counts, and the same sum on both.
    A pair keeps the share `least_kept` of its count, however large the discount.
    """
    source, target = hierarchies = [_Hierarchy(forms[n].classes, links[n]) for n in range(2)]
    tables = []
    for level in range(LEVELS):
        kept, freed = Counts.empty(len(counts.weight)), Counts.empty(len(counts.weight))
        sides = (source.masses, source.parents), (target.masses, target.parents)
        tables.append(kept.shrunk(_discount(counts, sides, discount, least_kept, kept, freed)))
        kept.add_totals(source.kept, target.kept)
        source.free_to_parents(level)
        target.free_to_parents(level)
        counts = freed.summed() if level < LEVELS - 1 else Counts.empty()
    sources, targets, values = drained(tables)
    arrays = {}
    for side, hierarchy, classes in zip(SIDES, hierarchies, (sources, targets), strict=True):
        arrays[f"{side}_base"], scales = hierarchy.weights(links[0].sum())
        values *= scales[classes]
    starts = np.searchsorted(sources, np.arange(len(source.parents) + 1, dtype=np.int32))
    return arrays | Table(starts, targets, values)._asdict()


@kernel
def _discount(
    counts: Counts,
    sides: tuple[tuple[Array, Int32Array], ...],
    discount: float,
    least_kept: float,
    kept: Counts,
    freed: Counts,
) -> int:
    """Lists what the pairs keep and what they free to their parents. Gives how many keep any."""
    (source_masses, source_parents), (target_masses, target_parents) = sides
    size = 0
    for i in range(counts.weight.size):
        s, t, weight = np.uint32(counts.source[i]), np.uint32(counts.target[i]), counts.weight[i]
        rest = np.float32(max(weight - discount, weight * least_kept))
        rest *= rest >= min(_LEAST_SHARE * min(source_masses[s], target_masses[t]), _ENOUGH_COUNT)
        kept.source[size], kept.target[size], kept.weight[size] = s, t, rest
        size += int(rest > 0)
        freed.source[i], freed.target[i] = source_parents[s], target_parents[t]
        freed.weight[i] = weight - rest
    return size


def base_weights(arrays: Arrays, side: str, classes: Int32Array) -> Float32Array:
    """Each word's weight: that of its finest known class, which is the smallest."""
    return np.asarray(np.min([arrays[f"{side}_base"].take(level) for level in classes.T], axis=0))


def associations(block: Block, parameters: Arrays, padding: int) -> Float32Array:
    """For each cell, its association divided by both base weights. `padding` ones follow."""
    cells = np.empty(block.cells[-1] + padding, np.float32)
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
def _sort_rows(block: Block, ranks: Int32Array, next_rows: UInt32Array, rows: UInt32Array) -> None:
    """A row for each source token, by rank: its word, first cell, and range of target tokens."""
    source, _, source_offsets, target_offsets, cells, _ = block
    for pair in range(cells.size - 1):
        cell, first, stop = cells[pair], target_offsets[pair], target_offsets[pair + 1]
        for token in range(np.uint64(source_offsets[pair]), np.uint64(source_offsets[pair + 1])):
            rank = np.uint32(ranks[token])
            row = next_rows[rank]
            next_rows[rank] += 1
            rows[row, _WORD], rows[row, _CELL] = source[token], cell
            rows[row, _FIRST_TARGET], rows[row, _STOP_TARGET] = first, stop
            cell += stop - first


@kernel
def _associate(
    rows: UInt32Array,
    target: Int32Array,
    table: Table,
    source_classes: Int32Array,
    target_classes: Int32Array,
    dense: Float32Array,
    cells: Float32Array,
) -> None:
    """Rows come class by class, so `dense` can hold a class's values, indexed by target class."""
    starts, targets, values = table
    word = -1
    for n in range(len(rows)):
        later = min(n + _PREFETCH_ROWS, len(rows) - 1)
        prefetch(cells, rows[later, _CELL])
        prefetch(cells, rows[later, _CELL] + 16)
        prefetch(target, rows[later, _FIRST_TARGET])
        prefetch(target, rows[later, _STOP_TARGET])
        if rows[n, _WORD] != word:
            for level in range(LEVELS):
                new = source_classes[rows[n, _WORD] * LEVELS + level]
                # The last class is the unknown one, which has no entries.
                old = source_classes[word * LEVELS + level] if n else starts.size - 2
                if new != old:
                    for entry in range(np.uint64(starts[old]), np.uint64(starts[old + 1])):
                        dense[np.uint32(targets[entry])] = 0
                    for entry in range(np.uint64(starts[new]), np.uint64(starts[new + 1])):
                        dense[np.uint32(targets[entry])] = values[entry]
            word = int(np.int64(rows[n, _WORD]))
        cell = np.uint64(rows[n, _CELL])
        for token in range(np.uint64(rows[n, _FIRST_TARGET]), np.uint64(rows[n, _STOP_TARGET])):
            first, total = np.int64(np.uint32(target[token])) * LEVELS, np.float32(1)
            for level in range(LEVELS):
                total += dense[np.uint32(target_classes[first + level])]
            cells[cell] = total
            cell += np.uint64(1)
