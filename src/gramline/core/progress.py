"""Messages and progress, on standard error. GRAMLINE_QUIET=1 turns them off."""

import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

SECONDS_BETWEEN_LINES = 2.0
TIMES = "GRAMLINE_TIMES"  # If this variable is set, each line starts with the time.


listener: ContextVar[Callable[[str], None] | None] = ContextVar("listener", default=None)
"""Also gets each message. A flow sets it, to fill the run's log."""


def say(message: str) -> None:
    if not os.environ.get("GRAMLINE_QUIET"):
        sys.stderr.write(with_time(message) + "\n")
    if listen := listener.get():
        listen(message)


def with_time(message: str) -> str:
    if not os.environ.get(TIMES):
        return message
    now = time.strftime("%Y-%m-%dT%H:%M:%S%z")
    return "\n".join(f"{now} {line}" for line in message.split("\n"))


def quantity(number: int, noun: str, plural: str | None = None) -> str:
    """Such as "1 row" or "2,500 rows"."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


class Progress:
    """Says how far work has come, but only once it has taken a while."""

    def __init__(self, label: str) -> None:
        self._label = label
        self._start = time.monotonic()
        self._due = self._start + SECONDS_BETWEEN_LINES

    def update(self, detail: str) -> None:
        now = time.monotonic()
        if now >= self._due:
            elapsed = now - self._start
            # The lines thin out, so that a night's log stays short.
            self._due = now + max(SECONDS_BETWEEN_LINES, elapsed / 4)
            say(f"{self._label}: {detail} ({elapsed:.0f} s)")


def track(
    items: Iterable[T],
    label: str,
    size: Callable[[T], int],
    unit: str = "row",
    plural: str | None = None,
) -> Iterator[T]:
    """Yields `items`, and reports their running size."""
    progress, done = Progress(label), 0
    for item in items:
        yield item
        done += size(item)
        progress.update(quantity(done, unit, plural))
