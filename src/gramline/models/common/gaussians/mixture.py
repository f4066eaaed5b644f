"""The parameters of a mixture, and the two steps of EM (Dempster, Laird and Rubin 1977)."""

from typing import Literal, NamedTuple

import numpy as np

from gramline.core.arrays import Arrays, BoolArray, Float64Array, Int64Array
from gramline.models.common.features import padded
from gramline.models.common.fields import selected
from gramline.models.common.gaussians import incomplete, tiles

Form = Literal["full", "tied", "diagonal", "spherical"]
_FEWEST_ROWS = 2.5  # For a spread. A full covariance needs one more for each column.
_LEAST_COUNT = 1e-12  # The rows that an empty cluster is given, so that its weight has a logarithm.


class Family(NamedTuple):
    """The mixtures that EM chooses among: covariances of one form, at least diag(`floors`)."""

    form: Form
    floors: Float64Array

    @property
    def full(self) -> bool:
        return self.form in ("full", "tied")

    def parameters(self, clusters: int) -> int:
        """How many free parameters a mixture has."""
        width = len(self.floors)
        triangle = width * (width + 1) // 2
        spread = {
            "full": clusters * triangle,
            "tied": triangle,
            "diagonal": clusters * width,
            "spherical": clusters,
        }
        return clusters * (width + 1) - 1 + spread[self.form]

    def undersized(self, counts: Float64Array) -> BoolArray:
        """Which clusters have too few rows for their spread to mean anything."""
        return counts < _FEWEST_ROWS + (len(self.floors) if self.form == "full" else 0)


class Gaussians(NamedTuple):
    """A mixture. `covariances` has a matrix or a diagonal for each cluster. See also `Density`."""

    weights: Float64Array
    means: Float64Array
    covariances: Float64Array
    factors: Float64Array
    peaks: Float64Array

    def posteriors(self, rows: Float64Array) -> tuple[Float64Array, Float64Array]:
        """The posteriors as [row, cluster], and each row's log-likelihood."""
        gaps = incomplete.are_incomplete(rows)
        whole = np.nan_to_num(rows) if gaps.any() else rows
        joints = tiles.log_joints(tiles.tiled(whole), self.density)
        likelihoods = tiles.normalize(joints, len(rows))
        posteriors = tiles.untiled(joints, len(rows))
        if gaps.any():
            posteriors[gaps], likelihoods[gaps] = incomplete.posteriors(rows[gaps], self.density)
        return posteriors, likelihoods

    def completed(self, rows: Float64Array, likelihoods: Float64Array) -> Float64Array:
        """The rows' log-likelihoods, made comparable however many values each row lacks."""
        gaps = incomplete.are_incomplete(rows)
        if gaps.any():
            likelihoods = likelihoods.copy()
            likelihoods[gaps] = incomplete.completed_likelihoods(rows[gaps], self.density)
        return likelihoods

    def take(self, clusters: Int64Array) -> "Gaussians":
        return selected(self, clusters)

    @property
    def variances(self) -> Float64Array:
        spread = self.covariances
        return np.diagonal(spread, axis1=1, axis2=2) if spread.ndim == 3 else spread

    @property
    def density(self) -> tiles.Density:
        return tiles.Density(self.means, self.factors, self.peaks)


def expect(shard: Arrays, parameters: Arrays) -> Arrays:
    """The E-step on one shard: its log-likelihood, and each cluster's moments."""
    points, density = shard["points"], tiles.Density(**parameters)
    joints = tiles.log_joints(points, density)
    likelihoods = tiles.normalize(joints, int(shard["rows"][0]))
    moments = tiles.moments(points, joints, density.means, full=density.factors.ndim == 3)
    moments["log_likelihood"] = np.asarray(likelihoods.sum())
    if "incomplete" not in shard:
        return moments
    others = incomplete.expect(shard["incomplete"], density)
    return {name: np.asarray(moments[name] + others[name]) for name in moments}


def maximize(moments: Arrays, centres: Float64Array, family: Family) -> Gaussians:
    """The M-step, from moments about `centres`.

    Raising eigenvalues to the floor gives the exact maximum within the family, so the likelihood
    never falls. Adding a constant to the diagonal would not.
    """
    counts = np.maximum(moments["counts"], _LEAST_COUNT)
    weights, shifts = counts / counts.sum(), moments["first"] / counts[:, None]
    clusters, width = centres.shape
    if family.full:
        lower = np.tril(moments["second"][:, :, :width]) / counts[:, None, None]
        spread = lower + np.tril(lower, -1).mT - shifts[:, :, None] * shifts[:, None, :]
        if family.form == "tied":
            spread = (weights[:, None, None] * spread).sum(axis=0, keepdims=True)
        covariances, triangles = _floored(spread, family.floors)
        covariances = np.repeat(covariances, clusters // len(spread), axis=0)
        factors = np.zeros((clusters, width, padded(width)))
        factors[:, :, :width] = triangles
        diagonals = np.diagonal(factors, axis1=1, axis2=2)
    else:
        spread, floors = moments["second"] / counts[:, None] - shifts**2, family.floors
        if family.form == "spherical":
            spread, floors = spread.mean(axis=1, keepdims=True), np.full(width, floors.min())
        covariances = np.maximum(spread, floors)
        factors = diagonals = covariances**-0.5
    peaks = np.log(weights) + np.log(np.abs(diagonals)).sum(axis=1) - width / 2 * np.log(2 * np.pi)
    return Gaussians(weights, centres + shifts, covariances, factors, peaks)


def from_memberships(points: Float64Array, memberships: Float64Array, family: Family) -> Gaussians:
    """The Gaussians of a clustering of `points` that was made in another space: one M-step."""
    centres = np.tile(points.mean(axis=0), (memberships.shape[1], 1))
    moments = tiles.moments(tiles.tiled(points), tiles.tiled(memberships), centres, family.full)
    return maximize(moments, centres, family)


def _floored(spread: Float64Array, floors: Float64Array) -> tuple[Float64Array, Float64Array]:
    """Covariances of at least diag(floors), and lower triangles L with L'L as their inverses."""
    units = np.sqrt(floors)
    values, vectors = np.linalg.eigh(spread / np.outer(units, units))
    values = np.maximum(values, 1.0)[:, None, :]
    covariances = (vectors * values) @ vectors.mT * np.outer(units, units)
    # QR of a square root cannot fail, as Cholesky can. Reversing the columns turns R into L.
    root = (vectors / np.sqrt(values)).mT / units
    upper = np.asarray(np.linalg.qr(root[:, :, ::-1], mode="r"))
    return covariances, np.asarray(upper[:, ::-1, ::-1], np.float64)


def variance_floors(sample: Float64Array, share: float) -> Float64Array:
    """The least variance along each column, which keeps a cluster from collapsing on a point.

    It is `share` of the square of a spread that neither outliers nor the gaps between clusters
    inflate. A column that repeats values in steps of δ has at least the rounding error δ²/12.
    """
    floors = np.full(sample.shape[1], share)
    for j, column in enumerate(sample.T):
        column = column[~np.isnan(column)]
        values = np.unique(column)
        if len(values) > 1:
            ranks = np.unique(np.linspace(0, len(values) - 1, 21).astype(int))  # Every 5%.
            steps = np.sort(np.diff(values[ranks]))
            spread = steps[(len(steps) - 1) // 2] * len(steps) / 4  # From the median step.
            rounding = np.diff(values).min() ** 2 / 12 if 2 * len(values) < len(column) else 0
            floors[j] = max(share * spread**2, min(rounding, column.var()), 1e-120)
    return floors
