"""What a language model expects of a speech model's labels."""

from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import BoolArray, Float64Array, frozen
from gramline.core.errors import InputError
from gramline.core.progress import say
from gramline.models.common.language.model import LanguageModel
from gramline.models.common.search.lattice import LN10
from gramline.models.common.search.priors import bonus_from_unigrams, unigram_model
from gramline.models.common.spelling import EDGE, Spelling
from gramline.models.decoding.labels import Labels, escaped
from gramline.models.decoding.lexicon import Lexicon
from gramline.models.decoding.options import DecodeOptions
from gramline.models.decoding.search import LEAST_LOG10_PROB, Scoring
from gramline.models.ngram.automaton import Automaton
from gramline.models.ngram.model import Ngram
from gramline.models.text.sentences import FIRST_WORD, UNK

_LOG10_PER_BYTE = -1.0  # A guess for an open word, under a model that has no list of words.
_LEAST_SPELLABLE_SHARE = 0.5  # Of the model's probability. Less is worth a note.


class Prior:
    """The model's words as the labels would spell them, and the scores of all other words."""

    def __init__(
        self, model: LanguageModel[Any], labels: Labels, hot_words: tuple[str, ...]
    ) -> None:
        self.model, self._labels = model, labels
        if not (labels.can_write_spaces or labels.is_unspaced):
            say(
                "Note: no label is a space, so words will run together. Write the label that "
                'stands between words as "|".'
            )
        # Where words are not spaced, as in Chinese, characters serve as words.
        is_unspaced = labels.is_unspaced and model.params.tokenizer == "char"
        self.reads_text = not (model.tokenizer.gives_words or is_unspaced)
        self.alphabet = labels.alphabet(self.spelt, loose=not self.reads_text)
        self.has_automaton = model.has_automaton and not self.reads_text
        self.automaton = (
            model.automaton
            if isinstance(model, Ngram) and self.has_automaton
            else _unused_automaton()
        )

        ids = np.arange(len(model.vocabulary), dtype=np.int32)
        unigrams = model.score_pairs(np.zeros((len(ids), 0), np.int32), ids).clip(LEAST_LOG10_PROB)
        words, known = model.vocabulary.words[FIRST_WORD:].cast(pa.string()), unigrams[FIRST_WORD:]
        self._unknown, self._unknown_bonus = unigrams[UNK], bonus_from_unigrams(unigrams) / LN10
        self._rare = float(np.median(known)) if len(known) else self._unknown
        # A word in one of KenLM's files may be any bytes. Only valid UTF-8 matches this pattern.
        words = pc.if_else(pc.match_substring_regex(words, "(?s)^.*$"), words, "")
        self._is_upper_case = _share(pc.utf8_is_upper(words), known) > 0.5
        words, ids = self.spelt(words), ids[FIRST_WORD:]
        if self.reads_text:
            words, ids, known, self._rare = words[:0], ids[:0], known[:0], LEAST_LOG10_PROB
            self._spelling = frozen(np.full((EDGE + 1, EDGE + 1), _LOG10_PER_BYTE, np.float32))
        else:
            usable = self._is_spellable(words)
            if (share := _share(usable, known)) < _LEAST_SPELLABLE_SHARE:
                say(
                    f"Note: the labels can spell only {share:.0%} of what the language model "
                    "expects. Train it on text that is written as the transcripts should be."
                )
            words, ids, known = words.filter(usable), ids[usable], known[usable]
            self._spelling = Spelling(words).table

        hot = self._checked_hot_words(hot_words)
        added = hot.filter(pc.invert(pc.is_in(hot, words))) if len(hot) else hot
        words = pa.concat_arrays([words, added])
        self.lexicon = Lexicon.of(
            words,
            np.append(ids, np.full(len(added), UNK, np.int32)),
            np.append(known, np.full(len(added), self._rare)),
            np.asarray(pc.is_in(words, hot)),
        )

    def spelt(self, texts: pa.Array) -> pa.Array:
        """The form in which labels and words are compared."""
        texts = self.model.tokenizer.normalize(texts)
        return pc.utf8_lower(texts) if self._labels.is_caseless else texts

    def cased(self, texts: pa.Array) -> pa.Array:
        """What labels wrote, in the case that a model of characters or pieces mostly has."""
        if not self._labels.is_caseless:
            return texts
        return pc.utf8_upper(texts) if self._is_upper_case else pc.utf8_lower(texts)

    def scoring(self, options: DecodeOptions) -> Scoring:
        scale = options.lm_weight * LN10
        unknown_bonus = scale * self._unknown_bonus - options.unknown_penalty
        unknown_estimate = 0.0 if self.reads_text else scale * self._unknown + unknown_bonus
        return Scoring(
            scale=scale,
            end_scale=scale if self.model.ends_sentences else 0.0,
            word_bonus=float(options.word_bonus),
            hot_word_bonus=float(options.hot_word_bonus),
            unknown_estimate=float(unknown_estimate),
            unknown_bonus=float(unknown_bonus),
            rare_word=0.0 if self.reads_text else float(self._rare - self._unknown),
            most_gain=float(np.exp(options.hot_word_bonus)) if options.hot_words else 1.0,
            spelling=self._spelling,
            has_automaton=self.has_automaton,
            reads_text=self.reads_text,
        )

    def _is_spellable(self, words: pa.Array) -> BoolArray:
        characters = set("".join(self.spelt(self._labels.texts).to_pylist()))
        return np.asarray(pc.match_substring_regex(words, f"^[ {escaped(characters)}]+$"))

    def _checked_hot_words(self, hot_words: tuple[str, ...]) -> pa.Array:
        """Each word of a phrase is hot by itself."""
        given = pa.array(" ".join(hot_words).split(), pa.string())
        words = self.spelt(given)
        if len(wrong := given.filter(~self._is_spellable(words))):
            raise InputError(
                f'The labels cannot spell the hot word "{wrong[0]}". Write it as it would be said.'
            )
        return words


def _share(chosen: Any, log10_probs: Float64Array) -> float:
    probs = 10**log10_probs
    return float(probs @ np.asarray(chosen) / max(probs.sum(), 1e-300))


@cache
def _unused_automaton() -> Automaton:
    """The search is compiled once, so it takes an automaton even where it reads none."""
    return unigram_model(pa.array(["a"]), np.ones(1)).automaton
