"""Numbers, times and names as the page writes them."""

import math
from datetime import datetime
from typing import Any
from urllib.parse import quote

from gramline.core.progress import quantity

MISSING = "–"
_ROUNDS_UP = 0.9995  # With three digits, 999,500 is already written as a million.
_LEAST_ABBREVIATED = 10_000


def is_finite(value: Any) -> bool:
    return value is not None and math.isfinite(value)


def number(value: float | None, digits: int = 4) -> str:
    if value is None or math.isnan(value):
        return MISSING
    if math.isinf(value):
        text = "∞" if value > 0 else "-∞"
    elif abs(value) < 1e12 and (abs(value) >= 10 ** (digits - 1) or value == int(value)):
        text = f"{value + 0:,.0f}"  # Adding zero turns -0.0 into 0.0.
    else:
        text = f"{value:#.{digits}g}".rstrip(".")
    return text.replace("-", "−")


def signed(value: float | None, digits: int = 2) -> str:
    return ("+" if value is not None and value > 0 else "") + number(value, digits)


def as_setting(value: float | None) -> str:
    """As a person would write a setting: 0.3, and not 0.3000."""
    text = number(value)
    return text.rstrip("0").rstrip(".") if "." in text and "e" not in text else text


def brief(value: float) -> str:
    """A large count in few letters, such as 1.25M."""
    if abs(value) >= _LEAST_ABBREVIATED * _ROUNDS_UP:
        for unit, letter in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")):
            if abs(value) >= unit * _ROUNDS_UP:
                return f"{value / unit:.3g}{letter}".replace("-", "−")
    return number(value)


def percent(share: float | None) -> str:
    if share is None or not is_finite(share):
        return MISSING
    rounded = float(f"{100 * share:.3g}")
    return f"{number(rounded, digits=3 if share >= 0.1 else 2)}%"


def count(amount: int | None, noun: str, plural: str | None = None) -> str:
    return quantity(amount or 0, noun, plural)


def size(amount: int | None) -> str:
    if amount is None:
        return MISSING
    power = min(int(math.log10(max(amount, 1) / _ROUNDS_UP)) // 3, 4)
    return f"{amount / 1000**power:.3g} {('B', 'kB', 'MB', 'GB', 'TB')[power]}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return MISSING
    for below, decimals in ((1, 2), (10, 1), (59.5, 0)):
        if seconds < below:
            return f"{seconds:.{decimals}f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def day(time: datetime) -> str:
    return f"{time.day} {time:%b %Y}"


def moment(time: datetime | None) -> str:
    return f"{day(time)}, {time:%H:%M}" if time else MISSING


def file_name(source: str) -> str:
    return source.rstrip("/").rpartition("/")[2]


def anchor(name: str, section: str) -> str:
    """The id of a model's or a corpus's page."""
    return f"{section}-{quote(name, safe='')}"
