"""Letting go of the pages of a mapped file, which otherwise count as the process's memory."""

import mmap
from typing import Any

from gramline.core.arrays import Array


def release_pages(array: Array) -> None:
    """They are read from the file again if they are needed. An array in memory is left alone."""
    owner: Any = array
    while owner is not None and not isinstance(owner, mmap.mmap):
        owner = owner.obj if isinstance(owner, memoryview) else getattr(owner, "base", None)
    if owner is not None and hasattr(mmap, "MADV_DONTNEED"):
        owner.madvise(mmap.MADV_DONTNEED)
