"""Mixture weights by EM (Jelinek and Mercer 1980)."""

import numpy as np

from gramline.core.arrays import Arrays, Float64Array
from gramline.models.common.shards import Shards
from gramline.models.common.trace import Trace

MOST_ITERATIONS = 500
TOLERANCE = 1e-8  # Of the mean log-likelihood of a token, in nats.
# A part's own words have no probability from the others, so its weight must never reach 0.
LEAST_WEIGHT = 1e-6


def fit_weights(shards: Shards, parts: int, trace: Trace) -> Float64Array:
    """Each shard has `probs`, with a row for each part and a column for each held-out token."""
    weights = np.full(parts, 1 / parts)
    for _ in trace.iterate("em", MOST_ITERATIONS, TOLERANCE):
        totals = shards.sum(expect, {"weights": weights})
        tokens = totals["shares"].sum()
        trace.record(totals["log_likelihood"] / tokens)
        weights = np.maximum(totals["shares"] / tokens, LEAST_WEIGHT)
        weights /= weights.sum()
    return weights


def expect(shard: Arrays, parameters: Arrays) -> Arrays:
    """How many of the tokens each part is responsible for."""
    probs, weights = shard["probs"], parameters["weights"]
    mixed = np.einsum("p,pt->t", weights, probs)
    shares = weights * np.einsum("pt,t->p", probs, 1 / mixed)
    return {"shares": shares, "log_likelihood": np.log(mixed).sum()}
