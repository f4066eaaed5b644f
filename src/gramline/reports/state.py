"""A project's current runs, models and alerts, which the page and the Prometheus feed both show."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

import msgspec
import numpy as np

from gramline.core.arrays import BoolArray, Int64Array
from gramline.reports.health.failures import LastRuns, open_failures
from gramline.reports.health.findings import Finding, Health
from gramline.reports.tables.records import Row, Tables, grouped, newest, rows, with_all_columns
from gramline.reports.tables.retention import latest

MOST_RUNS = 100


@dataclass
class Run:
    steps: list[Row]  # Rows of the table `runs`, in order of starting.

    @property
    def flow(self) -> str:
        return str(self.steps[0].flow)

    @property
    def is_whole(self) -> bool:
        """Whether it ran every step that was due. The other flow only takes in new files."""
        return self.flow == "update"

    @property
    def started(self) -> datetime:
        started: datetime = self.steps[0].started
        return started

    @cached_property
    def ended(self) -> datetime:
        ended: datetime = max(s.started + timedelta(seconds=s.seconds or 0) for s in self.steps)
        return ended

    @property
    def seconds(self) -> float:
        return (self.ended - self.started).total_seconds()

    @property
    def failures(self) -> list[Row]:
        return [step for step in self.steps if step.status != "done"]


class Inputs(msgspec.Struct):
    """The `inputs` column of `versions`."""

    batches: list[tuple[int, int]] = []  # The first and last number of each range.
    uses: dict[str, str] = {}  # "name@version" for each role.

    @classmethod
    def of(cls, version: Row) -> "Inputs":
        inputs = msgspec.json.decode(version.inputs or "{}", type=cls)
        inputs.batches.sort()
        return inputs

    def has(self, batches: Int64Array) -> BoolArray:
        """Which of some batches' numbers are in its ranges."""
        # Each range has two edges, so a number inside one has an odd count of edges up to it.
        edges = [edge for first, last in self.batches for edge in (first, last + 1)]
        return np.asarray(np.searchsorted(edges, batches, side="right") % 2 == 1)


@dataclass
class ModelHistory:
    """One model's versions, decisions and unsliced metrics, oldest first."""

    name: str
    versions: dict[int, Row]
    decisions: list[Row]
    metrics: list[Row]
    findings: list[Finding]

    @property
    def latest(self) -> Row:
        return self.versions[max(self.versions)]

    @cached_property
    def promoted(self) -> Row | None:
        """The version in service. One that is revoked serves until a run replaces it."""
        promoted = (v for v in self.versions.values() if v.status == "promoted")
        return self._version_with_finding("outdated") or next(promoted, None)

    def _version_with_finding(self, kind: str) -> Row | None:
        for finding in self.findings:
            if finding.kind == kind and finding.version:
                return self.versions.get(finding.version)
        return None

    @property
    def shown(self) -> Row:
        """The version that the report describes."""
        return self.promoted or self.latest

    @property
    def held(self) -> Row | None:
        """The version that waits for someone to decide."""
        return self._version_with_finding("held")

    @property
    def is_missing(self) -> bool:
        """Whether it waits for a person, and has no promoted version and no held one."""
        return bool(self.findings) and not (self.promoted or self.held)

    @cached_property
    def main_metric(self) -> Row | None:
        """The shown version's value of the gate's metric, on held-out rows if it has any."""
        values = [m for m in self.metrics if m.main and m.version == self.shown.version]
        return max(values, key=lambda m: (m.split == "test", m.measured), default=None)

    def higher_is_better(self, metric: str) -> bool | None:
        return next((m.higher_is_better for m in self.metrics if m.metric == metric), None)


class ProjectState:
    def __init__(self, tables: Tables) -> None:
        self.tables = with_all_columns(tables)

    @cached_property
    def runs(self) -> list[Run]:
        """The latest of each flow, oldest first."""
        table = self.tables["runs"]
        is_recent = latest(table, group="flow", unit="run", order="started", most=MOST_RUNS)
        steps = rows(table.filter(is_recent), "started")
        return [Run(run_steps) for run_steps in grouped(steps, "run").values()]

    @cached_property
    def recent_runs(self) -> list[Run]:
        """The last whole run, and then the runs for new files that have come since."""
        whole = [i for i, run in enumerate(self.runs) if run.is_whole]
        return self.runs[whole[-1] if whole else 0 :]

    @cached_property
    def failures(self) -> list[Row]:
        runs = self.tables["runs"]
        return [Row(**step) for step in open_failures(runs, LastRuns.of(runs))]

    @cached_property
    def health(self) -> Health:
        health, findings = self.tables["health"], self.tables["findings"]
        return Health.from_table_rows(health.to_pylist(), findings.to_pylist())

    @cached_property
    def corpora(self) -> list[str]:
        """Those that have batches."""
        return sorted(self.tables["batches"]["corpus"].unique().to_pylist())

    @cached_property
    def alerts(self) -> list[list[Row]]:
        """For each monitor and batch with an open alert, the measures that raised it."""
        raised = rows(self.tables["drift"], "batch", alert=True, status="open")
        return list(grouped(raised, "monitor", "batch").values())

    def moved_ngrams(self, monitor: str, batch: int) -> list[Row]:
        """The n-grams whose share changed most in a monitored batch, largest contribution first."""
        moved = rows(self.tables["moved"], "contribution", monitor=monitor, batch=batch)
        return [row for row in reversed(moved) if row.ngram is not None]

    @cached_property
    def models(self) -> dict[str, ModelHistory]:
        decisions = grouped(rows(self.tables["decisions"], "decided", "challenger"), "model")
        measured = rows(self.tables["metrics"], "version", slice="all")
        metrics = grouped(newest(measured, "model", "version", "corpus", "split"), "model")
        versions = grouped(rows(self.tables["versions"], "model", "version"), "model")
        return {
            name: ModelHistory(
                name=name,
                versions={row.version: row for row in versions[name]},
                decisions=decisions.get(name, []),
                metrics=metrics.get(name, []),
                findings=[finding for finding in self.health.findings if finding.model == name],
            )
            for name in versions
        }
