"""How far a batch is from a reference, and how far the reference's own variation reaches."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gramline.core.arrays import Array, Arrays, Float64Array, Int32Array, Int64Array, among
from gramline.models.metrics import Metric
from gramline.models.text.tokenizer import TextParams, Tokenizer
from gramline.models.text.vocabulary import Vocabulary

COMMON_WORDS = 200  # Distances are over these and "any other", which holds sampling noise down.
STRETCHES = 40
DISTANCE_MARGIN = 0.12
ORDER_MARGIN = 0.6  # Of the way from the reference's word order down to chance.
LEAST_PAIRS = 30
FEW_ROWS = 20
_WORDS = Tokenizer(TextParams(lowercase=True))


class Usual(NamedTuple):
    """A metric on the reference's held-out rows, and its spread from row to row."""

    value: float
    spread: float
    rows: int

    @classmethod
    def of(cls, metric: Metric, statistics: Arrays) -> "Usual | None":
        values, weights = metric.of(statistics), np.abs(statistics[metric.statistics[-1]])
        counted = np.isfinite(values) & (weights > 0)
        if counted.sum() < 2:
            return None
        value = float(metric.of({name: own.sum() for name, own in statistics.items()}))
        variance = np.average((values[counted] - value) ** 2, weights=weights[counted])
        return cls(value, float(np.sqrt(variance)), int(counted.sum()))

    def margin(self, rows: int) -> float:
        """One row's spread, plus three standard errors of the difference.

        Batches differ by topic far more than chance explains, so a test of significance alone
        would alert every day. Nor do a few alike rows show that the rest never vary. Single rows
        stray much further than a normal law says, so a batch of a few gets more room still.
        """
        spread = max(self.spread, 1 / self.rows)
        rows = max(rows, 1)
        margin = spread * (1 + 3 * np.sqrt(1 / rows + 1 / self.rows))
        return float(margin * np.sqrt(max(FEW_ROWS / rows, 1)))


class Measure(NamedTuple):
    name: str
    value: float
    reference: float
    margin: float  # How much worse than the reference is still usual.
    sign: int  # 1 if higher is worse.


class Moved(NamedTuple):
    ngram: str
    reference_share: float
    batch_share: float
    contribution: float


class Profile:
    """The words and word pairs of a reference, to compare batches with."""

    def __init__(self, texts: Iterable[pa.Array]) -> None:
        self._vocabulary = Vocabulary()
        self._ids, self._pairs = self._encode(texts)
        counts = np.bincount(self._ids)
        self._common = np.argsort(-counts, kind="stable")[:COMMON_WORDS]
        self._ngrams = [np.unique(keys, return_counts=True) for keys in (self._ids, self._pairs)]
        self._shares = self._common_shares(self._ids)
        words, pairs = len(self._ids) // 2, len(self._pairs) // 2
        self._order = _word_order(
            self._ids[words:], self._pairs[pairs:], np.unique(self._pairs[:pairs])
        )

    def compare(self, texts: Iterable[pa.Array], most: int) -> tuple[list[Measure], list[Moved]]:
        """The batch's measures, and the `most` n-grams that moved most."""
        ids, pairs = self._encode(texts)
        if not len(ids) or not len(self._ids):
            return [], []
        # The reference's own distance is that of its most unusual stretch of the batch's length.
        length = max(min(len(ids), len(self._ids) // 5), 1)
        starts = np.linspace(0, len(self._ids) - length, STRETCHES).astype(int)
        own = max(self._distance(self._ids[start : start + length]) for start in starts)
        measures = [Measure("js_distance", self._distance(ids), own, DISTANCE_MARGIN, 1)]
        # Shuffled words have the usual shares, and no higher a cross-entropy than a new topic has.
        if self._order and (order := _word_order(ids, pairs, self._ngrams[1][0])):
            usual = self._order[0]
            margin = max(usual - 1, 0) * ORDER_MARGIN + 3 * np.hypot(order[1], self._order[1])
            measures.append(Measure("word_order", order[0], usual, float(margin), -1))
        moved = [*self._moved(0, ids, most // 2), *self._moved(1, pairs, most // 2)]
        return measures, sorted(moved, key=lambda found: -found.contribution)

    def _encode(self, texts: Iterable[pa.Array]) -> tuple[Int32Array, Int64Array]:
        words, pairs = [np.zeros(0, np.int32)], [np.zeros(0, np.int64)]
        for tokens in map(_WORDS, texts):
            ids = self._vocabulary.add(tokens)
            words.append(ids)
            pairs.append(
                np.delete(ids[:-1].astype(np.int64) << 32 | ids[1:], tokens.lines[1:-1] - 1)
            )
        return np.concatenate(words), np.concatenate(pairs)

    def _common_shares(self, ids: Int32Array) -> Float64Array:
        common = np.bincount(ids, minlength=self._common.max(initial=0) + 1)[self._common]
        return np.append(common, len(ids) - common.sum()) / max(len(ids), 1)

    def _distance(self, ids: Int32Array) -> float:
        return float(np.sqrt(max(divergences(self._shares, self._common_shares(ids)).sum(), 0)))

    def _moved(self, length: int, keys: Int32Array | Int64Array, most: int) -> list[Moved]:
        sides = self._ngrams[length], np.unique(keys, return_counts=True)
        # An n-gram can only have moved far if it is among the commonest on one side.
        tops = [own[np.argsort(-counts, kind="stable")[:2000]] for own, counts in sides]
        every = np.union1d(*tops)
        shares = np.zeros((2, len(every)))
        for row, (own, counts) in zip(shares, sides, strict=True):
            if len(own):
                at = np.minimum(np.searchsorted(own, every), len(own) - 1)
                row[:] = np.where(own[at] == every, counts[at], 0) / counts.sum()
        parts, words = divergences(*shares), self._vocabulary.words
        moved = []
        for i in np.argsort(-parts, kind="stable")[:most]:
            ids = divmod(int(every[i]), 1 << 32)[1 - length :]
            ngram = " ".join(words[word].as_py()[:60] for word in ids)
            moved.append(Moved(ngram, float(shares[0, i]), float(shares[1, i]), float(parts[i])))
        return moved


def _word_order(ids: Int32Array, pairs: Int64Array, known: Array) -> tuple[float, float] | None:
    """How much more often neighbours are a known pair than words seven apart, and its error."""
    if not len(known):
        return None
    apart = ids[:-7].astype(np.int64) << 32 | ids[7:]
    near, far = (int(among(keys, known).sum()) for keys in (pairs, apart))
    if min(near, far) < LEAST_PAIRS:
        return None
    ratio = near / len(pairs) / (far / len(apart))
    return ratio, ratio * float(np.sqrt(1 / near + 1 / far))


def divergences(p: Float64Array, q: Float64Array) -> Float64Array:
    """Each outcome's part of the Jensen-Shannon divergence, in bits."""
    mean = np.maximum((p + q) / 2, 1e-300)
    parts = [own * np.log2(np.where(own > 0, own / mean, 1)) for own in (p, q)]
    return np.asarray((parts[0] + parts[1]) / 2)
