"""Python values as Arrow columns. Values that no one type can hold become JSON text."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from gramline.core.arrays import offsets_of
from gramline.core.errors import InputError
from gramline.storage.readers.options import MOST_NESTING

MOST_SPARSE_FIELDS = 500  # More fields are accepted only if some row has a quarter of them.
_NULL = type(None)


def as_record(row: Any, wanted: frozenset[str]) -> Mapping[str, Any] | None:
    """A row's fields, or None if it cannot be a row."""
    if isinstance(row, Mapping):
        return row
    if isinstance(row, str):
        return {text_name(wanted): row}
    if hasattr(row, "_asdict"):
        return dict(row._asdict())
    if isinstance(row, list | tuple | np.ndarray) and len(row):
        if len(row) == 2 and any(isinstance(side, str) for side in row):
            return dict(zip(pair_names(wanted), row, strict=True))
        if all(isinstance(item, int | float | np.number) for item in row):
            return {"features": row}
    return None


def text_name(wanted: frozenset[str]) -> str:
    """The column for text that comes without a name."""
    return "source" if "source" in wanted and "text" not in wanted else "text"


def pair_names(wanted: frozenset[str]) -> tuple[str, str]:
    if "text" in wanted and "source" not in wanted:
        return "text", "label" if "label" in wanted else "target"
    return "source", "target"


def no_rows(names: Iterable[str]) -> pa.RecordBatch:
    return pa.record_batch({name: pa.array([], pa.string()) for name in names})


def batch_of(records: Sequence[Mapping[str, Any]]) -> pa.RecordBatch:
    names = _field_names(records)
    if names is None:
        raise InputError(
            f"the rows have more than {MOST_SPARSE_FIELDS} different fields, and each has few. "
            "Put fields whose names are data inside one nested object"
        )
    columns = [column_of([record.get(name) for record in records]) for name in names]
    if not columns:
        return pa.record_batch({"text": pa.nulls(len(records))})
    return pa.record_batch(columns, list(map(str, names)))


def _field_names(records: Sequence[Mapping[str, Any]]) -> list[str] | None:
    """None if the names are data, such as words, and a column for each would be mostly null."""
    names = list(dict.fromkeys(chain.from_iterable(records)))
    sparse = len(names) > MOST_SPARSE_FIELDS and len(names) > 4 * max(map(len, records))
    return None if sparse else names


def column_of(values: Sequence[Any], depth: int = 1) -> pa.Array:
    if depth > MOST_NESTING + 1:
        raise InputError(f"values are nested more than {MOST_NESTING} deep")
    types = set(map(type, values)) - {_NULL}
    if types and all(issubclass(cls, list | tuple | np.ndarray) for cls in types):
        lists = [() if value is None else value for value in values]
        items = column_of(list(chain.from_iterable(lists)), depth + 1)
        offsets = offsets_of(np.fromiter(map(len, lists), np.int64, len(lists)))
        return pa.ListArray.from_arrays(offsets, items, mask=_nulls(values))
    if types and all(issubclass(cls, Mapping) for cls in types):
        records = [value or {} for value in values]
        names = _field_names(records)
        if names is None:
            return _json_text(values)
        if not names:
            return pa.nulls(len(values))  # Parquet cannot hold an object with no fields.
        fields = [column_of([record.get(name) for record in records], depth + 1) for name in names]
        return pa.StructArray.from_arrays(fields, list(map(str, names)), mask=_nulls(values))
    if len(types) > 1 and types & {bool, list, dict}:
        return _json_text(values)
    try:
        # A data frame's missing text is NaN.
        return pa.array(values, from_pandas=types > {str})
    except UnicodeEncodeError as error:
        raise InputError(f"the text {error.object[:60]!r} is not valid Unicode") from None
    except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):
        return _json_text(values)


def _nulls(values: Iterable[Any]) -> pa.Array:
    return pa.array([value is None for value in values], pa.bool_())


def _json_text(values: Iterable[Any]) -> pa.Array:
    encode = msgspec.json.Encoder(enc_hook=_builtin).encode
    texts = [v if v is None or isinstance(v, str) else encode(v).decode() for v in values]
    return pa.array(texts, pa.string())


def _builtin(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise InputError(f"a value of the type {type(value).__name__} cannot go in a column")
    return value.tolist()
