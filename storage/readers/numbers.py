"""Which columns are numbers: those where every cell is one, and converting it loses nothing."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import ByteArray, Int64Array, string_bytes
from gramline.kernels import inline, kernel
from gramline.kernels.intrinsics import load_word

_EMPTY, _INTEGER, _DECIMAL, _OTHER = range(4)  # The shapes of a cell.
_ZERO, _NINE, _PLUS, _MINUS, _POINT, _E = b"09+-.e"
_EXACT_DIGITS = 15  # A float holds any integer of this many digits.
_HIGH_BITS, _SIXES, _THREES = (np.uint64(byte * 0x0101010101010101) for byte in (0xF0, 6, 0x33))
_MISSING = pa.array(["", "na", "n/a", "#n/a", "null", "none", "\\n"])
_SPECIAL = r"[-+]?(nan|inf|infinity)"


def _pattern(point: str, group: str) -> str:
    """Matches numbers, but not codes such as 007 or +44, nor integers too long for a float."""
    whole = rf"(0|[1-9]\d*|[1-9]\d{{0,2}}([{group} ']\d{{3}})+)"
    short = rf"-?(0|[1-9]\d{{0,14}}|[1-9]\d{{0,2}}([{group} ']\d{{3}}){{1,4}})"
    exponent = r"(e[-+]?([0-2]?\d)?\d|e\+?30[0-8]|e-3[0-2]\d)"
    decimal = rf"[-+]?({whole}[{point}]\d*|[{point}]\d+){exponent}?|[-+]?(0|[1-9]\d*){exponent}"
    return f"^({short}|{decimal}|{_SPECIAL})$"


_PATTERNS = {
    "integer": r"^(0|-?[1-9]\d{0,18})$",
    "point": _pattern(".", ","),
    "comma": _pattern(",", "."),
}


class Evidence(NamedTuple):
    """The forms of number that fit all the cells of a column that were examined so far."""

    forms: frozenset[str] = frozenset(_PATTERNS)
    has_number: bool = False
    has_comma: bool = False

    def __and__(self, other: "Evidence") -> "Evidence":
        forms, has_comma = self.forms & other.forms, self.has_comma or other.has_comma
        return Evidence(forms, self.has_number or other.has_number, has_comma)


def _tidy(cells: pa.Array) -> pa.Array:
    """Cells as plain ASCII in lower case, and null where they say that a value is missing."""
    if not pc.all(pc.string_is_ascii(cells), min_count=0).as_py():
        cells = pc.replace_substring(pc.utf8_normalize(cells, "NFKC"), "−", "-")
    cells = pc.ascii_lower(pc.ascii_trim_whitespace(cells))
    return pc.if_else(pc.is_in(cells, _MISSING), None, cells)


def shapes_of(cells: pa.Array) -> ByteArray:
    shapes = np.empty(len(cells), np.uint8)
    _classify(*string_bytes(cells), shapes)
    return shapes


def _all_match(cells: pa.Array, form: str) -> bool:
    """Tries a few cells first, since most columns that fail do so at once."""
    spans = (_tidy(span) for span in (cells[:16], cells[16:]) if len(span))
    return not any(pc.match_substring_regex(span, _PATTERNS[form]).false_count for span in spans)


def examine(shapes: ByteArray, column: Callable[[], pa.Array], forms: frozenset[str]) -> Evidence:
    """Which of `forms` every cell has. The cells are fetched only if their shapes do not tell."""
    widest = shapes.max(initial=_EMPTY)
    if widest <= _INTEGER or (widest == _DECIMAL and "comma" not in forms):
        return Evidence(forms - {"integer"} if widest == _DECIMAL else forms, bool(widest))
    cells = column()
    unusual = cells.filter(shapes == _OTHER)
    unproven = dict.fromkeys(_PATTERNS, unusual)
    if (shapes == _DECIMAL).any():
        forms, unproven["comma"] = forms - {"integer"}, cells.filter(shapes >= _DECIMAL)
    forms = frozenset(form for form in forms if _all_match(unproven[form], form))
    if "integer" in forms and len(unusual):
        try:
            to_numbers(unusual, "integer")
        except pa.ArrowInvalid:  # Past 64 bits.
            forms -= {"integer"}
    if not forms:
        return Evidence(forms)
    missing = _tidy(unusual).null_count if len(unusual) else 0
    has_comma = bool((string_bytes(unusual)[0] == ord(",")).any())
    return Evidence(forms, int(np.count_nonzero(shapes)) > missing, has_comma)


def stray_cell(cells: pa.Array) -> int | None:
    """The first cell that is not a number, in a column where most are."""
    sample = _tidy(cells[:64])
    for form in ("point", "comma"):
        if 2 * pc.match_substring_regex(sample, _PATTERNS[form]).true_count > len(sample):
            first = pc.index(pc.match_substring_regex(_tidy(cells), _PATTERNS[form]), False).as_py()
            return int(first) if first >= 0 else None
    return None


def choose_forms(columns: dict[int, Evidence], semicolons: bool) -> dict[int, str]:
    """Where 1,234 or 1.234 could go either way, the file's other columns decide, or its delimiter.

    A column that is still in doubt gets the form "unclear".
    """
    certain = {next(iter(e.forms)) for e in columns.values() if len(e.forms) == 1} - {"integer"}
    chosen = {}
    for column, (forms, has_number, has_comma) in columns.items():
        if not forms or not has_number:
            continue
        if "integer" in forms or len(forms) == 1:
            chosen[column] = "integer" if "integer" in forms else next(iter(forms))
        elif len(certain) == 1:
            chosen[column] = next(iter(certain))
        elif has_comma:
            chosen[column] = "comma" if semicolons else "unclear"
        else:
            chosen[column] = "point"
    return chosen


def to_numbers(cells: pa.Array, form: str) -> pa.Array:
    dtype = pa.int64() if form == "integer" else pa.float64()
    if form != "comma":
        try:
            return cells.cast(dtype)
        except pa.ArrowInvalid:
            pass
    cells = _tidy(cells)
    group = "." if form == "comma" else ","
    present = bytes(string_bytes(cells)[0].data)
    for separator in (group, " ", "'"):
        if separator.encode() in present:
            cells = pc.replace_substring(cells, separator, "")
    return pc.replace_substring(cells, ",", ".").cast(dtype)


@inline
def _after_digits(cell: ByteArray, at: int) -> int:
    # Eight bytes are all digits if each starts with the four bits 3, also after 6 is added.
    while at + 8 <= cell.size and (
        (load_word(cell, at) & _HIGH_BITS)
        | ((load_word(cell, at) + _SIXES) & _HIGH_BITS) >> np.uint64(4)
        == _THREES
    ):
        at += 8
    while at < cell.size and _ZERO <= cell[np.uint64(at)] <= _NINE:
        at += 1
    return at


@kernel
def _classify(data: ByteArray, offsets: Int64Array, shapes: ByteArray) -> None:
    """Recognises the usual numbers, such as -12 and 1.5e-07, and leaves the rest to patterns."""
    for i in range(shapes.size):
        cell = data[offsets[i] : offsets[i + 1]]
        first = 1 if cell.size and cell[0] == _MINUS else 0
        at = _after_digits(cell, first)
        shape = _OTHER if cell.size else _EMPTY
        if at == first + 1 or (at > first and cell[first] != _ZERO):
            if at == cell.size:
                shape = _INTEGER if at - first <= _EXACT_DIGITS else _OTHER
            elif cell[at] == _POINT:
                at = _after_digits(cell, at + 1)
                if at + 4 == cell.size and cell[at] == _E and cell[at + 1] in (_PLUS, _MINUS):
                    at = _after_digits(cell, at + 2)
                shape = _DECIMAL if at == cell.size else _OTHER
        shapes[i] = shape
