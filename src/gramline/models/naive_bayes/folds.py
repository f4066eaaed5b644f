"""Which training rows are held out, when no rows were given to tune on."""

import numpy as np

from gramline.core.arrays import Int64Array, UInt64Array, offsets_of

FOLDS = 5
KEPT_IN = FOLDS  # The fold of rows that are never held out.
_MOST_SAMPLED = 200_000
_GOLDEN_RATIO = (1 + 5**0.5) / 2


class RowSample:
    """The rows that may be held out, in order: those whose text's hash is at most a bound."""

    def __init__(self) -> None:
        self._hashes = np.zeros(0, np.uint64)
        self._labels = self._rows = np.zeros(0, np.int64)
        self._hash_bound = np.uint64(2**64 - 1)

    def add(self, hashes: UInt64Array, labels: Int64Array, first_row: int) -> None:
        new = np.flatnonzero(hashes <= self._hash_bound)
        self._hashes = np.concatenate([self._hashes, hashes[new]])
        self._labels = np.concatenate([self._labels, labels[new]])
        self._rows = np.concatenate([self._rows, first_row + new])
        while len(self._hashes) > _MOST_SAMPLED:
            self._drop_copies()
            if len(self._hashes) > _MOST_SAMPLED // 2:
                self._hash_bound >>= np.uint64(1)
                self._keep(np.flatnonzero(self._hashes <= self._hash_bound))

    def folds(self, wanted: int) -> "Folds":
        """Each label's last rows, and then those before them until there are `wanted`.

        Neighbouring rows often quote one another. Holding out scattered rows would reward a model
        for remembering rare words, which does not help on new rows.
        """
        self._drop_copies()
        sizes, order = np.bincount(self._labels), np.argsort(self._labels, kind="stable")
        labels = self._labels[order]
        # Each label rounds its share differently, or those with few rows would never be held out.
        rounding = (0.5 + labels * _GOLDEN_RATIO) % 1
        rows_after = offsets_of(sizes)[labels + 1] - np.arange(len(order)) - 1
        from_end = (rows_after + rounding) / sizes[labels]
        size = min(len(order) / FOLDS, wanted)
        folds = (from_end * len(order) / size).astype(np.int64)
        # A label's only row cannot be predicted from the others.
        held = (folds < min(FOLDS, np.ceil(wanted / size))) & (sizes[labels] > 1)
        return Folds(self._hashes[order[held]], folds[held], self._rows[order[held]])

    def _drop_copies(self) -> None:
        self._keep(np.sort(np.unique(self._hashes, return_index=True)[1]))

    def _keep(self, kept: Int64Array) -> None:
        self._hashes, self._labels = self._hashes[kept], self._labels[kept]
        self._rows = self._rows[kept]


class Folds:
    """`rows` are the numbers of the rows to score. Their copies are held out with them."""

    def __init__(self, hashes: UInt64Array, folds: Int64Array, rows: Int64Array) -> None:
        order = np.argsort(hashes)
        self._hashes, self._folds = hashes[order], folds[order]
        self.rows = np.sort(rows)

    @classmethod
    def none(cls) -> "Folds":
        return cls(np.zeros(0, np.uint64), np.zeros(0, np.int64), np.zeros(0, np.int64))

    def of(self, hashes: UInt64Array) -> Int64Array:
        if not len(self._hashes):
            return np.full(len(hashes), KEPT_IN)
        places = np.minimum(np.searchsorted(self._hashes, hashes), len(self._hashes) - 1)
        return np.where(self._hashes[places] == hashes, self._folds[places], KEPT_IN)
