"""Where each threshold cuts its distribution, with the rows on either side."""

from typing import NamedTuple

from gramline.reports.page.charts import Chart
from gramline.reports.page.drawings import is_geometric
from gramline.reports.page.wording import as_setting, is_finite, number
from gramline.reports.state import ProjectState
from gramline.reports.tables.records import Row, grouped, rows

MOST_CUTS = 60
_FARTHEST_CUT = 3  # In widths of the distribution. One further off would squeeze it to a line.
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
        of_corpus = rows(state.tables[table], corpus=corpus)
        return grouped((row for row in of_corpus if row.export == export), "stage", "threshold")

    bins, examples, cuts = by_threshold("distributions"), by_threshold("examples"), []
    for key, (threshold, *_) in by_threshold("thresholds").items():
        near = examples.get(key, [])
        cuts.append(
            Cut(
                threshold=threshold,
                rule=f"{_PASSES[threshold.passes]} {as_setting(threshold.cut)}",
                chart=_chart(threshold, bins.get(key, [])),
                passing=[row for row in near if row.passed],
                failing=[row for row in near if not row.passed],
            )
        )
    return sorted(cuts, key=lambda cut: -cut.threshold.failing)[:MOST_CUTS]


def _chart(threshold: Row, bins: list[Row]) -> Chart:
    bins = [row for row in bins if is_finite(row.low) and is_finite(row.high)]
    chart = Chart(
        threshold.measure, y_label="rows", y_scale="integer", legend={"pass": "c0", "fail": "c1"}
    )
    if not bins:
        return chart
    low, high = [row.low for row in bins], [row.high for row in bins]
    if is_geometric([low[0], high[0], low[-1], high[-1]]):
        chart.x_scale = "log"
    elif all(row.high - row.low == 1 and row.low % 1 == 0.5 for row in bins):
        chart.x_scale = "integer"  # Each bin is centred on a whole number.
    reach, cut = _FARTHEST_CUT * (high[-1] - low[0]), threshold.cut
    if is_finite(cut) and low[0] - reach <= cut <= high[-1] + reach:
        chart.markers[f"cut at {as_setting(cut)}"] = cut
    passing, total = [row.passing for row in bins], [row.passing + row.failing for row in bins]
    chart.draw("columns", "c0", low, passing, base=[0] * len(bins), right=high)
    chart.draw("columns", "c1", low, total, base=passing, right=high)
    tips = (
        f"{number(row.low, 3)} to {number(row.high, 3)}\n{row.passing:,} pass, {row.failing:,} fail"
        for row in bins
    )
    chart.add_tooltips([(row.low + row.high) / 2 for row in bins], total, tips)
    return chart
