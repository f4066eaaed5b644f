"""The words that a corrector knows: those of its corpus, its dictionary, and guessed forms."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import BoolArray, Float64Array, Int32Array
from gramline.core.memory import check_free
from gramline.models.common.search.lattice import LN10
from gramline.models.corrector.inflections import guess_forms
from gramline.models.corrector.letters import are_words, folded
from gramline.models.ngram.model import Ngram
from gramline.models.text.sentences import FIRST_WORD, UNK

_MOST_INDEXED = 300_000  # Rarer words are known, but never suggested.
_GUESS_COST = 1.0  # A guessed form is rarer than any word of the corpus.
# ln P of a word that only the user's dictionary has, unless all such words would pass this mass.
_LISTED_PRIOR, _MOST_LISTED_MASS = -12.0, 0.02
_BYTES_PER_WORD, _BYTES_PER_INDEXED = 300, 600  # The second is with its guessed forms.


class Words(NamedTuple):
    """Distinct folded words, correctable ones first, and commonest first among those."""

    strings: pa.Array
    ids: Int32Array  # In the language model: the likeliest form of the word, or UNK.
    priors: Float64Array  # ln P(word)
    listed: BoolArray  # In the user's dictionary.
    indexed: int  # How many, from the first, can be suggested.


def gather_words(lm: Ngram, listed: pa.Array, guess: bool) -> Words:
    """The model's words, then those of the dictionary, and then perhaps guessed forms."""
    size = len(lm.vocabulary) + len(listed)
    needed = _BYTES_PER_WORD * size + _BYTES_PER_INDEXED * min(size, _MOST_INDEXED)
    check_free(needed, f"The spellings of {size:,} distinct words", "train on less text")
    listed = folded(lm.tokenizer.normalize(listed))
    priors = LN10 * lm.plain_trie.log_probs[FIRST_WORD : len(lm.vocabulary)].astype(np.float64)
    commonest = np.argsort(-priors, kind="stable")
    known, priors = folded(lm.vocabulary.words[FIRST_WORD:]).take(commonest), priors[commonest]
    stems = pc.unique(known.filter(are_words(known)))
    forms, shares = guess_forms(stems[: _MOST_INDEXED if guess else 0])
    strings = pa.concat_arrays([known, listed, forms])
    guessed = priors.min(initial=0) + np.log(shares) - _GUESS_COST
    listed_prior = min(_LISTED_PRIOR, np.log(_MOST_LISTED_MASS / max(len(listed), 1)))
    priors = np.concatenate([priors, np.full(len(listed), listed_prior), guessed])
    ids = np.full(len(strings), UNK, np.int32)
    ids[: len(known)] = FIRST_WORD + commonest
    correctable = are_words(strings)
    _, order = np.unique(pc.dictionary_encode(strings).indices, return_index=True)
    order = order[np.lexsort((-priors[order], ~correctable[order]))]
    kept, indexed = strings.take(order), min(int(correctable[order].sum()), _MOST_INDEXED)
    return Words(kept, ids[order], priors[order], np.asarray(pc.is_in(kept, listed)), indexed)
