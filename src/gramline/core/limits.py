"""How many threads and how much memory the current work may use."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from gramline.core.errors import InputError

DEFAULT_MEMORY = "4GB"
LEAST_MEMORY = "256MB"
_UNITS = {None: 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40}


class Limits(NamedTuple):
    threads: int
    memory: int  # bytes


def parse_size(size: str | int) -> int:
    """Bytes in a size such as "500MB" or "1.5G". Units are powers of 1024, as in KenLM."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*(?:([kmgt])i?)?b?", str(size).strip().lower())
    if not match:
        raise InputError(f'"{size}" is not a size. Write it like "500MB" or "4GB".')
    number, unit = match.groups()
    return int(float(number) * _UNITS[unit])


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


_DEFAULT = Limits(_cores(), parse_size(DEFAULT_MEMORY))
_current = ContextVar("limits", default=_DEFAULT)


def limits() -> Limits:
    return _current.get()


@contextmanager
def limited(threads: int | None = None, memory: str | int | None = None) -> Iterator[None]:
    """Sets the limits for the work inside the block. None keeps a limit as it is."""
    if threads is not None and threads < 1:
        raise InputError(f"threads is {threads}, but must be at least 1.")
    budget = limits().memory if memory is None else parse_size(memory)
    if memory is not None and budget < parse_size(LEAST_MEMORY):
        raise InputError(f'memory is "{memory}", but must be at least {LEAST_MEMORY}.')
    token = _current.set(Limits(threads or limits().threads, budget))
    try:
        yield
    finally:
        _current.reset(token)
