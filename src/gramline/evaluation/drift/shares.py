"""When a batch has too large a share of odd rows."""

from typing import NamedTuple

import numpy as np

from gramline.core.arrays import Array, BoolArray, Float64Array, Int64Array
from gramline.evaluation.drift.measures import Measure

LEAST_ROWS = 10  # Fewer, in the batch or in the history, are not judged.
LEAST_ODD_ROWS = 5
RECENT_BATCHES = 10
RECENT_RISE = 0.1  # Above the worst of the recent batches, so that accepting one makes it usual.
FIRST_SPREAD = 0.1  # How much batches are taken to differ, until there are several to tell.
FULL_BATCH_ROWS = 20  # Smaller batches count for less towards that.
BLOCK_ROWS = 10
MOST_CLUMPING = 3  # Or one accepted batch of odd rows would hide all later ones.


class Allowance(NamedTuple):
    """A batch's share may exceed the usual one by the larger of these."""

    rise: float = 0.15  # A share of the rows that are usually not odd.
    standard_errors: float = 3.0


class UsualShares:
    """The share of odd rows in a history. `odd` has a column for each test."""

    def __init__(self, odd: BoolArray, batch_offsets: Int64Array, allowance: Allowance) -> None:
        self._rows, self._allowance = len(odd), allowance
        running = np.zeros((len(odd) + 1, odd.shape[1]), np.int32)
        np.cumsum(odd, axis=0, out=running[1:])
        self._shares = running[-1] / len(odd)
        self._clumping = _clumping(np.diff(running[::BLOCK_ROWS], axis=0), self._shares)
        sizes = np.diff(batch_offsets)
        self._batches = max(np.minimum(sizes / FULL_BATCH_ROWS, 1).sum(), 1)
        by_batch = np.diff(running[batch_offsets], axis=0) / sizes[:, None]
        recent = by_batch[sizes >= LEAST_ROWS][-RECENT_BATCHES:].max(axis=0, initial=0)
        self._least = np.maximum(_risen(self._shares, allowance.rise), _risen(recent, RECENT_RISE))

    def each(self, names: tuple[str, ...], odd: BoolArray) -> list[Measure]:
        """A measure for each column."""
        shares, thresholds = odd.mean(axis=0), self._thresholds(len(odd))
        return [self._measure(name, i, shares, thresholds) for i, name in enumerate(names)]

    def worst(self, name: str, odd: BoolArray) -> Measure:
        """The measure of the column that is furthest past its threshold."""
        shares, thresholds = odd.mean(axis=0), self._thresholds(len(odd))
        excess = shares - (self._shares if thresholds is None else thresholds)
        return self._measure(name, int(excess.argmax()), shares, thresholds)

    def _measure(self, name: str, column: int, shares: Array, thresholds: Array | None) -> Measure:
        return Measure(
            name,
            value=float(shares[column]),
            reference=float(self._shares[column]),
            threshold=None if thresholds is None else float(thresholds[column]),
            higher_is_worse=True,
        )

    def _thresholds(self, rows: int) -> Float64Array | None:
        if min(rows, self._rows) < LEAST_ROWS:
            return None
        # As the angle arcsin(sqrt(share)), any share of n rows has a binomial variance of 1 / 4n.
        sampling = self._clumping / (4 * rows) + 1 / (4 * self._rows)
        error = np.sqrt(sampling + FIRST_SPREAD**2 / self._batches)
        angle = np.arcsin(np.sqrt(self._shares)) + self._allowance.standard_errors * error
        by_chance = np.sin(np.minimum(angle, np.pi / 2)) ** 2
        return np.asarray(np.maximum(by_chance, self._least).clip((LEAST_ODD_ROWS - 0.5) / rows))


def _clumping(block_counts: Array, shares: Array) -> Float64Array:
    """How many times its binomial variance a share has, because odd rows come in runs."""
    found = ((block_counts - BLOCK_ROWS * shares) ** 2).sum(axis=0)
    binomial = len(block_counts) * BLOCK_ROWS * shares * (1 - shares)
    # Adding to both sides keeps one short run from deciding the ratio.
    return np.asarray(np.clip((found + BLOCK_ROWS) / (binomial + BLOCK_ROWS), 1, MOST_CLUMPING))


def _risen(shares: Array, rise: float) -> Array:
    return np.asarray(shares + rise * (1 - shares))
