"""Names for NumPy array types, and views between NumPy and Arrow that copy nothing."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Array = NDArray[Any]
Arrays = dict[str, Array]
BoolArray = NDArray[np.bool_]
ByteArray = NDArray[np.uint8]
Int32Array = NDArray[np.int32]
Int64Array = NDArray[np.int64]
UInt32Array = NDArray[np.uint32]
UInt64Array = NDArray[np.uint64]
Float32Array = NDArray[np.float32]
Float64Array = NDArray[np.float64]


def frozen(array: Array) -> Array:
    """A read-only view. Numba compiles a kernel once for read-only and once for writable arrays."""
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view


def offsets_of(lengths: Array) -> Int64Array:
    """Where each of several consecutive pieces starts, and where the last one ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def owners_of(offsets: Array) -> Int64Array:
    """For each item of consecutive pieces, the number of the piece that it is in."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def joined_ranges(starts: Array, sizes: Array) -> Int64Array:
    """Every range(start, start + size), one after another in one array."""
    offsets = offsets_of(sizes)
    return np.asarray(np.repeat(starts - offsets[:-1], sizes) + np.arange(offsets[-1]))


def among(values: Array, ordered: Array) -> BoolArray:
    """Which values are in a sorted array that is not empty."""
    places = np.minimum(np.searchsorted(ordered, values), len(ordered) - 1)
    return np.asarray(ordered[places] == values)


def string_bytes(strings: pa.Array) -> tuple[ByteArray, Int64Array]:
    """The UTF-8 bytes of Arrow strings and their offsets, which start at 0. Nulls are empty."""
    if strings.null_count:
        strings = strings.fill_null("")
    if len(strings) == 0:
        return frozen(np.zeros(0, np.uint8)), np.zeros(1, np.int64)
    _, offset_buffer, data = strings.buffers()
    large = strings.type in (pa.large_string(), pa.large_binary())
    offsets = np.frombuffer(offset_buffer, np.int64 if large else np.int32)
    offsets = offsets[strings.offset : strings.offset + len(strings) + 1].astype(np.int64)
    start, stop = offsets[0], offsets[-1]
    return frozen(np.frombuffer(data or b"", np.uint8)[start:stop]), offsets - start


def strings_from(data: ByteArray, offsets: Array) -> pa.Array:
    """Arrow strings over UTF-8 bytes: `string`, or `large_string` past 2 GB."""
    large = offsets[-1] >= 2**31
    offsets = np.ascontiguousarray(offsets, np.int64 if large else np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    string_type = pa.large_string() if large else pa.string()
    return pa.Array.from_buffers(string_type, len(offsets) - 1, buffers)


def lists_from(values: pa.Array | Array, offsets: Array) -> pa.Array:
    """An Arrow list column with `values[offsets[i]:offsets[i + 1]]` in row i."""
    return pa.ListArray.from_arrays(pa.array(offsets.astype(np.int32)), values)
