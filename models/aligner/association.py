"""How strongly two words go together: p(s, t) / (p(s) p(t)), with Kneser-Ney smoothing of p(s, t).

A pair of words keeps part of its count, and frees the rest to its pair of stems, which does the
same, down to a level at which words are independent. Freed mass returns to words in proportion
to what they freed. So every word keeps its total, and both conditionals sum to one.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np
from numba import types
from numba.extending import intrinsic

from gramline.core.arrays import (
    Array,
    Arrays,
    Float32Array,
    Int32Array,
    Int64Array,
    UInt64Array,
    frozen,
    offsets_of,
    owners_of,
)
from gramline.core.intrinsics import prefetch
from gramline.core.kernels import kernel
from gramline.models.aligner.counts import Counts, merge, sorted_by
from gramline.models.aligner.sentences import SIDES, Block
from gramline.models.aligner.words import LEVELS

LEAST_KEPT = 0.1  # The share of its count that a pair keeps however large the discount.
LEAST_SHARE = 0.002  # A pair that would keep less of the rarer word's links frees them all.
_LEAST_FREED = 1e-7
_AHEAD = 6


class Table(NamedTuple):
    """What the pairs of every level kept, by source class."""

    starts: Int64Array
    targets: Int32Array
    values: Float32Array


def estimate(
    counts: Counts, links: list[Array], classes: list[Int32Array], discount: float
) -> Arrays:
    """The table, and each side's arrays for `level_weights`.

    For each side, `links` has each word's total: at least its counts, and the same sum on both.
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
            counts.weight - np.float32(discount), counts.weight * np.float32(LEAST_KEPT)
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
    arrays = Table(offsets_of(np.bincount(sources, minlength=sizes[0])), targets, values)._asdict()
    total = links[0].sum()
    for side, name in enumerate(SIDES):
        mass = np.where(masses[side] > 0, masses[side], np.inf)
        arrays[f"{name}_share"] = (np.sqrt(total) / mass).astype(np.float32)
        arrays[f"{name}_freed"] = np.maximum(1 - held[side] / mass, _LEAST_FREED).astype(np.float32)
        arrays[f"{name}_base"] = np.array([np.sqrt(total / flowing[side].sum())], np.float32)
    return arrays


def level_weights(arrays: Arrays, side: str, classes: Int32Array) -> Float32Array:
    """Each word's weight at each level, and last where words are independent.

    An association is the sum over levels of both words' weights times what their classes kept.
    """
    weights = np.empty((len(classes), LEVELS + 1), np.float32)
    reaching = np.ones(len(classes), np.float32)
    for level, own in enumerate(classes.T):
        weights[:, level] = reaching * arrays[f"{side}_share"][own]
        reaching *= arrays[f"{side}_freed"][own]
    weights[:, LEVELS] = reaching * arrays[f"{side}_base"]
    return weights


def associations(block: Block, parameters: Arrays) -> Float32Array:
    """The association in each cell."""
    cells = np.empty(block.cells[-1], np.float32)
    _associate(
        block,
        sorted_by(parameters["source_ranks"].take(block.source)),
        owners_of(block.source_offsets),
        Table(*(parameters[name] for name in Table._fields)),
        parameters["source_classes"].ravel(),
        parameters["source_weights"].ravel(),
        parameters["target_classes"].ravel(),
        parameters["target_weights"].ravel(),
        np.zeros(len(parameters["target_share"]), np.float32),
        cells,
    )
    return cells


@kernel
def _associate(
    block: Block,
    order: Int32Array,
    owners: Int64Array,
    table: Table,
    source_classes: Int32Array,
    source_weights: Float32Array,
    target_classes: Int32Array,
    target_weights: Float32Array,
    rows: Float32Array,
    cells: Float32Array,
) -> None:
    """Goes through source tokens class by class, with their rows of the table laid out in full."""
    source, target, source_offsets, target_offsets, firsts, _ = block
    starts, targets, values = table
    loaded = np.empty(LEVELS, np.int64)
    for level in range(LEVELS):
        loaded[level] = starts.size - 2  # The unknown class, whose row is empty.
    for n in range(order.size):
        later = order[min(n + _AHEAD, order.size - 1)]
        pair = owners[later]
        width = target_offsets[pair + 1] - target_offsets[pair]
        prefetch(target, target_offsets[pair])
        prefetch(cells, firsts[pair] + (later - source_offsets[pair]) * width)
        token = order[n]
        word, pair = np.int64(np.uint32(source[token])), owners[token]
        for level in range(LEVELS):
            own, old = source_classes[word * LEVELS + level], loaded[level]
            if own != old:
                for entry in range(np.uint64(starts[old]), np.uint64(starts[old + 1])):
                    rows[np.uint32(targets[entry])] = 0
                for entry in range(np.uint64(starts[own]), np.uint64(starts[own + 1])):
                    rows[np.uint32(targets[entry])] = values[entry]
                loaded[level] = own
        first, last = target_offsets[pair], target_offsets[pair + 1]
        at = np.uint64(firsts[pair] + (token - source_offsets[pair]) * (last - first))
        for j in range(np.uint64(first), np.uint64(last)):
            other = np.int64(np.uint32(target[j]))
            mine, theirs = word * (LEVELS + 1), other * (LEVELS + 1)
            total = source_weights[mine + LEVELS] * target_weights[theirs + LEVELS]
            for level in range(LEVELS):
                kept = rows[np.uint32(target_classes[other * LEVELS + level])]
                total += source_weights[mine + level] * target_weights[theirs + level] * kept
            cells[at] = total
            at += np.uint64(1)


def _bonuses() -> Float32Array:
    """By the bits that two signatures share and the bits that either has."""
    shared, either = np.ogrid[:65, :65]
    likeness = np.maximum(shared / (either + 1) - 0.15, 0) / 0.85
    return frozen((1000 * likeness**3).astype(np.float32).ravel())


_BONUSES = _bonuses()


def add_likeness(block: Block, parameters: Arrays, cells: Float32Array) -> None:
    """Raises the independent level for words that are spelt alike. It matters for rare words."""
    _add_likeness(
        block,
        parameters["source_signatures"],
        parameters["source_weights"],
        parameters["target_signatures"],
        parameters["target_weights"],
        _BONUSES,
        cells,
    )


def _emit_popcount(typing: Any, bits: Any) -> Any:
    return types.int64(types.uint64), lambda context, builder, _, values: builder.ctpop(values[0])


_popcount = cast(Callable[[Any], int], intrinsic(_emit_popcount))


@kernel
def _add_likeness(
    block: Block,
    source_bits: UInt64Array,
    source_weights: Float32Array,
    target_bits: UInt64Array,
    target_weights: Float32Array,
    bonuses: Float32Array,
    cells: Float32Array,
) -> None:
    source, target, source_offsets, target_offsets, firsts, _ = block
    at = np.uint64(0)
    for pair in range(firsts.size - 1):
        first, last = np.uint64(target_offsets[pair]), np.uint64(target_offsets[pair + 1])
        for i in range(source_offsets[pair], source_offsets[pair + 1]):
            own, weight = source_bits[source[i]], source_weights[source[i], LEVELS]
            for j in range(first, last):
                other = np.uint32(target[j])
                shared, either = (
                    _popcount(own & target_bits[other]),
                    _popcount(own | target_bits[other]),
                )
                cells[at] += weight * target_weights[other, LEVELS] * bonuses[shared * 65 + either]
                at += np.uint64(1)
