"""A row's n-grams, and what each weighs."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import (
    Array,
    Float32Array,
    Int32Array,
    Int64Array,
    frozen,
    lists_from,
    offsets_of,
)
from gramline.kernels import kernel
from gramline.models.text.bags import Bags
from gramline.models.text.tokenizer import Tokenizer
from gramline.models.text.tokens import Tokens, split

WEIGHTINGS = ("counts", "tfidf")


def ngrams(texts: pa.Array, tokenizer: Tokenizer, order: int) -> Tokens:
    """Every stretch of up to `order` tokens within a line, each as one token."""
    if tokenizer.params.tokenizer == "char":
        # The first and last words get the edges that the others have.
        tokens = tokenizer(pc.binary_join_element_wise(" ", texts, " ", ""))
    else:
        tokens = tokenizer(texts)
        if order > 1:
            # One space between words, so that equal n-grams are equal bytes.
            lines = pc.binary_join(lists_from(tokens.strings(), tokens.lines), " ")
            tokens = split(lines, "whitespace")._replace(rows=tokens.rows)
    if order == 1:
        return tokens
    lengths = np.diff(tokens.lines)
    longest = np.minimum(lengths, order)
    starts = offsets_of(longest * lengths - longest * (longest - 1) // 2)
    spans = np.empty((starts[-1], 2), np.int32)
    _join_spans(tokens.spans, tokens.lines, order, spans)
    return Tokens(tokens.data, spans, starts, tokens.rows)


def inverse_frequencies(frequencies: Array, documents: int) -> Float32Array:
    return np.asarray(1 + np.log((1 + documents) / (1 + frequencies)), np.float32)


def weigh(bags: Bags, weighting: str, idf: Float32Array) -> Float32Array:
    """The weight of each entry."""
    if weighting == "counts":
        return bags.counts.astype(np.float32)
    weights = np.empty(len(bags.words), np.float32)
    _tf_idf(bags.frozen(), frozen(idf), weights)
    return weights


@kernel
def _join_spans(spans: Int32Array, lines: Int64Array, order: int, joined: Int32Array) -> None:
    at = 0
    for line in range(lines.size - 1):
        for first in range(lines[line], lines[line + 1]):
            for last in range(first, min(first + order, lines[line + 1])):
                joined[at, 0], joined[at, 1] = spans[first, 0], spans[last, 1]
                at += 1


@kernel
def _tf_idf(bags: Bags, idf: Float32Array, weights: Float32Array) -> None:
    """idf × count / (count + ½), with each row scaled to unit length."""
    offsets, words, counts = bags
    for row in range(offsets.size - 1):
        squares = 1e-30
        for entry in range(offsets[row], offsets[row + 1]):
            count = np.float32(counts[entry])
            weights[entry] = idf[words[entry]] * count / (count + np.float32(0.5))
            squares += weights[entry] ** 2
        scale = squares**-0.5
        for entry in range(offsets[row], offsets[row + 1]):
            weights[entry] *= scale
