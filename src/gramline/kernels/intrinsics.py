"""Machine instructions that Numba does not expose, for use inside kernels."""

from collections.abc import Callable
from typing import Any

from gramline.core.arrays import Array, ByteArray
from gramline.kernels import deferred

_CODE = "gramline.kernels.instructions"

prefetch: Callable[[Array, Any], None] = deferred(_CODE, "prefetch")
"""Starts to fetch a contiguous array's flat element `index`. Any index is safe."""

load_word: Callable[[ByteArray, Any], Any] = deferred(_CODE, "load_word")
"""The eight bytes from `index` on, as one uint64. The caller checks that all eight exist."""

store_word: Callable[[ByteArray, Any, Any], None] = deferred(_CODE, "store_word")
"""Writes a uint64 as the eight bytes from `index` on. The caller checks that all eight exist."""

bytes_between: Callable[[ByteArray, Any, int, int], Any] = deferred(_CODE, "bytes_between")
"""Bit i of the uint64 is set if `low <= array[index + i] <= high`. All 64 bytes must exist."""

count_ones: Callable[[Any], Any] = deferred(_CODE, "count_ones")
"""How many bits of a uint64 are set."""

increment: Callable[[Array, Any], None] = deferred(_CODE, "increment")
"""Adds 1 to an integer array's element `index`, atomically, so that threads can share counters."""

fused: Callable[[float, float, float], float] = deferred(_CODE, "fused")
"""a * b + c, rounded once."""
