"""Streams of Arrow batches."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import Int64Array
from gramline.core.files import Scratch

BATCH_BYTES = 4 << 20
SMALL_BATCH_BYTES = 1 << 20  # For work whose arrays take many times the memory of its text.


def concatenate(batches: Iterable[pa.RecordBatch]) -> pa.Table:
    """One table of batches whose columns may differ."""
    tables = [pa.Table.from_batches([batch]) for batch in batches]
    return pa.concat_tables(tables, promote_options="permissive") if tables else pa.table({})


def source_of(batch: pa.RecordBatch) -> str | None:
    """The file that a reader took the batch from, for messages."""
    return (batch.schema.metadata or {}).get(b"source", b"").decode() or None


class Spool:
    """Batches set down in a scratch file, to be read again any number of times."""

    def __init__(self, batches: Iterable[pa.RecordBatch] = ()) -> None:
        self._scratch = Scratch()
        self._path = self._scratch.path(".arrows")
        self._count = 0
        for batch in batches:
            self.add(batch)

    def add(self, batch: pa.RecordBatch) -> None:
        # Each batch is a stream of its own, since schemas may differ.
        with self._path.open("ab") as file, pa.ipc.new_stream(file, batch.schema) as stream:
            stream.write_batch(batch)
        self._count += 1

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        if self._count:
            with pa.OSFile(str(self._path)) as file:
                for _ in range(self._count):
                    yield from pa.ipc.open_stream(file)


def rebatch(batches: Iterable[pa.RecordBatch], size: int = BATCH_BYTES) -> Iterator[pa.RecordBatch]:
    """Cuts rows of one schema into batches of about `size` bytes.

    The cuts depend on the rows alone, so sums over batches do not depend on how rows arrived.
    """
    held: list[pa.RecordBatch] = []
    filled = 0
    for batch in batches:
        ends = filled + np.cumsum(_row_bytes(batch))
        start, base = 0, 0
        while (stop := int(np.searchsorted(ends, base + size)) + 1) <= len(batch):
            yield _join([*held, batch[start:stop]])
            held, start, base = [], stop, int(ends[stop - 1])
        if len(batch):
            filled = int(ends[-1]) - base
        if start < len(batch):
            held.append(batch[start:])
    if held:
        yield _join(held)


def _join(batches: list[pa.RecordBatch]) -> pa.RecordBatch:
    return batches[0] if len(batches) == 1 else pa.concat_batches(batches)


def _row_bytes(batch: pa.RecordBatch) -> Int64Array:
    sizes = np.full(len(batch), 8 * batch.num_columns, np.int64)
    for column in batch.columns:
        kind = column.type
        if kind in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
            sizes += pc.binary_length(column).fill_null(0).to_numpy()
        elif isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
            sizes += 8 * pc.list_value_length(column).fill_null(0).to_numpy()
    return sizes
