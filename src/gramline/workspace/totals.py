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
        distinct, places = np.unique(
            np.zeros(len(log10)) if days is None else days, return_inverse=True
        )
        sums = [
            np.bincount(places[scored], c[scored], len(distinct)).tolist() for c in (log10, tokens)
        ]
        self._extend(zip([None] if days is None else distinct.tolist(), *sums, strict=False))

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
