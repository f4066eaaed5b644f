"""Where the runs' time went."""

from collections import Counter, defaultdict
from typing import NamedTuple

from gramline.reports.page.charts import OTHERS, Chart
from gramline.reports.page.drawings import Span
from gramline.reports.page.wording import duration, moment
from gramline.reports.state import Run
from gramline.reports.tables.records import Row, grouped

CHARTED_RUNS, CHARTED_STEPS = 60, 6
_INVISIBLE_GAP = 1 / 200  # As a share of the timeline's width.


class TimelineRow(NamedTuple):
    """All attempts at one step for one target, with times in seconds from the run's start."""

    step: str
    target: str | None
    status: str
    seconds: float
    rows: int
    bars: list[tuple[float, float]]  # The start and end of each.


def timeline(run: Run) -> tuple[list[TimelineRow], Span]:
    def bar(step: Row) -> tuple[float, float]:
        start = (step.started - run.started).total_seconds()
        return start, start + (step.seconds or 0)

    work = [
        TimelineRow(
            step=step,
            target=target,
            status=attempts[-1].status,
            seconds=sum(attempt.seconds or 0 for attempt in attempts),
            rows=sum(attempt.rows or 0 for attempt in attempts if attempt.status == "done"),
            bars=_merged(list(map(bar, attempts)), gap=run.seconds * _INVISIBLE_GAP),
        )
        for (step, target), attempts in grouped(run.steps, "step", "target").items()
    ]
    return work, Span(0, run.seconds)


def _merged(bars: list[tuple[float, float]], gap: float) -> list[tuple[float, float]]:
    """Joins bars that are up to `gap` apart, so that a step over many files has only a few."""
    merged = bars[:1]
    for start, stop in bars[1:]:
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
    whole = [run for run in runs if run.is_whole]
    shown = whole[-CHARTED_RUNS:]
    if len(shown) < 2:
        return None
    chart = Chart(
        "Time spent in each run", "latest runs, oldest first", "seconds", x_scale="integer"
    )
    spent = [seconds_by_step(run) for run in shown]
    totals: Counter[str] = Counter()
    for seconds in spent:
        totals.update(seconds)
    steps = [step for step, _ in totals.most_common(CHARTED_STEPS)]
    heights = {step: [seconds.get(step, 0) for seconds in spent] for step in steps}
    if len(totals) > len(steps):
        heights[OTHERS] = [
            sum(t for s, t in seconds.items() if s not in steps) for seconds in spent
        ]
    tooltips = [
        "\n".join([moment(run.started), *(f"{s} {duration(t)}" for s, t in seconds.items())])
        for run, seconds in zip(shown, spent, strict=True)
    ]
    chart.stack(heights, range(1, len(shown) + 1), width=1, tooltips=tooltips)
    return chart
