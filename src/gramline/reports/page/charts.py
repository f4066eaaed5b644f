"""Charts as inline SVG.

Shapes are drawn in a square that stretches to the page, and text is placed by percentages outside
it. So labels keep their size at any width, and no script is needed to lay a chart out.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import msgspec
import numpy as np
from markupsafe import Markup, escape

from gramline.core.arrays import Float64Array
from gramline.reports.page.axes import Axis, Scale

Values = Sequence[float | None] | Float64Array
Shape = Literal["line", "dashes", "dots", "specks", "band", "whiskers", "columns"]

SIDE = 1000
MARK_ROWS = 4
COLOURS = 10  # report.css defines c0 to c9, and the tones good, warn, bad and quiet.


class Layer(NamedTuple):
    """A band, a whisker or a column runs from `base` to `y`. A column also from `x` to `right`."""

    shape: Shape
    colour: str
    x: Float64Array
    y: Float64Array
    base: Float64Array
    right: Float64Array


def _array(values: Values) -> Float64Array:
    return np.array(values, np.float64)


@dataclass
class Chart:
    title: str
    x_label: str = ""
    y_label: str = ""
    x_scale: Scale = "linear"
    y_scale: Scale = "linear"
    legend: dict[str, str] = field(default_factory=dict)  # The colour of each name.
    marks: dict[str, float] = field(default_factory=dict)  # Labelled vertical lines.
    _layers: list[Layer] = field(default_factory=list)
    _tips: list[tuple[float | None, float | None, str]] = field(default_factory=list)

    def colour_of(self, name: str) -> str:
        return self.legend.setdefault(name, f"c{len(self.legend) % COLOURS}")

    def draw(
        self,
        shape: Shape,
        colour: str,
        x: Values,
        y: Values,
        base: Values | None = None,
        right: Values | None = None,
    ) -> None:
        given = [x, y, y if base is None else base, x if right is None else right]
        length = min(map(len, given))
        self._layers.append(Layer(shape, colour, *(_array(own[:length]) for own in given)))

    def curve(self, colour: str, x: Values, y: Values, low: Values = (), high: Values = ()) -> None:
        """A line with its interval. A few points are shown one by one."""
        few = len(x) <= 24
        self.draw("whiskers" if few else "band", colour, x, high, low)
        self.draw("line", colour, x, y)
        if few:
            self.draw("dots", colour, x, y)

    def explain(self, x: Values, y: Values, texts: Iterable[str]) -> None:
        """What to say when the pointer is near each point."""
        self._tips += zip(x, y, texts, strict=True)

    def _axes(self) -> tuple[Axis, Axis]:
        layers = self._layers
        x = [_array(list(self.marks.values())), *(v for o in layers for v in (o.x, o.right))]
        y = [_array([]), *(v for o in layers for v in (o.y, o.base))]
        across = Axis(self.x_scale, np.concatenate(x), 0.03)
        return across, Axis(self.y_scale, np.concatenate(y), 0.08)

    def _shapes(self, across: Axis, up: Axis) -> str:
        paths = "".join(
            f'<path class="{layer.shape} {layer.colour}" d="{outline}"/>'
            for layer in self._layers
            if (outline := _outline(layer, across, up))
        )
        return f'<svg viewBox="0 0 {SIDE} {SIDE}" preserveAspectRatio="none">{paths}</svg>'

    def sparkline(self) -> Markup:
        """The shapes alone."""
        shapes = self._shapes(*self._axes())
        return Markup(
            f'<svg class="spark" role="img" aria-label="{escape(self.title)}">{shapes}</svg>'
        )

    def __html__(self) -> str:
        across, up = self._axes()
        levels, parts = up.ticks(most=7), []
        for place, text in levels:
            at = f"{1 - place:.2%}"
            parts.append(f'<line class="grid" x2="100%" y1="{at}" y2="{at}"/>')
            parts.append(f'<text class="y" x="-8" y="{at}">{text}</text>')
        for place, text in across.ticks():
            parts.append(f'<text class="x" x="{place:.2%}" y="100%" dy="18">{text}</text>')
        parts += ['<line class="base" x2="100%" y1="100%" y2="100%"/>', self._shapes(across, up)]
        parts += self._mark_lines(across)
        gutter = max((len(text) for _, text in levels), default=0)
        room = f"--gutter:{gutter}ch;--marks:{min(len(self.marks), MARK_ROWS)}"
        return (
            f'<div class="chart" style="{room}">'
            f'<div class="y-label">{escape(self.y_label)}</div>'
            f'<svg class="plot" role="img" aria-label="{escape(self.title)}"'
            f" data-tips='{self._tip_data(across, up)}'>{''.join(parts)}</svg>"
            f'<div class="x-label">{escape(self.x_label)}</div>{self._key()}</div>'
        )

    def _mark_lines(self, across: Axis) -> Iterable[str]:
        places = across.place(_array(list(self.marks.values()))).tolist()
        placed = sorted(
            (p, name) for p, name in zip(places, self.marks, strict=True) if 0 <= p <= 1
        )
        side = "before" if placed and placed[0][0] + placed[-1][0] > 1.1 else "after"
        for i, (place, name) in enumerate(placed):
            at = f"{place:.2%}"
            # Labels step down towards the side that they run to, so no line crosses one.
            y = -15 * (1 + (i if side == "before" else len(placed) - 1 - i) % MARK_ROWS)
            yield f'<line class="mark" x1="{at}" x2="{at}" y1="{y}" y2="100%"/>'
            yield f'<text class="{side}" x="{at}" y="{y + 10}">{escape(name)}</text>'

    def _tip_data(self, across: Axis, up: Axis) -> str:
        if not self._tips:
            return "[]"
        x, y, texts = zip(*self._tips, strict=True)
        tips = [
            (round(SIDE * right), round(SIDE * (1 - high)), text)
            for right, high, text in zip(
                across.place(_array(x)).tolist(), up.place(_array(y)).tolist(), texts, strict=True
            )
            if 0 <= right <= 1 and 0 <= high <= 1
        ]
        # Double quotes are safe inside single ones, and there are two for each tip.
        return str(escape(msgspec.json.encode(tips).decode())).replace("&#34;", '"')

    def _key(self) -> str:
        items = [
            f'<li><i class="{colour}"></i><bdi>{escape(name)}</bdi></li>'
            for name, colour in self.legend.items()
        ]
        return f'<ul class="legend">{"".join(items)}</ul>' if len(items) > 1 else ""


def _outline(layer: Layer, across: Axis, up: Axis) -> str:
    """The layer as SVG path data, without the points that have no place."""
    x, right = across.place(layer.x), across.place(layer.right)
    places = np.stack([x, 1 - up.place(layer.y), 1 - up.place(layer.base), right], axis=1)
    places = places[np.isfinite(places).all(axis=1)]
    points = np.rint(SIDE * places).astype(np.int64).tolist()
    if not points:
        return ""
    match layer.shape:
        case "line" | "dashes":
            return "M" + " ".join(f"{x} {y}" for x, y, _, _ in points)
        case "dots" | "specks":
            return "".join(dict.fromkeys(f"M{x} {y}h0" for x, y, _, _ in points))
        case "whiskers":
            return "".join(f"M{x} {y}V{base}" for x, y, base, _ in points)
        case "columns":
            return "".join(f"M{x} {b}V{y}H{max(r, x + 1)}V{b}z" for x, y, b, r in points if y != b)
        case "band":
            there = [f"{x} {y}" for x, y, _, _ in points]
            back = [f"{x} {base}" for x, _, base, _ in reversed(points)]
            return f"M{' '.join(there + back)}z"
