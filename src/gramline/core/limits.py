"""How many threads and how much memory the current work may use."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from gramline.core import machine
from gramline.core.errors import InputError

DEFAULT_MEMORY = "4GB"
LEAST_MEMORY = "256MB"
TIGHT_BYTES = 2 << 30  # Under a lower limit, freed memory is given back at some cost in speed.
_MACHINE_SHARE = 0.75  # The rest is for the system and for Prefect's server.
_BYTES_PER_THREAD = 128 << 20  # Each has batches in hand, so a low limit allows few threads.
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


def default_limits(cores: int, memory: int | None) -> Limits:
    """The limits on a machine, or in a container, that has these cores and bytes."""
    most = parse_size(DEFAULT_MEMORY)
    share = most if memory is None else int(memory * _MACHINE_SHARE)
    return Limits(cores, max(min(most, share), parse_size(LEAST_MEMORY)))


_DEFAULT = default_limits(machine.cores(), machine.memory())
_current = ContextVar("limits", default=_DEFAULT)
_is_thrifty = ContextVar("is_thrifty", default=False)


def limits() -> Limits:
    threads, memory = _current.get()
    return Limits(min(threads, memory // _BYTES_PER_THREAD), memory)


def processes() -> int:
    """One for each thread. Each has its own `memory`, so that does not make them fewer."""
    return _current.get().threads


@contextmanager
def limited(threads: int | None = None, memory: str | int | None = None) -> Iterator[None]:
    """Sets the limits for the work inside the block. None keeps a limit as it is."""
    if threads is not None and threads < 1:
        raise InputError(f"threads is {threads}, but must be at least 1.")
    budget = limits().memory if memory is None else parse_size(memory)
    if memory is not None and budget < parse_size(LEAST_MEMORY):
        raise InputError(f'memory is "{memory}", but must be at least {LEAST_MEMORY}.')
    with ExitStack() as stack:
        token = _current.set(Limits(threads or _current.get().threads, budget))
        stack.callback(_current.reset, token)
        if memory is not None or budget < TIGHT_BYTES:
            from gramline.core import resident

            if budget < TIGHT_BYTES and not _is_thrifty.get():
                stack.callback(_is_thrifty.reset, _is_thrifty.set(True))
                stack.enter_context(resident.thrifty_allocators())
            # By default, mapped files may fill the memory that the system has no other use for.
            if memory is not None:
                stack.enter_context(resident.releasing_near(budget))
        yield
