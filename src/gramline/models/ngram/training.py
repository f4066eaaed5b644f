"""From rows to an n-gram model's saved state: count, lay out, prune and estimate."""

import math

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import Array, BoolArray, Int64Array
from gramline.core.errors import InputError
from gramline.core.limits import parse_size
from gramline.core.spill import Spill
from gramline.models.contract import State, Uses
from gramline.models.counting import CountRun, merged
from gramline.models.counting.corpus import TextRun, check_vocabulary
from gramline.models.dataset import Dataset, no_usable_rows
from gramline.models.ngram import compact, pruning
from gramline.models.ngram.estimation import ALL_KEPT, Fit, estimate
from gramline.models.ngram.layout import add_up, lay_out
from gramline.models.ngram.params import NgramParams
from gramline.models.roles import Role
from gramline.models.text.sentences import BOS, EOS, FIRST_WORD, MARKS
from gramline.models.text.tokenizer import Tokenizer
from gramline.models.text.tokens import split

HEADER_BYTES = 8192  # Enough for model.json and the headers of the array files.


def train(data: Dataset, params: NgramParams, uses: Uses) -> State:
    tokenizer = Tokenizer.fit(params, uses, data.column("text"))
    listed = None
    if params.vocabulary:
        batches = data.read_file(params.vocabulary, (Role("text"),)).column("text")
        words = (split(tokenizer.normalize(texts), "whitespace").strings() for texts in batches)
        listed = pa.concat_arrays([pa.array(MARKS), *words])
    return fit_counts(merged(data.counts(tokenizer, params.order)), params, tokenizer.state, listed)


def count_ids(ids: Array, lines: Array, size: int, order: int) -> CountRun:
    """The counts of lines of ids below `size`. Id i becomes the word FIRST_WORD + i."""
    lines = np.unique(lines)
    edges = np.stack([lines[:-1], lines[1:]], axis=1).ravel() - lines[0]
    shifted = ids[lines[0] : lines[-1]].astype(np.int32) + FIRST_WORD
    framed = np.insert(shifted, edges, np.tile([BOS, EOS], len(lines) - 1))
    # Padding with zeros makes the names sort as the ids do.
    names = pc.utf8_lpad(pa.array(np.arange(size)).cast(pa.string()), len(str(size)), "0")
    words = pa.concat_arrays([pa.array(MARKS), names])
    occurrences = np.bincount(framed, minlength=len(words))
    return TextRun(words, occurrences, order, [(framed, np.arange(len(words), dtype=np.int32))])


def fit_counts(
    counts: CountRun, params: NgramParams, state: State, listed: pa.Array | None = None
) -> State:
    """Adds the model to its tokeniser's `state`. `listed` holds the only words to keep."""
    fit, words = _prune_and_estimate(counts, params, listed, _saved_bytes(state))
    state.arrays |= compact.model_arrays(fit.trie, words, params.quantize)
    state.meta["discounts"] = [list(discounts) for discounts in fit.discounts]
    if fit.defaulted:
        state.notes.append(
            "The counts give no usable discounts at order "
            f"{', '.join(map(str, fit.defaulted))}, so the default discounts 0.5, 1 and 1.5 "
            "were used. That is usual for little text, repeated lines or a small alphabet."
        )
    return state


def _prune_and_estimate(
    counts: CountRun, params: NgramParams, listed: pa.Array | None, other_bytes: int
) -> tuple[Fit, pa.Array]:
    """The estimated trie and its words. `other_bytes` of `max_size` go to the tokeniser."""
    if not counts.occurrences.any():
        raise no_usable_rows()
    check_vocabulary(len(counts.words))
    spill = Spill()
    counted = lay_out(counts, spill)
    if not params.prunes():
        return estimate(counted, ALL_KEPT, params, spill), counts.words
    add_up(counted, [counted.level(n) for n in range(1, counted.order)])
    kept = pruning.by_counts(
        counted, params.prune or (0,), _allowed_words(counts, params, listed), spill
    )
    words = counts.words.filter(kept[: len(counts.words)])
    if len(words) == FIRST_WORD:
        raise InputError("Pruning leaves no word. Check vocabulary, and the first number of prune.")
    if params.max_size is not None:
        budget = _trie_budget(params, words, other_bytes)

        def fits(sizes: Int64Array) -> bool:
            return compact.size_of(sizes, params.quantize) <= budget

        # Estimation overwrites the counts, so the estimate that ranks the n-grams takes a copy.
        trial = counted._replace(log_probs=spill.copy(counted.log_probs))
        full = estimate(trial, kept, params, spill, added_up=True)
        pruning.by_size(full, counted.log_probs, kept, fits, spill)
        del trial, full
    fit = estimate(counted, kept, params, spill, added_up=True)
    return fit._replace(trie=pruning.subset(fit.trie, kept, spill)), words


def _allowed_words(counts: CountRun, params: NgramParams, listed: pa.Array | None) -> BoolArray:
    allowed = np.ones(len(counts.words), np.bool_)
    if listed is not None:
        allowed = np.array(pc.is_in(counts.words, listed))
    allowed[:FIRST_WORD] = False
    if params.max_words:
        commonest = np.argsort(-counts.occurrences * allowed, kind="stable")
        allowed[commonest[params.max_words :]] = False
    return allowed


def _trie_budget(params: NgramParams, words: pa.Array, other_bytes: int) -> int:
    """The bytes of `max_size` that are left for the trie."""
    vocabulary = compact.vocabulary_arrays(words, params.quantize)
    fixed = HEADER_BYTES + other_bytes + sum(array.nbytes for array in vocabulary.values())
    unigrams_only = np.array([len(words)] + [0] * (params.order - 1))
    smallest = fixed + compact.size_of(unigrams_only, params.quantize)
    budget = parse_size(params.max_size or 0)
    if budget < smallest:
        raise InputError(
            f'max_size is "{params.max_size}", but the {len(words):,} words alone need '
            f"{math.ceil(smallest / 1024)}KB. Raise it, or set max_words or quantize."
        )
    return budget - fixed


def _saved_bytes(state: State) -> int:
    """About what a state's arrays and the models inside it take on disk."""
    arrays = sum(array.nbytes for array in state.arrays.values())
    return arrays + sum(_saved_bytes(inner.state) + HEADER_BYTES for inner in state.parts.values())
