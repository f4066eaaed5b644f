"""A mixture's saved state: the united vocabulary, and weights by EM (Jelinek and Mercer 1980)."""

from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from gramline.core.arrays import Arrays, Float64Array
from gramline.core.errors import InputError
from gramline.core.threads import parallel_map
from gramline.models.common.language.model import LanguageModel
from gramline.models.common.trace import Iteration, Trace
from gramline.models.contract import Params, State
from gramline.models.dataset import Dataset, no_usable_rows
from gramline.models.mixture.params import MixtureParams
from gramline.models.text.sentences import united
from gramline.models.text.tokenizer import TextParams
from gramline.models.text.vocabulary import Vocabulary

MOST_ITERATIONS = 500
TOLERANCE = 1e-8  # Of the mean log-likelihood of a token, in nats.
# A word that only one component knows has no probability from the others, so no weight may be 0.
LEAST_WEIGHT = 1e-6
_SHARD_TEXT_BYTES = 1 << 18

Components = dict[str, LanguageModel[Any]]
TokenProbs = Callable[[pa.Array], Float64Array]  # From texts to an array by component and token.


def unweighted(params: MixtureParams, components: Components) -> tuple[MixtureParams, State]:
    """All of a mixture but its weights."""
    if len(components) < 2:
        raise InputError("A mixture needs two models or more: --use news=MODEL --use web=MODEL.")
    params = _with_tokeniser(params, components)
    words, mixture_ids = united([model.vocabulary.words for model in components.values()])
    arrays = Vocabulary.of(words).to_arrays()
    arrays |= {f"ids_{i}": ids for i, ids in enumerate(mixture_ids)}
    return params, State(arrays, parts=dict(components))


def _with_tokeniser(params: MixtureParams, components: Components) -> MixtureParams:
    """The parameters with the tokeniser's taken from the components, which must agree on them."""
    (first, model), *others = components.items()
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
                raise InputError(f"A mixture takes {name} from its models, so set it for them.")
    return msgspec.structs.replace(params, **shared)


def set_weights(state: State, given: tuple[float, ...], data: Dataset, probs: TokenProbs) -> None:
    """Saves the `given` weights or, if there are none, those that fit the rows best."""
    names, weights = list(state.parts), np.array(given)
    if not given:
        weights, state.trace = _fit_weights(data, probs, len(names))
    elif len(weights) != len(names) or not (np.isfinite(weights) & (weights > 0)).all():
        raise InputError(
            f"weights is {','.join(map(str, given))}, but must be one number above 0 "
            f"for each of {', '.join(names)}."
        )
    shares = state.meta["weights"] = (weights / weights.sum()).tolist()
    listed = ", ".join(f"{name} {share:.4g}" for name, share in zip(names, shares, strict=True))
    state.notes.append(f"The weights are {listed}.")


def _fit_weights(
    data: Dataset, token_probs: TokenProbs, count: int
) -> tuple[Float64Array, list[Iteration]]:
    shards, trace = data.shards(), Trace("Fitting weights")
    for rows in filter(None, (data.dev, data)):
        texts = (batch["text"] for batch in rows.batches(_SHARD_TEXT_BYTES))
        for probs in parallel_map(token_probs, texts):
            if probs.size:
                shards.add({"probs": probs})
        if len(shards):
            break
    else:
        raise no_usable_rows("A mixture needs held-out text to fit on, or else weights.")
    weights = np.full(count, 1 / count)
    for _ in trace.iterate("em", MOST_ITERATIONS, TOLERANCE):
        totals = shards.sum(expect, {"weights": weights})
        tokens = totals["shares"].sum()
        trace.record(totals["log_likelihood"] / tokens)
        weights = np.maximum(totals["shares"] / tokens, LEAST_WEIGHT)
        weights /= weights.sum()
    return weights, trace.iterations


def expect(shard: Arrays, parameters: Arrays) -> Arrays:
    """How many of the tokens each component is responsible for."""
    probs, weights = shard["probs"], parameters["weights"]
    mixed = np.einsum("c,ct->t", weights, probs)
    shares = weights * np.einsum("ct,t->c", probs, 1 / mixed)
    return {"shares": shares, "log_likelihood": np.log(mixed).sum()}
