"""Parallel text in two files: line n of one with line n of the other."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.progress import quantity
from gramline.storage.readers.lines import pieces_of, without_line_ends
from gramline.storage.readers.reading import BadRow, Reading
from gramline.storage.readers.text import most_lines_have
from gramline.storage.readers.values import no_rows

LANGUAGE_ENDING = r"\.[a-z]{2}(\.txt)?(\.(gz|zst|bz2|xz))?$"
_ID = r"^(?P<id>[!-~]+)\t"


def has_ids(reading: Reading) -> bool:
    """Whether the lines are an id, a tab and one text. A word is an id only in a file like x.en."""
    digit = "" if re.search(LANGUAGE_ENDING, reading.source.name) else r"^(?=\S*\d)"
    return most_lines_have(reading, digit + _ID + r"[^\t]*$")


def read_parallel(pair: Reading) -> Iterator[pa.RecordBatch]:
    if len(pair.source.sides) != 2:
        raise pair.error(
            None,
            "the file with its other side is missing or not named. Files such as news.en and "
            'news.fr are paired with language_pair = ["en", "fr"] (--language-pair en,fr)',
        )
    first, second = sides = [replace(pair, source=side, stop=None) for side in pair.source.sides]
    with first, second:
        for side in sides:
            if side.format not in ("text", "csv", "tsv"):  # Sentences may look like a table.
                raise side.error(None, f"it is {side.format}, not one side of a parallel text")
        streams = [(pieces_of(b.data, b.offsets) for b in side.blocks()) for side in sides]
        pending, paired = [pa.array([], pa.binary())] * 2, 0
        yield no_rows(["source", "target"])
        while True:
            pending = [
                lines if len(lines) else next(stream, lines)
                for lines, stream in zip(pending, streams, strict=True)
            ]
            if not (rows := min(map(len, pending))):
                break
            yield _pairs(pair, sides, [lines[:rows] for lines in pending], paired + 1)
            pending, paired = [lines[rows:] for lines in pending], paired + rows
        counts = [paired + len(pending[side]) + sum(map(len, streams[side])) for side in (0, 1)]
    if counts[0] != counts[1]:
        raise pair.error(
            None,
            f"parallel files must be equally long, but {first.source.name} has "
            f"{quantity(counts[0], 'line')} and {second.source.name} has {counts[1]}",
        )


def _pairs(pair: Reading, sides: list[Reading], lines: list[pa.Array], line: int) -> pa.RecordBatch:
    numbers, problems = np.arange(len(lines[0])), {}
    if with_ids := any(map(has_ids, sides)):
        ids = [pc.extract_regex(rows, _ID).field(0) for rows in lines]
        differing = np.flatnonzero(pc.not_equal(*ids)).tolist()
        problems = dict.fromkeys(differing, "the ids before the tabs differ, so it is no pair")
    for side, rows in zip(sides, lines, strict=True):
        for row in side.sort_out(rows, numbers, {})[1]:
            problems[row.line] = f"in {side.source.name}, {row.reason}"
    raw = {row: b" ||| ".join(rows[row].as_py().rstrip() for rows in lines) for row in problems}
    pair.reject([BadRow(line + row, problems[row], raw[row]) for row in problems])
    good = np.delete(numbers, list(problems))
    columns = [without_line_ends(rows.take(good) if problems else rows) for rows in lines]
    if with_ids:
        columns = [pc.replace_substring_regex(c, _ID, "", max_replacements=1) for c in columns]
        columns.append(ids[0].take(good).view(pa.string()))
    return pa.record_batch(columns, ["source", "target", "id"][: len(columns)])
