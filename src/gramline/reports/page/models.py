"""What the page shows of one model."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple

import msgspec

from gramline.core.pictures import AnyPicture, Histogram
from gramline.reports.page.charts import Chart
from gramline.reports.page.drawings import Span, read_picture
from gramline.reports.page.wording import count, day, duration, finite, number
from gramline.reports.state import History, Inputs, ProjectState
from gramline.reports.tables.records import Row, grouped, newest, rows

TREND_VERSIONS = 30
MOST_PHASES = 4
MOST_GROUPS = 6


class Measure(NamedTuple):
    """One metric on one corpus and split."""

    current: Row | None  # The shown version's value.
    latest: Row
    chart: Chart | None  # One version makes no curve.


class Slices(NamedTuple):
    """One metric for each value of a column, worst first."""

    column: str
    overall: Row
    parts: list[Row]
    span: Span


class Origin(NamedTuple):
    """A version, the files that it was trained on, and the versions that it builds on."""

    reference: str
    version: Row | None  # None once it has left the store.
    batches: list[Row]
    uses: dict[str, "Origin"]


@dataclass
class ModelPage:
    standing: ProjectState
    history: History

    def _own(self, table: str, *order: str) -> list[Row]:
        version = self.history.shown.version
        return rows(self.standing.tables[table], *order, model=self.history.name, version=version)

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
        main = self.history.main
        series = self.history.series(main)[-TREND_VERSIONS:] if main else []
        if len(series) < 2:
            return None
        chart = Chart(f"{series[0].metric} over the last {len(series)} versions")
        chart.draw("line", "c0", [m.version for m in series], [m.value for m in series])
        self._mark_statuses(chart, series)
        return chart

    def _mark_statuses(self, chart: Chart, series: list[Row]) -> None:
        for status, colour in (("held", "warn"), ("promoted", "good")):
            if own := [m for m in series if self._status(m.version) == status]:
                chart.legend["in use" if status == "promoted" else status] = colour
                chart.draw("dots", colour, [m.version for m in own], [m.value for m in own])

    def _status(self, version: int) -> str:
        return str(getattr(self.history.versions.get(version), "status", "removed"))

    def measures(self) -> dict[tuple[str, str], list[Measure]]:
        """For each corpus and split, every metric. Held-out rows and the gate's metric lead."""
        found: dict[tuple[str, str], list[Measure]] = {}
        for key, series in grouped(self.history.metrics, "corpus", "split", "metric").items():
            current = next((m for m in series if m.version == self.history.shown.version), None)
            chart = self._over_versions(series) if len(series) > 1 else None
            found.setdefault(key[:2], []).append(Measure(current, series[-1], chart))
        return {
            key: sorted(found[key], key=lambda measure: not measure.latest.main)
            for key in sorted(found, key=lambda key: key[1] != "test")
        }

    def _over_versions(self, series: list[Row]) -> Chart:
        chart = Chart(f"{series[0].metric} over versions", x_scale="version")
        x, y = [m.version for m in series], [m.value for m in series]
        chart.curve("c0", x, y, [m.low for m in series], [m.high for m in series])
        self._mark_statuses(chart, series)
        tips = (
            f"v{m.version}, {day(m.measured)}\n"
            f"{number(m.value)} ({number(m.low)} to {number(m.high)})"
            for m in series
        )
        chart.explain(x, y, tips)
        return chart

    def slices(self) -> Iterator[Slices]:
        """The first metric that each corpus gives, which is the gate's wherever it can be."""
        measured = newest(self._own("metrics"), "corpus", "split")
        for own in grouped(measured, "corpus", "split").values():
            wholes = [row for row in own if row.slice == "all"]
            if not wholes:
                continue
            overall = max(wholes, key=lambda row: bool(row.main))
            parts = []
            for row in own:
                if row.metric == overall.metric and row.slice != "all" and finite(row.value):
                    column, _, name = row.slice.partition("=")
                    parts.append(Row(**vars(row), column=column, name=name))
            parts.sort(key=lambda row: row.value, reverse=not overall.higher_is_better)
            for column, values in grouped(parts, "column").items():
                if len(values) > 1:
                    ends = [
                        end for row in (overall, *values) for end in (row.low, row.value, row.high)
                    ]
                    yield Slices(column, overall, values, Span.of(ends))

    def training(self) -> Iterator[tuple[Chart, str]]:
        """A curve for each phase, since phases need not share an objective, with its summary.

        A search through many fits is drawn as one chart, followed by its last fit.
        """
        phases: list[list[Row]] = []
        for step in self._own("training"):
            last = phases[-1][-1] if phases else None
            if not (last and last.phase == step.phase and last.iteration < step.iteration):
                phases.append([])
            phases[-1].append(step)
        curves = [steps for steps in phases if len(steps) > 1]
        if len(curves) > MOST_PHASES:
            yield _training_chart(f"All {len(curves):,} phases, end to end", curves)
            curves = curves[-1:]
        for steps in curves:
            yield _training_chart(steps[0].phase, [steps])

    def pictures(self) -> list[AnyPicture]:
        return [read_picture(row.picture) for row in self._own("pictures", "position")]

    def buckets(self) -> Iterator[tuple[Histogram, list[Row]]]:
        """The scores of the largest groups, each with its buckets from head to tail."""
        binned = self._own("histograms", "low")
        cuts = grouped(self._own("buckets"), "corpus", "group")
        groups = grouped((b for b in binned if finite(b.low) and finite(b.high)), "corpus", "group")
        largest = sorted(groups, key=lambda key: -sum(row.count for row in groups[key]))
        for corpus, group in largest[:MOST_GROUPS]:
            bins = groups[corpus, group]
            # Empty bins may be left out of the table.
            edges = sorted({edge for row in bins for edge in (row.low, row.high)})
            counts = {row.low: row.count for row in bins}
            buckets = sorted(cuts.get((corpus, group), []), key=lambda row: row.bucket)
            score = bins[0].score
            picture = Histogram(
                title=f"Rows of {corpus} by {score}" + (f": {group}" if group is not None else ""),
                x_label=score,
                edges=edges,
                counts=[counts.get(edge, 0) for edge in edges[:-1]],
                log_x=edges[0] > 0 and edges[-1] > 20 * edges[0],
                marks={f"{row.bucket} ends": row.cut for row in buckets if finite(row.cut)},
            )
            yield picture, buckets

    def lineage(self) -> Origin:
        return self._origin(f"{self.history.name}@{self.history.shown.version}")

    def _origin(self, reference: str) -> Origin:
        name, _, version_number = reference.rpartition("@")
        model = self.standing.models.get(name)
        version = model.versions.get(int(version_number)) if model else None
        if version is None:
            return Origin(reference, None, [], {})
        inputs = Inputs.of(version)
        batches = [b for b in self.standing.batches.get(version.corpus, []) if inputs.has(b.batch)]
        uses = {role: self._origin(used) for role, used in inputs.uses.items()}
        return Origin(reference, version, batches, uses)


def _training_chart(title: str, phases: list[list[Row]]) -> tuple[Chart, str]:
    chart, done = Chart(title, "iteration", "objective", x_scale="whole"), 0
    for steps in phases:
        x, y = range(done + 1, done + len(steps) + 1), [step.objective for step in steps]
        done += len(steps)
        if len(phases) == 1:
            chart.curve("c0", x, y)
            chart.explain(
                x, y, (f"iteration {s.iteration}\n{number(s.objective, 6)}" for s in steps)
            )
        else:
            chart.draw("line", "c0", x, y)
            chart.explain(x[-1:], y[-1:], [f"{steps[0].phase}\n{number(y[-1], 6)}"])
    seconds = sum(step.seconds or 0 for steps in phases for step in steps)
    return chart, f"{count(done, 'iteration')} in {duration(seconds)}."
