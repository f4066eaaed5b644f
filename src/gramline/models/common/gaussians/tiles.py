"""Points in tiles, and the kernels of the E-step.

A tile holds 128 rows column by column, so each lane of a vector instruction works on one row. The
last tile is padded. Every row therefore takes the same instructions, whatever batch it came in.
In the kernels, t is a tile, k a cluster, i and j are columns, and r is a row of the tile.
"""

import math
from typing import NamedTuple

import numpy as np

from gramline.core.arrays import Arrays, Float64Array, frozen
from gramline.kernels import kernel, vector_kernel
from gramline.models.common.features import padded

TILE = 128
# A cluster this many nats behind the best one has a posterior below 1e-16, which counts as 0.
NEGLIGIBLE = -37.0


class Density(NamedTuple):
    """The density of a cluster, times its weight, is exp(peak - |factor (x - mean)|² / 2)."""

    means: Float64Array
    factors: Float64Array  # Diagonals, or lower triangular matrices with `padded` rows.
    peaks: Float64Array


class Moments(NamedTuple):
    """Each cluster's sums over the rows, weighted by their posteriors."""

    first: Float64Array  # Of x - mean.
    second: Float64Array  # Of its squares, or of the lower triangle of its outer product.


def tiled(rows: Float64Array) -> Float64Array:
    """[row, column] as [tile, column, row of the tile]."""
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


def log_joints(tiles: Float64Array, density: Density) -> Float64Array:
    """ln p(row, cluster), as [tile, cluster, row of the tile]."""
    joints = np.empty((len(tiles), len(density.means), TILE))
    density = Density._make(map(frozen, density))
    if density.factors.ndim == 3:
        _full_joints(tiles, density, np.zeros((density.factors.shape[2], TILE)), joints)
    else:
        _diagonal_joints(tiles, density, joints)
    return joints


def normalize(joints: Float64Array, rows: int) -> Float64Array:
    """Turns log joints into posteriors in place, and gives each row's log-likelihood."""
    largest, totals = joints.max(axis=1), np.zeros((len(joints), TILE))
    _exponentiate(joints, largest, totals)
    if rows % TILE:
        joints[-1, :, rows % TILE :] = 0
    return np.ravel(largest + np.log(totals))[:rows]


def moments(
    tiles: Float64Array, posteriors: Float64Array, means: Float64Array, full: bool
) -> Arrays:
    """`Moments` by name, and `counts`. Sums about the mean lose no digits far from the origin."""
    clusters, width = means.shape
    shape = (clusters, width, padded(width)) if full else (clusters, width)
    sums = Moments(first=np.zeros((clusters, width)), second=np.zeros(shape))
    inputs = tiles, np.require(posteriors, requirements="W"), frozen(means)
    if full:
        _full_moments(*inputs, np.zeros((padded(width), TILE)), np.zeros(TILE), sums)
    else:
        _diagonal_moments(*inputs, sums)
    return {"counts": posteriors.sum(axis=0).sum(axis=1), **sums._asdict()}


@vector_kernel
def _full_joints(
    tiles: Float64Array, density: Density, offsets: Float64Array, joints: Float64Array
) -> None:
    means, factors, peaks = density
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
def _diagonal_joints(tiles: Float64Array, density: Density, joints: Float64Array) -> None:
    means, factors, peaks = density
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
def _exponentiate(joints: Float64Array, largest: Float64Array, totals: Float64Array) -> None:
    for t in range(len(joints)):
        for k in range(joints.shape[1]):
            for r in range(TILE):
                behind = joints[t, k, r] - largest[t, r]
                joints[t, k, r] = math.exp(behind) if behind > NEGLIGIBLE else 0.0
                totals[t, r] += joints[t, k, r]
        for k in range(joints.shape[1]):
            for r in range(TILE):
                joints[t, k, r] /= totals[t, r]


@vector_kernel
def _diagonal_moments(
    tiles: Float64Array, posteriors: Float64Array, means: Float64Array, sums: Moments
) -> None:
    first, second = sums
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
    gathered: Float64Array,
    weights: Float64Array,
    sums: Moments,
) -> None:
    """Where few of a tile's rows belong to a cluster, those are first gathered into a full tile."""
    first, second = sums
    offsets = np.zeros(gathered.shape)
    for k in range(len(means)):
        filled = 0
        for t in range(len(tiles)):
            members = 0
            for r in range(TILE):
                members += posteriors[t, k, r] > 0.0
            if members > TILE // 2:
                for j in range(means.shape[1]):
                    mean = means[k, j]
                    for r in range(TILE):
                        offsets[j, r] = tiles[t, j, r] - mean
                _add_products(offsets, posteriors[t, k], first[k], second[k])
                continue
            for r in range(TILE):
                if posteriors[t, k, r] > 0.0:
                    lane = np.uint64(filled)
                    weights[lane] = posteriors[t, k, r]
                    for j in range(means.shape[1]):
                        gathered[j, lane] = tiles[t, j, r] - means[k, j]
                    filled += 1
                    if filled == TILE:
                        _add_products(gathered, weights, first[k], second[k])
                        filled = 0
        if filled:
            for r in range(filled, TILE):
                weights[r] = 0.0
            _add_products(gathered, weights, first[k], second[k])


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
