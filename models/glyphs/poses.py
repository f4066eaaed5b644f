"""Poses, and moving pictures between a glyph's own square and the canvas.

A pose (x, y, a, b, c, d) puts the point (u, v) of a glyph at (x + a u + b v, y + c u + d v) on the
canvas. Both are measured from their centres, so b is the slant, and a and d are the scale.
"""

import numpy as np

from gramline.core.arrays import Float32Array, Float64Array
from gramline.core.kernels import kernel, vector_kernel

CANVAS = 32  # Pixels along a side of what is looked at.
SIDE = 28  # And of a glyph's own square,
GLYPH = 20  # of which the glyph takes about this many.
POSE = 6


def upright(scale: float = 1.0, slant: float = 0.0) -> Float64Array:
    return np.array([0, 0, scale, scale * slant, 0, scale])


@kernel
def invert(pose: Float64Array, inverse: Float64Array) -> None:
    x, y, a, b, c, d = pose[0], pose[1], pose[2], pose[3], pose[4], pose[5]
    area = a * d - b * c
    inverse[0], inverse[1] = (b * y - d * x) / area, (c * x - a * y) / area
    inverse[2], inverse[3], inverse[4], inverse[5] = d / area, -b / area, -c / area, a / area


@vector_kernel
def resample(source: Float32Array, pose: Float64Array, target: Float32Array) -> None:
    """Each pixel of `target` takes the bilinear value at its pose in `source`, or 0 outside."""
    middle, last = (len(target) - 1) / 2, len(source) - 1
    for row in range(len(target)):
        x = last / 2 + pose[0] - pose[2] * middle + pose[3] * (row - middle)
        y = last / 2 + pose[1] - pose[4] * middle + pose[5] * (row - middle)
        step_x, step_y = pose[2], pose[4]
        for column in range(len(target)):
            value = np.float32(0)
            if 0 <= x < last and 0 <= y < last:
                i, j, one = np.uint64(np.int64(y)), np.uint64(np.int64(x)), np.uint64(1)
                across, down = np.float32(x - np.floor(x)), np.float32(y - np.floor(y))
                upper = source[i, j] + across * (source[i, j + one] - source[i, j])
                lower = source[i + one, j]
                lower += across * (source[i + one, j + one] - lower)
                value = upper + down * (lower - upper)
            target[row, column] = value
            x, y = x + step_x, y + step_y


@kernel
def _resample_each(sources: Float32Array, poses: Float64Array, targets: Float32Array) -> None:
    for i in range(len(sources)):
        resample(sources[i], poses[i], targets[i])


def lifted(canvases: Float32Array, poses: Float64Array) -> Float32Array:
    """The glyph at each pose, in its own square."""
    glyphs = np.empty((len(canvases), SIDE, SIDE), np.float32)
    _resample_each(canvases, poses, glyphs)
    return glyphs


def drawn(glyphs: Float32Array, pose: Float64Array) -> Float32Array:
    """Each glyph on a canvas."""
    canvases, inverse = np.empty((len(glyphs), CANVAS, CANVAS), np.float32), np.empty(POSE)
    invert(pose, inverse)
    _resample_each(glyphs, np.tile(inverse, (len(glyphs), 1)), canvases)
    return canvases
