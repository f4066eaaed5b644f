"""When a batch has too large a share of odd rows."""

import numpy as np

from gramline.core.arrays import Array, BoolArray, Float64Array, Int64Array

LEAST_ROWS = 10  # Fewer, in the batch or in the history, are not judged.
LEAST_ODD_ROWS = 5
LEAST_RISE = 0.15  # The share of the rows that are usually fine which must have turned odd.
STANDARD_ERRORS = 3.0
RECENT_BATCHES = 10
RECENT_RISE = 0.1
FIRST_SPREAD = 0.1  # How much batches are taken to differ, until there are several to tell.
BLOCK_ROWS = 10
MOST_CLUMPING = 3  # Or one accepted batch of odd rows would hide all later ones.


class UsualShares:
    """The share of odd rows in a history, for several tests. `odd` has a column for each test."""

    def __init__(self, odd: BoolArray, batch_offsets: Int64Array) -> None:
        self._rows, self._batches = len(odd), len(batch_offsets) - 1
        self._running = np.zeros((len(odd) + 1, odd.shape[1]), np.int32)
        np.cumsum(odd, axis=0, out=self._running[1:])
        self.shares: Float64Array = self._running[-1] / len(odd)
        self._clumping = self._measure_clumping()
        sizes = np.diff(batch_offsets)
        by_batch = np.diff(self._running[batch_offsets], axis=0) / sizes[:, None]
        self._recent = by_batch[sizes >= LEAST_ROWS][-RECENT_BATCHES:].max(axis=0, initial=0)

    def thresholds(self, rows: int) -> Float64Array | None:
        if min(rows, self._rows) < LEAST_ROWS:
            return None
        variance = (
            self._clumping / (4 * rows) + 1 / (4 * self._rows) + FIRST_SPREAD**2 / self._batches
        )
        angle = _angle(self.shares) + STANDARD_ERRORS * np.sqrt(variance)
        by_chance = np.sin(np.minimum(angle, np.pi / 2)) ** 2
        least = np.maximum(_risen(self.shares, LEAST_RISE), _risen(self._recent, RECENT_RISE))
        return np.asarray(np.maximum(by_chance, least).clip(min=(LEAST_ODD_ROWS - 0.5) / rows))

    def _measure_clumping(self) -> Float64Array:
        """How many times its binomial variance a share has, because odd rows come in runs."""
        blocks = np.diff(self._running[::BLOCK_ROWS], axis=0)
        found = ((blocks - BLOCK_ROWS * self.shares) ** 2).sum(axis=0)
        binomial = blocks.shape[0] * BLOCK_ROWS * self.shares * (1 - self.shares)
        return np.asarray(np.clip((found + BLOCK_ROWS) / (binomial + BLOCK_ROWS), 1, MOST_CLUMPING))


def _angle(shares: Array) -> Float64Array:
    """On this scale a share of n rows has the variance 1 / 4n, whatever the share is."""
    return np.asarray(np.arcsin(np.sqrt(shares)))


def _risen(shares: Array, rise: float) -> Array:
    return np.asarray(shares + rise * (1 - shares))
