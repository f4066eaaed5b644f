"""The `mixture` kind."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa

from gramline.core.arrays import ByteArray, Float64Array, Int32Array, Int64Array
from gramline.core.errors import InputError
from gramline.core.pictures import AnyPicture
from gramline.models.common.language.exports import EXPORTS, arpa_bytes, vocabulary_bytes
from gramline.models.common.language.model import LanguageModel, language_models
from gramline.models.common.language.trie import Trie
from gramline.models.contract import Uses
from gramline.models.dataset import Dataset
from gramline.models.mixture import training
from gramline.models.mixture.merging import merge
from gramline.models.mixture.params import MixtureParams
from gramline.models.mixture.pictures import weights_bars
from gramline.models.ngram.model import Ngram
from gramline.models.text.sentences import BOS, UNK
from gramline.models.text.tokenizer import Tokenizer

_TINY = 1e-300  # In place of a probability of 0, which has no logarithm.


class Mixture(LanguageModel[MixtureParams]):
    """p(w | c) = sum of weight * p_component(w | c), over the union of their vocabularies.

    A component gives nothing to a word that only others know, so that the sum over words stays 1.
    """

    kind = "mixture"
    params_type = MixtureParams
    uses: ClassVar[dict[str, str]] = {"*": "A language model or ARPA file to mix, by any name."}
    ranking = ("perplexity", "low")
    exports = EXPORTS

    @classmethod
    def train(cls, data: Dataset, params: MixtureParams, uses: Uses) -> Self:
        """The rows, or `dev` if there is any, must be text that no component was trained on."""
        model = cls(*training.unweighted(params, language_models(uses)))
        training.set_weights(model.state, params.weights, data, model._token_probs)
        return model

    def _token_probs(self, texts: pa.Array) -> Float64Array:
        """A row for each component, and a column for each token that is predicted."""
        ids, lines, _, _ = self.encode(texts)
        probs = np.array([probs for probs, _ in self._component_probs(ids, lines)])
        return probs.compress(ids != BOS, axis=1)

    @cached_property
    def components(self) -> dict[str, LanguageModel[Any]]:
        return language_models(self.state.parts)

    @property
    def weights(self) -> dict[str, float]:
        return dict(zip(self.components, self.state.meta["weights"], strict=True))

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return next(iter(self.components.values())).tokenizer

    @cached_property
    def order(self) -> int:
        return max(component.order for component in self.components.values())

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

    def score_ids(self, ids: Int32Array, lines: Int64Array) -> tuple[Float64Array, ByteArray]:
        mixed, longest = np.zeros(len(ids)), np.zeros(len(ids), np.uint8)
        scores = self._component_probs(ids, lines)
        for weight, (probs, lengths) in zip(self.weights.values(), scores, strict=True):
            mixed += weight * probs
            np.maximum(longest, lengths, out=longest)
        return np.log10(mixed), longest

    def next_log_probs(self, history: Int32Array) -> Float64Array:
        probs: Float64Array = np.full(len(self.vocabulary), _TINY)
        for i, (name, component) in enumerate(self.components.items()):
            log_probs = component.next_log_probs(self._component_ids[i][history])
            probs[self._mixture_ids[i]] += self.weights[name] * np.exp(log_probs * np.log(10))
        return np.log10(probs)

    def export(self, format: str) -> Iterable[bytes]:
        words = self.vocabulary.words
        if format == "vocabulary":
            return vocabulary_bytes(words)
        return arpa_bytes(merge(self._tries(), len(words), self.score_ids), words)

    def _tries(self) -> list[tuple[Trie, Int32Array]]:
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
