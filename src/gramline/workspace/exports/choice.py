"""Which rows an export keeps, and why it drops the others."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import compress
from typing import TYPE_CHECKING

import msgspec
import pyarrow as pa

from gramline.core.duck import connect, explained, identifier, literal
from gramline.core.errors import InputError
from gramline.core.memo import each
from gramline.storage.store.aliases import column_at
from gramline.storage.store.ledger import Batch, Ledger, Part
from gramline.storage.store.objects import Objects
from gramline.storage.store.packs import file_of
from gramline.storage.store.parts import read_schema, scan_sql
from gramline.storage.store.views import View, part_ids_of
from gramline.workspace.conditions import conditions_by_reason, enclosed, expressions_of
from gramline.workspace.config import ExportSettings, as_list
from gramline.workspace.items import ProjectExport
from gramline.workspace.sql import corpus_sql

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

DUPLICATE, OVER_BUDGET = "duplicate", "over the budget"  # Reasons to drop a row.
_NO_ROWS = pa.table({"place": pa.array([], pa.int64())})


class ExportChoice(msgspec.Struct, frozen=True):
    """What has to be settled over the whole corpus before any part can be filtered by itself."""

    stand_ins: pa.Table  # The places of the duplicates that are kept instead of their originals.
    budget: str | None  # The SQL condition of being within the share or the token budget.


def chosen_columns(settings: ExportSettings) -> dict[str, str]:
    """For each column that `columns` asks for, the column or the SQL that it comes from."""
    if isinstance(settings.columns, dict):
        return settings.columns
    return {name.replace(".", "_"): name for name in settings.columns}


def _duplicates_file(view: View) -> str | None:
    return (
        file_of(view.duplicate_rows.file)
        if view.duplicate_rows and view.duplicate_rows.file
        else None
    )


class RowChooser:
    def __init__(
        self,
        objects: Objects,
        ledger: Ledger,
        export: ProjectExport,
        examples: list[tuple[Batch, Part]],
    ) -> None:
        self._examples = examples
        self._objects, self._ledger, self._export = objects, ledger, export
        settings, folder = export.settings, export.corpus.folder
        self._conditions = conditions_by_reason(settings, folder)
        self._rank = settings.rank and f"{enclosed(settings.rank, folder)}::DOUBLE"

    @contextmanager
    def _rows(
        self, views: list[View], stand_ins: pa.Table = _NO_ROWS
    ) -> "Iterator[tuple[DuckDBPyConnection, str]]":
        """A connection and SQL for the views' rows, in which `stand_ins` are no duplicates."""
        export = self._export
        with (
            self._mixed_types_named(),
            connect() as connection,
            explained(f"exports.{export.name}"),
        ):
            rows = corpus_sql(
                connection,
                self._objects,
                self._ledger,
                export.corpus,
                views,
                export.models,
                self._examples,
            )
            if len(stand_ins):
                connection.register("stand_ins", stand_ins)
                duplicate = "_duplicate AND _place + _row NOT IN (FROM stand_ins) AS _duplicate"
                rows = f"SELECT * REPLACE ({duplicate}) FROM ({rows})"
            yield connection, f"({rows})"

    @contextmanager
    def _mixed_types_named(self) -> Iterator[None]:
        """One word among a file's numbers makes the column text, which DuckDB's error hides."""
        try:
            yield
        except InputError as error:
            as_text: dict[str, Batch] = {}
            typed = set()
            for batch, part in self._examples:
                for field in read_schema(self._objects, part.file):
                    if field.type == pa.string():
                        as_text.setdefault(field.name.lower(), batch)
                    elif field.type != pa.null():
                        typed.add(field.name.lower())
            expressions = " ".join(filter(None, expressions_of(self._export.settings))).lower()
            for name in sorted(typed & as_text.keys()):
                if re.search(rf"\b{re.escape(name)}\b", expressions):
                    batch = as_text[name]
                    raise InputError(
                        f'{error}\nThe column "{name}" is text in batch {batch.number}, '
                        f"{batch.name}, but not in others. Discard that batch, or write "
                        f"TRY_CAST({identifier(name)} AS DOUBLE), which is null for a word."
                    ) from None
            raise

    def settle(self, views: list[View], due: list[View]) -> ExportChoice:
        """`views` are all of the export's, and `due` those whose files are to be written."""
        stand_ins = self._stand_ins(views, due)
        return ExportChoice(
            stand_ins, self._budget(views, stand_ins) if self._rank and due else None
        )

    def _stand_ins(self, views: list[View], due: list[View]) -> pa.Table:
        """Where the filter drops an original, it keeps the first duplicate that it passes."""
        if not self._conditions or not any(view.duplicates for view in due):
            return _NO_ROWS
        passes = " AND ".join(self._conditions.values())
        with self._rows(self._related(views, due)) as (connection, rows):
            return connection.sql(
                "WITH passing AS MATERIALIZED (SELECT _part, _row, _place + _row AS place, "
                f"_original_part, _original_row FROM {rows} WHERE {passes}) "
                "SELECT min(place) AS place FROM passing copy ANTI JOIN passing original "
                "ON original._part = copy._original_part AND original._row = copy._original_row "
                "WHERE _original_part IS NOT NULL GROUP BY _original_part, _original_row"
            ).to_arrow_table()

    def _related(self, views: list[View], due: list[View]) -> list[View]:
        """The views with the originals of the due views' duplicates, or their other duplicates."""
        if len(due) == len(views):
            return views

        # Whole packs are read, since a part too many does no harm.
        stored = scan_sql(self._objects, filter(None, dict.fromkeys(each(_duplicates_file, views))))
        of_due = scan_sql(
            self._objects,
            [v.duplicate_rows.file for v in due if v.duplicate_rows and v.duplicate_rows.file],
        )
        with connect() as connection:
            parts = connection.sql(
                f"SELECT DISTINCT unnest([_part, _original_part]) FROM {stored} a "
                f"SEMI JOIN {of_due} b USING (_original_part, _original_row)"
            ).fetchall()
        related = {part for (part,) in parts}
        return list(compress(views, map(related.__contains__, part_ids_of(views))))

    def _budget(self, views: list[View], stand_ins: pa.Table) -> str:
        """SQL for coming no later than the last row that fits, by rank and then by place."""
        settings, rank = self._export.settings, self._rank
        order = f"({rank}, _place + _row)"
        if settings.share is None:
            weight, most = r"len(regexp_extract_all(text, '\S+'))", str(settings.tokens)
        else:
            weight, most = "1", f"round({settings.share} * total)"
        kept = " AND ".join(["NOT _duplicate", f"isfinite({rank})", *self._conditions.values()])
        with self._rows(views, stand_ins) as (connection, rows):
            ranked = f"SELECT {order} AS place, {weight} AS weight FROM {rows} WHERE {kept}"
            ((last,),) = connection.sql(
                "SELECT max(place) FROM (SELECT place, count(*) OVER () AS total, sum(weight) OVER "
                f"(ORDER BY place ROWS UNBOUNDED PRECEDING) AS spent FROM ({ranked})) "
                f"WHERE spent <= {most}"
            ).fetchall()
        if last is None:
            return "false"
        return f"isfinite({rank}) AND {order} <= ('{last[0]!r}'::DOUBLE, {last[1]})"

    def judged(
        self, choice: ExportChoice, views: list[View], schema: pa.Schema
    ) -> Iterator[tuple[View, pa.Table]]:
        """For each row of each view: the `reason` to drop it or null, and then any scores.

        A chosen column that is not stored as it is comes too, named `=` and its SQL.
        """
        export, settings = self._export, self._export.settings
        tests = {DUPLICATE: "NOT _duplicate"} | self._conditions
        if choice.budget:
            tests[OVER_BUDGET] = choice.budget
        cases = " ".join(
            f"WHEN ({sql}) IS NOT TRUE THEN {literal(why)}" for why, sql in tests.items()
        )
        scores = [identifier(model.name) for model in export.models if settings.scores]
        sources, computed = chosen_columns(settings), {}
        for source in (
            *sources.values(),
            *(sources.get(n, n) for n in as_list(settings.partition_by)),
        ):
            is_stored = column_at(schema.empty_table(), source) is not None
            if not is_stored or export.corpus.columns.get(source, [source])[0] != source:
                computed[f"={source}"] = enclosed(source, export.corpus.folder)
        selected = ", ".join([f"CASE {cases} END AS reason", *scores, *computed.values()])
        with self._rows(views, choice.stand_ins) as (connection, rows):
            result = connection.sql(
                f"SELECT {selected} FROM {rows} ORDER BY _place + _row"
            ).to_arrow_table()
        table = result.select(range(1 + len(scores))).flatten()
        table = table.rename_columns([column.replace(".", "_") for column in table.column_names])
        for name, column in zip(computed, result.columns[1 + len(scores) :], strict=True):
            table = table.append_column(name, column)
        start = 0
        for view in views:
            yield view, table.slice(start, view.part.rows)
            start += view.part.rows
