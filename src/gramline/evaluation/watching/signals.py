"""What each row of text looks like, beside the words and word pairs of a history."""

from typing import NamedTuple

import numpy as np

from gramline.core.arrays import Array, BoolArray, Int64Array, offsets_of
from gramline.evaluation.watching.tally import Tally
from gramline.evaluation.watching.words import LETTER, SIGN, Words, before, pair_keys

NEARBY_ROWS = 32
LEAST_REPEATS = 3
LEAST_REPEAT_SHARE = 0.01  # Of the rows.
SURGE = 3  # How many times its usual rate makes a repeated pair new.
_PRIOR_PAIRS = 0.5  # Added to a pair's count, and to the count that chance would give it.


class Signals(NamedTuple):
    """One value for each row."""

    words: Array
    known: Array  # The share of its words that the history has.
    repeated: Array  # The share of its pairs that the batch repeats far more than the history.
    gaps: Array  # The places between words, where shuffling would cut it.
    order: Array  # How much better neighbours fit than distant words do, in nats for each gap.
    known_near: Array  # At how many gaps the neighbours are a pair that the history has.
    known_far: Array  # The same for distant words.


class _Bigrams:
    def __init__(self, keys: Int64Array) -> None:
        self.singles = Tally(keys, slots_per_key=2)
        self.pairs = Tally(pair_keys(before(keys), keys), slots_per_key=4)
        self.total = len(keys)

    def add(self, keys: Int64Array, times: int) -> None:
        self.singles.add(keys, times)
        self.pairs.add(pair_keys(before(keys), keys), times)
        self.total += times * len(keys)

    def fits(self, keys: Int64Array, gaps: Int64Array, partners: Array) -> tuple[Array, Array]:
        """The smoothed pointwise mutual information, and the count, of some pairs of tokens.

        Each row of `partners` pairs the token before each gap with the token after another gap.
        """
        left, right = keys[gaps - 1], keys[gaps]
        counts = self.pairs[pair_keys(left, right[partners])]
        by_chance = self.singles[left] / max(self.total, 1) * self.singles[right][partners]
        return np.log((counts + _PRIOR_PAIRS) / (by_chance + _PRIOR_PAIRS)), counts


class Language:
    """The counts of a history's tokens."""

    def __init__(self, history: Words) -> None:
        self._words, self._shapes = _Bigrams(history.keys), _Bigrams(history.shapes)
        self._rows = history.row_count

    def held_out_signals(self, part: Words) -> Signals:
        """The signals of a part of the history, as if it were new."""
        self._add(part, -1)
        signals = self.signals(part)
        self._add(part, 1)
        return signals

    def _add(self, part: Words, times: int) -> None:
        self._words.add(part.keys, times)
        self._shapes.add(part.shapes, times)
        self._rows += times * part.row_count

    def signals(self, batch: Words) -> Signals:
        tokens = np.bincount(batch.rows)
        starts = offsets_of(tokens)[:-1]

        def by_row(flags: BoolArray) -> Array:
            return np.add.reduceat(flags, starts, dtype=np.int64)

        is_word = (batch.kinds == LETTER) | (batch.kinds == SIGN)
        words = by_row(is_word)
        known = by_row(is_word & (self._words.singles[batch.keys] > 0)) / np.maximum(words, 1)
        repeated = by_row(self._repeated_pairs(batch)) / tokens

        # Text without spaces can be cut between any two tokens.
        unspaced = by_row(batch.spaced & is_word) * 4 < words
        is_gap = batch.spaced | unspaced[batch.rows]
        gaps, gap_counts = np.flatnonzero(is_gap), by_row(is_gap)
        partners, gap_starts = _partners(gap_counts), offsets_of(gap_counts)[:-1]
        word_fits, counts = self._words.fits(batch.keys, gaps, partners)
        shape_fits, _ = self._shapes.fits(batch.shapes, gaps, partners)
        fits = np.add.reduceat(word_fits + shape_fits, gap_starts, axis=1) / gap_counts
        known_pairs = np.add.reduceat(counts > 0, gap_starts, axis=1, dtype=np.int64)
        return Signals(
            words=words,
            known=known,
            repeated=repeated,
            gaps=gap_counts,
            order=fits[0] - fits[1:].mean(axis=0),
            known_near=known_pairs[0],
            known_far=known_pairs[1],
        )

    def _repeated_pairs(self, batch: Words) -> BoolArray:
        """Which tokens end a pair that surges in the whole batch, or among the rows nearby."""
        pairs = pair_keys(before(batch.keys), batch.keys)
        usual_rate = (self._words.pairs[pairs] + 1) / max(self._rows, 1)

        def surging(keys: Int64Array, rows: int) -> BoolArray:
            least = max(LEAST_REPEATS, LEAST_REPEAT_SHARE * rows)
            return Tally(keys, slots_per_key=4)[keys] >= np.maximum(
                SURGE * rows * usual_rate, least
            )

        repeated = surging(pairs, batch.row_count)
        if batch.row_count > NEARBY_ROWS:
            repeated |= surging(pair_keys(batch.rows // NEARBY_ROWS, pairs), NEARBY_ROWS)
        return repeated


def _partners(gap_counts: Int64Array) -> Int64Array:
    """For each gap: itself, and two others of its row, counted round the row's end."""
    offsets = offsets_of(gap_counts)
    sizes, stops = np.repeat(gap_counts, gap_counts), np.repeat(offsets[1:], gap_counts)
    steps = np.stack([0 * gap_counts, np.minimum(gap_counts // 2, 6), gap_counts * 2 // 3])
    partners = np.arange(offsets[-1]) + np.repeat(steps, gap_counts, axis=1)
    return np.asarray(partners - sizes * (partners >= stops))
