"""Generated rows, not scans: glyphs drawn from straight strokes, in varied sizes and slants."""

import io

import numpy as np
import pyarrow as pa
from PIL import Image, ImageDraw

from gramline.core.arrays import Array

SIZE = 32
_STEM, _TOP, _FOOT = (-7, -10, -7, 10), (-7, -10, 7, -10), (-7, 10, 7, 10)
STROKES = {
    "E": [_STEM, _TOP, (-7, 0, 5, 0), _FOOT],
    "F": [_STEM, _TOP, (-7, 0, 5, 0)],
    "=": [(-10, -4, 10, -4), (-10, 4, 10, 4)],
    "H": [_STEM, (-7, 0, 7, 0), (7, -10, 7, 10)],
    "L": [_STEM, _FOOT],
    "T": [(-8, -10, 8, -10), (0, -10, 0, 10)],
}


def draw(label: str, random: np.random.Generator) -> Array:
    """Black on white, from 0 to 255."""
    oversampling = 4
    image = Image.new("L", (oversampling * SIZE, oversampling * SIZE), 255)
    shape = random.uniform(0.85, 1.05) * np.array([[1, 0], [random.normal(0, 0.08), 1]])
    centre, weight = SIZE / 2 + random.uniform(-1.5, 1.5, 2), int(random.integers(7, 13))
    for stroke in STROKES[label]:
        ends = (np.reshape(stroke, (2, 2)) + random.normal(0, 0.25, (2, 2))) @ shape + centre
        ImageDraw.Draw(image).line((oversampling * ends).ravel().tolist(), 0, weight)
    return np.array(image.reduce(oversampling))


def png(pixels: Array) -> bytes:
    """The bytes of a PNG file of grey pixels from 0 to 255."""
    file = io.BytesIO()
    Image.fromarray(np.clip(pixels, 0, 255).astype(np.uint8)).save(file, "PNG")
    return file.getvalue()


def rows(count: int, seed: int = 0, covered: float = 0.0) -> pa.Table:
    """`image` and `label`. The share `covered` of them have a patch of noise somewhere."""
    random = np.random.default_rng(seed)
    labels = np.resize(list(STROKES), count).tolist()
    images = []
    for label in labels:
        pixels = draw(label, random)
        if random.random() < covered:
            top, left = random.integers(2, SIZE - 14, 2)
            pixels[top : top + 12, left : left + 12] = random.integers(256, size=(12, 12))
        images.append(png(pixels))
    return pa.table({"image": pa.array(images, pa.binary()), "label": labels})
