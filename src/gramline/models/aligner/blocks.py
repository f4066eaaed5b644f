"""Pairs of sentences in blocks. A block has a bounded number of cells: pairs of tokens."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gramline.core.arrays import Int32Array, Int64Array, frozen, offsets_of, owners_of

LONGEST = 1100  # A pair with more tokens on a side is cut into equal segments along its diagonal.
BLOCK_CELLS = 1 << 20
_CELLS_PER_WORD = 4


class Block(NamedTuple):
    """Pair p has a cell for each source token i and target token j, at `cells[p] + i * J + j`."""

    source: Int32Array
    target: Int32Array
    source_offsets: Int64Array
    target_offsets: Int64Array
    cells: Int64Array
    order: Int64Array  # The pairs that have cells, sorted by shape.


def blocks(ids: list[Int32Array], offsets: list[Int64Array], words: int = 0) -> Iterator[Block]:
    """Blocks that hold every token of the two sides once, in order.

    Each costs a pass over all the `words` of the model, so a larger model gets larger blocks.
    """
    segments = count_segments(*offsets)
    rows, columns = (_segment_offsets(side, segments) for side in offsets)
    heights, widths = np.diff(rows), np.diff(columns)
    cells = offsets_of(heights * widths)
    count = int(np.ceil(cells[-1] / max(BLOCK_CELLS, _CELLS_PER_WORD * words)))
    if count > 1:
        count += count % 2  # An even number keeps two threads equally busy.
    cuts = np.searchsorted(cells, np.arange(1, count) * cells[-1] // max(count, 1))
    for start, stop in pairwise(sorted({0, *cuts.tolist(), len(heights)})):
        height, width = heights[start:stop], widths[start:stop]
        # Widths rise and fall in turn, so that neighbours are alike where the height changes.
        zigzag = np.where(height % 2, -width, width)
        order = np.lexsort((zigzag.astype(np.int16), height.astype(np.int16)))
        source, target = ids[0][rows[start] : rows[stop]], ids[1][columns[start] : columns[stop]]
        from_zero = (ends[start : stop + 1] - ends[start] for ends in (rows, columns, cells))
        has_cells = (height * width)[order] > 0
        yield Block._make(map(frozen, (source, target, *from_zero, order[has_cells])))


def count_segments(source_offsets: Int64Array, target_offsets: Int64Array) -> Int64Array:
    """How many pairs of a block each row becomes."""
    longer = np.maximum(np.diff(source_offsets), np.diff(target_offsets))
    return np.asarray(np.maximum((longer + LONGEST - 1) // LONGEST, 1))


def _segment_offsets(offsets: Int64Array, segments: Int64Array) -> Int64Array:
    firsts = offsets_of(segments)
    row = owners_of(firsts)
    within = (np.arange(len(row)) - firsts[row]) * np.diff(offsets)[row] // segments[row]
    return np.append(offsets[row] + within, offsets[-1])
