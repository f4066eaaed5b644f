"""What each row of text looks like, beside the words and word pairs of a history."""

from typing import NamedTuple

import numpy as np

from gramline.core.arrays import Array, BoolArray, Int64Array, offsets_of
from gramline.evaluation.drift.hashed_counts import HashedCounts
from gramline.evaluation.drift.repeats import find_repeats, seems_sorted
from gramline.evaluation.drift.words import (
    END,
    LETTER,
    NUMBER,
    SIGN,
    Words,
    before,
    pair_keys,
)

_FAR = 7  # Tokens this far apart are taken to be unrelated.
_WORDS_PER_SPACE = 4  # A row with more is in a script that is written without spaces.
_RARE = 1 / 20_000  # A word with this share of a long history is half familiar.
_PRIOR_PAIRS = 0.5  # Added to a pair's count, and to the count that chance would give it.


class Signals(NamedTuple):
    """One value for each row."""

    words: Array
    numbers: Array
    familiar: Array  # The mean over its words: 0 for one that the history lacks, 1 if common.
    repeated: Array  # The share of its pairs that the batch repeats far more than the history.
    widespread: Array  # The same for pairs that are all over the batch.
    gaps: Array  # The places between words, where shuffling would cut it.
    fit_near: Array  # How well its neighbouring words fit each other, in nats for each gap.
    fit_far: Array  # The same for distant words, which is how neighbours fit after shuffling.
    strength: Array  # The root mean square of both fits: how much the history knows of such words.
    known_near: Array  # How many of its pairs of tokens the history has.
    known_far: Array  # The same for as many pairs of tokens that are far apart.


def median(signal: Array) -> float:
    """0 if there are no rows."""
    return float(np.median(signal)) if len(signal) else 0.0


class _Bigrams:
    def __init__(self, keys: Int64Array) -> None:
        self.singles = HashedCounts(keys, slots_per_key=2)
        self.pairs = HashedCounts(pair_keys(before(keys), keys), slots_per_key=16)
        self.total = len(keys)

    def add(self, keys: Int64Array, times: int) -> None:
        self.singles.add(keys, times)
        self.pairs.add(pair_keys(before(keys), keys), times)
        self.total += times * len(keys)

    def fits(self, keys: Int64Array, gaps: Int64Array, partners: Array) -> Array:
        """The smoothed pointwise mutual information of some pairs of tokens.

        Each row of `partners` pairs the token before each gap with the token after another gap.
        """
        left, right = keys[gaps - 1], keys[gaps]
        counts = self.pairs[pair_keys(left, right[partners])]
        by_chance = self.singles[left] / max(self.total, 1) * self.singles[right][partners]
        return np.asarray(np.log((counts + _PRIOR_PAIRS) / (by_chance + _PRIOR_PAIRS)))


class Language:
    """The counts of a history's tokens."""

    def __init__(self, history: Words) -> None:
        self._words, self._shapes = _Bigrams(history.keys), _Bigrams(history.shapes)
        self._rows = history.row_count
        self.sorted_rows = seems_sorted(history)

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
        seen = self._words.singles[batch.keys]
        familiarity = is_word * seen / (seen + 1 + _RARE * self._words.total)
        usual_pairs = self._words.pairs[pair_keys(before(batch.keys), batch.keys)]
        repeats = find_repeats(batch, (usual_pairs + 1) / max(self._rows, 1), self.sorted_rows)

        # Text without spaces can be cut between any two tokens.
        unspaced = by_row(batch.spaced & is_word) * _WORDS_PER_SPACE < words
        is_gap = batch.spaced | unspaced[batch.rows]
        gaps, gap_counts = np.flatnonzero(is_gap), by_row(is_gap)
        partners, gap_starts = _partners(gap_counts), offsets_of(gap_counts)[:-1]
        word_fits = self._words.fits(batch.keys, gaps, partners)
        shape_fits = self._shapes.fits(batch.shapes, gaps, partners)
        gap_fits = word_fits + shape_fits
        fits = np.add.reduceat(gap_fits, gap_starts, axis=1) / gap_counts
        squares = np.add.reduceat(np.square(gap_fits).mean(axis=0), gap_starts) / gap_counts

        inside = (batch.kinds != END) & (before(batch.kinds) != END)
        far_pairs = self._words.pairs[pair_keys(np.roll(batch.keys, _FAR), batch.keys)]
        return Signals(
            words=words,
            numbers=by_row(batch.kinds == NUMBER),
            familiar=np.add.reduceat(familiarity, starts) / np.maximum(words, 1),
            repeated=np.add.reduceat(repeats.repeated, starts) / tokens,
            widespread=np.add.reduceat(repeats.widespread, starts) / tokens,
            gaps=gap_counts,
            fit_near=fits[0],
            fit_far=fits[1:].mean(axis=0),
            strength=np.sqrt(squares),
            known_near=by_row(inside & (usual_pairs > 0)),
            known_far=by_row(inside & (far_pairs > 0)),
        )


def _partners(gap_counts: Int64Array) -> Int64Array:
    """For each gap: itself, and two others of its row, counted round the row's end."""
    offsets = offsets_of(gap_counts)
    sizes, stops = np.repeat(gap_counts, gap_counts), np.repeat(offsets[1:], gap_counts)
    nearer, further = np.minimum(gap_counts // 2, _FAR - 1), gap_counts * 2 // 3
    steps = np.stack([np.zeros_like(gap_counts), nearer, further])
    partners = np.arange(offsets[-1]) + np.repeat(steps, gap_counts, axis=1)
    return np.asarray(partners - sizes * (partners >= stops))
