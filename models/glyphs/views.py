"""From an image file of any size and polarity to a canvas: 0 is paper, and 1 is ink."""

import io
import warnings
from typing import NamedTuple

import numpy as np

from gramline.core.arrays import Array, BoolArray, Float32Array, Float64Array
from gramline.models.glyphs.covers import find_cover
from gramline.models.glyphs.poses import CANVAS, GLYPH, POSE, resample, upright

LARGEST_SIDE = 768  # Larger images are shrunk on reading.
SPAN = 23  # The ink of a large image is brought to this many pixels of the canvas.
SMALL_SPANS = (0.4, 28)  # A small image keeps its scale from this share of it, up to these pixels.
SHOWN_SPAN = 17  # The least that what shows beside a cover should span.
FORMATS = ("PNG", "JPEG", "GIF", "BMP", "TIFF", "WEBP", "PPM")


class View(NamedTuple):
    canvas: Float32Array
    cover: BoolArray
    frame: Float64Array  # The image's centre (x, y) and longer side, in canvas pixels.
    dark: bool  # Whether the ink was darker than the paper.


class Box(NamedTuple):
    x: float  # Of the centre.
    y: float
    span: float

    @classmethod
    def around(cls, mask: BoolArray) -> "Box":
        rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
        top, bottom, left, right = rows[0], rows[-1] + 1, columns[0], columns[-1] + 1
        return cls((left + right) / 2, (top + bottom) / 2, max(bottom - top, right - left))


