"""How a CSV or TSV file is laid out: its delimiter, its quoting, and where its header is."""

import re
from collections import Counter
from itertools import pairwise
from typing import NamedTuple

from gramline.storage.formats import FORMULA
from gramline.storage.readers.cells import FILLED, FIRST_CELL, LINE, UNCLOSED, Dialect, split_cells
from gramline.storage.readers.reading import Reading
from gramline.storage.readers.sniffing import NUMBER, sniff

_SAMPLE_ROWS = 100
_UNSPLIT = ord("\n")


class Layout(NamedTuple):
    dialect: Dialect
    names: tuple[str, ...]
    skipped_lines: int  # The header and all above it.


class _Row(NamedTuple):
    cells: list[str]
    line: int
    next_line: int


def find_layout(reading: Reading) -> Layout:
    head, options = reading.head, reading.options
    if b"\n" in head[:-1]:
        head = head[: head.rfind(b"\n") + 1]
    hint = re.match(rb'"?sep=([ -~\t])"?\r?\n', head)
    if hint:
        head = b"\n" + head[hint.end() :]
    tabs = reading.format != "csv"
    if tabs and b"\t" not in head and sniff(b"", head, reading.wanted) == "csv":
        tabs = False
    delimiters = options.separator or (hint and hint[1]) or (b"\t" if tabs else b",;\t|")
    dialects = [Dialect(byte, _quoting(reading, head, byte, tabs)) for byte in delimiters]
    samples = {dialect: _sample(head, dialect) for dialect in dialects}
    dialect = max(dialects, key=lambda dialect: _fit(samples[dialect], reading))
    rows = samples[dialect]
    if not rows:
        return Layout(dialect, (), 0)
    header = _header(rows, reading)
    if header is None:
        width = _usual_width(rows)
        names = [f"column{i + 1}" for i in range(width)]
        if reading.wants_pairs and width > 1:
            names[:2] = "source", "target"
        return Layout(dialect, tuple(names), int(bool(hint)))
    if len(header.cells) == 1 and not options.separator:
        dialect = dialect._replace(delimiter=_UNSPLIT)
    elif all(cell.startswith(" ") for cell in header.cells[1:]):
        dialect = dialect._replace(padded=True)
        header = next((row for row in _sample(head, dialect) if row.line == header.line), header)
    if any("\ufffd" in cell for cell in header.cells):
        raise reading.reopened().error(header.line + 1, reading.encoding_problem)
    names = [re.sub(f"^'({FORMULA})", r"\1", name) for name in header.cells]
    return Layout(dialect, _names(header.cells if tabs else names), header.next_line)


def _sample(head: bytes, dialect: Dialect) -> list[_Row]:
    """The first rows that are not blank."""
    cells = split_cells(head, dialect, final=True)
    rows: list[_Row] = []
    for row, after in pairwise(cells.rows[: 2 * _SAMPLE_ROWS].tolist()):
        if row[UNCLOSED] and rows:
            break
        if row[FILLED]:
            values = cells.values[row[FIRST_CELL] : after[FIRST_CELL]].to_pylist()
            rows.append(_Row([v.decode(errors="replace") for v in values], row[LINE], after[LINE]))
    return rows[:_SAMPLE_ROWS]


def _quoting(reading: Reading, head: bytes, delimiter: int, tabs: bool) -> bool:
    """TSV is quoted only on evidence, since sentences often start or end with a quote."""
    if reading.options.quoting != "auto":
        return reading.options.quoting == "double"
    if not tabs or b'"' not in head:
        return not tabs
    plain = _sample(head, Dialect(delimiter, False))
    names = [re.fullmatch(r'"((?:[^"]|"")*)"', cell) for cell in plain[0].cells]
    if all(names) and not any(name and re.search(r"[.!?]$", name[1]) for name in names):
        return True
    if _agreement(plain) < 1:
        quoted = _sample(head, Dialect(delimiter, True))
        return _agreement(quoted) == 1 and quoted[-1].next_line >= plain[-1].next_line
    cells = [cell for row in plain for cell in row.cells if '"' in cell]
    return bool(cells) and all(re.fullmatch(r'"[^"]*(""[^"]*)+"', cell) for cell in cells)


def _usual_width(rows: list[_Row]) -> int:
    counts = Counter(len(row.cells) for row in rows)
    return max(counts, key=lambda width: (counts[width], width))


def _agreement(rows: list[_Row]) -> float:
    return sum(len(row.cells) == len(rows[0].cells) for row in rows) / len(rows)


def _is_named(row: _Row, reading: Reading) -> bool:
    names = [name for cell in row.cells if (name := cell.strip().lower()) in reading.wanted]
    # Further down, "source" beside "source" is a word and its translation.
    return bool(names) and (not row.line or len(set(names)) == len(names))


def _fit(rows: list[_Row], reading: Reading) -> tuple[bool, bool, float, int]:
    """How well a delimiter explains the rows."""
    if not rows:
        return False, False, 0, 0
    top = _header(rows, reading) or rows[0]
    agreement = _agreement([row for row in rows if row.line >= top.line])
    # "1,5;2,5" splits evenly at commas too, but into cells that are not numbers.
    numbers = sum(bool(NUMBER.fullmatch(cell)) for cell in rows[-1].cells) / len(rows[-1].cells)
    return _is_named(top, reading), len(top.cells) > 1, agreement + numbers / 100, len(top.cells)


def _header(rows: list[_Row], reading: Reading) -> _Row | None:
    """The first row that is not a title or a comment, unless that is already data."""
    if (line := reading.options.header_line) is not None:
        return next((row for row in rows if row.line >= line - 1), None) if line else None
    width = _usual_width(rows)
    used = max(sum(map(bool, row.cells)) for row in rows if len(row.cells) == width)
    for row, below in zip(rows, [*rows[1:], rows[-1]], strict=True):
        filled = sum(bool(cell.strip()) for cell in row.cells)
        # A title may happen to be a column's name.
        outranked = filled == 1 < len(below.cells) and _is_named(below, reading)
        if _is_named(row, reading) and not outranked:
            return row
        indexed = filled == len(row.cells) - 1 and not row.cells[0]
        comment = row.cells[0].startswith("# ") and (
            len(row.cells) != width or below.cells[0].startswith("#") or _is_named(below, reading)
        )
        if not comment and len(row.cells) >= used and (2 * filled > used or indexed):
            break
    numbers = [bool(NUMBER.fullmatch(cell)) for cell in row.cells if cell.strip()]
    counted = [cell for cell in row.cells if cell] == list(map(str, range(len(numbers))))
    if all(numbers) and not (counted and len(numbers) > 1):
        # Under a header of one name, 3,6 is one number.
        return rows[0] if len(rows[0].cells) == 1 < width and row is not rows[0] else None
    if reading.wants_pairs and "text" not in reading.wanted and width > 1:
        languages = all(re.fullmatch(r"[a-z]{2}([-_]\w\w)?|src|tgt|trg", c) for c in row.cells)
        labels = width > 2 and all(re.fullmatch(r"[A-Za-z_]\w*", cell) for cell in row.cells)
        return row if languages or labels else None
    return rows[0] if any(numbers) and not counted else row


def _names(cells: list[str]) -> tuple[str, ...]:
    """Distinct names. The first may be empty, as that of a data frame's index is."""
    names: dict[str, None] = {}
    for i, cell in enumerate(cells):
        name = stem = cell.strip() or (f"column{i + 1}" if i else "")
        copy = 1
        while name in names:
            copy += 1
            name = f"{stem}_{copy}"
        names[name] = None
    return tuple(names)
