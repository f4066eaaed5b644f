"""Text as units that are never cut, each with a 16-bit symbol.

A unit is a character, or a whole Latin word, number or URL. The symbol of a character is its code
point, in half-width form. The others have a symbol for their shape, so that what is learned of
`1998年` holds for `２０２４年`.
"""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import (
    Array,
    ByteArray,
    Int32Array,
    Int64Array,
    offsets_of,
    string_bytes,
    strings_from,
)
from gramline.kernels import kernel
from gramline.models.text.characters import (
    CLASS_BITS,
    DIGIT,
    LETTER,
    MARK,
    SPACE,
    character_table,
    decode,
)

SYMBOLS = 1 << 16
MARGIN = 3  # GAP units before the first row and after the last, so that every unit has neighbours.
GAP = 0  # White space, or the end of a row.
# Symbols for shapes. They reuse control characters that ARPA files and tokenisers leave alone.
PINNED, RARE_SIGN, RARE_IDEOGRAPH, ADDRESS, INITIAL, CAPITALS, LATIN = range(0x0E, 0x15)
PERCENTAGE, DECIMAL, DIGITS = range(0x15, 0x18)  # DIGITS + n - 1 is n digits, up to five.
FIRST_CHARACTER = ord("!")

# Flags for where a sign may stand inside a unit, and for what it then makes of the unit.
_IN_NUMBER, _IN_WORD, _IN_ANY, _DIVIDES, _PERCENT = 1, 2, 4, 8, 16
_SIGNS = np.zeros(0x2240, np.uint8)
for _signs, _flag in (
    (".:·∶", _IN_NUMBER),
    (".-'’&+", _IN_WORD),
    ("@", _IN_ANY),
    (".:·∶,@", _DIVIDES),
    ("%‰", _PERCENT),
):
    _SIGNS[[ord(sign) for sign in _signs]] |= _flag
# For each byte, whether a URL may hold it, and whether it may end with it.
_IN_ADDRESS = np.array([ord(" ") < byte < 0x7F and byte not in b'"<>' for byte in range(256)])
_ENDS_ADDRESS = np.array([bytes([byte]).isalnum() or byte in b"/-=_" for byte in range(256)])
_COMMA, _SLASH, _COLON, _FULL_STOP, _BLANK = b",/:. "
_CAPITAL_A, _CAPITAL_Z = b"AZ"
_WIDE_FULL_STOP, _WIDE_BLANK, _EMOJI_JOINER = map(ord, "。\u3000\u200d")
_ZERO_WIDTH_SPACE, _BYTE_ORDER_MARK = map(ord, "\u200b\ufeff")


class Units(NamedTuple):
    data: ByteArray
    symbols: Array
    starts: Int32Array  # Unit u is data[starts[u]:starts[u + 1]].
    rows: Int64Array  # Row r has the units from rows[r] up to rows[r + 1]. The last is a GAP.


def units_of(texts: pa.Array, variants: Array) -> Units:
    """`variants` has, for each symbol, the one that stands for it."""
    data, offsets = string_bytes(texts)
    capacity = len(data) + len(texts) + 2 * MARGIN
    symbols, starts = np.empty(capacity, np.uint16), np.empty(capacity + 1, np.int32)
    symbols[:MARGIN], starts[:MARGIN] = GAP, 0
    units = Units(data, symbols, starts, offsets.copy())
    return with_end_margin(units, _scan(offsets, character_table(data), variants, units))


def with_end_margin(units: Units, count: int) -> Units:
    """The first `count` units, followed by a margin that is written over the rest."""
    data, symbols, starts, rows = units
    end = count + MARGIN
    rows[-1], symbols[count:end], starts[count : end + 1] = count, GAP, len(data)
    return Units(data, symbols[:end], starts[: end + 1], rows)


def strings_from_symbols(symbols: Array, offsets: Array) -> pa.Array:
    """The symbols between each two offsets as a string, with a character for each symbol."""
    widths = 1 + (symbols >= 0x80).astype(np.int8) + (symbols >= 0x800)  # In UTF-8.
    data = str(symbols.astype("<u2").data, "utf-16-le").encode()
    return strings_from(np.frombuffer(data, np.uint8), offsets_of(widths)[offsets])


def symbols_from_strings(words: pa.Array) -> tuple[Array, Int64Array]:
    """The inverse of `strings_from_symbols`."""
    text = str(string_bytes(words)[0].data, "utf-8")
    offsets = offsets_of(pc.utf8_length(words).to_numpy())
    return np.frombuffer(text.encode("utf-16-le"), "<u2"), offsets


