"""From the brightness of images of any size and polarity to ink, which is 0 on paper and 1 in full.

A sheet is the ink of one image. Sheets lie end to end in one array, so that a kernel takes many.
A blob is a set of inked pixels that touch.
"""

import math
from typing import NamedTuple

import numpy as np

from gramline.core.arrays import Array, BoolArray, Float32Array, Int32Array, Int64Array, offsets_of
from gramline.kernels import kernel, vector_kernel
from gramline.models.glyphs.poses import CANVAS

INKED = 0.25  # The least ink of a pixel that belongs to a blob.
_LEVELS = 256  # Bins of brightness, to find a median.
_NO_CONTRAST = 1e-20
_JUMP = 0.03  # An image is noisy if half of its pixels differ from the next by this share.
_LEAST_BLUR, _PIXELS_PER_BLUR = 0.7, 80  # Noise is blurred by this deviation, or by side / this.
# The extreme of a noisy image overstates its ink, and its paper is not blank.
_NOISY_FLOOR, _NOISY_SPAN = 0.2, 0.65
_CLOSE_BORDER, _CLOSE_AREA = 0.04, 0.33  # The shares of each that are ink in a close crop.
_SPECK, _MINOR = 0.025, 0.06  # Blobs below these shares of the largest are erased, or not framed.
# An image has salt-and-pepper noise if it has this many blobs, and most are of up to these pixels.
_LEAST_GRAINS, _GRAIN_PIXELS = 8, 2
_CLUMP_PIXELS, _CLUMP = 12, 0.3  # Such noise forms clumps, below this size and this share.


class Sheets(NamedTuple):
    ink: Float32Array
    layout: Int64Array  # Each sheet's start, height and width.
    owners: Int64Array  # The number of its image.
    dark: BoolArray  # Whether its ink was darker than its paper.

    def bounds(self) -> Int64Array:
        """The top, bottom, left and right of each sheet's main blobs. It also erases specks."""
        bounds = np.empty((len(self.layout), 4), np.int64)
        _bound_blobs(self.ink, self.layout, np.empty((3, len(self.ink) + 1), np.int32), bounds)
        return bounds

    def cut(self, chosen: Int64Array, squares: Int64Array) -> Float32Array:
        """Each square, given by its top, left and side, as a canvas."""
        canvases = np.empty((len(chosen), CANVAS, CANVAS), np.float32)
        _cut(self.ink, self.layout[chosen], squares, canvases)
        return canvases


def sheets_of(images: list[Array]) -> Sheets:
    """A blank image has no sheet. One cropped so closely that either shade may be paper has two."""
    shapes = np.array([image.shape for image in images], np.int64).reshape(-1, 2)
    starts = offsets_of(shapes.prod(axis=1))
    pixels = np.concatenate([np.zeros(0), *images], axis=None, dtype=np.float32)
    ink = np.empty(2 * len(pixels), np.float32)
    layout, signs = np.c_[starts[:-1], shapes], np.zeros((len(images), 2), np.int64)
    _separate(pixels, layout, ink, signs)
    owners, second = np.nonzero(signs)
    layout = layout[owners]
    layout[:, 0] += second * len(pixels)
    return Sheets(ink, layout, owners, dark=signs[owners, second] < 0)


@kernel
def _sheet(values: Float32Array, place: Int64Array) -> Float32Array:
    return values[place[0] : place[0] + place[1] * place[2]].reshape(place[1], place[2])


@vector_kernel
def _extremes(values: Float32Array) -> tuple[float, float]:
    low = high = values[0]
    for value in values:
        low, high = min(low, value), max(high, value)
    return low, high


@vector_kernel
def _separate(
    pixels: Float32Array, layout: Int64Array, ink: Float32Array, signs: Int64Array
) -> None:
    """Paper is the border's median shade. `signs` gets the sign of ink - paper, for each sheet."""
    counts, shades = np.empty(_LEVELS, np.int64), np.empty(_LEVELS, np.float32)
    for n in range(len(layout)):
        image, start = _sheet(pixels, layout[n]), layout[n, 0]
        height, width = image.shape
        flat, border = image.reshape(-1), np.empty(2 * (height + width), np.float32)
        darkest, lightest = _extremes(flat)
        if lightest - darkest < _NO_CONTRAST:
            continue
        for i in range(height):
            border[2 * i], border[2 * i + 1] = image[i, 0], image[i, width - 1]
        for j in range(width):
            border[-1 - 2 * j], border[-2 - 2 * j] = image[0, j], image[height - 1, j]
        for level in range(_LEVELS):
            counts[level] = 0
        for value in border:
            level = int((value - darkest) / (lightest - darkest) * (_LEVELS - 0.5))
            counts[level], shades[level] = counts[level] + 1, value
        level, below = 0, counts[0]
        while 2 * below <= border.size:
            level, below = level + 1, below + counts[level + 1]
        paper, jumps, jump = shades[level], 0, np.float32(_JUMP) * (lightest - darkest)
        for p in range(flat.size - 1):
            jumps += abs(flat[p + 1] - flat[p]) > jump
        noisy = width > 1 and 2 * jumps >= flat.size
        if noisy:
            deviation = max(_LEAST_BLUR, min(height, width) / _PIXELS_PER_BLUR)
            transposed = np.empty((width, height), np.float32)
            _filter(image, 0.0, 1.0, deviation, transposed)
            _filter(transposed, 0.0, 1.0, deviation, image)
            darkest, lightest = _extremes(flat)
        full = darkest if paper - darkest > lightest - paper else lightest
        if abs(full - paper) < _NO_CONTRAST:
            continue
        border_ink = all_ink = 0
        for value in border:
            border_ink += abs(value - paper) > abs(value - full)
        for p in range(flat.size):
            all_ink += abs(flat[p] - paper) > abs(flat[p] - full)
        close_crop = border_ink > _CLOSE_BORDER * border.size and all_ink > _CLOSE_AREA * flat.size
        floor = np.float32(_NOISY_FLOOR if noisy else 0.0)
        span = np.float32(_NOISY_SPAN if noisy else 1.0)
        for second in range(2 if close_crop else 1):
            signs[n, second] = 1 if full > paper else -1
            amounts = ink[start + second * len(pixels) :]
            for p in range(flat.size):
                amount = ((flat[p] - paper) / (full - paper) - floor) / span
                amounts[p] = min(max(amount, np.float32(0)), np.float32(1))
            paper, full = full, paper


