"""Looking through text inside kernels, by the byte or eight bytes at a time.

A word is eight bytes as a little-endian uint64. A byte is flagged by setting its highest bit.
"""

from typing import Any

import numpy as np

from gramline.core.arrays import ByteArray
from gramline.kernels import inline
from gramline.kernels.intrinsics import count_ones

_ONES, _HIGH_BITS = np.uint64(0x0101010101010101), np.uint64(0x8080808080808080)


@inline
def find_byte(data: ByteArray, at: Any, stop: Any, byte: Any) -> Any:
    """Where `byte` next stands from `at` on, or `stop` if it does not come before that."""
    while at < stop and data[at] != byte:
        at += 1
    return at


@inline
def below(word: Any, byte: int) -> Any:
    """Flags the first of the word's bytes that is less than `byte`, and perhaps later ones."""
    return (word - _ONES * np.uint64(byte)) & ~word & _HIGH_BITS


@inline
def equal(word: Any, byte: int) -> Any:
    """Flags the first of the word's bytes that is `byte`, and perhaps later ones."""
    return below(word ^ (_ONES * np.uint64(byte)), 1)


@inline
def before_first(flags: Any) -> Any:
    """How many bytes come before the first that is flagged: 8 if none is."""
    return np.int64(count_ones((flags - np.uint64(1)) & ~flags)) >> 3
