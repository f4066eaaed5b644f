"""Framing: the ink of each image on a canvas, with what covers it."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from gramline.core.arrays import Array, BoolArray, Float32Array, Float64Array, Int64Array
from gramline.models.glyphs.covers import find_covers
from gramline.models.glyphs.ink import Sheets, sheets_of
from gramline.models.glyphs.poses import CANVAS, GLYPH, resampled, upright

SPAN = 23  # The ink of a large image is brought to this many pixels of the canvas.
SMALL_SPANS = (0.4, 28)  # A small image keeps its scale from this share of it, up to these pixels.
SHOWN_SPAN = 17  # The least that what shows beside a cover should span.
PIXELS_AT_ONCE = 1 << 19


class Views(NamedTuple):
    """A blank image has none, and one in which either shade may be paper has two."""

    canvases: Float32Array
    covers: BoolArray
    frames: Float64Array  # The image's centre (x, y) and longer side, in canvas pixels.
    dark: BoolArray  # Whether the ink was darker than the paper.
    owners: Int64Array  # The number of the image.


def views_of(images: Iterable[Array | None], blot: int | None) -> tuple[Views, BoolArray]:
    """Also which of the images are not None.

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

    parts = []
    for group in groups():
        views = _framed(sheets_of(list(group.values())), blot)
        parts.append(views._replace(owners=np.fromiter(group, np.int64)[views.owners]))
    return Views(*map(np.concatenate, zip(*parts, strict=True))), np.array(present, np.bool_)


def bounds_of(masks: BoolArray) -> Int64Array:
    """The top, bottom, left and right of each mask. An empty one has the whole canvas."""
    lines = [np.asarray(masks.any(axis=axis)) for axis in (2, 1)]
    ends = [(own.argmax(axis=1), CANVAS - own[:, ::-1].argmax(axis=1)) for own in lines]
    return np.stack([*ends[0], *ends[1]], axis=1)


def centres_and_spans(bounds: Int64Array) -> tuple[Float64Array, Int64Array]:
    """A centre is (down, across)."""
    return (bounds[:, ::2] + bounds[:, 1::2]) / 2, (bounds[:, 1::2] - bounds[:, ::2]).max(axis=1)


def _framed(sheets: Sheets, blot: int | None) -> Views:
    centres, spans = centres_and_spans(sheets.bounds())
    sizes = sheets.layout[:, 1:].max(axis=1)
    # In a small image, little ink is more often a part of a glyph, and much is a glyph struck out.
    small = (sizes >= GLYPH) & (sizes <= CANVAS) & (spans >= SMALL_SPANS[0] * sizes)
    sides = CANVAS * np.where(small, np.maximum(spans / SMALL_SPANS[1], 1), spans / SPAN)
    sides = np.maximum(np.rint(sides), 1)
    views = _cut(sheets, np.arange(len(sides)), centres, sides, blot)

    # Where a large cover has made the glyph small, frame what shows of the glyph.
    large = np.flatnonzero(sides > CANVAS)
    large = large[views.covers[large].any(axis=(1, 2))]
    if not len(large):
        return views
    inner, spans = centres_and_spans(
        bounds_of((views.canvases[large] > 0.5) & ~views.covers[large])
    )
    little = (spans > 4) & (spans < SHOWN_SPAN - 1)
    again, inner, spans = large[little], inner[little], spans[little]
    centres = centres[again] + (inner - CANVAS / 2) * sides[again, None] / CANVAS
    closer = _cut(sheets, again, centres, np.rint(sides[again] * spans / SHOWN_SPAN), blot)
    # Too little of the cover may be left in view for it to be found again.
    zooms = views.frames[again, 2:] / closer.frames[:, 2:]
    poses = zooms * upright()
    poses[:, :2] = views.frames[again, :2] - zooms * closer.frames[:, :2]
    closer.covers[resampled(views.covers[again].astype(np.float32), poses, CANVAS) > 0.5] = True
    views.canvases[again], views.covers[again], views.frames[again] = closer[:3]
    return views


def _cut(
    sheets: Sheets, chosen: Int64Array, centres: Float64Array, sides: Array, blot: int | None
) -> Views:
    corners, shapes = np.rint(centres - sides[:, None] / 2), sheets.layout[chosen, 1:]
    canvases = sheets.cut(chosen, np.c_[corners, sides].astype(np.int64))
    middles = (shapes - sides[:, None]) / 2 - corners
    frames = np.c_[middles[:, ::-1], shapes.max(axis=1)] * CANVAS / sides[:, None]
    covers = np.zeros(canvases.shape, np.bool_) if blot is None else find_covers(canvases, blot)
    if len(covered := np.flatnonzero(covers.any(axis=(1, 2)))):
        covers[covered] = _with_rims(covers[covered], canvases[covered], sides[covered] != CANVAS)
    return Views(canvases, covers, frames, sheets.dark[chosen], sheets.owners[chosen])


def _with_rims(covers: BoolArray, canvases: Float32Array, smeared: BoolArray) -> BoolArray:
    """Resampling smears a cover's edge, and square windows miss the rim of a round blot."""
    around = np.pad(covers, ((0, 0), (1, 1), (1, 1)))
    around = around[:, 2:] | around[:, 1:-1] | around[:, :-2]
    around = around[:, :, 2:] | around[:, :, 1:-1] | around[:, :, :-2]
    box = covers.any(axis=1).sum(axis=1) * covers.any(axis=2).sum(axis=1)
    rounded = covers.sum(axis=(1, 2), dtype=np.uint16) < 0.98 * box
    rims = smeared[:, None, None] | (rounded[:, None, None] & (canvases > 0.1))
    return np.asarray(covers | (around & rims))
