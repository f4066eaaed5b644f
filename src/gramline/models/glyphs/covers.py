"""What is plainly not writing: patches of noise, of grey, or of ink thicker than any stroke."""

import math

import numpy as np

from gramline.core.arrays import BoolArray, ByteArray, Float32Array, Int64Array
from gramline.kernels import inline, kernel
from gramline.kernels.simd import WIDTH, as_lanes, larger, spread
from gramline.models.glyphs.poses import CANVAS

NOISE_WINDOW = 7
MOTTLE_WINDOW = 6
GREY_WINDOW = 5
THINNEST_BLOT = 7  # Bold strokes reach six pixels.
NOISE_PRICE = 25.0  # Nats of evidence that a rectangle of noise needs.
_SMOOTH = -3.0  # The evidence of a pixel that is in no rough window.
_PAPER, _GREY, _INK, _TWIST, _SLOPE = range(5)
_USUAL_SHADES = (0.55, 0.25, 0.2)  # Blank, in between and full, in and around writing.


def find_covers(canvases: Float32Array, blot: int) -> BoolArray:
    """The union of all square windows that no glyph would fill so. `blot` is the side for ink."""
    covers, rough = np.zeros(canvases.shape, np.bool_), np.zeros(canvases.shape, np.uint8)
    _mark(canvases, blot, np.zeros((CANVAS + 1, CANVAS + 1, WIDTH), np.float32), covers, rough)
    if noisy := np.flatnonzero(rough.any(axis=(1, 2))).tolist():
        _cover_noise(canvases, rough, np.array(noisy), covers)
    return covers


def thickness(canvases: Float32Array) -> int:
    """The side of the largest square of ink that one canvas in twenty has."""
    solid, side = canvases > 0.8, 0
    while solid.any(axis=(1, 2)).mean() > 0.05:
        solid = solid[:, 1:] & solid[:, :-1]
        solid, side = solid[:, :, 1:] & solid[:, :, :-1], side + 1
    return side


