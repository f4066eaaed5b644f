"""The day of a batch: from its rows' dates, else from its path, else from its arrival."""

import re
import time
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache

from gramline.storage.store.ledger import Batch
from gramline.workspace.config import CorpusSettings

DAY_SECONDS = 86_400
BY_PATH, BY_ARRIVAL, BY_MODIFICATION = "_path", "_arrival", "_modified"

_DATE_IN_PATH = re.compile(
    r"(?<!\d)(?P<year>19[7-9]\d|20\d\d)(?:"
    r"(?P<mark>[-_./])(?P<month>\d\d)(?P=mark)(?P<day>\d\d)(?!\d)"  # 2026-01-02, 2026/01/02
    r"|(?P<month2>\d\d)(?P<day2>\d\d)(?:\d{2}|\d{4}|\d{6})?(?!\d)"  # 20260102, perhaps with a time
    r"|/month=(?P<month3>\d\d?)/day=(?P<day3>\d\d?)(?!\d))"  # year=2026/month=1/day=2
)


def date_column(settings: CorpusSettings) -> str | None:
    """The column that rows' dates are looked for in."""
    if settings.date in (BY_PATH, BY_ARRIVAL, BY_MODIFICATION):
        return None
    return settings.date or "date"


@lru_cache(maxsize=1 << 16)
def day_in_path(name: str) -> int | None:
    """The last date in a path, as days since 1970."""
    for match in reversed(list(_DATE_IN_PATH.finditer(name))):
        month = match["month"] or match["month2"] or match["month3"]
        day = match["day"] or match["day2"] or match["day3"]
        with suppress(ValueError):
            moment = datetime(int(match["year"]), int(month), int(day), tzinfo=UTC).timestamp()
            if moment < time.time() + 366 * DAY_SECONDS:  # A later one is some other number.
                return int(moment // DAY_SECONDS)
    return None


def file_time(settings: CorpusSettings, name: str, modified: float, ingested: float) -> float:
    """The time of a file's rows that have no date of their own."""
    if settings.date == BY_MODIFICATION:
        return modified
    if settings.date != BY_ARRIVAL and (day := day_in_path(name)) is not None:
        return day * DAY_SECONDS
    return ingested


def undated_time(settings: CorpusSettings, batch: Batch) -> float:
    return file_time(settings, batch.name, batch.modified, batch.ingested)


def undated_batch_day(settings: CorpusSettings, batch: Batch) -> int:
    """The day of a batch's rows that have no date of their own."""
    return int(undated_time(settings, batch) // DAY_SECONDS)


def batch_time(settings: CorpusSettings, batch: Batch) -> float:
    """The time of a batch's latest rows."""
    last_days = [part.days[1] for part in batch.parts if part.days]
    return max(last_days) * DAY_SECONDS if last_days else undated_time(settings, batch)


def typical_day(settings: CorpusSettings, batch: Batch) -> int:
    """The day of a batch's middle row, which a stray date cannot move. At most its arrival's."""
    day = int(batch_time(settings, batch) // DAY_SECONDS)
    parts = [(part.median_day, part.rows) for part in batch.parts if part.median_day is not None]
    rows_to_middle = sum(rows for _, rows in parts) / 2
    for median_day, rows in sorted(parts):
        if rows_to_middle > 0:
            day = median_day
        rows_to_middle -= rows
    return min(day, int(batch.ingested // DAY_SECONDS))
