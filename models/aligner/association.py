"""How strongly two words go together: p(s, t) / (p(s) p(t)), with Kneser-Ney smoothing of p(s, t).

A pair of words keeps part of its count, and frees the rest to its pair of stems, which does the
same, down to a level at which words are independent. Freed mass returns to words in proportion
to what they freed. So every word keeps its total, and both conditionals sum to one.
"""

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
    offsets_of,
)
from gramline.core.intrinsics import prefetch
from gramline.core.kernels import kernel
from gramline.models.aligner.counts import Counts, merge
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


def estimate(
    counts: Counts,
    links: list[Array],
    classes: list[Int32Array],
    discount: float,
    least_kept: float,
) -> Arrays:
    """The table, and each class's base weight.

    For each side, `links` has each word's total: at least its counts, and the same sum on both.
    A pair keeps the share `least_kept` of its count, however large the discount.
    """
    sizes = [int(own.max()) + 2 for own in classes]
    masses, held = [np.zeros(size) for size in sizes], [np.zeros(size) for size in sizes]
    parents = [np.zeros(size, np.int32) for size in sizes]
    for parent, own in zip(parents, classes, strict=True):
        parent[own[:, :-1]] = own[:, 1:]
    flowing, tables = list(links), []
    for level in range(LEVELS):
        if level:
            counts = merge(
                [Counts(parents[0][counts.source], parents[1][counts.target], counts.weight)]
            )
        for own, mass, flow in zip(classes, masses, flowing, strict=True):
            mass += np.bincount(own[:, level], flow, len(mass))
        kept = np.maximum(
            counts.weight - np.float32(discount), counts.weight * np.float32(least_kept)
        )
        least = [np.minimum(LEAST_SHARE * mass, 0.5).astype(np.float32) for mass in masses]
        kept *= kept >= np.minimum(least[0][counts.source], least[1][counts.target])
        tables.append(counts._replace(weight=kept).take(np.flatnonzero(kept)))
        for side, own in enumerate(own[:, level] for own in classes):
            held[side] += np.bincount(tables[-1][side], tables[-1].weight, sizes[side])
            flowing[side] = flowing[side] * np.maximum(
                1 - held[side][own] / masses[side][own], _LEAST_FREED
            )
        counts = counts._replace(weight=counts.weight - kept)
    sources, targets, values = (np.concatenate(column) for column in zip(*tables, strict=True))
    arrays, total = {}, links[0].sum()
    for side, (name, own) in enumerate(zip(SIDES, classes, strict=True)):
        mass = np.where(masses[side] > 0, masses[side], np.inf)
        freed = np.maximum(1 - held[side] / mass, _LEAST_FREED)
        base = np.sqrt(total / flowing[side].sum())
        # For each class, the share of its mass that falls through to the independent level.
        through = np.ones(len(mass))
        through[own] = np.cumprod(freed[own][:, ::-1], axis=1)[:, ::-1]
        values *= (np.sqrt(total) / (mass * through * base)).astype(np.float32)[
            (sources, targets)[side]
        ]
        arrays[f"{name}_base"] = (through * base).astype(np.float32)
    starts = offsets_of(np.bincount(sources, minlength=sizes[0]))
    return arrays | Table(starts, targets, values)._asdict()


def base_weights(arrays: Arrays, side: str, classes: Int32Array) -> Float32Array:
    """Each word's weight: that of its finest known class, which is the smallest."""
    return np.asarray(arrays[f"{side}_base"][classes].min(axis=1))


def associations(block: Block, parameters: Arrays, spare: int) -> Float32Array:
    """For each cell, its association over both words' base weights, and then `spare` ones."""
    cells = np.empty(block.cells[-1] + spare, np.float32)
    cells[block.cells[-1] :] = 1
    ranks = parameters["source_ranks"].take(block.source)
    rows = np.empty((len(ranks), 4), np.uint32)
    _sort_rows(block, ranks, offsets_of(np.bincount(ranks)), rows)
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
def _sort_rows(block: Block, ranks: Int32Array, places: Int64Array, rows: UInt32Array) -> None:
    """For each source token, by rank: its word, its first cell, and its range of target tokens."""
    source, _, source_offsets, target_offsets, cells, _ = block
    for pair in range(cells.size - 1):
        at, first, last = cells[pair], target_offsets[pair], target_offsets[pair + 1]
        for token in range(np.uint64(source_offsets[pair]), np.uint64(source_offsets[pair + 1])):
            rank = np.uint32(ranks[token])
            row = np.uint64(places[rank])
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
