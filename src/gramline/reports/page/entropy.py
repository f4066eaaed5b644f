"""The `entropy` table as charts, for one corpus or for several side by side."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from gramline.reports.page.axes import Scale
from gramline.reports.page.charts import Chart
from gramline.reports.page.drawings import Span
from gramline.reports.page.wording import is_finite, number
from gramline.reports.state import ProjectState
from gramline.reports.tables.records import Row, grouped, newest, rows


class Curve(NamedTuple):
    metric: str
    x_column: str  # The column of the table that gives x.
    title: str
    x: tuple[str, Scale]  # The axis's label and scale.
    y: tuple[str, Scale]
    caption: str


CURVES = [
    Curve(
        metric="zipf_frequency",
        x_column="size",
        title="How often words occur (Zipf curve)",
        x=("rank of the word", "log"),
        y=("count", "log"),
        caption="Natural text falls along a straight line. Repeated boilerplate shows as a shelf.",
    ),
    Curve(
        metric="hill_number",
        x_column="alpha",
        title="How varied the words are (Hill profile)",
        x=("weight given to common words (order α)", "linear"),
        y=("effective words", "log"),
        caption="How many equally likely words would be as varied. Order 0 counts every word, "
        "order 1 is the perplexity, and higher orders heed only common words.",
    ),
    Curve(
        metric="held_out_bits_per_character",
        x_column="order",
        title="Entropy by context",
        x=("length of the context (n-gram order)", "integer"),
        y=("bits for each character", "linear"),
        caption="Measured on held-out text, so it overstates the true rate. "
        "Lower is more predictable.",
    ),
    Curve(
        metric="held_out_bits_per_character_by_size",
        x_column="size",
        title="Entropy by amount of data",
        x=("characters of training text", "log"),
        y=("bits for each character", "linear"),
        caption="While the curve still falls, more text makes a better model.",
    ),
]
# Pairs of bounds on perplexity: the suffix of the lower's metric, of the upper's, and their basis.
_BOUNDS = [
    ("commonest", "types", "The commonest word, and the number of words"),
    ("feder_merhav", "fano", "Feder-Merhav and Fano"),
    ("hill_2", "hill_half", "Hill numbers of order 2 and ½"),
    ("top", "top", "The {size:,} commonest words"),
]


class Bound(NamedTuple):
    basis: str
    low: float
    high: float


@dataclass
class Entropy:
    """The newest estimates about one corpus."""

    corpus: str
    estimates: dict[str, list[Row]]

    def value(self, metric: str) -> float | None:
        """Of a metric with several values, such as one for each order, the lowest."""
        estimates = self.estimates.get(metric, ())
        return min((row.value for row in estimates if is_finite(row.value)), default=None)

    def curve(self, metric: str, x_column: str) -> tuple[list[float], list[float]]:
        estimates = self.estimates.get(metric, ())
        points = {x: row.value for row in estimates if is_finite(x := getattr(row, x_column))}
        return sorted(points), [points[x] for x in sorted(points)]

    def bounds(self) -> list[Bound]:
        """Ranges that must hold the words' perplexity, widest first."""
        bounds = [
            Bound(basis.format(size=low.size), low.value, high.value)
            for lower, upper, basis in _BOUNDS
            for low in self.estimates.get(f"perplexity_lower_{lower}", ())
            for high in self.estimates.get(f"perplexity_upper_{upper}", ())
            if low.size == high.size
            and all(is_finite(end.value) and end.value > 0 for end in (low, high))
        ]
        return sorted(bounds, key=lambda bound: bound.low / bound.high)

    def between(self, low: float | None, high: float | None) -> str:
        """The CSS that places a range of perplexities among the bounds, on a log scale."""
        span = Span.of(math.log(end) for bound in self.bounds() for end in (bound.low, bound.high))
        return span.between(*(math.log(max(end or 1, 1)) for end in (low, high)))


def entropies(state: ProjectState) -> dict[str, Entropy]:
    estimates = newest(rows(state.tables["entropy"], "corpus"), "corpus")
    return {
        corpus: Entropy(corpus, grouped(corpus_estimates, "metric"))
        for corpus, corpus_estimates in grouped(estimates, "corpus").items()
    }


def charts(corpora: list[Entropy]) -> Iterator[tuple[Chart, str]]:
    """Each chart that the estimates allow, with how to read it."""
    for curve in CURVES:
        (x_label, x_scale), (y_label, y_scale) = curve.x, curve.y
        chart = Chart(curve.title, x_label, y_label, x_scale=x_scale, y_scale=y_scale)
        for entropy in corpora:
            x, y = entropy.curve(curve.metric, curve.x_column)
            if len(x) < 2:
                continue
            chart.curve(chart.colour_of(entropy.corpus), x, y)
            points = zip(x, y, strict=True)
            chart.add_tooltips(
                x, y, (f"{entropy.corpus}\n{number(a)}: {number(b)}" for a, b in points)
            )
            if curve.metric == "hill_number" and len(corpora) == 1:
                _draw_limits(chart, entropy, [x[0], x[-1]])
        if chart.legend:
            yield chart, curve.caption


def _draw_limits(chart: Chart, entropy: Entropy, ends: list[float]) -> None:
    """Every Hill number lies between 1 / p_max and the number of distinct words."""
    for metric in ("perplexity_lower_commonest", "perplexity_upper_types"):
        if level := entropy.value(metric):
            chart.draw("dashes", "quiet", ends, [level, level])
            chart.legend["bounds at any order"] = "quiet"
