"""What the page shows of one model."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple

import msgspec

from gramline.core.pictures import AnyPicture, Histogram
from gramline.evaluation.names import plain_name
from gramline.reports.page.charts import Chart
from gramline.reports.page.drawings import Span, is_geometric, read_picture
from gramline.reports.page.names import plain_phase
from gramline.reports.page.overview import ACTIONS
from gramline.reports.page.wording import count, duration, is_finite, number
from gramline.reports.state import Inputs, ModelHistory, ProjectState
from gramline.reports.tables.records import Row, grouped, newest, rows, where

TREND_VERSIONS = 30
MOST_PHASES = 4
MOST_GROUPS = 6
MOST_VERSIONS = 100
MOST_BATCHES = 100
_NO_CUT = 1e300  # The cut of a bucket whose share is 0, as `workspace/sql.py` has it.


class MetricCard(NamedTuple):
    """One metric on one corpus and split."""

    current: Row | None  # The shown version's value.
    latest: Row
    chart: Chart | None  # One version makes no curve.


class Slices(NamedTuple):
    """One metric for each value of a column, worst first."""

    column: str
    overall: Row
    values: list[Row]
    span: Span


class Ranking(NamedTuple):
    """One group's scores, and the buckets that they are cut into."""

    histogram: Histogram
    rows: int
    buckets: list[Row]
    near_cuts: list[tuple[Row, list[Row]]]  # For each bucket that has a cut, the rows beside it.


class Origin(NamedTuple):
    """A version, the files that it was trained on, and the versions that it builds on."""

    reference: str
    version: Row | None  # None once it has left the store.
    batches: list[Row]  # The latest, newest first.
    batch_count: int
    uses: dict[str, "Origin"]


