"""Axes: where a value lies between 0 and 1, and which values get a label."""

import math
from datetime import UTC, datetime
from typing import Literal

import numpy as np

from gramline.core.arrays import Float64Array
from gramline.workspace.days import DAY_SECONDS

Scale = Literal["linear", "integer", "log", "time", "version"]
Tick = tuple[float, str]

MOST_TICKS = 5  # As many as fit across a phone.
_ROUNDING = 1e-9  # Allows for the error of floating-point arithmetic.
_LEAST_LOG_DECADES = 0.8  # A log axis that spans fewer has evenly spaced values as labels.
_TINY = 1e-300  # Keeps an axis's length above 0.
_HOUR = 3600
# The distances that labels of time may have.
_SECOND_STEPS = [60, 300, 900, _HOUR, 3 * _HOUR, 6 * _HOUR]
_SECOND_STEPS += [days * DAY_SECONDS for days in (1, 2, 7, 14)]
_MONTH_STEPS = [1, 2, 3, 6, 12, 24, 60, 240, 24_000]


class Axis:
    """Covers `values`, padded at each end by the share `margin`. Times are Unix seconds."""

    def __init__(self, scale: Scale, values: Float64Array, margin: float) -> None:
        self.scale = scale
        scaled = self._scaled(values)
        scaled = scaled[np.isfinite(scaled)]
        low, high = (float(scaled.min()), float(scaled.max())) if scaled.size else (0.0, 1.0)
        padding = margin * (high - low)
        if high - low <= _ROUNDING * abs(high) + _TINY:  # All the values are the same.
            padding = max(_padding_of_one_value(scale, high), 1e-6 * abs(high), _TINY)
        self.low, self.high = low - padding, high + padding
        # Padding never takes counts below zero, nor shares past one.
        if scale != "log" and low >= 0:
            self.low = max(self.low, 0)
        if scale == "linear" and high <= 1:
            self.high = min(self.high, 1)

    def _scaled(self, values: Float64Array) -> Float64Array:
        with np.errstate(all="ignore"):
            return np.log10(values) if self.scale == "log" else values

    def place(self, values: Float64Array) -> Float64Array:
        """Not finite for a value that has no place, such as 0 on a log scale."""
        return (self._scaled(values) - self.low) / (self.high - self.low)

    def ticks(self, most: int = MOST_TICKS) -> list[Tick]:
        """The place and text of each label."""
        if self.scale == "time":
            labels = _time_labels(self.low, self.high)
        elif self.scale == "log":
            labels = _log_labels(self.low, self.high, most)
        else:
            least_step = 0 if self.scale == "linear" else 1
            labels = _linear_labels(self.low, self.high, least_step, most)
        if self.scale == "version":
            labels = {value: f"v{value:.0f}" for value in labels if value > 0}
        places = self.place(np.array(list(labels), np.float64))
        return list(zip(places.tolist(), labels.values(), strict=True))


def _padding_of_one_value(scale: Scale, value: float) -> float:
    if scale == "time":
        return DAY_SECONDS
    if scale == "linear":
        return abs(value) / 10 or 1.0
    return 0.9  # Just short of the next whole number, or on a log scale of a factor of ten.


def _multiples(low: float, high: float, step: float) -> list[float]:
    return [i * step for i in range(math.ceil(low / step), math.floor(high / step + _ROUNDING) + 1)]


def _round_values(
    low: float, high: float, least_step: float, most: int
) -> tuple[list[float], float]:
    """Multiples of the finest step, of 1, 2 or 5 times a power of ten, that gives few enough."""
    unit = max(10.0 ** math.floor(math.log10((high - low) / most)), least_step)
    step = next(unit * m for m in (1, 2, 5, 10, 20) if len(_multiples(low, high, unit * m)) <= most)
    return _multiples(low, high, step), step


def _linear_labels(low: float, high: float, least_step: float, most: int) -> dict[float, str]:
    values, step = _round_values(low, high, least_step, most)
    return {value: _label(value, step) for value in values}


def _label(value: float, step: float) -> str:
    """`value` with the digits that tell it from a neighbour `step` away."""
    power = math.floor(math.log10(step) + _ROUNDING)
    if value == 0:
        text = "0"
    elif not -5 <= power < 15:  # Such as 2.5e-7.
        digits = math.floor(math.log10(abs(value)) + _ROUNDING) - power
        text = f"{value:.{max(digits, 0)}e}".replace("e-0", "e-").replace("e+", "e")
    elif power >= 3:  # Such as 2.5M.
        thousands = min(math.floor(math.log10(abs(value)) + _ROUNDING) // 3, (power + 1) // 3, 4)
        text = f"{value / 1000**thousands:,.10g}{' kMBT'[thousands]}"
    else:
        text = f"{value:,.{max(-power, 0)}f}"
    return text.replace("-", "−")


def _log_labels(low: float, high: float, most: int) -> dict[float, str]:
    """Labels between 10^low and 10^high."""
    low, high = max(low, -300), min(high, 300)
    if high - low < _LEAST_LOG_DECADES:
        return _linear_labels(10**low, 10**high, 0, most)
    decades = range(math.floor(low), math.ceil(high) + 1)
    for mantissas in ((1, 2, 5), (1, 3)):
        values = [
            m * 10.0**d for d in decades for m in mantissas if low <= d + math.log10(m) <= high
        ]
        if len(values) <= most:
            break
    else:
        values = [10.0**power for power in _round_values(low, high, 1, most)[0]]
    return {value: _label(value, value) for value in values}


def _time_labels(low: float, high: float) -> dict[float, str]:
    for step in _SECOND_STEPS:
        if (high - low) / step < MOST_TICKS:
            times = [datetime.fromtimestamp(t, UTC) for t in _multiples(low, high, step)]
            return {
                t.timestamp(): f"{t:%H:%M}" if t.hour or t.minute else f"{t.day} {t:%b}"
                for t in times
            }
    first, last = (datetime.fromtimestamp(t, UTC) for t in (low, high))
    months = range(12 * first.year + first.month, 12 * last.year + last.month)
    step = next(s for s in _MONTH_STEPS if len(months) <= s * MOST_TICKS)
    times = [datetime(m // 12, m % 12 + 1, 1, tzinfo=UTC) for m in months if m % step == 0]
    return {t.timestamp(): f"{t:%b}" if t.month > 1 else str(t.year) for t in times}
