"""How a project stands now: its runs, models and alerts. The page and the gauges both read this."""

from bisect import bisect_right
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from operator import itemgetter

import msgspec

from gramline.reports.tables.records import Row, Tables, complete, grouped, newest, rows


@dataclass
class Run:
    steps: list[Row]  # In order of starting.

    @property
    def flow(self) -> str:
        return str(self.steps[0].flow)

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
        return failures(self.steps)


def failures(steps: list[Row]) -> list[Row]:
    """The steps whose last attempt did not succeed."""
    attempts = grouped(steps, "step", "target").values()
    return [tries[-1] for tries in attempts if tries[-1].status != "done"]


class Inputs(msgspec.Struct):
    """The `inputs` column of `versions`."""

    batches: list[tuple[int, int]] = []
    uses: dict[str, str] = {}

    @classmethod
    def of(cls, version: Row) -> "Inputs":
        inputs = msgspec.json.decode(version.inputs or "{}", type=cls)
        inputs.batches.sort()
        return inputs

    def has(self, batch: int) -> bool:
        after = bisect_right(self.batches, batch, key=itemgetter(0))
        return after > 0 and batch <= self.batches[after - 1][1]


@dataclass
class History:
    """One model's versions, decisions and unsliced metrics, oldest first."""

    name: str
    versions: dict[int, Row]
    decisions: list[Row]
    metrics: list[Row]

    @property
    def latest(self) -> Row:
        return self.versions[max(self.versions)]

    @cached_property
    def promoted(self) -> Row | None:
        return next((v for v in self.versions.values() if v.status == "promoted"), None)

    @property
    def shown(self) -> Row:
        """The version that stands for the model."""
        return self.promoted or self.latest

    @property
    def held(self) -> Row | None:
        """The newest version, if it waits for someone to decide."""
        return self.latest if self.latest.status == "held" else None

    @property
    def is_missing(self) -> bool:
        """Whether a model that is still wanted has no version in use, and none on offer."""
        return not self.promoted and self.latest.status not in ("held", "retired")

    @cached_property
    def main(self) -> Row | None:
        """The shown version's value of the gate's metric, on held-out rows if it has any."""
        own = [m for m in self.metrics if m.main and m.version == self.shown.version]
        return max(own, key=lambda m: (m.split == "test", m.measured), default=None)

    def series(self, like: Row) -> list[Row]:
        """Every version's value of one metric on one corpus and split."""
        key = like.corpus, like.split, like.metric
        return [m for m in self.metrics if (m.corpus, m.split, m.metric) == key]

    def higher_is_better(self, metric: str) -> bool | None:
        return next((m.higher_is_better for m in self.metrics if m.metric == metric), None)


class ProjectState:
    def __init__(self, tables: Tables) -> None:
        self.tables = complete(tables)

    @cached_property
    def runs(self) -> list[Run]:
        steps = rows(self.tables["runs"], "started")
        return [Run(own) for own in grouped(steps, "run").values()]

    @cached_property
    def recent_runs(self) -> list[Run]:
        """The last whole run and those after it, so that a quiet arrival hides no failure."""
        whole = [i for i, run in enumerate(self.runs) if run.flow == "update"]
        return self.runs[whole[-1] if whole else 0 :]

    @cached_property
    def failures(self) -> list[Row]:
        return failures([step for run in self.recent_runs for step in run.steps])

    @cached_property
    def batches(self) -> dict[str, list[Row]]:
        """Each corpus's batches."""
        return grouped(rows(self.tables["batches"], "corpus", "batch"), "corpus")

    @cached_property
    def alerts(self) -> list[list[Row]]:
        """For each monitor and batch with an open alert, the measures that raised it."""
        raised = rows(self.tables["drift"], "batch", alert=True, status="open")
        return list(grouped(raised, "monitor", "batch").values())

    @cached_property
    def models(self) -> dict[str, History]:
        decisions = grouped(rows(self.tables["decisions"], "decided", "challenger"), "model")
        measured = rows(self.tables["metrics"], "version", slice="all")
        metrics = grouped(newest(measured, "model", "version", "corpus", "split"), "model")
        versions = grouped(rows(self.tables["versions"], "model", "version"), "model")
        return {
            name: History(
                name, {v.version: v for v in own}, decisions.get(name, []), metrics.get(name, [])
            )
            for name, own in versions.items()
        }
