"""One weight for each component: given, or fitted by EM (Jelinek and Mercer 1980)."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from gramline.core.arrays import Arrays, Float64Array
from gramline.core.errors import InputError
from gramline.core.threads import parallel_map
from gramline.models.common.trace import Iteration, Trace
from gramline.models.contract import State
from gramline.models.dataset import Dataset, no_usable_rows

MOST_ITERATIONS = 500
TOLERANCE = 1e-8  # Of the mean log-likelihood of a token, in nats.
# A word that only one component knows has no probability from the others, so no weight may be 0.
LEAST_WEIGHT = 1e-6
_SHARD_TEXT_BYTES = 1 << 18

TokenProbs = Callable[[pa.Array], Float64Array]  # From texts to an array by component and token.


def set_weights(state: State, given: tuple[float, ...], data: Dataset, probs: TokenProbs) -> None:
    """Saves the `given` weights or, if there are none, those that fit the rows best."""
    names, weights = list(state.parts), np.array(given)
    if not given and len(names) == 1:
        state.meta["weights"] = [1.0]
        return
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
