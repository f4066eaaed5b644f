"""Reading a column of dates, however they are spelt, as days in UTC."""

import re
from contextlib import suppress
from datetime import date, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.errors import InputError
from gramline.workspace.days import DAY_SECONDS

_TIME = (
    r"[T ,]+(?P<hour>\d\d?):(?P<minute>\d\d)(?::\d\d(?:[.,]\d+)?)?\s*(?P<half>[AaPp][Mm])?"
    r"\s*(?:Z|[A-Z]{3,4})?\s*(?:(?P<sign>[-+])(?P<zone_hours>\d\d):?(?P<zone_minutes>\d\d)?)?"
    r"(?:\s*\(\w+\))?"
)
_NOISE = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b|\bof\b")
_FORMATS = (
    *("%Y %m %d", "%Y %m"),
    *(f"%d {month} {year}" for year in ("%Y", "%y") for month in ("%b", "%B")),
    *(f"{month} %d %Y" for month in ("%b", "%B")),
    *(f"%Y {month} %d" for month in ("%b", "%B")),
    *(f"{month} %Y" for month in ("%b", "%B")),
)
_DAY_AND_MONTH_FIRST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)")
_LEAST_SECONDS = 10**8  # A smaller number is a year, or a date such as 20260102.


def days_of(column: pa.Array, order: str) -> pa.Array:
    """Days since 1970, with null for what is not a date. `order` is `date_order`'s value."""
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        if pa.types.is_timestamp(column.type):
            column = column.cast(pa.timestamp(column.type.unit))  # Which leaves it in UTC.
        return column.cast(pa.date32(), safe=False).cast(pa.int32())
    if pa.types.is_nested(column.type) or pa.types.is_binary(column.type):
        return pa.nulls(len(column), pa.int32())
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_finite(column), column, None).cast(pa.int64(), safe=False)
    texts = pc.utf8_trim_whitespace(column.cast(pa.string()))
    is_count = pc.match_substring_regex(texts, r"^(\d{9,13}|\d{15,19})(\.\d+)?$")
    counted = _days_of_counts(pc.if_else(is_count, texts, None))
    return pc.coalesce(counted, _days_of_texts(pc.if_else(is_count, None, texts), order))


def _days_of_counts(texts: pa.Array) -> pa.Array:
    """Of seconds since 1970, or of their thousandths, millionths or billionths."""
    counts = texts.cast(pa.float64()).fill_null(_LEAST_SECONDS).to_numpy()
    seconds = counts / 1000 ** (np.log10(np.maximum(counts / _LEAST_SECONDS, 1)) // 3)
    return pa.array((seconds // DAY_SECONDS).astype(np.int32), mask=np.asarray(texts.is_null()))


def _days_of_texts(texts: pa.Array, order: str) -> pa.Array:
    # Without their times, the dates of a batch have few spellings, and each is read once.
    dates = pc.replace_substring_regex(texts, _TIME, " ")
    dates = pc.utf8_trim_whitespace(dates).dictionary_encode()
    spellings = dates.dictionary.to_pylist()
    order = order if order != "auto" else _order_of(spellings)
    days = pa.array([_day_of(spelling, order) for spelling in spellings], pa.int32())
    return pc.add(days.take(dates.indices), _days_to_utc(texts))


def _days_to_utc(texts: pa.Array) -> pa.Array:
    """-1, 0 or 1: how far each time's offset from UTC moves its day."""
    fields = pc.extract_regex(texts, _TIME)

    def field(name: str) -> pa.Array:
        return pc.struct_field(fields, name).fill_null("")

    def number(name: str) -> np.ndarray:
        return np.asarray(pc.utf8_lpad(field(name), 1, "0").cast(pa.int32()))

    half = pc.utf8_lower(field("half"))
    hour = np.where(pc.equal(half, ""), number("hour"), number("hour") % 12)
    minutes = (hour + 12 * np.asarray(pc.equal(half, "pm"))) * 60 + number("minute")
    offset = number("zone_hours") * 60 + number("zone_minutes")
    minutes += np.where(pc.equal(field("sign"), "-"), offset, -offset)
    return pa.array((minutes // (24 * 60)).astype(np.int32))


def _order_of(spellings: list[str]) -> str:
    """Whether the day or the month comes first, by a number over 12 or the points of 1.2.2026."""
    matches = list(filter(None, map(_DAY_AND_MONTH_FIRST.fullmatch, spellings)))
    day_first = any(int(match[1]) > 12 or match[2] == "." for match in matches)
    month_first = any(int(match[3]) > 12 for match in matches)
    unclear = [match[0] for match in matches if int(match[1]) != int(match[3])]
    if unclear and day_first == month_first:
        raise InputError(
            f"the date {unclear[0]} may have its day or its month first. "
            'Set date_order = "dmy" or "mdy".'
        )
    return "mdy" if month_first else "dmy"


def _day_of(spelling: str, order: str) -> int | None:
    formats: tuple[str, ...] = _FORMATS
    if _DAY_AND_MONTH_FIRST.fullmatch(spelling):
        start = "%d %m" if order == "dmy" else "%m %d"
        formats = (f"{start} %Y", f"{start} %y")
    elif spelling.isdigit():
        by_length = {4: ("%Y",), 6: ("%Y%m",), 8: ("%Y%m%d",), 14: ("%Y%m%d%H%M%S",)}
        formats = by_length.get(len(spelling), ())
    words = " ".join(re.findall(r"[a-z]+|\d+", _NOISE.sub("", spelling.lower())))
    for form in formats:
        with suppress(ValueError):
            return (datetime.strptime(words, form).date() - date(1970, 1, 1)).days
    return None
