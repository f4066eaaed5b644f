"""A language model's log probability and tokens for each day, behind `daily_perplexity`."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from gramline.core.arrays import Array
from gramline.workspace.days import DAY_SECONDS

Entry = tuple[int | None, float, float]  # The day is None for rows that have their batch's.


class DailyTotals:
    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self._sums: dict[int | None, tuple[float, float]] = {}
        self._extend(entries)

    def _extend(self, entries: Iterable[Entry]) -> None:
        for day, log10, tokens in entries:
            before = self._sums.get(day, (0.0, 0.0))
            self._sums[day] = before[0] + log10, before[1] + tokens

    def add(self, days: Array | None, log10: Array, tokens: Array) -> None:
        """Rows with no score count for nothing."""
        scored = np.isfinite(log10)
        if days is None:
            distinct, places = [None], np.zeros(len(log10), np.intp)
        else:
            found, places = np.unique(days, return_inverse=True)
            distinct = found.tolist()

        def by_day(values: Array) -> list[float]:
            return list(np.bincount(places[scored], values[scored], len(distinct)).tolist())

        self._extend(zip(distinct, by_day(log10), by_day(tokens), strict=True))

    def entries(self) -> list[Entry]:
        return [(day, log10, tokens) for day, (log10, tokens) in self._sums.items() if tokens]

    def rows(self) -> list[dict[str, Any]]:
        return [
            {
                "day": None if day is None else day * DAY_SECONDS,
                "log10_prob": log10,
                "tokens": tokens,
            }
            for day, log10, tokens in self.entries()
        ]
