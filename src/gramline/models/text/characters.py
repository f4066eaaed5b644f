"""What each Unicode character is to the tokenisers, looked up a block at a time as text needs."""

import threading
import unicodedata
from typing import Any

import numpy as np

from gramline.core.arrays import BoolArray, ByteArray, Int64Array
from gramline.kernels import inline, kernel

# A MARK combines with the character before it. One that is ALONE is a token by itself.
SPACE, LETTER, DIGIT, MARK, ALONE = range(5)
CLASS_BITS = 7
UNSTABLE = 8  # NFC may change the character, or compose it with the one before.

_BLOCK = 128
# Scripts that are written without spaces: Thai and Lao, Myanmar, Khmer, and CJK.
_UNSPACED = (
    (0x0E00, 0x0EFF),
    (0x1000, 0x109F),
    (0x1780, 0x17FF),
    (0x2E80, 0x9FFF),
    (0xF900, 0xFAFF),
    (0xFF66, 0xFF9F),
    (0x20000, 0x3FFFF),
)

_table = np.zeros(0x110000, np.uint8)
_filled = np.zeros(0x110000 // _BLOCK, np.bool_)
_lock = threading.Lock()


def character_table(data: ByteArray) -> ByteArray:
    """The class and flags of each code point, filled in at least for those in `data`."""
    needed = np.zeros_like(_filled)
    _flag_blocks(data, needed)
    with _lock:
        for block in np.flatnonzero(needed & ~_filled).tolist():
            points = range(block * _BLOCK, (block + 1) * _BLOCK)
            _table[points] = [_classify(point) | _stability(point) for point in points]
            _filled[block] = True
    return _table


def _classify(point: int) -> int:
    character = chr(point)
    category = unicodedata.category(character)
    if character.isspace() or point in (0, 0x200B, 0xFEFF):  # NUL, and spaces of zero width.
        return SPACE
    if category[0] == "M" or category == "Cf" or 0x1F3FB <= point <= 0x1F3FF:  # Skin tones.
        return MARK
    if category == "Nd":
        return DIGIT
    spaced = not any(first <= point <= last for first, last in _UNSPACED)
    return LETTER if spaced and (category[0] in "LN" or character == "_") else ALONE


def _stability(point: int) -> int:
    character = chr(point)
    composes = unicodedata.category(character)[0] == "M" or 0x1160 <= point <= 0x11FF  # Jamo.
    return UNSTABLE if composes or not unicodedata.is_normalized("NFC", character) else 0


@inline
def decode(data: ByteArray, at: Any) -> tuple[Any, Any]:
    """The code point at a byte of valid UTF-8, and its width in bytes."""
    first = np.int64(data[at])
    if first < 0x80:
        return first, 1
    second = np.int64(data[at + 1] & 0x3F)
    if first < 0xE0:
        return (first & 0x1F) << 6 | second, 2
    third = np.int64(data[at + 2] & 0x3F)
    if first < 0xF0:
        return (first & 0x0F) << 12 | second << 6 | third, 3
    return (first & 0x07) << 18 | second << 12 | third << 6 | np.int64(data[at + 3] & 0x3F), 4


@inline
def _is_ascii(data: ByteArray) -> bool:
    high = np.uint8(0)
    for i in range(data.size):
        high = max(high, data[i])
    return bool(high < 0x80)


@kernel
def _flag_blocks(data: ByteArray, needed: BoolArray) -> None:
    needed[0] = True
    for start in range(0, data.size, 256):
        piece = data[start : start + 256]
        if not _is_ascii(piece):
            for i in range(piece.size):
                if piece[i] >= 0xC0:  # The first byte of a character that is not ASCII.
                    needed[decode(data, start + i)[0] // _BLOCK] = True


@kernel
def flag_unstable_rows(
    data: ByteArray, offsets: Int64Array, table: ByteArray, flagged: BoolArray
) -> None:
    for row in range(flagged.size):
        text = data[offsets[row] : offsets[row + 1]]
        if not _is_ascii(text):
            for i in range(text.size):
                # The first unstable character is U+0300, whose first byte is 0xCC.
                if text[i] >= 0xCC and table[decode(text, i)[0]] & UNSTABLE:
                    flagged[row] = True
                    break
