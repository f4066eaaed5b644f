"""What a segmenter learns from spaced text, or from a list of words."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import Float64Array
from gramline.core.errors import InputError
from gramline.models.common.search.priors import unigram_model
from gramline.models.common.trace import Trace
from gramline.models.contract import State
from gramline.models.dataset import Dataset, no_usable_rows
from gramline.models.ngram.model import Ngram
from gramline.models.ngram.params import NgramParams
from gramline.models.segmenter.corpus import Corpus, Gold
from gramline.models.segmenter.cutter import LIST_WEIGHT, Cutter, Learned
from gramline.models.segmenter.dictionary import Dictionary, forms_of, have_only_letters
from gramline.models.segmenter.params import SegmenterParams
from gramline.models.segmenter.spans import LONGEST_WORD
from gramline.models.segmenter.tagger import blank_tagger, train_tagger
from gramline.models.segmenter.units import units_of
from gramline.models.segmenter.variants import simplified_symbols
from gramline.models.text.tokens import Tokens
from gramline.models.text.vocabulary import Vocabulary
from gramline.models.text.wordlist import WordList, is_word_list, parse_word_list, read_word_list

_WORD_WEIGHT = 0.22  # Of the word model beside the character model, as chosen on held-out text.
_LONGEST_PART = 3  # Of a word, that is looked for in longer ones.
_LONGEST_MEAN_WORD = 8  # In units. Spaced Chinese has less than 2, and Thai about 4.
_MOST_WORDS_A_LIST_LINE = 1.05  # On average, since a few entries hold a space.


def fit(data: Dataset, params: SegmenterParams, base: State | None) -> State:
    """`base` is the state of a used segmenter, which only gets another dictionary."""
    entries = read_word_list(data, params.dictionary)
    state = State()  # It gets the words as they were written, and their `counts`.
    if base:
        learned = _from_segmenter(base, state)
        if data.columns:
            state.notes.append("A segmenter is used, so the input was not learned from.")
    elif not data.columns:
        learned, entries = _from_list(entries, state)
    elif params.source == "list" or (params.source == "auto" and _looks_like_list(data)):
        learned, special = _from_list(parse_word_list(data, "The input"), state)
        entries = special.plus(entries)
    else:
        learned = _from_text(data, params, state)
    # A list's own entries without counts are among its words, and must still be kept whole.
    known = learned.lm.vocabulary.words[: 0 if learned.weight == LIST_WEIGHT else None]
    dictionary = Dictionary.of(entries, known, learned.variants)
    if dictionary.is_general:
        state.notes.append(
            "The dictionary is a general word list, so it only helps to find unknown words. "
            "To keep terms whole, list them by themselves, without counts."
        )
    state.arrays |= Cutter.build(learned, dictionary).to_arrays()
    state.parts["lm"], state.meta["weight"] = learned.lm, learned.weight
    return state


def _from_segmenter(base: State, state: State) -> Learned:
    cutter = Cutter.from_state(base)
    state.arrays |= Vocabulary.from_arrays(base.arrays).to_arrays()
    state.arrays["counts"] = base.arrays["counts"]
    return Learned(cutter.tagger(), cutter.lm, cutter.weight, cutter.variants)


def _looks_like_list(data: Dataset) -> bool:
    """Whether each line is one word, with a count or without, and so shows no cut to learn from."""
    for texts in data.column("text"):
        words, lines, _ = Gold.of(texts)
        if len(words):
            one_a_line = len(words) <= _MOST_WORDS_A_LIST_LINE * np.count_nonzero(np.diff(lines))
            short = pc.utf8_length(words).to_numpy().mean() <= _LONGEST_MEAN_WORD
            return bool(one_a_line and short) or is_word_list(data)
    return False


def _from_text(data: Dataset, params: SegmenterParams, state: State) -> Learned:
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
    state.arrays |= corpus.vocabulary.to_arrays() | {"counts": corpus.counts}
    state.trace = trace.iterations
    return Learned(tagger, lm, _WORD_WEIGHT, simplified_symbols())


def _from_list(entries: WordList, state: State) -> tuple[Learned, WordList]:
    """Also gives the entries that the word model cannot stand for, as a dictionary."""
    words, counts = entries
    counted = ~np.isnan(counts)
    units = units_of(words, simplified_symbols())
    lengths = np.diff(units.rows) - 1
    # The model sees only the shape of a Latin word or a number, so such entries are matched whole.
    regular = (have_only_letters(words, units) & (lengths <= LONGEST_WORD)) | (lengths == 1)
    # Where other lines have counts, a line without one asks for its word to be kept whole.
    is_special = ~regular | (counts == 0) | (~counted & counted.any())
    special = WordList(words.filter(is_special), np.where(counts == 0, 0, np.nan)[is_special])
    forms = forms_of(units).filter(regular)
    lm = unigram_model(forms, counts[regular] if counted.any() else _guessed_counts(forms))
    vocabulary = Vocabulary()
    totals = np.bincount(vocabulary.add(Tokens.whole(words)), np.nan_to_num(counts, nan=1.0))
    state.arrays |= vocabulary.to_arrays() | {"counts": totals}
    state.notes.append("The words came from a list. Spaced text gives a more accurate segmenter.")
    return Learned(blank_tagger(), lm, LIST_WEIGHT, simplified_symbols()), special


def _guessed_counts(words: pa.Array) -> Float64Array:
    """For a list without counts: a word that starts or ends many others is a common one."""
    lengths, counts = pc.utf8_length(words).to_numpy(), np.ones(len(words))
    for length in range(1, _LONGEST_PART + 1):
        longer = words.filter(lengths > max(length, 2))
        for start, stop in ((0, length), (-length, None)):
            places = pc.index_in(pc.utf8_slice_codeunits(longer, start, stop), words).drop_null()
            counts += np.bincount(places.to_numpy(), minlength=len(words))
    return counts
