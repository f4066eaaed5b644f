"""Pairing clusters: with each other to merge them, and with an earlier version's to number them."""

import numpy as np

from gramline.core.arrays import Array, Float64Array, Int64Array

_MERGES_PER_ROUND = 0.15  # As a share of the clusters.


def next_merges(costs: Float64Array, wanted: int) -> tuple[list[int], list[int]]:
    """One round of merges towards `wanted` clusters: the cheapest disjoint pairs a < b."""
    count = min(len(costs) - wanted, max(1, int(_MERGES_PER_ROUND * len(costs))))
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

    new, old = linear_sum_assignment(overlaps, maximize=True)
    numbers = np.full(len(overlaps), -1)
    numbers[new] = previous[old]
    unmatched = len(numbers) - len(new)
    numbers[numbers < 0] = unused + np.arange(unmatched)
    return numbers, unused + unmatched


def order_like(likeness: Array) -> Int64Array:
    """The order of the new clusters that best matches the old ones. `likeness` is [old, new]."""
    overlaps = likeness[: likeness.shape[1]].T
    return np.argsort(inherit_numbers(overlaps, np.arange(len(likeness)), len(likeness))[0])
