"""Which rows are the same, and which side of a split they fall on."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from gramline.core.arrays import Float64Array, UInt64Array, string_bytes
from gramline.core.hashing import hash_pieces
from gramline.models.roles import feature_matrix


def row_hashes(columns: Iterable[pa.Array], rows: int, seed: int = 0) -> UInt64Array:
    """A hash of each row's values in bound columns."""
    hashes = np.full(rows, seed, np.uint64)
    for column in columns:
        if pa.types.is_fixed_size_list(column.type):
            values = feature_matrix(column)[0]
        elif pa.types.is_floating(column.type):
            values = column.to_numpy(zero_copy_only=False)[:, None]
        else:
            hash_pieces(*string_bytes(column), hashes)
            continue
        data = np.frombuffer((values + 0.0).tobytes(), np.uint8)  # Adding 0 turns -0 into 0.
        hash_pieces(data, np.arange(rows + 1) * 8 * values.shape[1], hashes)
    return hashes


def uniform(hashes: UInt64Array) -> Float64Array:
    """Each hash as a number in [0, 1)."""
    return (hashes >> np.uint64(11)) / 2.0**53
