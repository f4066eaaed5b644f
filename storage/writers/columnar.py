"""Parquet and Arrow files, which have one schema however the batches differ."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import chain
from pathlib import Path
from shutil import move
from typing import Any

import pyarrow as pa

from gramline.core.batches import BATCH_BYTES, Spool
from gramline.core.files import Scratch
from gramline.core.limits import limits
from gramline.storage.readers.columnar import arrow_batches, parquet_batches
from gramline.storage.schemas import conform, in_sizes, unified

_LONG_BYTES = 256  # Values that are longer than this on average seldom repeat.


def write_columnar(batches: Iterable[pa.RecordBatch], path: Path, format: str) -> None:
    """Writes in the first batch's schema, and starts again only if a later one does not fit."""
    remaining = (_without_dictionaries(batch) for batch in batches)
    first = next(remaining, pa.record_batch({}))
    schema = unified([first.schema])
    misfits = Spool()  # The first batch that does not fit, and all those after it.
    wider = schema

    def fitting() -> Iterator[pa.RecordBatch]:
        nonlocal wider
        for batch in chain([first], remaining):
            wider = unified([wider, batch.schema])
            if wider == schema:
                yield batch
            else:
                misfits.add(batch)

    _write(fitting(), schema, path, format)
    if wider != schema:
        with closing(Scratch()) as scratch:
            first_attempt = Path(move(path, scratch.path()))
            _write(chain(_read_back(first_attempt, format), misfits), wider, path, format)


def _without_dictionaries(batch: pa.RecordBatch) -> pa.RecordBatch:
    """An Arrow file allows one dictionary for a column, but each batch may have a different one."""
    for i, column in enumerate(batch.columns):
        if pa.types.is_dictionary(column.type):
            batch = batch.set_column(i, batch.schema.names[i], column.dictionary_decode())
    return batch


def _write(batches: Iterable[pa.RecordBatch], schema: pa.Schema, path: Path, format: str) -> None:
    """The writer has a thread of its own, so the next rows are made meanwhile."""
    # Tiny row groups make a file large and slow.
    tables = (
        pa.Table.from_batches([conform(batch, schema) for batch in group], schema)
        for group in in_sizes(batches, BATCH_BYTES // 2)
    )
    first = next(tables, pa.Table.from_batches([], schema))
    with _writer(first, path, format) as writer, ThreadPoolExecutor(1) as thread:
        writing = thread.submit(lambda: None)  # So that there is always a write to wait for.
        for table in filter(len, chain([first], tables)):
            writing.result()
            writing = thread.submit(writer.write_table, table)
            if limits().threads == 1:
                writing.result()
        writing.result()


def _writer(first: pa.Table, path: Path, format: str) -> Any:
    if format == "arrow":
        return pa.ipc.new_file(str(path), first.schema)
    from pyarrow import parquet

    # Parquet drops a dictionary that outgrows the limit, which is slow for floats and documents.
    dictionary_columns = [
        name
        for name, column in zip(first.column_names, first.columns, strict=True)
        if not pa.types.is_floating(column.type) and column.nbytes <= _LONG_BYTES * len(column)
    ]
    return parquet.ParquetWriter(
        path, first.schema, use_dictionary=dictionary_columns, dictionary_pagesize_limit=1 << 16
    )


def _read_back(path: Path, format: str) -> Iterator[pa.RecordBatch]:
    with path.open("rb") as file:
        yield from (arrow_batches if format == "arrow" else parquet_batches)(file)
