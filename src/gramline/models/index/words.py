"""A shard's words. A `Vocabulary` is quicker to ask, but takes four times the space."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gramline.core.arrays import (
    Array,
    ByteArray,
    Int32Array,
    Int64Array,
    joined_ranges,
    offsets_of,
    string_bytes,
    strings_from,
)
from gramline.kernels import kernel
from gramline.kernels.hashing import hash_bytes
from gramline.models.index.packed import Packed, number_at
from gramline.models.text.tokens import Tokens
from gramline.models.text.vocabulary import UNKNOWN

ROW_END = 0  # The id that follows each row. Its word is "", which no token is.


class Words(NamedTuple):
    letters: ByteArray
    word_offsets: Packed
    slots: Packed  # Ids by hash, with open addressing. ROW_END is in the free ones.

    @classmethod
    def of(cls, words: pa.Array) -> "Words":
        letters, offsets = string_bytes(words)
        slots = np.zeros(len(words) * 3 // 2 + 1, np.int32)
        _fill_slots(letters, offsets, slots)
        return cls(letters, Packed.of(offsets), Packed.of(slots))

    @property
    def size(self) -> int:
        return self.word_offsets.size - 1

    def whole(self) -> pa.Array:
        return strings_from(self.letters, self.word_offsets.whole())

    def take(self, ids: Array) -> pa.Array:
        starts, stops = self.word_offsets.take(ids), self.word_offsets.take(ids + 1)
        return strings_from(
            self.letters[joined_ranges(starts, stops - starts)], offsets_of(stops - starts)
        )

    def find(self, tokens: Tokens) -> Int32Array:
        """The id of each token, or UNKNOWN."""
        ids = np.empty(len(tokens.spans), np.int32)
        _find(self, tokens.data, tokens.spans, ids)
        return ids


@kernel
def _first_slot(letters: ByteArray, start: Any, stop: Any, slots: int) -> Any:
    """Where the search for a word starts. It goes on downwards, and wraps around."""
    return np.int64(hash_bytes(letters, start, stop, 0) >> np.uint64(32)) * slots >> 32


@kernel
def _fill_slots(letters: ByteArray, offsets: Int64Array, slots: Int32Array) -> None:
    for word in range(1, offsets.size - 1):
        slot = _first_slot(letters, offsets[word], offsets[word + 1], slots.size)
        while slots[slot] != ROW_END:
            slot = (slot or slots.size) - 1
        slots[slot] = word


@kernel
def _find(words: Words, data: ByteArray, spans: Int32Array, ids: Int32Array) -> None:
    for token in range(ids.size):
        start, length = np.int64(spans[token, 0]), spans[token, 1] - spans[token, 0]
        slot = _first_slot(data, start, start + length, words.slots.size)
        ids[token] = UNKNOWN
        word = number_at(words.slots, slot)
        while word != ROW_END:
            first, same = number_at(words.word_offsets, word), 0
            if number_at(words.word_offsets, word + 1) - first == length:
                while same < length and words.letters[first + same] == data[start + same]:
                    same += 1
                if same == length:
                    ids[token] = word
                    break
            slot = (slot or words.slots.size) - 1
            word = number_at(words.slots, slot)
