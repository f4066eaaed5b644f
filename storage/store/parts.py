"""Writing and reading the Parquet parts of a corpus."""

from collections.abc import Collection, Iterable, Iterator
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gramline.core.arrays import BoolArray
from gramline.core.errors import GramlineError
from gramline.core.identity import identity
from gramline.core.threads import parallel_map
from gramline.storage.store.ledger import Part
from gramline.storage.store.objects import Objects
from gramline.storage.store.views import View, in_groups

PART_BYTES = 16 << 20
# Columns of our own: where the row is, its hash for the split, for exact and for near repeats.
PART, ROW, KEY, CONTENT, BANDS = "_part", "_row", "_key", "_content", "_bands"
BATCH, SOURCE = "_batch", "_source"  # Added on reading.
RESERVED = (PART, ROW, KEY, CONTENT, BANDS, BATCH, SOURCE, "_split", "_duplicate", "_place")

Range = tuple[float, float]
"""The rows whose key, as a share of 2^64, is at least the first number and below the second."""
EVERY_ROW = (0.0, 1.0)


def write_table(objects: Objects, group: str, table: pa.Table) -> str:
    with objects.adding(group, ".parquet") as (key, path):
        _write(table, path)
    return key


def write_part(objects: Objects, table: pa.Table, tail: bool = False) -> Part:
    with objects.adding("rows", ".parquet") as (key, path):
        part = Part(
            key, len(table), table.nbytes, identity([str(field) for field in table.schema]), tail
        )
        _write(with_positions(table, part.id), path)
    return part


def with_positions(table: pa.Table, part: str) -> pa.Table:
    """Adds the columns by which marks and scores are joined to their rows."""
    name = pa.DictionaryArray.from_arrays(np.zeros(len(table), np.int32), [part])
    return table.append_column(PART, name).append_column(ROW, pa.array(np.arange(len(table))))


def _write(table: pa.Table, path: object) -> None:
    pq.write_table(
        table,
        path,
        compression="lz4",  # Larger than zstd, but much quicker to read, and parts are read often.
        use_dictionary=[PART],
        column_encoding={ROW: "DELTA_BINARY_PACKED"},
        write_statistics=[PART],
        write_page_checksum=True,
    )


def read_table(objects: Objects, key: str, columns: Collection[str] | None = None) -> pa.Table:
    """A stored file, or those of its columns whose lower-case names are in `columns`."""
    path = objects.path(key)
    try:
        with pq.ParquetFile(path, page_checksum_verification=True, pre_buffer=False) as file:
            names = file.schema_arrow.names
            chosen = [n for n in names if columns is None or n.strip().lower() in columns]
            return file.read(chosen, use_threads=False)
    except (pa.ArrowInvalid, OSError) as error:
        raise GramlineError(f"{objects.url(key)} cannot be read: {error}") from None


def own_columns(table: pa.Table) -> pa.Table:
    """The user's columns alone."""
    return table.select([name for name in table.column_names if name not in RESERVED])


def duplicate_rows(objects: Objects, view: View) -> BoolArray:
    duplicate = np.zeros(view.part.rows, np.bool_)
    if view.marks and view.marks.file:
        duplicate[read_table(objects, view.marks.file, [ROW])[ROW].to_numpy()] = True
    return duplicate


def key_bound(share: float) -> int:
    """Where a share of the keys' top 53 bits ends."""
    return round(round(share, 12) * 2**53)


def _within(objects: Objects, view: View, table: pa.Table, rows: Range) -> BoolArray:
    keys = table[KEY].to_numpy() >> np.uint64(11)
    inside: BoolArray = (keys >= key_bound(rows[0])) & (keys < key_bound(rows[1]))
    return inside & ~duplicate_rows(objects, view)


def rows_within(objects: Objects, views: Iterable[View], rows: Range) -> int:
    def count(view: View) -> int:
        return int(_within(objects, view, read_table(objects, view.part.file, [KEY]), rows).sum())

    return sum(map(count, views))


def read_view(
    objects: Objects, view: View, rows: Range = EVERY_ROW, columns: Collection[str] | None = None
) -> pa.Table:
    """The view's rows within a range, with the user's columns."""
    table = read_table(objects, view.part.file, columns and {*columns, KEY})
    keep = _within(objects, view, table, rows)
    table = own_columns(table)
    table = table if keep.all() else table.filter(keep)
    return table.replace_schema_metadata({"source": view.batch.name})


def read_views(
    objects: Objects,
    views: Iterable[View],
    rows: Range = EVERY_ROW,
    columns: Collection[str] | None = None,
    origins: bool = False,
) -> Iterator[pa.RecordBatch]:
    """The views' rows, part by part. `origins` adds `_batch` and `_source`."""

    def read(view: View) -> list[pa.RecordBatch]:
        table = read_view(objects, view, rows, columns)
        if origins:
            table = table.append_column(BATCH, pa.repeat(view.batch.number, len(table)))
            table = table.append_column(SOURCE, pa.repeat(view.batch.name, len(table)))
        return [batch for batch in table.to_batches() if len(batch)]

    groups = in_groups(views, PART_BYTES // 4, most=50)
    found = parallel_map(lambda group: [batch for view in group for batch in read(view)], groups)
    return chain.from_iterable(found)
