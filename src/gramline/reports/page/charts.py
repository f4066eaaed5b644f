"""Charts as inline SVG.

Shapes are drawn in a square that stretches to the page, and text is placed by percentages outside
it. So labels keep their size at any width, and no script is needed to lay a chart out.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import msgspec
import numpy as np
from markupsafe import Markup, escape

from gramline.core.arrays import Float64Array
from gramline.reports.page.axes import Axis, Scale

Values = Sequence[float | None] | Float64Array
Shape = Literal["line", "dashes", "dots", "specks", "band", "whiskers", "columns"]

SIDE = 1000  # Of the square, in SVG units.
MARKER_ROWS = 4  # Markers' labels take turns on this many rows above the plot.
COLOURS = 9  # report.css defines c0 to c8, and the tones good, warn, bad and quiet.
OTHERS = "others"

_MOST_Y_TICKS = 7
_MARKER_ROW_PIXELS = 15
_FAR_RIGHT = 0.55  # If markers are centred beyond this share of the width, labels go to their left.
_MOST_DOTS = 24  # A curve of more points is only a line.
_COLUMN_SHARE = 0.76  # Of the distance between stacked columns, that each one fills.


class Layer(NamedTuple):
    """A band, whisker or column reaches from `base` to `y`. A column also from `x` to `right`."""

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
    column: str = ""  # The name in the tables of what it shows, for after the title.
    legend: dict[str, str] = field(default_factory=dict)  # The colour of each name.
    markers: dict[str, float] = field(default_factory=dict)  # Labelled vertical lines.
    _layers: list[Layer] = field(default_factory=list)
    _tooltips: list[tuple[float | None, float | None, str]] = field(default_factory=list)

    def colour_of(self, name: str) -> str:
        """No colour is used twice. When they run out, the other names share grey."""
        if name not in self.legend:
            free = (f"c{i}" for i in range(COLOURS) if f"c{i}" not in self.legend.values())
            if (colour := next(free, None)) is None or name == OTHERS:
                return self.legend.setdefault(OTHERS, "quiet")
            self.legend[name] = colour
        return self.legend[name]

    def draw(
        self,
        shape: Shape,
        colour: str,
        x: Values,
        y: Values,
        *,
        base: Values | None = None,
        right: Values | None = None,
    ) -> None:
        given = [x, y, y if base is None else base, x if right is None else right]
        length = min(map(len, given))
        self._layers.append(Layer(shape, colour, *(_array(values[:length]) for values in given)))

    def curve(self, colour: str, x: Values, y: Values, low: Values = (), high: Values = ()) -> None:
        """A line with its interval. A few points are shown one by one."""
        few = len(x) <= _MOST_DOTS
        self.draw("whiskers" if few else "band", colour, x, high, base=low)
        self.draw("line", colour, x, y)
        if few:
            self.draw("dots", colour, x, y)

    def area(self, colour: str, x: Values, y: Values) -> None:
        """A line, shaded down to 0."""
        self.draw("band", colour, x, y, base=[0] * len(x))
        self.curve(colour, x, y)

    def stack(
        self, heights: Mapping[str, Values], x: Values, width: float, tooltips: list[str]
    ) -> None:
        """A column at each of `x`, with a segment for each name in `heights`."""
        centres, half, top = _array(x), _COLUMN_SHARE * width / 2, np.zeros(len(x))
        for name, segment in heights.items():
            base, top = top, top + _array(segment)
            colour = self.colour_of(name)
            self.draw("columns", colour, centres - half, top, base=base, right=centres + half)
        self.add_tooltips(centres, top, tooltips)

    def add_tooltips(self, x: Values, y: Values, texts: Iterable[str]) -> None:
        """What to say when the pointer is near each point."""
        self._tooltips += zip(x, y, texts, strict=True)

    def _axes(self) -> tuple[Axis, Axis]:
        x, y = [_array(list(self.markers.values()))], [_array([])]
        for layer in self._layers:
            x += [layer.x, layer.right]
            y += [layer.y, layer.base]
        x_axis = Axis(self.x_scale, np.concatenate(x), margin=0.03)
        return x_axis, Axis(self.y_scale, np.concatenate(y), margin=0.08)

    def _shapes(self, x_axis: Axis, y_axis: Axis) -> str:
        paths = "".join(
            f'<path class="{layer.shape} {layer.colour}" d="{outline}"/>'
            for layer in self._layers
            if (outline := _outline(layer, x_axis, y_axis))
        )
        return f'<svg viewBox="0 0 {SIDE} {SIDE}" preserveAspectRatio="none">{paths}</svg>'

    def sparkline(self) -> Markup:
        """The shapes alone."""
        shapes = self._shapes(*self._axes())
        return Markup(
            f'<svg class="spark" role="img" aria-label="{escape(self.title)}">{shapes}</svg>'
        )

    def __html__(self) -> str:
        x_axis, y_axis = self._axes()
        y_ticks, parts = y_axis.ticks(_MOST_Y_TICKS), []
        for place, text in y_ticks:
            position = f"{1 - place:.2%}"
            parts.append(f'<line class="grid" x2="100%" y1="{position}" y2="{position}"/>')
            parts.append(f'<text class="y" x="-8" y="{position}">{text}</text>')
        for place, text in x_axis.ticks():
            parts.append(f'<text class="x" x="{place:.2%}" y="100%" dy="18">{text}</text>')
        parts.append('<line class="base" x2="100%" y1="100%" y2="100%"/>')
        parts += [self._shapes(x_axis, y_axis), *self._marker_lines(x_axis)]
        gutter = max((len(text) for _, text in y_ticks), default=0)
        style = f"--gutter:{gutter}ch;--markers:{min(len(self.markers), MARKER_ROWS)}"
        return (
            f'<div class="chart" style="{style}">'
            f'<div class="y-label">{escape(self.y_label)}</div>'
            f'<svg class="plot" role="img" aria-label="{escape(self.title)}"'
            f" data-tips='{self._tooltip_data(x_axis, y_axis)}'>{''.join(parts)}</svg>"
            f'<div class="x-label">{escape(self.x_label)}</div>{self._legend()}</div>'
        )

    def _marker_lines(self, x_axis: Axis) -> Iterable[str]:
        places = x_axis.place(_array(list(self.markers.values()))).tolist()
        placed = sorted(
            (p, name) for p, name in zip(places, self.markers, strict=True) if 0 <= p <= 1
        )
        is_far_right = placed and (placed[0][0] + placed[-1][0]) / 2 > _FAR_RIGHT
        side = "before" if is_far_right else "after"
        for i, (place, name) in enumerate(placed):
            position = f"{place:.2%}"
            # Labels step down towards the side that they extend to, so no line crosses one.
            row = (i if side == "before" else len(placed) - 1 - i) % MARKER_ROWS
            y = -_MARKER_ROW_PIXELS * (1 + row)
            yield f'<line class="marker" x1="{position}" x2="{position}" y1="{y}" y2="100%"/>'
            yield f'<text class="{side}" x="{position}" y="{y + 10}">{escape(name)}</text>'

    def _tooltip_data(self, x_axis: Axis, y_axis: Axis) -> str:
        if not self._tooltips:
            return "[]"
        x, y, texts = zip(*self._tooltips, strict=True)
        x_places, y_places = x_axis.place(_array(x)).tolist(), y_axis.place(_array(y)).tolist()
        tips = [
            (round(SIDE * x_place), round(SIDE * (1 - y_place)), text)
            for x_place, y_place, text in zip(x_places, y_places, texts, strict=True)
            if 0 <= x_place <= 1 and 0 <= y_place <= 1
        ]
        # The attribute is in single quotes, so the JSON's many double quotes need no escape.
        return str(escape(msgspec.json.encode(tips).decode())).replace("&#34;", '"')

    def _legend(self) -> str:
        items = [
            f'<li><i class="{colour}"></i><bdi>{escape(name)}</bdi></li>'
            for name, colour in self.legend.items()
        ]
        return f'<ul class="legend">{"".join(items)}</ul>' if len(items) > 1 else ""


def _outline(layer: Layer, x_axis: Axis, y_axis: Axis) -> str:
    """The layer as SVG path data, without the points that have no place."""
    x, right = x_axis.place(layer.x), x_axis.place(layer.right)
    places = np.stack([x, 1 - y_axis.place(layer.y), 1 - y_axis.place(layer.base), right], axis=1)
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
            upper_edge = [f"{x} {y}" for x, y, _, _ in points]
            lower_edge = [f"{x} {base}" for x, _, base, _ in reversed(points)]
            return f"M{' '.join(upper_edge + lower_edge)}z"
