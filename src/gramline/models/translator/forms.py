"""Which of the training text's forms a word stands for, when its case or its quotes differ."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import BoolArray, Float64Array, Int32Array, owners_of
from gramline.models.common.parallel_text import Text
from gramline.models.text.patterns import has
from gramline.models.text.tokens import Tokens
from gramline.models.text.vocabulary import UNKNOWN, Vocabulary
from gramline.models.translator.quotes import DOUBLE_QUOTES
from gramline.models.translator.surface import sentence_starts

_SINGLE_QUOTES = "['‘’‚‛ʼ]"
_RARE_QUOTES = 10  # A form with quotes gives way to one that is this many times commoner.
# Evidence for a sentence in Title Case, in nats: what it takes, the most that one capital gives,
# and what a word in lower case takes away. Titles leave words of up to three letters small.
_TITLE_EVIDENCE, _MOST_EVIDENCE, _SHORT_WORD_COST, _LONG_WORD_COST = 2.5, 4.0, 1.0, 3.0


class Forms:
    """`text` is one side's training tokens, and `usual` each word's form to start a sentence."""

    def __init__(self, vocabulary: Vocabulary, text: Int32Array, usual: Int32Array) -> None:
        self._vocabulary, self._usual, self._plain = vocabulary, usual, Vocabulary()
        self._counts = np.bincount(text, minlength=len(vocabulary) + 1)  # Last, UNKNOWN has 0.
        plain_ids = self._plain.add(_plain_forms(vocabulary.words))
        order = np.lexsort((-self._counts[:-1], plain_ids))
        _, firsts = np.unique(plain_ids[order], return_index=True)
        self._commonest = np.append(order[firsts], UNKNOWN).astype(np.int32)

    def ids(self, sentences: Text, is_raw: bool) -> Int32Array:
        """Each token's id, or UNKNOWN. In text that is not raw, a word is only ever itself."""
        words, ids, offsets = sentences
        exact = self._vocabulary.find(Tokens.whole(words))
        if not is_raw:
            return exact[ids]
        commonest = self._commonest[self._plain.find(_plain_forms(words))]
        rarity = np.log((self._counts[commonest] + 1) / (self._counts[exact] + 1))
        has_quotes = has(words, f"{_SINGLE_QUOTES}|{DOUBLE_QUOTES}")
        gives_way = (exact == UNKNOWN) | has_quotes & (rarity > np.log(_RARE_QUOTES))
        starts = sentence_starts(words, ids, offsets)
        in_title = _are_titles(sentences, starts, rarity)[owners_of(offsets)]
        found = np.where(gives_way[ids] | in_title & (rarity > 0)[ids], commonest[ids], exact[ids])
        return np.where(starts & (found != UNKNOWN), self._usual[found], found)


def _are_titles(sentences: Text, starts: BoolArray, rarity: Float64Array) -> BoolArray:
    """The sentences in Title Case or in capitals, whose capitals do not tell names from words."""
    words, ids, offsets = sentences
    evidence = np.where(has(words, r"^[\p{Lu}]"), np.minimum(rarity, _MOST_EVIDENCE), 0)
    costs = np.where(np.asarray(pc.utf8_length(words)) > 3, _LONG_WORD_COST, _SHORT_WORD_COST)
    evidence -= has(words, r"^[\p{Ll}]") * costs
    totals = np.bincount(owners_of(offsets), evidence[ids] * ~starts, len(offsets) - 1)
    return np.asarray(totals > _TITLE_EVIDENCE)


def _plain_forms(words: pa.Array) -> Tokens:
    """Words in lower case and with straight quotes."""
    words = pc.replace_substring_regex(pc.utf8_lower(words), _SINGLE_QUOTES, "'")
    return Tokens.whole(pc.replace_substring_regex(words, DOUBLE_QUOTES, '"'))
