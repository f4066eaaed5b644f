"""The trie structure, which holds each n-gram backwards: a node's child has one earlier word.

Each level is an array of bit-packed records: a word, its weights, and where its children start
in the next level. A quantised weight is an index into a table of floats. With `build_binary -a`,
a record has only a pointer's low bits, and a table lists the records at which the high bits rise.
"""

from typing import Any, NamedTuple

import numpy as np

from gramline.core.arrays import (
    Array,
    ByteArray,
    Float32Array,
    Int32Array,
    Int64Array,
    UInt64Array,
    frozen,
    offsets_of,
)
from gramline.kernels import kernel
from gramline.kernels.intrinsics import load_word, prefetch
from gramline.models.common.language.columns import read_bits
from gramline.models.common.language.trie import chunks
from gramline.models.ngram.binary.header import (
    ARRAY_TRIE,
    QUANTIZED_ARRAY_TRIE,
    QUANTIZED_TRIE,
    Cursor,
    Header,
)
from gramline.models.ngram.binary.values import are_sound, as_backoff, as_log_prob

_MOST_CODE_BITS = 25
_MOST_POINTER_BITS = 56
# A field lies `at` so many bits into a record. Tables are given by the byte where they start, which
# is 0 if there is none. `start` is the first record's bit.
_LEVEL = np.dtype(
    [
        (name, np.int64)
        for names in (
            ("count", "start", "stride", "word_bits"),
            ("prob_at", "prob_bits", "prob_table"),
            ("backoff_at", "backoff_bits", "backoff_table"),
            ("pointer_at", "pointer_bits", "rises", "rise_count"),
        )
        for name in names
    ]
)


class ReversedTrie(NamedTuple):
    data: ByteArray  # The whole file.
    file_ids: Int32Array
    layout: Array  # A _LEVEL for each length of n-gram.

    @property
    def levels(self) -> Int64Array:
        """As in our trie: how many n-grams are shorter than each length."""
        return offsets_of(self.layout["count"])


class Records(NamedTuple):
    """A range of one level, unpacked."""

    words: Int64Array
    log_probs: Float32Array
    backoffs: Float32Array
    pointers: Int64Array  # One more than there are records.


def read_layout(cursor: Cursor, header: Header) -> tuple[UInt64Array, Array]:
    """The hashes of the words by id, and the levels."""
    counts = header.counts
    cursor.expect(max(counts) <= 8 * len(cursor.data), "it is cut short, or its counts are wrong")
    vocabulary = cursor.take(8 * (counts[0] + 1), "its vocabulary").view("<u8")
    cursor.expect(vocabulary[0] == counts[0] - 1, "its vocabulary has the wrong size")
    levels = np.zeros(len(counts), _LEVEL)
    levels["count"], levels["word_bits"][1:] = counts, counts[0].bit_length()
    _read_weight_formats(cursor, header, levels)

    unigrams = levels[0]  # Two floats and a 64-bit pointer.
    unigrams["start"] = 8 * cursor.skip(16 * (counts[0] + 2), "its 1-grams")
    unigrams["stride"], unigrams["pointer_at"] = 128, 64
    unigrams["pointer_bits"] = _MOST_POINTER_BITS
    for n, level in enumerate(levels[1:], 2):
        level["pointer_at"] = level["word_bits"] + level["prob_bits"] + level["backoff_bits"]
        if n < len(counts):
            level["pointer_bits"] = counts[n].bit_length()
            if header.structure in (ARRAY_TRIE, QUANTIZED_ARRAY_TRIE):
                _read_rises(cursor, level, counts[n])
        level["stride"] = level["pointer_at"] + level["pointer_bits"]
        # One more record holds the last pointer, and eight spare bytes follow.
        size = ((counts[n - 1] + 1) * int(level["stride"]) + 7) // 8 + 8
        level["start"] = 8 * cursor.skip(size, f"its {n}-grams")
    return vocabulary[1:-1], frozen(levels)


