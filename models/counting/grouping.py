"""Counting in DuckDB, which makes the counts that are stored."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from gramline.core import duck
from gramline.core.arrays import Int32Array
from gramline.models.counting.runs import CountRun, Task
from gramline.models.counting.windows import Windows

if TYPE_CHECKING:
    from gramline.models.counting.corpus import TextRun


class Grouped(CountRun):
    def __init__(self, text: "TextRun") -> None:
        super().__init__(text.words, text.occurrences, text.order)
        self._text = text

    def tasks(self, first_words: range, rows: int) -> Iterator[Task]:
        return self._text.counted_by(_group, first_words)


def _group(ids: Int32Array, first_words: range) -> Windows:
    with duck.connect(0.25) as connection:
        connection.register("windows", pa.table({f"w{i}": w for i, w in enumerate(ids.T)}))
        query = "SELECT *, count(*) FROM windows GROUP BY ALL ORDER BY ALL"
        *columns, counts = connection.sql(query).to_arrow_table().columns
    return Windows(np.stack(columns, axis=1), np.array(counts))
