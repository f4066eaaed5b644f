"""What the page shows of the corpora."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.evaluation.drift.measures import MEASURES
from gramline.evaluation.names import plain_name
from gramline.reports.page.charts import Chart
from gramline.reports.page.drawings import Span
from gramline.reports.page.exports import ExportPage
from gramline.reports.page.funnel import Funnel, seconds_of
from gramline.reports.page.overview import has_risen
from gramline.reports.page.wording import file_name, number
from gramline.reports.state import ProjectState
from gramline.reports.tables.records import Row, grouped, rows, total, where
from gramline.reports.tables.row_counts import RowCounts

MOST_BATCHES = 200
MOST_MONITORED = 120  # Batches in a chart of drift.
MOST_REJECTS = 200
MOST_ALERTS = 8
MOST_MOVED = 8  # In each direction.
MOST_GROWTH_POINTS = 130
_HOUR_SECONDS = 3600
_SUBJECTS = {  # The title of each tally, and what its rows are.
    "language": ("Languages", "Rows"),
    "domain": ("Top domains", "Rows"),
    "boilerplate": ("Boilerplate removed", "Times"),
    "benchmark": ("Benchmark items found", "Rows dropped"),
    "blocklist": ("Blocklist entries found", "Rows dropped"),
}
# The meanings of the drift measures that are not a model's metrics.
_MEASURES = {name: f"Past its limit, {meaning}." for name, meaning in MEASURES.items()} | {
    "rejected_share": "The share of the batch's rows that are malformed or have no input.",
    "dropped_share": "The share of the batch's rows that its cleaners drop.",
    "rows": "The file brought no rows.",
    "exported_share": "The share of the batch's rows that the export keeps.",
    "oov_rate": "The share of words that the model has never seen.",
    "js_distance": "How far the batch's use of words is from the earlier batches', from 0 to 1.",
    "word_order": "How much more often neighbouring words form a pair that earlier batches have "
    "than distant words do. Shuffled words give 1, so lower is worse.",
}


class Tally(NamedTuple):
    subject: str
    title: str
    unit: str
    values: list[Row]
    span: Span


class MovedNgrams(NamedTuple):
    """The n-grams that moved most in one batch."""

    batch: Row  # One of its rows in `drift`.
    rose: list[Row]
    fell: list[Row]
    span: Span


class Monitor(NamedTuple):
    name: str
    charts: list[tuple[Chart, str]]  # Each measure, with its meaning.
    moved: list[MovedNgrams]


@dataclass
class CorpusPage:
    state: ProjectState
    name: str

    @cached_property
    def _batches(self) -> pa.Table:
        return where(self.state.tables["batches"], corpus=self.name).sort_by("batch")

    @property
    def batch_count(self) -> int:
        return len(self._batches)

    def latest_batches(self) -> list[Row]:
        return rows(self._batches[-MOST_BATCHES:])[::-1]

    @property
    def last_arrival(self) -> datetime | None:
        return cast("datetime | None", pc.max(self._batches["ingested"]).as_py())

    @property
    def bytes_read(self) -> int:
        return total(self._batches, "bytes")

    @cached_property
    def counts(self) -> RowCounts:
        return RowCounts.of(self._batches)

    def share(self, amount: int) -> float | None:
        return amount / self.counts.read if self.counts.read else None

    @cached_property
    def funnel(self) -> Funnel:
        return Funnel(self.state, self.name)

    @cached_property
    def exports(self) -> list[ExportPage]:
        names = where(self.state.tables["funnel"], corpus=self.name)["export"].drop_null().unique()
        return [ExportPage(self.state, self.name, name) for name in sorted(names.to_pylist())]

    def tallies(self) -> list[Tally]:
        found = grouped(rows(self.state.tables["tallies"], corpus=self.name), "subject")
        return [
            Tally(subject, *_SUBJECTS[subject], values, Span(0, max(v.rows for v in values)))
            for subject in _SUBJECTS
            if (values := found.get(subject))
        ]

    @property
    def alerts(self) -> int:
        return sum(measures[0].corpus == self.name for measures in self.state.alerts)

    @property
    def prominence(self) -> tuple[bool, int]:
        """Lists put corpora with alerts first, and then those with the newest batches."""
        return self.alerts > 0, self._batches["batch"][-1].as_py() if self.batch_count else 0

    @cached_property
    def growth(self) -> Chart | None:
        """Rows kept so far: by date, or by batch where all came within the hour."""
        if self.batch_count < 2:
            return None
        batches = self._batches.sort_by("arrived")
        times = seconds_of(batches["arrived"])
        chart, places = Chart("Rows kept so far", x_scale="time"), times
        if times[-1] - times[0] < _HOUR_SECONDS:
            batches, chart.x_scale, chart.x_label = self._batches, "integer", "batch"
            places = batches["batch"].to_numpy()
        is_waiting = pc.equal(batches["status"], "waiting").fill_null(False)
        kept_so_far = np.cumsum(pc.if_else(is_waiting, 0, batches["rows_kept"]))
        shown = np.unique(np.linspace(0, len(places) - 1, MOST_GROWTH_POINTS).astype(int))
        chart.area("c0", places[shown], kept_so_far[shown].tolist())
        return chart

    def rejects(self) -> tuple[list[Row], int]:
        """The latest rejected rows, newest batch first, and how many are recorded in all."""
        recorded = where(self.state.tables["rejects"], corpus=self.name)
        latest = recorded.sort_by([("batch", "descending"), ("line", "ascending")])[:MOST_REJECTS]
        return rows(latest), len(recorded)

    def reject_reasons(self) -> list[tuple[str, int]]:
        """Why the recorded rows were rejected, commonest first."""
        recorded = where(self.state.tables["rejects"], corpus=self.name)
        counted = recorded["reason"].drop_null().value_counts().to_pylist()
        return sorted(((c["values"], c["counts"]) for c in counted), key=lambda pair: -pair[1])

    def monitors(self) -> Iterator[Monitor]:
        table = where(self.state.tables["drift"], corpus=self.name)
        latest = table["batch"].unique().sort()[-MOST_MONITORED:]
        still_open = where(table, status="open")["batch"].unique().sort()[-MOST_ALERTS:]
        table = table.filter(pc.is_in(table["batch"], pa.concat_arrays([latest, still_open])))
        drift = rows(table, "batch", "measured")
        for name, measured in grouped(drift, "monitor").items():
            charts = [
                (_drift_chart(measure, series), self._meaning(series[-1]))
                for measure, series in grouped(measured, "measure").items()
            ]
            newest = {measured[-1].batch: measured[-1]}
            alerts = {row.batch: row for row in measured if row.alert and row.status != "forgotten"}
            # Open alerts come first, and then the others by age.
            chosen = sorted(
                (newest | alerts).values(), key=lambda row: (row.status != "open", -row.batch)
            )
            moved = [self._moved_ngrams(row) for row in chosen[:MOST_ALERTS]]
            yield Monitor(name, charts, [ngrams for ngrams in moved if ngrams.rose or ngrams.fell])

    def _meaning(self, row: Row) -> str:
        model = self.state.models.get(row.model)
        meanings = (m.meaning for m in (model.metrics if model else ()) if m.metric == row.measure)
        return next(meanings, None) or _MEASURES.get(row.measure, "")

    def _moved_ngrams(self, batch: Row) -> MovedNgrams:
        moved = self.state.moved_ngrams(batch.monitor, batch.batch)
        rose = [row for row in moved if has_risen(row)][:MOST_MOVED]
        fell = [row for row in moved if not has_risen(row)][:MOST_MOVED]
        return MovedNgrams(batch, rose, fell, Span.of([0, *(row.contribution for row in moved)]))


def _drift_chart(measure: str, series: list[Row]) -> Chart:
    chart = Chart(plain_name(measure), "batch", x_scale="integer", column=measure)
    x, y = [row.batch for row in series], [row.value for row in series]
    for column, name, colour in (("reference", "usual", "quiet"), ("threshold", "limit", "warn")):
        levels = [getattr(row, column) for row in series]
        # Each level spans its batch, so that it shows beside a single point.
        spans = [place + side for place in x for side in (-0.5, 0.5)]
        chart.draw("dashes", colour, spans, [level for level in levels for _ in range(2)])
        chart.legend[name] = colour
    chart.curve("c0", x, y)
    if alerts := [i for i, row in enumerate(series) if row.alert]:
        chart.draw("dots", "bad", [x[i] for i in alerts], [y[i] for i in alerts])
        chart.legend["alert"] = "bad"
    tips = (f"{file_name(r.source)}, batch {r.batch}\n{number(r.value)}" for r in series)
    chart.add_tooltips(x, y, tips)
    return chart
