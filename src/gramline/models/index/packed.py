"""Arrays of whole numbers, each in as few bits as the largest needs."""

from typing import Any, NamedTuple

import numpy as np

from gramline.core.arrays import Array, ByteArray, Int32Array, Int64Array, frozen
from gramline.kernels import inline, kernel
from gramline.kernels.intrinsics import load_word, prefetch, store_word


class Packed(NamedTuple):
    data: ByteArray  # With eight spare bytes, so that any number can be read as part of a word.
    bits: int
    size: int

    @classmethod
    def of(cls, numbers: Array) -> "Packed":
        """The numbers must lie from 0 up to 2^31."""
        bits = max(int(numbers.max(initial=0)).bit_length(), 1)
        data = np.zeros(len(numbers) * bits // 8 + 9, np.uint8)
        _pack(np.ascontiguousarray(numbers, np.int32), bits, data)
        return cls(frozen(data), bits, len(numbers))

    def take(self, places: Array) -> Int32Array:
        numbers = np.empty(len(places), np.int32)
        _take(self, np.array(places, np.int64), numbers)
        return numbers

    def between(self, start: int, stop: int) -> Int32Array:
        numbers = np.empty(stop - start, np.int32)
        _unpack(self, int(start), numbers)
        return numbers

    def whole(self) -> Int32Array:
        return self.between(0, self.size)


@inline
def number_at(packed: Packed, place: Any) -> Any:
    bit = np.uint64(place * packed.bits)
    word = load_word(packed.data, bit >> np.uint64(3)) >> (bit & np.uint64(7))
    return np.int64(word) & ((1 << packed.bits) - 1)


@inline
def prefetch_number(packed: Packed, place: Any) -> None:
    prefetch(packed.data, place * packed.bits >> 3)


@kernel
def _pack(numbers: Int32Array, bits: int, data: ByteArray) -> None:
    pending, pending_bits, byte = 0, 0, 0
    for i in range(numbers.size):
        pending |= np.int64(numbers[i]) << pending_bits  # type: ignore[assignment]
        pending_bits += bits
        store_word(data, byte, np.uint64(pending))
        byte += pending_bits >> 3
        pending >>= pending_bits & ~7
        pending_bits &= 7


@kernel
def _take(packed: Packed, places: Int64Array, numbers: Int32Array) -> None:
    for i in range(places.size):
        numbers[i] = number_at(packed, places[i])


@kernel
def _unpack(packed: Packed, start: int, numbers: Int32Array) -> None:
    for i in range(numbers.size):
        numbers[i] = number_at(packed, start + i)
