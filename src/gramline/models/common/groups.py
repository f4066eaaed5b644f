"""The best few items of each group."""

import numpy as np

from gramline.core.arrays import Array, Int64Array


def largest_in_groups(groups: Array, values: Array, most: int) -> Int64Array:
    """The indices of each group's `most` largest values, by group and then from the largest."""
    order = np.lexsort((-values, groups))
    ranks = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return np.asarray(order[ranks < min(most, len(order))])
