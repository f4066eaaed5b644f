"""Whatever a user gives to a command or a call, as batches."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from gramline.core.batches import Spool
from gramline.core.errors import InputError
from gramline.storage.formats import is_image
from gramline.storage.locations import is_url, normalized
from gramline.storage.readers.files import filled, read_many
from gramline.storage.readers.listing import Source, matches
from gramline.storage.readers.objects import object_batches
from gramline.storage.readers.options import ReadOptions
from gramline.storage.readers.sources import paired


class Input:
    """Paths, globs, `-`, lists, Arrow, pandas or Polars. Each iteration starts from the first row.

    With `once`, a pipe or a generator is streamed instead of being kept for another pass.
    """

    def __init__(
        self, data: Any, options: ReadOptions, text_columns: Collection[str], once: bool = False
    ) -> None:
        self._data, self._options, self._once = data, options, once
        self._wanted = frozenset(name.strip().lower() for name in text_columns)
        self._sources: list[Source] | None = None
        self._spool: Spool | None = None
        if patterns := _patterns(data, once):
            groups = [
                _matches(pattern, bool(self._wanted & {"text", "html"})) for pattern in patterns
            ]
            self._sources = paired(groups, options, self._wanted)

    @property
    def is_live(self) -> bool:
        """Whether rows can be had only once, and may be slow to come."""
        if self._sources is None:
            return isinstance(self._data, Iterator | pa.RecordBatchReader)
        return any(source.is_pipe for source in self._sources)

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        if self._once or not self.is_live:
            return self._read()
        if self._spool is None:
            self._spool = Spool(self._read())
        return iter(self._spool)

    def _read(self) -> Iterator[pa.RecordBatch]:
        if self._sources is None:
            return filled(object_batches(self._data, self._wanted))
        return filled(read_many(self._sources, self._options, self._wanted))


def _patterns(data: Any, once: bool) -> list[str]:
    """The paths that `data` gives, if it does. Strings to apply a model to are never paths."""
    if isinstance(data, str | os.PathLike):
        return [normalized(data)]
    if not isinstance(data, list | tuple) or not data:
        return []
    if isinstance(data[0], os.PathLike):
        are_paths = all(isinstance(item, str | os.PathLike) for item in data)
    else:
        are_paths = not once and all(map(_names_file, data))
    return [normalized(item) for item in data] if are_paths else []


def _names_file(item: Any) -> bool:
    if not isinstance(item, str | os.PathLike):
        return False
    # Unlike Path.is_file, os.path.isfile does not fail on a line that is too long for a path.
    return normalized(item).startswith(("s3://", "gs://", "az://")) or os.path.isfile(item)  # noqa: PTH113


def _matches(pattern: str, reads_text: bool) -> list[Source]:
    sources = matches(pattern, Path())
    if not sources:
        if not is_url(pattern) and os.path.isdir(pattern):  # noqa: PTH112
            raise InputError(f"The folder {pattern} has no files to read.")
        hint = " Text to read must be in a list." if " " in pattern and "/" not in pattern else ""
        problem = "matches no file" if "*" in pattern else "does not exist"
        raise InputError(f"{pattern[:300]} {problem}.{hint}")
    # If most files are images, the others are taken to be lists or descriptions, and skipped.
    images = [source for source in sources if is_image(source.name)]
    return images if 2 * len(images) > len(sources) and not reads_text else sources
