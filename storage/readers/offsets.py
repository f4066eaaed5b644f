"""Where rows end in a stored file, so that it can be read a stretch at a time."""

from collections.abc import Collection, Iterator

import numpy as np

from gramline.core.arrays import Int64Array, string_bytes
from gramline.storage.readers.cells import split_rows
from gramline.storage.readers.files import reader_of
from gramline.storage.readers.layout import find_layout
from gramline.storage.readers.lines import block_of
from gramline.storage.readers.listing import Source
from gramline.storage.readers.options import ReadOptions
from gramline.storage.readers.reading import Reading
from gramline.storage.readers.streams import HEAD_BYTES, open_source, stored_chunks


def _is_line_based(reading: Reading) -> bool:
    if reading.source.is_pipe or reader_of(reading) not in ("text", "jsonl", "csv", "tsv"):
        return False
    # UTF-16 has no byte of its own for a line break, and ISO 2022 carries state across lines.
    extends_ascii = "a\n".encode(reading.encoding) == b"a\n" and "2022" not in reading.encoding
    return extends_ascii and (reading.format != "text" or reading.options.row_per == "line")


def complete_size(
    source: Source, options: ReadOptions, text_columns: Collection[str], start: int = 0
) -> int | None:
    """Where the last row that has its line break ends, at `start` or later.

    New rows can be read from there: in a compressed file, that is its end. None if they cannot.
    """
    with Reading(source, options, frozenset(text_columns)) as reading:
        return complete_size_in(reading, start)


def complete_size_in(reading: Reading, start: int) -> int | None:
    """As `complete_size`. The reading can still give all its rows afterwards."""
    source = reading.source
    if not _is_line_based(reading):
        return None
    if reading.compression:
        return source.size
    if reader_of(reading) in ("csv", "tsv"):
        return max((int(ends[-1]) for ends in _row_ends(reading, start, None)), default=start)
    if len(reading.first_bytes) == source.size:  # A small file need not be opened again.
        return max(reading.first_bytes.rfind(reading.line_end) + 1, start)
    with open_source(source) as file:
        for stop in range(source.size, start, -HEAD_BYTES):
            first = file.seek(max(stop - HEAD_BYTES, start))
            if end := file.read(stop - first).rfind(reading.line_end) + 1:
                return first + end
    return start


def cut(
    source: Source,
    options: ReadOptions,
    text_columns: Collection[str],
    size: int,
    start: int = 0,
    stop: int | None = None,
) -> list[int]:
    """Offsets from `start` to `stop` at the ends of rows, at least `size` bytes apart."""
    cuts, stop = [start], source.size if stop is None else stop
    with Reading(source, options, frozenset(text_columns)) as reading, open_source(source) as file:
        if stop - start <= size or not _is_line_based(reading) or reading.compression:
            return [start, stop]
        if reader_of(reading) in ("csv", "tsv"):
            for ends in _row_ends(reading, start, stop):
                while cuts[-1] + size <= ends[-1]:
                    cuts.append(int(ends[np.searchsorted(ends, cuts[-1] + size)]))
        elif reading.line_end == b"\n":
            while file.seek(cuts[-1] + size - 1) < stop and file.readline():
                cuts.append(file.tell())
    return [*(end for end in cuts if end < stop), stop]


def _row_ends(reading: Reading, start: int, stop: int | None) -> Iterator[Int64Array]:
    """A line break may be inside quotes, which only a scan from a known start can tell."""
    layout = find_layout(reading)
    unfinished, line = b"", layout.skipped_lines + 1 if start else 1
    for chunk in stored_chunks(reading.source, start, stop or reading.source.size):
        data = unfinished + chunk.replace(reading.line_end, b"\n")
        rows = split_rows(
            block_of(data[: data.rfind(b"\n") + 1], line), layout.dialect, final=False
        )
        ends = start + string_bytes(rows.raw)[1][rows.lines > max(layout.skipped_lines, line)]
        if len(ends):
            yield ends
        unfinished, start, line = data[rows.size :], start + rows.size, int(rows.lines[-1])
        reading.check_size(None, len(unfinished), ". A quote may have been left open")
