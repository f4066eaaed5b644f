"""Bottom up: edges and corners, and their votes for a style at a pose.

The canvas is a grid of cells of 2 × 2 pixels. Each cell has or lacks an edge in each of eight
directions and a corner in each of four. A template is one style at one scale and slant, and gives
each feature's probability, as in the Bernoulli models of Amit and Trouvé (2007).
"""

from typing import NamedTuple

import numpy as np

from gramline.core.arrays import Array, BoolArray, Float32Array, Float64Array
from gramline.core.kernels import kernel
from gramline.models.glyphs.poses import CANVAS, drawn, upright

CELLS = CANVAS // 2
EDGES, CORNERS = 8, 4
HIDDEN = EDGES + CORNERS  # The last channel marks covered cells, where nothing is expected.
CHANNELS = HIDDEN + 1
POSES = np.array([upright(s, k) for s in (0.73, 0.86, 1.0, 1.16, 1.36) for k in (-0.25, 0, 0.2)])
REACH = 3  # Cells that a template may be moved each way.
SHIFTS = 2 * REACH + 1
STEPS = 16  # Votes are whole numbers, in sixteenths of a nat.
CLUTTER = 0.02  # The probability of a feature that the glyph does not account for.


class Ballot(NamedTuple):
    """Log odds against clutter, for templates listed by style and then by pose."""

    present: Array  # [row, column, channel, template]: what a feature adds.
    absent: Array  # [template]: the sum when there is no feature at all.


def find_features(canvas: Float32Array, cover: BoolArray) -> BoolArray:
    """[row, column, channel]."""
    found = np.zeros((CELLS, CELLS, CHANNELS), np.bool_)
    _detect(canvas, cover, np.zeros((2, CANVAS, CANVAS)), found)
    return found


def count_edges(found: BoolArray) -> int:
    return int(np.count_nonzero(found[:, :, :EDGES]))


def learn_ballot(glyphs: Float32Array) -> Ballot:
    """The templates of one style, from examples of it."""
    clear = np.zeros((CANVAS, CANVAS), np.bool_)
    counts = np.zeros((len(POSES), CELLS + 2, CELLS + 2, CHANNELS))
    for own, pose in zip(counts, POSES, strict=True):
        own[1:-1, 1:-1] = sum(find_features(canvas, clear) for canvas in drawn(glyphs, pose))
    # A glyph lies up to a pixel from where the nearest shift puts it.
    counts = 0.7 * counts[:, 1:-1] + 0.15 * (counts[:, 2:] + counts[:, :-2])
    counts = 0.7 * counts[:, :, 1:-1] + 0.15 * (counts[:, :, 2:] + counts[:, :, :-2])
    chances = CLUTTER + (1 - CLUTTER) * 0.9 * counts / len(glyphs)
    absent = np.log((1 - chances) / (1 - CLUTTER))
    present = np.log(chances / CLUTTER) - absent
    present[..., HIDDEN] = -absent.sum(axis=3)
    return Ballot(
        np.rint(STEPS * np.moveaxis(present, 0, -1)).clip(0, 255).astype(np.uint8),
        np.rint(STEPS * absent.sum(axis=(1, 2, 3))).astype(np.int32),
    )


def vote(found: BoolArray, ballot: Ballot, bonuses: Float64Array) -> tuple[Array, Float64Array]:
    """Each style's best log odds and the pose that has them. `bonuses` is a prior on shifts."""
    best, shifts = np.full((2, len(ballot.absent)), -(2**30), np.int32)
    _count_votes(found, ballot.present, (STEPS * bonuses).astype(np.int32), best, shifts)
    odds = (best + ballot.absent).reshape(-1, len(POSES))
    chosen, styles = odds.argmax(axis=1), np.arange(len(odds))
    down, across = np.divmod(shifts.reshape(odds.shape)[styles, chosen], SHIFTS)
    poses = POSES[chosen]
    poses[:, 0], poses[:, 1] = 2 * (across - REACH), 2 * (down - REACH)
    return odds[styles, chosen] / STEPS, poses


@kernel
def _detect(canvas: Float32Array, cover: BoolArray, slopes: Float64Array, found: BoolArray) -> None:
    """Sobel's gradient gives edges. A corner has gradients in two directions (Harris 1988)."""
    for i in range(1, CANVAS - 1):
        for j in range(1, CANVAS - 1):
            if (
                cover[i - 1, j - 1]
                | cover[i - 1, j + 1]
                | cover[i + 1, j - 1]
                | cover[i + 1, j + 1]
            ):
                found[i // 2, j // 2, HIDDEN] = True
                continue
            falling = canvas[i + 1, j + 1] - canvas[i - 1, j - 1]
            rising = canvas[i - 1, j + 1] - canvas[i + 1, j - 1]
            slopes[0, i, j] = (falling + rising + 2 * (canvas[i, j + 1] - canvas[i, j - 1])) / 4
            slopes[1, i, j] = (falling - rising + 2 * (canvas[i + 1, j] - canvas[i - 1, j])) / 4
    for i in range(1, CANVAS - 1):
        for j in range(1, CANVAS - 1):
            x, y = slopes[0, i, j], slopes[1, i, j]
            if x * x + y * y < 0.15 or found[i // 2, j // 2, HIDDEN]:
                continue
            quadrant = 2 * (x < 0) + (y < 0)
            if abs(y) < 0.414 * abs(x):  # tan 22.5°
                direction = quadrant // 2
            else:
                direction = 2 + quadrant % 2 if abs(x) < 0.414 * abs(y) else 4 + quadrant
            found[i // 2, j // 2, direction] = True
            xx = xy = yy = 0.0
            for row in range(i - 1, i + 2):
                for column in range(j - 1, j + 2):
                    x, y = slopes[0, row, column], slopes[1, row, column]
                    xx, xy, yy = xx + x * x, xy + x * y, yy + y * y
            if direction >= 4 and xx * yy - xy * xy > 0.17 * (xx + yy) ** 2:
                found[i // 2, j // 2, EDGES + quadrant] = True


@kernel
def _count_votes(
    found: BoolArray, present: Array, bonuses: Array, best: Array, shifts: Array
) -> None:
    places, count = np.empty((found.size, 3), np.int64), 0
    for i in range(CELLS):
        for j in range(CELLS):
            for channel in range(CHANNELS):
                places[count, 0], places[count, 1], places[count, 2] = i, j, channel
                count += found[i, j, channel]
    sums = np.zeros(best.size, np.uint16)  # A template's votes come to far less than 2¹⁶.
    for shift in range(SHIFTS * SHIFTS):
        down, across = shift // SHIFTS - REACH, shift % SHIFTS - REACH
        for place in range(count):
            i, j = places[place, 0] - down, places[place, 1] - across
            if 0 <= i < CELLS and 0 <= j < CELLS:
                votes = present[i, j, places[place, 2]]
                for t in range(sums.size):
                    sums[t] += votes[t]
        bonus = bonuses[shift]
        for t in range(sums.size):
            total = np.int32(sums[t] + bonus)
            shifts[t] = shift if total > best[t] else shifts[t]
            best[t] = max(best[t], total)
            sums[t] = 0
