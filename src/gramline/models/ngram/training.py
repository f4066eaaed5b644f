"""From counts to a model's trie: lay out, prune, estimate."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import BoolArray, Int64Array
from gramline.core.errors import InputError
from gramline.core.limits import parse_size
from gramline.core.spill import Spill
from gramline.models.counting import CountRun
from gramline.models.counting.corpus import check_vocabulary
from gramline.models.dataset import no_usable_rows
from gramline.models.ngram import compact, pruning
from gramline.models.ngram.estimation import ALL_KEPT, Fit, Unigrams, estimate
from gramline.models.ngram.layout import add_up, lay_out
from gramline.models.ngram.params import NgramParams
from gramline.models.text.sentences import FIRST_WORD

HEADER_BYTES = 8192  # Room for model.json and the arrays' own headers.


def fit_counts(
    run: CountRun, params: NgramParams, listed: pa.Array | None = None, other_bytes: int = 0
) -> tuple[Fit, pa.Array]:
    """The estimated trie and its words. `other_bytes` of `max_size` go to the tokeniser."""
    if not run.occurrences.any():
        raise no_usable_rows()
    check_vocabulary(len(run.words))
    space, unigrams = Spill(), Unigrams(params.interpolate_unigrams, params.vocabulary_padding)
    counted = lay_out(run, space)
    if not params.prunes():
        return estimate(counted, ALL_KEPT, unigrams, space), run.words
    add_up(counted, [counted.level(n) for n in range(1, counted.order)])
    kept = pruning.by_counts(counted, params.prune or (0,), _allowed(run, params, listed), space)
    words = run.words.filter(kept[: len(run.words)])
    if len(words) == FIRST_WORD:
        raise InputError("Pruning leaves no word. Check vocabulary, and the first number of prune.")
    if params.max_size is not None:
        budget = _budget(params, words, other_bytes)

        def fits(sizes: Int64Array) -> bool:
            return compact.size_of(sizes, params.quantize) <= budget

        trial = counted._replace(log_probs=space.copy(counted.log_probs))
        full = estimate(trial, kept, unigrams, space, added_up=True)
        pruning.by_size(full, counted.log_probs, kept, fits, space)
        del trial, full
    fit = estimate(counted, kept, unigrams, space, added_up=True)
    return fit._replace(trie=pruning.subset(fit.trie, kept, space)), words


def _allowed(run: CountRun, params: NgramParams, listed: pa.Array | None) -> BoolArray:
    allowed = np.ones(len(run.words), np.bool_)
    if listed is not None:
        allowed = np.array(pc.is_in(run.words, listed))
    allowed[:FIRST_WORD] = False
    if params.max_words:
        commonest = np.argsort(-run.occurrences * allowed, kind="stable")
        allowed[commonest[params.max_words :]] = False
    return allowed


def _budget(params: NgramParams, words: pa.Array, other_bytes: int) -> int:
    """The bytes that are left for the trie."""
    vocabulary = sum(
        array.nbytes for array in compact.vocabulary_arrays(words, params.quantize).values()
    )
    fixed = HEADER_BYTES + other_bytes + vocabulary
    unigrams = np.array([len(words)] + [0] * (params.order - 1))
    least, budget = (
        fixed + compact.size_of(unigrams, params.quantize),
        parse_size(params.max_size or 0),
    )
    if budget < least:
        raise InputError(
            f'max_size is "{params.max_size}", but the {len(words):,} words alone need '
            f"{-(-least // 1024)}KB. Raise it, or set max_words or quantize."
        )
    return budget - fixed
