"""The `ngram` kind."""

import math
from collections.abc import Callable, Iterable
from functools import cached_property, partial
from typing import ClassVar, Self

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import (
    Array,
    Arrays,
    ByteArray,
    Float32Array,
    Float64Array,
    Int32Array,
    Int64Array,
    frozen,
    string_bytes,
    strings_from,
)
from gramline.core.errors import InputError
from gramline.core.pictures import AnyPicture
from gramline.core.spill import Spill
from gramline.kernels import specialized
from gramline.models.contract import Model, State, Uses
from gramline.models.counting import CountRun, merged
from gramline.models.counting.corpus import TextRun
from gramline.models.dataset import Dataset
from gramline.models.ngram import compact, completion
from gramline.models.ngram.arpa.writer import arpa_bytes
from gramline.models.ngram.autocomplete import COMPLETION_METRICS, typing_statistics
from gramline.models.ngram.automaton import Automaton
from gramline.models.ngram.language import METRICS, LanguageModel
from gramline.models.ngram.params import NgramParams
from gramline.models.ngram.pictures import sizes_listing
from gramline.models.ngram.scoring import score_ids
from gramline.models.ngram.single import score_text
from gramline.models.ngram.training import fit_counts
from gramline.models.ngram.trie import MOST_ORDER, Trie
from gramline.models.text.characters import character_table
from gramline.models.text.sentences import BOS, EOS, FIRST_WORD, MARKS
from gramline.models.text.tokenizer import TextModel, TextParams, Tokenizer
from gramline.models.text.tokens import split
from gramline.models.text.vocabulary import Vocabulary

__all__ = ["EXPORTS", "Ngram", "NgramParams", "vocabulary_bytes"]

EXPORTS = {
    "arpa": "The model as text, for KenLM, SRILM and speech decoders.",
    "vocabulary": "The words, one a line, without <s>, </s> and <unk>.",
}


