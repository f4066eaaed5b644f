"""Parallel work. Results come back in order, so the thread count never changes a sum."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from itertools import chain, islice
from typing import TypeVar

from gramline.core.limits import TIGHT_BYTES, limits
from gramline.core.memory import usable_memory

T = TypeVar("T")
R = TypeVar("R")

_WORK_PER_BYTE = 24  # About the memory that work takes for each byte of its rows.
_QUEUED_ITEMS = 4  # They keep the threads busy while the caller is slow to take a result.


def _usual_cost(item: object) -> int:
    # Arrow's types are told by name, since commands that read no rows never import it.
    if type(item).__module__ == "pyarrow.lib":
        return _WORK_PER_BYTE * int(getattr(item, "nbytes", 0))
    return sum(map(_usual_cost, item)) if isinstance(item, tuple | list) and len(item) < 4 else 0


def parallel_map(
    function: Callable[[T], R], items: Iterable[T], cost: Callable[[T], int] = _usual_cost
) -> Iterator[R]:
    """`map` on threads. It reads only a few items ahead, so it streams in constant memory.

    `cost` gives the bytes that the work on an item takes. Items that would not fit in memory
    together take turns.
    """
    threads = limits().threads
    source = iter(items)
    first = list(islice(source, min(threads, 2)))
    is_serial = len(first) < 2  # There is one thread, or one item.
    source = chain(_drain(first), source)
    if is_serial:
        yield from map(function, source)
        return
    pending: deque[Future[R]] = deque()
    ahead = threads + (0 if limits().memory < TIGHT_BYTES else _QUEUED_ITEMS)
    costs: deque[int] = deque(maxlen=ahead + 1)  # Of the latest items.
    pool, spare = ThreadPoolExecutor(threads, "gramline"), usable_memory()
    try:
        for item in source:
            costs.append(cost(item))
            while pending and sum(islice(reversed(costs), len(pending) + 1)) > spare:
                yield pending.popleft().result()
            pending.append(pool.submit(copy_context().run, function, item))
            del item
            # An item that fills the memory leaves none for reading the next.
            most = ahead if costs[-1] <= spare else 0
            while pending and (len(pending) > most or pending[0].done()):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def parallel_ranges(function: Callable[[int, int], R], total: int, step: int) -> list[R]:
    """`function(start, stop)` for each range of `step` items up to `total`."""
    starts = range(0, total, step)
    return list(parallel_map(lambda start: function(start, min(start + step, total)), starts))


def _drain(items: list[T]) -> Iterator[T]:
    """Yields the items and lets go of each, since they may be large."""
    while items:
        yield items.pop(0)
