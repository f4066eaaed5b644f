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


def inherit_numbers(overlaps: Array, previous: Int64Array, unused: int) -> tuple[Int64Array, int]:
    """The numbering under which most rows keep their cluster, and the next unused number.

    `overlaps[new, old]` counts the rows that two clusters share. A cluster that is left over gets
    a number that no earlier version had.
    """
    from scipy.optimize import linear_sum_assignment

    heirs, ancestors = linear_sum_assignment(overlaps, maximize=True)
    numbers = np.full(len(overlaps), -1)
    numbers[heirs] = previous[ancestors]
    newcomers = len(numbers) - len(heirs)
    numbers[numbers < 0] = unused + np.arange(newcomers)
    return numbers, unused + newcomers


def order_like(likeness: Array) -> Int64Array:
    """The new cluster to give each number, where numbers have no gaps. `likeness` is [old, new]."""
    overlaps = likeness[: likeness.shape[1]].T
    return np.argsort(inherit_numbers(overlaps, np.arange(len(likeness)), len(likeness))[0])
