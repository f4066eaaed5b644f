"""Covers, which hide a glyph: patches of noise, of grey, or of ink thicker than any stroke."""

import math

import numpy as np

from gramline.core.arrays import BoolArray, ByteArray, Float32Array, Int64Array
from gramline.kernels import inline, kernel
from gramline.kernels.simd import WIDTH, as_lanes, larger, spread
from gramline.models.glyphs.poses import CANVAS

# The sides of the squares that are tested for each kind of cover.
NOISE_SIDE, MOTTLE_SIDE, GREY_SIDE = 7, 6, 5
THINNEST_BLOT = 7  # Bold strokes reach six pixels.
NOISE_PRICE = 25.0  # Nats of evidence that a rectangle of noise needs.
_SMOOTH = -3.0  # The evidence of a pixel that is in no rough square.
_BLANK, _FAINT, _DARK, _FULL = 0.03, 0.12, 0.8, 0.97  # Amounts of ink that separate the shades.
_USUAL_SHADES = (0.55, 0.25, 0.2)  # Shares of blank, middling and full pixels around writing.
_FLAT_SLOPE = 0.12  # The most that the mean slope of a grey cover can be.
_MOTTLE_TWIST, _NOISE_TWIST = 0.08, 0.29  # The least mean twist of each.
_MOST_MOTTLE_TWIST = 0.3
_NONE, _ALL, _SOLID = 0.01, 0.99, 0.999  # Shares of a square's pixels, with room for rounding.
_MOTTLE_CORNER_GREYS, _MOTTLE_GREYS = 0.75, 0.85  # The least grey of its first rows, and of all.
# Thin strokes twist too, so noise needs this much more twist for its share of paper, up to a share.
_PAPER_TWIST, _MOST_PAPER = 0.7, 0.35
_LEAST_SHADE_SHARE = 0.01  # Added to each shade's share in noise.
# What is summed over squares: three shades, the mixed second difference, and the first ones.
_PAPER, _GREY, _INK, _TWIST, _SLOPE = range(5)


def find_covers(canvases: Float32Array, blot: int) -> BoolArray:
    """The union of the squares that cannot be writing. A square of ink needs the side `blot`."""
    covers, rough = np.zeros(canvases.shape, np.bool_), np.zeros(canvases.shape, np.uint8)
    sums = np.zeros((CANVAS + 1, CANVAS + 1, WIDTH), np.float32)
    _test_squares(canvases, blot, sums, covers, rough)
    if noisy := np.flatnonzero(rough.any(axis=(1, 2))).tolist():
        _cover_noise(canvases, rough, np.array(noisy), covers)
    return covers


def thickness(canvases: Float32Array) -> int:
    """The side of the largest square of ink that one canvas in twenty has."""
    solid, side = canvases > _DARK, 0
    while solid.any(axis=(1, 2)).mean() > 0.05:
        solid = solid[:, 1:] & solid[:, :-1]
        solid, side = solid[:, :, 1:] & solid[:, :, :-1], side + 1
    return side


