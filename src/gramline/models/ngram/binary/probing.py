"""The probing structure: for each length of n-gram, a hash table with linear probing.

An entry is a 64-bit key, a log probability and, below the top order, a backoff. The key 0 marks a
free bucket. An n-gram's key is made from the key of its suffix and from its first word, so the
n-grams that end at a word are found from the shortest to the longest. Unigrams are a plain array.
"""

from typing import Any, NamedTuple

import numpy as np

from gramline.core.arrays import (
    Array,
    ByteArray,
    Int32Array,
    Int64Array,
    UInt64Array,
    frozen,
    offsets_of,
)
from gramline.kernels import inline, kernel
from gramline.kernels.intrinsics import load_word, prefetch
from gramline.models.ngram.binary.header import PROBING_WITH_RESTS, Cursor, Header
from gramline.models.ngram.binary.values import are_sound, as_backoff, as_log_prob

_SUFFIX_FACTOR, _WORD_FACTOR = np.uint64(8978948897894561157), np.uint64(17894857484156487943)
_KEY_BYTES, _FLOAT_BYTES = 8, 4
_HALF = np.uint64(32)
_WORD_ENTRY = np.dtype([("hash", "<u8"), ("id", "<u4")])
# Where a table starts, the bytes of an entry, its buckets, and how many n-grams the header gives.
_LEVEL = np.dtype([(name, np.int64) for name in ("start", "stride", "buckets", "count")])


class Probing(NamedTuple):
    data: ByteArray  # The whole file.
    file_ids: Int32Array
    layout: Array  # A _LEVEL for each length of n-gram.

    @property
    def levels(self) -> Int64Array:
        """As in our trie: how many n-grams are shorter than each length."""
        return offsets_of(self.layout["count"])


def read_layout(cursor: Cursor, header: Header) -> tuple[UInt64Array, Array]:
    """The hashes of the words by id, and the levels."""
    ratio = header.buckets_per_entry
    cursor.expect(1 <= ratio < 1e6, f"it announces {ratio:g} buckets for each entry")

    def buckets(count: int) -> int:
        return max(count + 1, int(np.float32(ratio) * np.float32(count)))  # Rounded as the file is.

    version, words = cursor.take(8, "its vocabulary").view("<u4").tolist()
    table = cursor.take(buckets(header.counts[0]) * _WORD_ENTRY.itemsize, "its vocabulary")
    entries = table.view(_WORD_ENTRY)
    entries = entries[entries["hash"] != 0]
    entries = entries[np.argsort(entries["id"])]
    # The count leaves out <unk> if the ARPA file did, but there is always a place for it.
    is_whole = version == 0 and words == len(entries) + 1 <= header.counts[0] + 1
    is_whole = is_whole and np.array_equal(entries["id"], np.arange(1, words))
    cursor.expect(is_whole, "its vocabulary has wrong ids")

    weights = _FLOAT_BYTES * (3 if header.structure == PROBING_WITH_RESTS else 2)
    start = cursor.skip((header.counts[0] + 1) * weights, "its 1-grams")
    levels = [(start, weights, words, words)]
    for n, count in enumerate(header.counts[1:], 2):
        stride = _KEY_BYTES + (weights if n < len(header.counts) else _FLOAT_BYTES)
        start = cursor.skip(buckets(count) * stride, f"its {n}-grams")
        levels.append((start, stride, buckets(count), count))
    return entries["hash"], frozen(np.array(levels, _LEVEL))


@kernel
def is_sound(tables: Probing, n: int) -> bool:
    """Whether the table of n-grams has numbers only, a free bucket, and each key in its place."""
    data, level, sound = tables.data, tables.layout[n - 1], True
    start, stride, buckets = level["start"], level["stride"], level["buckets"]
    if n == 1:
        for word in range(buckets):
            both = load_word(data, start + word * stride)
            sound &= are_sound(as_log_prob(both), as_backoff(both >> _HALF))
        return sound
    # A key lies at its first bucket or after it, with no free one between. Runs wrap around.
    run = used = 0
    while run < buckets and load_word(data, start + (buckets - 1 - run) * stride):
        run += 1
    for bucket in range(buckets):
        key = load_word(data, start + bucket * stride)
        distance = bucket - np.int64(key % np.uint64(buckets))
        log_prob, backoff = _weights(data, start + bucket * stride, stride)
        is_used = key != 0
        sound &= (distance + buckets * (distance < 0)) * is_used <= run
        sound &= are_sound(log_prob, backoff)
        run, used = (run + 1) * is_used, used + is_used
    # There are more entries than announced if the ARPA file lacked some suffixes.
    return bool(sound and level["count"] <= used < buckets)


@inline
def _weights(data: ByteArray, entry: Any, stride: Any) -> tuple[Any, Any]:
    """Each float is read as the upper half of eight bytes, so that none lies past the entry."""
    log_prob = as_log_prob(load_word(data, entry + _FLOAT_BYTES) >> _HALF)
    if stride == _KEY_BYTES + _FLOAT_BYTES:
        return log_prob, np.float32(0)
    return log_prob, as_backoff(load_word(data, entry + _KEY_BYTES) >> _HALF)


# The three steps of `scoring.py`, which compiles them.


def unigram(tables: Any, word: Any) -> tuple[Any, Any]:
    level = tables.layout[0]
    both = load_word(tables.data, level["start"] + word * level["stride"])
    return as_log_prob(both), as_backoff(both >> _HALF)


def aim(tables: Any, n: int, suffix: Any, word: Any) -> tuple[Any, Any]:
    """The n-gram's key and its first bucket, which it starts to fetch."""
    level = tables.layout[np.uint64(n - 1)]
    key = np.uint64(suffix) * _SUFFIX_FACTOR ^ np.uint64(word + 1) * _WORD_FACTOR
    bucket = np.int64(key % np.uint64(level["buckets"]))
    entry = level["start"] + bucket * level["stride"]
    prefetch(tables.data, entry)
    prefetch(tables.data, entry + 64)  # The search often runs on into the next cache line.
    return np.int64(key), bucket


def find(tables: Any, n: int, key: Any, bucket: Any, word: Any) -> tuple[Any, Any, Any, Any]:
    data, level = tables.data, tables.layout[np.uint64(n - 1)]
    entry = level["start"] + bucket * level["stride"]
    end = level["start"] + level["buckets"] * level["stride"]
    held = np.int64(load_word(data, entry))
    while (held != key) & (held != 0):
        entry += level["stride"]
        entry = level["start"] if entry == end else entry
        held = np.int64(load_word(data, entry))
    log_prob, backoff = _weights(data, entry, level["stride"])
    return held != 0, key, log_prob, backoff
