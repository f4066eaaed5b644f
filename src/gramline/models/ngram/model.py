"""The `ngram` kind."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import msgspec
import numpy as np
import pyarrow as pa

from gramline.core.arrays import (
    Array,
    Arrays,
    ByteArray,
    Float32Array,
    Float64Array,
    Int32Array,
    Int64Array,
    frozen,
    strings_from,
)
from gramline.core.errors import InputError
from gramline.core.files import Scratch
from gramline.core.mapping import map_file
from gramline.core.pictures import AnyPicture
from gramline.models.common.language.exports import EXPORTS, arpa_bytes, vocabulary_bytes
from gramline.models.common.language.model import Context, LanguageModel
from gramline.models.common.language.scoring import score_ids
from gramline.models.common.language.trie import MOST_ORDER, Trie
from gramline.models.common.spelling import Spelling
from gramline.models.contract import Model, State, Uses
from gramline.models.counting import CountRun
from gramline.models.dataset import Dataset
from gramline.models.ngram import compact, completion, shortcuts, training
from gramline.models.ngram.arpa.cache import converted_once
from gramline.models.ngram.arpa.conversion import ends_sentences, read_trie
from gramline.models.ngram.automaton import Automaton
from gramline.models.ngram.binary import scoring as binary_scoring
from gramline.models.ngram.binary.file import BinaryFile
from gramline.models.ngram.binary.header import is_binary
from gramline.models.ngram.keystrokes import COMPLETION_METRICS, typing_statistics
from gramline.models.ngram.limits import listed_words
from gramline.models.ngram.params import NgramParams
from gramline.models.ngram.pictures import sizes_listing
from gramline.models.ngram.short_lists import scores_table, short_texts
from gramline.models.ngram.single import Tables
from gramline.models.text.tokenizer import TextModel, TextParams, Tokenizer
from gramline.models.text.vocabulary import Vocabulary

__all__ = ["Ngram", "NgramParams", "load_file"]

_BINARY = "kenlm"  # The array that holds the whole of a binary file.


class Ngram(LanguageModel[NgramParams]):
    """A backoff model in a trie, or in one of KenLM's binary files."""

    kind = "ngram"
    revision = 2
    params_type = NgramParams
    uses: ClassVar[dict[str, str]] = TextModel.uses | {
        "source": "A model, mixture, ARPA file or KenLM file to save as it is, or smaller."
    }
    metrics = (*LanguageModel.metrics, *COMPLETION_METRICS)
    ranking = ("perplexity", "low")
    exports = EXPORTS
    widest_beam = 4096
    apply_bytes = 2 << 20  # Looking up words and n-grams in long turns keeps each in the cache.

    @classmethod
    def counting(cls, params: NgramParams, uses: Uses) -> tuple[Tokenizer, int] | None:
        tokenizer = None if "source" in uses else Tokenizer.fixed(params, uses)
        return None if tokenizer is None else (tokenizer, params.order)

    @classmethod
    def train(cls, data: Dataset, params: NgramParams, uses: Uses) -> Self:
        params.check()
        if "source" in uses:
            return cls._converted(_as_ngram(uses["source"]), data, params)
        return cls(params, training.train(data, params, uses))

    @classmethod
    def from_counts(cls, counts: CountRun, params: NgramParams, tokenizer_state: State) -> Self:
        """A model estimated from n-gram counts, which the given tokeniser has made."""
        return cls(params, training.fit_counts(counts, params, tokenizer_state))

    @classmethod
    def from_ids(cls, ids: Array, lines: Array, size: int, order: int) -> Self:
        """A model of lines of ids below `size`. Id i becomes the word FIRST_WORD + i."""
        counts = training.count_ids(ids, lines, size, order)
        return cls.from_counts(counts, NgramParams(order=order, tokenizer="whitespace"), State())

    @classmethod
    def from_arpa(cls, path: Path) -> Self:
        """The model in an ARPA file, with the `whitespace` tokeniser."""
        trie, words, notes = read_trie(path)
        marks = ends_sentences(trie)
        params = NgramParams(order=trie.order, tokenizer="whitespace", sentence_marks=marks)
        return cls.of(trie, words, params, State(notes=notes))

    @classmethod
    def from_binary(cls, path: Path) -> Self:
        """A model over one of KenLM's binary files, which stays mapped into memory."""
        data = frozen(map_file(path))
        order = len(BinaryFile(str(path), data).header.counts)
        state = State({_BINARY: data}, {"file": path.name})
        return cls(NgramParams(order=order, tokenizer="whitespace"), state)

    @classmethod
    def of(cls, trie: Trie, words: pa.Array, params: NgramParams, state: State) -> Self:
        """The model of a plain trie. `words` has MARKS and then the other words, sorted."""
        state.arrays |= compact.model_arrays(trie, words, params.quantize)
        return cls(params, state)

    @classmethod
    def _converted(cls, source: "Ngram", data: Dataset, wanted: NgramParams) -> Self:
        """The source model again: pruned, quantised, or with another tokeniser."""
        changes = wanted.changes_to_source()
        params = NgramParams.parse(source.params.to_dict() | changes)
        state = source.tokenizer.state
        if "sentencepiece_model" in changes and (tokenizer := Tokenizer.fixed(params, {})):
            state = tokenizer.state
        state.meta, state.notes = dict(source.state.meta), list(source.state.notes)
        if data.columns:
            state.notes.append("The rows were not trained on, since a source model was given.")
        if source.binary and not (source.has_automaton or params.quantize or wanted.has_limits()):
            state.arrays[_BINARY] = source.state.arrays[_BINARY]
            return cls(params, state)
        trie, words = source.plain_trie, source.vocabulary.words
        if wanted.has_limits():
            listed = listed_words(data, wanted.vocabulary, Tokenizer(params, state))
            limits = msgspec.structs.replace(wanted, order=params.order, quantize=params.quantize)
            trie, words = training.shrink(trie, words, limits, listed, state)
        return cls.of(trie, words, params, state)

    @cached_property
    def binary(self) -> BinaryFile | None:
        """KenLM's file, if the model is one."""
        data = self.state.arrays.get(_BINARY)
        return None if data is None else BinaryFile(self.state.meta["file"], data)

    @cached_property
    def trie(self) -> Tables:
        """What scoring reads: our trie, plain or compact, or the tables of KenLM's file."""
        if self.binary:
            return self.binary.tables
        if self.params.quantize:
            return compact.packed_trie(self.state.arrays, self.params.quantize)
        return Trie(*(self.state.arrays[name] for name in Trie._fields))

    @cached_property
    def plain_trie(self) -> Trie:
        """The trie in plain arrays, which everything but scoring needs."""
        if self.binary:
            return self.binary.converted()
        assert isinstance(self.trie, Trie)
        return compact.unpack(self.trie) if self.params.quantize else self.trie

    @cached_property
    def vocabulary(self) -> Vocabulary:
        """The model's words, in the order of their ids."""
        arrays = self.state.arrays
        if self.binary:
            return self.binary.words.vocabulary
        if self.params.quantize:
            return Vocabulary.of(strings_from(arrays["words_bytes"], arrays["words_offsets"]))
        return Vocabulary.from_arrays(arrays)

    @cached_property
    def spelling(self) -> Spelling:
        """As for any language model, but from no words if its file lacks them."""
        return super().spelling if self._has_words else Spelling(pa.array([], pa.string()))

    @cached_property
    def ends_sentences(self) -> bool:
        """Whether it scores `</s>` at the end of each line."""
        return self.params.sentence_marks

    @property
    def has_automaton(self) -> bool:
        return self._has_words and not (self.binary and self.binary.header.is_probing)

    @property
    def _is_estimated(self) -> bool:
        return "discounts" in self.state.meta

    @property
    def _has_words(self) -> bool:
        return not self.binary or self.binary.header.has_words

    @cached_property
    def automaton(self) -> Automaton:
        """The model as a state machine, for decoders that are kernels."""
        return Automaton.of(self.plain_trie)

    @cached_property
    def ceilings(self) -> Float32Array:
        """The highest log10 probability in each span of nodes, which speeds up completion."""
        return completion.ceilings_of(self.plain_trie)

    @property
    def order(self) -> int:
        return self.params.order

    def score_ids(self, ids: Int32Array, lines: Int64Array) -> tuple[Float64Array, ByteArray]:
        if isinstance(self.trie, Trie):
            return score_ids(self.trie, ids, lines, self._is_estimated)
        return binary_scoring.score_ids(self.trie, ids, lines)

    @cached_property
    def _score_sentence(self) -> shortcuts.SentenceScorer:
        if not self._has_words:
            return lambda *_: None
        model = self.tokenizer, self.vocabulary, self.trie
        return shortcuts.sentence_scorer(*model, self._is_estimated)

    @cached_property
    def _advance(self) -> shortcuts.WordScorer:
        if not self._has_words:
            return lambda *_: None
        return shortcuts.word_scorer(self.tokenizer, self.vocabulary, self.trie)

    def apply_to_lines(self, lines: list[Any]) -> pa.Table | None:
        if (texts := short_texts(lines)) is None:
            return None
        sentences = self.encode(texts)
        return scores_table(texts, sentences, self.score_ids, self.order, self.ends_sentences)

    def score(self, text: str, bos: bool = True, eos: bool = True, context: str = "") -> float:
        log_prob = None if context else self._score_sentence(text, bos, eos and self.ends_sentences)
        return super().score(text, bos, eos, context) if log_prob is None else log_prob

    def advance(self, state: Context, word: str) -> tuple[float, Context]:
        return self._advance(state, word) or super().advance(state, word)

    def next_log_probs(self, history: Int32Array) -> Float64Array:
        if self.binary:  # Converting the file would take far longer than scoring every word.
            return super().next_log_probs(history)
        return completion.next_log_probs(self.plain_trie, self._contexts(history))

    def best_next(
        self, history: Int32Array, allowed: range, k: int, floor: float = -np.inf
    ) -> tuple[Array, Float64Array]:
        if self.binary:
            return super().best_next(history, allowed, k, floor)
        best, scores = np.empty(k, np.int32), np.empty(k)
        tables = self.plain_trie, self.ceilings, self._contexts(history)
        count = completion.best_next(*tables, allowed.start, allowed.stop, floor, best, scores)
        return best[:count], scores[:count]

    def _contexts(self, history: Int32Array) -> Int64Array:
        contexts = np.empty(MOST_ORDER, np.int64)
        return contexts[: completion.find_contexts(self.plain_trie, history, contexts)]

    def evaluate(self, batch: pa.RecordBatch) -> Arrays:
        texts = batch.column("text")
        scored = self.scored(self.tokenizer(texts))
        statistics = scored.statistics(texts, self.spelling)
        if k := self.params.suggestions:
            statistics |= typing_statistics(
                self.plain_trie, self.ceilings, self.word_bytes, scored, k
            )
        return statistics

    def suggesting(self, k: int) -> Self:
        """This model, with `evaluate` also measuring autocomplete with `k` suggestions."""
        checked = NgramParams.parse({"suggestions": k}).suggestions
        return type(self)(msgspec.structs.replace(self.params, suggestions=checked), self.state)

    def export(self, format: str) -> Iterable[bytes]:
        words = self.vocabulary.words
        return arpa_bytes(self.plain_trie, words) if format == "arpa" else vocabulary_bytes(words)

    def pictures(self, sample: pa.RecordBatch) -> list[AnyPicture]:
        sizes, discounts = np.diff(self.trie.levels).tolist(), self.state.meta.get("discounts", [])
        return [*super().pictures(sample), sizes_listing(sizes, discounts)]


