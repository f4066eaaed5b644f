"""A language model's words as a trie of bytes, which tells what a half-spelt word may become."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gramline.core.arrays import (
    BoolArray,
    ByteArray,
    Float32Array,
    Float64Array,
    Int32Array,
    Int64Array,
    frozen,
    string_bytes,
)
from gramline.kernels import kernel
from gramline.models.common.search.paths import NONE
from gramline.models.decoding.labels import END_BYTE
from gramline.models.text.sentences import EOS

ROOT = 0


class Lexicon(NamedTuple):
    """A node is a prefix of some words. Scores are log10 probabilities without context."""

    first_child: Int32Array
    next_sibling: Int32Array
    last_byte: ByteArray
    word: Int32Array  # The id of the word that the node spells, or NONE.
    best: Float32Array  # The score of the likeliest word with this prefix.
    hot_share: Float32Array  # How much of a hot word the node spells, from 0 to 1.

    @classmethod
    def of(
        cls, words: pa.Array, ids: Int32Array, scores: Float64Array, hot: BoolArray
    ) -> "Lexicon":
        """Of words that are spelt alike, the likeliest stands for all."""
        data, offsets = string_bytes(words)
        data, offsets = np.append(data, np.uint8(END_BYTE)), np.append(offsets, len(data) + 1)
        ids = np.append(ids, np.int32(EOS))
        scores = np.append(scores, 0)
        hot = np.append(hot, False)
        size = len(data) + 1
        first_child, next_sibling, word = np.full((3, size), NONE, np.int32)
        best, hot_share = np.full(size, -np.inf, np.float32), np.zeros(size, np.float32)
        lexicon = cls(first_child, next_sibling, np.zeros(size, np.uint8), word, best, hot_share)
        # Likely words go in first, so that their bytes are the first that a search meets.
        size = _insert(lexicon, data, offsets, np.argsort(-scores), ids, scores, hot)
        return cls._make(frozen(column[:size].copy()) for column in lexicon)


@kernel
def child_of(lexicon: Lexicon, node: Any, byte: Any) -> Any:
    child = np.int64(lexicon.first_child[node])
    while child != NONE and lexicon.last_byte[child] != byte:
        child = np.int64(lexicon.next_sibling[child])
    return child


@kernel
def _insert(
    lexicon: Lexicon,
    data: ByteArray,
    offsets: Int64Array,
    order: Int64Array,
    ids: Int32Array,
    scores: Float64Array,
    hot: BoolArray,
) -> int:
    """Gives the number of nodes."""
    first_child, next_sibling, last_byte, word, best, hot_share = lexicon
    size = 1
    for i in order:
        node, length = ROOT, offsets[i + 1] - offsets[i]
        for depth in range(length):
            byte, child, sibling = data[offsets[i] + depth], int(first_child[node]), NONE
            while child != NONE and last_byte[child] != byte:
                sibling, child = child, int(next_sibling[child])
            if child == NONE:
                child, size = size, size + 1
                last_byte[child], best[child] = byte, scores[i]
                if sibling == NONE:
                    first_child[node] = child
                else:
                    next_sibling[sibling] = child
            node = child
            if hot[i]:
                hot_share[node] = max(hot_share[node], (depth + 1) / length)
        if word[node] == NONE:
            word[node] = ids[i]
    return size
