"""The corrector's words: their place in the language model, and what each may be a slip for."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import (
    Array,
    Arrays,
    BoolArray,
    Float64Array,
    Int32Array,
    owners_of,
    string_bytes,
)
from gramline.models.common.search.lattice import LN10
from gramline.models.common.search.priors import unknown_word_bonus
from gramline.models.corrector.candidates import (
    NO_WORD,
    Candidates,
    Index,
    build_index,
    find_candidates,
)
from gramline.models.corrector.channel import Channel
from gramline.models.corrector.inflections import guess_forms
from gramline.models.corrector.letters import OTHER, Alphabet, Spelt, are_words, folded
from gramline.models.corrector.slips import sounds_of
from gramline.models.ngram.model import Ngram
from gramline.models.text.sentences import BOS, EOS, FIRST_WORD, UNK
from gramline.models.text.spans import stretches
from gramline.models.text.tokens import Tokens
from gramline.models.text.vocabulary import UNKNOWN, Vocabulary

_MOST_INDEXED = 300_000  # Rarer words are known, but never suggested.
# The candidates of the commonest quarter of the words, within these bounds, are found in training.
_LEAST_STORED, _MOST_STORED = 5000, 40_000
_LETTER_ORDER = 5
_CANDIDATES = 8
_NEIGHBOURS = 4  # Candidates for a word that is itself known.
# In nats: how far behind a known or an unknown word a candidate may be before context is seen.
_KNOWN_REACH, _REACH = 5.0, 7.0
_LEAST_SCORE = -36.0  # Below this, the typed word resembles nothing, and is not taken for a slip.
# A new word's ln P is this share of its letters', less this cost. Jargon and names are odder than
# the model of letters expects, and slips are more ordinary. Both were chosen on held-out text.
_LETTER_WEIGHT, _NOVELTY_COST = 0.7, 7.0
# In a large corpus, many of the words that are seen once are themselves slips.
_RARITY_COST, _RARE_PRIOR = 3.0, -11.0
_POSSESSIVE_COST = 5.0
_GUESS_COST = 1.0  # A guessed form is rarer than any word of the corpus.
_LISTED_PRIOR = -12.0  # ln P of a word that only the user's dictionary has.


class Words(NamedTuple):
    """Distinct folded words, correctable ones first, and commonest first among those."""

    strings: pa.Array
    ids: Int32Array  # In the language model: the likeliest form of the word, or UNK.
    priors: Float64Array  # ln P(word)
    listed: BoolArray  # In the user's dictionary.
    indexed: int


def gather_words(lm: Ngram, listed: pa.Array) -> Words:
    """The model's words, then those of the dictionary, then guessed forms."""
    own, listed = folded(lm.vocabulary.words[FIRST_WORD:]), folded(lm.tokenizer.normalize(listed))
    priors = LN10 * lm.plain_trie.log_probs[FIRST_WORD : FIRST_WORD + len(own)].astype(np.float64)
    commonest = np.argsort(-priors, kind="stable")
    own, priors = own.take(commonest), priors[commonest]
    forms, shares = guess_forms(pc.unique(own.filter(are_words(own)))[:_MOST_INDEXED])
    strings = pa.concat_arrays([own, listed, forms])
    guessed = priors.min(initial=0) + np.log(shares) - _GUESS_COST
    priors = np.concatenate([priors, np.full(len(listed), _LISTED_PRIOR), guessed])
    ids = np.full(len(strings), UNK, np.int32)
    ids[: len(own)] = FIRST_WORD + commonest
    correctable = are_words(strings)
    _, order = np.unique(pc.dictionary_encode(strings).indices, return_index=True)
    order = order[np.lexsort((-priors[order], ~correctable[order]))]
    kept, indexed = strings.take(order), min(int(correctable[order].sum()), _MOST_INDEXED)
    return Words(kept, ids[order], priors[order], np.asarray(pc.is_in(kept, listed)), indexed)


