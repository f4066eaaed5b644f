"""From image files to brightness."""

import io
import struct
import threading
import warnings

import numpy as np
from PIL import Image, ImageOps

from gramline.core.arrays import Array

LARGEST_SIDE = 768  # Larger images are shrunk on reading.
FORMATS = ("PNG", "JPEG", "GIF", "BMP", "TIFF", "WEBP", "PPM")
_WARNINGS_LOCK = threading.Lock()  # Two threads in `catch_warnings` can leave warnings ignored.
_PNG_START = struct.Struct(">16sII5s4xI4s")
_GREY_PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", b"\x08\0\0\0\0", b"IDAT"


def decode(content: bytes) -> Array | None:
    """Brightness, or None if the bytes are not an image. What is transparent is paper."""
    try:
        return _plain_png(content) if _is_plain_png(content) else _any_image(content)
    except Exception:  # Pillow's decoders raise many types.
        return None


def _is_plain_png(content: bytes) -> bool:
    """Small, grey and in one chunk. Opening such a file takes far longer than decoding it."""
    start, width, height, form, length, chunk = _PNG_START.unpack_from(
        content.ljust(_PNG_START.size)
    )
    whole = len(content) == _PNG_START.size + length + 16  # A checksum and IEND follow the data.
    return whole and (start, form, chunk) == _GREY_PNG and 0 < width < 256 and 0 < height < 256


def _plain_png(content: bytes) -> Array:
    _, width, height, *_ = _PNG_START.unpack_from(content)
    image = Image.frombytes("L", (width, height), content[_PNG_START.size :], "zip", "L")
    return np.ndarray((height, width), np.uint8, image.tobytes())


def _any_image(content: bytes) -> Array | None:
    with _WARNINGS_LOCK, warnings.catch_warnings(action="ignore"):
        image: Image.Image = Image.open(io.BytesIO(content), formats=FORMATS)
        if "exif" in image.info:
            image = ImageOps.exif_transpose(image)
    image = image.convert("LA" if image.has_transparency_data else "F")
    if max(image.size) > LARGEST_SIDE:
        image = image.reduce(-(-max(image.size) // LARGEST_SIDE))
    pixels = np.asarray(image, np.float32)
    if pixels.ndim == 3:
        grey, opacity = pixels[:, :, 0], pixels[:, :, 1] / 255
        paper = 255 * ((grey * opacity).sum() < 128 * opacity.sum())  # White under dark ink.
        pixels = grey * opacity + paper * (1 - opacity)
    return pixels if np.abs(pixels).max() < 1e30 else None
