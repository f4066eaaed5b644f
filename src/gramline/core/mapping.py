"""Files as arrays. A mapping here holds no file open, so a model may have thousands of them."""

import ctypes
import math
import mmap
import os
import re
import sys
import threading
import weakref
from functools import cache, lru_cache
from pathlib import Path
from typing import IO, Any

import numpy as np

from gramline.core.arrays import Array, ByteArray

# Smaller files are read, since Linux allows a process only 65,530 mappings.
LEAST_MAPPED_BYTES = 16 << 10
# Libraries that are large, are never unloaded, and use most of their pages only to start.
_LIBRARY = r"/\S*/(?:libllvmlite|_duckdb|libarrow|libparquet)[^/\n]*\.so[.\d]*"

_mappings: "dict[int, weakref.ref[_Mapping]]" = {}  # By address.
_header_lock = threading.Lock()


@cache
def _libc() -> ctypes.CDLL:
    libc = ctypes.CDLL(None, use_errno=True)
    span: list[Any] = [ctypes.c_void_p, ctypes.c_size_t]
    libc.mmap.argtypes = [*span, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_int64]
    libc.mmap.restype = ctypes.c_ssize_t
    libc.munmap.argtypes = span
    libc.madvise.argtypes = [*span, ctypes.c_int]
    return libc


class _Mapping:
    """It lasts as long as any array over it. Python's `mmap` would keep a copy of the file open."""

    def __init__(self, file: IO[bytes], size: int, writable: bool) -> None:
        access = mmap.PROT_READ | (mmap.PROT_WRITE if writable else 0)
        address = _libc().mmap(None, size, access, mmap.MAP_SHARED, file.fileno(), 0)
        if address == -1:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), file.name)
        self._span = address, size
        self.__array_interface__ = {
            "version": 3,
            "shape": (size,),
            "typestr": "|u1",
            "data": (address, not writable),
        }
        _mappings[address] = weakref.ref(self)
        weakref.finalize(self, _unmap, address, size).atexit = False

    def release(self) -> None:
        _libc().madvise(*self._span, mmap.MADV_DONTNEED)


def _unmap(address: int, size: int) -> None:
    del _mappings[address]
    _libc().munmap(address, size)


def map_open_file(file: IO[bytes], writable: bool = False) -> ByteArray:
    """All the bytes of a file, which may then be closed and even removed."""
    size = os.fstat(file.fileno()).st_size
    if size < LEAST_MAPPED_BYTES and not writable:
        file.seek(0)
        return np.fromfile(file, np.uint8)
    if os.name != "posix":
        return np.memmap(file, np.uint8, "r+" if writable else "r")
    return np.asarray(_Mapping(file, size, writable))


def map_file(path: Path) -> ByteArray:
    with path.open("rb") as file:
        return map_open_file(file)


def map_npy(path: Path) -> Array:
    """The array that `np.save` wrote."""
    with path.open("rb") as file:
        with _header_lock:  # NumPy parses it with `ast`, which Python 3.11 cannot do on threads.
            if np.lib.format.read_magic(file) == (1, 0):
                shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(file)
            else:
                shape, is_fortran, dtype = np.lib.format.read_array_header_2_0(file)
        start = file.tell()
        values = map_open_file(file)[start : start + math.prod(shape) * dtype.itemsize]
    return values.view(dtype).reshape(shape, order="F" if is_fortran else "C")


def mapping_of(array: Array) -> _Mapping | None:
    """The mapping that holds the array, or None for an array in memory."""
    owner: Any = array
    while owner is not None and not isinstance(owner, _Mapping):
        owner = owner.obj if isinstance(owner, memoryview) else getattr(owner, "base", None)
    return owner


def release_pages(array: Array) -> None:
    """Lets go of a mapped array's pages, which count as the process's memory until then.

    Nothing is lost: they come back from the file when they are next used, by any thread.
    """
    if mapping := mapping_of(array):
        mapping.release()


def release_all_pages() -> None:
    """Lets go of the pages of every mapped array, and the unchanged ones of large libraries."""
    for reference in _mappings.copy().values():
        if mapping := reference():
            mapping.release()
    for span in _library_spans(len(sys.modules)):
        _libc().madvise(*span, mmap.MADV_DONTNEED)


@lru_cache(maxsize=1)
def _library_spans(modules: int) -> list[tuple[int, int]]:
    """The address and size of each piece of a large library that can be read from its file again.

    `modules` is only the cache's key: an import may have loaded another library.
    """
    try:
        maps = os.fsdecode(Path("/proc/self/maps").read_bytes())
        details = os.fsdecode(Path("/proc/self/smaps").read_bytes())
    except OSError:
        return []
    # A library's writable piece is mapped last, so one that has it is fully loaded.
    loaded = set(re.findall(rf"(?m)^\S+ rw-p .* ({_LIBRARY})$", maps))
    read_only_piece = rf"(?m)^(\w+)-(\w+) r-[-x]p .* ({_LIBRARY})\n((?:[A-Z].*\n)+)"
    spans = []
    for start, stop, path, sizes in re.findall(read_only_piece, details):
        # A page that the loader has patched is anonymous or in swap, and would be lost.
        is_unchanged = len(re.findall(r"(?m)^(?:Anonymous|Swap): +0 kB", sizes)) == 2
        if path in loaded and is_unchanged:
            spans.append((int(start, 16), int(stop, 16) - int(start, 16)))
    return spans
