"""The pictures that kinds supply, made ready to draw. Nothing here knows any kind."""

import math
from collections.abc import Iterable
from itertools import zip_longest
from typing import NamedTuple

import msgspec

from gramline.core.pictures import AnyPicture, Grid, Histogram, Images, Listing, Plot
from gramline.reports.page.axes import Scale
from gramline.reports.page.charts import Chart, Shape
from gramline.reports.page.wording import is_finite, number

_decode = msgspec.json.Decoder(AnyPicture).decode
_MOST_DOTS = 60  # More points than this are drawn small.
_MOST_TOOLTIPS = 40  # A series of more points gets none.
_LONGEST_WORD = 24  # The characters of a cell that is kept on one line.
# What fits in half a row of the page.
_NARROW_CHARACTERS, _NARROW_GRID_COLUMNS, _NARROW_IMAGES = 52, 14, 6
_PHONE_CHARACTERS = 48
_NUMBER_CHARACTERS, _GAP_CHARACTERS = 7, 3  # What a number, and the gap between cells, take.


def read_picture(text: str) -> AnyPicture:
    """A picture that cannot be read becomes a note, so that the rest of the report still shows."""
    try:
        picture: AnyPicture = _decode(text)
    except msgspec.DecodeError as error:
        caption = f"The model gave data that the report cannot read: {error}."
        return Listing(title="Missing picture", caption=caption, header=[], rows=[])
    return picture


def is_geometric(edges: list[float]) -> bool:
    """Whether bins grow wider, and so belong on a log scale."""
    return len(edges) > 2 and edges[0] > 0 and edges[-1] - edges[-2] > 2 * (edges[1] - edges[0])


def histogram_chart(picture: Histogram) -> Chart:
    scale: Scale = "log" if picture.log_x else "linear"
    chart = Chart(picture.title, picture.x_label, x_scale=scale, markers=picture.marks)
    if all(count % 1 == 0 for count in picture.counts):
        chart.y_scale = "integer"
    bins = list(zip(picture.edges, picture.edges[1:], picture.counts, strict=False))
    counts = picture.counts[: len(bins)]
    chart.draw(
        "columns", "c0", picture.edges, counts, base=[0] * len(bins), right=picture.edges[1:]
    )
    chart.add_tooltips(
        [(low + high) / 2 for low, high, _ in bins],
        counts,
        (f"{number(low, 3)} to {number(high, 3)}: {number(n)}" for low, high, n in bins),
    )
    return chart


def plot_chart(picture: Plot) -> Chart:
    chart = Chart(picture.title, picture.x_label, picture.y_label)
    if picture.log_x:
        chart.x_scale = "log"
    elif all(x == int(x) for series in picture.series for x in series.x):
        chart.x_scale = "integer"
    if picture.log_y:
        chart.y_scale = "log"
    points = sum(len(series.x) for series in picture.series if not series.line)
    point_shape: Shape = "specks" if points > _MOST_DOTS else "dots"
    for series in picture.series:
        chart.colour_of(series.name)  # The legend keeps the given order.
    # Lines go over points, which would otherwise bury them.
    for series in sorted(picture.series, key=lambda series: series.line):
        colour, x, y = chart.colour_of(series.name), series.x, series.y
        chart.draw("band" if series.line else "whiskers", colour, x, series.high, base=series.low)
        chart.draw("line" if series.line else point_shape, colour, x, y)
        if len(x) == len(y) <= _MOST_TOOLTIPS:
            texts = (f"{series.name}\n{number(a)}, {number(b)}" for a, b in zip(x, y, strict=True))
            chart.add_tooltips(x, y, texts)
    return chart


def listing_cells(picture: Listing) -> tuple[list[str], list[list[tuple[str, str]]]]:
    """Headers as "class:Text", and each cell's class and text. Decimal points line up."""
    headers, columns = [], []
    for name, *cells in zip_longest(picture.header, *picture.rows):
        numbers = [abs(cell) for cell in cells if isinstance(cell, float)]
        headers.append(f"{'n' if numbers else ''}:{name or ''}")
        decimals = 0
        if any(value % 1 for value in numbers):  # The largest gets four digits.
            decimals = min(max(3 - math.floor(math.log10(max(numbers))), 0), 6)
        columns.append([_cell(cell, decimals) for cell in cells])
    return headers, [list(row) for row in zip(*columns, strict=True)]


def _cell(value: str | float | None, decimals: int) -> tuple[str, str]:
    if isinstance(value, str):
        return "text" if len(value) > _LONGEST_WORD else "word", value
    if value is None or 0 < abs(value) < 10**-decimals or abs(value) >= 1e12:
        return "n", number(value, 2)
    return "n", f"{value:,.{decimals}f}".replace("-", "−")


def _characters_across(picture: Listing) -> int:
    def width(cell: str | float | None) -> int:
        return len(cell) if isinstance(cell, str) else _NUMBER_CHARACTERS

    columns = zip_longest(picture.header, *picture.rows)
    return sum(_GAP_CHARACTERS + max(map(width, column)) for column in columns)


def is_crowded(picture: Listing) -> bool:
    """Whether a phone must show each row's cells under one another."""
    return len(picture.header) > 2 and _characters_across(picture) > _PHONE_CHARACTERS


def is_wide(picture: AnyPicture) -> bool:
    """Whether it needs a whole row of the page."""
    if isinstance(picture, Listing):
        return _characters_across(picture) > _NARROW_CHARACTERS
    if isinstance(picture, Grid):
        return len(picture.columns) > _NARROW_GRID_COLUMNS
    return isinstance(picture, Images) and len(picture.header) > _NARROW_IMAGES


class Span(NamedTuple):
    """A range of values, for the bars and intervals that the page draws in the rows of a table."""

    low: float
    high: float

    @classmethod
    def of(cls, values: Iterable[float | None]) -> "Span":
        known = [value for value in values if value is not None and is_finite(value)]
        return cls(min(known, default=0), max(known, default=0))

    def share(self, value: float | None) -> float:
        if value is None or not is_finite(value) or self.high == self.low:
            return 0
        return min(max((value - self.low) / (self.high - self.low), 0), 1)

    def between(self, one: float | None, other: float | None) -> str:
        """The CSS that stretches a box from one value to the other."""
        left, right = sorted((self.share(one), self.share(other)))
        return f"left:{left:.1%};width:{right - left:.1%}"
