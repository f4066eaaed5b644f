"""The corrector's words: their place in the language model, and what each may be a slip for."""

from collections.abc import Callable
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
from gramline.models.common.fields import concatenated, selected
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
from gramline.models.corrector.edits import SPACE_EDIT, edits_of
from gramline.models.corrector.hunspell import Hunspell
from gramline.models.corrector.inflections import Affixes, Derivations
from gramline.models.corrector.letters import (
    FIRST_LETTER,
    OTHER,
    Alphabet,
    EncodedWords,
    are_words,
)
from gramline.models.corrector.slips import sounds_of
from gramline.models.corrector.words import Words
from gramline.models.ngram.model import Ngram
from gramline.models.text.sentences import BOS, EOS, FIRST_WORD, UNK
from gramline.models.text.spans import stretches
from gramline.models.text.tokens import Tokens
from gramline.models.text.vocabulary import UNKNOWN, Vocabulary

# The candidates of the commonest quarter of the words, within these bounds, are found in training.
_LEAST_STORED, _MOST_STORED = 5000, 40_000
_LETTER_ORDER = 5  # Of the n-gram model of letters.
_CANDIDATES, _NEIGHBOURS = 8, 4  # Candidates that are searched for, and that are stored.
# In nats: how far behind a known or an unknown word a candidate may be before context is seen.
_KNOWN_BEAM, _BEAM = 5.0, 7.0
_LEAST_SCORE = -36.0  # Below this, the typed word resembles nothing, and is not taken for a slip.
# A new word's ln P is its letters' ln P times this weight, less this cost. Jargon and names are
# odder than the model of letters expects, and slips are less odd. Held-out text chose both.
_LETTER_WEIGHT, _NOVELTY_COST = 0.7, 7.0
# In a large corpus, many words that occur once are slips. So a word pays this cost if its ln P is
# below the rare prior and within the margin of the least, unless such words have much of the mass.
_RARITY_COST, _RARE_PRIOR, _RARE_MARGIN, _MOST_RARE_MASS = 3.0, -11.0, 0.3, 0.25
_POSSESSIVE_COST = 5.0  # Of "'s" after a known word.
_SPLIT_COST = 4.0  # Of a space that was left out between two words.
# With only a Hunspell dictionary to go by, a word that it rejects is this much less likely still.
_REJECTED_COST = 2.0
_SHORTEST_PART = 3  # Of a compound, in bytes.
_FOREIGN_SHARE = 3e-4  # A letter outside ASCII is foreign below this share of the words' letters.
_SAVED_INDEX = [
    f"index_{name}" for name in ("codes", "offsets", "priors", "sounds", "buckets", "filed")
]
_SAVED_CHANNEL = ["channel_longer", "channel_costs"]
_SAVED_NEIGHBOURS = ["neighbours_words", "neighbours_costs"]


