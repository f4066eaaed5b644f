"""What an unknown word costs to spell, so that a small vocabulary gains nothing by its gaps."""

from typing import Any

import numpy as np
import pyarrow as pa

from gramline.core.arrays import (
    ByteArray,
    Float32Array,
    Float64Array,
    Int32Array,
    Int64Array,
    frozen,
    string_bytes,
)
from gramline.kernels import inline, kernel
from gramline.models.text.tokens import Tokens

EDGE = 256  # Before a word's first byte, and after its last.


class Spelling:
    """A bigram model of bytes, from a vocabulary's distinct words, with Witten-Bell smoothing."""

    def __init__(self, words: pa.Array) -> None:
        pairs = np.zeros((EDGE + 1, EDGE + 1))
        _count_pairs(*string_bytes(words), pairs)
        unigrams = _smoothed(pairs.sum(axis=0, keepdims=True), np.full(EDGE + 1, 1 / (EDGE + 1)))
        self.table: Float32Array = frozen(np.log10(_smoothed(pairs, unigrams)).astype(np.float32))

    def log10_probs(self, words: pa.Array) -> Float64Array:
        tokens = Tokens.whole(words)
        return self.of_spans(tokens.data, tokens.spans)

    def of_spans(self, data: ByteArray, spans: Int32Array) -> Float64Array:
        log_probs = np.empty(len(spans))
        _spell_all(self.table, data, spans, log_probs)
        return log_probs


def _smoothed(counts: Float64Array, lower_order: Float64Array) -> Float64Array:
    types = np.maximum(np.count_nonzero(counts, axis=1, keepdims=True), 1)
    return np.asarray((counts + types * lower_order) / (counts.sum(axis=1, keepdims=True) + types))


@kernel
def _count_pairs(data: ByteArray, offsets: Int64Array, pairs: Float64Array) -> None:
    for word in range(offsets.size - 1):
        previous = EDGE
        for i in range(offsets[word], offsets[word + 1]):
            pairs[previous, data[i]] += 1
            previous = int(data[i])
        pairs[previous, EDGE] += 1


@inline
def spell(table: Float32Array, data: ByteArray, start: Any, stop: Any) -> float:
    """The log10 probability of the word data[start:stop]."""
    log_prob, previous = 0.0, np.int64(EDGE)
    for i in range(start, stop):
        log_prob += table[previous, data[i]]
        previous = np.int64(data[i])
    return float(log_prob + table[previous, EDGE])


@kernel
def _spell_all(
    table: Float32Array, data: ByteArray, spans: Int32Array, log_probs: Float64Array
) -> None:
    for i in range(len(spans)):
        log_probs[i] = spell(table, data, spans[i, 0], spans[i, 1])
