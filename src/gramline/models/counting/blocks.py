"""Blocks of counted n-grams, and the kernels that sort and merge them.

Each position of a line starts one n-gram of `order` ids, padded with EOS past the line's end. A
shorter n-gram's count is the sum over those that start with it, so one table serves every order.
"""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from gramline.core.arrays import Int32Array, Int64Array, UInt64Array
from gramline.kernels import kernel


class NgramBlock(NamedTuple):
    """Distinct rows of `ids` in ascending order, and how often each occurs."""

    ids: Int32Array
    counts: Int64Array

    @classmethod
    def empty(cls, rows: int, order: int) -> "NgramBlock":
        return cls(np.empty((rows, order), np.int32), np.empty(rows, np.int64))

    def cut(self, start: int, stop: int | None = None) -> "NgramBlock":
        return NgramBlock(self.ids[start:stop], self.counts[start:stop])

    def starting_with(self, words: range) -> "NgramBlock":
        firsts = self.ids[:, 0]
        return self.cut(bisect_left(firsts, words.start), bisect_left(firsts, words.stop))


def tally(ids: Int32Array, first_words: range, vocabulary_size: int) -> NgramBlock:
    """Sorts and counts rows of ids, whose first column lies in `first_words`."""
    rows = ids.take(_sorting(ids, first_words, vocabulary_size), axis=0, mode="clip")
    return collapse(NgramBlock(rows, np.ones(len(rows), np.int64)))


def _sorting(ids: Int32Array, first_words: range, vocabulary_size: int) -> Int64Array:
    """The permutation that sorts the rows.

    A radix sort from the last column to the first. Each digit is as many columns as fit into 64
    bits beside a row's rank, which makes NumPy's vectorised sort stable and gives the permutation.
    """
    rows, order = ids.shape
    rank_bits, word_bits = rows.bit_length(), vocabulary_size.bit_length()
    widths = [len(first_words).bit_length(), *[word_bits] * (order - 1)]
    ranked, stop = np.arange(rows), order
    keys = np.empty(rows, np.uint64)
    while stop:
        start = next(i for i in range(stop) if sum(widths[i:stop]) + rank_bits <= 64)
        least = 0 if start else first_words.start
        _pack(ids, ranked, start, stop, least, word_bits, rank_bits, keys)
        keys.sort()
        keys &= np.uint64((1 << rank_bits) - 1)
        ranked, stop = ranked.take(keys.view(np.int64), mode="clip"), start
    return ranked


@kernel
def _pack(
    ids: Int32Array,
    ranked: Int64Array,
    start: int,
    stop: int,
    least: int,
    word_bits: int,
    rank_bits: int,
    keys: UInt64Array,
) -> None:
    """Packs each row's columns from `start` to `stop` into a sort key, with its rank below them."""
    for rank in range(keys.size):
        row = np.uint64(ranked[rank])
        key = np.uint64(ids[row, np.uint64(start)] - least)
        for column in range(start + 1, stop):
            key = key << np.uint64(word_bits) | np.uint64(ids[row, np.uint64(column)])
        keys[rank] = key << np.uint64(rank_bits) | np.uint64(rank)


def collapse(block: NgramBlock) -> NgramBlock:
    """Adds up the equal rows of a sorted block, in place."""
    return block.cut(0, _collapse(*block))


@kernel
def _collapse(ids: Int32Array, counts: Int64Array) -> int:
    size = min(len(ids), 1)
    for row in range(1, len(ids)):
        last, column = np.uint64(size - 1), ids.shape[1] - 1
        # Neighbours mostly differ, and most often at the end.
        while column >= 0 and ids[row, np.uint64(column)] == ids[last, np.uint64(column)]:
            column -= 1
        if column < 0:
            counts[last] += counts[row]
        else:
            for column in range(ids.shape[1]):
                ids[np.uint64(size), column] = ids[row, column]
            counts[np.uint64(size)] = counts[row]
            size += 1
    return size


def merge(blocks: list[NgramBlock]) -> NgramBlock:
    """One block with the counts of all. The smallest go first, so a large one is copied once."""
    blocks = list(blocks)
    while len(blocks) > 1:
        blocks.sort(key=lambda block: -len(block.counts))
        left, right = blocks.pop(), blocks.pop()
        result = NgramBlock.empty(len(left.counts) + len(right.counts), left.ids.shape[1])
        blocks.append(result.cut(0, _merge(*left, *right, *result)))
    return blocks[0]


@kernel
def _merge(
    left: Int32Array,
    left_counts: Int64Array,
    right: Int32Array,
    right_counts: Int64Array,
    ids: Int32Array,
    counts: Int64Array,
) -> int:
    i = j = size = 0
    while i < len(left) or j < len(right):
        difference, column = int(i == len(left)) - int(j == len(right)), 0
        while difference == 0 and column < ids.shape[1]:
            difference = left[i, column] - right[j, column]
            column += 1
        counts[size] = 0
        if difference <= 0:
            for column in range(ids.shape[1]):
                ids[size, column] = left[i, column]
            counts[size] += left_counts[i]
            i += 1
        if difference >= 0:
            for column in range(ids.shape[1]):
                ids[size, column] = right[j, column]
            counts[size] += right_counts[j]
            j += 1
        size += 1
    return size
