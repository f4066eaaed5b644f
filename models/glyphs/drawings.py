"""Pictures of the recogniser's reasoning."""

import io
from collections.abc import Sequence

import numpy as np

from gramline.core.arrays import Array, Float32Array
from gramline.core.pictures import Images
from gramline.models.glyphs.features import EDGES, HIDDEN
from gramline.models.glyphs.poses import CANVAS, SIDE, drawn
from gramline.models.glyphs.recognition import NONE, Judgement, Proposal, Reading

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


def features(reading: Reading) -> Array:
    """Edges as blue strokes and corners as orange rings, with what is covered in sand."""
    from PIL import Image, ImageDraw

    view = reading.view
    image = Image.fromarray(_panel(_tinted(view.cover, _SAND, _tinted(view.canvas / 6, _BLACK))))
    pen = ImageDraw.Draw(image)
    for row, column, channel in np.argwhere(reading.features[:, :, :HIDDEN]):
        centre = ZOOM * (2 * np.array([column, row]) + 1)
        if channel < EDGES:
            ends = [*(centre - _ALONG[channel]), *(centre + _ALONG[channel])]
            pen.line(ends, tuple(_BLUE), width=1)
        else:
            pen.circle(tuple(centre), 3, outline=tuple(_ORANGE), width=2)
    return np.asarray(image)


def stages(reading: Reading, proposal: Proposal, styles: Float32Array) -> list[Array]:
    """The style as it was voted for, as it was fitted, and what that leaves unexplained.

    Ink that the synthesis lacks is orange, ink that the image lacks is blue, and pixels that were
    set aside are sand.
    """
    mean = styles[proposal.style, :1].reshape(1, SIDE, SIDE).copy()
    _, drawing, trust = proposal.sketch
    errors = (reading.view.canvas - drawing.clip(0, 1)) * (trust > 0)
    residual = _tinted(-errors, _BLUE, _tinted(errors, _ORANGE, _tinted(trust == 0, _SAND)))
    return [ink(drawn(mean, proposal.start)[0]), ink(drawing), _panel(residual)]


def png(panel: Array) -> bytes:
    from PIL import Image

    file = io.BytesIO()
    Image.fromarray(panel).save(file, "PNG")
    return file.getvalue()


def sheet(title: str, rows: Sequence[tuple[str, Sequence[tuple[str, Array]]]]) -> bytes:
    """A PNG of rows of captioned panels, each row under a heading."""
    from PIL import Image, ImageDraw, ImageFont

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
    """Pillow's own font has only ASCII, so other characters are shown by their code points."""
    return "".join(own if " " <= own <= "~" else f"U+{ord(own):04X} " for own in label[:20]).strip()


def reasoning(judgement: Judgement, labels: list[str], styles: Float32Array) -> bytes:
    posterior, reading = judgement
    names = [*map(legible, labels), NONE]
    title = f"Answer: {names[judgement.answer]}, with probability {posterior.max():.3f}"
    if reading is None:
        return sheet(f"{title} (blank)", [])
    seen = [("image", ink(reading.view.canvas)), ("edges, corners", features(reading))]
    rows = [(f"{NONE}: probability {posterior[-1]:.3f}, cost {reading.unexplained:.0f}", seen)]
    for own in reading.leaders()[:SHOWN]:
        heading = f"{names[own.concept]}: probability {posterior[own.concept]:.3f}, "
        heading += f"cost {own.cost:.0f}, votes {own.votes:.0f}"
        rows.append((heading, list(zip(STAGES, stages(reading, own, styles), strict=True))))
    return sheet(title, rows)


def doubts(judged: list[tuple[str, Judgement]], labels: list[str], styles: Float32Array) -> Images:
    names, captions, rows = [*labels, NONE], [], []
    for label, own in sorted(judged, key=lambda pair: pair[1].posterior.max())[:DOUBTS]:
        if reading := own.reading:
            seen = [ink(reading.view.canvas), features(reading)]
            captions.append(f"{label} read as {names[own.answer]} ({own.posterior.max():.2f})")
            rows.append(list(map(png, seen + stages(reading, reading.proposals[0], styles))))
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
