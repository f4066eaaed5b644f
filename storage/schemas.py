"""One schema for batches whose columns differ. Types that clash become text."""

from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc


def unified(schemas: Iterable[pa.Schema]) -> pa.Schema:
    """Every column, in order of first appearance, in a type that holds all its values."""
    return pa.schema(_merged(schemas))


def _merged(groups: Iterable[Iterable[pa.Field]]) -> list[tuple[str, pa.DataType]]:
    types: dict[str, pa.DataType] = {}
    for fields in groups:
        for field in fields:
            types[field.name] = _wider(types.get(field.name, field.type), field.type)
    return list(types.items())


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _wider(one: pa.DataType, other: pa.DataType) -> pa.DataType:
    if one == other:
        return one
    if pa.types.is_struct(one) and pa.types.is_struct(other):
        return pa.struct(_merged([one, other]))
    if is_list(one) and is_list(other):
        return pa.list_(_wider(one.value_type, other.value_type))
    if {one, other} == {pa.int64(), pa.uint64()}:
        return pa.decimal128(20)
    schemas = [pa.schema({"": kind}) for kind in (one, other)]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except (pa.ArrowTypeError, pa.ArrowInvalid):
        return pa.string()


def conform(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """The batch in a schema that was unified with its own. Missing columns are null."""
    if batch.schema == schema:
        return batch
    own = dict(zip(batch.schema.names, batch.columns, strict=True))
    return pa.RecordBatch.from_arrays(_columns(own, schema, len(batch)), schema=schema)


def _columns(own: dict[str, pa.Array], fields: Iterable[pa.Field], rows: int) -> list[pa.Array]:
    return [_widen(own.get(field.name, pa.nulls(rows)), field.type) for field in fields]


def _widen(column: pa.Array, kind: pa.DataType) -> pa.Array:
    if column.type == kind:
        return column
    if column.null_count == len(column):
        return pa.nulls(len(column), kind)
    if pa.types.is_struct(kind):
        own = dict(zip(column.type.names, column.flatten(), strict=True))
        children = _columns(own, kind, len(column))
        return pa.StructArray.from_arrays(children, fields=list(kind), mask=column.is_null())
    if pa.types.is_list(kind):
        return with_items(column, _widen(column.flatten(), kind.value_type))
    if kind == pa.string():
        from gramline.storage.writers.cells import as_text

        return as_text(column)
    return column.cast(kind, safe=False)


def with_items(lists: pa.Array, items: pa.Array) -> pa.Array:
    """Lists of the same lengths, with `items` in place of `lists.flatten()`."""
    ends = pc.cumulative_sum(pc.list_value_length(lists).fill_null(0)).cast(pa.int32())
    offsets = pa.concat_arrays([pa.array([0], pa.int32()), ends])
    return pa.ListArray.from_arrays(offsets, items, mask=lists.is_null())


def in_sizes(batches: Iterable[pa.RecordBatch], size: int) -> Iterator[list[pa.RecordBatch]]:
    """The batches that have rows, in groups of at least `size` bytes but for the last."""
    held, filled = [], 0
    for batch in filter(len, batches):
        held.append(batch)
        filled += batch.nbytes
        if filled >= size:
            yield held
            held, filled = [], 0
    if held:
        yield held


def concatenate(batches: Iterable[pa.RecordBatch]) -> pa.Table:
    """One table of batches whose columns may differ."""
    held = list(batches)
    schema = unified(batch.schema for batch in held)
    return pa.Table.from_batches([conform(batch, schema) for batch in held], schema)
