"""CSV and TSV."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache, partial
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import Array, string_bytes
from gramline.core.errors import InputError
from gramline.core.progress import quantity
from gramline.storage.formats import FORMULA
from gramline.storage.readers import numbers, totals
from gramline.storage.readers.cells import Rows, parse_rows, split_rows
from gramline.storage.readers.layout import Layout, find_layout
from gramline.storage.readers.lines import block_of
from gramline.storage.readers.listing import Source
from gramline.storage.readers.numbers import Forms
from gramline.storage.readers.options import ReadOptions
from gramline.storage.readers.reading import BadRow, Reading
from gramline.storage.readers.values import no_rows


class _Table(NamedTuple):
    """The good rows of a block as text, and its bad ones."""

    columns: list[pa.Array]
    lines: Array
    bad: list[BadRow]


def read_delimited(reading: Reading) -> Iterator[pa.RecordBatch]:
    layout, source = find_layout(reading), reading.source
    stretch = source, reading.options, reading.wanted, reading.start, reading.stop
    possible = _possible_forms(reading, layout)
    surveyed = None if source.is_pipe else _survey(*stretch, layout)

    def typed(rows: Rows) -> tuple[pa.RecordBatch, list[BadRow]]:
        table, forms = _table(reading, layout, rows), surveyed
        if forms is None:  # What a pipe still holds is unknown, so a type widens when it has to.
            _narrow(reading, layout, table, possible)
            forms = _chosen_forms(reading, layout, possible)
        return _batch(reading, layout, table, forms), table.bad

    yield no_rows(layout.names or sorted(reading.wanted))
    for batch, bad in reading.map(typed, _rows(reading, layout)):
        reading.reject(bad)
        yield batch


def _rows(reading: Reading, layout: Layout) -> Iterator[Rows]:
    unfinished, line = b"", 1 if reading.start else layout.skipped_lines + 1
    for block in reading.blocks():
        if unfinished:
            block = block.after(unfinished)
        elif block.line < line:  # It starts above the end of the header.
            block = block_of(block.data[block.offsets.take(line - block.line, mode="clip") :], line)
        yield (rows := split_rows(block, layout.dialect, final=False))
        unfinished, line = block.data[rows.size :], int(rows.lines[-1])
        reading.check_size(line, len(unfinished), ". A quote may have been left open")
    if unfinished:
        yield split_rows(block_of(unfinished, line), layout.dialect, final=True)


def _table(reading: Reading, layout: Layout, rows: Rows) -> _Table:
    delimiter, width = layout.dialect.delimiter, max(len(layout.names), 1)
    good, bad = reading.sort_out(rows.raw, rows.lines, rows.problems)
    data, offsets = string_bytes(rows.raw)
    if ((first := data[offsets[:-1]]) <= ord(" ")).any() or ord(delimiter) in first:
        blank = rf"^[\s\x{ord(delimiter):02x}]*$"
        good &= ~np.asarray(pc.match_substring_regex(rows.raw, blank))
    regular, kept = rows.regular if good.all() else rows.regular.filter(good), np.flatnonzero(good)
    columns, widths = parse_rows(regular, delimiter, rows.is_quoted, width)
    problems = {
        kept[row]: f"it has {quantity(cells, 'cell')}, but the table has {width}"
        for row, cells in widths.items()
    }
    kept = np.delete(kept, list(widths))
    not_data = dict.fromkeys(_repeated_headers(layout, columns), "it is the header again")
    if not reading.options.keep_totals:
        texts = {i for i, name in enumerate(layout.names) if name.lower() in reading.wanted}
        not_data |= dict.fromkeys(totals.total_rows(columns, texts), totals.PROBLEM)
    if not_data:
        problems |= {kept[row]: why for row, why in not_data.items()}
        others = np.delete(np.arange(len(kept)), list(not_data))
        columns, kept = [column.take(others) for column in columns], kept[others]
    bad += [BadRow(int(rows.lines[i]), why, rows.raw[i].as_py()) for i, why in problems.items()]
    return _Table(columns, rows.lines[kept], bad)


def _repeated_headers(layout: Layout, columns: list[pa.Array]) -> list[int]:
    """Rows that hold the columns' names, as files that were joined end to end have."""
    if not layout.skipped_lines or len(set(layout.names) - {""}) < 2:
        return []  # A list of words may well hold the word "text".
    rows = np.arange(len(columns[0]))
    for name, cells in zip(layout.names, columns, strict=True):
        if name:
            cells = cells if len(rows) == len(cells) else cells.take(rows)
            rows = rows[np.asarray(pc.equal(cells, name).fill_null(False))]
    return list(rows.tolist())


def _possible_forms(reading: Reading, layout: Layout) -> dict[int, Forms]:
    forms = numbers.POSSIBLE_FORMS[reading.options.decimal_mark]
    return {i: forms for i, name in enumerate(layout.names) if name.lower() not in reading.wanted}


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
    with Reading(source, options, wanted, start, stop) as reading:
        possible = _possible_forms(reading, layout)
        parse, rest = partial(_table, reading, layout), _rows(reading, layout)
        # The first block settles most tables of text, so nothing is read ahead of it.
        tables = chain(map(parse, islice(rest, 1)), reading.map(parse, rest))
        with suppress(InputError):  # The real pass reports it, after any earlier bad row.
            while any(possible.values()) and (table := next(tables, None)):
                _narrow(reading, layout, table, possible)
        return _chosen_forms(reading, layout, possible)


def _narrow(reading: Reading, layout: Layout, table: _Table, possible: dict[int, Forms]) -> None:
    """Takes out of `possible` the forms of number that the table's cells do not have."""
    for index in [index for index in possible if possible[index]]:
        cells = table.columns[index]
        possible[index] = numbers.fitting_forms(cells, possible[index])
        if not possible[index] and (row := numbers.stray_cell(cells)) is not None:
            value = cells[row].as_py()[:40]
            if not value.lstrip("+-").isdigit():
                effect = f'so the column "{layout.names[index]}" is read as text'
                reading.note(int(table.lines[row]), f'"{value}" is not a number, {effect}')


def _chosen_forms(reading: Reading, layout: Layout, possible: dict[int, Forms]) -> dict[int, str]:
    forms = numbers.choose_forms(possible, layout.dialect.delimiter == b";")
    for index in [index for index, form in forms.items() if form == "unclear"]:
        del forms[index], possible[index]
        doubt = f'the commas in the column "{layout.names[index]}" may mark thousands or decimals'
        reading.note(None, f"{doubt}, so it is read as text. Set decimal_mark (--decimal-mark)")
    return forms


def _batch(
    reading: Reading, layout: Layout, table: _Table, forms: dict[int, str]
) -> pa.RecordBatch:
    columns, escaped = {}, f"^'({FORMULA})"
    for index, (name, cells) in enumerate(zip(layout.names, table.columns, strict=False)):
        unnamed = layout.skipped_lines and name in ("", f"column{index + 1}")
        if index in forms:
            try:
                cells = numbers.to_numbers(cells, forms[index])
            except pa.ArrowInvalid:
                raise reading.error(None, "it changed while it was being read") from None
        elif name.lower() in reading.wanted - {"label"} and layout.dialect.quoting == "none":
            cells = cells.fill_null("")  # Without quotes, there is no other way to say it.
        elif unnamed and cells.null_count == len(cells):
            continue
        elif layout.escapes_formulas and pc.starts_with(cells, "'").true_count:
            cells = pc.replace_substring_regex(cells, escaped, r"\1", max_replacements=1)
        columns[re.sub(escaped, r"\1", name) if layout.escapes_formulas else name] = cells
    return pa.record_batch(columns)
