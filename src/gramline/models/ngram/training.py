"""From rows to an n-gram model's saved state: count, lay out, prune and estimate."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import Array, BoolArray
from gramline.core.resident import trim_allocators
from gramline.core.spill import Spill
from gramline.models.common.language.trie import ZERO, Trie
from gramline.models.contract import State, Uses
from gramline.models.counting import CountRun, merged
from gramline.models.counting.corpus import TextRun, check_vocabulary
from gramline.models.dataset import Dataset, no_usable_rows
from gramline.models.ngram import compact, limits, pruning
from gramline.models.ngram.estimation import ALL_KEPT, Fit, estimate, starting_with_bos
from gramline.models.ngram.layout import add_up, lay_out
from gramline.models.ngram.params import NgramParams
from gramline.models.ngram.shrinking import Shrinker
from gramline.models.text.sentences import BOS, EOS, FIRST_WORD, MARKS, united
from gramline.models.text.tokenizer import Tokenizer

_PRUNED = "Pruning kept"
_LARGE_NGRAMS = 1 << 22


def train(data: Dataset, params: NgramParams, uses: Uses) -> State:
    tokenizer = Tokenizer.fit(params, uses, data.column("text"))
    listed = limits.listed_words(data, params.vocabulary, tokenizer)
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
    fit, words = _prune_and_estimate(counts, params, listed, state)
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
    counts: CountRun, params: NgramParams, listed: pa.Array | None, state: State
) -> tuple[Fit, pa.Array]:
    """The estimated trie and its words. `state` is the tokeniser's, which counts for `max_size`."""
    if not counts.occurrences.any():
        raise no_usable_rows()
    check_vocabulary(len(counts.words))
    spill, words = Spill(), counts.words
    counted = lay_out(counts, spill)
    if len(counted.words) > _LARGE_NGRAMS:
        trim_allocators()  # Laying out freed many small blocks, which large arrays cannot reuse.
    if not params.prunes():
        return estimate(counted, ALL_KEPT, params, spill), words
    add_up(counted, [counted.level(n) for n in range(1, counted.order)])
    if not params.sentence_marks:
        counted = _without_ends(counted, spill)
    if listed is not None:
        words, (renamed, _) = united([words, listed])
        if len(words) > len(renamed):
            counted = pruning.widened(counted, renamed, len(words), spill)
    kept = _kept_by_counts(counted, words, params, listed, spill)
    words = words.filter(kept[: len(words)])
    if fits := limits.size_check(params, words, state):
        # Estimation overwrites the counts, so the estimate that ranks the n-grams takes a copy.
        trial = counted._replace(log_probs=spill.copy(counted.log_probs))
        full = estimate(trial, kept, params, spill, added_up=True)
        pruning.by_size(full, counted.log_probs, kept, fits, spill)
        del trial, full
    fit = estimate(counted, kept, params, spill, added_up=True)
    return fit._replace(trie=pruning.subset(fit.trie, kept, spill)), words


def _without_ends(counted: Trie, spill: Spill) -> Trie:
    """The counts without the n-grams that end a line."""
    kept = spill.zeros(len(counted.words), np.bool_)
    np.not_equal(counted.words, EOS, out=kept)
    kept[EOS], counted.log_probs[EOS] = True, 0  # It keeps its id.
    return pruning.subset(counted, kept, spill)


def _kept_by_counts(
    counted: Trie, words: pa.Array, params: NgramParams, listed: pa.Array | None, spill: Spill
) -> BoolArray:
    thresholds, occurrences = params.prune or (0,), counted.log_probs[: len(words)].astype(np.int64)
    allowed = limits.allowed_words(words, occurrences, listed, params.max_words)
    if listed is None:  # A listed word stays, however rare.
        allowed &= occurrences > thresholds[0]
    if not allowed.any():
        raise limits.no_words_left()
    kept = pruning.by_words(counted, allowed, spill)
    pruning.by_counts(counted, thresholds, kept)
    if not params.sentence_marks:
        # These are dropped and not uncounted, so the start of a line is still one of the distinct
        # contexts that a word was seen in.
        for nodes in starting_with_bos(counted)[1:]:
            kept[nodes.start : nodes.stop] = False
    return kept


def shrink(
    trie: Trie, words: pa.Array, params: NgramParams, listed: pa.Array | None, state: State
) -> tuple[Trie, pa.Array]:
    """A finished model, cut down to the limits in `params`."""
    if listed is not None:
        trie, words = _with_words(trie, words, listed)
    shrinker = Shrinker(trie)
    allowed = limits.allowed_words(words, shrinker.word_shares, listed, params.max_words)
    allowed[:FIRST_WORD] = True
    words = words.filter(allowed)
    small = shrinker.shrunk(allowed, limits.size_check(params, words, state))
    state.notes = [note for note in state.notes if not note.startswith(_PRUNED)]
    state.notes.append(f"{_PRUNED} {len(small.words):,} of {len(trie.words):,} n-grams.")
    return small, words


def _with_words(trie: Trie, words: pa.Array, listed: pa.Array) -> tuple[Trie, pa.Array]:
    """Each listed word that the model lacks becomes as likely as its rarest word."""
    every, (renamed, _) = united([words, listed])
    if len(every) == len(words):
        return trie, words
    known = trie.log_probs[FIRST_WORD : len(words)]
    trie = pruning.widened(trie, renamed, len(every), Spill())
    new = np.delete(np.arange(len(every)), renamed)
    rarest = known.min(initial=0, where=known > ZERO)
    trie.log_probs[new] = rarest
    trie.log_probs[: len(every)] -= np.log10(1 + len(new) * 10.0**rarest)
    trie.log_probs[BOS] = 0
    return trie.frozen(), every
