"""What the page shows of the corpora."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gramline.evaluation.watching.measures import MEASURES
from gramline.reports.page.charts import Chart
from gramline.reports.page.drawings import Span
from gramline.reports.page.overview import file_name, has_risen
from gramline.reports.page.wording import count, day, number
from gramline.reports.state import ProjectState
from gramline.reports.tables.records import Row, grouped, rows, where

MOST_COLUMNS = 90
MOST_REJECTS = 200
MOST_ALERTS = 8
MOST_FATES = 20
MOST_MOVED = 8  # In each direction.
MOST_GROWTH_POINTS = 400
MOST_TOOLTIPS = 500
_OUTCOME_COLOURS = {"kept": "c0", "duplicate": "quiet", "rejected": "bad"}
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

    @property
    def batches(self) -> list[Row]:
        return self.state.batches.get(self.name, [])

    def total(self, column: str) -> int:
        return sum(getattr(batch, column) or 0 for batch in self.batches)

    def share(self, column: str) -> float | None:
        read = self.total("rows_read")
        return self.total(column) / read if read else None

    @property
    def alerts(self) -> int:
        return sum(measures[0].corpus == self.name for measures in self.state.alerts)

    @property
    def prominence(self) -> tuple[bool, int]:
        """Lists put corpora with alerts first, and then those with the newest batches."""
        return self.alerts > 0, self.batches[-1].batch if self.batches else 0

    @cached_property
    def growth(self) -> Chart | None:
        """Rows kept so far: by date, or by batch where all came within the hour."""
        if len(self.batches) < 2:
            return None
        batches = sorted(self.batches, key=lambda batch: batch.arrived)
        x = [batch.arrived.timestamp() for batch in batches]
        chart = Chart("Rows kept so far", x_scale="time")
        if x[-1] - x[0] < 3600:
            chart.x_scale, chart.x_label = "integer", "batches"
            x = list(range(1, len(x) + 1))
        y = np.cumsum([batch.rows_kept for batch in batches]).tolist()
        shown = np.unique(np.linspace(0, len(x) - 1, MOST_GROWTH_POINTS).astype(int)).tolist()
        x, y = [x[i] for i in shown], [y[i] for i in shown]
        chart.draw("band", "c0", x, y, [0] * len(x))
        chart.curve("c0", x, y)
        dates = (day(batches[i].arrived) for i in shown)
        chart.add_tooltips(x, y, (f"{d}\n{count(n, 'row')}" for d, n in zip(dates, y, strict=True)))
        return chart

    def batch_outcomes(self) -> Chart:
        """What became of the rows of the last batches."""
        batches = self.batches[-MOST_COLUMNS:]
        chart = Chart("Rows in each batch", "batches, oldest first", x_scale="integer")
        chart.legend |= _OUTCOME_COLOURS
        heights = {name: [getattr(b, f"rows_{name}") for b in batches] for name in chart.legend}
        tooltips = [
            f"{file_name(b.source)}\n{b.rows_kept:,} kept, {b.rows_duplicate:,} duplicate, "
            f"{b.rows_rejected:,} rejected"
            for b in batches
        ]
        chart.stack(heights, len(self.batches), tooltips)
        return chart

    def rejects(self) -> tuple[list[Row], int]:
        """The latest rejected rows, newest batch first, and how many are recorded in all."""
        recorded = where(self.state.tables["rejects"], corpus=self.name)
        latest = recorded.sort_by([("batch", "descending"), ("line", "ascending")])[:MOST_REJECTS]
        return rows(latest), len(recorded)

    def reasons(self) -> list[tuple[str, int]]:
        """Why the recorded rows were rejected, commonest first."""
        recorded = where(self.state.tables["rejects"], corpus=self.name)
        counted = recorded["reason"].drop_null().value_counts().to_pylist()
        return sorted(((c["values"], c["counts"]) for c in counted), key=lambda pair: -pair[1])

    def funnel(self) -> list[tuple[str, int]]:
        """What became of the rows of a corpus that has cleaners, commonest fate first."""
        fates: Counter[str] = Counter()
        if not self.total("dropped"):
            return []
        for row in rows(self.state.tables["funnel"], corpus=self.name):
            if row.export is None:
                fates[row.reason or row.stage] += row.rows
        return fates.most_common(MOST_FATES)

    def monitors(self) -> Iterator[Monitor]:
        drift = rows(self.state.tables["drift"], "batch", "measured", corpus=self.name)
        for name, measured in grouped(drift, "monitor").items():
            charts = [
                (_drift_chart(measure, series), self._meaning(series[-1]))
                for measure, series in grouped(measured, "measure").items()
            ]
            newest = {measured[-1].batch: measured[-1]}
            alerts = {row.batch: row for row in measured if row.alert and row.status != "forgotten"}
            # Open alerts lead, then the newest batch, then the alerts that were acknowledged.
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
    chart = Chart(measure, "batches, oldest first", x_scale="integer")
    x, y = range(1, len(series) + 1), [row.value for row in series]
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
    last = slice(-MOST_TOOLTIPS, None)
    tips = (f"{file_name(r.source)}, batch {r.batch}\n{number(r.value)}" for r in series[last])
    chart.add_tooltips(x[last], y[last], tips)
    return chart
