"""Where each threshold cuts its distribution, with the rows on either side."""

from typing import NamedTuple

from gramline.reports.page.charts import Chart
from gramline.reports.page.wording import is_finite, number
from gramline.reports.state import ProjectState
from gramline.reports.tables.records import Row, grouped, rows

MOST_CUTS = 60
_PASSES = {">=": "at least", ">": "over", "<=": "at most", "<": "under"}


class Cut(NamedTuple):
    threshold: Row
    rule: str  # Such as "at least 50".
    chart: Chart
    passing: list[Row]  # Nearest first.
    failing: list[Row]


def cuts_of(state: ProjectState, corpus: str, export: str | None) -> list[Cut]:
    """Those that most rows fail come first."""

    def by_threshold(table: str) -> dict[tuple[str, str], list[Row]]:
        own = (row for row in rows(state.tables[table], corpus=corpus) if row.export == export)
        return grouped(own, "stage", "threshold")

    bins, examples, cuts = by_threshold("distributions"), by_threshold("examples"), []
    for key, (threshold, *_) in by_threshold("thresholds").items():
        near = examples.get(key, [])
        cuts.append(
            Cut(
                threshold,
                f"{_PASSES[threshold.passes]} {short(threshold.cut)}",
                _chart(threshold, bins.get(key, [])),
                passing=[row for row in near if row.passed],
                failing=[row for row in near if not row.passed],
            )
        )
    return sorted(cuts, key=lambda cut: -cut.threshold.failing)[:MOST_CUTS]


def short(value: float | None) -> str:
    """As a person would write a setting: 0.3, and not 0.3000."""
    text = number(value)
    return text.rstrip("0").rstrip(".") if "." in text and "e" not in text else text


def _chart(threshold: Row, bins: list[Row]) -> Chart:
    bins = [row for row in bins if is_finite(row.low) and is_finite(row.high)]
    chart = Chart(
        threshold.measure, y_label="rows", y_scale="integer", legend={"pass": "c0", "fail": "c1"}
    )
    if not bins:
        return chart
    low, high = [row.low for row in bins], [row.high for row in bins]
    if low[0] > 0 and high[-1] - low[-1] > 2 * (high[0] - low[0]):
        chart.x_scale = "log"
    elif all(b - a == 1 and a % 1 == 0.5 for a, b in zip(low, high, strict=True)):
        chart.x_scale = "integer"
    # A cut far from every row would squeeze them all into one column.
    reach, cut = high[-1] - low[0], threshold.cut
    if is_finite(cut) and low[0] - 3 * reach <= cut <= high[-1] + 3 * reach:
        chart.markers[f"cut at {short(cut)}"] = cut
    passing, total = [row.passing for row in bins], [row.passing + row.failing for row in bins]
    chart.draw("columns", "c0", low, passing, [0] * len(bins), high)
    chart.draw("columns", "c1", low, total, passing, high)
    tips = (
        f"{number(row.low, 3)} to {number(row.high, 3)}\n{row.passing:,} pass, {row.failing:,} fail"
        for row in bins
    )
    chart.add_tooltips([(a + b) / 2 for a, b in zip(low, high, strict=True)], total, tips)
    return chart
