"""Whether a file brought any rows, and whether too many were bad or dropped. No row is read."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from gramline.evaluation.drift.history import HISTORY_BATCHES
from gramline.evaluation.drift.measures import Measure
from gramline.storage.store.ledger import Batch, Ledger

UNUSUALLY_REJECTED = 0.25  # How far a batch's share of bad rows may be above the usual one.
NEARLY_ALL = 0.99  # A larger share alerts, whatever is usual.
MANY_ROWS = 20  # Fewer say little,
MOSTLY_REJECTED = 0.5  # so fewer bad rows alert only if they are over this share.
LEAST_KEPT = 0.2  # Of the smallest share of rows that the cleaners kept of an earlier batch.


class LossMeasures:
    def __init__(
        self, ledger: Ledger, history: list[Batch], *, is_cleaned: bool, is_first_load: bool
    ) -> None:
        self._ledger, self._is_cleaned, self._is_first_load = ledger, is_cleaned, is_first_load
        self._earlier = deque(map(self._shares, history[-HISTORY_BATCHES:]), HISTORY_BATCHES)

    def accept(self, batch: Batch) -> None:
        """Makes its shares part of what is usual."""
        self._earlier.append(self._shares(batch))

    def measure(self, batch: Batch) -> Iterator[Measure]:
        raw = self._ledger.batches[str(batch.number)]
        rejected, dropped = self._shares(batch)
        usually_rejected, usually_dropped = np.median(self._earlier or [(0, 0)], axis=0).tolist()
        repeated = raw.repeats.rows if raw.repeats else 0
        if not (raw.rows or raw.rejected_rows or raw.forgotten or repeated):
            yield Measure("rows", value=0, reference=0, threshold=1, higher_is_worse=False)
        if raw.rejected_rows:
            most = min(usually_rejected + UNUSUALLY_REJECTED, NEARLY_ALL)
            if raw.rejected_rows < MANY_ROWS:
                most = max(most, MOSTLY_REJECTED)
            yield Measure("rejected_share", rejected, usually_rejected, most, higher_is_worse=True)
        if self._is_cleaned and raw.rows:
            # Dropping junk is the cleaners' job. Only a batch that they leave little of is odd.
            least_kept = 1 - max((share for _, share in self._earlier), default=1)
            is_judged = not self._is_first_load and raw.rows * least_kept >= MANY_ROWS
            limit = 1 - LEAST_KEPT * least_kept if is_judged else None
            yield Measure("dropped_share", dropped, usually_dropped, limit, higher_is_worse=True)

    def _shares(self, batch: Batch) -> tuple[float, float]:
        """Of its rows that were bad, and of the others that the cleaners dropped."""
        raw = self._ledger.batches[str(batch.number)]
        rejected = raw.rejected_rows / max(raw.rows + raw.rejected_rows, 1)
        return rejected, 1 - batch.rows / raw.rows if raw.rows else 0
