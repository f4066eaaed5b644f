"""What the process really holds, and keeping memory that it does not need out of that.

Steps size their arrays to the limit. But two other things count as a process's memory: what the
allocators keep after it is freed, and the pages of mapped files. Both are given back here.
"""

import ctypes
import math
import mmap
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

_STATM = Path("/proc/self/statm")
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # From glibc's malloc.h.
_THRIFTY_BYTES, _USUAL_BYTES = 1 << 20, 32 << 20
_OWN_BYTES = 100 << 20  # What Gramline has allocated by the time that work starts, at most.
_MARGIN_SHARE = 0.25  # Of the limit, for what is touched between two looks.
_LEAST_MARGIN_SHARE = 0.12
_STRAIGHT_BACK_SECONDS = 0.01
_WORTH_BYTES = 8 << 20  # Less is not worth giving back.
_FASTEST_GROWTH = 8 << 30  # Bytes a second.
_LEAST_WAIT_SECONDS, _MOST_WAIT_SECONDS = 0.002, 0.25


class Resident(NamedTuple):
    total: int
    mapped: int  # The part that files back, libraries included.

    @property
    def allocated(self) -> int:
        return self.total - self.mapped


def resident() -> Resident:
    """The process's bytes in RAM, or zeros where the system does not say."""
    try:
        _, total, mapped, *_ = map(int, _STATM.read_bytes().split())
    except OSError:
        return Resident(0, 0)
    return Resident(total * mmap.PAGESIZE, mapped * mmap.PAGESIZE)


def callers_bytes(reserved: int) -> int:
    """What a program that calls Gramline holds itself, which no limit of Gramline's counts."""
    return max(resident().allocated - _OWN_BYTES - reserved, 0)


def trim_allocators() -> None:
    """Gives back what Arrow, NumPy and DuckDB have freed, which each keeps from the others."""
    import pyarrow as pa

    pa.default_memory_pool().release_unused()
    _call_glibc("malloc_trim", 0)


@contextmanager
def thrifty_allocators() -> Iterator[None]:
    """In the block, a large array goes back to the system as soon as it is freed."""
    import pyarrow as pa

    pool = pa.default_memory_pool()
    pa.set_memory_pool(pa.system_memory_pool())
    _keep_freed_up_to(_THRIFTY_BYTES)
    try:
        yield
    finally:
        pa.set_memory_pool(pool)
        _keep_freed_up_to(_USUAL_BYTES)


def _keep_freed_up_to(size: int) -> None:
    _call_glibc("mallopt", _M_MMAP_THRESHOLD, size)
    _call_glibc("mallopt", _M_TRIM_THRESHOLD, 2 * size)


def _call_glibc(name: str, *arguments: int) -> None:
    if sys.platform == "linux" and (function := getattr(ctypes.CDLL(None), name, None)):
        function(*arguments)


def _release_pages() -> None:
    from gramline.core.mapping import release_all_pages  # It needs NumPy, which is slow to import.

    release_all_pages()


@contextmanager
def releasing_near(ceiling: int, limit: int) -> Iterator[None]:
    """In the block, a thread gives back what it can whenever the process nears `ceiling`."""
    before, stop = resident(), threading.Event()

    def watch() -> None:
        mapped = allocated = 0  # The least of each since it was last given back.
        wait, released_at, in_use_until = 0.0, -math.inf, -math.inf
        while not stop.wait(min(max(wait, _LEAST_WAIT_SECONDS), _MOST_WAIT_SECONDS)):
            now, clock = resident(), time.monotonic()
            mapped, allocated = min(mapped, now.mapped), min(allocated, now.allocated)
            margin = _MARGIN_SHARE if clock > in_use_until else _LEAST_MARGIN_SHARE
            wait = (ceiling - _MARGIN_SHARE * limit - now.total) / _FASTEST_GROWTH
            if now.total > ceiling - margin * limit and now.mapped > mapped + _WORTH_BYTES:
                # Pages that came straight back are in use, and dropping them only costs time.
                if clock < released_at + _STRAIGHT_BACK_SECONDS:
                    in_use_until = clock + _MOST_WAIT_SECONDS
                _release_pages()
                mapped, released_at = min(resident().mapped, before.mapped), clock
            if wait < 0 and now.allocated > allocated + _WORTH_BYTES:
                trim_allocators()
                allocated = now.allocated

    thread = threading.Thread(target=watch, name="gramline-memory", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
