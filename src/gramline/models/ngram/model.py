"""The `ngram` kind."""

import math
from collections.abc import Callable, Iterable
from functools import cached_property, partial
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
from gramline.core.pictures import AnyPicture
from gramline.kernels import specialized
from gramline.models.common.language.exports import EXPORTS, arpa_bytes, vocabulary_bytes
from gramline.models.common.language.model import LanguageModel
from gramline.models.common.language.scoring import score_ids
from gramline.models.common.language.trie import MOST_ORDER, Trie
from gramline.models.contract import Model, State, Uses
from gramline.models.counting import CountRun
from gramline.models.dataset import Dataset
from gramline.models.ngram import compact, completion, training
from gramline.models.ngram.arpa.cache import converted_once
from gramline.models.ngram.arpa.conversion import read_trie
from gramline.models.ngram.automaton import Automaton
from gramline.models.ngram.keystrokes import COMPLETION_METRICS, typing_statistics
from gramline.models.ngram.params import NgramParams
from gramline.models.ngram.pictures import sizes_listing
from gramline.models.ngram.single import score_text
from gramline.models.text.characters import character_table
from gramline.models.text.tokenizer import TextModel, TextParams, Tokenizer
from gramline.models.text.vocabulary import Vocabulary

__all__ = ["Ngram", "NgramParams", "load_arpa"]


class Ngram(LanguageModel[NgramParams]):
    """A backoff model in a trie."""

    kind = "ngram"
    params_type = NgramParams
    uses: ClassVar[dict[str, str]] = TextModel.uses | {
        "source": "An n-gram model or ARPA file to save as it is, or with `quantize`."
    }
    metrics = (*LanguageModel.metrics, *COMPLETION_METRICS)
    ranking = ("perplexity", "low")
    exports = EXPORTS
    widest_beam = 4096

    @classmethod
    def counting(cls, params: NgramParams, uses: Uses) -> tuple[Tokenizer, int] | None:
        tokenizer = None if "source" in uses else Tokenizer.fixed(params, uses)
        return None if tokenizer is None else (tokenizer, params.order)

    @classmethod
    def train(cls, data: Dataset, params: NgramParams, uses: Uses) -> Self:
        params.check()
        if "source" in uses:
            return cls._converted(uses["source"], data, params)
        return cls(params, training.train(data, params, uses))

    @classmethod
    def from_counts(cls, counts: CountRun, params: NgramParams, tokenizer_state: State) -> Self:
        return cls(params, training.fit_counts(counts, params, tokenizer_state))

    @classmethod
    def from_ids(cls, ids: Array, lines: Array, size: int, order: int) -> Self:
        """A model of lines of ids below `size`. Id i becomes the word FIRST_WORD + i."""
        counts = training.count_ids(ids, lines, size, order)
        return cls.from_counts(counts, NgramParams(order=order, tokenizer="whitespace"), State())

    @classmethod
    def from_arpa(cls, path: Path) -> Self:
        trie, words, notes = read_trie(path)
        params = NgramParams(order=trie.order, tokenizer="whitespace")
        return cls.of(trie, words, params, State(notes=notes))

    @classmethod
    def of(cls, trie: Trie, words: pa.Array, params: NgramParams, state: State) -> Self:
        """The model of a plain trie. `words` has MARKS and then the other words, sorted."""
        state.arrays |= compact.model_arrays(trie, words, params.quantize)
        return cls(params, state)

    @classmethod
    def _converted(cls, source: Model[NgramParams], data: Dataset, params: NgramParams) -> Self:
        """The source model again, quantised or with another tokeniser."""
        if not isinstance(source, Ngram):
            raise InputError(f"The model used as source is of the kind {source.kind}, not ngram.")
        changes = params.changes_to_source()
        params = NgramParams.parse(source.params.to_dict() | changes)
        state = source.tokenizer.state
        if "sentencepiece_model" in changes and (tokenizer := Tokenizer.fixed(params, {})):
            state = tokenizer.state
        state.meta, state.notes = dict(source.state.meta), list(source.state.notes)
        if data.columns:
            state.notes.append("The rows were not trained on, since a source model was given.")
        return cls.of(source.plain_trie, source.vocabulary.words, params, state)

    @cached_property
    def trie(self) -> Trie:
        if self.params.quantize:
            return compact.packed_trie(self.state.arrays, self.params.quantize)
        return Trie(*(self.state.arrays[name] for name in Trie._fields))

    @cached_property
    def plain_trie(self) -> Trie:
        """The trie in plain arrays, which everything but scoring needs."""
        return compact.unpack(self.trie) if self.params.quantize else self.trie

    @cached_property
    def vocabulary(self) -> Vocabulary:
        arrays = self.state.arrays
        if self.params.quantize:
            return Vocabulary.of(strings_from(arrays["words_bytes"], arrays["words_offsets"]))
        return Vocabulary.from_arrays(arrays)

    @property
    def has_automaton(self) -> bool:
        return True

    @cached_property
    def automaton(self) -> Automaton:
        return Automaton.of(self.plain_trie)

    @cached_property
    def ceilings(self) -> Float32Array:
        return completion.ceilings_of(self.plain_trie)

    @property
    def order(self) -> int:
        return self.params.order

    def score_ids(self, ids: Int32Array, lines: Int64Array) -> tuple[Float64Array, ByteArray]:
        return score_ids(self.trie, ids, lines)

    def score(self, text: str, bos: bool = True, eos: bool = True, context: str = "") -> float:
        is_whole_sentence = bos and eos and not context and isinstance(text, str)
        if is_whole_sentence and (data := self.tokenizer.shortcut(text)) is not None:
            log_prob = self._score_text(data)
            if not math.isnan(log_prob):
                return log_prob
        return super().score(text, bos, eos, context)

    @cached_property
    def _score_text(self) -> Callable[[bytes], float]:
        ascii_only = character_table(frozen(np.zeros(0, np.uint8)))
        characters = ascii_only if self.params.tokenizer == "word" else ascii_only[:0]
        tables = characters, *self.vocabulary.table, self._escaped_ids, self.trie
        return partial(specialized(score_text, *tables, b""), *tables)

    def next_log_probs(self, history: Int32Array) -> Float64Array:
        return completion.next_log_probs(self.plain_trie, self._contexts(history))

    def best_next(
        self, history: Int32Array, allowed: range, k: int, floor: float = -np.inf
    ) -> tuple[Array, Float64Array]:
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


def load_arpa(path: Path, settings: dict[str, Any]) -> Ngram:
    """`settings` say how text is tokenised for it. By default it is taken as already tokenised."""
    params = TextParams.parse({"tokenizer": "whitespace"} | settings, "setting of an ARPA file,")
    tokenizer = Tokenizer.fixed(params, {})
    if tokenizer is None:
        raise InputError(f"Name the pieces that {path} was trained on with sentencepiece_model.")
    model = converted_once(path, Ngram.from_arpa)
    arrays = model.state.arrays | tokenizer.state.arrays
    state = State(arrays, model.state.meta, notes=model.state.notes)
    return Ngram(NgramParams.parse(model.params.to_dict() | params.to_dict()), state)
