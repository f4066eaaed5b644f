"""Examples from font files."""

import io
from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from gramline.core.arrays import Float32Array

SIZE = 64
_SIGNATURES = (b"\x00\x01\x00\x00", b"true", b"OTTO", b"ttcf", b"wOFF", b"wOF2")
_UNASSIGNED = "\U0010ffff"  # A font draws this as it draws each character that it lacks.


def is_font(content: bytes) -> bool:
    return content.startswith(_SIGNATURES)


def render(content: bytes, characters: str) -> Iterator[tuple[str, Float32Array]]:
    """Each character that the font has ink for. A damaged font raises OSError."""
    font = ImageFont.truetype(io.BytesIO(content), SIZE, layout_engine=ImageFont.Layout.BASIC)

    def picture(character: str) -> Float32Array:
        image = Image.new("L", (2 * SIZE, 2 * SIZE))
        ImageDraw.Draw(image).text((SIZE, SIZE), character, 255, font, anchor="mm")
        return np.asarray(image, np.float32)

    missing_glyph = picture(_UNASSIGNED)
    for character in dict.fromkeys("".join(characters.split())):
        if (pixels := picture(character)).any() and (pixels != missing_glyph).any():
            yield character, pixels
