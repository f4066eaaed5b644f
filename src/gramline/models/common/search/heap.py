"""A priority queue for kernels, in which the largest key comes first."""

from gramline.core.arrays import Float64Array, Int64Array
from gramline.kernels import kernel


@kernel
def push(keys: Float64Array, items: Int64Array, size: int, key: float, item: int) -> int:
    """Gives the new size."""
    place, parent = size, (size - 1) >> 1
    while place > 0 and keys[parent] < key:
        keys[place], items[place] = keys[parent], items[parent]
        place, parent = parent, (parent - 1) >> 1
    keys[place], items[place] = key, item
    return size + 1


@kernel
def replace_top(keys: Float64Array, items: Int64Array, size: int, key: float, item: int) -> None:
    place, child = 0, 1
    while child < size:
        child += child + 1 < size and keys[child + 1] > keys[child]
        if keys[child] <= key:
            break
        keys[place], items[place] = keys[child], items[child]
        place, child = child, 2 * child + 1
    keys[place], items[place] = key, item


@kernel
def pop(keys: Float64Array, items: Int64Array, size: int) -> int:
    """Removes the first item, and gives the new size."""
    replace_top(keys, items, size - 1, keys[size - 1], items[size - 1])
    return size - 1
