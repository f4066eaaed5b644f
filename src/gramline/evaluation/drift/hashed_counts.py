"""Approximate counts of hashed keys."""

import numpy as np

from gramline.core.arrays import Float32Array, Int64Array

_LEAST_BITS, _MOST_BITS = 13, 21
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


class HashedCounts:
    """Keys that fall into one slot share a count. With slots to spare, that is a little noise."""

    def __init__(self, keys: Int64Array, slots_per_key: int) -> None:
        bits = min(max((len(keys) * slots_per_key).bit_length(), _LEAST_BITS), _MOST_BITS)
        self._shift = np.uint64(64 - bits)
        self._counts = np.zeros(1 << bits, np.float32)
        self.add(keys, 1)

    def add(self, keys: Int64Array, times: int) -> None:
        np.add.at(self._counts, self._slots(keys), np.float32(times))

    def __getitem__(self, keys: Int64Array) -> Float32Array:
        return self._counts.take(self._slots(keys))

    def _slots(self, keys: Int64Array) -> Int64Array:
        return (keys.view(np.uint64) * _GOLDEN_RATIO >> self._shift).view(np.int64)
