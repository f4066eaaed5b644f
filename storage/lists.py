"""Arrow's list columns, of any of its three list types."""

import pyarrow as pa
import pyarrow.compute as pc


def is_list(dtype: pa.DataType) -> bool:
    return isinstance(dtype, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def with_items(lists: pa.Array, items: pa.Array) -> pa.Array:
    """Lists of the same lengths, with `items` in place of `lists.flatten()`."""
    ends = pc.cumulative_sum(pc.list_value_length(lists).fill_null(0)).cast(pa.int32())
    offsets = pa.concat_arrays([pa.array([0], pa.int32()), ends])
    return pa.ListArray.from_arrays(offsets, items, mask=lists.is_null())
