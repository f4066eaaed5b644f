"""A trie's columns: plain arrays, or their bit-packed forms. Kernels read both with `at`."""

from typing import Any, NamedTuple

import numpy as np

from gramline.core.arrays import ByteArray, Float32Array, UInt32Array
from gramline.kernels import by_class, inline
from gramline.kernels.intrinsics import load_word, prefetch

STEP = 32  # Values of a Rising column that share a base and a width.


class Bits(NamedTuple):
    """Integers of `width` bits each. `data` ends with eight spare bytes."""

    data: ByteArray
    width: int


class Coded(NamedTuple):
    """Numbers as `width`-bit indexes into `table`.

    The column's first numbers are also kept exactly, after the table's 2**width entries.
    """

    data: ByteArray
    width: int
    table: Float32Array


class Rising(NamedTuple):
    """Ascending integers, as differences from the first of every STEP, in as few bits as fit."""

    data: ByteArray
    heads: UInt32Array  # For each step, its first value and the sum of the widths before it.


@inline
def read_bits(data: ByteArray, bit: Any, width: Any) -> Any:
    word = load_word(data, bit >> 3) >> np.uint64(bit & 7)
    return np.int64(word) & ((1 << width) - 1)


def _plain_at(column: Any, i: Any) -> Any:
    return column[np.uint64(i)]


def _bits_at(column: Any, i: Any) -> Any:
    return read_bits(column.data, np.int64(i) * column.width, column.width)


def _coded_at(column: Any, i: Any) -> Any:
    code = read_bits(column.data, np.int64(i) * column.width, column.width)
    exact = (1 << column.width) + np.int64(i)
    return column.table[np.uint64(exact if exact < column.table.size else code)]


def _rising_at(column: Any, i: Any) -> Any:
    step = np.uint64(i) // np.uint64(STEP)
    earlier_widths = np.int64(column.heads[step, 1])
    width = np.int64(column.heads[step + np.uint64(1), 1]) - earlier_widths
    bit = earlier_widths * STEP + (np.int64(i) & (STEP - 1)) * width
    return np.int64(column.heads[step, 0]) + read_bits(column.data, bit, width)


def _plain_fetch(column: Any, i: Any) -> None:
    prefetch(column, i)


def _bits_fetch(column: Any, i: Any) -> None:
    prefetch(column.data, np.int64(i) * column.width >> 3)


def _rising_fetch(column: Any, i: Any) -> None:
    prefetch(column.data, np.int64(column.heads[np.uint64(i) // np.uint64(STEP), 1]) * STEP >> 3)


at = by_class({np.ndarray: _plain_at, Bits: _bits_at, Coded: _coded_at, Rising: _rising_at})
"""`column[i]`, for i >= 0."""

fetch = by_class(
    {np.ndarray: _plain_fetch, Bits: _bits_fetch, Coded: _bits_fetch, Rising: _rising_fetch}
)
"""Starts to fetch `column[i]`."""
