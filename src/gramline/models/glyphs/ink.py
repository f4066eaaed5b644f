"""From the brightness of images of any size and polarity to ink, which is 0 on paper and 1 in full.

A sheet is one reading of an image. Sheets lie end to end in one array, so that a kernel takes many.
"""

import math
from typing import NamedTuple

import numpy as np

from gramline.core.arrays import Array, BoolArray, Float32Array, Int32Array, Int64Array, offsets_of
from gramline.kernels import kernel, vector_kernel
from gramline.models.glyphs.poses import CANVAS

_LEVELS = 256


class Sheets(NamedTuple):
    ink: Float32Array
    layout: Int64Array  # Each sheet's start, height and width.
    owners: Int64Array  # The number of its image.
    dark: BoolArray  # Whether its ink was darker than its paper.

    def bounds(self) -> Int64Array:
        """The top, bottom, left and right of each sheet's marks. It rubs out the least specks."""
        bounds = np.empty((len(self.layout), 4), np.int64)
        parts, queue, ends = np.empty((3, len(self.ink) + 1), np.int32)
        _find_marks(self.ink, self.layout, parts, queue, ends, bounds)
        return bounds

    def cut(self, chosen: Int64Array, squares: Int64Array) -> Float32Array:
        """Each square, given by its top, left and side, as a canvas."""
        canvases = np.empty((len(chosen), CANVAS, CANVAS), np.float32)
        _cut(self.ink, self.layout[chosen], squares, canvases)
        return canvases


def sheets_of(images: list[Array]) -> Sheets:
    """None for a blank image, and two for one cropped so closely that either shade may be paper."""
    shapes = np.array([own.shape for own in images], np.int64).reshape(-1, 2)
    starts = offsets_of(shapes.prod(axis=1))
    pixels = np.concatenate([np.zeros(0), *images], axis=None, dtype=np.float32)
    ink = np.empty(2 * len(pixels), np.float32)
    layout, found = np.c_[starts[:-1], shapes], np.zeros((len(images), 2), np.int64)
    _separate(pixels, layout, ink, found)
    owners, second = np.nonzero(found)
    layout = layout[owners]
    layout[:, 0] += second * len(pixels)
    return Sheets(ink, layout, owners, found[owners, second] < 0)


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
    pixels: Float32Array, layout: Int64Array, ink: Float32Array, found: Int64Array
) -> None:
    """The border's median is paper. `found` gets the sign of ink less paper, for each sheet."""
    counts, shades = np.empty(_LEVELS, np.int64), np.empty(_LEVELS, np.float32)
    for n in range(len(layout)):
        image, start = _sheet(pixels, layout[n]), layout[n, 0]
        height, width = image.shape
        flat, border = image.reshape(-1), np.empty(2 * (height + width), np.float32)
        darkest, lightest = _extremes(flat)
        if lightest - darkest < 1e-20:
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
        paper, jumps, jump = shades[level], 0, np.float32(0.03) * (lightest - darkest)
        for p in range(flat.size - 1):
            jumps += abs(flat[p + 1] - flat[p]) > jump
        noisy = width > 1 and 2 * jumps >= flat.size
        if noisy:
            deviation = max(0.7, min(height, width) / 80)
            turned = np.empty((width, height), np.float32)
            _filter(image, 0.0, 1.0, deviation, turned)
            _filter(turned, 0.0, 1.0, deviation, image)
            darkest, lightest = _extremes(flat)
        full = darkest if paper - darkest > lightest - paper else lightest
        if abs(full - paper) < 1e-20:
            continue
        rim = inked = 0
        for value in border:
            rim += abs(value - paper) > abs(value - full)
        for p in range(flat.size):
            inked += abs(flat[p] - paper) > abs(flat[p] - full)
        # The extreme of a noisy image overstates its ink, and its paper is not blank.
        floor, span = (
            (np.float32(0.2), np.float32(0.65)) if noisy else (np.float32(0), np.float32(1))
        )
        for second in range(1 + (rim > 0.04 * border.size and inked > 0.33 * flat.size)):
            found[n, second], amounts = (
                1 if full > paper else -1,
                ink[start + second * len(pixels) :],
            )
            for p in range(flat.size):
                amount = ((flat[p] - paper) / (full - paper) - floor) / span
                amounts[p] = min(max(amount, np.float32(0)), np.float32(1))
            paper, full = full, paper


