"""Checks a Parquet file that has no checksum of the whole, as those of format 1 have not.

Its pages have checksums. Its footer has none, but it repeats the schema and facts about the pages.
"""

import base64
import glob
from contextlib import closing
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from gramline.core.duck import connect
from gramline.core.files import Scratch


def is_consistent(path: Path) -> bool:
    content = pa.BufferReader(path.read_bytes())
    try:
        file = pq.ParquetFile(content, page_checksum_verification=True)
        written = base64.b64decode(file.metadata.metadata[b"ARROW:schema"])
        schema = pa.ipc.read_schema(pa.py_buffer(written))
        groups = range(file.num_row_groups)
        rows = sum(file.metadata.row_group(group).num_rows for group in groups)
        if rows != file.metadata.num_rows or not all(_is_as_stated(file, g) for g in groups):
            return False
    except MemoryError:
        raise
    except (pa.ArrowException, OSError, ValueError, KeyError, TypeError, IndexError):
        return False
    with closing(Scratch()) as scratch:
        pq.ParquetWriter(empty := scratch.path(".parquet"), schema).close()
        try:
            is_alike = pq.read_metadata(empty).schema.equals(file.schema)
            return bool(is_alike) and _duckdb_agrees(path, empty, rows)
        except UnicodeDecodeError:  # In a column's name.
            return False


def _is_as_stated(file: pq.ParquetFile, number: int) -> bool:
    """Whether a row group's pages pass their checksums, and hold what the footer says."""
    group, table = file.metadata.row_group(number), file.read_row_group(number, use_threads=False)
    table.validate(full=True)
    for place in range(group.num_columns):
        chunk, leaf = group.column(place), file.schema.column(place)
        if (chunk.path_in_schema, chunk.physical_type) != (leaf.path, leaf.physical_type):
            return False
        if chunk.is_stats_set and chunk.statistics.has_min_max:
            values = table[leaf.path]
            values = values.cast(getattr(values.type, "value_type", values.type))
            stated = {"min": chunk.statistics.min, "max": chunk.statistics.max}
            if stated != pc.min_max(values).as_py() or chunk.statistics.null_count:
                return False
    return bool(len(table) == group.num_rows)


def _duckdb_agrees(path: Path, empty: Path, rows: int) -> bool:
    """DuckDB goes by fields of the footer that Arrow ignores. `empty` has the right schema."""
    with connect() as connection:

        def opened(file: Path) -> duckdb.DuckDBPyRelation:
            return connection.read_parquet(glob.escape(str(file)), hive_partitioning=False)

        right = opened(empty)
        try:
            found = opened(path)
            is_alike = (found.columns, found.types) == (right.columns, right.types)
            return is_alike and sum(map(len, found.to_arrow_reader(8192))) == rows
        except duckdb.OutOfMemoryException:
            raise
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            if "Too many open files" in str(error):
                raise
            return False
