"""Sets environment variables and puts them back, since Gramline may run in someone's program."""

import os
import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

_lock = threading.Lock()
_blocks: Counter[str] = Counter()  # How many blocks, on any thread, have each variable set.
_originals: dict[str, str | None] = {}


@contextmanager
def with_variables(values: Mapping[str, str]) -> Iterator[None]:
    """A variable gets its old value back when the last block that set it ends."""
    with _lock:
        for name, value in values.items():
            _originals.setdefault(name, os.environ.get(name))
            _blocks[name] += 1
            os.environ[name] = value
    try:
        yield
    finally:
        with _lock:
            _blocks.subtract(values.keys())
            for name in [name for name in values if not _blocks[name]]:
                if (original := _originals.pop(name)) is None:
                    os.environ.pop(name, None)
                else:
                    os.environ[name] = original
