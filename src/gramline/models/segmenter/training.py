"""What a segmenter learns from spaced text, or from a list of words."""

from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from gramline.core.errors import InputError
from gramline.core.memory import release_freed
from gramline.models.common.search.priors import unigram_model
from gramline.models.common.trace import Trace
from gramline.models.contract import State
from gramline.models.dataset import Dataset, no_usable_rows
from gramline.models.ngram.model import Ngram, NgramParams
from gramline.models.segmenter.corpus import Corpus, Gold
from gramline.models.segmenter.spans import LONGEST_WORD
from gramline.models.segmenter.tagger import Tagger, blank_tagger, train_tagger
from gramline.models.segmenter.units import spelt, units_of
from gramline.models.text.tokens import Tokens
from gramline.models.text.vocabulary import Vocabulary
from gramline.models.text.wordlist import WordList, is_word_list

WORD_WEIGHT = 0.22  # Of the word model beside the character model, as chosen on held-out text.
_LONGEST_MEAN_WORD = 8  # In units. Spaced Chinese has less than 2, and Thai about 4.


class Learned(NamedTuple):
    tagger: Tagger
    lm: Ngram  # Its words are written in symbols.
    weight: float
    state: State  # With the words as they were written, and their `counts`.


def looks_listed(data: Dataset) -> bool:
    """Whether the lines are words, with counts or without. Lone words show no cut to learn from."""
    for texts in data.column("text"):
        words, lines, _ = Gold.of(texts)
        if len(words):
            lone = len(words) <= 1.05 * np.count_nonzero(np.diff(lines))
            short = pc.utf8_length(words).to_numpy().mean() <= _LONGEST_MEAN_WORD
            return bool(lone and short) or is_word_list(data)
    return False


def from_text(data: Dataset, order: int, epochs: int, seed: int) -> Learned:
    corpus = Corpus(data)
    if not corpus.units:
        raise no_usable_rows()
    if (mean := corpus.units / corpus.counts.sum()) > _LONGEST_MEAN_WORD:
        raise InputError(
            f"The input's words have {mean:.0f} characters on average, so it does not look cut "
            "into words. Train on text with a space between words, or on lines of `word count`."
        )
    release_freed()
    lm = Ngram.train(corpus.spelt_lines(), NgramParams(order=order, tokenizer="whitespace"), {})
    release_freed()
    trace = Trace("Training the segmenter")
    tagger = train_tagger(corpus.shards, epochs, seed, trace)
    release_freed()
    state = State(corpus.vocabulary.to_arrays() | {"counts": corpus.counts}, trace=trace.iterations)
    return Learned(tagger, lm, WORD_WEIGHT, state)


def from_list(entries: WordList) -> tuple[Learned, WordList]:
    """Also gives the entries that the word model cannot stand for, as a dictionary."""
    words, counts = entries
    counted = ~np.isnan(counts)
    units = units_of(words)
    regular = ~np.asarray(pc.match_substring_regex(words, r"[\s\pZ]"))
    regular &= np.diff(units.rows) - 1 <= LONGEST_WORD
    # Where other lines have counts, a line without one asks for its word to be kept whole.
    apart = ~regular | (counts == 0) | (~counted & counted.any())
    special = WordList(words.filter(apart), np.where(counts == 0, 0, np.nan)[apart])

    forms = pc.utf8_rtrim(spelt(units.symbols, units.rows), "\0")
    lm = unigram_model(forms.filter(regular), counts[regular])
    vocabulary = Vocabulary()
    totals = np.bincount(vocabulary.add(Tokens.whole(words)), np.nan_to_num(counts, nan=1.0))
    state = State(vocabulary.to_arrays() | {"counts": totals})
    state.notes.append("The words came from a list. Spaced text gives a more accurate segmenter.")
    return Learned(blank_tagger(), lm, 1.0, state), special