def decode(content: bytes) -> Float32Array | None:
    """Brightness, or None if the bytes are not an image. What is transparent is paper."""
    from PIL import Image, ImageOps

    try:
        with warnings.catch_warnings(action="ignore"):
            image: Image.Image = Image.open(io.BytesIO(content), formats=FORMATS)
            if "exif" in image.info:
                image = ImageOps.exif_transpose(image)
            image = image.convert("LA" if image.has_transparency_data else "F")
    except Exception:  # Pillow's decoders raise many types.
        return None
    if max(image.size) > LARGEST_SIDE:
        image = image.reduce(-(-max(image.size) // LARGEST_SIDE))
    pixels = np.asarray(image, np.float32)
    if pixels.ndim == 3:
        grey, opacity = pixels[:, :, 0], pixels[:, :, 1] / 255
        paper = 255 * ((grey * opacity).sum() < 128 * opacity.sum())
        pixels = (grey * opacity + paper * (1 - opacity)).astype(np.float32)
    return pixels if np.isfinite(pixels).all() else None


def views_of(pixels: Float32Array, blot: int | None) -> list[View]:
    """None for a blank image, and two for one cropped so closely that either shade may be paper.

    `blot` is the thickness from which ink is a cover. With None, nothing is a cover.
    """
    border = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
    noise = _median(np.abs(pixels[:, 1:] - pixels[:, :-1])) if pixels.shape[1] > 1 else 0.0
    noisy = noise > 0.03 * (pixels.max() - pixels.min())
    calm = _blurred(pixels, max(0.7, min(pixels.shape) / 80)) if noisy else pixels
    paper, darkest, lightest = _median(border), float(calm.min()), float(calm.max())
    ink = darkest if paper - darkest > lightest - paper else lightest
    if ink == paper:
        return []
    inked = np.abs(border - paper) > np.abs(border - ink)
    shades = [(paper, ink)]
    if inked.mean() > 0.04 and np.mean(np.abs(calm - paper) > np.abs(calm - ink)) > 0.33:
        shades.append((ink, paper))
    views = []
    for blank, full in shades:
        amount = (calm - blank) / (full - blank)
        if noisy:  # The extreme of a noisy image overstates its ink, and its paper is not blank.
            amount = (amount - 0.2) / 0.65
        views.append(_framed(np.clip(amount, 0, 1), blot, full < blank))
    return views


def _median(values: Array) -> float:
    return float(np.partition(values, values.size // 2, axis=None)[values.size // 2])


def _blurred(pixels: Float32Array, deviation: float) -> Float32Array:
    from scipy.ndimage import gaussian_filter

    return np.asarray(gaussian_filter(pixels, deviation))


def _framed(ink: Float32Array, blot: int | None, dark: bool) -> View:
    marks = _without_specks(ink)
    box = Box.around(marks)
    side = round(box.span * CANVAS / SPAN)
    # In a small image, little ink is more often a part of a glyph, and much is a glyph struck out.
    if GLYPH <= max(ink.shape) <= CANVAS and box.span >= SMALL_SPANS[0] * max(ink.shape):
        side = max(CANVAS, round(box.span * CANVAS / SMALL_SPANS[1]))
    view = _cut(ink, box, side, blot, dark)
    if side > CANVAS and view.cover.any() and (shown := (view.canvas > 0.5) & ~view.cover).any():
        # A large cover has made the glyph small, so frame what shows of the glyph.
        inner, ratio = Box.around(shown), side / CANVAS
        if 4 < inner.span < SHOWN_SPAN - 1:
            x, y = box.x + ratio * (inner.x - CANVAS / 2), box.y + ratio * (inner.y - CANVAS / 2)
            side = round(side * inner.span / SHOWN_SPAN)
            wide, view = view, _cut(ink, Box(x, y, 0), side, blot, dark)
            # Too little of the cover may be left in view for it to be found again.
            zoom, carried = wide.frame[2] / view.frame[2], np.empty_like(view.canvas)
            pose = upright(zoom) + np.pad(wide.frame[:2] - zoom * view.frame[:2], (0, POSE - 2))
            resample(wide.cover.astype(np.float32), pose, carried)
            view.cover[carried > 0.5] = True
    return view


def _without_specks(ink: Float32Array) -> BoolArray:
    """The pixels of all marks but those far smaller than the largest. The least are rubbed out."""
    from scipy.ndimage import label

    parts, count = label(ink > 0.25, np.ones((3, 3)))
    if count == 1:
        return np.asarray(parts > 0)
    sizes = np.bincount(parts.ravel())
    sizes[0] = 0
    speck = 0.025 * sizes.max()
    if count >= 8 and _median(sizes[1:]) <= 2:  # Salt and pepper, which falls in clumps too.
        speck = max(speck, min(12, 0.3 * sizes.max()))
    ink[(sizes < speck)[parts] & (parts > 0)] = 0
    return np.asarray((sizes > max(speck, 0.06 * sizes.max()))[parts])


def _cut(ink: Float32Array, box: Box, side: int, blot: int | None, dark: bool) -> View:
    """The square of `side` pixels around the box, as a canvas."""
    from PIL import Image
    from scipy.ndimage import binary_dilation

    left, top, zoom = round(box.x - side / 2), round(box.y - side / 2), CANVAS / side
    square = Image.fromarray(ink).crop((left, top, left + side, top + side))
    canvas = np.array(square.resize((CANVAS, CANVAS), Image.Resampling.BICUBIC))
    if side != CANVAS:  # Shrinking makes thin strokes faint.
        canvas = np.clip(canvas / np.clip(canvas.max(), 1e-12, 1), 0, 1)
    height, width = ink.shape
    frame = np.array([width / 2 - left - side / 2, height / 2 - top - side / 2, max(ink.shape)])
    cover = np.zeros(canvas.shape, np.bool_) if blot is None else find_cover(canvas, blot)
    if cover.any():
        around = binary_dilation(cover, np.ones((3, 3)))
        if side != CANVAS:  # Resampling smears a cover's edge.
            cover = around
        elif cover.sum() < 0.98 * cover.any(axis=0).sum() * cover.any(axis=1).sum():
            cover |= around & (canvas > 0.1)  # Square windows miss the rim of a round blot.
    return View(canvas, cover, frame * zoom, dark)