@dataclass
class ModelPage:
    state: ProjectState
    history: ModelHistory

    def _shown_rows(self, table: str, *order: str) -> list[Row]:
        version = self.history.shown.version
        return rows(self.state.tables[table], *order, model=self.history.name, version=version)

    @property
    def prominence(self) -> tuple[bool, datetime]:
        """Lists put models that need attention first, and then the most recently trained."""
        return bool(self.history.held or self.history.is_missing), self.history.latest.created

    @property
    def parameters(self) -> dict[str, str]:
        values: dict[str, Any] = msgspec.json.decode(self.history.shown.parameters or "{}")
        return {
            name: msgspec.json.encode(v).decode() for name, v in values.items() if v is not None
        }

    @cached_property
    def trend(self) -> Chart | None:
        """The gate's metric over the last versions."""
        main = self.history.main_metric
        series = self._on_same_rows(main)[-TREND_VERSIONS:] if main else []
        if len(series) < 2:
            return None
        chart = Chart(f"{plain_name(series[0].metric)} of {len(series)} versions, on the same rows")
        chart.draw("line", "c0", [m.version for m in series], [m.value for m in series])
        self._draw_statuses(chart, series)
        return chart

    def _draw_statuses(self, chart: Chart, series: list[Row]) -> None:
        for status, colour in (("held", "warn"), ("promoted", "good")):
            if points := [m for m in series if self._status(m.version) == status]:
                chart.legend["in use" if status == "promoted" else status] = colour
                chart.draw("dots", colour, [m.version for m in points], [m.value for m in points])

    def _status(self, version: int) -> str:
        row = self.history.versions.get(version)
        return str(row.status) if row else "removed"

    def _on_same_rows(self, like: Row) -> list[Row]:
        """Each version's value of the metric, on the corpus and split, that `like` has.

        A version that scores another number of rows than the shown one is left out.
        """
        place = {"model": self.history.name, "corpus": like.corpus, "split": like.split}
        measured = rows(self.state.tables["comparisons"], "version", **place)
        scored = {v: max(m.n for m in values) for v, values in grouped(measured, "version").items()}
        wanted = scored.get(self.history.shown.version, max(scored.values(), default=0))
        series = [m for m in measured if m.metric == like.metric and scored[m.version] == wanted]
        return series[-MOST_VERSIONS:]

    def metric_cards(self) -> dict[tuple[str, str], list[MetricCard]]:
        """For each corpus and split, every metric. Held-out rows and the gate's metric lead."""
        cards: dict[tuple[str, str], list[MetricCard]] = {}
        by_metric = grouped(self.history.metrics, "corpus", "split", "metric")
        for (corpus, split, _), series in by_metric.items():
            current = next((m for m in series if m.version == self.history.shown.version), None)
            compared = self._on_same_rows(series[-1])
            chart = self._over_versions(compared) if len(compared) > 1 else None
            cards.setdefault((corpus, split), []).append(MetricCard(current, series[-1], chart))
        for of_one_set in cards.values():
            of_one_set.sort(key=lambda card: not card.latest.main)
        return dict(sorted(cards.items(), key=lambda item: item[1][0].latest.split != "test"))

    def _over_versions(self, series: list[Row]) -> Chart:
        label = f"versions, all on the same {count(max(m.n for m in series), 'row')}"
        chart = Chart(f"{plain_name(series[0].metric)} over versions", label, x_scale="version")
        x, y = [m.version for m in series], [m.value for m in series]
        chart.curve("c0", x, y, low=[m.low for m in series], high=[m.high for m in series])
        self._draw_statuses(chart, series)
        tips = (
            f"v{m.version}, {self._status(m.version)}\n"
            f"{number(m.value)} ({number(m.low)} to {number(m.high)})"
            for m in series
        )
        chart.add_tooltips(x, y, tips)
        return chart

    def slices(self) -> Iterator[Slices]:
        """For each corpus and split, the slices of the gate's metric, or else of the first."""
        measured = newest(self._shown_rows("metrics"), "corpus", "split")
        for metrics in grouped(measured, "corpus", "split").values():
            unsliced = [row for row in metrics if row.slice == "all"]
            if not unsliced:
                continue
            overall = max(unsliced, key=lambda row: bool(row.main))
            sliced = []
            for row in metrics:
                if row.metric == overall.metric and row.slice != "all" and is_finite(row.value):
                    column, _, name = row.slice.partition("=")
                    sliced.append(Row(**vars(row), column=column, name=name))
            sliced.sort(key=lambda row: row.value, reverse=not overall.higher_is_better)
            for column, values in grouped(sliced, "column").items():
                if len(values) > 1:
                    ends = (x for row in (overall, *values) for x in (row.low, row.value, row.high))
                    yield Slices(column, overall, values, Span.of(ends))

    def training(self) -> Iterator[tuple[Chart, str]]:
        """A curve for each phase, since phases need not share an objective, with its summary.

        A search through many fits is drawn as one chart, followed by its last fit.
        """
        phases: list[list[Row]] = []
        for row in self._shown_rows("training"):
            last = phases[-1][-1] if phases else None
            if not (last and last.phase == row.phase and last.iteration < row.iteration):
                phases.append([])
            phases[-1].append(row)
        curves = [iterations for iterations in phases if len(iterations) > 1]
        if len(curves) > MOST_PHASES:
            yield _training_chart(f"All {len(curves):,} phases, end to end", "", curves)
            curves = curves[-1:]
        for iterations in curves:
            yield _training_chart(
                plain_phase(iterations[0].phase), iterations[0].phase, [iterations]
            )

    def pictures(self) -> list[AnyPicture]:
        return [read_picture(row.picture) for row in self._shown_rows("pictures", "position")]

    def buckets(self) -> Iterator[Ranking]:
        """The scores of all rows, or of the largest groups, with their buckets."""
        all_bins = self._shown_rows("histograms", "low")
        finite_bins = [row for row in all_bins if is_finite(row.low) and is_finite(row.high)]
        key = "corpus", "group", "trained"
        groups, bucket_rows = grouped(finite_bins, *key), grouped(self._shown_rows("buckets"), *key)
        examples = grouped(self._shown_rows("examples", "value"), *key)
        sizes = {place: sum(row.count for row in bins) for place, bins in groups.items()}
        # Where the rows have groups, the cuts of all rows only serve for groups that are new.
        named = [place for place, bins in groups.items() if bins[0].group is not None]
        for place in sorted(named or groups, key=lambda place: -sizes[place])[:MOST_GROUPS]:
            yield _ranking(groups[place], bucket_rows.get(place, []), examples.get(place, []))

    def decision_tag(self, decision: Row) -> tuple[int, str, str]:
        """The version that a decision is about, and the tone and word for what became of it."""
        if decision.action == "rollback" and decision.champion is not None:
            return decision.champion, *ACTIONS["rollback"]
        status = self._status(decision.challenger)
        if decision.action == "hold" and status in ("revoked", "discarded"):
            return decision.challenger, "quiet", status
        return decision.challenger, *ACTIONS[decision.action]

    def lineage(self) -> Origin:
        return self._origin(f"{self.history.name}@{self.history.shown.version}")

    def _origin(self, reference: str) -> Origin:
        name, _, version_number = reference.rpartition("@")
        model = self.state.models.get(name)
        version = model.versions.get(int(version_number)) if model else None
        if version is None:
            return Origin(reference, version=None, batches=[], batch_count=0, uses={})
        inputs = Inputs.of(version)
        batches = where(self.state.tables["batches"], corpus=version.corpus).sort_by("batch")
        batches = batches.filter(inputs.has(batches["batch"].to_numpy()))
        return Origin(
            reference,
            version=version,
            batches=rows(batches[-MOST_BATCHES:])[::-1],
            batch_count=len(batches),
            uses={role: self._origin(used) for role, used in inputs.uses.items()},
        )


