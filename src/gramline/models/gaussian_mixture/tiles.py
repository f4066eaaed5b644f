"""Points in tiles, and the kernels of the E-step.

A tile holds 128 rows column by column, so each lane of a vector instruction works on one row. The
last tile is padded. Every row therefore takes the same instructions, whatever batch it came in.
"""

import math

import numpy as np

from gramline.core.arrays import Float64Array, frozen
from gramline.kernels import kernel, vector_kernel

TILE = 128
# A cluster this many nats behind the best one has a posterior below 1e-16, which counts as 0.
NEGLIGIBLE = -37.0


def tiled(rows: Float64Array) -> Float64Array:
    """[row, column] as [tile, column, lane]."""
    whole, rest = divmod(len(rows), TILE)
    width = rows.shape[1]
    tiles = np.empty((whole + bool(rest), width, TILE))
    tiles[:whole] = rows[: whole * TILE].reshape(whole, TILE, width).transpose(0, 2, 1)
    if rest:
        tiles[whole] = 0
        tiles[whole, :, :rest] = rows[whole * TILE :].T
    return frozen(tiles)


def untiled(tiles: Float64Array, rows: int) -> Float64Array:
    return tiles.transpose(0, 2, 1).reshape(-1, tiles.shape[1])[:rows]


def padded(width: int) -> int:
    """The kernels for full matrices take four columns at a time."""
    return -(-width // 4) * 4


def log_joints(
    tiles: Float64Array, means: Float64Array, factors: Float64Array, peaks: Float64Array
) -> Float64Array:
    """peak - |factor (x - mean)|² / 2, as [tile, cluster, lane].

    Each factor is a lower triangular matrix with `padded` rows, or else a diagonal.
    """
    joints = np.empty((len(tiles), len(means), TILE))
    parameters = frozen(means), frozen(factors), frozen(peaks)
    if factors.ndim == 3:
        _full_joints(tiles, *parameters, np.zeros((factors.shape[2], TILE)), joints)
    else:
        _diagonal_joints(tiles, *parameters, joints)
    return joints


def normalize(joints: Float64Array, rows: int) -> Float64Array:
    """Turns log joints into posteriors in place, and gives each row's log-likelihood."""
    peaks, totals = joints.max(axis=1), np.zeros((len(joints), TILE))
    _exponentiate(joints, peaks, totals)
    if rows % TILE:
        joints[-1, :, rows % TILE :] = 0
    return np.ravel(peaks + np.log(totals))[:rows]


def moments(
    tiles: Float64Array, posteriors: Float64Array, means: Float64Array, full: bool
) -> dict[str, Float64Array]:
    """Each cluster's weighted sums of 1, x - mean and its square (the lower triangle, if full).

    Sums about the cluster's own mean lose no digits, however far that is from the origin.
    """
    clusters, width = means.shape
    first = np.zeros((clusters, width))
    given = tiles, np.require(posteriors, requirements="W"), frozen(means)
    if full:
        second = np.zeros((clusters, width, padded(width)))
        _full_moments(*given, np.zeros((padded(width), TILE)), np.zeros(TILE), first, second)
    else:
        second = np.zeros((clusters, width))
        _diagonal_moments(*given, first, second)
    return {"counts": posteriors.sum(axis=0).sum(axis=1), "first": first, "second": second}


@vector_kernel
def _full_joints(
    tiles: Float64Array,
    means: Float64Array,
    factors: Float64Array,
    peaks: Float64Array,
    offsets: Float64Array,
    joints: Float64Array,
) -> None:
    whitened = np.empty(TILE)
    for t in range(len(tiles)):
        for k in range(len(means)):
            for j in range(means.shape[1]):
                mean = means[k, j]
                for r in range(TILE):
                    offsets[j, r] = tiles[t, j, r] - mean
            peak = peaks[k]
            for r in range(TILE):
                joints[t, k, r] = peak
                whitened[r] = 0.0
            for i in range(means.shape[1]):
                for block in range(i // 4 + 1):
                    start = np.uint64(4 * block)
                    row, x = factors[k, i, start:], offsets[start:]
                    a, b, c, d = row[0], row[1], row[2], row[3]
                    for r in range(TILE):
                        whitened[r] += a * x[0, r] + b * x[1, r] + c * x[2, r] + d * x[3, r]
                for r in range(TILE):
                    joints[t, k, r] -= 0.5 * whitened[r] * whitened[r]
                    whitened[r] = 0.0


@vector_kernel
def _diagonal_joints(
    tiles: Float64Array,
    means: Float64Array,
    factors: Float64Array,
    peaks: Float64Array,
    joints: Float64Array,
) -> None:
    for t in range(len(tiles)):
        for k in range(len(means)):
            peak = peaks[k]
            for r in range(TILE):
                joints[t, k, r] = peak
            for j in range(means.shape[1]):
                mean, weight = means[k, j], 0.5 * factors[k, j] * factors[k, j]
                for r in range(TILE):
                    offset = tiles[t, j, r] - mean
                    joints[t, k, r] -= weight * offset * offset


@kernel
def _exponentiate(joints: Float64Array, peaks: Float64Array, totals: Float64Array) -> None:
    for t in range(len(joints)):
        for k in range(joints.shape[1]):
            for r in range(TILE):
                behind = joints[t, k, r] - peaks[t, r]
                joints[t, k, r] = math.exp(behind) if behind > NEGLIGIBLE else 0.0
                totals[t, r] += joints[t, k, r]
        for k in range(joints.shape[1]):
            for r in range(TILE):
                joints[t, k, r] /= totals[t, r]


@vector_kernel
def _diagonal_moments(
    tiles: Float64Array,
    posteriors: Float64Array,
    means: Float64Array,
    first: Float64Array,
    second: Float64Array,
) -> None:
    for t in range(len(tiles)):
        for k in range(len(means)):
            for j in range(means.shape[1]):
                mean, total, squares = means[k, j], 0.0, 0.0
                for r in range(TILE):
                    offset = tiles[t, j, r] - mean
                    weighted = posteriors[t, k, r] * offset
                    total += weighted
                    squares += weighted * offset
                first[k, j] += total
                second[k, j] += squares


@vector_kernel
def _full_moments(
    tiles: Float64Array,
    posteriors: Float64Array,
    means: Float64Array,
    offsets: Float64Array,
    weights: Float64Array,
    first: Float64Array,
    second: Float64Array,
) -> None:
    """Where few of a tile's rows belong to a cluster, it gathers them into tiles of its own."""
    whole = np.zeros(offsets.shape)
    for k in range(len(means)):
        held = 0
        for t in range(len(tiles)):
            members = 0
            for r in range(TILE):
                members += posteriors[t, k, r] > 0.0
            if members > TILE // 2:
                for j in range(means.shape[1]):
                    mean = means[k, j]
                    for r in range(TILE):
                        whole[j, r] = tiles[t, j, r] - mean
                _add_products(whole, posteriors[t, k], first[k], second[k])
                continue
            for r in range(TILE):
                if posteriors[t, k, r] > 0.0:
                    lane = np.uint64(held)
                    weights[lane] = posteriors[t, k, r]
                    for j in range(means.shape[1]):
                        offsets[j, lane] = tiles[t, j, r] - means[k, j]
                    held += 1
                    if held == TILE:
                        _add_products(offsets, weights, first[k], second[k])
                        held = 0
        if held:
            for r in range(held, TILE):
                weights[r] = 0.0
            _add_products(offsets, weights, first[k], second[k])


@vector_kernel
def _add_products(
    offsets: Float64Array, weights: Float64Array, first: Float64Array, second: Float64Array
) -> None:
    for i in range(first.size):
        total = 0.0
        for r in range(TILE):
            total += weights[r] * offsets[i, r]
        first[i] += total
        for block in range(i // 4 + 1):
            j = np.uint64(4 * block)
            x, sums = offsets[j:], second[i, j:]
            a = b = c = d = 0.0
            for r in range(TILE):
                weighted = weights[r] * offsets[i, r]
                a += weighted * x[0, r]
                b += weighted * x[1, r]
                c += weighted * x[2, r]
                d += weighted * x[3, r]
            sums[0] += a
            sums[1] += b
            sums[2] += c
            sums[3] += d
