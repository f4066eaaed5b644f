"""Streams of Arrow batches."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import Int64Array
from gramline.core.files import Scratch

Rows = TypeVar("Rows", pa.Array, pa.RecordBatch)

BATCH_BYTES = 4 << 20
SMALL_BATCH_BYTES = 1 << 20  # For work whose arrays take many times the memory of its text.
_VALUE_BYTES = 8  # What a number, an offset or an item of a list counts as.


def source_of(batch: pa.RecordBatch) -> str | None:
    """The file that a reader took the batch from, for messages."""
    return (batch.schema.metadata or {}).get(b"source", b"").decode() or None


class Spool:
    """Batches kept in a scratch file, to be read again any number of times."""

    def __init__(self, batches: Iterable[pa.RecordBatch] = ()) -> None:
        self._scratch = Scratch()
        self._path = self._scratch.path(".arrows")
        self._count = 0
        for batch in batches:
            self.add(batch)

    def add(self, batch: pa.RecordBatch) -> None:
        # Each batch is a separate stream, since schemas may differ.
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
    pending: list[pa.RecordBatch] = []  # The rows since the last cut.
    pending_bytes = 0
    for batch in filter(len, batches):
        row_ends = pending_bytes + np.cumsum(_row_bytes(batch))
        start, yielded_bytes = 0, 0
        # Each cut is after the row that brings a batch up to `size`.
        while (last := int(np.searchsorted(row_ends, yielded_bytes + size))) < len(batch):
            yield _join([*pending, batch[start : last + 1]])
            pending = []
            start, yielded_bytes = last + 1, int(row_ends[last])
        pending_bytes = int(row_ends[-1]) - yielded_bytes
        if start < len(batch):
            pending.append(batch[start:])
    if pending:
        yield _join(pending)


def in_rows(rows: Rows, most: int) -> Iterator[Rows]:
    """Slices of up to `most` rows. No rows give one slice."""
    return (rows[start : start + most] for start in range(0, max(len(rows), 1), most))


def row_ranges(batch: pa.RecordBatch, size: int) -> list[slice]:
    """Cuts a batch into runs of rows of about `size` bytes. An empty batch gives one."""
    ends = np.cumsum(_row_bytes(batch))
    cuts = np.flatnonzero(np.diff(ends // size)) + 1
    return [slice(*pair) for pair in pairwise([0, *cuts.tolist(), len(batch)])]


def _join(batches: list[pa.RecordBatch]) -> pa.RecordBatch:
    return batches[0] if len(batches) == 1 else pa.concat_batches(batches)


def _row_bytes(batch: pa.RecordBatch) -> Int64Array:
    sizes = np.full(len(batch), _VALUE_BYTES * batch.num_columns, np.int64)
    for column in batch.columns:
        if column.type in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
            sizes += pc.binary_length(column).fill_null(0).to_numpy()
        elif isinstance(column.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
            sizes += _VALUE_BYTES * pc.list_value_length(column).fill_null(0).to_numpy()
    return sizes