def _read_weight_formats(cursor: Cursor, header: Header, levels: Array) -> None:
    levels["prob_at"], levels["prob_bits"] = levels["word_bits"], 31
    levels["backoff_at"], levels["backoff_bits"][:-1] = levels["word_bits"] + 31, 32
    levels["backoff_at"][0] = 32
    if header.structure not in (QUANTIZED_TRIE, QUANTIZED_ARRAY_TRIE):
        return
    section = "its quantisation tables"
    version, prob_bits, backoff_bits = cursor.take(8, section)[:3].tolist()
    widths_fit = (
        1 <= min(prob_bits, backoff_bits) <= max(prob_bits, backoff_bits) <= _MOST_CODE_BITS
    )
    cursor.expect(version == 2 and widths_fit, f"{section} have a wrong heading")
    for n, level in enumerate(levels[1:], 2):
        level["prob_bits"], level["prob_table"] = prob_bits, cursor.skip(4 << prob_bits, section)
        if n < len(levels):  # Here the backoff comes first in a record.
            level["backoff_at"], level["backoff_bits"] = level["word_bits"], backoff_bits
            level["backoff_table"] = cursor.skip(4 << backoff_bits, section)
            level["prob_at"] += backoff_bits


def _read_rises(cursor: Cursor, level: Any, last_pointer: int) -> None:
    """The file does not say how many high bits left the records: as many as save most space."""
    section = "its pointer tables"
    bits = last_pointer.bit_length()
    records = int(level["count"]) + 1
    start = cursor.at
    version, most_high_bits = cursor.take(2, section).tolist()
    cursor.expect(version == 0, f"{section} have a wrong heading")

    def cost(high_bits: int) -> int:
        return 64 * (last_pointer >> (bits - high_bits)) - records * high_bits

    low_bits = bits - min(range(min(bits, most_high_bits) + 1), key=cost)
    count = (last_pointer >> low_bits) + 1
    # The heading takes eight bytes, and seven more are allowed for aligning the table.
    cursor.skip(8 + 7 + 8 * count - 2, section)
    first = start + -start % 8 + 8
    level["pointer_bits"], level["rises"], level["rise_count"] = low_bits, first, count
    rises = cursor.data[first : first + 8 * count].view("<i8")
    cursor.expect(rises[0] == 0 and (rises[1:] >= rises[:-1]).all(), f"{section} are out of order")


def records_of(tables: ReversedTrie, n: int, chunk: slice) -> Records:
    size = chunk.stop - chunk.start
    weights = np.empty(size, np.float32), np.empty(size, np.float32)
    records = Records(np.empty(size, np.int64), *weights, np.empty(size + 1, np.int64))
    _unpack(tables, n, chunk.start, records)
    return records


def is_sound(tables: ReversedTrie, n: int) -> bool:
    """Whether the n-grams have numbers only, and pointers that lead to sorted, known words."""
    count = int(tables.layout["count"][n - 1])
    return all(
        _is_sound(tables, n, part.start, part.stop) for part in chunks(range(count), 1 << 24)
    )


@kernel
def _is_sound(tables: ReversedTrie, n: int, start: int, stop: int) -> bool:
    data, levels, sound = tables.data, tables.layout, True
    level = levels[n - 1]
    for record in range(start, stop):
        log_prob, backoff = _weights(data, level, record)
        sound &= are_sound(log_prob, backoff)
    if n == levels.size:
        return sound
    below, high = levels[n], _high_bits(data, level, start)
    first = child = _pointer(data, level, start, high)
    for record in range(start + 1, stop + 1):
        high = _next_high_bits(data, level, record, high)
        end, previous = _pointer(data, level, record, high), -1
        if not child <= end <= below["count"]:
            return False
        while child < end:
            word = _word(data, below, child)
            sound &= previous < word
            previous, child = word, child + 1
        sound &= previous < levels[0]["count"]
    ends_fit = (start > 0 or first == 0) and (stop < level["count"] or child == below["count"])
    return bool(sound and ends_fit)


