"""Words and their ids. Look-ups compare bytes, so two words never share an id."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from gramline.core.arrays import (
    Array,
    Arrays,
    ByteArray,
    Int32Array,
    Int64Array,
    UInt64Array,
    frozen,
    strings_from,
)
from gramline.core.memory import check_free
from gramline.kernels import inline, kernel
from gramline.kernels.hashing import hash_bytes, mix, short_word
from gramline.kernels.intrinsics import load_word, prefetch
from gramline.models.text.tokens import Tokens

UNKNOWN = -1
FEWER_WORDS = "shrink the vocabulary with lowercase, fold_digits or the sentencepiece tokenizer"
_SMALL_BYTES = 32 << 20  # The table of one batch's words takes less.
_LONG = np.uint64(1 << 63)  # Set in a key that is a hash, and so may be that of another word too.
_BLOCK = 256  # So many tokens have their slots prefetched together.


class Vocabulary:
    """Ids count from 0 in the order in which words were added. Only `add` is not thread-safe."""

    def __init__(self) -> None:
        self._size = 0
        self._bytes = np.zeros(1024, np.uint8)
        self._offsets = np.zeros(1024, np.int64)
        # Open addressing, at most half full. A slot is a key and an id; the key 0 means it is free.
        self._slots = np.zeros(2 * 1024, np.uint64)

    @classmethod
    def of(cls, words: pa.Array) -> "Vocabulary":
        """Distinct words, whose ids are their positions."""
        vocabulary = cls()
        vocabulary.add(Tokens.whole(words))
        return vocabulary

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], name: str = "words") -> "Vocabulary":
        """A saved vocabulary, which cannot grow."""
        vocabulary = cls()
        vocabulary._bytes = arrays[f"{name}_bytes"]
        vocabulary._offsets = arrays[f"{name}_offsets"]
        vocabulary._slots = arrays[f"{name}_slots"]
        vocabulary._size = len(vocabulary._offsets) - 1
        return vocabulary

    def to_arrays(self, name: str = "words") -> Arrays:
        offsets = self._offsets[: self._size + 1]
        return {
            f"{name}_bytes": self._bytes[: offsets[-1]],
            f"{name}_offsets": offsets,
            f"{name}_slots": self._slots,
        }

    def __len__(self) -> int:
        return self._size

    @property
    def words(self) -> pa.Array:
        """The words by id."""
        return strings_from(self._bytes, self._offsets[: self._size + 1])

    @property
    def table(self) -> tuple[ByteArray, Int64Array, UInt64Array]:
        """What `find_ids` takes."""
        return frozen(self._bytes), frozen(self._offsets), frozen(self._slots)

    def find(self, tokens: Tokens) -> Int32Array:
        """The id of each token, or UNKNOWN."""
        ids = np.empty(len(tokens.spans), np.int32)
        find_ids(tokens.data, tokens.spans, *self.table, ids)
        return ids

    def add(self, tokens: Tokens) -> Int32Array:
        """The id of each token, with new ids for new words."""
        ids = np.empty(len(tokens.spans), np.int32)
        done = 0
        while True:
            table = self._bytes, self._offsets, self._slots
            done, self._size = _add(tokens.data, tokens.spans, done, *table, self._size, ids)
            if done == len(ids):
                return ids
            self._grow(int(tokens.spans[done, 1] - tokens.spans[done, 0]))

    def _grow(self, word_length: int) -> None:
        if 4 * self._size >= len(self._slots):  # Half full, as a slot takes two items.
            self._check_free(2 * self._slots.nbytes + self._offsets.nbytes)
            old, self._slots = self._slots, np.zeros(2 * len(self._slots), np.uint64)
            _rehash(old, self._slots)
            self._offsets = _enlarged(self._offsets[: self._size + 1], 2 * len(self._offsets))
        # The bytes grow to three times what the next word needs.
        used = int(self._offsets[self._size])
        if (size := 3 * (used + word_length)) > len(self._bytes):
            self._check_free(used + word_length)
            self._bytes = _enlarged(self._bytes[:used], size)

    def _check_free(self, size: int) -> None:
        if size > _SMALL_BYTES:
            check_free(size, f"Over {self._size:,} distinct words", FEWER_WORDS)


def _enlarged(array: Array, size: int) -> Array:
    """A copy with zeros at its end. They take no memory until they are written to."""
    larger = np.zeros(size, array.dtype)
    larger[: len(array)] = array
    return larger


@inline
def _key(data: ByteArray, start: Any, stop: Any) -> Any:
    """The bytes and length of a word of up to seven bytes, or else its hash with the _LONG bit."""
    length = stop - start
    if length < 8:
        return short_word(data, start, length) | np.uint64(length + 1) << np.uint64(56)
    return hash_bytes(data, start, stop, 0) | _LONG


@inline
def _first_slot(key: Any, slots: UInt64Array) -> Any:
    return mix(key) & np.uint64(slots.size - 2)


@inline
def _next_slot(slot: Any, slots: UInt64Array) -> Any:
    return (slot + np.uint64(2)) & np.uint64(slots.size - 1)


@inline
def _same(data: ByteArray, start: Any, stop: Any, words: ByteArray, first: Any, last: Any) -> bool:
    """Compares two words of eight bytes or more."""
    same = stop - start == last - first and load_word(data, stop - 8) == load_word(words, last - 8)
    i = 0
    while same and start + i + 8 < stop:
        same = load_word(data, start + i) == load_word(words, first + i)
        i += 8
    return bool(same)


@inline
def _probe(
    key: Any,
    data: ByteArray,
    start: Any,
    stop: Any,
    words: ByteArray,
    offsets: Int64Array,
    slots: UInt64Array,
) -> Any:
    """The word's slot, or the free one where it belongs."""
    slot = _first_slot(key, slots)
    searching = True
    while searching:
        searching = slots[slot] != key and slots[slot] != 0
        if slots[slot] == key and key >= _LONG:
            word = np.int64(slots[slot + np.uint64(1)])
            searching = not _same(data, start, stop, words, offsets[word], offsets[word + 1])
        if searching:
            slot = _next_slot(slot, slots)
    return slot


