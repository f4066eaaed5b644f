"""Sequences of words as 64-bit keys, and small hash tables of those."""

from typing import Any

import numpy as np

from gramline.core.arrays import Int64Array
from gramline.kernels import kernel
from gramline.kernels.hashing import mix


@kernel
def extend_key(key: Any, word: Any) -> Any:
    """A sequence's key, from that of all its words but the last. The empty sequence has 0."""
    return np.int64(mix(np.uint64(key) + mix(np.uint64(word + 2))))


@kernel
def find_slot(keys: Int64Array, size: Any, key: Any) -> Any:
    """The key's slot among the first `size`, a power of two, or else a free one, which holds 0."""
    slot = key & (size - 1)
    while keys[slot] != key and keys[slot] != 0:
        slot = (slot + 1) & (size - 1)
    return slot
