"""A speech model's output as batches: from tables, from files, and from arrays."""

import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gramline.core.batches import source_of
from gramline.core.errors import InputError
from gramline.models.decoding.logits import as_column, as_matrix
from gramline.models.roles import (
    Columns,
    Role,
    check_roles,
    column_of,
    resolve,
    text_columns,
)
from gramline.storage.readers import Input, ReadOptions

LOGITS = Role("logits", "bytes")  # It only finds the column: no type of role fits a matrix.
REFERENCE = Role("text", optional=True)
RECORDING = Role("recording", "label")
_ROLES = (LOGITS, REFERENCE, RECORDING)
_ROWS_AT_ONCE = 64


class Piece(NamedTuple):
    rows: pa.RecordBatch
    first: int  # The number of rows before these in their file.


def pieces_of(batches: Iterable[pa.RecordBatch]) -> Iterator[Piece]:
    for _, of_one_file in groupby(batches, source_of):
        done = 0
        for batch in of_one_file:
            for start in range(0, max(len(batch), 1), _ROWS_AT_ONCE):
                yield Piece(batch[start : start + _ROWS_AT_ONCE], done + start)
            done += len(batch)


def read_logits(data: Any, given: Columns, reading: Mapping[str, Any]) -> Iterable[pa.RecordBatch]:
    check_roles(given, _ROLES)
    options = ReadOptions.parse(reading, "option")
    items = data if isinstance(data, list | tuple) else [data]
    if items and all(isinstance(x, str | os.PathLike) and Path(x).suffix == ".npy" for x in items):
        return (_saved_matrices(Path(path)) for path in items)
    if isinstance(data, Mapping):
        data = {
            name: as_column([*map(as_matrix, x)]) if _are_matrices(x) else x
            for name, x in data.items()
        }
    elif _are_matrices(data):
        return [pa.record_batch({LOGITS.name: as_column([*map(as_matrix, data)])})]
    elif _are_matrices([data]) or _are_numbers(data):
        return [pa.record_batch({LOGITS.name: as_column([as_matrix(data)])})]
    return Input(data, options, text_columns(_ROLES, given), once=True)


def _are_matrices(data: Any) -> bool:
    """Whether this is a list of arrays of frames by labels, or one array of several."""
    if not isinstance(data, list | tuple):
        return getattr(data, "ndim", 0) == 3 and len(data) > 0
    return bool(data) and all(
        getattr(x, "ndim", 0) in (2, 3) and not hasattr(x, "columns") for x in data
    )


def _are_numbers(data: Any) -> bool:
    """Whether this is an array of numbers in any shape, or a list of frames as lists."""
    if isinstance(data, list) and data and isinstance(data[0], list):
        return bool(data[0]) and isinstance(data[0][0], int | float)
    return hasattr(data, "detach") or (isinstance(data, np.ndarray) and data.dtype.kind in "fiu")


def _saved_matrices(path: Path) -> pa.RecordBatch:
    """A NumPy file of one utterance, or of several that are equally long."""
    try:
        array = np.load(path, allow_pickle=False)
        matrices = [*map(as_matrix, array if _are_matrices(array) else [array])]
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"{path} cannot be read as logits. {error}") from None
    columns = {"file": [str(path)] * len(matrices), LOGITS.name: as_column(matrices)}
    return pa.record_batch(columns, metadata={"source": str(path)})


def logits_of(rows: pa.RecordBatch, given: Columns) -> pa.Array:
    try:
        return column_of(rows, resolve(rows.schema, [LOGITS], given)[LOGITS.name][0])
    except InputError as error:
        raise InputError(f"{source_of(rows) or 'The input'}: {error}") from None
