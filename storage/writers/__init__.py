"""Rows and exports, to a file, an object store or standard output."""

import os
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import partial

import pyarrow as pa

from gramline.core.batches import BATCH_BYTES
from gramline.core.errors import unknown
from gramline.core.files import Scratch
from gramline.storage.formats import compression_of, format_of, refuse_unsupported
from gramline.storage.locations import Location
from gramline.storage.readers.columnar import slices
from gramline.storage.writers.columnar import write_columnar
from gramline.storage.writers.destinations import drafting, is_stream, write_bytes

__all__ = ["FORMATS", "write_bytes", "write_rows"]

FORMATS = ("jsonl", "json", "parquet", "arrow", "csv", "tsv", "text")


def write_rows(
    batches: Iterable[pa.RecordBatch],
    destination: Location | None,
    format: str | None = None,
    text_column: str = "text",
    default_format: str = "jsonl",
) -> int:
    """Writes in `format`, or as the extension says, and gives the number of rows.

    Plain text holds `text_column` alone. An empty batch gives its schema to a file with no rows.
    """
    name = os.fspath(destination or "-")
    if format is None:
        refuse_unsupported(name)
    format = format or format_of(name) or default_format
    if format == "txt":
        format = "text"
    if format not in FORMATS:
        raise unknown("output format", format, FORMATS)
    rows = 0

    def counted() -> Iterator[pa.RecordBatch]:
        nonlocal rows
        for batch in batches:
            rows += len(batch)
            yield from slices(batch)

    if format not in ("parquet", "arrow"):
        write_bytes(_encoded(counted(), format, text_column, is_stream(name)), name)
    elif is_stream(name) or compression_of(name):
        with closing(Scratch()) as scratch:
            path = scratch.path()
            write_columnar(counted(), path, format)
            with path.open("rb") as file:
                write_bytes(iter(partial(file.read, BATCH_BYTES), b""), name)
    else:
        with drafting(name) as draft:
            write_columnar(counted(), draft, format)
    return rows


def _encoded(
    batches: Iterable[pa.RecordBatch], format: str, text_column: str, streaming: bool
) -> Iterator[bytes | memoryview]:
    from gramline.storage.writers import lines

    if format == "text":
        return lines.text_lines(batches, text_column)
    if format in ("csv", "tsv"):
        return lines.delimited_lines(batches, "," if format == "csv" else "\t", streaming)
    return (lines.json_lines if format == "jsonl" else lines.json_array)(batches, streaming)
