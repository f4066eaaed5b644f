"""Counting in DuckDB, which makes the counts that are stored or listed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import duckdb
import numpy as np
import pyarrow as pa

from gramline.core import duck
from gramline.core.arrays import Int32Array, Int64Array, UInt64Array, frozen
from gramline.kernels import kernel
from gramline.models.counting.blocks import NgramBlock
from gramline.models.counting.corpus import TextRun
from gramline.models.counting.runs import CountRun, Task


@contextmanager
def duckdb_engine() -> Iterator[Callable[[TextRun], CountRun]]:
    """An engine for `count`. Its runs must be read inside the block."""
    with duck.connect(memory_share=0.25) as connection:
        # Every thread runs its own queries. One query on all threads takes twice the CPU time,
        # since its hash table and its sort no longer fit in a core's cache.
        connection.execute("SET threads = 1")
        yield partial(DuckDBRun, connection=connection)


class DuckDBRun(CountRun):
    """Text that DuckDB counts and sorts, with one query for each block of n-grams."""

    def __init__(self, text: TextRun, connection: duckdb.DuckDBPyConnection) -> None:
        super().__init__(text.words, text.occurrences, text.order)
        self._text, self._connection = text, connection

    def tasks(self, first_words: range, rows: int) -> Iterator[Task]:
        return self._text.counted_by(self._group, first_words)

    def _group(self, ids: Int32Array, first_words: range) -> NgramBlock:
        packing = _Packing.of(self.order, first_words, len(self.words))
        keys = packing.keys(ids)
        with self._connection.cursor() as cursor:
            cursor.register("ngrams", keys)
            query = cursor.sql(
                "SELECT *, count(*) FROM ngrams "
                f"GROUP BY ALL ORDER BY {', '.join(keys.column_names)}"
            )
            table: pa.Table = query.to_arrow_table()
        *columns, counts = table.columns
        return NgramBlock(packing.ids(columns), np.array(counts))


class _Packing(NamedTuple):
    """N-grams as one or a few integers that sort as they do, which DuckDB is much quicker with."""

    widths: Int64Array  # The bits that each place of an n-gram takes.
    places: list[range]  # Those in each integer.
    least_first_word: int

    @classmethod
    def of(cls, order: int, first_words: range, vocabulary_size: int) -> "_Packing":
        widths = np.full(order, vocabulary_size.bit_length())
        widths[0] = len(first_words).bit_length()
        places: list[range] = []
        stop = order
        while stop:
            start = next(i for i in range(stop) if widths[i:stop].sum() <= 64)
            places.insert(0, range(start, stop))
            stop = start
        return cls(widths, places, first_words.start)

    def keys(self, ids: Int32Array) -> pa.Table:
        columns = {}
        for number, places in enumerate(self.places):
            keys = np.empty(len(ids), np.uint64)
            _pack(ids, places.start, places.stop, self.widths, self.least_first_word, keys)
            is_narrow = self.widths[places].sum() <= 32
            columns[f"key{number}"] = keys.astype(np.uint32) if is_narrow else keys
        return pa.table(columns)

    def ids(self, columns: list[pa.ChunkedArray]) -> Int32Array:
        ids = np.empty((len(columns[0]), len(self.widths)), np.int32)
        for column, places in zip(columns, self.places, strict=True):
            keys = frozen(column.to_numpy().astype(np.uint64, copy=False))
            _unpack(keys, places.start, places.stop, self.widths, self.least_first_word, ids)
        return ids


@kernel
def _pack(
    ids: Int32Array, start: int, stop: int, widths: Int64Array, least: int, keys: UInt64Array
) -> None:
    for row in range(keys.size):
        key = np.uint64(ids[row, np.uint64(start)] - (0 if start else least))
        for place in range(np.uint64(start + 1), np.uint64(stop)):
            key = key << np.uint64(widths[place]) | np.uint64(ids[row, place])
        keys[row] = key


@kernel
def _unpack(
    keys: UInt64Array, start: int, stop: int, widths: Int64Array, least: int, ids: Int32Array
) -> None:
    one = np.uint64(1)
    for row in range(keys.size):
        key = keys[row]
        for place in range(stop - 1, start, -1):
            width = np.uint64(widths[np.uint64(place)])
            ids[row, np.uint64(place)] = key & ((one << width) - one)
            key >>= width
        ids[row, np.uint64(start)] = np.int64(key) + (0 if start else least)
