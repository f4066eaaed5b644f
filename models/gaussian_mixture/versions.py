"""One version's clusters in the terms of another."""

import numpy as np

from gramline.core.arrays import Float64Array, Int64Array
from gramline.models.gaussian_mixture import tiles
from gramline.models.gaussian_mixture.gaussians import Family, Gaussians, maximize


def inherit_numbers(
    overlaps: Float64Array, previous: Int64Array, unused: int
) -> tuple[Int64Array, int]:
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


def restate(points: Float64Array, memberships: Float64Array, family: Family) -> Gaussians:
    """The Gaussians of a clustering of `points` that was made in another space: one M-step."""
    centres = np.tile(points.mean(axis=0), (memberships.shape[1], 1))
    moments = tiles.moments(tiles.tiled(points), tiles.tiled(memberships), centres, family.full)
    return maximize(moments, centres, family)
