"""The pictures that kinds supply, made ready to draw. Nothing here knows any kind."""

import math
from collections.abc import Iterable
from itertools import zip_longest
from typing import NamedTuple

import msgspec

from gramline.core.pictures import AnyPicture, Grid, Histogram, Images, Listing, Plot
from gramline.reports.page.axes import Scale
from gramline.reports.page.charts import Chart
from gramline.reports.page.wording import finite, number

_decode = msgspec.json.Decoder(AnyPicture).decode


def read_picture(text: str) -> AnyPicture:
    """One picture that cannot be read must not cost the whole report."""
    try:
        picture: AnyPicture = _decode(text)
    except msgspec.DecodeError as error:
        caption = f"The model gave data that the report cannot read: {error}."
        return Listing(title="Missing picture", caption=caption, header=[], rows=[])
    return picture


def histogram_chart(picture: Histogram) -> Chart:
    scale: Scale = "log" if picture.log_x else "linear"
    chart = Chart(picture.title, picture.x_label, x_scale=scale, marks=picture.marks)
    bins = list(zip(picture.edges, picture.edges[1:], picture.counts, strict=False))
    counts = picture.counts[: len(bins)]
    chart.draw("columns", "c0", picture.edges, counts, [0] * len(bins), picture.edges[1:])
    chart.explain(
        [(low + high) / 2 for low, high, _ in bins],
        counts,
        (f"{number(low, 3)} to {number(high, 3)}: {number(n)}" for low, high, n in bins),
    )
    return chart


def plot_chart(picture: Plot) -> Chart:
    whole = all(x == int(x) for series in picture.series for x in series.x)
    chart = Chart(
        picture.title,
        picture.x_label,
        picture.y_label,
        "log" if picture.log_x else "whole" if whole else "linear",
        "log" if picture.log_y else "linear",
    )
    points = sum(len(series.x) for series in picture.series if not series.line)
    for series in picture.series:
        chart.colour_of(series.name)
    # Lines go over points, which would otherwise bury them.
    for series in sorted(picture.series, key=lambda series: series.line):
        colour, x, y = chart.colour_of(series.name), series.x, series.y
        chart.draw("band" if series.line else "whiskers", colour, x, series.high, series.low)
        chart.draw("line" if series.line else "specks" if points > 60 else "dots", colour, x, y)
        if len(x) == len(y) <= 40:
            texts = (f"{series.name}\n{number(a)}, {number(b)}" for a, b in zip(x, y, strict=True))
            chart.explain(x, y, texts)
    return chart


def listing_cells(picture: Listing) -> tuple[list[str], list[list[tuple[str, str]]]]:
    """Headers as "class:Text", and each cell's class and text. Decimal points line up."""
    headers, columns = [], []
    for name, *cells in zip_longest(picture.header, *picture.rows):
        numbers = [abs(cell) for cell in cells if isinstance(cell, float)]
        headers.append(f"{'n' if numbers else ''}:{name or ''}")
        places = 0
        if any(value % 1 for value in numbers):
            places = min(max(3 - math.floor(math.log10(max(numbers))), 0), 6)
        columns.append([_cell(cell, places) for cell in cells])
    return headers, [list(row) for row in zip(*columns, strict=True)]


def _cell(value: str | float | None, places: int) -> tuple[str, str]:
    if isinstance(value, str):
        return "text" if len(value) > 24 else "word", value
    if value is None or 0 < abs(value) < 10**-places or abs(value) >= 1e12:
        return "n", number(value, 2)
    return "n", f"{value:,.{places}f}".replace("-", "−")


def is_wide(picture: AnyPicture) -> bool:
    """Whether it needs a whole row of the page."""
    if isinstance(picture, Listing):
        columns = zip_longest(picture.header, *picture.rows)
        widths = (max(len(c) if isinstance(c, str) else 7 for c in column) for column in columns)
        return sum(width + 3 for width in widths) > 52
    if isinstance(picture, Grid):
        return len(picture.columns) > 14
    return isinstance(picture, Images) and len(picture.header) > 6


class Span(NamedTuple):
    """A range of values, for the bars and intervals that the page draws in the rows of a table."""

    low: float
    high: float

    @classmethod
    def of(cls, values: Iterable[float | None]) -> "Span":
        known = [value for value in values if value is not None and finite(value)]
        return cls(min(known, default=0), max(known, default=0))

    def share(self, value: float | None) -> float:
        if value is None or not finite(value) or self.high == self.low:
            return 0
        return min(max((value - self.low) / (self.high - self.low), 0), 1)

    def between(self, one: float | None, other: float | None) -> str:
        """The CSS that stretches a box from one value to the other."""
        left, right = sorted((self.share(one), self.share(other)))
        return f"left:{left:.1%};width:{right - left:.1%}"