@kernel
def half_width(point: Any) -> Any:
    if 0xFF01 <= point <= 0xFF5E:  # The full-width forms of ASCII.
        return point - 0xFEE0
    return _BLANK if point == _WIDE_BLANK else point


@kernel
def _scan(offsets: Int64Array, table: ByteArray, variants: Array, units: Units) -> int:
    """Fills `units` after the first margin, and gives their number."""
    data, symbols, starts, rows = units
    count = MARGIN
    for row in range(offsets.size - 1):
        rows[row] = count
        at, stop, after_joiner = offsets[row], offsets[row + 1], -1
        while at < stop:
            point, width = decode(data, np.uint64(at))
            symbol, end = point, at + width
            if not 0x4E00 <= point <= 0x9FFF:  # Common Chinese characters need no look-up.
                category, symbol = table[point] & CLASS_BITS, half_width(point)
                follows_unit = count > rows[row] and symbols[count - 1] != GAP
                if follows_unit and (category == MARK or (at == after_joiner and category > MARK)):
                    at = end  # An accent, or more of an emoji, belongs to the unit before it.
                    after_joiner = end if point == _EMOJI_JOINER else -1
                    continue
                if LETTER <= category <= DIGIT:
                    symbol, end = _word_or_number(data, at, stop, table)
                elif category == SPACE and point not in (0, _ZERO_WIDTH_SPACE, _BYTE_ORDER_MARK):
                    symbol = GAP
                elif point == _WIDE_FULL_STOP:  # Corpora differ in which full stop they write.
                    symbol = _FULL_STOP
                elif not FIRST_CHARACTER <= point < SYMBOLS:  # Planes 2 and 3 hold ideographs.
                    symbol = RARE_IDEOGRAPH if 0x20000 <= point < 0x40000 else RARE_SIGN
            symbols[np.uint64(count)], starts[np.uint64(count)] = variants[np.uint16(symbol)], at
            # Several spaces make one GAP: any after the first is overwritten.
            count += symbol != GAP or count == rows[row] or symbols[count - 1] != GAP
            at = end
        if count == rows[row] or symbols[count - 1] != GAP:
            symbols[count], starts[count] = GAP, stop
            count += 1
    return count


@kernel
def _peek(data: ByteArray, at: int, stop: int, table: ByteArray) -> tuple[Any, Any, Any]:
    """A character in half-width form, its class, and where it ends."""
    if at >= stop:
        return 0, SPACE, at
    point, width = decode(data, at)
    return half_width(point), np.int64(table[point] & CLASS_BITS), at + width


@kernel
def _word_or_number(data: ByteArray, at: int, stop: int, table: ByteArray) -> tuple[int, int]:
    """The symbol and the end of the unit that starts with a letter or a digit."""
    letters = lowercase = digits = 0
    last_category, divided = SPACE, False
    while True:
        point, category, end = _peek(data, at, stop, table)
        if category == LETTER:
            letters += 1
            lowercase += not _CAPITAL_A <= point <= _CAPITAL_Z
        elif category == DIGIT:
            digits += 1
        elif category != MARK:
            if point >= _SIGNS.size or category == SPACE:
                break
            following, next_category, after = _peek(data, end, stop, table)
            opens_path = following == _SLASH if point == _COLON else point == _SLASH and divided
            if letters and opens_path and end == at + 1:
                return ADDRESS, _address_end(data, at, stop)
            if _SIGNS[point] & _PERCENT and not letters:
                return PERCENTAGE, end
            allowed = _IN_ANY | (_IN_WORD if letters else 0)
            allowed |= _IN_NUMBER if last_category == next_category == DIGIT else 0
            joins = LETTER <= next_category <= DIGIT and _SIGNS[point] & allowed != 0
            if point == _COMMA and last_category == DIGIT:
                # Only a comma before exactly three digits is part of the number.
                group_digits = 0
                while next_category == DIGIT and group_digits < 4:
                    _, next_category, after = _peek(data, after, stop, table)
                    group_digits += 1
                joins = group_digits == 3
            if not joins:
                break
            divided |= _SIGNS[point] & _DIVIDES != 0
        last_category, at = category, end
    if lowercase:
        return LATIN, at
    if letters:
        return (CAPITALS if letters + digits > 1 else INITIAL), at
    return (DECIMAL if divided else DIGITS + min(digits, 5) - 1), at


@kernel
def _address_end(data: ByteArray, at: int, stop: int) -> int:
    end = at
    while at < stop and _IN_ADDRESS[data[at]]:
        at += 1
        if _ENDS_ADDRESS[data[at - 1]]:
            end = at
    return end
