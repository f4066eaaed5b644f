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
def hash_bytes(data: ByteArray, start: Any, stop: Any, seed: Any) -> Any:
    state = mix(np.uint64(seed) + np.uint64(stop - start) * np.uint64(0x9E3779B97F4A7C15))
    at = np.int64(start)
    while at + 8 <= stop:
        state = mix(state ^ load_word(data, at))
        at += 8
    return mix(state ^ short_word(data, at, stop - at))


@kernel
def hash_pieces(data: ByteArray, offsets: Int64Array, hashes: UInt64Array) -> None:
    """Folds each piece of `data` into its entry of `hashes`."""
    for i in range(hashes.size):
        hashes[i] = hash_bytes(data, offsets[i], offsets[i + 1], hashes[i])


@kernel
def hash_pieces_twice(
    data: ByteArray, offsets: Int64Array, first: UInt64Array, second: UInt64Array
) -> None:
    """`hash_pieces` for two arrays in the time of one, as each step only waits for the last."""
    for i in range(first.size):
        at, stop = offsets[i], offsets[i + 1]
        length = np.uint64(stop - at) * np.uint64(0x9E3779B97F4A7C15)
        one, other = mix(first[i] + length), mix(second[i] + length)
        while at + 8 <= stop:
            word = load_word(data, at)
            one, other = mix(one ^ word), mix(other ^ word)
            at += 8
        word = short_word(data, at, stop - at)
        first[i], second[i] = mix(one ^ word), mix(other ^ word)
