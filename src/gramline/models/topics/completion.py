"""Document completion: the tokens at even positions give a mixture, which predicts the others."""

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
    Int64Array,
    lists_from,
    owners_of,
)
from gramline.models.text.lexicon import Lexicon
from gramline.models.text.tokens import Tokens, split
from gramline.models.text.vocabulary import Vocabulary

_NATS_PER_BYTE = np.log(257)  # Any byte, or the end of the word.
_ANY_KNOWN, _ANY_NEW = -2, -1  # The last two of the remainder's probabilities.


class WordIds(NamedTuple):
    """Each row's word ids, in their order."""

    ids: Int32Array
    offsets: Int64Array

    def where(self, kept: BoolArray) -> "WordIds":
        places = np.flatnonzero(kept)
        return WordIds(self.ids[places], np.searchsorted(places, self.offsets))

    def sums(self, values: Array) -> Array:
        return np.bincount(owners_of(self.offsets), values, len(self.offsets) - 1)


def odd_positions(offsets: Int64Array) -> BoolArray:
    positions = np.arange(offsets[-1]) - np.repeat(offsets[:-1], np.diff(offsets))
    return np.asarray(positions & 1, np.bool_)


def text_halves(texts: pa.Array) -> tuple[pa.Array, pa.Array, Int64Array]:
    """Each text's even and odd stretches between spaces, and how many of them are odd.

    These halves do not depend on a tokenizer, so models with different ones can be compared.
    """
    pieces = split(texts, "whitespace")
    strings, odd = pieces.strings(), odd_positions(pieces.row_offsets)
    halves = []
    for places in (np.flatnonzero(~odd), np.flatnonzero(odd)):
        offsets = np.searchsorted(places, pieces.row_offsets)
        halves.append(pc.binary_join(lists_from(strings.take(places), offsets), " "))
    return halves[0], halves[1], np.diff(offsets)


class Remainder:
    """A unigram model of the tokens that a topic model leaves out, so that they too are scored.

    Leaving a word out then gains nothing: it is predicted by its frequency, without the topics.
    """

    def __init__(self, arrays: Arrays) -> None:
        self._vocabulary = Vocabulary.from_arrays(arrays, "remainder")
        self._log_probs = arrays["remainder_log_chances"]

    @staticmethod
    def fit(corpus: Lexicon, known: Vocabulary) -> Arrays:
        """The chance of each word left out, then that of any known word, then that of a new one."""
        left_out = corpus.commonest(None, known.find(Tokens.whole(corpus.vocabulary.words)) < 0)
        counted = corpus.counts.sum()
        new = 1 + np.count_nonzero(corpus.counts == 1) + corpus.tokens - counted  # Good-Turing.
        counts = np.append(left_out.counts, [1 + counted - left_out.counts.sum(), new])
        arrays = {"remainder_log_chances": np.log(counts / counts.sum())}
        return left_out.vocabulary.to_arrays("remainder") | arrays

    def log_probs(self, tokens: Tokens, known: BoolArray) -> Float64Array:
        """A known word gets the share of all known words. A new one also pays for its spelling."""
        ids = np.where(known, _ANY_KNOWN, self._vocabulary.find(tokens))
        spelling = _NATS_PER_BYTE * (tokens.spans[:, 1] - tokens.spans[:, 0] + 1)
        return np.asarray(self._log_probs[ids] - (ids == _ANY_NEW) * spelling)
