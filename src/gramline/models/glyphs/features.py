"""Edges and corners, and the evidence that each gives for a style at a pose.

The canvas is a grid of cells of 2 × 2 pixels. Each cell has or lacks an edge in each of eight
directions and a corner in each of four. A template is one style at one scale and slant, and gives
each feature's probability, as in the Bernoulli models of Amit and Trouvé (2007).
"""

from typing import NamedTuple

import numpy as np

from gramline.core.arrays import Array, BoolArray, Float32Array, Int64Array
from gramline.kernels import vector_kernel
from gramline.models.glyphs.poses import CANVAS, drawn, upright

CELLS = CANVAS // 2
EDGES, CORNERS = 8, 4
HIDDEN = EDGES + CORNERS  # The last channel is set in covered cells, where nothing is expected.
CHANNELS = HIDDEN + 1
POSES = np.array([upright(s, k) for s in (0.73, 0.86, 1.0, 1.16, 1.36) for k in (-0.25, 0, 0.2)])
VOTES_PER_NAT = 16  # Votes are whole numbers.
CLUTTER = 0.02  # The probability of a feature that the glyph does not account for.
_LEAST_EDGE = 0.15  # The squared gradient that makes an edge.
_LEAST_CORNER = 0.17  # The determinant over the squared trace that makes a corner.
_TAN_22_5 = 0.414  # Of the angle that separates upright edges from diagonal ones.


class Templates(NamedTuple):
    """Log odds against clutter, for templates listed by style and then by pose."""

    present: Array  # [row, column, channel, template]: what a feature adds.
    absent: Array  # [template]: the sum when there is no feature at all.


def find_features(canvases: Float32Array, covers: BoolArray) -> BoolArray:
    """Whether each feature is there, as [canvas, row, column, channel]."""
    features = np.zeros((len(canvases), CELLS, CELLS, CHANNELS), np.bool_)
    _detect(canvases, covers, np.zeros((3, CANVAS, CANVAS), np.float32), features)
    return features


def count_edges(features: BoolArray) -> Int64Array:
    """How many each canvas has. A cell's eight edges are counted at once, as one 64-bit number."""
    by_cell = np.bitwise_count(features[..., :EDGES].view(np.uint64))
    return np.asarray(by_cell.sum(axis=(1, 2, 3), dtype=np.int64))


def learn_templates(glyphs: Float32Array) -> Templates:
    """The templates of one style, from examples of it."""
    canvases = drawn(np.tile(glyphs, (len(POSES), 1, 1)), POSES.repeat(len(glyphs), axis=0))
    features = find_features(canvases, np.zeros(canvases.shape, np.bool_))
    counts = np.zeros((len(POSES), CELLS + 2, CELLS + 2, CHANNELS), np.float32)
    by_pose = features.reshape(len(POSES), -1, *features.shape[1:]).view(np.uint8)
    counts[:, 1:-1, 1:-1] = by_pose.sum(axis=1, dtype=np.uint8)
    # Blurred, since a glyph lies up to a pixel from where the nearest shift puts it.
    counts = 0.7 * counts[:, 1:-1] + 0.15 * (counts[:, 2:] + counts[:, :-2])
    counts = 0.7 * counts[:, :, 1:-1] + 0.15 * (counts[:, :, 2:] + counts[:, :, :-2])
    probabilities = CLUTTER + (1 - CLUTTER) * 0.9 * counts / len(glyphs)
    absent = np.log((1 - probabilities) / (1 - CLUTTER))
    present = np.log(probabilities / CLUTTER) - absent
    present[..., HIDDEN] = -absent.sum(axis=3)
    return Templates(
        np.rint(VOTES_PER_NAT * np.moveaxis(present, 0, -1)).clip(0, 255).astype(np.uint8),
        np.rint(VOTES_PER_NAT * absent.sum(axis=(1, 2, 3))).astype(np.int32),
    )


@vector_kernel
def _detect(
    canvases: Float32Array, covers: BoolArray, planes: Float32Array, features: BoolArray
) -> None:
    """Sobel's gradient gives edges. A corner has gradients in two directions (Harris 1988)."""
    xs, ys, strengths, quarter = planes[0], planes[1], planes[2], np.float32(0.25)
    for n in range(len(canvases)):
        canvas, cover, cells = canvases[n], covers[n], features[n]
        for i in range(CANVAS - 2):
            for j in range(CANVAS - 2):
                hidden = cover[i, j] | cover[i, j + 2] | cover[i + 2, j] | cover[i + 2, j + 2]
                falling = canvas[i + 2, j + 2] - canvas[i, j]
                rising = canvas[i, j + 2] - canvas[i + 2, j]
                across = canvas[i + 1, j + 2] - canvas[i + 1, j]
                down = canvas[i + 2, j + 1] - canvas[i, j + 1]
                weight = np.float32(0) if hidden else quarter
                xs[i + 1, j + 1] = x = weight * (falling + rising + across + across)
                ys[i + 1, j + 1] = y = weight * (falling - rising + down + down)
                strengths[i + 1, j + 1] = np.float32(-1) if hidden else x * x + y * y
        for i in range(1, CANVAS - 1):
            for j in range(1, CANVAS - 1):
                if strengths[i, j] < 0:
                    cells[i >> 1, j >> 1, HIDDEN] = True
                if strengths[i, j] < _LEAST_EDGE or cells[i >> 1, j >> 1, HIDDEN]:
                    continue
                x, y = xs[i, j], ys[i, j]
                quadrant = 2 * (x < 0) + (y < 0)
                # 0 and 1 point across, 2 and 3 down or up, and 4 to 7 along the diagonals.
                direction = 2 + (y < 0) if abs(x) < _TAN_22_5 * abs(y) else 4 + quadrant
                direction = int(x < 0) if abs(y) < _TAN_22_5 * abs(x) else direction
                cells[i >> 1, j >> 1, direction] = True
                if direction >= 4:
                    xx = xy = yy = np.float32(0)
                    for row in range(3):
                        for column in range(3):
                            x, y = xs[i + row - 1, j + column - 1], ys[i + row - 1, j + column - 1]
                            xx, xy, yy = xx + x * x, xy + x * y, yy + y * y
                    is_corner = xx * yy - xy * xy > _LEAST_CORNER * (xx + yy) ** 2
                    cells[i >> 1, j >> 1, EDGES + quadrant] |= is_corner