def build_lexicon(words: Words, alphabet: Alphabet, channel: Channel) -> tuple[Arrays, Ngram]:
    """The arrays of a `Lexicon`, and its model of how unknown words are spelt."""
    encoded, priors = alphabet.encode(words.strings[: words.indexed]), words.priors[: words.indexed]
    index = build_index(encoded, priors.astype(np.float32), sounds_of(alphabet))
    floors = priors[: np.clip(len(priors) // 4, _LEAST_STORED, _MOST_STORED)] - _KNOWN_BEAM
    neighbours = find_candidates(index, channel, encoded, floors, _NEIGHBOURS)
    real = (words.ids != UNK) | words.listed
    real_words = words.strings[: words.indexed].filter(real[: words.indexed])
    codes, offsets = alphabet.encode(real_words)
    letters, lines = codes[codes >= OTHER], offsets - 2 * np.arange(len(offsets))
    arrays = Vocabulary.of(words.strings).to_arrays()
    arrays |= {"ids": words.ids, "priors": words.priors, "listed": words.listed}
    arrays |= {"alphabet": alphabet.points} | Affixes.learn(real_words).to_arrays()
    names = _SAVED_INDEX + _SAVED_CHANNEL + _SAVED_NEIGHBOURS
    arrays.update(zip(names, (*index, *channel, *neighbours), strict=True))
    return arrays, Ngram.from_ids(letters, lines, alphabet.size, _LETTER_ORDER)


class Alternatives(NamedTuple):
    """Other readings of typed words."""

    owners: Array  # The typed word that each is for.
    firsts: Array  # Its entry in the lexicon.
    seconds: Array  # A second entry if the typed word is two joined, or else NO_WORD.
    costs: Array  # -ln P(typed | meant), given a slip.
    edits: Array  # Its sort of edit.

    @classmethod
    def of(cls, owners: Array, candidates: Candidates, edits: Array) -> "Alternatives":
        rows, ranks = np.nonzero(candidates.words != NO_WORD)
        firsts, costs = candidates.words[rows, ranks], candidates.costs[rows, ranks]
        return cls(owners[rows], firsts, np.full(len(rows), NO_WORD), costs, edits[rows, ranks])


class Readings(NamedTuple):
    """What each of some distinct typed words may be."""

    ids: Int32Array  # The typed word in the language model.
    scores: Float64Array  # What to add to the language model's ln P of that id.
    priors: Float64Array  # ln P(word), out of context.
    lengths: Array  # In letters, or 0 if it is not a word.
    known: BoolArray
    surprises: Float64Array
    suffixed: Float64Array  # See `Signs` for these four. They are for words that are not attested.
    prefixed: Float64Array
    compound: BoolArray
    foreign: BoolArray
    attested: BoolArray  # Whether it is known, and not just as one of the corpus's rarest.
    correctable: BoolArray
    alternatives: Alternatives  # In order of the words.


class Lexicon:
    def __init__(self, arrays: Arrays, lm: Ngram, letters: Ngram) -> None:
        self.vocabulary = Vocabulary.from_arrays(arrays)
        self.alphabet = Alphabet(arrays["alphabet"])
        self.ids, self.priors, self.listed = arrays["ids"], arrays["priors"], arrays["listed"]
        self.index = Index._make(arrays[name] for name in _SAVED_INDEX)
        self.channel = Channel._make(arrays[name] for name in _SAVED_CHANNEL)
        self.neighbours = Candidates._make(arrays[name] for name in _SAVED_NEIGHBOURS)
        self._letters, self._affixes = letters, Affixes.from_arrays(arrays)
        self._hunspell = Hunspell.from_arrays(arrays)
        shares = np.bincount(self.index.codes, minlength=self.alphabet.size) / len(self.index.codes)
        self._foreign = shares < _FOREIGN_SHARE
        self._foreign[FIRST_LETTER:] &= self.alphabet.points >= 0x80
        self._foreign[:FIRST_LETTER] = False
        self._unigrams = lm.plain_trie.log_probs
        priors = LN10 * self._unigrams[FIRST_WORD : len(lm.vocabulary)]
        rare = min(priors.min(initial=0) + _RARE_MARGIN, _RARE_PRIOR)
        # In a plain list of words, all are equally rare and none is suspect.
        self._rare = rare if np.exp(priors[priors < rare]).sum() < _MOST_RARE_MASS else -np.inf
        self._unknown = LN10 * float(lm.plain_trie.log_probs[UNK])
        self._novelty = self._unknown + unknown_word_bonus(lm) - _NOVELTY_COST
        if self._hunspell and len(lm.plain_trie.log_probs) == len(lm.vocabulary):
            self._novelty -= _REJECTED_COST

    def surcharges(self, entries: Int32Array) -> Float64Array:
        """What turns the language model's ln P of each entry's id into that of the entry."""
        priors = self.priors[entries] - _RARITY_COST * (self.priors[entries] < self._rare)
        return np.asarray(priors - LN10 * self._unigrams[self.ids[entries]])

    def are_attested(self, entries: Array) -> BoolArray:
        """Whether the corpus has them, and not just among its rarest words, or the dictionary."""
        in_corpus = (self.ids[entries] != UNK) & (self.priors[entries] >= self._rare)
        return np.asarray(in_corpus | self.listed[entries])

    def find_suggestible(self, tokens: Tokens) -> Int32Array:
        entries = self.vocabulary.find(tokens)
        return np.where(entries < len(self.index.priors), entries, UNKNOWN)

    def read(self, words: pa.Array) -> Readings:
        """`words` are folded and distinct."""
        entries = self.vocabulary.find(Tokens.whole(words))
        known = entries != UNKNOWN
        common = known & (entries < len(self.neighbours.words))
        priors = np.where(known, self.priors[entries], self._unknown)
        correctable = are_words(words)
        lengths = pc.utf8_length(words).to_numpy() * correctable
        if self._hunspell:
            unlisted = np.flatnonzero(correctable & ~(known & self.listed[entries]))
            correctable[unlisted] = ~self._hunspell.accepts(words.take(unlisted))
        uncommon = np.flatnonzero(correctable & ~common)
        encoded = self.alphabet.encode(words.take(uncommon))
        # A word in a script that the corpus never has is not a slip for any of its words.
        correctable[uncommon] = np.minimum.reduceat(encoded.codes != OTHER, encoded.offsets[:-1])
        foreign = np.zeros(len(words), np.bool_)
        foreign[uncommon] = np.maximum.reduceat(self._foreign[encoded.codes], encoded.offsets[:-1])
        correctable &= ~(known & self.listed[entries])
        surprises = np.zeros(len(words))
        novel_priors, surprises[uncommon] = self._novel_priors(words.take(uncommon), encoded)
        priors[uncommon] = np.where(known[uncommon], priors[uncommon], novel_priors)

        floors = np.maximum(priors - _BEAM, _LEAST_SCORE)
        splits, compound = self._splits(words, np.flatnonzero(correctable), floors)
        searched = self._searched(uncommon, encoded, floors)
        stored = self._stored(np.flatnonzero(common), words, entries)
        alternatives = concatenated([searched, stored, splits])
        attested = known & self.are_attested(entries)
        doubtful = np.flatnonzero(correctable & ~attested)
        suffixed, prefixed = np.zeros((2, len(words)))
        if len(doubtful):
            doubtful_words = words.take(doubtful)
            suffixed[doubtful] = self._strengths(doubtful_words, self._affixes.by_suffix)
            prefixed[doubtful] = self._strengths(doubtful_words, self._affixes.by_prefix)
        return Readings(
            ids=np.where(known, self.ids[entries], UNK),
            scores=np.where(known, self.surcharges(entries), priors - self._unknown),
            priors=priors,
            lengths=lengths,
            known=known,
            surprises=surprises * ~known,
            suffixed=suffixed,
            prefixed=prefixed,
            compound=compound & ~attested,
            foreign=foreign,
            attested=attested,
            correctable=correctable,
            alternatives=selected(alternatives, np.argsort(alternatives.owners, kind="stable")),
        )

    def _searched(self, chosen: Array, encoded: EncodedWords, floors: Float64Array) -> Alternatives:
        """The candidates of the chosen words, which `encoded` spells, by a search of the index."""
        found = find_candidates(self.index, self.channel, encoded, floors[chosen], _CANDIDATES)
        return Alternatives.of(chosen, found, edits_of(self.index, encoded, found))

    def _stored(self, chosen: Array, words: pa.Array, entries: Int32Array) -> Alternatives:
        """The candidates that training found for the chosen words, which are common ones."""
        found = selected(self.neighbours, entries[chosen])
        encoded = self.alphabet.encode(words.take(chosen))
        return Alternatives.of(chosen, found, edits_of(self.index, encoded, found))

    def _strengths(
        self, words: pa.Array, derive: Callable[[pa.Array], Derivations]
    ) -> Float64Array:
        """For each word, the strength of its best derivation from a real stem, or 0."""
        derivations, strengths = derive(words), np.zeros(len(words))
        stems = self.vocabulary.find(Tokens.whole(derivations.stems))
        real = (stems != UNKNOWN) & ((self.ids[stems] != UNK) | self.listed[stems])
        np.maximum.at(strengths, derivations.owners[real], derivations.strengths[real])
        return strengths

    def _novel_priors(
        self, words: pa.Array, encoded: EncodedWords
    ) -> tuple[Float64Array, Float64Array]:
        """ln P of unknown words: by their letters, or as the possessive of a known word.

        Also gives -ln P of the least likely letter of each.
        """
        ids = encoded.codes.astype(np.int32) + FIRST_WORD
        ids[encoded.offsets[:-1]], ids[encoded.offsets[1:] - 1] = BOS, EOS
        log10_probs = np.where(ids == BOS, 0.0, self._letters.score_ids(ids, encoded.offsets)[0])
        by_letters = _LETTER_WEIGHT * LN10 * np.add.reduceat(log10_probs, encoded.offsets[:-1])
        stems = self.vocabulary.find(Tokens.whole(pc.replace_substring_regex(words, "'s$", "")))
        by_stem = np.where(stems == UNKNOWN, -np.inf, self.priors[stems] - _POSSESSIVE_COST)
        surprises = -LN10 * np.minimum.reduceat(log10_probs, encoded.offsets[:-1])
        return np.maximum(self._novelty + by_letters, by_stem), surprises

    def _splits(
        self, words: pa.Array, chosen: Array, floors: Float64Array
    ) -> tuple[Alternatives, BoolArray]:
        """Each way to read one of the chosen words as two, and which words look like compounds."""
        data, offsets = string_bytes(words.take(chosen))
        owners, cuts = owners_of(offsets), np.arange(len(data))

        def entries(starts: Array, stops: Array) -> Int32Array:
            return self.find_suggestible(stretches(data, starts, stops))

        firsts = entries(offsets[owners], cuts)
        owners, cuts, firsts = (array[firsts != UNKNOWN] for array in (owners, cuts, firsts))
        seconds = entries(cuts, offsets[owners + 1])
        owners, cuts, firsts, seconds = (
            array[seconds != UNKNOWN] for array in (owners, cuts, firsts, seconds)
        )
        are_long = np.minimum(cuts - offsets[owners], offsets[owners + 1] - cuts) >= _SHORTEST_PART
        are_common = np.minimum(self.priors[firsts], self.priors[seconds]) > _RARE_PRIOR
        compound = np.zeros(len(words), np.bool_)
        compound[chosen[owners[are_long & are_common]]] = True
        splits = Alternatives(
            owners=chosen[owners],
            firsts=firsts,
            seconds=seconds,
            costs=np.full(len(owners), _SPLIT_COST),
            edits=np.full(len(owners), SPACE_EDIT, np.uint8),
        )
        scores = self.priors[firsts] + self.priors[seconds] - _SPLIT_COST
        return selected(splits, scores > floors[splits.owners]), compound
