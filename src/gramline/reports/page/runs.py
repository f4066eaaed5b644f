"""Where the runs' time went."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from gramline.reports.page.charts import Chart
from gramline.reports.page.drawings import Span
from gramline.reports.page.wording import duration, moment
from gramline.reports.state import Run
from gramline.reports.tables.records import Row, grouped

CHARTED_RUNS = 60


class Work(NamedTuple):
    """All attempts at one step for one target, with times in seconds from the run's start."""

    step: str
    target: str | None
    status: str
    seconds: float
    rows: int
    stretches: list[tuple[float, float]]


def timeline(run: Run) -> tuple[list[Work], Span]:
    def stretch(step: Row) -> tuple[float, float]:
        start = (step.started - run.started).total_seconds()
        return start, start + (step.seconds or 0)

    work = [
        Work(
            step,
            target,
            own[-1].status,
            sum(attempt.seconds or 0 for attempt in own),
            sum(attempt.rows or 0 for attempt in own if attempt.status == "done"),
            _merged([stretch(attempt) for attempt in own], gap=run.seconds / 200),
        )
        for (step, target), own in grouped(run.steps, "step", "target").items()
    ]
    return work, Span(0, run.seconds)


def _merged(stretches: list[tuple[float, float]], gap: float) -> list[tuple[float, float]]:
    """A step over thousands of files becomes a few bars."""
    merged = stretches[:1]
    for start, stop in stretches[1:]:
        if start <= merged[-1][1] + gap:
            merged[-1] = merged[-1][0], max(stop, merged[-1][1])
        else:
            merged.append((start, stop))
    return merged


def seconds_by_step(run: Run) -> dict[str, float]:
    """Longest first."""
    seconds: dict[str, float] = defaultdict(float)
    for step in run.steps:
        seconds[step.step] += step.seconds or 0
    return dict(sorted(seconds.items(), key=lambda item: -item[1]))


def history(runs: list[Run]) -> Chart | None:
    """A column for each of the last whole runs, stacked by step."""
    whole = [run for run in runs if run.flow == "update"]
    shown = whole[-CHARTED_RUNS:]
    if len(shown) < 2:
        return None
    chart = Chart("Time spent in each run", "run", "seconds", x_scale="whole")
    spent = [seconds_by_step(run) for run in shown]
    x, top = np.arange(1, len(whole) + 1, dtype=np.float64)[-len(shown) :], np.zeros(len(shown))
    for step in dict.fromkeys(step for seconds in spent for step in seconds):
        base, top = top, top + [seconds.get(step, 0) for seconds in spent]
        chart.draw("columns", chart.colour_of(step), x - 0.38, top, base, x + 0.38)
    tips = (
        "\n".join([moment(run.started), *(f"{s} {duration(t)}" for s, t in seconds.items())])
        for run, seconds in zip(shown, spent, strict=True)
    )
    chart.explain(x, top, tips)
    return chart
