"""Texts as hashed tokens. There is no vocabulary to build."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gramline.core.arrays import Array, BoolArray, ByteArray, Int64Array, owners_of, string_bytes
from gramline.kernels import inline, kernel
from gramline.models.text import characters
from gramline.models.text.characters import CLASS_BITS, character_table, decode

# Kinds of character, and of token. A SIGN is a word by itself, in a script written without spaces.
SPACE, SYMBOL, NUMBER, LETTER, SIGN, END = range(6)
_ALONE, _DIGIT, _BLANK = characters.ALONE, characters.DIGIT, characters.SPACE
_FNV_PRIME = 0x100000001B3
_CAPITAL_A, _CAPITAL_Z, _TO_LOWER_CASE = ord("A"), ord("Z"), ord("a") - ord("A")
_SHORT_WORD = 3  # Its shape is the whole word. That of a longer one is its last two letters.
_CODE_BITS = 21  # Any code point fits in so many.
_SPELT_CHARACTERS = 60


class Words(NamedTuple):
    """The tokens of some rows: words, numbers and runs of symbols, and an END after each row."""

    keys: Int64Array  # Equal for words that differ only in ASCII case, and for all numbers.
    shapes: Int64Array  # A long word's ending and its capital, which hint at its part of speech.
    kinds: ByteArray
    spaced: BoolArray  # Whether a space or the edge of the row comes before it.
    spans: Int64Array  # Where it starts and stops in `data`.
    rows: Int64Array
    data: ByteArray

    @classmethod
    def of(cls, texts: pa.Array) -> "Words":
        data, offsets = string_bytes(texts)
        most = len(data) + len(texts)
        keys, shapes = np.empty(most, np.int64), np.empty(most, np.int64)
        kinds, spaced = np.empty(most, np.uint8), np.empty(most, np.bool_)
        spans, ends = np.empty((most, 2), np.int64), np.zeros(len(offsets), np.int64)
        _split(data, offsets, character_table(data), keys, shapes, kinds, spaced, spans, ends)
        size = ends[-1]
        return cls(
            keys[:size], shapes[:size], kinds[:size], spaced[:size], spans[:size],
            rows=owners_of(ends), data=data,
        )  # fmt: skip

    @property
    def row_count(self) -> int:
        return int(self.rows[-1]) + 1

    def between(self, first_row: int, stop_row: int) -> "Words":
        part = slice(*np.searchsorted(self.rows, [first_row, stop_row]))
        return Words(
            self.keys[part], self.shapes[part], self.kinds[part], self.spaced[part],
            self.spans[part], rows=self.rows[part] - first_row, data=self.data,
        )  # fmt: skip

    def spelling(self, position: int) -> str:
        if self.kinds[position] == NUMBER:
            return "<number>"
        start, stop = self.spans[position]
        return self.data[start:stop].tobytes().lower().decode(errors="replace")[:_SPELT_CHARACTERS]


def before(values: Array) -> Array:
    """For each token, the value of the one before. A row's first token follows an END."""
    return np.concatenate((values[-1:], values[:-1]))


def pair_keys(left: Int64Array, right: Int64Array) -> Int64Array:
    return left * 0x2545F4914F6CDD1D + right


@inline
def _kind(code: Any, character_class: Any) -> int:
    if character_class == _ALONE:  # These ranges hold unspaced scripts, but not their punctuation.
        return SIGN if 0xE00 <= code < 0x2000 or 0x3040 <= code < 0xFB00 else SYMBOL
    if character_class == _DIGIT:
        return NUMBER
    return SPACE if character_class == _BLANK else LETTER


@kernel
def _split(
    data: ByteArray,
    offsets: Int64Array,
    classes: ByteArray,
    keys: Int64Array,
    shapes: Int64Array,
    kinds: ByteArray,
    spaced: BoolArray,
    spans: Int64Array,
    ends: Int64Array,
) -> None:
    """Fills the arrays of `Words`, and `ends` with the number of tokens up to each row's end."""
    token = -1
    for row in range(offsets.size - 1):
        at, stop = offsets[row], offsets[row + 1]
        last_kind, last_code, length, capital = SPACE, 0, 0, 0
        while at < stop:
            code, width = decode(data, at)
            start, at = at, at + width
            kind = _kind(code, classes[code] & CLASS_BITS)
            if kind != SPACE:
                upper = 1 if _CAPITAL_A <= code <= _CAPITAL_Z else 0
                code += _TO_LOWER_CASE * upper
                in_word = NUMBER <= kind <= LETTER and NUMBER <= last_kind <= LETTER
                if not (in_word or kind == last_kind == SYMBOL):
                    token += 1
                    keys[token], kinds[token], spaced[token] = 0, kind, last_kind == SPACE
                    spans[token, 0], length, capital = start, 0, upper
                length += 1
                spans[token, 1] = at
                if kind == NUMBER or kinds[token] == NUMBER:
                    keys[token], shapes[token], kinds[token] = NUMBER, NUMBER, NUMBER
                else:
                    keys[token] = (keys[token] ^ code) * _FNV_PRIME
                    shape = keys[token] if length <= _SHORT_WORD else last_code << _CODE_BITS | code
                    shapes[token] = 2 * shape + capital
            last_kind, last_code = kind, code
        token += 1
        keys[token], shapes[token], kinds[token], spaced[token] = END, END, END, True
        spans[token, 0], spans[token, 1] = stop, stop
        ends[row + 1] = token + 1
