"""What is usual for a column of text, and how a batch compares."""

from functools import cached_property
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import BoolArray, Int64Array
from gramline.evaluation.drift.frequencies import CommonWords, Ngrams
from gramline.evaluation.drift.measures import Measure, Moved
from gramline.evaluation.drift.order import UsualOrder, word_order
from gramline.evaluation.drift.shares import LEAST_ROWS, Allowance, UsualShares
from gramline.evaluation.drift.signals import Language, Signals, median
from gramline.evaluation.drift.words import Words

FOLDS = 8
UNFAMILIAR = 0.65  # A row is unfamiliar below this share of a usual row's familiarity,
FEW_WORDS_MARGIN = 0.5  # less this over the square root of its words.
SHORT_HISTORY = 4000  # Under about this many tokens, a history knows little but its own subject.
SHORT_DISTRUST = 0.4  # The most that this lowers the familiarity that is expected.
SORTED_TRUST = 0.75  # Sorted rows make their own words seem more familiar than the next ones are.
SORTED_ALLOWANCE = Allowance(rise=0.25, standard_errors=4.5)  # And they turn odd in long runs.
TABLE_NUMBERS = 3  # A row of a table has this many numbers, and no more words than numbers.
REPEATED, WIDESPREAD = 0.6, 0.4  # A row with either share of such pairs is from a template.
DISTANCE_MARGIN = 0.4  # Beyond the distance of the history's oddest stretch.
ORDER_MARGIN = 0.85  # Of the way from the usual word order down to chance.

_TESTS = ("empty_rows", "garbled_rows", "unfamiliar_rows", "templated_rows", "disordered_rows")
# UTF-8 that was read as Latin-1 or Windows-1252 has a lead byte's letter, then what those make of
# the bytes that follow a lead. Other failures leave control or replacement characters.
_FOLLOWER = f"[\x80-\xbf{bytes(range(0x80, 0xA0)).decode('cp1252', errors='ignore')}]"
_GARBLED = f"[Â-ÅÎ-Û]{_FOLLOWER}|[à-ð]{_FOLLOWER}{{2}}|[\\x00-\\x07\x80-\x9f\ufffd]"


class UsualText:
    def __init__(self, history: pa.Array, batch_offsets: Int64Array) -> None:
        self._words = Words.of(history)
        self._language = Language(self._words)
        self._common = CommonWords(self._words)
        # The history's rows are judged as new ones will be: by counts that they are not in.
        edges = np.unique(np.linspace(0, len(history), FOLDS + 1).astype(int))
        parts = (self._words.between(*rows) for rows in pairwise(edges))
        folds = [self._language.held_out_signals(part) for part in parts]
        signals = Signals(*map(np.concatenate, zip(*folds, strict=True)))
        trust = 1 - SHORT_DISTRUST * SHORT_HISTORY / (SHORT_HISTORY + len(self._words.keys))
        if self._language.sorted_rows:
            trust *= SORTED_TRUST
        self._familiar = trust * median(signals.familiar[signals.words > 0])
        self._order = UsualOrder(signals)
        self._word_order = word_order(signals)
        allowance = SORTED_ALLOWANCE if self._language.sorted_rows else Allowance()
        self._shares = UsualShares(self._odd_rows(history, signals), batch_offsets, allowance)
        self._rows = len(history)

    def measure(self, texts: pa.Array) -> list[Measure]:
        words = Words.of(texts)
        signals = self._language.signals(words)
        measures = self._shares.each(_TESTS, self._odd_rows(texts, signals))
        enough = min(len(texts), self._rows) >= LEAST_ROWS
        if distances := self._common.distances(words):
            distance, usual = distances
            limit = min(usual + DISTANCE_MARGIN, 1) if enough else None
            measures.append(Measure("js_distance", distance, usual, limit, higher_is_worse=True))
        if self._word_order and (found := word_order(signals)):
            (order, error), (usual, usual_error) = found, self._word_order
            margin = max(usual - 1, 0) * ORDER_MARGIN + 3 * float(np.hypot(error, usual_error))
            limit = usual - margin if enough else None
            measures.append(Measure("word_order", order, usual, limit, higher_is_worse=False))
        return measures

    def moved(self, texts: pa.Array, most: int) -> list[Moved]:
        words = Words.of(texts)
        return [moved for ngrams in self._ngrams for moved in ngrams.moved(words, most)]

    @cached_property
    def _ngrams(self) -> list[Ngrams]:
        return [Ngrams(self._words, length) for length in (1, 2)]

    def _odd_rows(self, texts: pa.Array, signals: Signals) -> BoolArray:
        """A column for each of the tests."""
        in_table = signals.numbers >= np.maximum(signals.words, TABLE_NUMBERS)
        empty = (signals.words == 0) & ~in_table
        margin = FEW_WORDS_MARGIN / np.sqrt(np.maximum(signals.words, 1))
        least_familiar = self._familiar * (UNFAMILIAR - margin)
        unfamiliar = (signals.words > 1) & (signals.familiar < least_familiar)
        repeats = (signals.repeated >= REPEATED) | (signals.widespread >= WIDESPREAD)
        templated = repeats & ~empty & ~in_table
        disordered = self._order.disordered(signals)
        return np.stack([empty, _garbled(texts), unfamiliar, templated, disordered], axis=1)


def _garbled(texts: pa.Array) -> BoolArray:
    return np.asarray(pc.match_substring_regex(texts, _GARBLED))