def build_lexicon(words: Words, alphabet: Alphabet, channel: Channel) -> tuple[Arrays, Ngram]:
    """The arrays of a `Lexicon`, and its model of how unknown words are spelt."""
    spelt, priors = alphabet.spell(words.strings[: words.indexed]), words.priors[: words.indexed]
    index = build_index(spelt, priors.astype(np.float32), sounds_of(alphabet))
    floors = priors[: np.clip(len(priors) // 4, _LEAST_STORED, _MOST_STORED)] - _KNOWN_REACH
    neighbours = find_candidates(index, channel, spelt, floors, _NEIGHBOURS)
    real = (words.ids != UNK) | words.listed
    codes, offsets = alphabet.spell(words.strings[: words.indexed].filter(real[: words.indexed]))
    letters, lines = codes[codes >= OTHER], offsets - 2 * np.arange(len(offsets))
    arrays = Vocabulary.of(words.strings).to_arrays()
    arrays |= {"ids": words.ids, "priors": words.priors, "listed": words.listed}
    arrays |= {"alphabet": alphabet.points}
    for group, own in (("index", index), ("channel", channel), ("neighbours", neighbours)):
        arrays |= {f"{group}_{name}": array for name, array in own._asdict().items()}
    return arrays, Ngram.from_ids(letters, lines, alphabet.size, _LETTER_ORDER)


class Readings(NamedTuple):
    """What each of some distinct typed words may be."""

    ids: Int32Array  # The typed word in the language model,
    scores: Float64Array  # and what to add to the model's ln P.
    attested: BoolArray  # Whether it is known, and not just as one of the corpus's rarest.
    correctable: BoolArray
    owners: Int32Array  # For each other reading, in order of the words: its word,
    firsts: Int32Array  # its entry in the lexicon,
    seconds: Int32Array  # a second entry if it is two words run together,
    costs: Float64Array  # and -ln P(typed | meant), given a slip.


class Lexicon:
    def __init__(self, arrays: Arrays, lm: Ngram, letters: Ngram) -> None:
        self.vocabulary = Vocabulary.from_arrays(arrays)
        self.alphabet = Alphabet(arrays["alphabet"])
        self.ids, self.priors, self.listed = arrays["ids"], arrays["priors"], arrays["listed"]
        self.index = Index._make(arrays[f"index_{name}"] for name in Index._fields)
        self.channel = Channel._make(arrays[f"channel_{name}"] for name in Channel._fields)
        self.neighbours = Candidates(arrays["neighbours_words"], arrays["neighbours_costs"])
        self._letters = letters
        self._unigrams = lm.plain_trie.log_probs
        own = LN10 * self._unigrams[FIRST_WORD : len(lm.vocabulary)]
        rare = min(own.min(initial=0) + 0.3, _RARE_PRIOR)
        # In a plain list of words, all are equally rare and none is suspect.
        self._rare = rare if np.exp(own[own < rare]).sum() < 0.25 else -np.inf
        self._unknown = LN10 * float(lm.plain_trie.log_probs[UNK])
        self._novelty = self._unknown + unknown_word_bonus(lm) - _NOVELTY_COST

    def surcharges(self, entries: Int32Array) -> Float64Array:
        """What turns the language model's ln P of each entry's id into that of the entry."""
        own = self.priors[entries] - _RARITY_COST * (self.priors[entries] < self._rare)
        return np.asarray(own - LN10 * self._unigrams[self.ids[entries]])

    def find_suggestible(self, tokens: Tokens) -> Int32Array:
        entries = self.vocabulary.find(tokens)
        return np.where(entries < len(self.index.priors), entries, UNKNOWN)

    def read(self, words: pa.Array, split_cost: float) -> Readings:
        """`words` are folded and distinct."""
        entries = self.vocabulary.find(Tokens.whole(words))
        known = entries != UNKNOWN
        common = known & (entries < len(self.neighbours.words))
        priors = np.where(known, self.priors[entries], self._unknown)
        correctable = are_words(words)
        rest = np.flatnonzero(correctable & ~common)
        spelt = self.alphabet.spell(words.take(rest))
        # A word in a script that the corpus never has is not a slip for any of its words.
        correctable[rest] = np.minimum.reduceat(spelt.codes != OTHER, spelt.offsets[:-1])
        correctable &= ~(known & self.listed[entries])
        priors[rest] = np.where(known[rest], priors[rest], self._novel(words.take(rest), spelt))

        floors = np.maximum(priors - _REACH, _LEAST_SCORE)
        found = find_candidates(self.index, self.channel, spelt, floors[rest], _CANDIDATES)
        stored = Candidates._make(array[entries[common]] for array in self.neighbours)
        options = [
            _listed(rest, found),
            _listed(np.flatnonzero(common), stored),
            self._splits(words, np.flatnonzero(correctable), floors, split_cost),
        ]
        owners, firsts, seconds, costs = map(np.concatenate, zip(*options, strict=True))
        order = np.argsort(owners, kind="stable")
        ids = np.where(known, self.ids[entries], UNK)
        scores = np.where(known, self.surcharges(entries), priors - self._unknown)
        return Readings(
            ids,
            scores,
            known & ((priors >= self._rare) | (ids == UNK)),
            correctable,
            owners[order],
            firsts[order],
            seconds[order],
            costs[order],
        )

    def _novel(self, words: pa.Array, spelt: Spelt) -> Float64Array:
        """ln P of unknown words: by their letters, or as the possessive of a known word."""
        ids = spelt.codes.astype(np.int32) + FIRST_WORD
        ids[spelt.offsets[:-1]], ids[spelt.offsets[1:] - 1] = BOS, EOS
        log10_probs = np.where(ids == BOS, 0.0, self._letters.score_ids(ids, spelt.offsets)[0])
        by_letters = _LETTER_WEIGHT * LN10 * np.add.reduceat(log10_probs, spelt.offsets[:-1])
        stems = self.vocabulary.find(Tokens.whole(pc.replace_substring_regex(words, "'s$", "")))
        by_stem = np.where(stems == UNKNOWN, -np.inf, self.priors[stems] - _POSSESSIVE_COST)
        return np.maximum(self._novelty + by_letters, by_stem)

    def _splits(
        self, words: pa.Array, chosen: Array, floors: Float64Array, cost: float
    ) -> tuple[Array, ...]:
        """Each way to read one of the chosen words as two."""
        data, offsets = string_bytes(words.take(chosen))
        owners, cuts = owners_of(offsets), np.arange(len(data))

        def entries(starts: Array, stops: Array) -> Int32Array:
            return self.find_suggestible(stretches(data, starts, stops))

        firsts = entries(offsets[owners], cuts)
        owners, cuts, firsts = (own[firsts != UNKNOWN] for own in (owners, cuts, firsts))
        seconds = entries(cuts, offsets[owners + 1])
        scores = self.priors[firsts] + self.priors[seconds] - cost
        kept = (seconds != UNKNOWN) & (scores > floors[chosen[owners]])
        return chosen[owners[kept]], firsts[kept], seconds[kept], np.full(kept.sum(), cost)


def _listed(owners: Array, found: Candidates) -> tuple[Array, ...]:
    rows, ranks = np.nonzero(found.words != NO_WORD)
    return (
        owners[rows],
        found.words[rows, ranks],
        np.full(len(rows), NO_WORD),
        found.costs[rows, ranks],
    )
