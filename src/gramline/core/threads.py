"""Parallel work. Results come back in order, so the thread count never changes a sum."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from itertools import chain, islice
from typing import TypeVar

from gramline.core.limits import limits

T = TypeVar("T")
R = TypeVar("R")


def parallel_map(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`map` on threads. It reads only a few items ahead, so it streams in constant memory."""
    threads = limits().threads
    source = iter(items)
    first = list(islice(source, min(threads, 2)))
    is_serial = len(first) < 2  # There is one thread, or one item.
    source = chain(_drain(first), source)
    if is_serial:
        yield from map(function, source)
        return
    pending: deque[Future[R]] = deque()
    pool = ThreadPoolExecutor(threads, "gramline")
    try:
        for item in source:
            pending.append(pool.submit(copy_context().run, function, item))
            while pending and (len(pending) > threads or pending[0].done()):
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
