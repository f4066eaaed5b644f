"""Surveys an export: rows that each condition drops, and where its numeric comparisons cut."""

from collections import defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.cleaning.chain import REASON, Measurements
from gramline.cleaning.cuts import Measured, Threshold, thresholds_in
from gramline.core.duck import connect, explained, literal
from gramline.core.identity import identity
from gramline.storage.store.ledger import Ledger
from gramline.storage.store.objects import Objects
from gramline.storage.store.views import View, ids_of, rows_in
from gramline.workspace.conditions import conditions_by_reason, enclosed
from gramline.workspace.exports.choice import OVER_BUDGET
from gramline.workspace.exports.files import owned_files
from gramline.workspace.items import ProjectExport
from gramline.workspace.row_keys import first_names
from gramline.workspace.sql import corpus_sql
from gramline.workspace.survey.notes import notes_on
from gramline.workspace.survey.quotes import read_quotes
from gramline.workspace.survey.sampling import MOST_ROWS, quotable, sample, sample_of_views
from gramline.workspace.survey.tables import Survey

STAGE = "export"
_OTHERS = Threshold("", "", "<", 0)  # Stands for the conditions that compare no number.


def is_selective(export: ProjectExport) -> bool:
    return bool(export.settings.where or export.settings.rank)


class ExportSurvey:
    """It goes by the export as it was last written."""

    def __init__(self, ledger: Ledger, export: ProjectExport) -> None:
        self._ledger, self._export = ledger, export
        self.place = {"corpus": export.corpus.name, "export": export.name}
        views = export.corpus.trusted_views(ledger) if is_selective(export) else []
        self._sampled = sample_of_views(views)
        self._files = [r for r in owned_files(ledger, export).values() if not r.is_dropped]
        rows: dict[str, dict[int, int]] = defaultdict(dict)  # By reason and batch.
        for record in self._files:
            for batch, reasons in record.reasons.items():
                for reason, count in reasons.items():
                    rows[reason][batch] = count
        # For each reason, a part of a batch that has it, in case the sample has none.
        self._holders = [
            views[place]
            for _, dropped in sorted(rows.items())
            for place in sample(views, [dropped.get(view.batch.number, 0) for view in views], 1)
        ]

    def identity(self) -> str:
        views = [*(view for view, _ in self._sampled), *self._holders]
        parts = {view.part.id for view in views}
        written = sorted(r.identity for r in self._files if not parts.isdisjoint(r.parts))
        return identity(ids_of(views), written, self._export.settings) if views else ""

    def run(self, objects: Objects) -> Survey:
        weights = {view.part.id: weight for view, weight in self._sampled}
        chosen = [*self._holders, *(view for view, _ in self._sampled)]
        views = list({view.part.id: view for view in chosen}.values())
        table, thresholds, stride = self._judged(objects, views)
        quoted = quotable(views, len(self._holders))
        columns = first_names(self._export.corpus.columns)
        parts, sampled = table["_part"].to_numpy(), []
        for view in views:
            rows = table.filter(parts == view.part.id)
            measured = [
                Measured.of(t, rows[f"value {i}"].to_numpy()) for i, t in enumerate(thresholds)
            ]
            # This has no values. It marks the rows that another condition drops, which are poor
            # examples of where a threshold cuts.
            unmeasured = np.full(len(rows), np.nan)
            measured.append(Measured(_OTHERS, unmeasured, rows["fails_others"].to_numpy()))
            measurements = Measurements(STAGE, rows["_row"].to_numpy(), measured, None)
            notes = notes_on([measurements], rows.filter(rows[REASON].is_valid()), "_row")
            if view.part.id in quoted:
                notes.quotes = read_quotes(objects, view, notes.rows_to_quote(), columns)
                wanted = rows.filter(np.isin(measurements.rows, list(notes.quotes)))
                for row in wanted.select(["_row", REASON]).to_pylist():
                    notes.quotes[row["_row"]].reason = row[REASON]
            sampled.append((notes, weights.get(view.part.id, 0) * stride))
        survey = Survey(**self.place)
        survey.add_thresholds([pair for pair in sampled if pair[1]])
        for reason in dict.fromkeys(reason for notes, _ in sampled for reason in notes.dropped):
            survey.add_dropped(STAGE, reason, (notes for notes, _ in sampled))
        return survey

    def _judged(self, objects: Objects, views: list[View]) -> tuple[pa.Table, list[Threshold], int]:
        """An even share of the views' rows, with their reasons and what each threshold compares."""
        export, stride = self._export, rows_in(views) // MOST_ROWS + 1
        folder = export.corpus.folder
        conditions = conditions_by_reason(export.settings, folder)
        cases = "".join(
            f" WHEN {sql} IS NOT TRUE THEN {literal(reason)}" for reason, sql in conditions.items()
        )
        with connect(memory_share=0.25) as connection, explained(f"exports.{export.name}"):
            rows = corpus_sql(
                connection, objects, self._ledger, export.corpus, views, export.models
            )
            values: dict[Threshold, str] = {}
            uncompared = []  # The reasons of the conditions that compare no number.
            for reason, sql in conditions.items():
                values |= (compared := thresholds_in(connection, sql, f"({rows})"))
                if not compared:
                    uncompared.append(reason)
            selected = [f'{sql} AS "value {i}"' for i, sql in enumerate(values.values())]
            # The first WHEN keeps the SQL valid where there is no condition.
            selected.append(f"CASE WHEN false THEN ''{cases} END AS {REASON}")
            if rank := export.settings.rank:
                # The conditions may guard it against rows on which it would fail.
                passes = " AND ".join(["true", *conditions.values()])
                selected.append(
                    f"CASE WHEN {passes} THEN {enclosed(rank, folder)}::DOUBLE END AS rank"
                )
            table = connection.sql(
                f"SELECT _part, _row, _batch, {', '.join(selected)} FROM ({rows}) "
                f"WHERE NOT _duplicate AND _row % {stride} = 0 ORDER BY _place + _row"
            ).to_arrow_table()
        fails_others = pc.is_in(table[REASON], pa.array(uncompared, pa.string()))
        table = table.append_column("fails_others", fails_others)
        if rank and (found := self._with_budget(table, rank, f"value {len(values)}")):
            table, budget = found
            return table, [*values, budget], stride
        return table, list(values), stride

    def _with_budget(
        self, table: pa.Table, rank: str, column: str
    ) -> tuple[pa.Table, Threshold] | None:
        """Finds the cut from the share of these batches' rows that the budget let in."""
        batches, reasons = set(table["_batch"].to_pylist()), table[REASON].combine_chunks()
        kept = sum(n for r in self._files for batch, n in r.batches.items() if batch in batches)
        over = sum(
            why.get(OVER_BUDGET, 0)
            for record in self._files
            for batch, why in record.reasons.items()
            if batch in batches
        )
        competes = np.asarray(reasons.is_null())
        ranks = np.where(competes, table["rank"].to_numpy(), np.nan)
        order = np.argsort(np.where(np.isfinite(ranks), ranks, np.inf), kind="stable")
        order = order[competes[order]]
        fitting = round(len(order) * kept / max(kept + over, 1))
        is_over = np.isin(np.arange(len(table)), order[fitting:])
        last = ranks[order[max(fitting - 1, 0)]] if len(order) else np.nan
        if not over or not np.isfinite(last):
            return None
        reasons = pc.if_else(is_over, OVER_BUDGET, reasons)
        table = table.set_column(table.column_names.index(REASON), REASON, reasons)
        threshold = Threshold("rank", rank, "<=", float(last))
        return table.append_column(column, pa.array(ranks)), threshold
