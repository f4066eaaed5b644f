"""The `mixture` kind."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Self

import msgspec
import numpy as np
import pyarrow as pa

from gramline.core.arrays import (
    Array,
    Arrays,
    ByteArray,
    Float64Array,
    Int32Array,
    Int64Array,
    offsets_of,
)
from gramline.core.errors import InputError
from gramline.core.pictures import AnyPicture
from gramline.models.common.language.exports import EXPORTS, arpa_bytes, vocabulary_bytes
from gramline.models.common.language.model import Context, LanguageModel, language_models
from gramline.models.common.language.scores import Scored
from gramline.models.common.language.trie import Trie
from gramline.models.common.row_cache import Questions, are_predicted
from gramline.models.contract import Uses
from gramline.models.dataset import Dataset
from gramline.models.mixture import caching, held_out, interpolation, patterns, training
from gramline.models.mixture.merging import merge
from gramline.models.mixture.params import MixtureOptions, MixtureParams
from gramline.models.mixture.pictures import weights_bars
from gramline.models.mixture.weighting import Evidence, Weighting
from gramline.models.ngram.model import Ngram
from gramline.models.text.sentences import BOS, EOS, UNK
from gramline.models.text.tokenizer import Tokenizer
from gramline.models.text.tokens import Tokens

_BLOCK = 1 << 14  # Ids that the patterns score at a time.
_TINY = 1e-300  # In place of a probability of 0, which has no logarithm.


class Mixture(LanguageModel[MixtureParams]):
    """p(w | c) = sum of weight * p_component(w | c), over the union of their vocabularies.

    A component gives nothing to a word that only others know, so that the sum over words stays 1.
    Patterns, and after them the cache, are mixed with that by weights that depend on the context.
    """

    kind = "mixture"
    token_bytes = 100
    params_type = MixtureParams
    options_type = MixtureOptions
    uses: ClassVar[dict[str, str]] = {"*": "A language model or ARPA file to mix, by any name."}
    ranking = ("perplexity", "low")
    exports = EXPORTS

    @classmethod
    def train(cls, data: Dataset, params: MixtureParams, uses: Uses) -> Self:
        """Weights are fitted on `dev`, or else on rows. No component may have seen that text."""
        components, notes = language_models(uses), []
        if not components:
            params = msgspec.structs.replace(params, patterns=True)
        if params.patterns and not held_out.has_text(data.dev):
            if components:
                raise InputError(
                    "With patterns, the input is text to count. Add --dev FILE, with text that "
                    "neither the input nor the models have, to fit the weights on."
                )
            data = held_out.with_tenth_held_out(data, params.seed)
            notes.append("With no dev rows, a tenth of the text served only to fit the weights.")
        components = components or {"ngram": training.ngram_of(data, params)}
        model = cls(*training.unweighted(params, components))
        model.state.notes += notes
        interpolation.set_weights(model.state, params.weights, data, model._token_probs)
        if params.patterns:
            model.state.meta["patterns"] = list(patterns.PATTERNS)
            model = model._with(training.count_patterns(data, model))
            examples = training.examples(data, model, model._pattern_evidence)
            model = model._with(training.fit_weighting(examples, model, "patterns"))
        if params.cache:
            examples = training.examples(data, model, model._cache_evidence, as_one_row_too=True)
            model = model._with(training.fit_weighting(examples, model, "cache"))
        return model

    def _with(self, arrays: Arrays) -> Self:
        return type(self)(self.params, replace(self.state, arrays=self.state.arrays | arrays))

    @cached_property
    def without_cache(self) -> Self:
        """This model as it would be without its cache, which is the one to filter by."""
        return type(self)(msgspec.structs.replace(self.params, cache=False), self.state)

    def _token_probs(self, texts: pa.Array) -> Float64Array:
        """A row for each component, and a column for each token that is predicted."""
        ids, lines, _, _ = self.encode(texts)
        probs = np.array([probs for probs, _ in self._component_probs(ids, lines)])
        return probs.compress(are_predicted(ids, self.ends_sentences), axis=1)

    @cached_property
    def components(self) -> dict[str, LanguageModel[Any]]:
        """The models that it mixes, by name."""
        return language_models(self.state.parts)

    @property
    def weights(self) -> dict[str, float]:
        """Each component's weight, by name."""
        return dict(zip(self.components, self.state.meta["weights"], strict=True))

    @cached_property
    def tokenizer(self) -> Tokenizer:
        """The tokeniser that its components share."""
        return next(iter(self.components.values())).tokenizer

    @cached_property
    def order(self) -> int:
        """One more than the longest context that it reads. A cache has no limit."""
        if self.params.cache:
            return sys.maxsize
        orders = [component.order for component in self.components.values()]
        return max(*orders, patterns.LONGEST_CONTEXT + 1 if self.params.patterns else 0)

    @cached_property
    def _mixture_ids(self) -> list[Int32Array]:
        """For each component, the mixture's ids of its words."""
        return [self.state.arrays[f"ids_{i}"] for i in range(len(self.components))]

    @cached_property
    def _component_ids(self) -> list[Int32Array]:
        """For each component, its ids of the mixture's words."""
        tables = [np.full(len(self.vocabulary), UNK, np.int32) for _ in self.components]
        for table, renamed in zip(tables, self._mixture_ids, strict=True):
            table[renamed] = np.arange(len(renamed))
        return tables

    def _component_probs(
        self, ids: Int32Array, lines: Int64Array
    ) -> Iterable[tuple[Float64Array, ByteArray]]:
        """Each component's probabilities and n-gram lengths."""
        for component, table in zip(self.components.values(), self._component_ids, strict=True):
            component_ids = table[ids]
            log_probs, lengths = component.score_ids(component_ids, lines)
            known = (component_ids != UNK) | (ids == UNK)
            yield np.maximum(np.exp(log_probs * np.log(10)), _TINY) * known, lengths

    def _probs_of(self, questions: Questions) -> list[Float64Array]:
        """Each component's probabilities of the ids of the text."""
        return [probs for probs, _ in self._component_probs(questions.ids, questions.lines)]

    def score_ids(self, ids: Int32Array, lines: Int64Array) -> tuple[Float64Array, ByteArray]:
        """With a cache, each of `lines` is a whole row, in which a line starts after each </s>."""
        questions = self._questions(ids, lines)
        probs, lengths = zip(*self._component_probs(ids, questions.lines), strict=True)
        return np.log10(self._mixed(questions, probs)), np.max(lengths, axis=0)

    def next_log_probs(self, history: Int32Array) -> Float64Array:
        ids = np.append(history, UNK).astype(np.int32)
        questions = self._questions(ids, np.array([0, len(ids)]))
        last_line, probs = history[questions.lines[-2] :], []
        for i, component in enumerate(self.components.values()):
            log_probs = component.next_log_probs(self._component_ids[i][last_line])
            probs.append(np.zeros(len(self.vocabulary)))
            probs[i][self._mixture_ids[i]] = np.maximum(np.exp(log_probs * np.log(10)), _TINY)
        if not (self.params.cache or self.params.patterns):
            return np.log10(self._interpolated(probs))
        # The weights depend on how well each component has predicted the history.
        earlier = self._probs_of(questions)
        probs = [np.append(old[:-1], new) for old, new in zip(earlier, probs, strict=True)]
        questions = questions.with_every_last_word(len(self.vocabulary))
        return np.log10(self._mixed(questions, probs)[len(history) :])

    def _questions(self, ids: Int32Array, lines: Int64Array) -> Questions:
        if not self.params.cache:
            return Questions.of(ids, lines, lines)
        return Questions.of(ids, np.union1d(lines, np.flatnonzero(ids == EOS) + 1), lines)

    # Each of the next methods takes, or works out, each component's probability for each question.

    def _mixed(self, questions: Questions, probs: Sequence[Float64Array]) -> Float64Array:
        if not self.params.cache or not len(questions.ids):
            return self._uncached(questions, probs)
        weighting = Weighting.from_arrays(self.state.arrays, "cache")
        return weighting.mix(*self._cache_evidence(questions, probs), questions.places)

    def _interpolated(self, probs: Sequence[Float64Array]) -> Float64Array:
        weighted = zip(self.weights.values(), probs, strict=True)
        return np.asarray(sum(weight * component_probs for weight, component_probs in weighted))

    def _uncached(self, questions: Questions, probs: Sequence[Float64Array]) -> Float64Array:
        if not self.params.patterns:
            return self._interpolated(probs)
        weighting = Weighting.from_arrays(self.state.arrays, "patterns")
        mixed = np.empty(len(questions.words))
        # Blocks overlap by the longest context. The earlier block has the right answers there.
        for start in reversed(range(0, len(questions.ids), _BLOCK)):
            block, asked = questions.between(
                max(start - patterns.LONGEST_CONTEXT, 0), start + _BLOCK
            )
            predicted = self._pattern_evidence(block, [component[asked] for component in probs])
            mixed[asked] = weighting.mix(*predicted, block.places)
        return mixed

    def _pattern_evidence(
        self, questions: Questions, probs: Sequence[Float64Array] = ()
    ) -> tuple[Evidence, Float64Array]:
        probs = probs or self._probs_of(questions)
        counted = patterns.Patterns(self.state.arrays, self.state.meta["patterns"])
        return counted.predict(questions, self._interpolated(probs))

    def _cache_evidence(
        self, questions: Questions, probs: Sequence[Float64Array] = ()
    ) -> tuple[Evidence, Float64Array]:
        probs = probs or self._probs_of(questions)
        parts = probs if len(probs) > 1 else []
        return caching.predict(
            questions, [self._uncached(questions, probs), *parts], self.ends_sentences
        )

    # With a cache, a word depends on all of its row, and not only on the end of its line.

    def apply(self, batch: pa.RecordBatch, options: Any) -> Mapping[str, pa.Array | Array]:
        if self.params.cache and not options.cache:
            return self.without_cache.apply(batch, options)
        return super().apply(batch, options)

    def scored(
        self, tokens: Tokens, bos: bool = True, eos: bool = True, context: str = ""
    ) -> Scored:
        """The log10 probability of each token. Any cache also holds the words of `context`."""
        if not self.params.cache:
            return super().scored(tokens, bos, eos, context)
        sentences, history = self._frame(tokens), self.history(context, bos)[0]
        ids, rows = sentences.ids, np.unique(sentences.row_offsets)
        # The history takes the place of each row's first <s>.
        kept = (ids != BOS) | bos
        kept[rows[:-1]] = False
        rows = offsets_of(kept)[rows]
        places = np.repeat(rows[:-1], len(history))
        joined = np.insert(ids[kept], places, np.resize(history, len(places)))
        scores = self.score_ids(joined, rows + len(history) * np.arange(len(rows)))
        log_probs, lengths = np.zeros(len(ids)), np.zeros(len(ids), np.uint8)
        inserted = places + np.arange(len(places))
        log_probs[kept], lengths[kept] = (np.delete(values, inserted) for values in scores)
        unscored = (ids == BOS) | ((ids == EOS) & (not (eos and self.ends_sentences)))
        log_probs[unscored] = lengths[unscored] = 0
        return Scored(tokens, sentences, log_probs, lengths)

    def history(self, text: str, bos: bool = True) -> tuple[Int32Array, bytes]:
        last_line, last_token = super().history(text, bos)
        if not self.params.cache:
            return last_line, last_token
        ids = self._frame(self._tokens(text.rpartition("\n")[0])).ids
        return np.concatenate([ids[(ids != BOS) | bos], last_line]), last_token

    def _as_context(self, ids: Context, length: int) -> Context:
        """Patterns and the cache see further back than the longest n-gram that matched."""
        if self.params.cache and ids[-1:] == (EOS,) and ids[0] == BOS:
            return (*ids, BOS)
        sees_further = self.params.cache or self.params.patterns
        return super()._as_context(ids, self.order if sees_further else length)

    def export(self, format: str) -> Iterable[bytes]:
        words = self.vocabulary.words
        if format == "vocabulary":
            return vocabulary_bytes(words)
        return arpa_bytes(merge(self._tries(), len(words), self.score_ids), words)

    def _tries(self) -> list[tuple[Trie, Int32Array]]:
        if self.params.cache or self.params.patterns:
            raise InputError(
                "N-grams cannot express a mixture's cache or patterns. To export or prune it, "
                "train it from ngram models alone, without --cache and --patterns."
            )
        tries = []
        for (name, component), renamed in zip(
            self.components.items(), self._mixture_ids, strict=True
        ):
            if isinstance(component, Mixture):
                tries += [(trie, renamed[inner]) for trie, inner in component._tries()]
            elif isinstance(component, Ngram):
                tries.append((component.plain_trie, renamed))
            else:
                raise InputError(
                    f'The model "{name}" is of the kind {component.kind}, which has no n-grams of '
                    "words to list. Only a mixture of ngram models can be exported as ARPA."
                )
        return tries

    def pictures(self, sample: pa.RecordBatch) -> list[AnyPicture]:
        return [weights_bars(self.weights), *super().pictures(sample)]
