"""How many threads and how much memory the current work may use."""

import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import NamedTuple

from gramline.core import machine
from gramline.core.errors import InputError

DEFAULT_MEMORY = "4GB"
LEAST_MEMORY = "256MB"
LEAST_PROJECT_MEMORY = "512MB"
TIGHT_BYTES = 2 << 30  # Under a lower limit, freed memory is given back at some cost in speed.
_MACHINE_SHARE = 0.75  # The rest is for the system and for Prefect's server.
PREFECT_BYTES = 96 << 20  # What a run of a project holds beyond what a command does.
_BYTES_PER_THREAD = 128 << 20  # Each holds some batches, so a low limit allows few threads.
_BASE_BYTES = 256 << 20  # What the process needs before any thread does.
_UNITS = {None: 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40}


class Limits(NamedTuple):
    threads: int
    memory: int  # The bytes for the work.
    reserved: int = 0  # The bytes that the caller needs for itself, such as for Prefect.
    # The most that the process may allocate, its caller's data included, if a limit was asked for.
    ceiling: int | None = None

    @property
    def total_memory(self) -> int:
        """The limit as the user set it."""
        return self.memory + self.reserved


@lru_cache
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
    current = _current.get()
    affordable = max((current.memory - _BASE_BYTES) // _BYTES_PER_THREAD, 1)
    return current if current.threads <= affordable else current._replace(threads=affordable)


def processes() -> int:
    """The threads that were asked for. A low `memory` does not cut these, as each has its own."""
    return _current.get().threads


def memory_per_worker() -> int | None:
    """What local workers and the flow may each take, if the default would be too much for all."""
    available = machine.memory()
    if available is None:
        return None
    each = default_limits(cores=1, memory=available // (processes() + 1)).memory
    return each if each < _DEFAULT.memory else None


@contextmanager
def limited(
    threads: int | None = None, memory: str | int | None = None, reserved: int = 0
) -> Iterator[None]:
    """Sets the limits for the work inside the block. None keeps a limit as it is.

    `reserved` bytes of the memory are kept from the work, though it always gets LEAST_MEMORY.
    """
    if threads is not None and threads < 1:
        raise InputError(f"threads is {threads}, but must be at least 1.")
    outer, least = _current.get(), parse_size(LEAST_MEMORY)
    total = outer.total_memory if memory is None else parse_size(memory)
    if total < least:
        raise InputError(f'memory is "{memory}", but must be at least {LEAST_MEMORY}.')
    budget = max(total - max(reserved, outer.reserved), least)
    ceiling = outer.ceiling
    with ExitStack() as stack:
        if threads and threads < outer.threads and "numpy" in sys.modules:
            from threadpoolctl import threadpool_limits

            stack.enter_context(threadpool_limits(threads))  # NumPy's BLAS has threads of its own.
        if total < TIGHT_BYTES and not _is_thrifty.get():
            from gramline.core.resident import thrifty_allocators

            token = _is_thrifty.set(True)
            stack.callback(_is_thrifty.reset, token)
            stack.enter_context(thrifty_allocators())
        # Only a limit that was asked for is enforced. By default, mapped files may fill the memory
        # that the system has no other use for.
        is_enforced_already = ceiling is not None and total == outer.total_memory
        if memory is not None and not is_enforced_already:
            from gramline.core.resident import callers_bytes, releasing_near

            ceiling = total + callers_bytes(total - budget)
            stack.enter_context(releasing_near(ceiling, total))
        inner = Limits(
            threads=threads or outer.threads,
            memory=budget,
            reserved=total - budget,
            ceiling=ceiling,
        )
        stack.callback(_current.reset, _current.set(inner))
        yield
