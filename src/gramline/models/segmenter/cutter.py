"""The two models and the dictionary, compiled into tables that cut text."""

import math
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import Array, Arrays, Int32Array, Int64Array, frozen, offsets_of
from gramline.core.threads import parallel_map
from gramline.models.common.search.lattice import LN10
from gramline.models.common.search.priors import unknown_word_bonus
from gramline.models.contract import State
from gramline.models.ngram.model import Ngram
from gramline.models.segmenter.dictionary import Dictionary
from gramline.models.segmenter.pins import Pins, build_pins, merge_pinned
from gramline.models.segmenter.ranking import Ranking, rank
from gramline.models.segmenter.spans import (
    BONUS,
    FORBIDDEN,
    ONLY,
    WORD,
    Tables,
    spans_of,
)
from gramline.models.segmenter.spelling import spelling_scores
from gramline.models.segmenter.tagger import SCALE, Tagger
from gramline.models.segmenter.trie import PARENT, SYMBOL, WEIGHTS, build_trie, link_keys
from gramline.models.segmenter.units import (
    ADDRESS,
    GAP,
    LATIN,
    MARGIN,
    SYMBOLS,
    Units,
    strings_from_symbols,
    symbols_from_strings,
    units_of,
)
from gramline.models.segmenter.variants import NO_VARIANTS
from gramline.models.segmenter.viterbi import Bigrams, best_cuts, build_bigrams, fits_bigrams
from gramline.models.text.sentences import BOS, EOS, FIRST_WORD, UNK

_STRETCH = 40_000  # Units. Much longer text is searched in stretches, on several threads.
LIST_WEIGHT = 1.0  # Of the word model, where there is no character model beside it.
# Both were chosen on held-out text.
_NOVELTY_COST = 1.0  # In nats, for an unknown word.
_UNLISTED_SHARE = 0.05  # Of the words of a text, those that a list lacks.
_HOLDS_LATIN = f".[{chr(LATIN)}{chr(ADDRESS)}]|[{chr(LATIN)}{chr(ADDRESS)}]."
_TRIED_BONUSES = np.geomspace(0.5, 512, 21)  # In nats, to make a counted entry one word.
_EXTRA_BONUS = 2.0  # In nats: what such an entry gets on top of the least bonus that works.
_HINT_BONUS = 7.0  # In nats of the word model, for an unknown word that a general list has.
_SAVED_TABLES = [f"tables_{field}" for field in Tables._fields]
_SAVED_PINS = ["pins_pilots", "pins_links", "pins_complete"]
_SAVED_BIGRAMS = ["bigrams_own", "bigrams_pilots", "bigrams_gains"]


class Learned(NamedTuple):
    """What a segmenter has learned, before a dictionary is added."""

    tagger: Tagger
    lm: Ngram  # Its words are written in symbols.
    weight: float
    variants: Array


