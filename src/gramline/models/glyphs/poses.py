"""Poses, and moving pictures between a glyph's square and the canvas.

A pose (x, y, a, b, c, d) puts the point (u, v) of a glyph at (x + a u + b v, y + c u + d v) on the
canvas. Both are measured from their centres, so b is the slant, and a and d are the scale.
"""

from typing import Any

import numpy as np

from gramline.core.arrays import Float32Array, Float64Array
from gramline.kernels import inline, vector_kernel

CANVAS = 32  # Pixels along a side of the canvas, on which images are compared with drawings.
SIDE = 28  # Pixels along a side of a glyph's square, in which styles are kept.
GLYPH = 20  # About how many of those the glyph spans.
POSE = 6  # Numbers in a pose.


def upright(scale: float = 1.0, slant: float = 0.0) -> Float64Array:
    return np.array([0, 0, scale, scale * slant, 0, scale])


def inverses(poses: Float64Array) -> Float64Array:
    x, y, a, b, c, d = poses.T
    return np.stack(np.array([b * y - d * x, c * x - a * y, d, -b, -c, a]) / (a * d - b * c), 1)


def resampled(sources: Float32Array, poses: Float64Array, side: int) -> Float32Array:
    """Squares whose pixels have the bilinear value at their pose in the source, or 0 outside."""
    targets = np.empty((len(sources), side, side), np.float32)
    _resample(np.ascontiguousarray(sources), np.ascontiguousarray(poses), targets)
    return targets


def lifted(canvases: Float32Array, poses: Float64Array) -> Float32Array:
    """The glyph at each pose, lifted from the canvas into a glyph's square."""
    return resampled(canvases, poses, SIDE)


def drawn(glyphs: Float32Array, poses: Float64Array) -> Float32Array:
    """Each glyph on a canvas."""
    return resampled(glyphs, inverses(poses), CANVAS)


@inline
def bilinear(source: Float32Array, x: float, y: float) -> Any:
    u, v, last, zero = np.float32(x), np.float32(y), np.float32(len(source) - 1), np.float32(0)
    inside = (u >= zero) & (u < last) & (v >= zero) & (v < last)
    u, v = u if inside else zero, v if inside else zero
    i, j, one = np.uint32(np.int32(v)), np.uint32(np.int32(u)), np.uint32(1)
    across, down = u - np.floor(u), v - np.floor(v)
    upper = source[i, j] + across * (source[i, j + one] - source[i, j])
    lower = source[i + one, j] + across * (source[i + one, j + one] - source[i + one, j])
    return upper + down * (lower - upper) if inside else zero


@vector_kernel
def _resample(sources: Float32Array, poses: Float64Array, targets: Float32Array) -> None:
    side = targets.shape[1]
    middle, centre = (side - 1) / 2, (sources.shape[1] - 1) / 2
    for n in range(len(sources)):
        source, pose = sources[n], poses[n]
        step_x, step_y = pose[2], pose[4]
        for row in range(side):
            x = centre + pose[0] - step_x * middle + pose[3] * (row - middle)
            y = centre + pose[1] - step_y * middle + pose[5] * (row - middle)
            for column in range(side):
                targets[n, row, column] = bilinear(source, x + step_x * column, y + step_y * column)
