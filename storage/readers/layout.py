"""How a CSV or TSV file is laid out: its delimiter, its quoting, and where its header is."""

import re
from collections import Counter
from typing import NamedTuple

from gramline.storage.formats import ESCAPED_HEADER
from gramline.storage.readers.cells import Dialect, cells_of, split_rows
from gramline.storage.readers.lines import block_of
from gramline.storage.readers.reading import Reading
from gramline.storage.readers.sniffing import NUMBER, sniff

_SAMPLE_ROWS, _SAMPLE_BYTES = 100, 1 << 16
_UNSPLIT = b"\x1f"  # The delimiter of a file of one column: a byte that text never has.
_LANGUAGE_CODE = re.compile(r"[a-zA-Z]{2}([-_]\w\w)?|src|tgt|trg")
_NAME_OF_A_SIDE = re.compile(
    r"(?i)((source|target|src|tgt|trg|original|translat(ion|ed)|sentence|text|input|output|eng"
    r"|english|french|german|spanish|italian|portuguese|dutch|russian|arabic|hindi|chinese|japanese"
    r"|korean|deutsch|français|español|words|sentences|phrases)[\W\d]*"
    r"|[a-z]+_[a-z\d_]+)+"
)
_URL_OR_ID = re.compile(r"\w+://\S+|www\.\S+|[!-~]*\d[!-~]*|[\W\d_]+")


class Layout(NamedTuple):
    dialect: Dialect
    names: tuple[str, ...]
    skipped_lines: int  # The header and all above it.
    escapes_formulas: bool = False


class _Row(NamedTuple):
    cells: list[str]
    line: int
    next_line: int


def find_layout(reading: Reading) -> Layout:
    head, options = reading.head, reading.options
    if head.count(b"\n", 0, _SAMPLE_BYTES) > 1 or len(head) >= _SAMPLE_BYTES:
        head = head[: head.rfind(b"\n", 0, _SAMPLE_BYTES) + 1 or None]
    hint = re.match(rb'"?sep=([ -~\t])"?\r?\n', head)
    head = (b"\n" + head[hint.end() :] if hint else head) + b"\n"
    tabs = reading.format != "csv" and (b"\t" in head or sniff(head, reading.wanted) != "csv")
    given = options.separator or (hint and hint[1])
    delimiters = [given] if given else [b"\t"] if tabs else [b",", b";", b"\t", b"|"]
    dialects = [Dialect(byte, _quoting(reading, head, byte, tabs)) for byte in delimiters]
    samples = {dialect: rows for dialect in dialects if (rows := _sample(head, dialect))}
    if not samples:
        return Layout(dialects[0], (), 0)
    dialect, rows = max(samples.items(), key=lambda sample: _fit(sample[1], reading))
    header = _top_row(rows, reading)
    if header is None or not _is_header(header, rows, reading):
        if header and header is not rows[0] and not reading.start:
            reading.note(rows[0].line, "with no header below it, it is a row and not a title")
        return Layout(dialect, _default_names(rows, reading), int(bool(hint)))
    if any("\ufffd" in cell for cell in header.cells):
        raise reading.error(None, f"in the header, {reading.encoding_problem}")
    text = head.split(b"\n", header.line - 1)[-1]
    if len(header.cells) == 1 and not options.separator:
        dialect = dialect._replace(delimiter=_UNSPLIT)
    elif all(cell.startswith(" ") for cell in header.cells[1:]):
        dialect = dialect._replace(padded=True)
    names = _distinct(_sample(text, dialect)[0].cells)
    escapes = not tabs and re.match(ESCAPED_HEADER, text)
    return Layout(dialect, names, header.next_line - 1, bool(escapes))


def _sample(head: bytes, dialect: Dialect) -> list[_Row]:
    """The first rows that are neither blank nor malformed."""
    rows = split_rows(block_of(head), dialect, final=True)
    lines, sample = rows.lines.tolist(), list[_Row]()
    for row, raw in enumerate(rows.raw[: 2 * _SAMPLE_ROWS].to_pylist()):
        if row in rows.problems and sample:
            break
        if raw.strip(b" \t\r\n" + dialect.delimiter):
            sample.append(_Row(cells_of(raw, dialect), lines[row], lines[row + 1]))
    return sample[:_SAMPLE_ROWS]


