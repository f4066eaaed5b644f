"""Which rows are the same, and which side of a split they fall on."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from gramline.core.arrays import (
    ByteArray,
    Float64Array,
    Int64Array,
    UInt64Array,
    frozen,
    string_bytes,
)
from gramline.kernels.hashing import hash_pieces
from gramline.models.roles import feature_matrix


def row_hashes(columns: Iterable[pa.Array], rows: int, seed: int = 0) -> UInt64Array:
    """A hash of each row's values in bound columns."""
    hashes = np.full(rows, seed, np.uint64)
    for column in columns:
        hash_pieces(*row_bytes(column), hashes)
    return hashes


def row_bytes(column: pa.Array) -> tuple[ByteArray, Int64Array]:
    """The bytes that stand for each value of a bound column, and their offsets."""
    if pa.types.is_fixed_size_list(column.type):
        values = feature_matrix(column)[0]
    elif pa.types.is_floating(column.type):
        values = column.to_numpy(zero_copy_only=False)[:, None]
    else:
        return string_bytes(column)
    data = (values + 0.0).ravel().view(np.uint8)  # Adding 0 turns -0 into 0.
    return frozen(data), np.arange(len(column) + 1) * 8 * values.shape[1]


def uniform(hashes: UInt64Array) -> Float64Array:
    """Each hash as a number in [0, 1)."""
    return (hashes >> np.uint64(11)) / 2.0**53
