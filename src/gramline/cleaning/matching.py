"""Finding phrases and passages in text, whatever its case, punctuation and spacing."""

import unicodedata
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gramline.cleaning.characters import LAST_POINT, UNSPACED, WIDE, categories, character_flags
from gramline.core.arrays import (
    BoolArray,
    ByteArray,
    Int64Array,
    UInt32Array,
    UInt64Array,
    frozen,
    owners_of,
    string_bytes,
)
from gramline.kernels import kernel
from gramline.kernels.hashing import hash_pieces
from gramline.models.text.characters import decode
from gramline.models.text.tokenizer import composed

WINDOW = 24  # Letters that are matched at a time: about five English words.

_MULTIPLIER = 0x9E3779B97F4A7C15
_LEAVING = pow(_MULTIPLIER, WINDOW, 2**64)
# Entries of the folding table that are not letters, and flags on those that are.
_GAP, _INVISIBLE = 0, 1
_ALONE, _TWICE = 1 << 24, 1 << 25


class Folded(NamedTuple):
    """Texts as their letters and digits alone, in lower case.

    A Chinese, Japanese or Korean character stands twice, since it says as much as two letters.
    """

    letters: UInt32Array
    offsets: Int64Array  # Where each row's letters start.
    starts_word: BoolArray  # In a script with no spaces, every character does.


def fold(texts: pa.Array) -> Folded:
    data, offsets = string_bytes(composed(texts))
    folded = Folded(np.empty(len(data), np.uint32), offsets * 0, np.zeros(len(data), np.bool_))
    _fold(data, offsets, _folding_table(), folded)
    size = folded.offsets[-1]
    return Folded(folded.letters[:size], folded.offsets, folded.starts_word[:size])


@cache
def _folding_table() -> UInt32Array:
    category, flags = categories(), character_flags()
    table = np.arange(LAST_POINT + 1, dtype=np.uint32)
    for point in np.flatnonzero(np.isin(category, ["Lu", "Ll", "Lt", "Nd", "No"])).tolist():
        table[point] = ord(unicodedata.normalize("NFKC", chr(point)).upper().lower()[0])
    table[flags & UNSPACED != 0] |= _ALONE
    table[flags & WIDE != 0] |= _TWICE
    table[~np.isin(category.astype("U1"), ["L", "M", "N"])] = _GAP
    table[category == "Cf"] = _INVISIBLE
    table[0x307] = _INVISIBLE  # The dot that a Turkish capital I leaves when it is lowered.
    return frozen(table)


@kernel
def _fold(data: ByteArray, offsets: Int64Array, table: UInt32Array, folded: Folded) -> None:
    letters, ends, starts_word = folded
    size = 0
    for row in range(len(offsets) - 1):
        at, after_gap = offsets[row], True
        while at < offsets[row + 1]:
            point, width = decode(data, at)
            at += width
            entry = np.int64(table[point]) if point < LAST_POINT else point | _ALONE | _TWICE
            if entry == _GAP:
                after_gap = True
            elif entry != _INVISIBLE:
                letters[size] = entry
                starts_word[size] = after_gap or entry & _ALONE != 0
                after_gap = entry & _ALONE != 0
                size += 1
                if entry & _TWICE:
                    letters[size] = entry
                    size += 1
        ends[row + 1] = size


class Words(NamedTuple):
    hashes: UInt64Array
    rows: Int64Array

    def phrases(self, length: int) -> "Words":
        """Every run of `length` words within a row."""
        count = max(len(self.hashes) - length + 1, 0)
        hashes = self.hashes[:count].copy()
        for later in range(1, length):
            hashes = hashes * np.uint64(_MULTIPLIER) + self.hashes[later : later + count]
        within = self.rows[:count] == self.rows[length - 1 :]
        return Words(hashes[within], self.rows[:count][within])


def words_of(folded: Folded) -> Words:
    starts = np.flatnonzero(folded.starts_word)
    hashes = np.zeros(len(starts), np.uint64)
    byte_offsets = np.append(starts, len(folded.letters)) * folded.letters.itemsize
    hash_pieces(frozen(folded.letters.view(np.uint8)), byte_offsets, hashes)
    return Words(hashes, owners_of(np.searchsorted(starts, folded.offsets)))


def window_hashes(letters: UInt32Array, starts: Int64Array) -> UInt64Array:
    """The hash of the window of letters at each start."""
    hashes = np.zeros(len(starts), np.uint64)
    for step in range(WINDOW):
        hashes = (hashes + letters[starts + step]) * np.uint64(_MULTIPLIER)
    return hashes


class WindowSet:
    """Some windows of letters, to be found anywhere in other texts."""

    def __init__(self, hashes: UInt64Array) -> None:
        self.hashes = np.unique(hashes)
        # A table of the hashes' top bits turns away nearly every window with one look.
        bits = min(len(self.hashes).bit_length() + 5, 28)
        self._shift, self._possible = 64 - bits, np.zeros(1 << bits, np.bool_)
        self._possible[self.hashes >> np.uint64(self._shift)] = True

    def find(self, folded: Folded) -> tuple[Int64Array, Int64Array]:
        """Each distinct pair of a row and a window in it, as a position in `hashes`."""
        starts = np.empty(len(folded.letters), np.int64)
        starts = starts[: _possible_starts(folded, self._possible, self._shift, starts)]
        hashes = window_hashes(folded.letters, starts)
        windows = np.minimum(np.searchsorted(self.hashes, hashes), len(self.hashes) - 1)
        rows = np.searchsorted(folded.offsets, starts, side="right") - 1
        pairs = np.unique((rows * len(self.hashes) + windows)[self.hashes[windows] == hashes])
        return pairs // len(self.hashes), pairs % len(self.hashes)


@kernel
def _possible_starts(folded: Folded, possible: BoolArray, shift: int, starts: Int64Array) -> int:
    letters, offsets, count = folded.letters, folded.offsets, 0
    for row in range(len(offsets) - 1):
        rolling = np.uint64(0)
        for at in range(offsets[row], offsets[row + 1]):
            start = at + 1 - WINDOW
            if start > offsets[row]:
                rolling -= np.uint64(letters[start - 1]) * np.uint64(_LEAVING)
            rolling = (rolling + np.uint64(letters[at])) * np.uint64(_MULTIPLIER)
            if start >= offsets[row] and possible[rolling >> np.uint64(shift)]:
                starts[count] = start
                count += 1
    return count
