"""One schema for batches whose columns differ. Types that clash become text."""

import sys
from collections.abc import Iterable, Iterator

import pyarrow as pa

from gramline.core.batches import in_rows
from gramline.storage.cells import as_text
from gramline.storage.lists import is_list, with_items


def unified(schemas: Iterable[pa.Schema]) -> pa.Schema:
    """Every column, in order of first appearance, in a type that holds all its values."""
    return pa.schema(_merged_fields(schemas))


def _merged_fields(groups: Iterable[Iterable[pa.Field]]) -> list[tuple[str, pa.DataType]]:
    types: dict[str, pa.DataType] = {}
    for fields in groups:
        for field in fields:
            types[field.name] = _wider(types.get(field.name, field.type), field.type)
    return list(types.items())


def _wider(one: pa.DataType, other: pa.DataType) -> pa.DataType:
    if one == other:
        return one
    if pa.types.is_struct(one) and pa.types.is_struct(other):
        return pa.struct(_merged_fields([one, other]))
    if is_list(one) and is_list(other):
        return pa.list_(_wider(one.value_type, other.value_type))
    if {one, other} == {pa.int64(), pa.uint64()}:
        return pa.decimal128(20)
    schemas = [pa.schema({"": dtype}) for dtype in (one, other)]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except (pa.ArrowTypeError, pa.ArrowInvalid):
        return pa.string()


def conform(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """The batch in a schema from `unified` that covers it. Missing columns are null."""
    if batch.schema == schema:
        return batch
    by_name = dict(zip(batch.schema.names, batch.columns, strict=True))
    return pa.RecordBatch.from_arrays(_widen_all(by_name, schema, len(batch)), schema=schema)


def _widen_all(
    by_name: dict[str, pa.Array], fields: Iterable[pa.Field], rows: int
) -> list[pa.Array]:
    return [_widen(by_name.get(field.name, pa.nulls(rows)), field.type) for field in fields]


def _widen(column: pa.Array, dtype: pa.DataType) -> pa.Array:
    if column.type == dtype:
        return column
    if column.null_count == len(column):
        return pa.nulls(len(column), dtype)
    if pa.types.is_struct(dtype):
        by_name = dict(zip(column.type.names, column.flatten(), strict=True))
        children = _widen_all(by_name, dtype, len(column))
        return pa.StructArray.from_arrays(children, fields=list(dtype), mask=column.is_null())
    if pa.types.is_list(dtype):
        return with_items(column, _widen(column.flatten(), dtype.value_type))
    if dtype == pa.string():
        return as_text(column)
    return column.cast(dtype, safe=False)


def in_sizes(
    batches: Iterable[pa.RecordBatch], size: int, rows: int = sys.maxsize
) -> Iterator[list[pa.RecordBatch]]:
    """The batches that have rows, in groups. Each but the last has `size` bytes, or `rows` rows."""
    group, group_bytes, group_rows = [], 0, 0
    for batch in (some for whole in filter(len, batches) for some in in_rows(whole, rows // 2)):
        group.append(batch)
        group_bytes, group_rows = group_bytes + batch.nbytes, group_rows + len(batch)
        if group_bytes >= size or group_rows >= rows:
            yield group
            group, group_bytes, group_rows = [], 0, 0
    if group:
        yield group


def concatenate(batches: Iterable[pa.RecordBatch]) -> pa.Table:
    """One table of batches whose columns may differ."""
    batches = list(batches)
    schema = unified(batch.schema for batch in batches)
    return pa.Table.from_batches([conform(batch, schema) for batch in batches], schema)