@kernel
def _find_marks(
    ink: Float32Array,
    layout: Int64Array,
    parts: Int32Array,
    queue: Int32Array,
    ends: Int32Array,
    bounds: Int64Array,
) -> None:
    """Marks far smaller than the largest do not count. `queue` lists the pixels mark by mark."""
    for n in range(len(layout)):
        height, width = layout[n, 1], layout[n, 2]
        flat = _sheet(ink, layout[n]).reshape(-1)
        for p in range(flat.size):
            parts[p] = flat[p] > 0.25
        count = largest = tiny = filled = ends[0] = 0
        for seed in range(flat.size):
            if not parts[seed]:
                continue
            queue[filled], parts[seed], done, filled = seed, 0, filled, filled + 1
            while done < filled:
                i, j = queue[done] // width, queue[done] % width
                for row in range(max(i - 1, 0), min(i + 2, height)):
                    for p in range(row * width + max(j - 1, 0), row * width + min(j + 2, width)):
                        queue[filled] = p
                        filled, parts[p] = filled + parts[p], 0
                done += 1
            size, count = filled - ends[count], count + 1
            ends[count], largest, tiny = filled, max(largest, size), tiny + (size <= 2)
        speck = 0.025 * largest
        if count >= 8 and 2 * tiny > count:  # Salt and pepper, which falls in clumps too.
            speck = max(speck, min(12, 0.3 * largest))
        top, bottom, left, right = height, 0, width, 0
        for mark in range(count):
            size = ends[mark + 1] - ends[mark]
            for p in queue[ends[mark] : ends[mark + 1]]:
                if size < speck:
                    flat[p] = 0
                elif size > max(speck, 0.06 * largest):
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
        turned, flat = np.empty((sheet.shape[1], CANVAS), np.float32), canvas.reshape(-1)
        _filter(sheet, float(top), side / CANVAS, 0.0, turned)
        _filter(turned, float(left), side / CANVAS, 0.0, canvas)
        peak = min(max(_extremes(flat)[1], 1e-12), 1)  # Shrinking makes thin strokes faint.
        for p in range(flat.size):
            flat[p] = min(max(flat[p] / peak, 0), 1)


@vector_kernel
def _filter(
    source: Float32Array, first: float, step: float, deviation: float, turned: Float32Array
) -> None:
    """Resamples the rows from `first` on, `step` apart, and makes them the columns of `turned`.

    With a deviation this is a Gaussian blur. Without, it is Keys's cubic, with paper all around.
    """
    mixed, scale = np.empty(len(turned), np.float32), deviation or max(step, 1.0)
    reach = scale * (4 if deviation else 2)
    for k in range(turned.shape[1]):
        centre, total = first + (k + 0.5) * step - 0.5, 0.0
        for j in range(mixed.size):
            mixed[j] = 0
        for i in range(math.ceil(centre - reach), math.floor(centre + reach) + 1):
            x, inside = abs(i - centre) / scale, 0 <= i < len(source)
            weight = (1.5 * x - 2.5) * x * x + 1 if x < 1 else ((2.5 - 0.5 * x) * x - 4) * x + 2
            if deviation:
                weight = inside * math.exp(-x * x / 2)
            total += weight
            for j in range(mixed.size if inside else 0):
                mixed[j] += np.float32(weight) * source[i, j]
        for j in range(mixed.size):
            turned[j, k] = mixed[j] / total
