"""Pictures of the recogniser's reasoning."""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from gramline.core.arrays import Array, Float32Array
from gramline.core.pictures import Images
from gramline.models.common.fields import selected
from gramline.models.glyphs.features import EDGES, HIDDEN
from gramline.models.glyphs.poses import CANVAS, SIDE
from gramline.models.glyphs.recognition import NONE, Analysis, Answers
from gramline.models.glyphs.synthesis import Repertoire

ZOOM = 4
PANEL = ZOOM * CANVAS
MARGIN, LINE = 10, 18
SHOWN = 4  # Concepts in a picture of reasoning.
DOUBTS = 8
GALLERY = 40  # Concepts.
STAGES = ("proposal", "synthesis", "residual")
_WHITE, _BLACK = np.full(3, 255.0), np.zeros(3)
_BLUE, _ORANGE, _SAND = np.array([0, 114, 178]), np.array([213, 94, 0]), np.array([232, 222, 184])
# For each direction of the gradient, half of a stroke along the edge.
_ALONG = np.array([(0, 3), (0, 3), (3, 0), (3, 0), (2, -2), (2, 2), (2, 2), (2, -2)])


def _tinted(amounts: Array, colour: Array, under: Array = _WHITE) -> Array:
    share = np.clip(amounts, 0, 1)[:, :, None]
    return np.asarray(share * colour + (1 - share) * under)


def _panel(colours: Array) -> Array:
    return np.rint(colours).astype(np.uint8).repeat(ZOOM, axis=0).repeat(ZOOM, axis=1)


def ink(canvas: Float32Array) -> Array:
    return _panel(_tinted(canvas, _BLACK))


def inputs(analysis: Analysis, crop: int) -> list[Array]:
    """The canvas, and its features: edges as blue strokes, corners as orange rings, covers sand."""
    canvas, cover = analysis.crops.canvases[crop], analysis.crops.covers[crop]
    image = Image.fromarray(_panel(_tinted(cover, _SAND, _tinted(canvas / 6, _BLACK))))
    pen = ImageDraw.Draw(image)
    for row, column, channel in np.argwhere(analysis.features[crop, :, :, :HIDDEN]):
        centre = ZOOM * (2 * np.array([column, row]) + 1)
        if channel < EDGES:
            ends = [*(centre - _ALONG[channel]), *(centre + _ALONG[channel])]
            pen.line(ends, tuple(_BLUE), width=1)
        else:
            pen.circle(tuple(centre), 3, outline=tuple(_ORANGE), width=2)
    return [ink(canvas), np.asarray(image)]


def stages(analysis: Analysis, number: int, repertoire: Repertoire) -> list[Array]:
    """A fit's style as it was voted for, as it was fitted, and what that leaves unexplained.

    Ink that the synthesis lacks is orange, ink that the image lacks is blue, and pixels that were
    set aside are sand.
    """
    fit = selected(analysis.fits, np.array([number]))
    (crop,), (drawing,) = fit.crops, fit.drawings(repertoire)
    proposal = fit._replace(poses=fit.starts, mixes=0 * fit.mixes).drawings(repertoire)[0]
    aside = analysis.crops.covers[crop] | fit.patched()[0]
    errors = (analysis.crops.canvases[crop] - drawing) * ~aside
    residual = _tinted(-errors, _BLUE, _tinted(errors, _ORANGE, _tinted(aside, _SAND)))
    return [ink(proposal), ink(drawing), _panel(residual)]


def png(panel: Array) -> bytes:
    file = io.BytesIO()
    Image.fromarray(panel).save(file, "PNG")
    return file.getvalue()


def figure(title: str, rows: Sequence[tuple[str, Sequence[tuple[str, Array]]]]) -> bytes:
    """A PNG of rows of captioned panels, each row under a heading."""
    across, down = PANEL + MARGIN, PANEL + 2 * LINE + MARGIN
    size = len(STAGES) * across + MARGIN, len(rows) * down + 2 * LINE
    image, font = Image.new("RGB", size, "white"), ImageFont.load_default(13)
    pen = ImageDraw.Draw(image)
    pen.text((MARGIN, MARGIN), title, "black", font)
    for row, (heading, panels) in enumerate(rows):
        top = 2 * LINE + row * down
        pen.text((MARGIN, top), heading, "black", font)
        for column, (caption, panel) in enumerate(panels):
            x, y = MARGIN + column * across, top + LINE
            image.paste(Image.fromarray(panel), (x, y))
            pen.rectangle((x, y, x + PANEL, y + PANEL), outline="silver")
            pen.text((x, y + PANEL + 1), caption, "dimgray", font)
    return png(np.asarray(image))


def legible(label: str) -> str:
    """Pillow's default font has only ASCII, so other characters are shown by their code points."""
    return "".join(c if " " <= c <= "~" else f"U+{ord(c):04X} " for c in label[:20]).strip()


def reasoning(answers: Answers, row: int, labels: list[str], repertoire: Repertoire) -> bytes:
    posterior, analysis, crop = answers.posteriors[row], answers.analysis, answers.crops[row]
    names, fits = [*map(legible, labels), NONE], analysis.fits
    title = f"Answer: {names[posterior.argmax()]}, with probability {posterior.max():.3f}"
    if crop < 0:
        return figure(f"{title} (blank)", [])
    panels = list(zip(("image", "edges, corners"), inputs(analysis, crop), strict=True))
    heading = f"{NONE}: probability {posterior[-1]:.3f}, cost {analysis.unexplained[crop]:.0f}"
    rows = [(heading, panels)]
    of_crop = np.flatnonzero(fits.crops == crop)
    best_of_concepts = of_crop[np.unique(analysis.concepts[of_crop], return_index=True)[1]]
    for best in np.sort(best_of_concepts)[:SHOWN]:
        concept = analysis.concepts[best]
        heading = f"{names[concept]}: probability {posterior[concept]:.3f}, "
        heading += f"cost {fits.costs[best]:.0f}, votes {fits.votes[best]:.0f}"
        rows.append((heading, list(zip(STAGES, stages(analysis, best, repertoire), strict=True))))
    return figure(title, rows)


def doubts(
    answers: Answers, gold: list[str | None], labels: list[str], repertoire: Repertoire
) -> Images:
    names, analysis, captions, rows = [*labels, NONE], answers.analysis, [], []
    order = np.argsort(answers.posteriors.max(axis=1), kind="stable")
    for row in [row for row in order if gold[row] and answers.crops[row] >= 0][:DOUBTS]:
        posterior, crop = answers.posteriors[row], answers.crops[row]
        panels = inputs(analysis, crop) + stages(analysis, analysis.best_fits[crop], repertoire)
        captions.append(f"{gold[row]} read as {names[posterior.argmax()]} ({posterior.max():.2f})")
        rows.append([png(panel) for panel in panels])
    return Images(
        title="Reasoning on the most doubtful images",
        caption="Edges and corners propose a glyph, which is then drawn to fit. In the residual, "
        "orange ink is unexplained, blue ink is missing, and sand is covered.",
        quotes_corpus=True,
        header=["image", "features", *STAGES],
        labels=captions,
        rows=rows,
    )


def gallery(labels: list[str], styles: Float32Array, concepts: Array) -> Images:
    means, labels = styles[:, 0].reshape(-1, SIDE, SIDE), labels[:GALLERY]
    rows = [[png(ink(mean)) for mean in means[concepts == k]] for k in range(len(labels))]
    return Images(
        title="Learned styles",
        caption="The mean of each style that the model can draw.",
        header=[f"style {number + 1}" for number in range(max(map(len, rows)))],
        labels=labels,
        rows=rows,
    )
