"""Perfect hashing: each of a fixed set of integer keys gets a slot that no other of them has.

Keys are hashed into small groups. Each group has a pilot: the first seed that sends all its keys to
free slots (Pibiri and Trani 2021). Other keys also get some slot, so callers must compare keys.
"""

from typing import Any

import numpy as np

from gramline.core.arrays import Array, BoolArray, Int64Array, offsets_of
from gramline.kernels import inline, kernel
from gramline.kernels.hashing import mix

_KEYS_PER_GROUP = 3
_LAST_PILOT = 0xFFFF


def place_keys(keys: Int64Array) -> tuple[Array, Int64Array, int]:
    """For distinct keys: the pilots, each key's slot, and the number of slots."""
    size = len(keys) + len(keys) // 4 + 64
    pilots = np.zeros(len(keys) // _KEYS_PER_GROUP + 1, np.uint16)
    slots = np.empty(len(keys), np.int64)  # Each key's group, until its slot is known.
    _find_groups(keys, len(pilots), slots)
    sizes = np.bincount(slots, minlength=len(pilots))
    members, largest_first = np.argsort(slots), np.argsort(-sizes, kind="stable")
    taken = np.zeros(size, np.bool_)
    if not _find_pilots(keys, members, offsets_of(sizes), largest_first, taken, pilots, slots):
        raise ValueError("The keys of a perfect hash must be distinct.")
    return pilots, slots, size


@inline
def slot_of(key: Any, pilots: Array, size: int) -> Any:
    hashed = mix(key)
    return _displace(hashed, pilots[_reduce(hashed, pilots.size)], size)


@inline
def _reduce(hashed: Any, size: int) -> Any:
    """Maps a hash evenly onto range(size), without a division."""
    return (hashed >> np.uint64(32)) * np.uint64(size) >> np.uint64(32)


@inline
def _displace(hashed: Any, pilot: Any, size: int) -> Any:
    multiplier = np.uint64(0x9E3779B97F4A7C15)
    return _reduce((hashed ^ np.uint64(pilot) * multiplier) * multiplier, size)


@kernel
def _find_groups(keys: Int64Array, count: int, groups: Int64Array) -> None:
    for i in range(keys.size):
        groups[i] = _reduce(mix(keys[i]), count)


@kernel
def _find_pilots(
    keys: Int64Array,
    members: Int64Array,
    offsets: Int64Array,
    groups: Int64Array,
    taken: BoolArray,
    pilots: Array,
    slots: Int64Array,
) -> bool:
    for group in groups:
        member = first = offsets[group]
        while member < offsets[group + 1]:
            slot = _displace(mix(keys[members[member]]), pilots[group], taken.size)
            if not taken[slot]:
                slots[members[member]], taken[slot] = slot, True
                member += 1
                continue
            while member > first:  # A collision: free the group's slots, and try the next pilot.
                member -= 1
                taken[slots[members[member]]] = False
            if pilots[group] == _LAST_PILOT:
                return False
            pilots[group] += 1
    return True
