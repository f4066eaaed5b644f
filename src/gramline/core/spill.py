"""Large arrays: in memory up to a share of the limit, and in mapped scratch files after that."""

import os
import shutil
import tempfile
import threading
import weakref

import numpy as np
from numpy.typing import DTypeLike

from gramline.core.arrays import Array
from gramline.core.errors import GramlineError
from gramline.core.files import scratch_root
from gramline.core.mapping import map_open_file, mapping_of
from gramline.core.memory import free_memory, spare_memory

# A process may have only so many mappings, so small arrays share one.
_SLAB_BYTES = 64 << 20
_MOST_SHARING_BYTES = _SLAB_BYTES // 4
_CACHE_LINE_BYTES = 64
_SMALL_BYTES = 64 << 10  # For a smaller array, it is not worth asking what the process holds.


def check_disk(size: int) -> None:
    """Refuses to go on if the scratch folder has no space for `size` more bytes."""
    folder = scratch_root()
    if size > (free := shutil.disk_usage(folder).free):
        raise GramlineError(
            f"{folder} has {free >> 20:,} MB free, and this work needs at least {size >> 20:,} MB "
            "there. Set TMPDIR to a folder on a larger disk, or raise memory."
        )


class Spill:
    """Makes arrays, in memory while those still alive fit in `share` of the spare memory."""

    def __init__(self, share: float = 0.5) -> None:
        self._free_bytes = int(spare_memory() * share)
        self._slab: Array = np.zeros(0, np.uint8)
        self._lock = threading.RLock()

    def zeros(self, size: int, dtype: DTypeLike) -> Array:
        needed = int(size) * np.dtype(dtype).itemsize
        with self._lock:
            if self._has_room(needed):
                return self._charged(np.zeros(size, dtype))
            if needed > _MOST_SHARING_BYTES:
                return _mapped(needed).view(dtype)
            if needed > len(self._slab):
                self._slab = _mapped(_SLAB_BYTES)
            padding = -needed % _CACHE_LINE_BYTES
            piece, self._slab = self._slab[:needed], self._slab[needed + padding :]
            return piece.view(dtype)

    def copy(self, array: Array) -> Array:
        kept = self.zeros(array.size, array.dtype).reshape(array.shape)
        kept[...] = array
        return kept

    def keep(self, array: Array) -> Array:
        """The array itself if there is room for it, or else a copy on disk."""
        with self._lock:
            if mapping_of(array):
                return array
            return self._charged(array) if self._has_room(array.nbytes) else self.copy(array)

    def expect(self, size: int) -> None:
        """Checks, before the work starts, that arrays of `size` bytes will fit on the disk."""
        check_disk(size - self._free_bytes)

    def _has_room(self, size: int) -> bool:
        if size > self._free_bytes:
            return False
        # Other work may have filled the memory, whatever is left of this share.
        return size < _SMALL_BYTES or size <= free_memory() - spare_memory() // 2

    def _charged(self, array: Array) -> Array:
        """Counts the array against the share, until its memory is freed."""
        self._adjust_free_bytes(-array.nbytes)
        owner = array.base if isinstance(array.base, np.ndarray) else array
        weakref.finalize(owner, self._adjust_free_bytes, array.nbytes)
        return array

    def _adjust_free_bytes(self, size: int) -> None:
        with self._lock:
            self._free_bytes += size


def _mapped(size: int) -> Array:
    check_disk(size)
    with tempfile.TemporaryFile(prefix="gramline-", dir=scratch_root()) as file:
        file.truncate(size)
        # A full disk kills a process that writes to a mapped hole, so the blocks are claimed now.
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(file.fileno(), 0, size)
        return map_open_file(file, writable=True)
