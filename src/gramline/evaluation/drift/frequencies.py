"""How the shares of words and word pairs in a batch differ from those in a history."""

import numpy as np

from gramline.core.arrays import Array, Int64Array
from gramline.evaluation.drift.divergence import divergence_parts
from gramline.evaluation.drift.measures import Moved
from gramline.evaluation.drift.words import END, Words, before, pair_keys

COMMON_WORDS = 200  # Distances are over these and "any other", which holds sampling noise down.
STRETCHES = 20  # Of the history, that are measured to see how far an ordinary batch strays.
LEAST_STRETCHES = 5
CANDIDATES = 500  # An n-gram can only have moved far if it is among the commonest on one side.


class CommonWords:
    def __init__(self, history: Words) -> None:
        self._keys = history.keys[history.kinds != END]
        keys, counts = np.unique(self._keys, return_counts=True)
        common = np.sort(_largest(counts, COMMON_WORDS))
        self._common = keys[common]
        self._counts = np.append(counts[common], len(self._keys) - counts[common].sum())
        self._usual: dict[int, float] = {}

    def distances(self, batch: Words) -> tuple[float, float] | None:
        """The batch's distance, and that of the history's oddest stretch of about its length."""
        keys = batch.keys[batch.kinds != END]
        if not len(keys) or not len(self._keys):
            return None
        # A power of two, so that batches of about the same size share one result.
        length = 1 << (len(keys).bit_length() - 1)
        length = max(min(length, len(self._keys) // LEAST_STRETCHES), 1)
        if length not in self._usual:
            count = min(STRETCHES, len(self._keys) // length)
            starts = np.linspace(0, len(self._keys) - length, count).astype(int)
            self._usual[length] = max(self._distance(self._keys[at : at + length]) for at in starts)
        return self._distance(keys), self._usual[length]

    def _distance(self, keys: Int64Array) -> float:
        counts = _occurrences(self._common, np.sort(keys))
        parts = divergence_parts(self._counts, np.append(counts, len(keys) - counts.sum()))
        return float(np.sqrt(min(parts.sum(), 1)))


class Ngrams:
    """A history's words, or its word pairs."""

    def __init__(self, history: Words, length: int) -> None:
        self._length = length
        self._history = _Occurrences(history, length)

    def moved(self, batch: Words, most: int) -> list[Moved]:
        history, new = self._history, _Occurrences(batch, self._length)
        if not history.total or not new.total:
            return []
        keys = np.union1d(history.commonest, new.commonest)
        usual, found = history.counts(keys), new.counts(keys)
        parts = divergence_parts(usual, found)[:-1]
        return [
            Moved(
                ngram=(new if found[i] else history).spelling(int(keys[i])),
                reference_share=float(usual[i] / history.total),
                batch_share=float(found[i] / new.total),
                contribution=float(parts[i]),
            )
            for i in _largest(parts, most)
        ]


class _Occurrences:
    def __init__(self, words: Words, length: int) -> None:
        keys, whole = words.keys, words.kinds != END
        if length == 2:
            keys, whole = pair_keys(before(keys), keys), whole & (before(keys) != END)
        self._words, self._length = words, length
        self._keys, self._positions = keys[whole], np.flatnonzero(whole)
        self._sorted = np.sort(self._keys)
        distinct, counts = np.unique(self._sorted, return_counts=True)
        self.commonest, self.total = distinct[_largest(counts, CANDIDATES)], len(self._keys)

    def counts(self, keys: Int64Array) -> Int64Array:
        """Those of `keys`, and last that of all others together."""
        counts = _occurrences(keys, self._sorted)
        return np.append(counts, self.total - counts.sum())

    def spelling(self, key: int) -> str:
        last = int(self._positions[np.argmax(self._keys == key)])
        return " ".join(map(self._words.spelling, range(last + 1 - self._length, last + 1)))


def _occurrences(keys: Int64Array, ordered: Int64Array) -> Int64Array:
    return ordered.searchsorted(keys, "right") - ordered.searchsorted(keys, "left")


def _largest(values: Array, most: int) -> Int64Array:
    return np.argsort(-values, kind="stable")[:most]
