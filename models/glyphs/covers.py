"""What is plainly not writing: patches of noise, of grey, or of ink thicker than any stroke."""

import numpy as np

from gramline.core.arrays import BoolArray, Float32Array, Float64Array, Int64Array
from gramline.core.kernels import kernel
from gramline.models.glyphs.poses import CANVAS

NOISE_WINDOW = 7
MOTTLE_WINDOW = 6
GREY_WINDOW = 5
THINNEST_BLOT = 7  # Bold strokes reach six pixels.
NOISE_PRICE = 25.0  # Nats of evidence that a rectangle of noise needs.
_PAPER, _GREY, _INK, _TWIST, _SLOPE = range(5)
_USUAL_SHADES = np.array([0.55, 0.25, 0.2])  # Blank, in between and full, in and around writing.


def find_cover(canvas: Float32Array, blot: int) -> BoolArray:
    """The union of all square windows that no glyph would fill so. `blot` is the side for ink."""
    cover = np.zeros((CANVAS, CANVAS), np.bool_)
    rough = np.zeros((CANVAS, CANVAS), np.int64)
    _mark(canvas, blot, np.zeros((CANVAS + 1, CANVAS + 1, 5)), cover, rough)
    if rough.any():
        cover &= rough == 0
        # Windows overshoot, and the pixels just outside a patch say most about what is under it.
        shades = (canvas > 0.03).astype(np.intp) + (canvas > 0.97)
        shares = np.bincount(shades.ravel(), rough.ravel() ** 3.0, 3)
        odds = np.log((shares / shares.sum() + 0.01) / _USUAL_SHADES)
        gains, box = np.where(rough > 0, odds[shades], -3.0), np.zeros(4, np.int64)
        while best_rectangle(gains, NOISE_PRICE, box) > NOISE_PRICE:
            inside = slice(*box[:2]), slice(*box[2:])
            cover[inside], gains[inside] = True, -3.0
    return cover


def thickness(canvases: Float32Array) -> int:
    """The side of the largest square of ink that one canvas in twenty has."""
    solid, side = canvases > 0.8, 0
    while solid.any(axis=(1, 2)).mean() > 0.05:
        solid = solid[:, 1:] & solid[:, :-1]
        solid, side = solid[:, :, 1:] & solid[:, :, :-1], side + 1
    return side


@kernel
def best_rectangle(gains: Float64Array, best: float, box: Int64Array) -> float:
    """The largest sum over a rectangle, if that beats `best`. `box` gets its rows and columns.

    For each top row, Kadane's scan from left to right runs for all the bottom rows at once.
    """
    above, runs, peaks = np.zeros((CANVAS, CANVAS)), np.zeros(CANVAS), np.zeros(CANVAS)
    possible = 0.0
    for i in range(CANVAS):
        for j in range(CANVAS):
            above[j, i] = above[j, max(i - 1, 0)] + gains[i, j]
            possible += max(gains[i, j], 0.0)
    top, bottom = -1, -1
    for first in range(CANVAS if possible > best else 0):
        for last in range(CANVAS):
            runs[last] = peaks[last] = 0.0
        for j in range(CANVAS):
            column = above[j]
            skipped = column[first] - gains[first, j]
            for last in range(runs.size):
                runs[last] = max(runs[last] + column[last] - skipped, 0.0)
                peaks[last] = max(peaks[last], runs[last])
        for last in range(first, CANVAS):
            if peaks[last] > best:
                best, top, bottom = peaks[last], first, last
    run, peak, left = 0.0, 0.0, 0
    for j in range(CANVAS if top >= 0 else 0):
        run += above[j, bottom] - above[j, top] + gains[top, j]
        if run <= 0:
            run, left = 0.0, j + 1
        elif run > peak:
            peak, box[0], box[1], box[2], box[3] = run, top, bottom + 1, left, j + 1
    return best


@kernel
def _mark(
    canvas: Float32Array, blot: int, sums: Float64Array, cover: BoolArray, rough: Int64Array
) -> None:
    """Covers the flat windows, and counts for each pixel the rough ones that it is in."""

    def mean(cue: int, i: int, j: int, side: int) -> float:
        total = sums[i + side, j + side, cue] - sums[i, j + side, cue] - sums[i + side, j, cue]
        return float(total + sums[i, j, cue]) / (side * side)

    for i in range(CANVAS):
        for j in range(CANVAS):
            up, left, value, own = max(i - 1, 0), max(j - 1, 0), canvas[i, j], sums[i + 1, j + 1]
            own[_PAPER], own[_GREY], own[_INK] = value < 0.03, 0.12 < value <= 0.8, value > 0.8
            own[_TWIST] = abs(value - canvas[up, j] - canvas[i, left] + canvas[up, left])
            own[_SLOPE] = abs(value - canvas[up, j]) + abs(value - canvas[i, left])
            for cue in range(5):
                own[cue] += sums[i, j + 1, cue] + sums[i + 1, j, cue] - sums[i, j, cue]
    for i in range(CANVAS):
        for j in range(CANVAS):
            room, side, noisy = CANVAS - max(i, j), 0, 0
            if room >= GREY_WINDOW and mean(_GREY, i, j, GREY_WINDOW) > 0.99:
                side = GREY_WINDOW if mean(_SLOPE, i + 1, j + 1, GREY_WINDOW - 1) < 0.12 else 0
            if room >= MOTTLE_WINDOW and mean(_GREY, i, j, MOTTLE_WINDOW) > 0.85:
                # Noise that was shrunk with its image is neither flat nor as rough as it was.
                mottled = 0.08 < mean(_TWIST, i + 1, j + 1, MOTTLE_WINDOW - 1) < 0.3
                side = (
                    MOTTLE_WINDOW if mottled and mean(_PAPER, i, j, MOTTLE_WINDOW) < 0.01 else side
                )
            if room >= blot and mean(_INK, i, j, blot) > 0.999:
                side = blot
            if room >= NOISE_WINDOW:
                twist = mean(_TWIST, i + 1, j + 1, NOISE_WINDOW - 1)
                blank = min(mean(_PAPER, i, j, NOISE_WINDOW), 0.35)
                noisy = NOISE_WINDOW if twist > 0.29 + 0.7 * blank else 0
            for row in range(max(side, noisy)):
                for column in range(max(side, noisy)):
                    cover[i + row, j + column] |= max(row, column) < side
                    rough[i + row, j + column] += max(row, column) < noisy