class Cutter(NamedTuple):
    """A segmentation scores its character model, plus `weight` times ln P(words)."""

    tables: Tables
    pins: Pins
    bigrams: Bigrams | None  # None for a model that only the general search can take.
    lm: Ngram
    weight: float
    variants: Array  # For each symbol, the one that stands for it.

    @classmethod
    def build(cls, learned: Learned, dictionary: Dictionary) -> Self:
        tagger, lm, weight, variants = learned
        known = lm.vocabulary.words[FIRST_WORD:]
        symbols, offsets = symbols_from_strings(pa.concat_arrays([known, dictionary.favoured]))
        trie, word_nodes, node_count = build_trie(
            symbols, offsets, tagger.pairs, tagger.pair_weights
        )
        nodes = np.zeros((node_count, 2), np.int32)
        # The shape of a Latin word stands for every such word, so it is part of no longer one.
        usable = np.flatnonzero(~np.asarray(pc.match_substring_regex(known, _HOLDS_LATIN)))
        nodes[word_nodes[usable], WORD] = FIRST_WORD + usable
        nodes[GAP, WORD] = EOS
        spelling = spelling_scores(symbols, offsets[: len(known) + 1], weight, _novelty(lm, weight))
        spelling[nodes[:SYMBOLS, WORD] != UNK, ONLY] = 0
        tables = Tables(*map(frozen, (*trie, nodes, tagger.units, tagger.patterns, spelling)))
        bigrams = build_bigrams(lm, weight) if fits_bigrams(lm) else None
        cutter = cls(tables, build_pins(known[:0], variants), bigrams, lm, weight, variants)
        entry_nodes = word_nodes[len(known) :]
        nodes[entry_nodes[dictionary.counts == 0], BONUS] = FORBIDDEN
        if dictionary.is_general:
            cutter._hint(dictionary.favoured, entry_nodes, nodes)
        else:
            cutter._favour(dictionary.favoured, dictionary.counts, entry_nodes, nodes)
        return cutter._replace(pins=build_pins(dictionary.pinned, variants))

    def _hint(self, words: pa.Array, entry_nodes: Array, nodes: Int32Array) -> None:
        """Makes an unknown entry a likelier unknown word, unless training shows it to be cut."""
        new = np.flatnonzero((nodes[entry_nodes] == (UNK, 0)).all(axis=1))
        units = self.units(words.take(new))
        starts, stops, rows = self.cut(units)
        pieces = strings_from_symbols(units.symbols, np.stack([starts, stops], 1).ravel())[::2]
        ids = np.insert(self.lm.word_ids(pieces), rows[:-1], BOS).astype(np.int32)
        offsets = rows + np.arange(len(rows))
        follows_in_training = self.lm.score_ids(ids, offsets)[1] > 1
        follows_in_training[offsets[:-1]] = follows_in_training[offsets[:-1] + 1] = False
        seen_cut = np.diff(offsets_of(follows_in_training)[offsets]) > 0
        nodes[entry_nodes[new[~seen_cut]], BONUS] = round(SCALE * self.weight * _HINT_BONUS)

    def _favour(
        self, words: pa.Array, counts: Array, entry_nodes: Array, nodes: Int32Array
    ) -> None:
        """Raises each entry's bonus until the entry by itself is one word, and then some more."""
        pending = np.flatnonzero(nodes[entry_nodes, BONUS] == 0)
        for bonus in _TRIED_BONUSES:
            if len(pending):
                _, _, rows = self.cut(self.units(words.take(pending)))
                pending = pending[np.diff(rows) > 1]
                nodes[entry_nodes[pending], BONUS] = round(SCALE * bonus)
        is_unknown, bonuses = nodes[entry_nodes, WORD] == UNK, nodes[entry_nodes, BONUS]
        raised = (counts > 0) & (bonuses >= 0) & (is_unknown | (bonuses > 0))
        extra = _EXTRA_BONUS + np.log1p(counts[raised]) / 4
        nodes[entry_nodes[raised], BONUS] += (SCALE * extra).astype(np.int32)

    @classmethod
    def from_state(cls, state: State) -> Self:
        lm, arrays = state.parts["lm"], state.arrays
        assert isinstance(lm, Ngram)
        tables = Tables._make(arrays[name] for name in _SAVED_TABLES)
        pins = Pins.of(*(arrays[name] for name in _SAVED_PINS))
        bigrams = Bigrams(*(arrays[name] for name in _SAVED_BIGRAMS)) if fits_bigrams(lm) else None
        variants = arrays.get("variants", NO_VARIANTS)
        return cls(tables, pins, bigrams, lm, state.meta["weight"], variants)

    def to_arrays(self) -> Arrays:
        arrays = dict(zip(_SAVED_TABLES, self.tables, strict=True))
        pins = self.pins.pilots, self.pins.links, self.pins.complete
        arrays.update(zip(_SAVED_PINS, pins, strict=True))
        arrays["variants"] = self.variants
        if self.bigrams:
            arrays.update(zip(_SAVED_BIGRAMS, self.bigrams, strict=True))
        return arrays

    def tagger(self) -> Tagger:
        """The character model, taken back out of the tables."""
        links = self.tables.links[self.tables.links[:, WEIGHTS:].any(axis=1)]
        pairs = link_keys(links[:, PARENT], links[:, SYMBOL])
        order = np.argsort(pairs)
        return Tagger(self.tables.units, self.tables.patterns, pairs[order], links[order, WEIGHTS:])

    def units(self, texts: pa.Array) -> Units:
        return merge_pinned(units_of(texts, self.variants), self.pins, self.variants)

    def cut(self, units: Units) -> tuple[Int32Array, Int32Array, Int64Array]:
        """The units at which each word starts and stops, and where each row's words begin."""
        if self.bigrams is None:
            return self.rank(units, 1)[:3]
        cuts = _cuts_in_stretches(units.symbols, self.tables, self.bigrams)
        words = units.symbols.take(cuts[:-1]) != GAP
        starts = cuts[:-1][words]
        return starts, cuts[1:][words], np.searchsorted(starts, units.rows.astype(np.int32))

    def rank(self, units: Units, most: int) -> Ranking:
        spans = spans_of(units.symbols, self.tables)
        return rank(spans, units.rows, self.tables.spelling, self.lm, self.weight, most)


def _cuts_in_stretches(symbols: Array, tables: Tables, bigrams: Bigrams) -> Int32Array:
    """Splits the search at signs that are always a word by themselves, and so on every path."""

    def search(stretch: Array) -> Int32Array:
        return best_cuts(spans_of(stretch, tables), tables.spelling, bigrams)

    def search_between(signs: tuple[int, int]) -> Int32Array:
        first, last = signs
        stretch = np.pad(symbols[first : last + 1], (MARGIN, MARGIN + 1), constant_values=GAP)
        cuts = search(stretch) + np.int32(first - MARGIN)
        return cuts[cuts < last]

    signs, end = [MARGIN], len(symbols) - MARGIN
    for start in range(_STRETCH, end - _STRETCH // 2, _STRETCH):
        place_scores = tables.spelling[symbols[start : start + _STRETCH // 64]]
        always_alone = (np.delete(place_scores, ONLY, axis=1) == FORBIDDEN).all(axis=1)
        signs += (start + np.flatnonzero(always_alone)[:1]).tolist()
    if len(signs) == 1:
        return search(symbols)
    inner_cuts = parallel_map(search_between, pairwise([*signs, end - 1]))
    return np.concatenate([*inner_cuts, np.array([end - 1, end], np.int32)])


def _novelty(lm: Ngram, weight: float) -> float:
    """What turns ln P(<unk>) into ln P(any unknown word). A list's counts do not tell that."""
    if weight == LIST_WEIGHT:
        return math.log(_UNLISTED_SHARE) - LN10 * float(lm.plain_trie.log_probs[UNK])
    return unknown_word_bonus(lm) - _NOVELTY_COST
