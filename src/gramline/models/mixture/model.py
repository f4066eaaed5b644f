"""The `mixture` kind."""

from collections.abc import Iterable
from functools import cached_property
from typing import Annotated, Any, ClassVar, Self

import msgspec
import numpy as np
import pyarrow as pa

from gramline.core.arrays import Arrays, ByteArray, Float64Array, Int32Array, Int64Array
from gramline.core.errors import InputError
from gramline.core.pictures import AnyPicture, Bars
from gramline.core.settings import about
from gramline.core.threads import parallel_map
from gramline.models.common.trace import Trace
from gramline.models.contract import Params, State, Uses
from gramline.models.dataset import Dataset, no_usable_rows
from gramline.models.mixture.merging import merge
from gramline.models.mixture.weights import fit_weights
from gramline.models.ngram.arpa.writer import arpa_bytes
from gramline.models.ngram.language import LanguageModel
from gramline.models.ngram.model import EXPORTS, Ngram, vocabulary_bytes
from gramline.models.ngram.trie import Trie
from gramline.models.text.sentences import BOS, UNK, united
from gramline.models.text.tokenizer import TextParams, Tokenizer
from gramline.models.text.vocabulary import Vocabulary

_TINY = 1e-300


class MixtureParams(TextParams, frozen=True, kw_only=True):
    weights: Annotated[
        tuple[float, ...],
        about("One weight for each model, in the order given. By default they are fitted."),
    ] = ()