def _ranking(bins: list[Row], buckets: list[Row], examples: list[Row]) -> Ranking:
    """From one group's rows of the tables `histograms`, `buckets` and `examples`."""
    first = bins[0]
    title = f"Rows of {first.corpus}"
    if first.trained:
        title += " that it was trained on"
    if first.group is not None:
        title += f": {first.group}"
    # Empty bins may be left out of the table.
    edges = sorted({edge for row in bins for edge in (row.low, row.high)})
    counts = {row.low: row.count for row in bins}
    buckets = sorted(buckets, key=lambda row: row.bucket)
    cuts = [row for row in buckets if is_finite(row.cut) and abs(row.cut) < _NO_CUT]
    histogram = Histogram(
        title=title,
        x_label=plain_name(first.score).lower(),
        edges=edges,
        counts=[counts.get(edge, 0) for edge in edges[:-1]],
        log_x=is_geometric(edges),
        marks={f"{row.bucket} ends": row.cut for row in cuts},
    )
    near = grouped(examples, "threshold")
    return Ranking(
        histogram,
        rows=sum(row.count for row in bins),
        buckets=buckets,
        near_cuts=[(row, near[row.bucket]) for row in cuts if row.bucket in near],
    )


def _training_chart(title: str, phase: str, phases: list[list[Row]]) -> tuple[Chart, str]:
    chart = Chart(title, "round", "fit to the data", x_scale="integer")
    chart.column = "" if phase.lower() == title.lower() else phase
    total = 0
    for iterations in phases:
        x = range(total + 1, total + len(iterations) + 1)
        y = [row.objective for row in iterations]
        total += len(iterations)
        if len(phases) == 1:
            chart.curve("c0", x, y)
            tips = (f"round {row.iteration}\n{number(row.objective, 6)}" for row in iterations)
            chart.add_tooltips(x, y, tips)
        else:
            chart.draw("line", "c0", x, y)
            chart.add_tooltips(x[-1:], y[-1:], [f"{iterations[0].phase}\n{number(y[-1], 6)}"])
    seconds = sum(row.seconds or 0 for iterations in phases for row in iterations)
    return chart, f"{count(total, 'round')} in {duration(seconds)}."
