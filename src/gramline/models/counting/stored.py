"""A sorted run on disk: `words.parquet` (word, count) and `windows.parquet` (w1 ... wN, count)."""

import glob
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from gramline.core.errors import InputError
from gramline.models.counting.blocks import NgramBlock
from gramline.models.counting.corpus import TextRun
from gramline.models.counting.runs import BLOCK_ROWS, CountRun, Task, merged
from gramline.models.text.sentences import EOS

WORDS = "words.parquet"
NGRAMS = "windows.parquet"


def write_run(runs: Sequence[CountRun], folder: Path) -> None:
    """Stores the sum of the runs as one."""
    merge_part(runs, folder, index=0, ranges=1)


def merge_part(runs: Sequence[CountRun], folder: Path, index: int, ranges: int) -> None:
    """Cuts the runs' sum into `ranges` of about equal size, and stores the one at `index`."""
    from gramline.models.counting.grouping import duckdb_engine

    with duckdb_engine() as engine:
        counted = [engine(run) if isinstance(run, TextRun) else run for run in runs]
        _write(merged(counted), folder, index, ranges)


def _write(run: CountRun, folder: Path, index: int, ranges: int) -> None:
    from pyarrow import parquet

    starts = np.cumsum(run.occurrences) - run.occurrences
    range_of = starts * ranges // max(int(run.occurrences.sum()), 1)
    first_words = range(*np.searchsorted(np.minimum(range_of, ranges - 1), [index, index + 1]))
    occurrences = np.zeros_like(run.occurrences)
    written = slice(first_words.start, first_words.stop)
    occurrences[written] = run.occurrences[written]
    folder.mkdir(parents=True, exist_ok=True)
    plain = {"use_dictionary": False, "write_page_checksum": True}
    words = pa.table({"word": run.words, "count": occurrences})
    parquet.write_table(words, folder / WORDS, compression="zstd", **plain)
    schema = _batch_of(NgramBlock.empty(0, run.order)).schema
    with parquet.ParquetWriter(
        folder / NGRAMS,
        schema,
        column_encoding="DELTA_BINARY_PACKED",
        compression="none",
        write_statistics=["w1"],
        **plain,
    ) as writer:
        for batch in run.map(_batch_of, first_words):
            if len(batch):
                writer.write_batch(batch, BLOCK_ROWS)


def _batch_of(block: NgramBlock) -> pa.RecordBatch:
    columns = {f"w{i + 1}": column for i, column in enumerate(block.ids.T.copy())}
    batch = pa.record_batch(columns | {"count": block.counts})
    return batch.cast(pa.schema(field.with_nullable(False) for field in batch.schema))


def open_run(folder: Path) -> CountRun:
    """Reads a run's vocabulary now, and its n-grams when they are needed."""
    return _Stored(folder)


class _Stored(CountRun):
    def __init__(self, folder: Path) -> None:
        from pyarrow import parquet

        self._folder = folder
        self._open = partial(parquet.ParquetFile, page_checksum_verification=True)
        try:
            words, counts = self._open(folder / WORDS).read(use_threads=False).columns
            self._metadata = parquet.read_metadata(folder / NGRAMS)
        except (OSError, ValueError) as error:
            raise self._damaged(error) from None
        super().__init__(words.combine_chunks(), np.array(counts), self._metadata.num_columns - 1)

    def tasks(self, first_words: range, rows: int) -> Iterator[Task]:
        for group in range(self._metadata.num_row_groups):
            firsts = self._metadata.row_group(group).column(0).statistics
            if firsts.min < first_words.stop and first_words.start <= firsts.max:
                yield partial(self._read, group, first_words)

    def _read(self, group: int, first_words: range) -> NgramBlock:
        try:
            with self._open(self._folder / NGRAMS, metadata=self._metadata) as file:
                *columns, counts = file.read_row_group(group, use_threads=False).columns
        except (OSError, ValueError) as error:
            raise self._damaged(error) from None
        ids = np.stack([column.to_numpy() for column in columns], axis=1)
        if ids.view(np.uint32).max() >= len(self.words):
            raise self._damaged(f"{NGRAMS} has words that {WORDS} lacks")
        return NgramBlock(ids, np.array(counts)).starting_with(first_words)

    def _damaged(self, cause: object) -> InputError:
        return InputError(f"The counts in {self._folder} are damaged: {cause}. Count them again.")


def counts_sql(*folders: Path) -> str:
    """A DuckDB query for the `n`, `ngram` and `count` of every n-gram of stored runs of one order.

    `run` says which of the folders a row is from, counting from 0.
    """
    from pyarrow import parquet

    from gramline.core.duck import literal

    def scan(name: str, columns: str) -> str:
        paths = ", ".join(literal(glob.escape(str(folder / name))) for folder in folders)
        files = f"read_parquet([{paths}], hive_partitioning = false)"
        return f"(SELECT file_index::BIGINT AS run, {columns} FROM {files})"

    # The run and the word make one key. With two, DuckDB may join the words on their run alone.
    words = scan(WORDS, "(file_index::BIGINT << 32) + file_row_number AS id, word")
    ngrams = scan(NGRAMS, "*")
    selects = []
    for n in range(1, parquet.read_metadata(folders[0] / NGRAMS).num_columns):
        places = range(1, n + 1)
        spelling = f"concat_ws(' ', {', '.join(f'v{i}.word' for i in places)})"
        unpadded = f"WHERE w{n - 1} != {EOS}" if n > 1 else ""
        selects.append(
            f"SELECT g.run, {n} AS n, {spelling} AS ngram, total AS count "
            f"FROM (SELECT run, {', '.join(f'w{i}' for i in places)}, "
            f"sum(count)::BIGINT AS total FROM {ngrams} {unpadded} GROUP BY ALL) g "
            + " ".join(f"JOIN {words} v{i} ON v{i}.id = (g.run << 32) + w{i}" for i in places)
        )
    return " UNION ALL ".join(selects)