@kernel
def best_rectangle(gains: Float32Array, best: float, box: Int64Array, above: Float32Array) -> float:
    """The largest sum over a rectangle, if that beats `best`. `box` gets its rows and columns.

    For each top row, Kadane's scan from left to right runs for eight bottom rows at once. `above`
    is room for the sums down each column, as [column, row // 8, row % 8], and for one more column.
    """
    size, possible = len(gains), np.float32(0)
    sums, lanes = above.reshape(size + 1, size), as_lanes(above)
    for j in range(size):
        total = inked = np.float32(0)
        for i in range(size):
            sums[j, i] = total = total + gains[i, j]
            inked += max(gains[i, j], np.float32(0))
        possible += inked
    top, bottom, zero = -1, -1, spread(0)
    for first in range(size if possible > best else 0):
        for block in range(first // WIDTH, size // WIDTH):
            runs = peaks = zero
            for j in range(size):
                runs = larger(runs + (lanes[j, block] - (sums[j, first] - gains[first, j])), zero)
                peaks = larger(peaks, runs)
            lanes[size, block] = peaks
        for last in range(first, size):
            if sums[size, last] > best:
                best, top, bottom = sums[size, last], first, last
    run, peak, left = 0.0, 0.0, 0
    for j in range(size if top >= 0 else 0):
        run += sums[j, bottom] - sums[j, top] + gains[top, j]
        if run <= 0:
            run, left = 0.0, j + 1
        elif run > peak:
            peak, box[0], box[1], box[2], box[3] = run, top, bottom + 1, left, j + 1
    return best


@kernel
def _cover_noise(
    canvases: Float32Array, rough: ByteArray, noisy: Int64Array, covers: BoolArray
) -> None:
    """Windows overshoot, and the pixels just outside a patch say most about what is under it.

    So the cover is the rectangles whose shades are more like the windows' than like writing.
    """
    gains, odds = np.empty((CANVAS, CANVAS), np.float32), np.empty(3)
    box, above = np.empty(4, np.int64), np.empty((CANVAS + 1, CANVAS // WIDTH, WIDTH), np.float32)
    for n in noisy:
        canvas, windows, cover = canvases[n], rough[n], covers[n]
        odds[0] = odds[1] = odds[2] = 0.0
        for i in range(CANVAS):
            for j in range(CANVAS):
                if windows[i, j]:
                    odds[(canvas[i, j] > 0.03) + (canvas[i, j] > 0.97)] += float(windows[i, j]) ** 3
                    cover[i, j] = False
        total = odds[0] + odds[1] + odds[2]
        for shade in range(3):
            odds[shade] = math.log((odds[shade] / total + 0.01) / _USUAL_SHADES[shade])
        for i in range(CANVAS):
            for j in range(CANVAS):
                own = odds[(canvas[i, j] > 0.03) + (canvas[i, j] > 0.97)]
                gains[i, j] = own if windows[i, j] else _SMOOTH
        while best_rectangle(gains, NOISE_PRICE, box, above) > NOISE_PRICE:
            for i in range(box[0], box[1]):
                for j in range(box[2], box[3]):
                    cover[i, j], gains[i, j] = True, _SMOOTH


@inline
def _mean(sums: Float32Array, cue: int, i: int, j: int, side: int) -> float:
    top, left, bottom, right = np.uint64(i), np.uint64(j), np.uint64(i + side), np.uint64(j + side)
    total = sums[bottom, right, cue] - sums[top, right, cue] - sums[bottom, left, cue]
    return float(total + sums[top, left, cue]) * (1 / (side * side))


@kernel
def _mark(
    canvases: Float32Array, blot: int, sums: Float32Array, covers: BoolArray, rough: ByteArray
) -> None:
    """Covers the flat windows, and counts for each pixel the rough ones that it is in."""
    lanes = as_lanes(sums)
    for n in range(len(canvases)):
        canvas = canvases[n]
        for i in range(CANVAS):
            for j in range(CANVAS):
                value, up, left = canvas[i, j], canvas[max(i - 1, 0), j], canvas[i, max(j - 1, 0)]
                sums[i + 1, j + 1, _PAPER] = value < 0.03
                sums[i + 1, j + 1, _GREY] = (value > 0.12) & (value <= 0.8)
                sums[i + 1, j + 1, _INK] = value > 0.8
                corner = canvas[max(i - 1, 0), max(j - 1, 0)]
                sums[i + 1, j + 1, _TWIST] = abs(value - up - left + corner)
                sums[i + 1, j + 1, _SLOPE] = abs(value - up) + abs(value - left)
        for i in range(CANVAS):
            run = spread(0)
            for j in range(CANVAS):
                run += lanes[i + 1, j + 1]
                lanes[i + 1, j + 1] = run + lanes[i, j + 1]
        for i in range(CANVAS - GREY_WINDOW + 1):
            for j in range(CANVAS - GREY_WINDOW + 1):
                room, side = CANVAS - max(i, j), 0
                greys = _mean(sums, _GREY, i, j, GREY_WINDOW)
                if greys > 0.99 and _mean(sums, _SLOPE, i + 1, j + 1, GREY_WINDOW - 1) < 0.12:
                    side = GREY_WINDOW
                # Noise that was shrunk with its image is neither flat nor as rough as it was.
                if (
                    greys > 0.75
                    and room >= MOTTLE_WINDOW
                    and _mean(sums, _GREY, i, j, MOTTLE_WINDOW) > 0.85
                    and 0.08 < _mean(sums, _TWIST, i + 1, j + 1, MOTTLE_WINDOW - 1) < 0.3
                    and _mean(sums, _PAPER, i, j, MOTTLE_WINDOW) < 0.01
                ):
                    side = MOTTLE_WINDOW
                if greys < 0.01 and room >= blot and _mean(sums, _INK, i, j, blot) > 0.999:
                    side = blot
                for row in range(i, i + side):
                    for column in range(j, j + side):
                        covers[n, row, column] = True
                if room < NOISE_WINDOW:
                    continue
                excess = _mean(sums, _TWIST, i + 1, j + 1, NOISE_WINDOW - 1) - 0.29
                if excess > 0 and excess > 0.7 * min(_mean(sums, _PAPER, i, j, NOISE_WINDOW), 0.35):
                    for row in range(NOISE_WINDOW):
                        for column in range(NOISE_WINDOW):
                            rough[n, i + row, j + column] += 1
