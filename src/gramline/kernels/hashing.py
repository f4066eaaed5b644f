"""Hashes for kernels. Saved models and stores hold their values, so they must never change."""

from typing import Any

import numpy as np

from gramline.core.arrays import ByteArray, Int64Array, UInt64Array
from gramline.kernels import inline, kernel
from gramline.kernels.intrinsics import load_word


@inline
def mix(value: Any) -> Any:
    """Scrambles 64 bits, one to one (the finaliser of SplitMix64)."""
    x = np.uint64(value)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


@inline
def short_word(data: ByteArray, start: Any, length: Any) -> Any:
    """Up to seven bytes as one little-endian integer."""
    if start + 8 <= data.size:
        return load_word(data, start) & ((np.uint64(1) << np.uint64(8 * length)) - np.uint64(1))
    word = np.uint64(0)
    for i in range(length):
        word |= np.uint64(data[start + i]) << np.uint64(8 * i)
    return word


@inline
def _hash_twice(data: ByteArray, start: Any, stop: Any, first_seed: Any, second_seed: Any) -> Any:
    """The hashes of `data[start:stop]` under two seeds.

    Each step of a hash waits for the step before, so the processor does two in the time of one.
    """
    # The factor is 2^64 over the golden ratio, as in SplitMix64.
    length = np.uint64(stop - start) * np.uint64(0x9E3779B97F4A7C15)
    first, second = mix(np.uint64(first_seed) + length), mix(np.uint64(second_seed) + length)
    at = np.int64(start)
    while at + 8 <= stop:
        word = load_word(data, at)
        first, second = mix(first ^ word), mix(second ^ word)
        at += 8
    word = short_word(data, at, stop - at)
    return mix(first ^ word), mix(second ^ word)


@inline
def hash_bytes(data: ByteArray, start: Any, stop: Any, seed: Any) -> Any:
    return _hash_twice(data, start, stop, seed, seed)[0]  # The compiler drops the unused hash.


@kernel
def hash_pieces(data: ByteArray, offsets: Int64Array, hashes: UInt64Array) -> None:
    """Hashes each piece of `data`, with its entry of `hashes` as the seed and for the result."""
    for i in range(hashes.size):
        hashes[i] = hash_bytes(data, offsets[i], offsets[i + 1], hashes[i])


@kernel
def hash_pieces_twice(
    data: ByteArray, offsets: Int64Array, first: UInt64Array, second: UInt64Array
) -> None:
    """`hash_pieces` for two arrays in the time of one."""
    for i in range(first.size):
        first[i], second[i] = _hash_twice(data, offsets[i], offsets[i + 1], first[i], second[i])
