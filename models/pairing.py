"""Pairing clusters: with each other to merge them, and with an earlier version's to number them."""

import numpy as np

from gramline.core.arrays import Array, Float64Array, Int64Array

_MERGED_AT_ONCE = 0.15


def next_merges(costs: Float64Array, wanted: int) -> tuple[list[int], list[int]]:
    """One round on the way to `wanted` clusters: the cheapest pairs a < b that share none."""
    count = min(len(costs) - wanted, max(1, int(_MERGED_AT_ONCE * len(costs))))
    firsts, seconds = np.triu_indices(len(costs), 1)
    pairs: dict[int, int] = {}
    taken: set[int] = set()
    for pair in np.argsort(costs[firsts, seconds], kind="stable"):
        first, second = int(firsts[pair]), int(seconds[pair])
        if taken.isdisjoint((first, second)):
            pairs[first] = second
            taken |= {first, second}
            if len(pairs) == count:
                break
    return list(pairs), list(pairs.values())


def order_like(likeness: Array) -> Int64Array:
    """The new cluster to give each number, from the likeness of each old one to each new one."""
    from scipy.optimize import linear_sum_assignment

    size = likeness.shape[1]
    square = np.pad(likeness[:size], ((0, max(size - len(likeness), 0)), (0, 0)))
    return np.asarray(linear_sum_assignment(square, maximize=True)[1])
