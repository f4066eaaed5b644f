"""Text as units that are never cut, each with a 16-bit symbol.

A unit is a character, or a whole Latin word, number or URL. The symbol of a character is its code
point, in half-width form. The others have a symbol for their shape, so that what is learned of
`1998年` holds for `２０２４年`.
"""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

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
# These take the place of control characters that ARPA files and tokenisers leave alone.
PINNED, RARE_SIGN, RARE_IDEOGRAPH, ADDRESS, INITIAL, CAPITALS, LATIN = range(0x0E, 0x15)
PERCENTAGE, DECIMAL, DIGITS = range(0x15, 0x18)  # DIGITS + n - 1 is n digits, up to five.
FIRST_CHARACTER = 0x21


# What a sign may do inside a unit.
_IN_NUMBER, _IN_WORD, _IN_ANY, _DIVIDES, _PERCENT = 1, 2, 4, 8, 16
_SIGNS = np.zeros(0x2240, np.uint8)
for _signs, _role in (
    (".:·∶", _IN_NUMBER),
    (".-'’&+", _IN_WORD),
    ("@", _IN_ANY),
    (".:·∶,@", _DIVIDES),
    ("%‰", _PERCENT),
):
    _SIGNS[[ord(sign) for sign in _signs]] |= _role
_COMMA, _SLASH, _COLON = b",/:"


class Units(NamedTuple):
    data: ByteArray
    symbols: Array
    starts: Int32Array  # Unit u is data[starts[u]:starts[u + 1]].
    rows: Int64Array  # Row r has the units from rows[r] up to rows[r + 1]. The last is a GAP.


def units_of(texts: pa.Array) -> Units:
    data, offsets = string_bytes(texts)
    room = len(data) + len(texts) + 2 * MARGIN
    units = Units(data, np.empty(room, np.uint16), np.empty(room + 1, np.int32), offsets.copy())
    return first_units(units, _scan(offsets, character_table(data), units))


def first_units(units: Units, count: int) -> Units:
    return Units(units.data, units.symbols[:count], units.starts[: count + 1], units.rows)


def spelt(symbols: Array, offsets: Array) -> pa.Array:
    """Runs of symbols as strings, with a character for each symbol."""
    widths = 1 + (symbols >= 0x80).astype(np.int8) + (symbols >= 0x800)
    data = str(symbols.astype("<u2").data, "utf-16-le").encode()
    return strings_from(np.frombuffer(data, np.uint8), offsets_of(widths)[offsets])


@kernel
def narrow(point: Any) -> Any:
    """The half-width form of a code point."""
    return point - 0xFEE0 if 0xFF01 <= point <= 0xFF5E else 0x20 if point == 0x3000 else point


@kernel
def _scan(offsets: Int64Array, table: ByteArray, units: Units) -> int:
    data, symbols, starts = units.data, units.symbols, units.starts
    for count in range(MARGIN):
        symbols[count], starts[count] = GAP, 0
    count = MARGIN
    for row in range(offsets.size - 1):
        units.rows[row] = count
        at, stop, attached = offsets[row], offsets[row + 1], -1
        while at < stop:
            point, width = decode(data, np.uint64(at))
            symbol, end = point, at + width
            if not 0x4E00 <= point <= 0x9FFF:
                kind, symbol = table[point] & CLASS_BITS, narrow(point)
                inside = count > units.rows[row] and symbols[count - 1] != GAP
                if inside and (kind == MARK or (at == attached and kind > MARK)):
                    at = end
                    attached = end if point == 0x200D else -1  # It joins two emoji into one.
                    continue
                if LETTER <= kind <= DIGIT:
                    symbol, end = _word_or_number(data, at, stop, table)
                elif kind == SPACE and point and point != 0x200B and point != 0xFEFF:
                    symbol = GAP
                elif point == 0x3002:  # Corpora differ in which full stop they write.
                    symbol = 0x2E
                elif not FIRST_CHARACTER <= point < SYMBOLS:
                    symbol = RARE_IDEOGRAPH if 0x20000 <= point < 0x40000 else RARE_SIGN
            symbols[np.uint64(count)], starts[np.uint64(count)] = symbol, at
            count += symbol != GAP or count == units.rows[row] or symbols[count - 1] != GAP
            at = end
        if count == units.rows[row] or symbols[count - 1] != GAP:
            symbols[count], starts[count] = GAP, stop
            count += 1
    units.rows[-1] = count
    for extra in range(MARGIN):
        symbols[count + extra], starts[count + extra] = GAP, data.size
    starts[count + MARGIN] = data.size
    return count + MARGIN


@kernel
def _peek(data: ByteArray, at: int, stop: int, table: ByteArray) -> tuple[Any, Any, Any]:
    """A character in half-width form, its class, and where it ends."""
    if at >= stop:
        return 0, SPACE, at
    point, width = decode(data, at)
    return narrow(point), np.int64(table[point] & CLASS_BITS), at + width


@kernel
def _word_or_number(data: ByteArray, at: int, stop: int, table: ByteArray) -> tuple[int, int]:
    """The symbol and the end of the unit that starts with a letter or a digit."""
    letters = lower = digits = 0
    before, divided = SPACE, False
    while True:
        point, kind, end = _peek(data, at, stop, table)
        if kind == LETTER:
            letters += 1
            lower += not 0x41 <= point <= 0x5A
        elif kind == DIGIT:
            digits += 1
        elif kind != MARK:
            if point >= _SIGNS.size or kind == SPACE:
                break
            following, next_kind, after = _peek(data, end, stop, table)
            opens_path = following == _SLASH if point == _COLON else point == _SLASH and divided
            if letters and opens_path and end == at + 1:
                return ADDRESS, _address_end(data, at, stop)
            if _SIGNS[point] & _PERCENT and not letters:
                return PERCENTAGE, end
            roles = _IN_ANY | (_IN_WORD if letters else 0)
            roles |= _IN_NUMBER if before == next_kind == DIGIT else 0
            joins = LETTER <= next_kind <= DIGIT and _SIGNS[point] & roles != 0
            if point == _COMMA and before == DIGIT:  # It must come before exactly three digits.
                group = 0
                while next_kind == DIGIT and group < 4:
                    _, next_kind, after = _peek(data, after, stop, table)
                    group += 1
                joins = group == 3
            if not joins:
                break
            divided |= _SIGNS[point] & _DIVIDES != 0
        before, at = kind, end
    if letters:
        return (LATIN if lower else CAPITALS if letters + digits > 1 else INITIAL), at
    return (DECIMAL if divided else DIGITS + min(digits, 5) - 1), at


@kernel
def _address_end(data: ByteArray, at: int, stop: int) -> int:
    """A URL ends with its last letter, digit or slash before a character that it cannot hold."""
    end = at
    while at < stop and 0x20 < data[at] < 0x7F and data[at] not in (0x22, 0x3C, 0x3E):
        at += 1
        byte = data[at - 1]
        if _SLASH <= byte <= 0x39 or 0x61 <= byte | 0x20 <= 0x7A or byte in (0x2D, 0x3D, 0x5F):
            end = at
    return end