@kernel
def _unpack(tables: ReversedTrie, n: int, start: int, records: Records) -> None:
    data, level = tables.data, tables.layout[n - 1]
    for i in range(records.words.size):
        records.words[i] = _word(data, level, start + i) if n > 1 else start + i
        records.log_probs[i], records.backoffs[i] = _weights(data, level, start + i)
    high = _high_bits(data, level, start)
    for i in range(records.pointers.size):
        high = _next_high_bits(data, level, start + i, high)
        records.pointers[i] = _pointer(data, level, start + i, high)


@kernel
def _word(data: ByteArray, level: Any, record: int) -> Any:
    return read_bits(data, level["start"] + record * level["stride"], level["word_bits"])


@kernel
def _weights(data: ByteArray, level: Any, record: int) -> tuple[Any, Any]:
    bit = level["start"] + record * level["stride"]
    log_prob = read_bits(data, bit + level["prob_at"], level["prob_bits"])
    backoff = read_bits(data, bit + level["backoff_at"], level["backoff_bits"])
    if level["prob_table"]:
        log_prob = np.int64(load_word(data, level["prob_table"] + 4 * log_prob))
    if level["backoff_table"]:
        backoff = np.int64(load_word(data, level["backoff_table"] + 4 * backoff))
    return as_log_prob(log_prob), as_backoff(backoff)


@kernel
def _high_bits(data: ByteArray, level: Any, record: int) -> int:
    """Those of a record's pointer: the place of the last rise that is not after the record."""
    low, size = 0, level["rise_count"]
    while size > 1:
        half = size >> 1
        low += half * (np.int64(load_word(data, level["rises"] + 8 * (low + half))) <= record)
        size -= half
    return low


@kernel
def _next_high_bits(data: ByteArray, level: Any, record: int, high: int) -> int:
    """`_high_bits`, given those of an earlier record."""
    while high + 1 < level["rise_count"]:
        if np.int64(load_word(data, level["rises"] + 8 * (high + 1))) > record:
            break
        high += 1
    return high


@kernel
def _pointer(data: ByteArray, level: Any, record: int, high: int) -> Any:
    bit = level["start"] + record * level["stride"] + level["pointer_at"]
    return high << level["pointer_bits"] | read_bits(data, bit, level["pointer_bits"])


# The three steps of `scoring.py`, which compiles them.


def unigram(tables: Any, word: Any) -> tuple[Any, Any]:
    return _weights(tables.data, tables.layout[0], word)


def aim(tables: Any, n: int, suffix: Any, word: Any) -> tuple[Any, Any]:
    """The range of the suffix's children. It starts to fetch the one where `word` should be."""
    data, above, level = tables.data, tables.layout[n - 2], tables.layout[n - 1]
    high = _high_bits(data, above, suffix)
    start = _pointer(data, above, suffix, high)
    stop = _pointer(data, above, suffix + 1, _next_high_bits(data, above, suffix + 1, high))
    guess = start + (stop - start) * word // tables.layout[0]["count"]
    prefetch(data, (level["start"] + guess * level["stride"]) >> 3)
    return start, stop


def find(tables: Any, n: int, start: Any, stop: Any, word: Any) -> tuple[Any, Any, Any, Any]:
    """Interpolation search. Ids are in the order of the words' hashes, so they lie evenly."""
    data, level = tables.data, tables.layout[n - 1]
    least, bound = 0, tables.layout[0]["count"]  # The words in the range lie from and below these.
    record = held = -1
    while start < stop and held != word:
        record = start + (stop - start) * (word - least) // (bound - least)
        held = _word(data, level, record)
        if held < word:
            start, least = record + 1, held + 1
        else:
            stop, bound = record, held
    log_prob, backoff = _weights(data, level, max(record, 0))
    return held == word, record, log_prob, backoff