class Mixture(LanguageModel[MixtureParams]):
    """p(w | c) = sum of weight * p_part(w | c), over the union of the parts' vocabularies.

    A part gives nothing to a word that only others know, so that the sum over words stays 1.
    """

    kind = "mixture"
    params_type = MixtureParams
    uses: ClassVar[dict[str, str]] = {"*": "A language model or ARPA file to mix, by any name."}
    ranking = ("perplexity", "low")
    exports = EXPORTS

    @classmethod
    def train(cls, data: Dataset, params: MixtureParams, uses: Uses) -> Self:
        """The rows, or `dev` if there is any, must be text that the parts were not trained on."""
        parts = _language_models(uses)
        params = _with_tokeniser(params, parts)
        words, renamings = united([part.vocabulary.words for part in parts.values()])
        arrays = Vocabulary.of(words).to_arrays()
        arrays |= {f"ids_{i}": renamed for i, renamed in enumerate(renamings)}
        state = State(arrays, parts=dict(parts))
        weights = np.array(params.weights)
        if not params.weights:
            weights = cls(params, state)._fit(data)
        elif len(weights) != len(parts) or not (np.isfinite(weights) & (weights > 0)).all():
            raise InputError(
                f"weights is {','.join(map(str, params.weights))}, but must be one number above 0 "
                f"for each of {', '.join(parts)}."
            )
        state.meta["weights"] = (weights / weights.sum()).tolist()
        model = cls(params, state)
        listed = ", ".join(f"{name} {weight:.4g}" for name, weight in model.weights.items())
        state.notes.append(f"The weights are {listed}.")
        return model

    def _fit(self, data: Dataset) -> Float64Array:
        def probs_of(texts: pa.Array) -> Arrays:
            ids, lines, _, _ = self.encode(texts)
            probs = np.array([own for own, _ in self._each(ids, lines)])
            return {"probs": probs.compress(ids != BOS, axis=1)}

        shards, trace = data.shards(), Trace("Fitting weights")
        for rows in filter(None, (data.dev, data)):
            if not len(shards):
                for shard in parallel_map(probs_of, (b["text"] for b in rows.batches(1 << 18))):
                    if shard["probs"].size:
                        shards.add(shard)
        if not len(shards):
            raise no_usable_rows("A mixture needs held-out text to fit on, or else weights.")
        weights = fit_weights(shards, len(self.parts), trace)
        self.state.trace = trace.iterations
        return weights

    @cached_property
    def parts(self) -> dict[str, LanguageModel[Any]]:
        return _language_models(self.state.parts)

    @property
    def weights(self) -> dict[str, float]:
        return dict(zip(self.parts, self.state.meta["weights"], strict=True))

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return next(iter(self.parts.values())).tokenizer

    @cached_property
    def order(self) -> int:
        return max(part.order for part in self.parts.values())

    @cached_property
    def _renamings(self) -> list[Int32Array]:
        """For each part, the mixture's ids of its words."""
        return [self.state.arrays[f"ids_{i}"] for i in range(len(self.parts))]

    @cached_property
    def _own_ids(self) -> list[Int32Array]:
        """For each part, its ids of the mixture's words."""
        tables = [np.full(len(self.vocabulary), UNK, np.int32) for _ in self.parts]
        for table, renamed in zip(tables, self._renamings, strict=True):
            table[renamed] = np.arange(len(renamed))
        return tables

    def _each(self, ids: Int32Array, lines: Int64Array) -> Iterable[tuple[Float64Array, ByteArray]]:
        """Each part's probabilities and n-gram lengths."""
        for part, table in zip(self.parts.values(), self._own_ids, strict=True):
            own = table[ids]
            log_probs, lengths = part.score_ids(own, lines)
            known = (own != UNK) | (ids == UNK)
            yield np.maximum(np.exp(log_probs * np.log(10)), _TINY) * known, lengths

    def score_ids(self, ids: Int32Array, lines: Int64Array) -> tuple[Float64Array, ByteArray]:
        probs, longest = np.zeros(len(ids)), np.zeros(len(ids), np.uint8)
        for weight, (own, lengths) in zip(
            self.weights.values(), self._each(ids, lines), strict=True
        ):
            probs += weight * own
            np.maximum(longest, lengths, out=longest)
        return np.log10(probs), longest

    def next_log_probs(self, history: Int32Array) -> Float64Array:
        probs: Float64Array = np.full(len(self.vocabulary), _TINY)
        for i, (name, part) in enumerate(self.parts.items()):
            own = part.next_log_probs(self._own_ids[i][history])
            probs[self._renamings[i]] += self.weights[name] * np.exp(own * np.log(10))
        return np.log10(probs)

    def export(self, format: str) -> Iterable[bytes]:
        words = self.vocabulary.words
        if format == "vocabulary":
            return vocabulary_bytes(words)
        return arpa_bytes(merge(self._tries(), len(words), self.score_ids), words)

    def _tries(self) -> list[tuple[Trie, Int32Array]]:
        tries = []
        for (name, part), renamed in zip(self.parts.items(), self._renamings, strict=True):
            if isinstance(part, Mixture):
                tries += [(trie, renamed[inner]) for trie, inner in part._tries()]
            elif isinstance(part, Ngram):
                tries.append((part.plain_trie, renamed))
            else:
                raise InputError(
                    f'The part "{name}" is of the kind {part.kind}, which has no n-grams of words '
                    "to list. Only a mixture of ngram models can be exported as ARPA."
                )
        return tries

    def pictures(self, sample: pa.RecordBatch) -> list[AnyPicture]:
        weights = Bars(
            title="Weights",
            caption="How much of each prediction comes from each model.",
            labels=list(self.weights),
            values=list(self.weights.values()),
        )
        return [weights, *super().pictures(sample)]


def _language_models(uses: Uses) -> dict[str, LanguageModel[Any]]:
    parts = {}
    for name, model in uses.items():
        if not isinstance(model, LanguageModel):
            raise InputError(f'"{name}" is of the kind {model.kind}, but must be a language model.')
        parts[name] = model
    if len(parts) < 2:
        raise InputError("A mixture needs two models or more: --use news=MODEL --use web=MODEL.")
    return parts


def _with_tokeniser(params: MixtureParams, parts: dict[str, LanguageModel[Any]]) -> MixtureParams:
    """The parameters with the parts' own for the tokeniser, on which they must agree."""
    (first, model), *others = parts.items()
    for name, other in others:
        if other.tokenizer.fingerprint != model.tokenizer.fingerprint:
            raise InputError(
                f'"{first}" and "{name}" tokenise or normalise text differently, so their words '
                "cannot be mixed. Train them alike. An ARPA file counts as whitespace, unless it "
                "is first saved with `train ngram --use source=FILE --tokenizer ...`."
            )
    shared = {}
    for name, setting in TextParams.describe().items():
        if name not in Params.describe() and not setting.is_file:
            shared[name] = getattr(model.params, name)
            if getattr(params, name) not in (setting.default, shared[name]):
                raise InputError(f"A mixture takes {name} from its parts, so set it for them.")
    return msgspec.structs.replace(params, **shared)
