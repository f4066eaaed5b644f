"""Gives rows the columns that are stored beside them, and picks out those that cannot be stored."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import BoolArray
from gramline.core.batches import source_of
from gramline.core.columns import renamed_clear_of
from gramline.core.errors import InputError
from gramline.storage.cells import as_text
from gramline.storage.formats import partitions_of
from gramline.storage.store.aliases import column_at, with_aliases
from gramline.storage.store.parts import DAY, RESERVED
from gramline.workspace.dates import days_of
from gramline.workspace.days import date_column
from gramline.workspace.items import ProjectCorpus
from gramline.workspace.row_keys import content_of

_PROSE_SPACES = 5


class BadRows(NamedTuple):
    rows: BoolArray
    reason: str
    is_malformed: bool  # If not, they are merely empty, and no cause to refuse their file.


def blank_lines(batch: pa.RecordBatch, file: str) -> BoolArray | None:
    """Any in a file of one column, besides its folders'. A null is none: it is a bad row."""
    has_more = not partitions_of(file).keys() >= set(batch.schema.names[1:])
    if has_more or not batch.num_columns or batch[0].type != pa.string():
        return None
    text = batch[0]
    blank = pc.or_(pc.equal(pc.binary_length(text), 0), pc.utf8_is_space(text))
    return np.asarray(blank.fill_null(False)) if blank.true_count else None


def with_keys(
    batch: pa.RecordBatch, corpus: ProjectCorpus, undated_day: int, aliases: Mapping[str, list[str]]
) -> tuple[pa.RecordBatch, list[BadRows]]:
    """The rows with their hashes and any day, and which of them are bad. `aliases` are a view's."""
    content = content_of(with_aliases(batch, aliases), corpus.keying)
    added, bad = content.key_columns(corpus.similarity), []
    if content.input.null_count:
        bad += _without_input(batch, content.role, content.lacking, corpus)
    if (name := date_column(corpus.settings)) and (dates := column_at(batch, name)) is not None:
        days = _days(batch, dates, corpus)
        if days.null_count < len(days):
            added[DAY] = days.fill_null(undated_day)
        if corpus.needs_dates and days.null_count > dates.null_count:
            written = pc.not_equal(pc.utf8_trim_whitespace(as_text(dates)), "").fill_null(False)
            reason = f'the column "{name}" holds no date. To go without it, set date = "_path"'
            bad.append(
                BadRows(np.asarray(pc.and_(days.is_null(), written)), reason, is_malformed=True)
            )
    clashing = {name for name in batch.schema.names if name.lower() in RESERVED}
    names = renamed_clear_of(batch.schema.names, clashing)
    keyed = pa.record_batch([*batch.columns, *added.values()], [*names, *added])
    return keyed, [each for each in bad if each.rows.any()]


def _days(batch: pa.RecordBatch, dates: pa.Array, corpus: ProjectCorpus) -> pa.Array:
    try:
        return days_of(dates, corpus.settings.date_order)
    except InputError as error:
        if corpus.needs_dates:
            raise InputError(f"{source_of(batch)}: {error}") from None
        return pa.nulls(len(dates), pa.int32())


def _without_input(
    batch: pa.RecordBatch, role: str, lacking: BoolArray, corpus: ProjectCorpus
) -> list[BadRows]:
    """Text in a column that the other rows lack shows that the input was given another name."""
    wanted = (corpus.keying.fallback | corpus.keying.columns).get(role, [role])[0]
    reason, bad = f'no value in the column "{wanted}"', []
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        filled = np.asarray(column.is_valid())
        if column.type != pa.string() or not filled.any() or filled[~lacking].any():
            continue
        # With no good row to compare, only a column of prose gives itself away.
        if not lacking.all() or pc.mean(pc.count_substring(column, " ")).as_py() >= _PROSE_SPACES:
            remedy = f'If the column "{name}" is the same, list both names in `columns`'
            bad.append(BadRows(filled, f"{reason}. {remedy}", is_malformed=True))
            lacking = lacking & ~filled
            break
    return [*bad, BadRows(lacking, reason, is_malformed=False)]


def as_rejects(batch: pa.RecordBatch, bad: BadRows) -> pa.Table:
    """Readers do not tell which line a good row came from, so the row itself has to show it."""
    raw = as_text(batch.filter(bad.rows).to_struct_array())
    lines = pa.nulls(len(raw), pa.int64())
    return pa.table({"line": lines, "reason": pa.repeat(bad.reason, len(raw)), "raw": raw})
