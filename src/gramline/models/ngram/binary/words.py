"""A binary file's vocabulary: a hash of each word, and usually the words themselves at its end."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gramline.core.arrays import (
    ByteArray,
    Int32Array,
    UInt64Array,
    frozen,
    offsets_of,
    strings_from,
)
from gramline.core.errors import InputError
from gramline.kernels import kernel
from gramline.kernels.hashing import short_word
from gramline.kernels.intrinsics import load_word
from gramline.models.ngram.binary.header import Cursor
from gramline.models.text.sentences import FIRST_WORD, MARKS, sorted_words
from gramline.models.text.tokens import Tokens
from gramline.models.text.vocabulary import UNKNOWN, Vocabulary

_MULTIPLIER, _SHIFT = np.uint64(0xC6A4A7935BD1E995), np.uint64(47)  # Those of MurmurHash64A.


class Words(NamedTuple):
    vocabulary: Vocabulary
    file_ids: Int32Array  # The file's id for each of ours. A missing sentence mark is <unk>.


class HashedVocabulary(Vocabulary):
    """For a file built with `build_binary -v`, which can find a word but not spell one."""

    def __init__(self, name: str, hashes: UInt64Array) -> None:
        super().__init__()
        self._name, self._hashes, self._size = name, hashes, len(hashes)

    @property
    def words(self) -> pa.Array:
        raise InputError(
            f"{self._name} was built without its words, so it can only score text. For anything "
            "else, run build_binary without -v."
        )

    @cached_property
    def _by_hash(self) -> tuple[UInt64Array, Int32Array]:
        ids = np.argsort(self._hashes).astype(np.int32)
        return self._hashes[ids], ids

    def find(self, tokens: Tokens) -> Int32Array:
        wanted, (hashes, ids) = word_hashes(tokens), self._by_hash
        places = np.searchsorted(hashes, wanted).clip(max=len(ids) - 1)
        return np.where(hashes[places] == wanted, ids[places], np.int32(UNKNOWN))


def read_words(cursor: Cursor, hashes: UInt64Array, has_words: bool) -> Words:
    """`hashes` has those of the file's words in its order, but not that of <unk>, which is 0."""
    mark_hashes = word_hashes(Tokens.whole(pa.array(MARKS)))
    hashes = np.concatenate([mark_hashes[:1], hashes])
    ordered = np.sort(hashes)
    cursor.expect((ordered[1:] != ordered[:-1]).all(), "it has a word twice")
    marks = [np.argmax(hashes == mark) for mark in mark_hashes]
    others = np.delete(np.arange(len(hashes)), marks)
    file_ids = np.concatenate([marks, others]).astype(np.int32)
    if not has_words:
        cursor.expect(cursor.at == len(cursor.data), "it is longer than its header says")
        hashed = HashedVocabulary(cursor.name, np.concatenate([mark_hashes, hashes[others]]))
        return Words(hashed, frozen(file_ids))
    listed = _listed_words(cursor, len(hashes))
    matches = word_hashes(Tokens.whole(listed)) == hashes
    cursor.expect(matches.all(), f"its word number {matches.argmin():,} does not match its hash")
    unsorted = pa.concat_arrays([pa.array(MARKS, listed.type), listed.take(others)])
    words, renamed = sorted_words(unsorted, np.arange(len(unsorted)))
    file_ids[renamed[FIRST_WORD:]] = others
    return Words(Vocabulary.of(words), frozen(file_ids))


def _listed_words(cursor: Cursor, count: int) -> pa.Array:
    """The words that end the file, each with a NUL after it."""
    text = cursor.data[cursor.at :]
    cursor.expect(text[:6].tobytes() == b"<unk>\0", "its words are not where its header says")
    listed = len(text) - np.count_nonzero(text)
    problem = f"it lists {listed:,} words, and not {count:,}, so it may be cut short"
    cursor.expect(listed == count and text[-1] == 0, problem)
    lengths = np.diff(np.flatnonzero(text == 0), prepend=-1) - 1
    return strings_from(text[text != 0], offsets_of(lengths))


def word_hashes(tokens: Tokens) -> UInt64Array:
    hashes = np.empty(len(tokens.spans), np.uint64)
    _murmur(tokens.data, tokens.spans, hashes)
    return hashes


@kernel
def _murmur(data: ByteArray, spans: Int32Array, hashes: UInt64Array) -> None:
    """Appleby's MurmurHash64A of each span, with the seed 0."""
    for i in range(hashes.size):
        at, stop = np.int64(spans[i, 0]), np.int64(spans[i, 1])
        state = np.uint64(stop - at) * _MULTIPLIER
        while at + 8 <= stop:
            eight = load_word(data, at) * _MULTIPLIER
            state = (state ^ (eight ^ eight >> _SHIFT) * _MULTIPLIER) * _MULTIPLIER
            at += 8
        if at < stop:
            state = (state ^ short_word(data, at, stop - at)) * _MULTIPLIER
        state = (state ^ state >> _SHIFT) * _MULTIPLIER
        hashes[i] = state ^ state >> _SHIFT
