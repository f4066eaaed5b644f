"""CSV and TSV bytes as cells. A quote or a lone carriage return never merges or splits rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gramline.core.arrays import BoolArray, ByteArray, Int32Array, frozen, strings_from
from gramline.kernels import inline, kernel
from gramline.kernels.intrinsics import load_word, store_word
from gramline.kernels.scanning import before_first, equal
from gramline.storage.readers.reading import Block, Reading
from gramline.storage.readers.streams import count_lines

_NEWLINE, _RETURN, _SPACE, _QUOTE = b'\n\r "'
# The columns of `Cells.rows`.
FIRST_CELL, FIRST_BYTE, LINE, FILLED, UNCLOSED = range(5)


class Dialect(NamedTuple):
    delimiter: int  # A line feed, in a file of one column.
    quoting: bool
    padded: bool = False  # A space follows each delimiter.


class Cells(NamedTuple):
    data: bytes
    line: int  # The number of the first line.
    values: pa.Array  # Every cell, as `binary`, without its quotes.
    quoted: BoolArray
    # For each row, and then the end: its first cell, byte and line (from 0); how many cells it has
    # up to the last that is not blank; and whether it opens a quote that is never closed.
    rows: Int32Array

    @property
    def size(self) -> int:
        """The bytes that complete rows take."""
        return int(self.rows[-1, FIRST_BYTE])

    def raw(self, row: int) -> bytes:
        return self.data[self.rows[row, FIRST_BYTE] : self.rows[row + 1, FIRST_BYTE]]


def split_cells(data: bytes, dialect: Dialect, final: bool, line: int = 1) -> Cells:
    """Unless the data is `final`, it stops before a row whose quote may yet be closed."""
    # Pages that are never written are never allocated, so sizing for the worst case is free.
    text = np.empty(len(data), np.uint8)
    ends = np.empty(len(data) + 3, np.int32)
    quoted = np.empty(len(data) + 3, np.bool_)
    rows = np.empty((count_lines(data) + 2, 5), np.int32)
    source = frozen(np.frombuffer(data, np.uint8))
    count = _split(source, *dialect, final, text, ends, quoted, rows)
    cells = rows[count, FIRST_CELL]
    values = strings_from(text[: ends[cells]], ends[: cells + 1]).view(pa.binary())
    return Cells(data, line, values, quoted[:cells], rows[: count + 1])


def cell_blocks(reading: Reading, dialect: Dialect, skipped_lines: int) -> Iterator[Cells]:
    def prepare(block: Block) -> tuple[bytes, Cells | None]:
        """A block without quotes most likely starts at a row, so it need not wait for its turn."""
        data, line = block
        if line <= skipped_lines:
            skip = skipped_lines - line + 1
            data, line = b"".join(data.split(b"\n", skip)[skip:]), skipped_lines + 1
        quotes = dialect.quoting and b'"' in data
        return data, None if quotes else split_cells(data, dialect, False, line)

    unfinished, line = b"", skipped_lines + 1
    for data, cells in reading.map(prepare, reading.blocks()):
        if unfinished or cells is None:
            cells = split_cells(unfinished + data, dialect, False, line)
        yield cells
        unfinished, line = cells.data[cells.size :], line + int(cells.rows[-1, LINE])
        reading.check_size(line, len(unfinished), ". A quote may have been left open")
    if unfinished:
        yield split_cells(unfinished, dialect, True, line)


@inline
def _after_spaces(data: ByteArray, at: int) -> int:
    while at < data.size and (data[at] == _SPACE or data[at] == _RETURN):
        at += 1
    return at


@inline
def _copy_until(data: ByteArray, start: int, text: ByteArray, out: int, stop: int) -> int:
    """Copies up to `stop` or a line's end, and gives the length. `out` is at most `start`."""
    length, plain = 0, 8
    while plain == 8 and start + length + 8 <= data.size:
        word = load_word(data, start + length)
        store_word(text, out + length, word)
        plain = before_first(equal(word, stop) | equal(word, _NEWLINE))
        length += plain
    while plain == 8 and start + length < data.size:
        byte = text[out + length] = data[start + length]
        plain = 0 if (byte == stop) | (byte == _NEWLINE) else 8
        length += plain >> 3
    return length


@kernel
def _split(
    data: ByteArray,
    delimiter: int,
    quoting: bool,
    padded: bool,
    final: bool,
    text: ByteArray,
    ends: Int32Array,
    quoted: BoolArray,
    rows: Int32Array,
) -> int:
    """A quote opens a cell only if another closes it, just before a delimiter or a line's end."""
    size = data.size
    at = out = cell = row = line = ends[0] = 0
    while True:
        rows[row, FIRST_CELL], rows[row, FIRST_BYTE], rows[row, LINE] = cell, min(at, size), line
        rows[row, FILLED] = rows[row, UNCLOSED] = 0
        if at >= size:
            return row
        more = True
        while more:
            quoted[cell] = False
            if padded and cell > rows[row, FIRST_CELL] and at < size and data[at] == _SPACE:
                at += 1
            if quoting and at < size and data[at] == _QUOTE:
                i, breaks = at + 1, 0
                while i < size:
                    plain = _copy_until(data, i, text, out, _QUOTE)
                    i, out = i + plain, out + plain
                    if i == size:
                        break
                    byte = data[i]
                    if byte == _QUOTE:
                        if i + 1 == size or data[i + 1] != _QUOTE:
                            break
                        i += 1
                    breaks += byte == _NEWLINE
                    text[out] = byte
                    out += 1
                    i += 1
                if i == size and not final:
                    return row
                after = _after_spaces(data, i + 1) if delimiter != _SPACE else i + 1
                if i < size and (
                    after == size or data[after] == delimiter or data[after] == _NEWLINE
                ):
                    quoted[cell] = True
                    at, line = after, line + breaks
                else:
                    out = ends[cell]
                    rows[row, UNCLOSED] |= i == size or breaks > 0
            blank = not quoted[cell]
            if blank:
                plain, first_filled = _copy_until(data, at, text, out, delimiter), at
                at, out = at + plain, out + plain
                while first_filled < at and data[first_filled] <= _SPACE:
                    first_filled += 1
                blank = first_filled == at
            more = at < size and data[at] != _NEWLINE
            while not (more or quoted[cell]) and out > ends[cell] and text[out - 1] == _RETURN:
                out -= 1
            cell += 1
            ends[cell] = out
            if not blank:
                rows[row, FILLED] = cell - rows[row, FIRST_CELL]
            at += 1
        line += 1
        row += 1
