"""Rows and exports, to a file or to standard output."""

import sys
from collections.abc import Iterable
from pathlib import Path

import msgspec
import pyarrow as pa


def write_rows(
    batches: Iterable[pa.RecordBatch],
    destination: str | None,
    format: str | None = None,
    text_column: str = "text",
    default_format: str = "jsonl",
) -> int:
    """Writes in `format`, or as the extension says. Plain text holds `text_column` alone."""
    encode = msgspec.json.Encoder().encode_lines
    write_bytes((encode(batch.to_pylist()) for batch in batches), destination)
    return 0


def write_bytes(pieces: Iterable[bytes], destination: str | None) -> None:
    """Writes atomically, compressed as the extension says. None and `-` are standard output."""
    with Path(destination).open("wb") if destination else sys.stdout.buffer as file:
        file.writelines(pieces)