def _quoting(reading: Reading, head: bytes, delimiter: bytes, tabs: bool) -> str:
    """TSV is quoted only on evidence, since sentences often start or end with a quote."""
    if reading.options.quoting != "auto":
        return reading.options.quoting
    if not tabs or b'"' not in head:
        return "none" if tabs else "double"
    plain, quoted = (_sample(head, Dialect(delimiter, quoting)) for quoting in ("none", "double"))
    top = (_top_row(plain, reading) or plain[0]).line  # Titles are no evidence.
    plain, quoted = ([row for row in rows if row.line >= top] or rows for rows in (plain, quoted))
    has_quoted_names = all(re.fullmatch(r'"([^"]|"")*(?<![.!?])"', c) for c in plain[0].cells)
    every_cell = (re.fullmatch(r'"([^"]|"")*"', cell) for row in plain for cell in row.cells)
    if has_quoted_names or (len(plain) > 3 and all(every_cell)):
        return "double"
    if _agreement(plain) < 1:
        is_quoted = _agreement(quoted) == 1 and quoted[-1].next_line >= plain[-1].next_line
    else:
        cells = [cell for row in plain for cell in row.cells if '"' in cell]
        is_quoted = bool(cells) and all(re.fullmatch(r'"[^"]*?(["\\]"[^"]*?)+"', c) for c in cells)
    return "double" if is_quoted else "none"


def _usual_width(rows: list[_Row]) -> int:
    counts = Counter(len(row.cells) for row in rows)
    return max(counts, key=lambda width: (counts[width], width))


def _agreement(rows: list[_Row]) -> float:
    return sum(len(row.cells) == len(rows[0].cells) for row in rows) / len(rows)


def _numbers(row: _Row) -> list[str]:
    return [cell.strip() for cell in row.cells if NUMBER.fullmatch(cell)]


def _is_named(row: _Row, reading: Reading) -> bool:
    names = [name for cell in row.cells if (name := cell.strip().lower()) in reading.wanted]
    # Further down, "source" beside "source" is a word and its translation.
    return bool(names) and (row.line == 1 or len(set(names)) == len(names))


def _fit(rows: list[_Row], reading: Reading) -> tuple[bool, bool, float, int]:
    """How well a delimiter explains the rows."""
    top = _top_row(rows, reading) or rows[0]
    agreement = _agreement([row for row in rows if row.line >= top.line])
    # "1,5;2,5" splits evenly at commas too, but into cells that are not numbers.
    numbers = len(_numbers(rows[-1])) / len(rows[-1].cells)
    return _is_named(top, reading), len(top.cells) > 1, agreement + numbers / 100, len(top.cells)


def _top_row(rows: list[_Row], reading: Reading) -> _Row | None:
    """The first row that is not a title or a comment."""
    if (line := reading.options.header_line) is not None:
        return next((row for row in rows if row.line >= line), None) if line else None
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
    # Under a header of one name, 3,6 is one number.
    return rows[0] if len(rows[0].cells) == 1 and _numbers(row) and not indexed else row


def _is_header(top: _Row, rows: list[_Row], reading: Reading) -> bool:
    if reading.options.header_line or _is_named(top, reading):
        return True
    names, numbers = [cell.strip() for cell in top.cells if cell.strip()], _numbers(top)
    # A data frame numbers the columns that have no name.
    if len(numbers) > 1 and numbers == list(map(str, range(len(numbers)))):
        return True
    if reading.wants_pairs and "text" not in reading.wanted and len(top.cells) > 1:
        return len(set(names)) == len(names) > 1 and (
            all(map(_LANGUAGE_CODE.fullmatch, names))
            or any(len(name) < 30 and _NAME_OF_A_SIDE.fullmatch(name) for name in names)
            or (len(top.cells) > 2 and all(name.isidentifier() for name in names))
        )
    if len(numbers) in (0, len(names)):
        return not numbers
    years = [all(re.fullmatch(r"(19|20)\d\d", n) for n in _numbers(row)) for row in (top, rows[-1])]
    if years == [True, False]:
        return True
    raise reading.error(
        None,
        f'line {top.line} has the number "{numbers[0]}", so it may be data and not a header. Set '
        f"header_line = 0 (--header-line 0) if there is no header, or {top.line} if this is it",
    )


def _default_names(rows: list[_Row], reading: Reading) -> tuple[str, ...]:
    """Without a header, the first two columns are a pair only if they hold its sentences."""
    width = _usual_width(rows)
    names = [f"column{i + 1}" for i in range(width)]
    if reading.wants_pairs and width > 1 and reading.wanted.isdisjoint(names):
        columns = list(zip(*(row.cells for row in rows if len(row.cells) == width), strict=True))
        words = [sum(cell.count(" ") for cell in cells) for cells in columns]
        for cells in columns[:2]:
            are_tags = any(words[2:]) and all(re.fullmatch(r"(?a)[\w./-]*\w", c) for c in cells)
            if are_tags or 2 * sum(bool(_URL_OR_ID.fullmatch(c)) for c in cells) > len(cells):
                wordiest = sorted(range(width), key=words.__getitem__)[-2:]
                source, target = (names[i] for i in sorted(wordiest))
                raise reading.error(
                    None,
                    f'its first two columns may not be the pair, as one has "{cells[0][:60]}".\n'
                    f"Name two of them, as in --column source={source} --column target={target}, "
                    f'or in a project columns = {{ source = "{source}", target = "{target}" }}',
                )
        names[:2] = "source", "target"
    return tuple(names)


def _distinct(cells: list[str]) -> tuple[str, ...]:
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
