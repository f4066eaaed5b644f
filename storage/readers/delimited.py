"""CSV and TSV."""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache, partial
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import Array, ByteArray
from gramline.core.errors import InputError
from gramline.core.progress import say
from gramline.storage.formats import FORMULA
from gramline.storage.readers import numbers
from gramline.storage.readers.cells import FILLED, FIRST_CELL, LINE, UNCLOSED, Cells, cell_blocks
from gramline.storage.readers.layout import Layout, find_layout
from gramline.storage.readers.listing import Source
from gramline.storage.readers.numbers import Evidence
from gramline.storage.readers.options import ReadOptions
from gramline.storage.readers.reading import BadRow, Reading
from gramline.storage.readers.text import undecodable
from gramline.storage.readers.values import no_rows


class _Rows(NamedTuple):
    """The good rows of a block, and its bad ones."""

    cells: Cells
    first_cells: Array
    lines: Array
    bad: list[BadRow]

    def column(self, index: int) -> pa.Array:
        """An empty cell is null, unless it was in quotes."""
        at = self.first_cells + index
        offsets = np.frombuffer(self.cells.values.buffers()[1], np.int32)
        null = offsets[at] == offsets[at + 1]
        null[null] = ~self.cells.quoted[at[null]]
        return self.cells.values.take(pa.array(at, mask=null if null.any() else None)).view(
            pa.string()
        )


def read_delimited(reading: Reading) -> Iterator[pa.RecordBatch]:
    layout = find_layout(reading)
    evidence, forms = _initial_evidence(reading, layout), {}
    if not reading.source.is_pipe:
        stretch = reading.source, reading.options, reading.wanted, reading.start, reading.stop
        forms = _survey(*stretch, layout)

    def typed(cells: Cells) -> tuple[list[BadRow], pa.RecordBatch]:
        rows = _sort_rows(reading, len(layout.names), cells)
        if not reading.source.is_pipe:
            return rows.bad, _batch(reading, layout, forms, rows)
        # What is still to come is unknown, so a column's type widens when it has to.
        _examine(reading, layout, rows, numbers.shapes_of(cells.values), evidence)
        return rows.bad, _batch(reading, layout, _forms(reading, layout, evidence), rows)

    empty = True
    for bad, batch in reading.map(typed, _blocks(reading, layout)):
        reading.reject(bad)
        if len(batch):
            empty = False
            yield batch
    if empty:
        yield no_rows(layout.names or sorted(reading.wanted))


def _blocks(reading: Reading, layout: Layout) -> Iterator[Cells]:
    return cell_blocks(reading, layout.dialect, 0 if reading.start else layout.skipped_lines)


def _sort_rows(reading: Reading, width: int, cells: Cells) -> _Rows:
    rows, first_cells = cells.rows[:-1], cells.rows[:, FIRST_CELL]
    counts, lines = np.diff(first_cells), cells.line + rows[:, LINE].astype(np.int64)
    keep = rows[:, FILLED] > 0
    problems = {
        row: f"it has {counts[row]} cell{'s' if counts[row] > 1 else ''}, but the table has {width}"
        for row in np.flatnonzero(keep & ((counts < width) | (rows[:, FILLED] > width))).tolist()
    }
    unclosed = 'a quote is never closed. If quotes are plain text here, set quoting = "none"'
    problems |= dict.fromkeys(np.flatnonzero(rows[:, UNCLOSED]).tolist(), unclosed)
    garbled = np.searchsorted(first_cells, undecodable(cells.values, cells.data), "right") - 1
    problems |= dict.fromkeys(garbled.tolist(), reading.encoding_problem)
    keep[list(problems)] = False
    bad = [BadRow(int(lines[row]), problem, cells.raw(row)) for row, problem in problems.items()]
    return _Rows(cells, rows[keep, FIRST_CELL].astype(np.int64), lines[keep], bad)


