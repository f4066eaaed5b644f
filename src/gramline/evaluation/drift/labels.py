"""What is usual for a column of labels, and how a batch compares."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import BoolArray, Int64Array
from gramline.evaluation.drift.measures import Measure, Moved
from gramline.evaluation.drift.shares import LEAST_ROWS, Allowance, UsualShares

FILLING = 0.9  # A label with over this share of a batch's rows fills it.


class UsualLabels:
    """A missing label is an empty string. The shares of known labels may be anything."""

    def __init__(self, history: pa.Array, batch_offsets: Int64Array) -> None:
        self._missing = UsualShares(_missing(history), batch_offsets, Allowance())
        labels = history.filter(pc.not_equal(history, ""))
        self._known = labels.unique()
        # In rows that are sorted by label, each has one run, and a new label is what comes next.
        runs = 1 + pc.not_equal(labels[1:], labels[:-1]).true_count
        self._labels_recur = len(labels) >= LEAST_ROWS and runs >= 2 * len(self._known)

    def measure(self, labels: pa.Array) -> list[Measure]:
        is_new = pc.and_not(pc.not_equal(labels, ""), pc.is_in(labels, self._known))
        counts = labels.filter(is_new).value_counts().field("counts").to_numpy()
        share = float(counts.max(initial=0) / len(labels))
        limit = FILLING if self._labels_recur and len(labels) >= LEAST_ROWS else None
        return [
            self._missing.worst("missing_labels", _missing(labels)),
            Measure("new_label", share, 0, limit, higher_is_worse=True),
        ]

    def moved(self, labels: pa.Array, most: int) -> list[Moved]:
        return []


def _missing(labels: pa.Array) -> BoolArray:
    return np.asarray(pc.equal(labels, ""))[:, None]