@kernel
def best_rectangle(gains: Float32Array, best: float, box: Int64Array, above: Float32Array) -> float:
    """The largest sum over a rectangle, if that beats `best`. `box` gets its rows and columns.

    For each top row, Kadane's scan from left to right runs for eight bottom rows at once. `above`
    is scratch for the sums down each column, as [column, row // 8, row % 8], and one more column.
    """
    size, possible = len(gains), np.float32(0)
    sums, lanes = above.reshape(size + 1, size), as_lanes(above)
    for j in range(size):
        total = positive = np.float32(0)
        for i in range(size):
            sums[j, i] = total = total + gains[i, j]
            positive += max(gains[i, j], np.float32(0))
        possible += positive
    if possible <= best:
        return best
    top, bottom, zero = -1, -1, spread(0)
    for first in range(size):
        for block in range(first // WIDTH, size // WIDTH):
            totals = peaks = zero
            for j in range(size):
                columns = lanes[j, block] - (sums[j, first] - gains[first, j])
                totals = larger(totals + columns, zero)
                peaks = larger(peaks, totals)
            lanes[size, block] = peaks
        for last in range(first, size):
            if sums[size, last] > best:
                best, top, bottom = sums[size, last], first, last
    if top < 0:
        return best
    stretch, peak, left = 0.0, 0.0, 0
    for j in range(size):
        stretch += sums[j, bottom] - sums[j, top] + gains[top, j]
        if stretch <= 0:
            stretch, left = 0.0, j + 1
        elif stretch > peak:
            peak, box[0], box[1], box[2], box[3] = stretch, top, bottom + 1, left, j + 1
    return best


@kernel
def _cover_noise(
    canvases: Float32Array, rough: ByteArray, noisy: Int64Array, covers: BoolArray
) -> None:
    """Covers the rectangles whose shades are more like those of the rough squares than of writing.

    The squares themselves overshoot, and would hide the pixels that say most of what is covered.
    """
    gains, odds = np.empty((CANVAS, CANVAS), np.float32), np.empty(3)
    box, above = np.empty(4, np.int64), np.empty((CANVAS + 1, CANVAS // WIDTH, WIDTH), np.float32)
    for n in noisy:
        canvas, squares, cover = canvases[n], rough[n], covers[n]
        odds[0] = odds[1] = odds[2] = 0.0
        for i in range(CANVAS):
            for j in range(CANVAS):
                if squares[i, j]:
                    shade = (canvas[i, j] > _BLANK) + (canvas[i, j] > _FULL)
                    odds[shade] += float(squares[i, j]) ** 3
                    cover[i, j] = False
        total = odds[0] + odds[1] + odds[2]
        for shade in range(3):
            odds[shade] = math.log(
                (odds[shade] / total + _LEAST_SHADE_SHARE) / _USUAL_SHADES[shade]
            )
        for i in range(CANVAS):
            for j in range(CANVAS):
                shade = (canvas[i, j] > _BLANK) + (canvas[i, j] > _FULL)
                gains[i, j] = odds[shade] if squares[i, j] else _SMOOTH
        while best_rectangle(gains, NOISE_PRICE, box, above) > NOISE_PRICE:
            for i in range(box[0], box[1]):
                for j in range(box[2], box[3]):
                    cover[i, j], gains[i, j] = True, _SMOOTH


@inline
def _mean(sums: Float32Array, cue: int, i: int, j: int, side: int) -> float:
    top, left, bottom, right = np.uint64(i), np.uint64(j), np.uint64(i + side), np.uint64(j + side)
    total = sums[bottom, right, cue] - sums[top, right, cue] - sums[bottom, left, cue]
    return float(total + sums[top, left, cue]) * (1 / (side * side))


@inline
def _is_mottle(sums: Float32Array, i: int, j: int) -> bool:
    """Mottle is noise that was shrunk with its image, and so is neither flat nor rough."""
    return (
        _mean(sums, _GREY, i, j, MOTTLE_SIDE) > _MOTTLE_GREYS
        and _MOTTLE_TWIST < _mean(sums, _TWIST, i + 1, j + 1, MOTTLE_SIDE - 1) < _MOST_MOTTLE_TWIST
        and _mean(sums, _PAPER, i, j, MOTTLE_SIDE) < _NONE
    )


@inline
def _is_rough(sums: Float32Array, i: int, j: int) -> bool:
    excess = _mean(sums, _TWIST, i + 1, j + 1, NOISE_SIDE - 1) - _NOISE_TWIST
    if excess <= 0:
        return False
    return excess > _PAPER_TWIST * min(_mean(sums, _PAPER, i, j, NOISE_SIDE), _MOST_PAPER)


@kernel
def _test_squares(
    canvases: Float32Array, blot: int, sums: Float32Array, covers: BoolArray, rough: ByteArray
) -> None:
    """Covers the flat squares, and counts for each pixel the rough squares that it is in."""
    lanes = as_lanes(sums)
    for n in range(len(canvases)):
        canvas = canvases[n]
        for i in range(CANVAS):
            for j in range(CANVAS):
                value, up, left = canvas[i, j], canvas[max(i - 1, 0), j], canvas[i, max(j - 1, 0)]
                sums[i + 1, j + 1, _PAPER] = value < _BLANK
                sums[i + 1, j + 1, _GREY] = (value > _FAINT) & (value <= _DARK)
                sums[i + 1, j + 1, _INK] = value > _DARK
                corner = canvas[max(i - 1, 0), max(j - 1, 0)]
                sums[i + 1, j + 1, _TWIST] = abs(value - up - left + corner)
                sums[i + 1, j + 1, _SLOPE] = abs(value - up) + abs(value - left)
        for i in range(CANVAS):  # Makes them summed-area tables.
            row_sums = spread(0)
            for j in range(CANVAS):
                row_sums += lanes[i + 1, j + 1]
                lanes[i + 1, j + 1] = row_sums + lanes[i, j + 1]
        for i in range(CANVAS - GREY_SIDE + 1):
            for j in range(CANVAS - GREY_SIDE + 1):
                to_border, side = CANVAS - max(i, j), 0
                greys = _mean(sums, _GREY, i, j, GREY_SIDE)
                if greys > _ALL and _mean(sums, _SLOPE, i + 1, j + 1, GREY_SIDE - 1) < _FLAT_SLOPE:
                    side = GREY_SIDE
                may_be_mottle = greys > _MOTTLE_CORNER_GREYS and to_border >= MOTTLE_SIDE
                if may_be_mottle and _is_mottle(sums, i, j):
                    side = MOTTLE_SIDE
                if greys < _NONE and to_border >= blot and _mean(sums, _INK, i, j, blot) > _SOLID:
                    side = blot
                for row in range(i, i + side):
                    for column in range(j, j + side):
                        covers[n, row, column] = True
                if to_border >= NOISE_SIDE and _is_rough(sums, i, j):
                    for row in range(NOISE_SIDE):
                        for column in range(NOISE_SIDE):
                            rough[n, i + row, j + column] += 1
