"""A column that has had several names, read as one."""

from collections.abc import Mapping
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.columns import column_path
from gramline.storage.schemas import conform, unified

Rows = TypeVar("Rows", pa.Table, pa.RecordBatch)


def column_at(rows: Rows, name: str) -> pa.Array | None:
    """The column or nested field that `name` refers to, if the rows have it."""
    if (path := column_path(rows.schema.names, name)) is None:
        return None
    column = rows.column(path[0])
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    for wanted in path[1:]:
        field = pa.types.is_struct(column.type) and column_path(column.type.names, wanted)
        if not field:
            return None
        column = pc.struct_field(column, field[0])
    return column


def with_aliases(rows: Rows, aliases: Mapping[str, list[str]]) -> Rows:
    """The rows with a column for each key, which holds the first value that its aliases have."""
    for name, candidates in aliases.items():
        columns = [column_at(rows, candidate) for candidate in candidates]
        if batches := [pa.record_batch({name: c}) for c in columns if c is not None]:
            schema = unified(batch.schema for batch in batches)
            merged = pc.coalesce(*(conform(batch, schema)[0] for batch in batches))
            others = [other for other in rows.schema.names if other.lower() != name.lower()]
            rows = rows.select(others).append_column(name, merged)
    return rows
