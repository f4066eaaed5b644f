"""Plain text: a row for each line, paragraph or file, or a pair on each line."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import Array
from gramline.storage.readers.lines import block_of, pieces_of, without_line_ends
from gramline.storage.readers.reading import BadRow, Reading
from gramline.storage.readers.values import no_rows, text_name

Rows = tuple[pa.Array, Array]
"""Rows as `binary` with their line breaks, and the line on which each starts."""

_SAMPLE_LINES = 200


def most_lines_have(reading: Reading, pattern: str) -> bool:
    sample = reading.head.split(b"\n", _SAMPLE_LINES)[:_SAMPLE_LINES]
    found = [bool(re.search(pattern.encode(), line)) for line in sample if line.strip()]
    return 2 * sum(found) >= len(found) > 0


def pair_separator(reading: Reading) -> str | None:
    """What most lines have between source and target, if pairs are wanted."""
    if reading.wants_pairs and reading.options.row_per == "line":
        for separator in ("|||",) if "text" in reading.wanted else ("|||", "\t"):
            if most_lines_have(reading, re.escape(separator)):
                return separator
    return None


def read_text(reading: Reading) -> Iterator[pa.RecordBatch]:
    name, rows = text_name(reading.wanted), _ROWS[reading.options.row_per](reading)
    parse = _split_pairs if pair_separator(reading) else _texts
    yield no_rows(["source", "target"] if name == "source" else [name])
    for batch, bad in reading.map(partial(parse, reading), rows):
        reading.reject(bad)
        yield batch


def _lines(reading: Reading) -> Iterator[Rows]:
    return ((pieces_of(block.data, block.offsets), block.numbers) for block in reading.blocks())


def _paragraphs(reading: Reading) -> Iterator[Rows]:
    """Stretches of lines that are not blank."""
    unfinished, line = b"", 1
    for block in chain(reading.blocks(), [block_of(b"\n")]):
        data, offsets, _ = block_of(unfinished + block.data.replace(b"\r\n", b"\n"))
        blank = np.asarray(pc.match_substring_regex(pieces_of(data, offsets), r"^[\s\v]*$"))
        done = int(np.flatnonzero(blank).max(initial=-1)) + 1
        edges = np.flatnonzero(np.diff(blank[:done], prepend=True))  # Starts and ends in turn.
        if len(edges):
            yield pieces_of(data, offsets[edges])[::2], line + edges[::2]
        unfinished, line = data[offsets[done] :], line + done
        reading.check_size(line, len(unfinished))


def _whole_file(reading: Reading) -> Iterator[Rows]:
    data = bytearray()
    for block in reading.blocks():
        data += block.data.replace(b"\r\n", b"\n")
        reading.check_size(None, len(data) - 1)
    yield pa.array([bytes(data) or b"\n"]), np.ones(1)


_ROWS = {"line": _lines, "paragraph": _paragraphs, "file": _whole_file}


def _texts(reading: Reading, rows: Rows) -> tuple[pa.RecordBatch, list[BadRow]]:
    good, bad = reading.sort_out(*rows, {})
    columns = {
        text_name(reading.wanted): without_line_ends(rows[0].filter(good) if bad else rows[0])
    }
    if reading.options.row_per == "file":
        columns["path"] = pa.repeat(reading.source.name, int(good.sum()))
    return pa.record_batch(columns), bad


def _split_pairs(reading: Reading, rows: Rows) -> tuple[pa.RecordBatch, list[BadRow]]:
    halves = pc.split_pattern(rows[0], "|||")
    bars = pc.list_value_length(halves).to_numpy() - 1
    problems = {
        row: f'a pair needs one "|||", but this line has {bars[row]}'
        for row in np.flatnonzero(bars != 1).tolist()
        if rows[0][row].as_py().strip()
    }
    good, bad = reading.sort_out(*rows, problems)
    first = halves.offsets.to_numpy()[:-1][good]
    # A blank line has one piece, which serves as both sides.
    sides = [halves.values.take(at).view(pa.string()) for at in (first, first + bars[good])]
    return pa.record_batch(list(map(pc.ascii_trim_whitespace, sides)), ["source", "target"]), bad
