"""Counting in DuckDB, which makes the counts that are stored or listed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import duckdb
import numpy as np
import pyarrow as pa

from gramline.core import duck
from gramline.core.arrays import Int32Array
from gramline.models.counting.blocks import NgramBlock, sorting
from gramline.models.counting.corpus import TextRun
from gramline.models.counting.runs import CountRun, Task


@contextmanager
def duckdb_engine() -> Iterator[Callable[[TextRun], CountRun]]:
    """An engine for `count`. Its runs must be read inside the block."""
    with duck.connect(memory_share=0.25) as connection:
        connection.execute("SET threads = 1")  # Each of Gramline's threads runs a query.
        yield partial(DuckDBRun, connection=connection)


class DuckDBRun(CountRun):
    """Text counted by one GROUP BY for each range of words, whose hash table stays in cache."""

    def __init__(self, text: TextRun, connection: duckdb.DuckDBPyConnection) -> None:
        super().__init__(text.words, text.occurrences, text.order)
        self._text, self._connection = text, connection

    def tasks(self, first_words: range, rows: int) -> Iterator[Task]:
        return self._text.counted_by(self._group, first_words)

    def _group(self, ids: Int32Array, first_words: range) -> NgramBlock:
        ngrams = pa.table({f"w{i}": column for i, column in enumerate(ids.T.copy())})
        with self._connection.cursor() as cursor:
            cursor.register("ngrams", ngrams)
            query = cursor.sql("SELECT *, count(*) FROM ngrams GROUP BY ALL")
            table: pa.Table = query.to_arrow_table()
        *columns, counts = (column.to_numpy() for column in table.columns)
        # ORDER BY would take three times as long as the grouping.
        distinct = np.stack(columns, axis=1)
        ranked = sorting(distinct, first_words, len(self.words))
        return NgramBlock(distinct.take(ranked, axis=0), counts.take(ranked))
