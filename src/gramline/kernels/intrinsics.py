"""Machine instructions that Numba does not expose, for use inside kernels."""

import math
import threading
from fractions import Fraction
from typing import Any

import numpy as np

from gramline.core.arrays import Array, ByteArray
from gramline.kernels import compiled_from

_instruction = compiled_from("gramline.kernels.instructions")
_increment_lock = threading.Lock()


@_instruction
def prefetch(array: Array, index: Any) -> None:
    """Starts to fetch a contiguous array's flat element `index`. Any index is safe."""


@_instruction
def load_word(data: ByteArray, index: Any) -> Any:
    """The eight bytes from `index` on, as one uint64. The caller checks that all eight exist."""
    return np.frombuffer(data, np.uint64, 1, int(index))[0]


@_instruction
def store_word(data: ByteArray, index: Any, word: Any) -> None:
    """Writes a uint64 as the eight bytes from `index` on. The caller checks that they exist."""
    np.frombuffer(data, np.uint64, 1, int(index))[0] = int(word) % 2**64


@_instruction
def bytes_between(data: ByteArray, index: Any, low: int, high: int) -> Any:
    """Bit i of the uint64 is set if `low <= data[index + i] <= high`. All 64 bytes must exist."""
    values = np.frombuffer(data, np.uint8, 64, int(index))
    return np.packbits((low <= values) & (values <= high), bitorder="little").view(np.uint64)[0]


@_instruction
def count_ones(word: Any) -> Any:
    """How many bits of a uint64 are set."""
    return np.uint64((int(word) % 2**64).bit_count())


@_instruction
def increment(array: Array, index: Any) -> None:
    """Adds 1 to an integer array's element `index`, atomically, so that threads can share it."""
    with _increment_lock:
        array.flat[index] += 1


@_instruction
def fused(a: float, b: float, c: float) -> float:
    """a * b + c, rounded once."""
    if not math.isfinite(a * b + c):
        return a * b + c
    return float(Fraction(float(a)) * Fraction(float(b)) + Fraction(float(c)))
