"""Which columns are numbers: those where every cell is one, and converting it loses nothing."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import string_bytes

Forms = frozenset[str]
"""The forms of number that fit all the cells of a column that were examined so far."""

_MISSING = pa.array(["", "na", "n/a", "#n/a", "null", "none", "\\n"])


def _pattern(point: str, group: str) -> str:
    """Matches numbers, but not codes such as 007 or +44, nor integers too long for a float."""
    whole = rf"(0|[1-9]\d*|[1-9]\d{{0,2}}([{group} ']\d{{3}})+)"
    short = rf"-?(0|[1-9]\d{{0,14}}|[1-9]\d{{0,2}}([{group} ']\d{{3}}){{1,4}})"
    exponent = r"(e[-+]?([0-2]?\d)?\d|e\+?30[0-8]|e-3[0-2]\d)"
    decimal = rf"[-+]?({whole}[{point}]\d*|[{point}]\d+){exponent}?|[-+]?(0|[1-9]\d*){exponent}"
    return f"^({short}|{decimal}|[-+]?(nan|inf|infinity))$"


_PATTERNS = {
    "missing": "^$",
    "integer": r"^-?(0|[1-9]\d{0,18})$",
    "no comma": _pattern(".", ""),
    "point": _pattern(".", ","),
    "comma": _pattern(",", "."),
}
POSSIBLE_FORMS = {  # For each decimal mark.
    "auto": frozenset(_PATTERNS),
    "point": frozenset(["missing", "integer", "point"]),
    "comma": frozenset(["missing", "integer", "comma"]),
}


def _tidy(cells: pa.Array) -> pa.Array:
    """Cells as plain ASCII in lower case, and null where they say that a value is missing."""
    if not pc.all(pc.string_is_ascii(cells), min_count=0).as_py():
        cells = pc.replace_substring(pc.utf8_normalize(cells, "NFKC"), "−", "-")
    cells = pc.ascii_lower(pc.ascii_trim_whitespace(cells))
    return pc.if_else(pc.is_in(cells, _MISSING), None, cells)


def _matching(cells: pa.Array, forms: Forms) -> Forms:
    tidy = _tidy(cells)
    return frozenset(
        f for f in forms if not pc.match_substring_regex(tidy, _PATTERNS[f]).false_count
    )


def fitting_forms(cells: pa.Array, forms: Forms) -> Forms:
    """Those of `forms` that every cell has. The slow patterns see as few cells as will do."""
    cells = cells.drop_null()
    if "missing" in forms or ("comma" in forms and "integer" not in forms):
        forms = _matching(cells[:64], forms)
    if forms and "missing" not in forms and ("integer" in forms or "comma" not in forms):
        with suppress(pa.ArrowInvalid):
            cells = _unusual(cells, cells.cast(pa.int64() if "integer" in forms else pa.float64()))
    if forms and len(cells) and "integer" in (forms := _matching(cells, forms)):
        try:
            to_numbers(cells, "integer")
        except pa.ArrowInvalid:  # Past 64 bits.
            return forms - {"integer"}
    return forms


def _unusual(cells: pa.Array, values: pa.Array) -> pa.Array:
    """Of cells that Arrow has read as numbers, those that may lose by it: 007, +44, 1e999."""
    data, offsets = string_bytes(cells)
    starts = offsets[:-1] + (data[offsets[:-1]] == ord("-"))
    first, second = data[starts], data.take(starts + 1, mode="clip")
    padded = (first == ord("0")) & (second != ord(".")) & (starts + 1 < offsets[1:])
    return cells.filter(padded | (first < ord("0")) | ~(np.abs(values.to_numpy()) < 1e15))


def stray_cell(cells: pa.Array) -> int | None:
    """The first cell that is not a number, in a column where most are, or are amounts like $5."""
    sample = pc.replace_substring_regex(_tidy(cells[:64]), r"\s?[%\p{Sc}]\s?| [a-z]{1,3}$", "")
    for pattern in _PATTERNS["point"], _PATTERNS["comma"]:
        if 2 * pc.match_substring_regex(sample, pattern).true_count > len(sample):
            first = pc.index(pc.match_substring_regex(_tidy(cells), pattern), False).as_py()
            return int(first) if first >= 0 else None
    return None


def choose_forms(columns: dict[int, Forms], semicolons: bool) -> dict[int, str]:
    """Where 1,234 or 1.234 could go either way, the file's other columns decide, or its delimiter.

    A column that is still in doubt gets the form "unclear".
    """
    numeric = {
        column: forms for column, forms in columns.items() if forms and "missing" not in forms
    }
    marks = {column: forms & {"point", "comma"} for column, forms in numeric.items()}
    certain = {min(marks[c]) for c in numeric if len(marks[c]) == 1 and "integer" not in numeric[c]}
    chosen = {}
    for column, forms in numeric.items():
        if "integer" in forms:
            chosen[column] = "integer"
        elif len(marks[column]) == 1 or len(certain) == 1:
            chosen[column] = min(marks[column] if len(marks[column]) == 1 else certain)
        else:
            chosen[column] = (
                "point" if "no comma" in forms else "comma" if semicolons else "unclear"
            )
    return chosen


def to_numbers(cells: pa.Array, form: str) -> pa.Array:
    dtype = pa.int64() if form == "integer" else pa.float64()
    if form != "comma":
        with suppress(pa.ArrowInvalid):
            return cells.cast(dtype)
    cells = _tidy(cells)
    present = bytes(string_bytes(cells)[0].data)
    for separator in ("." if form == "comma" else ",", " ", "'"):
        if separator.encode() in present:
            cells = pc.replace_substring(cells, separator, "")
    return pc.replace_substring(cells, ",", ".").cast(dtype)