def _as_ngram(source: Model[Any]) -> Ngram:
    """The source itself, or the one backoff model that a mixture is exported as."""
    if isinstance(source, Ngram):
        return source
    if members := getattr(source, "members", None):
        raise InputError(f"The source has one model for each of {', '.join(members)}. Set by.")
    if not isinstance(source, LanguageModel) or "arpa" not in source.exports:
        raise InputError(
            f"The model used as source is of the kind {source.kind}, not ngram or mixture."
        )
    scratch = Scratch()
    with (path := scratch.path(".arpa")).open("wb") as file:
        file.writelines(source.export("arpa"))
    return _with_tokenizer(Ngram.from_arpa(path), source.tokenizer)


def _with_tokenizer(model: Ngram, tokenizer: Tokenizer) -> Ngram:
    settings, state = tokenizer.params.text_settings(), tokenizer.state
    state.arrays |= model.state.arrays
    state.meta, state.notes = model.state.meta, model.state.notes
    return Ngram(msgspec.structs.replace(model.params, **settings), state)


def load_file(path: Path, settings: dict[str, Any]) -> Ngram:
    """An ARPA or binary file. Text is taken as already tokenised, unless `settings` say how."""
    params = TextParams.parse({"tokenizer": "whitespace"} | settings, "setting of a model's file,")
    tokenizer = Tokenizer.fixed(params, {})
    if tokenizer is None:
        raise InputError(f"Name the pieces that {path} was trained on with sentencepiece_model.")
    model = Ngram.from_binary(path) if is_binary(path) else converted_once(path, Ngram.from_arpa)
    assert isinstance(model, Ngram)
    return _with_tokenizer(model, tokenizer)