@kernel
def _bound_blobs(
    ink: Float32Array, layout: Int64Array, scratch: Int32Array, bounds: Int64Array
) -> None:
    """A flood fill lists the pixels in `queue`, blob by blob. `ends` has where each ends."""
    unvisited, queue, ends = scratch[0], scratch[1], scratch[2]
    for n in range(len(layout)):
        height, width = layout[n, 1], layout[n, 2]
        flat = _sheet(ink, layout[n]).reshape(-1)
        for p in range(flat.size):
            unvisited[p] = flat[p] > INKED
        count = largest = grains = queued = ends[0] = 0
        for seed in range(flat.size):
            if not unvisited[seed]:
                continue
            queue[queued], unvisited[seed] = seed, 0
            done, queued = queued, queued + 1
            while done < queued:
                i, j = queue[done] // width, queue[done] % width
                for row in range(max(i - 1, 0), min(i + 2, height)):
                    for p in range(row * width + max(j - 1, 0), row * width + min(j + 2, width)):
                        queue[queued] = p
                        queued, unvisited[p] = queued + unvisited[p], 0
                done += 1
            size, count = queued - ends[count], count + 1
            ends[count], largest = queued, max(largest, size)
            grains += size <= _GRAIN_PIXELS
        speck = _SPECK * largest
        if count >= _LEAST_GRAINS and 2 * grains > count:
            speck = max(speck, min(_CLUMP_PIXELS, _CLUMP * largest))
        top, bottom, left, right = height, 0, width, 0
        for blob in range(count):
            size = ends[blob + 1] - ends[blob]
            for p in queue[ends[blob] : ends[blob + 1]]:
                if size < speck:
                    flat[p] = 0
                elif size > max(speck, _MINOR * largest):
                    top, bottom = min(top, p // width), max(bottom, p // width + 1)
                    left, right = min(left, p % width), max(right, p % width + 1)
        bounds[n, 0], bounds[n, 1], bounds[n, 2], bounds[n, 3] = top, bottom, left, right


@vector_kernel
def _cut(
    ink: Float32Array, layout: Int64Array, squares: Int64Array, canvases: Float32Array
) -> None:
    for n in range(len(layout)):
        sheet, canvas = _sheet(ink, layout[n]), canvases[n]
        top, left, side = squares[n, 0], squares[n, 1], squares[n, 2]
        if side == CANVAS:
            for i in range(CANVAS):
                for j in range(CANVAS):
                    inside = 0 <= top + i < len(sheet) and 0 <= left + j < sheet.shape[1]
                    canvas[i, j] = sheet[top + i, left + j] if inside else 0
            continue
        transposed, flat = np.empty((sheet.shape[1], CANVAS), np.float32), canvas.reshape(-1)
        _filter(sheet, float(top), side / CANVAS, 0.0, transposed)
        _filter(transposed, float(left), side / CANVAS, 0.0, canvas)
        peak = min(max(_extremes(flat)[1], 1e-12), 1)  # Shrinking makes thin strokes faint.
        for p in range(flat.size):
            flat[p] = min(max(flat[p] / peak, 0), 1)


@vector_kernel
def _filter(
    source: Float32Array, first: float, step: float, deviation: float, transposed: Float32Array
) -> None:
    """Resamples the rows from `first` on, `step` apart, as the columns of `transposed`.

    With a deviation this is a Gaussian blur. Without, it is Keys's cubic, with paper all around.
    """
    mixed, scale = np.empty(len(transposed), np.float32), deviation or max(step, 1.0)
    radius = scale * (4 if deviation else 2)
    for k in range(transposed.shape[1]):
        centre, total = first + (k + 0.5) * step - 0.5, 0.0
        for j in range(mixed.size):
            mixed[j] = 0
        for i in range(math.ceil(centre - radius), math.floor(centre + radius) + 1):
            x, inside = abs(i - centre) / scale, 0 <= i < len(source)
            weight = (1.5 * x - 2.5) * x * x + 1 if x < 1 else ((2.5 - 0.5 * x) * x - 4) * x + 2
            if deviation:
                weight = inside * math.exp(-x * x / 2)
            total += weight
            for j in range(mixed.size if inside else 0):
                mixed[j] += np.float32(weight) * source[i, j]
        for j in range(mixed.size):
            transposed[j, k] = mixed[j] / total
