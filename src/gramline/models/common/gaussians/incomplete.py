"""The E-step for rows with missing values (Ghahramani and Jordan 1994).

A row's density is the marginal one of the columns that it has. In a cluster's moments, each missing
value stands as its mean given those columns, and adds its variance given them. A missing value is
NaN. In the kernels, r is a row, k a cluster, and i and j are columns.
"""

import math

import numpy as np

from gramline.core.arrays import Arrays, BoolArray, Float64Array, frozen
from gramline.kernels import inline, kernel
from gramline.models.common.gaussians.tiles import NEGLIGIBLE, Density, Moments

_HALF_LOG_TAU = 0.5 * math.log(2 * math.pi)


def are_incomplete(rows: Float64Array) -> BoolArray:
    return np.asarray(np.isnan(np.einsum("ij->i", rows)))


def posteriors(rows: Float64Array, density: Density) -> tuple[Float64Array, Float64Array]:
    """The posteriors as [row, cluster], and each row's log-likelihood."""
    return _normalized(_log_joints(rows, density)[0])


def completed_likelihoods(rows: Float64Array, density: Density) -> Float64Array:
    """The log-likelihood that each row would have if its missing values were typical ones.

    Unlike the marginal, this can be compared with that of a complete row. A typical value lies one
    standard deviation from its mean, which costs half a nat.
    """
    at_means = _normalized(_log_joints(rows, density)[1])[1]
    return np.asarray(at_means - 0.5 * np.isnan(rows).sum(axis=1))


def expect(rows: Float64Array, density: Density) -> Arrays:
    """The rows' log-likelihood and each cluster's moments, named as in `tiles.moments`."""
    shares, likelihoods = posteriors(rows, density)
    sums = Moments(first=np.zeros(density.means.shape), second=np.zeros(density.factors.shape))
    if density.factors.ndim == 3:
        _add_full_moments(frozen(rows), Density._make(map(frozen, density)), shares, sums)
    else:
        missing = np.isnan(rows)
        for k, mean in enumerate(density.means):
            offsets = np.where(missing, 0.0, rows - mean)
            squares = np.where(missing, density.factors[k] ** -2, offsets**2)
            sums.first[k] = np.einsum("r,rj", shares[:, k], offsets)
            sums.second[k] = np.einsum("r,rj", shares[:, k], squares)
    totals = {"counts": shares.sum(axis=0), "log_likelihood": np.asarray(likelihoods.sum())}
    return totals | sums._asdict()


def _normalized(joints: Float64Array) -> tuple[Float64Array, Float64Array]:
    largest = joints.max(axis=1, keepdims=True)
    shares = np.where(joints - largest > NEGLIGIBLE, np.exp(joints - largest), 0.0)
    totals = shares.sum(axis=1, keepdims=True)
    return shares / totals, (largest + np.log(totals))[:, 0]


def _log_joints(rows: Float64Array, density: Density) -> Float64Array:
    """ln p(row, cluster), and the same with each missing value at its mean: [2, row, cluster]."""
    joints = np.empty((2, len(rows), len(density.means)))
    if density.factors.ndim == 3:
        _full_joints(frozen(rows), Density._make(map(frozen, density)), joints)
        return joints
    missing = np.isnan(rows)
    for k, (mean, factors, peak) in enumerate(zip(*density, strict=True)):
        joints[1, :, k] = peak - 0.5 * (np.where(missing, 0.0, (rows - mean) * factors) ** 2).sum(1)
        joints[0, :, k] = joints[1, :, k] + (missing * (_HALF_LOG_TAU - np.log(factors))).sum(1)
    return joints


@kernel
def _condition(
    row: Float64Array,
    mean: Float64Array,
    factor: Float64Array,
    offsets: Float64Array,
    whitened: Float64Array,
) -> tuple[int, float, float]:
    """Finds the missing values that make |factor (row - mean)|² least, by Gram-Schmidt.

    `offsets[0]` becomes the completed row less the mean. The outer products of the next rows of
    `offsets`, one for each missing value, add up to the covariance of those values. `whitened` is
    `factor` times each row of `offsets`. Gives the number of missing values, the squared distance,
    and the logarithm of the integral of the density over the missing values, relative to its peak.
    """
    width, missing, log_volume = row.size, 0, 0.0
    for i in range(width):
        offsets[0, i] = 0.0 if math.isnan(row[i]) else row[i] - mean[i]
        total = 0.0
        for j in range(i + 1):
            total += factor[i, j] * offsets[0, j]
        whitened[0, i] = total
    for j in range(width):
        if math.isnan(row[j]):
            missing += 1
            for i in range(width):
                offsets[missing, i], whitened[missing, i] = i == j, factor[i, j]
            for earlier in range(1, missing):
                _project_out(offsets, whitened, missing, earlier)
            length = math.sqrt(_dot(whitened, missing, missing))
            for i in range(width):
                offsets[missing, i] /= length
                whitened[missing, i] /= length
            _project_out(offsets, whitened, 0, missing)
            log_volume += _HALF_LOG_TAU - math.log(length)
    return missing, _dot(whitened, 0, 0), log_volume


@inline
def _dot(vectors: Float64Array, a: int, b: int) -> float:
    total = 0.0
    for i in range(vectors.shape[1]):
        total += vectors[a, i] * vectors[b, i]
    return total


@inline
def _project_out(offsets: Float64Array, whitened: Float64Array, a: int, b: int) -> None:
    """Takes from whitened[a] its part along the unit vector whitened[b]. `offsets` keeps step."""
    along = _dot(whitened, a, b)
    for i in range(offsets.shape[1]):
        offsets[a, i] -= along * offsets[b, i]
        whitened[a, i] -= along * whitened[b, i]


@kernel
def _full_joints(rows: Float64Array, density: Density, joints: Float64Array) -> None:
    means, factors, peaks = density
    shape = rows.shape[1] + 1, rows.shape[1]
    offsets, whitened = np.empty(shape), np.empty(shape)
    for r in range(len(rows)):
        for k in range(len(means)):
            _, distance, log_volume = _condition(rows[r], means[k], factors[k], offsets, whitened)
            joints[1, r, k] = peaks[k] - 0.5 * distance
            joints[0, r, k] = joints[1, r, k] + log_volume


@kernel
def _add_full_moments(
    rows: Float64Array, density: Density, shares: Float64Array, sums: Moments
) -> None:
    means, factors, _ = density
    first, second = sums
    shape = rows.shape[1] + 1, rows.shape[1]
    offsets, whitened = np.empty(shape), np.empty(shape)
    for r in range(len(rows)):
        for k in range(len(means)):
            if shares[r, k] > 0.0:
                missing = _condition(rows[r], means[k], factors[k], offsets, whitened)[0]
                for i in range(rows.shape[1]):
                    first[k, i] += shares[r, k] * offsets[0, i]
                    for a in range(missing + 1 if math.isnan(rows[r, i]) else 1):
                        weighted = shares[r, k] * offsets[a, i]
                        for j in range(i + 1):
                            second[k, i, j] += weighted * offsets[a, j]
