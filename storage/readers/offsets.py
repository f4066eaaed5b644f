"""Where rows end in a stored file, so that it can be read a stretch at a time."""

from collections.abc import Collection, Iterator

import numpy as np

from gramline.storage.readers.files import reader_of
from gramline.storage.readers.listing import Source
from gramline.storage.readers.options import ReadOptions
from gramline.storage.readers.reading import Reading
from gramline.storage.readers.streams import HEAD_BYTES, open_source, stored_chunks


def _is_line_based(reading: Reading) -> bool:
    # UTF-16 has no byte of its own for a line break, and ISO 2022 carries state across lines.
    options = reading.options
    if reading.source.is_pipe or not (options.is_utf8 or _extends_ascii(options.encoding)):
        return False
    reader = reader_of(reading)
    return reader in ("jsonl", "csv", "tsv") or (reader == "text" and options.row_per == "line")


def _extends_ascii(encoding: str) -> bool:
    return "a\n".encode(encoding) == b"a\n" and "2022" not in encoding


def complete_size(
    source: Source, options: ReadOptions, text_columns: Collection[str], start: int = 0
) -> int | None:
    """Where the last row that has its line break ends, at `start` or later.

    New rows can be read from there: in a compressed file, that is its end. None if they cannot.
    """
    with Reading(source, options, text_columns) as reading:
        if not _is_line_based(reading):
            return None
        if reading.is_compressed:
            return source.size
        if reader_of(reading) in ("csv", "tsv"):
            return max(_cell_row_ends(reading, start, source.size), default=start)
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
    stop = source.size if stop is None else stop
    cuts = [start]
    with Reading(source, options, text_columns) as reading:
        if stop - start > size and _is_line_based(reading) and not reading.is_compressed:
            row_ends = _cell_row_ends if reader_of(reading) in ("csv", "tsv") else _line_ends
            for end in row_ends(reading, start, stop, size):
                if cuts[-1] + size <= end < stop:
                    cuts.append(end)
    return [*cuts, stop]


def _line_ends(reading: Reading, start: int, stop: int, step: int) -> Iterator[int]:
    with open_source(reading.source) as file:
        at = start + step - 1
        while file.seek(at) < stop and (chunk := file.read(HEAD_BYTES)):
            if end := chunk.find(reading.line_end) + 1:
                yield at + end
                at += end + step - 1
            else:
                at += len(chunk)


def _cell_row_ends(reading: Reading, start: int, stop: int, step: int = 1 << 62) -> Iterator[int]:
    """The ends of some rows below the header, always including the last row.

    A line break may be inside quotes, which only a scan from a known start can tell.
    """
    from gramline.storage.readers.cells import FIRST_BYTE, LINE, split_cells
    from gramline.storage.readers.layout import find_layout

    layout = find_layout(reading)
    header_lines = 0 if start else layout.skipped_lines
    unfinished, at = b"", start
    for chunk in stored_chunks(reading.source, start, stop):
        unfinished += chunk.replace(reading.line_end, b"\n")
        if at == 0 and unfinished.startswith(b"\xef\xbb\xbf"):
            unfinished, at = unfinished[3:], 3
        cells = split_cells(unfinished[: unfinished.rfind(b"\n") + 1], layout.dialect, final=False)
        ends = cells.rows[cells.rows[:, LINE] >= max(header_lines, 1), FIRST_BYTE]
        if len(ends):
            # The first end in each stretch of `step` bytes, and the last of all.
            _, firsts = np.unique((at - start + ends.astype(np.int64)) // step, return_index=True)
            yield from (at + int(end) for end in (*ends[firsts], ends[-1]))
        unfinished, at = unfinished[cells.size :], at + cells.size
        header_lines -= int(cells.rows[-1, LINE])
        reading.check_size(None, len(unfinished), ". A quote may have been left open")
