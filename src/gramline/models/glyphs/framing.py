"""Framing: a crop is the ink of one image on a canvas, with what covers it."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from gramline.core.arrays import Array, BoolArray, Float32Array, Float64Array, Int64Array
from gramline.models.common.fields import concatenated
from gramline.models.glyphs.covers import find_covers
from gramline.models.glyphs.ink import Sheets, sheets_of
from gramline.models.glyphs.poses import CANVAS, GLYPH, resampled, upright

SPAN = 23  # The ink of a large image is brought to this many pixels of the canvas.
# A small image keeps its scale if its ink spans from this share of it up to these pixels.
LEAST_SHARE, MOST_SPAN = 0.4, 28
SHOWN_SPAN = 17  # The least that the ink beside a cover should span.
SPECK_SPAN = 4  # Ink that spans no more than this is too little to frame.
ROUND_SHARE = 0.98  # A cover that fills less of its bounding box has a rim that squares miss.
RIM_INK = 0.1  # The least ink of a pixel of that rim.
PIXELS_AT_ONCE = 1 << 19


class Crops(NamedTuple):
    """A blank image has no crop, and one in which either shade may be paper has two."""

    canvases: Float32Array
    covers: BoolArray
    frames: Float64Array  # The image's centre (x, y) and longer side, in canvas pixels.
    dark: BoolArray  # Whether the ink was darker than the paper.
    owners: Int64Array  # The number of the image.


def crops_of(images: Iterable[Array | None], blot: int | None) -> tuple[Crops, BoolArray]:
    """The crops, and which of the images are not None.

    `blot` is the thickness from which ink is a cover. With None, nothing is a cover.
    """
    present: list[bool] = []

    def groups() -> Iterator[dict[int, Array]]:
        group, pixels = {}, 0
        for image in images:
            if image is not None:
                group[len(present)], pixels = image, pixels + image.size
            present.append(image is not None)
            if pixels >= PIXELS_AT_ONCE:
                yield group
                group, pixels = {}, 0
        yield group

    framed_groups = []
    for group in groups():
        crops = _framed(sheets_of(list(group.values())), blot)
        framed_groups.append(crops._replace(owners=np.fromiter(group, np.int64)[crops.owners]))
    return concatenated(framed_groups), np.array(present, np.bool_)


def bounds_of(masks: BoolArray) -> Int64Array:
    """The top, bottom, left and right of each mask. An empty one has the whole canvas."""
    lines = [np.asarray(masks.any(axis=axis)) for axis in (2, 1)]
    ends = [(line.argmax(axis=1), CANVAS - line[:, ::-1].argmax(axis=1)) for line in lines]
    return np.stack([*ends[0], *ends[1]], axis=1)


def centres_and_spans(bounds: Int64Array) -> tuple[Float64Array, Int64Array]:
    """A centre is (down, across)."""
    return (bounds[:, ::2] + bounds[:, 1::2]) / 2, (bounds[:, 1::2] - bounds[:, ::2]).max(axis=1)


def _framed(sheets: Sheets, blot: int | None) -> Crops:
    centres, spans = centres_and_spans(sheets.bounds())
    sizes = sheets.layout[:, 1:].max(axis=1)
    # In a small image, little ink is more often a part of a glyph, and much is a glyph struck out.
    small = (sizes >= GLYPH) & (sizes <= CANVAS) & (spans >= LEAST_SHARE * sizes)
    sides = CANVAS * np.where(small, np.maximum(spans / MOST_SPAN, 1), spans / SPAN)
    sides = np.maximum(np.rint(sides), 1)
    crops = _cut(sheets, np.arange(len(sides)), centres, sides, blot)

    # Where a large cover has made the glyph small, frame what shows of the glyph.
    large = np.flatnonzero(sides > CANVAS)
    large = large[crops.covers[large].any(axis=(1, 2))]
    if not len(large):
        return crops
    shown = (crops.canvases[large] > 0.5) & ~crops.covers[large]
    inner, spans = centres_and_spans(bounds_of(shown))
    too_small = (spans > SPECK_SPAN) & (spans < SHOWN_SPAN - 1)
    again, inner, spans = large[too_small], inner[too_small], spans[too_small]
    centres = centres[again] + (inner - CANVAS / 2) * sides[again, None] / CANVAS
    closer = _cut(sheets, again, centres, np.rint(sides[again] * spans / SHOWN_SPAN), blot)
    # Too little of the cover may be left on the canvas to be found again, so it is copied.
    zooms = crops.frames[again, 2:] / closer.frames[:, 2:]
    poses = zooms * upright()
    poses[:, :2] = crops.frames[again, :2] - zooms * closer.frames[:, :2]
    closer.covers[resampled(crops.covers[again].astype(np.float32), poses, CANVAS) > 0.5] = True
    crops.canvases[again], crops.covers[again], crops.frames[again] = closer[:3]
    return crops


def _cut(
    sheets: Sheets, chosen: Int64Array, centres: Float64Array, sides: Array, blot: int | None
) -> Crops:
    corners, shapes = np.rint(centres - sides[:, None] / 2), sheets.layout[chosen, 1:]
    canvases = sheets.cut(chosen, np.c_[corners, sides].astype(np.int64))
    middles = (shapes - sides[:, None]) / 2 - corners
    frames = np.c_[middles[:, ::-1], shapes.max(axis=1)] * CANVAS / sides[:, None]
    covers = np.zeros(canvases.shape, np.bool_) if blot is None else find_covers(canvases, blot)
    if len(covered := np.flatnonzero(covers.any(axis=(1, 2)))):
        covers[covered] = _with_rims(covers[covered], canvases[covered], sides[covered] != CANVAS)
    return Crops(canvases, covers, frames, sheets.dark[chosen], sheets.owners[chosen])


def _with_rims(covers: BoolArray, canvases: Float32Array, smeared: BoolArray) -> BoolArray:
    """Resampling smears a cover's edge, and squares miss the rim of a round blot."""
    around = np.pad(covers, ((0, 0), (1, 1), (1, 1)))
    around = around[:, 2:] | around[:, 1:-1] | around[:, :-2]
    around = around[:, :, 2:] | around[:, :, 1:-1] | around[:, :, :-2]
    box = covers.any(axis=1).sum(axis=1) * covers.any(axis=2).sum(axis=1)
    rounded = covers.sum(axis=(1, 2), dtype=np.uint16) < ROUND_SHARE * box
    rims = smeared[:, None, None] | (rounded[:, None, None] & (canvases > RIM_INK))
    return np.asarray(covers | (around & rims))
