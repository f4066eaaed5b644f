"""Pairs that repeat one phrase many times.

Each copy of a word fits every copy of its translation equally well, so no link would be likely.
In such a pair, links are drawn to the copy that lies on the diagonal.
"""

import numpy as np

from gramline.core.arrays import Float32Array, Float64Array, Int32Array, Int64Array
from gramline.kernels import kernel
from gramline.kernels.hashing import mix
from gramline.models.aligner.blocks import Block

_SLOTS = 1 << 11
_REPEATED_SHARE = 0.5  # Of a side's tokens. Prose stays far below it, even cut into characters.
_FAR_WEIGHT = 0.02  # What is left of the association of a cell that is copies away.


def count_copies(block: Block) -> Float64Array:
    """For each pair, about how often both sides repeat a phrase. It is 0 for ordinary text."""
    copies = np.zeros((2, len(block.cells) - 1))
    sides = (block.source, block.source_offsets), (block.target, block.target_offsets)
    for (words, offsets), side_copies in zip(sides, copies, strict=True):
        _count_copies(words, offsets, np.full((_SLOTS, 2), -1), side_copies)
    return np.asarray(copies.min(axis=0))


@kernel
def _count_copies(
    words: Int32Array, offsets: Int64Array, last_seen: Int64Array, copies: Float64Array
) -> None:
    """A token is a repeat if the four words that end with it came earlier in its sentence.

    `last_seen` is a hash table of such four-grams: their keys, and the token where each ended.
    """
    for pair in range(copies.size):
        start, stop = offsets[pair], offsets[pair + 1]
        key, repeats, gaps = np.int64(0), 0, 0
        for token in range(start, stop):
            key = key << 16 ^ np.int64(words[token])  # The fifth word back is shifted out.
            slot = mix(key) & np.uint64(_SLOTS - 1)
            if last_seen[slot, 0] == key and last_seen[slot, 1] >= start:
                repeats += 1
                gaps += token - last_seen[slot, 1]
            last_seen[slot, 0], last_seen[slot, 1] = key, token
        if repeats > _REPEATED_SHARE * (stop - start):
            copies[pair] = (stop - start) * repeats / gaps


@kernel
def favour_diagonal(
    block: Block, pairs: Int64Array, copies: Float64Array, grid: Float32Array
) -> None:
    """In a group's repetitive pairs, weakens cells that are over half a copy off the diagonal."""
    source_offsets, target_offsets = block.source_offsets, block.target_offsets
    for lane, pair in enumerate(pairs):
        height = source_offsets[pair + 1] - source_offsets[pair]
        width = target_offsets[pair + 1] - target_offsets[pair]
        for i in range(height if copies[pair] else 0):
            for j in range(width):
                half_copies = 2 * copies[pair] * ((i + 0.5) / height - (j + 0.5) / width)
                grid[i, j, lane] *= max(1 / (1 + half_copies**4), _FAR_WEIGHT)