def _initial_evidence(reading: Reading, layout: Layout) -> dict[int, Evidence]:
    """The columns that may be numbers, before any cell is read."""
    mark = reading.options.decimal_mark
    blank = Evidence() if mark == "auto" else Evidence(frozenset(["integer", mark]))
    return {i: blank for i, name in enumerate(layout.names) if name.lower() not in reading.wanted}


@lru_cache(maxsize=256)
def _survey(
    source: Source,
    options: ReadOptions,
    wanted: frozenset[str],
    start: int,
    stop: int | None,
    layout: Layout,
) -> dict[int, str]:
    """A pass that settles each column's type, which a file's last row can still change.

    It ends as soon as no column can be numbers, and later passes over the file reuse it.
    """
    with Reading(source, options, wanted, start, stop, lambda rows: None) as reading:
        evidence = _initial_evidence(reading, layout)

        def shaped(cells: Cells) -> tuple[_Rows, ByteArray]:
            return _sort_rows(reading, len(layout.names), cells), numbers.shapes_of(cells.values)

        with suppress(InputError):  # The real pass reports it, after any earlier bad row.
            # The first block settles most tables of text, so nothing is read ahead of it.
            rest = _blocks(reading, layout)
            blocks = chain(map(shaped, islice(rest, 1)), reading.map(shaped, rest))
            while any(e.forms for e in evidence.values()) and (block := next(blocks, None)):
                _examine(reading, layout, *block, evidence)
        return _forms(reading, layout, evidence)


def _examine(
    reading: Reading, layout: Layout, rows: _Rows, shapes: ByteArray, evidence: dict[int, Evidence]
) -> None:
    for index in [index for index in evidence if evidence[index].forms]:
        column, forms = partial(rows.column, index), evidence[index].forms
        evidence[index] &= numbers.examine(shapes[rows.first_cells + index], column, forms)
        if not evidence[index].forms and (row := numbers.stray_cell(column())) is not None:
            value = column()[row].as_py()[:40]
            if not value.lstrip("+-").isdigit():
                say(
                    f'Note: {reading.place(int(rows.lines[row]))}: "{value}" is not a number, '
                    f'so the column "{layout.names[index]}" is read as text.'
                )


def _forms(reading: Reading, layout: Layout, evidence: dict[int, Evidence]) -> dict[int, str]:
    forms = numbers.choose_forms(evidence, layout.dialect.delimiter == ord(";"))
    for index in [index for index, form in forms.items() if form == "unclear"]:
        del forms[index]
        evidence[index] = Evidence(frozenset())
        say(
            f'Note: {reading.source.name}: the commas in the column "{layout.names[index]}" may '
            "mark thousands or decimals, so it is read as text. Set decimal_mark (--decimal-mark)."
        )
    return forms


def _batch(reading: Reading, layout: Layout, forms: dict[int, str], rows: _Rows) -> pa.RecordBatch:
    columns = {}
    for index, name in enumerate(layout.names):
        column = rows.column(index)
        unnamed = layout.skipped_lines and name in ("", f"column{index + 1}")
        if index in forms:
            try:
                columns[name] = numbers.to_numbers(column, forms[index])
            except pa.ArrowInvalid:
                raise reading.error(None, "it changed while it was being read") from None
        elif name.lower() in reading.wanted - {"label"} and not layout.dialect.quoting:
            columns[name] = column.fill_null("")  # Without quotes, there is no other way to say it.
        elif not unnamed or column.null_count < len(column):
            columns[name] = _unescape_formulas(column) if reading.format == "csv" else column
    return pa.record_batch(columns)


def _unescape_formulas(text: pa.Array) -> pa.Array:
    """Removes the apostrophe that keeps a spreadsheet from running a cell as a formula."""
    if not pc.starts_with(text, "'").true_count:
        return text
    return pc.replace_substring_regex(text, f"^'({FORMULA})", r"\1", max_replacements=1)