class Ngram(LanguageModel[NgramParams]):
    """A backoff model in a trie."""

    kind = "ngram"
    params_type = NgramParams
    uses: ClassVar[dict[str, str]] = TextModel.uses | {
        "source": "An n-gram model or ARPA file to save as it is, or with `quantize`."
    }
    metrics = (*METRICS, *COMPLETION_METRICS)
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
        tokenizer, listed = Tokenizer.fit(params, uses, data.column("text")), None
        if params.vocabulary:
            lines = data.read_file(params.vocabulary, cls.roles).column("text")
            words = (split(tokenizer.normalize(own), "whitespace").strings() for own in lines)
            listed = pa.concat_arrays([pa.array(MARKS), *words])
        run = merged(data.counts(tokenizer, params.order))
        return cls.from_counts(run, params, tokenizer.state, listed)

    @classmethod
    def from_counts(
        cls, run: CountRun, params: NgramParams, state: State, listed: pa.Array | None = None
    ) -> Self:
        """`state` is the tokeniser's, and `listed` holds the only words to keep."""
        fit, words = fit_counts(run, params, listed, _bytes_of(state))
        state.meta["discounts"] = [list(own) for own in fit.discounts]
        if fit.defaulted:
            state.notes.append(
                "The counts give no usable discounts at order "
                f"{', '.join(map(str, fit.defaulted))}, so the default discounts 0.5, 1 and 1.5 "
                "were used. That is usual for little text, repeated lines or a small alphabet."
            )
        return cls.of(fit.trie, words, params, state)

    @classmethod
    def from_ids(cls, ids: Array, lines: Array, size: int, order: int) -> Self:
        """A model of lines of ids below `size`. Id i becomes the word FIRST_WORD + i."""
        lines = np.unique(lines)
        edges = np.stack([lines[:-1], lines[1:]], axis=1).ravel() - lines[0]
        shifted = ids[lines[0] : lines[-1]].astype(np.int32) + FIRST_WORD
        framed = np.insert(shifted, edges, np.tile([BOS, EOS], len(lines) - 1))
        names = pc.utf8_lpad(pa.array(np.arange(size)).cast(pa.string()), len(str(size)), "0")
        words = pa.concat_arrays([pa.array(MARKS), names])
        occurrences = np.bincount(framed, minlength=len(words))
        run = TextRun(words, occurrences, order, [(framed, np.arange(len(words), dtype=np.int32))])
        return cls.from_counts(run, NgramParams(order=order, tokenizer="whitespace"), State())

    @classmethod
    def of(cls, trie: Trie, words: pa.Array, params: NgramParams, state: State) -> Self:
        """The model of a plain trie, whose `words` are the marks and then sorted."""
        bits = params.quantize
        state.arrays |= compact.pack(trie, bits, Spill(0.2)) if bits else trie._asdict()
        state.arrays |= compact.vocabulary_arrays(words, bits)
        return cls(params, state)

    @classmethod
    def _converted(cls, source: Model[NgramParams], data: Dataset, params: NgramParams) -> Self:
        if not isinstance(source, Ngram):
            raise InputError(f"The model used as source is of the kind {source.kind}, not ngram.")
        default = NgramParams().to_dict()
        changes = {name: own for name, own in params.to_dict().items() if own != default[name]}
        free = {*TextParams.describe(), "quantize", "suggestions"}
        if fixed := sorted(set(changes) - free):
            raise InputError(
                f"A source model has no counts left, so {', '.join(fixed)} cannot be set. Set only "
                "quantize, suggestions or the tokeniser."
            )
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
        """Only scoring reads the compact form as it is."""
        return compact.unpack(self.trie) if self.params.quantize else self.trie

    @cached_property
    def vocabulary(self) -> Vocabulary:
        arrays = self.state.arrays
        if self.params.quantize:
            return Vocabulary.of(strings_from(arrays["words_bytes"], arrays["words_offsets"]))
        return Vocabulary.from_arrays(arrays)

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
        plain = bos and eos and not context and isinstance(text, str)
        data = self.tokenizer.shortcut(text) if plain else None
        total = math.nan if data is None else self._score_text(data)
        return super().score(text, bos, eos, context) if math.isnan(total) else total

    @cached_property
    def _score_text(self) -> Callable[[bytes], float]:
        ascii_only = character_table(frozen(np.zeros(0, np.uint8)))
        characters = ascii_only if self.params.tokenizer == "word" else ascii_only[:0]
        tables = characters, *self.vocabulary.table, self._escaped, self.trie
        return partial(specialized(score_text, *tables, b""), *tables)

    def next_log_probs(self, history: Int32Array) -> Float64Array:
        return completion.next_log_probs(self.plain_trie, self._contexts(history))

    def best_next(
        self, history: Int32Array, allowed: range, k: int, floor: float = -np.inf
    ) -> tuple[Array, Float64Array]:
        best, scores = np.empty(k, np.int32), np.empty(k)
        tables = self.plain_trie, self.ceilings, self._contexts(history)
        found = completion.best_next(*tables, allowed.start, allowed.stop, floor, best, scores)
        return best[:found], scores[:found]

    def _contexts(self, history: Int32Array) -> Int64Array:
        contexts = np.empty(MOST_ORDER, np.int64)
        return contexts[: completion.find_contexts(self.plain_trie, history, contexts)]

    def evaluate(self, batch: pa.RecordBatch) -> Arrays:
        statistics = super().evaluate(batch)
        if self.params.suggestions:
            statistics |= typing_statistics(self, batch.column("text"), self.params.suggestions)
        return statistics

    def suggesting(self, k: int) -> Self:
        """This model, with `evaluate` also measuring autocomplete with `k` suggestions."""
        checked = NgramParams.parse({"suggestions": k}).suggestions
        return type(self)(msgspec.structs.replace(self.params, suggestions=checked), self.state)

    def export(self, format: str) -> Iterable[bytes]:
        words = self.vocabulary.words
        return arpa_bytes(self.plain_trie, words) if format == "arpa" else vocabulary_bytes(words)

    def pictures(self, sample: pa.RecordBatch) -> list[AnyPicture]:
        sizes = sizes_listing(
            np.diff(self.trie.levels).tolist(), self.state.meta.get("discounts", [])
        )
        return [*super().pictures(sample), sizes]


def vocabulary_bytes(words: pa.Array) -> list[bytes]:
    lines = pc.binary_join_element_wise(words[FIRST_WORD:], "", "\n")
    return [string_bytes(lines)[0].tobytes()]


def _bytes_of(state: State) -> int:
    """About what a state's arrays and parts take on disk."""
    own = sum(array.nbytes for array in state.arrays.values())
    return own + sum(_bytes_of(part.state) + 8192 for part in state.parts.values())
