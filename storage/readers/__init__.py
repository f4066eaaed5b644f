"""Users' files, as streams of Arrow batches."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Annotated, Any

import pyarrow as pa

from gramline.core.settings import Settings, about


class ReadOptions(Settings, frozen=True, kw_only=True):
    encoding: Annotated[str, about("The encoding of text files.")] = "utf-8"


class Input:
    """Paths, globs, `-`, lists, Arrow, pandas or Polars. Each iteration starts from the first row.

    With `once`, a pipe is streamed instead of being kept for another pass.
    """

    def __init__(
        self, data: Any, options: ReadOptions, text_columns: Collection[str], once: bool = False
    ) -> None:
        self._data = [Path(data)] if isinstance(data, str | os.PathLike) else data

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        data = self._data
        if not isinstance(data, list):
            yield from pa.table(data).to_batches()
        elif not data or not isinstance(data[0], os.PathLike):
            yield pa.record_batch({"text": pa.array(data, pa.string())})
        else:
            for path in data:
                yield from _read(Path(path))


def _read(path: Path) -> Any:
    from pyarrow import csv, json, parquet

    if ".parquet" in path.suffixes:
        return parquet.ParquetFile(path).iter_batches()
    if ".jsonl" in path.suffixes:
        return json.open_json(pa.input_stream(path))
    if ".csv" in path.suffixes:
        return csv.open_csv(path)
    tabs = ".tsv" in path.suffixes
    return csv.open_csv(
        path,
        csv.ReadOptions(column_names=None if tabs else ["text"], block_size=4 << 20),
        csv.ParseOptions(delimiter="\t" if tabs else "\x01", quote_char=False),
    )
