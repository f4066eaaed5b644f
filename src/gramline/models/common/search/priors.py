"""Language models as the priors of searches that also meet words that the model does not know."""

import math

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import Float64Array
from gramline.core.spill import Spill
from gramline.models.common.language.trie import Trie
from gramline.models.contract import State
from gramline.models.dataset import no_usable_rows
from gramline.models.ngram.model import Ngram, NgramParams
from gramline.models.text.sentences import FIRST_WORD, MARKS, UNK

_LEAST_SHARE = 1e-20
_BOS_SHARE, _EOS_SHARE = 1e-99, 0.05  # <s> is never predicted, and a line has about 20 words.


def unigram_model(words: pa.Array, counts: Float64Array) -> Ngram:
    """A model of a word list. A missing count is 1, and those of a repeated word add up."""
    counts = np.nan_to_num(counts, nan=1.0)
    kept = (counts > 0) & ~np.asarray(pc.is_in(words, pa.array(MARKS)))
    if not kept.any():
        raise no_usable_rows("No word has a count above 0.")
    distinct = pc.unique(words.filter(kept)).sort()
    totals = np.bincount(pc.index_in(words.filter(kept), distinct), counts[kept])
    shares = np.maximum(totals / totals.sum(), _LEAST_SHARE)
    shares = np.concatenate([[shares.min() / 2, _BOS_SHARE, _EOS_SHARE], shares])  # <unk> is first.
    trie = Trie.allocate(np.array([0, len(shares)]), Spill())
    trie.words[:] = np.arange(len(shares))
    trie.log_probs[:] = np.log10(shares / shares.sum())
    params = NgramParams(order=1, tokenizer="whitespace")
    return Ngram.of(trie, pa.concat_arrays([pa.array(MARKS), distinct]), params, State())


def unknown_word_bonus(lm: Ngram) -> float:
    return bonus_from_unigrams(lm.plain_trie.log_probs[: len(lm.vocabulary)].astype(np.float64))


def bonus_from_unigrams(log10_probs: Float64Array) -> float:
    """What to add to ln P(<unk>), which is the chance of one unseen word, for that of any.

    Unseen words are together about as likely as those seen once (Good 1953), and in most corpora
    those are the rarer half of the vocabulary.
    """
    known = log10_probs[FIRST_WORD:]
    rarer = np.partition(known, len(known) // 2)[: len(known) // 2 + 1] if len(known) else known
    return math.log1p(np.sum(10 ** (rarer - log10_probs[UNK])))
