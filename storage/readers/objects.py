"""Rows that are already in Python: iterables, dicts of columns, arrays and data frames."""

import io
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.batches import BATCH_BYTES
from gramline.core.errors import InputError
from gramline.storage.lists import is_list
from gramline.storage.readers.columnar import empty_batch, slices
from gramline.storage.readers.values import as_record, batch_of, column_of, no_rows, text_name

_FIRST_BATCH_ROWS, _MOST_BATCH_ROWS = 256, 1 << 16


def object_batches(data: Any, wanted: frozenset[str]) -> Iterator[pa.RecordBatch]:
    try:
        for batch in _batches(data, wanted):
            batch.validate(full=True)
            yield from slices(batch.replace_schema_metadata(None))
    except (InputError, pa.ArrowInvalid, pa.ArrowTypeError) as error:
        raise InputError(f"The input cannot be read: {str(error).rstrip('.')}.") from None


def is_table(data: Any) -> bool:
    return hasattr(data, "columns") or isinstance(data, pa.RecordBatchReader)


def _batches(data: Any, wanted: frozenset[str]) -> Iterable[pa.RecordBatch]:
    library = type(data).__module__.partition(".")[0]
    if library == "polars" and hasattr(data, "collect"):
        data = data.collect()
    if isinstance(data, pa.RecordBatch):
        return [data]
    if isinstance(data, pa.Table):
        return data.to_batches() or [empty_batch(data.schema)]
    if isinstance(data, Mapping) or (library == "pandas" and is_table(data)):
        return _named_columns(data)
    if hasattr(data, "__arrow_c_stream__") and is_table(data):
        reader = pa.RecordBatchReader.from_stream(data)
        return chain([next(iter(reader), empty_batch(reader.schema))], reader)
    if library in ("pandas", "polars", "pyarrow") or (library == "numpy" and np.ndim(data)):
        return _unnamed_column(_column(data), wanted)
    if isinstance(data, Iterable) and not isinstance(data, bytes):
        return _rows(data, wanted)
    raise InputError(
        f"it is of the type {type(data).__name__}. Give a path, a list of lines or rows, or a table"
    )


def _column(values: Any) -> pa.Array | pa.ChunkedArray:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if isinstance(values, np.ndarray) and values.ndim > 1:
        if values.ndim > 2 or not values.shape[1] or values.dtype.kind not in "biuf":
            raise InputError(
                f"an array of features must be a matrix of numbers, "
                f"but has the shape {values.shape} and the type {values.dtype}"
            )
        return pa.FixedSizeListArray.from_arrays(np.asarray(values).ravel(), values.shape[1])
    if hasattr(values, "to_arrow"):
        return values.to_arrow()
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise InputError("each value of a dict must be a whole column. Put one row in a list")
    if hasattr(values, "dtype"):
        try:
            return pa.array(values)
        except (pa.ArrowException, UnicodeEncodeError):
            pass  # Its objects are of several types.
    return column_of(list(values))


def _named_columns(data: Any) -> Iterable[pa.RecordBatch]:
    columns = {str(name): _column(values) for name, values in data.items()}
    if len(set(map(len, columns.values()))) > 1:
        lengths = ", ".join(f"{name} has {len(column)}" for name, column in columns.items())
        raise InputError(f"columns must be equally long, but {lengths}")
    return _batches(pa.table(columns), frozenset())


def _unnamed_column(column: Any, wanted: frozenset[str]) -> Iterable[pa.RecordBatch]:
    dtype, name = column.type, text_name(wanted)
    if pa.types.is_struct(dtype):
        return _batches(pa.Table.from_struct_array(column), wanted)
    if is_list(dtype) or pa.types.is_integer(dtype) or pa.types.is_floating(dtype):
        name = "features"
    elif dtype in (pa.binary(), pa.large_binary()) and "text" not in wanted:
        name = "image"
    return _batches(pa.table({name: column}), wanted)


def _rows(data: Iterable[Any], wanted: frozenset[str]) -> Iterator[pa.RecordBatch]:
    rows = iter(data)
    if isinstance(data, io.TextIOBase):
        rows = (line.removesuffix("\n") for line in data)
    first = list(islice(rows, 1))
    if not first:
        yield no_rows(("source", "target") if text_name(wanted) == "source" else ["text"])
    elif is_table(first[0]):
        for table in chain(first, rows):
            yield from _batches(table, wanted)
    else:
        rows, batch_rows, rows_before = chain(first, rows), _FIRST_BATCH_ROWS, 0
        while next_rows := list(islice(rows, batch_rows)):
            batch = _batch(next_rows, wanted, rows_before)
            yield batch
            rows_before += len(next_rows)
            fitting_rows = BATCH_BYTES * len(next_rows) // max(batch.nbytes, 1)
            batch_rows = max(min(fitting_rows, _MOST_BATCH_ROWS), 1)


def _batch(rows: list[Any], wanted: frozenset[str], rows_before: int) -> pa.RecordBatch:
    types = set(map(type, rows)) - {type(None)}
    if types <= {str} or types == {str, float}:  # A data frame's missing text is NaN.
        lines = column_of(rows).cast(pa.string())
        if {"source", "target"} <= wanted and all("|||" in row for row in rows if type(row) is str):
            return _pairs(lines)
        return pa.record_batch({text_name(wanted): lines})
    if types == {bytes}:
        return pa.record_batch({"text" if "text" in wanted else "image": column_of(rows)})
    if all(issubclass(cls, int | float | np.number) for cls in types):
        return pa.record_batch({"features": column_of(rows)})
    records = []
    for number, row in enumerate(rows, rows_before + 1):
        record = {} if row is None else as_record(row, wanted)
        if record is None:
            raise InputError(
                f"row {number} is {row!r:.60}, but a row must be a line of text, a dict, a pair of "
                "texts or a list of numbers"
            )
        records.append(record)
    return batch_of(records)


def _pairs(lines: pa.Array) -> pa.RecordBatch:
    halves = pc.split_pattern(lines, "|||", max_splits=1)
    sides = [pc.ascii_trim_whitespace(pc.list_element(halves, side)) for side in (0, 1)]
    return pa.record_batch(sides, ["source", "target"])
