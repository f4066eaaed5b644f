"""CSV and TSV as rows and cells. Arrow parses them, once they are regular as in RFC 4180.

Arrow would drop a stray quote, merge rows after one that is left open, and end a row at a lone
carriage return, all without a word. So the rare block that has one of these is rewritten first.
"""

import re
from bisect import bisect
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from gramline.core.arrays import Int64Array, string_bytes
from gramline.storage.readers.lines import Block, block_of, pieces_of, positions

_INSIDE_QUOTES = {
    "double": rb'(?:[^"]++|"")*+',
    "backslash": rb'(?:[^"\\]++|\\.)*+',
    "none": b"(?!)",
}
_UNCLOSED = 'a quote is never closed. If quotes are plain text here, set quoting = "none"'
_BACKSLASHED = 'a quote is written as \\". Set quoting = "backslash" (--quoting backslash)'


class Dialect(NamedTuple):
    delimiter: bytes
    quoting: str  # "double", "backslash" or "none".
    padded: bool = False  # A space follows each delimiter.


class Rows(NamedTuple):
    raw: pa.Array  # Each row as the file has it.
    regular: pa.Array  # Each as Arrow is to read it.
    is_quoted: bool  # Whether a quote in `regular` is more than text.
    lines: Int64Array  # The line on which each row starts, and the one after the last.
    size: int  # The bytes that the rows take in the file.
    problems: dict[int, str]


@cache
def _cell_pattern(dialect: Dialect) -> re.Pattern[bytes]:
    """A quote opens a cell only if another closes it, just before a delimiter or a line's end."""
    end, inside = re.escape(dialect.delimiter) + rb"\n", _INSIDE_QUOTES[dialect.quoting]
    start = rb"(?<![^%b])%b" % (end, rb"(?:(?<=[^\n]) )?+" if dialect.padded else b"")
    return re.compile(rb'(?s)%b(?:"(%b)"[ \r]*?|([^%b]*))(?=[%b])' % (start, inside, end, end))


def _content(cell: re.Match[bytes], dialect: Dialect) -> bytes:
    quoted, plain = cell.groups()
    if quoted is None:
        return plain.rstrip(b"\r") if cell.string[cell.end()] == ord("\n") else plain
    if dialect.quoting == "backslash":
        return re.sub(rb'\\(["\\])', rb"\1", quoted)
    return quoted.replace(b'""', b'"')


def cells_of(row: bytes, dialect: Dialect) -> list[str]:
    cells = _cell_pattern(dialect).finditer(row)
    return [_content(cell, dialect).decode(errors="replace") for cell in cells]


def split_rows(block: Block, dialect: Dialect, final: bool) -> Rows:
    """Unless the block is `final`, a last row whose quote may yet be closed is left out."""
    is_quoted = dialect.quoting != "none" and b'"' in block.data
    quotes = positions(block.data, b'"') if is_quoted else np.zeros(0, np.int64)
    regular, problems = block, dict[int, str]()
    if not _is_regular(block.data, quotes, dialect, final):
        regular, problems = _rewritten(block.data, dialect, final)
        is_quoted, quotes = True, positions(regular.data, b'"')
    elif dialect.padded:
        regular = block_of(block.data.replace(dialect.delimiter + b" ", dialect.delimiter))
    # A row starts on each line that has an even number of quotes before it.
    next_lines, count = regular.offsets.searchsorted(quotes, "right"), len(regular.offsets)
    starts = np.flatnonzero(np.bincount(next_lines, minlength=count)[:count].cumsum() & 1 == 0)
    offsets = block.offsets[starts]
    return Rows(
        raw=pieces_of(block.data, offsets),
        regular=pieces_of(regular.data, regular.offsets[starts]),
        is_quoted=is_quoted,
        lines=block.line + starts,
        size=int(offsets[-1]),
        problems={bisect(offsets, at) - 1: problems[at] for at in problems if at < offsets[-1]},
    )


def _is_regular(data: bytes, quotes: Int64Array, dialect: Dialect, final: bool) -> bool:
    if len(quotes) and (dialect.quoting != "double" or dialect.padded or final):
        return False
    codes = np.frombuffer(data, np.uint8)
    if b"\r" in data:
        returns = positions(data, b"\r")
        lone = returns[codes[returns + 1] != ord("\n")]
        if (np.searchsorted(quotes, lone) % 2 == 0).any():
            return False
    beside_quotes = np.append(codes[quotes[::2] - 1], codes[quotes[1::2] + 1])
    return not beside_quotes.tobytes().translate(None, b'"\r\n' + dialect.delimiter)


def _rewritten(data: bytes, dialect: Dialect, final: bool) -> tuple[Block, dict[int, str]]:
    """The same lines with every cell in regular quotes, and what is wrong at which byte."""
    problems, opening = {}, re.compile(b'(?s)"' + _INSIDE_QUOTES[dialect.quoting])
    backslashed = _cell_pattern(dialect._replace(quoting="backslash"))

    def in_quotes(cell: re.Match[bytes]) -> bytes:
        if cell[2] and (opened := opening.match(data, cell.start(2))):
            if opened.end() == len(data) and not final:
                return b'"'  # The next block may close it.
            if (other := backslashed.match(data, cell.start())) and other[1]:
                problems[cell.start()] = _BACKSLASHED
            elif b"\n" in opened[0]:
                problems[cell.start()] = _UNCLOSED
        content = _content(cell, dialect)
        return b'"%b"' % content.replace(b'"', b'""') if content or cell[1] is not None else b""

    return block_of(_cell_pattern(dialect).sub(in_quotes, data)), problems


def parse_rows(
    rows: pa.Array, delimiter: bytes, is_quoted: bool, width: int
) -> tuple[list[pa.Array], dict[int, int]]:
    """The columns of regular rows, and the width of each row that does not fit them.

    An empty cell is null, unless it is in quotes. Blank cells past the last column are dropped.
    """
    names, misfits, data = list(map(str, range(width))), {}, string_bytes(rows)[0]
    if not len(rows):
        return [pa.array([], pa.string())] * width, {}

    def skip(row: pa.csv.InvalidRow) -> str:
        misfits[row.number - 1] = row.actual_columns
        return "skip"

    table = pa.csv.read_csv(
        pa.py_buffer(data),
        pa.csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
        pa.csv.ParseOptions(
            delimiter=delimiter.decode(),
            quote_char='"' if is_quoted else False,
            ignore_empty_lines=False,
            invalid_row_handler=skip,
        ),
        pa.csv.ConvertOptions(
            check_utf8=False,
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )
    if surplus := {row: cells - width for row, cells in misfits.items() if cells > width}:
        trimmed, blank = rows.to_pylist(), rb'%b(?: *|" *")' % re.escape(delimiter)
        for row, cells in surplus.items():
            trimmed[row] = re.sub(rb"(?:%b){%d}\r?\n\Z" % (blank, cells), b"\n", trimmed[row])
        if not (trimmed := pa.array(trimmed)).equals(rows):
            return parse_rows(trimmed, delimiter, is_quoted, width)
    return [column.chunk(0) for column in table.columns], misfits
