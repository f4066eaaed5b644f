"""A priority queue for kernels, in which the largest key comes first."""

from gramline.core.arrays import Float64Array, Int64Array
from gramline.kernels import kernel


@kernel
def push(keys: Float64Array, items: Int64Array, size: int, key: float, item: int) -> int:
    """Gives the new size."""
    at = size
    while at > 0 and keys[(at - 1) >> 1] < key:
        keys[at], items[at] = keys[(at - 1) >> 1], items[(at - 1) >> 1]
        at = (at - 1) >> 1
    keys[at], items[at] = key, item
    return size + 1


@kernel
def replace_top(keys: Float64Array, items: Int64Array, size: int, key: float, item: int) -> None:
    at, child = 0, 1
    while child < size:
        child += child + 1 < size and keys[child + 1] > keys[child]
        if keys[child] <= key:
            break
        keys[at], items[at] = keys[child], items[child]
        at, child = child, 2 * child + 1
    keys[at], items[at] = key, item


@kernel
def pop(keys: Float64Array, items: Int64Array, size: int) -> int:
    """Removes the first item, and gives the new size."""
    replace_top(keys, items, size - 1, keys[size - 1], items[size - 1])
    return size - 1
