"""A fixed set of integer keys, each with a slot of its own that is found without a branch.

Keys fall into small buckets, and each bucket has the first pilot that sends all its keys to free
slots (Pibiri and Trani 2021). Any other key also gets some slot, so callers store and compare keys.
"""

from typing import Any

import numpy as np

from gramline.core.arrays import Array, BoolArray, Int64Array, offsets_of
from gramline.kernels import inline, kernel
from gramline.kernels.hashing import mix

_KEYS_PER_BUCKET = 3


def place_keys(keys: Int64Array) -> tuple[Array, Int64Array, int]:
    """For distinct keys: the pilots, each key's slot, and the number of slots."""
    size = len(keys) + len(keys) // 4 + 64
    pilots = np.zeros(len(keys) // _KEYS_PER_BUCKET + 1, np.uint16)
    slots = np.empty(len(keys), np.int64)
    _find_buckets(keys, len(pilots), slots)
    sizes = np.bincount(slots, minlength=len(pilots))
    members, largest_first = np.argsort(slots), np.argsort(-sizes, kind="stable")
    taken = np.zeros(size, np.bool_)
    if not _find_pilots(keys, members, offsets_of(sizes), largest_first, taken, pilots, slots):
        raise ValueError("The keys of a perfect hash must be distinct.")
    return pilots, slots, size


@inline
def slot_of(key: Any, pilots: Array, size: int) -> Any:
    hashed = mix(key)
    return _displace(hashed, pilots[_scale(hashed, pilots.size)], size)


@inline
def _scale(hashed: Any, size: int) -> Any:
    return (hashed >> np.uint64(32)) * np.uint64(size) >> np.uint64(32)


@inline
def _displace(hashed: Any, pilot: Any, size: int) -> Any:
    odd = np.uint64(0x9E3779B97F4A7C15)
    return _scale((hashed ^ np.uint64(pilot) * odd) * odd, size)


@kernel
def _find_buckets(keys: Int64Array, count: int, buckets: Int64Array) -> None:
    for i in range(keys.size):
        buckets[i] = _scale(mix(keys[i]), count)


@kernel
def _find_pilots(
    keys: Int64Array,
    members: Int64Array,
    offsets: Int64Array,
    buckets: Int64Array,
    taken: BoolArray,
    pilots: Array,
    slots: Int64Array,
) -> bool:
    for bucket in buckets:
        at = first = offsets[bucket]
        while at < offsets[bucket + 1]:
            slot = _displace(mix(keys[members[at]]), pilots[bucket], taken.size)
            if not taken[slot]:
                slots[members[at]], taken[slot] = slot, True
                at += 1
                continue
            while at > first:
                at -= 1
                taken[slots[members[at]]] = False
            if pilots[bucket] == 0xFFFF:
                return False
            pilots[bucket] += 1
    return True
