"""What a segmenter learns from spaced text, or from a list of words."""

from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from gramline.core.errors import InputError
from gramline.models.common.search.priors import unigram_model
from gramline.models.common.trace import Trace
from gramline.models.contract import State
from gramline.models.dataset import Dataset, no_usable_rows
from gramline.models.ngram.model import Ngram
from gramline.models.ngram.params import NgramParams
from gramline.models.segmenter.corpus import Corpus, Gold
from gramline.models.segmenter.cutter import Cutter
from gramline.models.segmenter.params import SegmenterParams
from gramline.models.segmenter.spans import LONGEST_WORD
from gramline.models.segmenter.tagger import Tagger, blank_tagger, train_tagger
from gramline.models.segmenter.units import strings_from_symbols, units_of
from gramline.models.text.tokens import Tokens
from gramline.models.text.vocabulary import Vocabulary
from gramline.models.text.wordlist import WordList, is_word_list, parse_word_list, read_word_list

_WORD_WEIGHT = 0.22  # Of the word model beside the character model, as chosen on held-out text.
_LONGEST_MEAN_WORD = 8  # In units. Spaced Chinese has less than 2, and Thai about 4.
_MOST_WORDS_A_LIST_LINE = 1.05  # On average, since a few entries hold a space.


class Learned(NamedTuple):
    tagger: Tagger
    lm: Ngram  # Its words are written in symbols.
    weight: float
    state: State  # With the words as they were written, and their `counts`.


def fit(data: Dataset, params: SegmenterParams, base: State | None) -> State:
    """`base` is the state of a used segmenter, which only gets another dictionary."""
    entries = read_word_list(data, params.dictionary)
    if base:
        learned = _from_segmenter(base)
        if data.columns:
            learned.state.notes.append("A segmenter is used, so the input was not learned from.")
    elif not data.columns:
        learned, entries = _from_list(entries)
    elif params.source == "list" or (params.source == "auto" and _looks_like_list(data)):
        learned, special = _from_list(parse_word_list(data, "The input"))
        entries = special.plus(entries)
    else:
        learned = _from_text(data, params)
    tagger, lm, weight, state = learned
    state.arrays |= Cutter.build(tagger, lm, weight, entries).to_arrays()
    state.parts["lm"], state.meta["weight"] = lm, weight
    return state


def _from_segmenter(base: State) -> Learned:
    cutter = Cutter.from_state(base)
    arrays = Vocabulary.from_arrays(base.arrays).to_arrays() | {"counts": base.arrays["counts"]}
    return Learned(cutter.tagger(), cutter.lm, cutter.weight, State(arrays))


def _looks_like_list(data: Dataset) -> bool:
    """Whether each line is one word, with a count or without, and so shows no cut to learn from."""
    for texts in data.column("text"):
        words, lines, _ = Gold.of(texts)
        if len(words):
            one_a_line = len(words) <= _MOST_WORDS_A_LIST_LINE * np.count_nonzero(np.diff(lines))
            short = pc.utf8_length(words).to_numpy().mean() <= _LONGEST_MEAN_WORD
            return bool(one_a_line and short) or is_word_list(data)
    return False


def _from_text(data: Dataset, params: SegmenterParams) -> Learned:
    corpus = Corpus(data)
    if not corpus.units:
        raise no_usable_rows()
    if (mean := corpus.units / corpus.counts.sum()) > _LONGEST_MEAN_WORD:
        raise InputError(
            f"The input's words have {mean:.0f} characters on average, so it does not look cut "
            "into words. Train on text with a space between words, or on lines of `word count`."
        )
    lm_params = NgramParams(order=params.order, tokenizer="whitespace")
    lm = Ngram.train(corpus.symbol_lines(), lm_params, {})
    trace = Trace("Training the segmenter")
    tagger = train_tagger(corpus.shards, params.epochs, params.seed, trace)
    state = State(corpus.vocabulary.to_arrays() | {"counts": corpus.counts}, trace=trace.iterations)
    return Learned(tagger, lm, _WORD_WEIGHT, state)


def _from_list(entries: WordList) -> tuple[Learned, WordList]:
    """Also gives the entries that the word model cannot stand for, as a dictionary."""
    words, counts = entries
    counted = ~np.isnan(counts)
    units = units_of(words)
    regular = ~np.asarray(pc.match_substring_regex(words, r"[\s\pZ]"))
    regular &= np.diff(units.rows) - 1 <= LONGEST_WORD
    # Where other lines have counts, a line without one asks for its word to be kept whole.
    is_special = ~regular | (counts == 0) | (~counted & counted.any())
    special = WordList(words.filter(is_special), np.where(counts == 0, 0, np.nan)[is_special])

    forms = pc.utf8_rtrim(strings_from_symbols(units.symbols, units.rows), "\0")
    lm = unigram_model(forms.filter(regular), counts[regular])
    vocabulary = Vocabulary()
    totals = np.bincount(vocabulary.add(Tokens.whole(words)), np.nan_to_num(counts, nan=1.0))
    state = State(vocabulary.to_arrays() | {"counts": totals})
    state.notes.append("The words came from a list. Spaced text gives a more accurate segmenter.")
    return Learned(blank_tagger(), lm, 1.0, state), special
