"""The two models and the dictionary, compiled into tables that cut text."""

from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import (
    Array,
    Arrays,
    Int32Array,
    Int64Array,
    frozen,
    offsets_of,
    string_bytes,
)
from gramline.core.threads import parallel_map
from gramline.models.common.search.priors import unknown_word_bonus
from gramline.models.ngram.model import Ngram
from gramline.models.segmenter.pins import Pins, build_pins, pinned
from gramline.models.segmenter.ranking import Ranking, rank
from gramline.models.segmenter.spans import (
    BONUS,
    FIRST,
    FORBIDDEN,
    LAST,
    LONGEST_WORD,
    MIDDLE,
    ONLY,
    WORD,
    Tables,
    spans_of,
)
from gramline.models.segmenter.tagger import SCALE, Tagger, are_letters
from gramline.models.segmenter.trie import PARENT, SYMBOL, WEIGHTS, build_trie, link_keys
from gramline.models.segmenter.units import GAP, MARGIN, SYMBOLS, Units, units_of
from gramline.models.segmenter.viterbi import Bigrams, best_cuts, fits_bigrams, lay_out
from gramline.models.text.sentences import EOS, FIRST_WORD, UNK
from gramline.models.text.wordlist import WordList

_PART = 40_000  # Units. Much longer text is searched in parts, on several threads.
_NOVELTY_COST = 1.0  # In nats, as chosen on held-out text.
_USUAL_LETTERS = 8000  # About how many a script like Chinese has in use.
_LEAD = 2.0  # In nats: what a counted entry gets beyond what makes it win on its own.


class Cutter(NamedTuple):
    """A segmentation scores its character model, plus `weight` times ln P(words)."""

    tables: Tables
    pins: Pins
    bigrams: Bigrams | None  # None for a model that only the general search can take.
    lm: Ngram
    weight: float

    @classmethod
    def build(cls, tagger: Tagger, lm: Ngram, weight: float, entries: WordList) -> Self:
        """Entries are pinned, but for those of letters alone that have a count."""
        words = pc.utf8_trim_whitespace(pc.replace_substring_regex(entries.words, r"[\s\pZ]+", " "))
        units = units_of(words)
        lengths = np.diff(units.rows) - 1
        plain = np.diff(offsets_of(are_letters(units.symbols))[units.rows]) == lengths
        plain &= lengths == pc.utf8_length(words).to_numpy()
        soft = plain & ~np.isnan(entries.counts) & (lengths <= LONGEST_WORD)
        pins = build_pins(words.filter(~soft & (entries.counts != 0)))
        soft &= lengths > 1
        words, counts = words.filter(soft), entries.counts[soft]

        known = lm.vocabulary.words[FIRST_WORD:]
        symbols, offsets = _symbols_of(pa.concat_arrays([known, words]))
        trie, places, count = build_trie(symbols, offsets, tagger.pairs, tagger.pair_weights)
        nodes = np.zeros((count, 2), np.int32)
        nodes[places[: len(known)], WORD] = FIRST_WORD + np.arange(len(known))
        nodes[GAP, WORD] = EOS
        spelling = _spelling(symbols, offsets[: len(known) + 1], weight, unknown_word_bonus(lm))
        spelling[nodes[:SYMBOLS, WORD] != UNK, ONLY] = 0
        tables = Tables(*map(frozen, (*trie, nodes, tagger.units, tagger.patterns, spelling)))
        bigrams = Bigrams._make(map(frozen, lay_out(lm, weight))) if fits_bigrams(lm) else None
        cutter = cls(tables, build_pins(words[:0]), bigrams, lm, weight)
        cutter._favour(words, counts, places[len(known) :], nodes)
        return cutter._replace(pins=Pins._make(map(frozen, pins)))

    def _favour(self, words: pa.Array, counts: Array, places: Array, nodes: Int32Array) -> None:
        """Raises each entry's bonus until the entry on its own is one word, and then some more."""
        nodes[places[counts == 0], BONUS] = FORBIDDEN
        pending = np.flatnonzero(nodes[places, BONUS] == 0)
        for step in np.geomspace(0.5, 512, 21):
            if len(pending):
                pending = pending[np.diff(self.cut(units_of(words.take(pending)))[2]) > 1]
                nodes[places[pending], BONUS] = round(SCALE * step)
        new = (counts > 0) & ((nodes[places, WORD] == UNK) | (nodes[places, BONUS] > 0))
        new &= nodes[places, BONUS] >= 0
        nodes[places[new], BONUS] += (SCALE * (_LEAD + np.log1p(counts[new]) / 4)).astype(np.int32)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], lm: Ngram, weight: float) -> Self:
        def group(name: str, fields: tuple[str, ...]) -> list[Array]:
            return [arrays[f"{name}_{field}"] for field in fields]

        bigrams = Bigrams(*group("bigrams", Bigrams._fields)) if fits_bigrams(lm) else None
        tables, pins = Tables(*group("tables", Tables._fields)), Pins(*group("pins", Pins._fields))
        return cls(tables, pins, bigrams, lm, weight)

    def to_arrays(self) -> Arrays:
        groups = {"tables": self.tables, "pins": self.pins, "bigrams": self.bigrams}
        return {
            f"{name}_{field}": array
            for name, group in groups.items()
            if group is not None
            for field, array in group._asdict().items()
        }

    def tagger(self) -> Tagger:
        """The character model, taken back out of the tables."""
        links = self.tables.links[self.tables.links[:, WEIGHTS:].any(axis=1)]
        pairs = link_keys(links[:, PARENT], links[:, SYMBOL])
        order = np.argsort(pairs)
        return Tagger(self.tables.units, self.tables.patterns, pairs[order], links[order, WEIGHTS:])

    def units(self, texts: pa.Array) -> Units:
        return pinned(units_of(texts), self.pins)

    def cut(self, units: Units) -> tuple[Int32Array, Int32Array, Int64Array]:
        """The units at which each word starts and stops, and where each row's words begin."""
        if self.bigrams is None:
            return self.rank(units, 1)[:3]
        cuts = _cuts_by_parts(units.symbols, self.tables, self.bigrams)
        words = units.symbols.take(cuts[:-1]) != GAP
        starts = cuts[:-1][words]
        return starts, cuts[1:][words], np.searchsorted(starts, units.rows.astype(np.int32))

    def rank(self, units: Units, most: int) -> Ranking:
        spans = spans_of(units.symbols, self.tables)
        return rank(spans, units.rows, self.tables.spelling, self.lm, self.weight, most)


