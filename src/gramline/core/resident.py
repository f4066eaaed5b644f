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
_THRIFTY_BYTES, _USUAL_BYTES = 1 << 20, 32 << 20  # The largest freed block that glibc keeps.
_OWN_BYTES = 100 << 20  # What Gramline has allocated by the time that work starts, at most.
# Memory is given back within this share of the limit, since work goes on between two looks.
_MARGIN_SHARE = 0.25
_LEAST_MARGIN_SHARE = 0.12  # The same, while the pages that are given back are still in use.
_STRAIGHT_BACK_SECONDS = 0.01  # Pages that are back so soon are still in use.
_WORTH_BYTES = 8 << 20  # Less is not worth giving back.
_FASTEST_GROWTH = 8 << 30  # Bytes a second. It decides how long the next look can wait.
_LEAST_WAIT_SECONDS, _MOST_WAIT_SECONDS = 0.002, 0.25


class Resident(NamedTuple):
    total: int
    mapped: int  # The part that is pages of files, libraries included.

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


class _Releaser:
    """Gives back what it can whenever the process nears `ceiling`."""

    def __init__(self, ceiling: int, limit: int) -> None:
        self._ceiling, self._limit = ceiling, limit
        self._mapped_at_start = resident().mapped
        # The least of each since it was last given back. Only growth beyond that can be freed.
        self._least_mapped = self._least_allocated = 0
        self._pages_released_at = self._pages_in_use_until = -math.inf

    def look(self) -> float:
        """Gives the seconds that the process needs at least to come near the ceiling."""
        held = resident()
        headroom = self._ceiling - _MARGIN_SHARE * self._limit - held.total
        self._release_pages_if_near(held)
        self._least_allocated = min(self._least_allocated, held.allocated)
        if headroom < 0 and held.allocated > self._least_allocated + _WORTH_BYTES:
            trim_allocators()
            self._least_allocated = held.allocated
        return headroom / _FASTEST_GROWTH

    def _release_pages_if_near(self, held: Resident) -> None:
        now = time.monotonic()
        self._least_mapped = min(self._least_mapped, held.mapped)
        margin = _MARGIN_SHARE if now > self._pages_in_use_until else _LEAST_MARGIN_SHARE
        is_near = held.total > self._ceiling - margin * self._limit
        if is_near and held.mapped > self._least_mapped + _WORTH_BYTES:
            # Dropping pages that are in use only costs time, so for a while it is done later.
            if now < self._pages_released_at + _STRAIGHT_BACK_SECONDS:
                self._pages_in_use_until = now + _MOST_WAIT_SECONDS
            _release_pages()
            self._least_mapped = min(resident().mapped, self._mapped_at_start)
            self._pages_released_at = now


@contextmanager
def releasing_near(ceiling: int, limit: int) -> Iterator[None]:
    """In the block, a thread gives back what it can whenever the process nears `ceiling`."""
    releaser, stop = _Releaser(ceiling, limit), threading.Event()

    def watch() -> None:
        wait = _LEAST_WAIT_SECONDS
        while not stop.wait(wait):
            wait = min(max(releaser.look(), _LEAST_WAIT_SECONDS), _MOST_WAIT_SECONDS)

    thread = threading.Thread(target=watch, name="gramline-memory", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
