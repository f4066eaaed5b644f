"""Giving memory back to the system between two stages of work."""

import ctypes
import sys

import pyarrow as pa


def release_freed() -> None:
    """Arrow, NumPy and DuckDB each keep what they freed, where the others cannot use it."""
    pa.default_memory_pool().release_unused()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