def _cuts_by_parts(symbols: Array, tables: Tables, bigrams: Bigrams) -> Int32Array:
    """A sign that is in no longer word is on every path, so each side of it is searched alone."""

    def search(own: Array) -> Int32Array:
        return best_cuts(spans_of(own, tables), tables.spelling, bigrams)

    def between(signs: tuple[int, int]) -> Int32Array:
        first, last = signs
        part = np.pad(symbols[first : last + 1], (MARGIN, MARGIN + 1), constant_values=GAP)
        cuts = search(part) + np.int32(first - MARGIN)
        return cuts[cuts < last]

    signs, end = [MARGIN], len(symbols) - MARGIN
    for start in range(_PART, end - _PART // 2, _PART):
        places = tables.spelling[symbols[start : start + _PART // 64]]
        lone = (np.delete(places, ONLY, axis=1) == FORBIDDEN).all(axis=1)
        signs += (start + np.flatnonzero(lone)[:1]).tolist()
    if len(signs) == 1:
        return search(symbols)
    parts = parallel_map(between, pairwise([*signs, end - 1]))
    return np.concatenate([*parts, np.array([end - 1, end], np.int32)])


def _symbols_of(words: pa.Array) -> tuple[Array, Int64Array]:
    """The inverse of `spelt`."""
    text = str(string_bytes(words)[0].data, "utf-8")
    offsets = offsets_of(pc.utf8_length(words).to_numpy())
    return np.frombuffer(text.encode("utf-16-le"), "<u2"), offsets


def _spelling(symbols: Array, offsets: Int64Array, weight: float, bonus: float) -> Int32Array:
    """Unknown words are spelt like the known ones, each counted once: P(place) P(unit | place)."""
    places = np.full(offsets[-1], MIDDLE)
    places[offsets[:-1]] += FIRST
    places[offsets[1:] - 1] += LAST
    counts = np.bincount(4 * symbols[: len(places)].astype(np.int64) + places, None, 4 * SYMBOLS)
    counts = counts.reshape(SYMBOLS, 4)
    anywhere = (counts.sum(1, keepdims=True) + 0.5) / (len(places) + 0.5 * _USUAL_LETTERS)
    totals = counts.sum(0)
    given_place = (counts + _USUAL_LETTERS * anywhere) / (totals + _USUAL_LETTERS)
    # A word opens with its FIRST or ONLY unit, and goes on with a MIDDLE or its LAST one.
    choices = (totals + np.array([1.0, 3.0, 3.0, 1.0])).reshape(2, 2)
    scores = np.log(given_place * (choices / choices.sum(1, keepdims=True)).ravel())
    scores[:, [FIRST, ONLY]] += bonus - _NOVELTY_COST
    table: Int32Array = np.rint(SCALE * weight * scores).astype(np.int32)
    # Signs, numbers and Latin words join an unknown word only in ways that have been seen.
    unseen = (counts == 0) & ~are_letters(np.arange(SYMBOLS))[:, None]
    table[unseen & (np.arange(4) != ONLY)] = FORBIDDEN
    return table