@inline
def _fetch_keys(data: ByteArray, spans: Int32Array, slots: UInt64Array, keys: UInt64Array) -> None:
    for t in range(len(spans)):
        keys[t] = _key(data, np.int64(spans[t, 0]), np.int64(spans[t, 1]))
        prefetch(slots, _first_slot(keys[t], slots))


@inline
def find_id(word: ByteArray, words: ByteArray, offsets: Int64Array, slots: UInt64Array) -> Any:
    slot = _probe(_key(word, 0, word.size), word, 0, word.size, words, offsets, slots)
    return np.int64(slots[slot + np.uint64(1)]) if slots[slot] else UNKNOWN


@kernel
def find_ids(
    data: ByteArray,
    spans: Int32Array,
    words: ByteArray,
    offsets: Int64Array,
    slots: UInt64Array,
    ids: Int32Array,
) -> None:
    keys = np.empty(_BLOCK, np.uint64)
    for first in range(0, ids.size, _BLOCK):
        block_ids = ids[first : first + _BLOCK]
        block = spans[first : first + block_ids.size]
        _fetch_keys(data, block, slots, keys)
        for t in range(len(block)):
            slot = _probe(keys[t], data, block[t, 0], block[t, 1], words, offsets, slots)
            block_ids[t] = np.int64(slots[slot + np.uint64(1)]) if slots[slot] else UNKNOWN


@kernel
def _add(
    data: ByteArray,
    spans: Int32Array,
    done: int,
    words: ByteArray,
    offsets: Int64Array,
    slots: UInt64Array,
    size: int,
    ids: Int32Array,
) -> tuple[int, int]:
    """Goes on from token `done` until the arrays are full. Gives how far it got, and the size."""
    keys = np.empty(_BLOCK, np.uint64)
    for first in range(done, ids.size, _BLOCK):
        block, block_ids = spans[first : first + _BLOCK], ids[first : first + _BLOCK]
        _fetch_keys(data, block, slots, keys)
        for t in range(len(block)):
            start, stop = block[t, 0], block[t, 1]
            slot = _probe(keys[t], data, start, stop, words, offsets, slots)
            if not slots[slot]:
                end = offsets[size] + stop - start
                if 4 * size >= slots.size or end > words.size:
                    return first + t, size
                for i in range(stop - start):
                    words[offsets[size] + i] = data[start + i]
                slots[slot] = keys[t]
                slots[slot + np.uint64(1)] = size
                size += 1
                offsets[size] = end
            block_ids[t] = slots[slot + np.uint64(1)]
    return ids.size, size


@kernel
def _rehash(old: UInt64Array, slots: UInt64Array) -> None:
    for i in range(0, old.size, 2):
        if old[i]:
            slot = _first_slot(old[i], slots)
            while slots[slot]:
                slot = _next_slot(slot, slots)
            slots[slot] = old[i]
            slots[slot + np.uint64(1)] = old[i + 1]
