"""Words as sequences of one-byte letter codes, which the error model and the index work on."""

import unicodedata
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import (
    Array,
    BoolArray,
    ByteArray,
    Int64Array,
    frozen,
    offsets_of,
)
from gramline.models.common.code_points import code_points
from gramline.models.text.patterns import has

EDGE, OTHER, FIRST_LETTER = 1, 2, 3  # No code is 0, so codes can be packed into integers.
MOST_LETTERS = 200
LONGEST_WORD = 40


class EncodedWords(NamedTuple):
    """Word i is `codes[offsets[i]:offsets[i + 1]]`, with an EDGE before and after its letters."""

    codes: ByteArray
    offsets: Int64Array


def folded(words: pa.Array) -> pa.Array:
    """Words without the differences that spelling ignores: case and the shape of apostrophes."""
    return pc.replace_substring(pc.utf8_lower(words), "’", "'")


def are_words(strings: pa.Array) -> BoolArray:
    """Which folded strings are made of letters, and short enough to be corrected."""
    words = np.array(pc.utf8_is_alpha(strings))
    # Only accents and apostrophes need the slower pattern.
    unsure = np.flatnonzero(~words & np.asarray(pc.utf8_is_alpha(first_characters(strings))))
    words[unsure] = has(strings.take(unsure), r"^[\pL\pM']+$")
    return np.asarray(words & (pc.utf8_length(strings).to_numpy() <= LONGEST_WORD))


def first_characters(strings: pa.Array) -> pa.Array:
    return pc.utf8_slice_codeunits(strings, 0, 1)


class Alphabet:
    def __init__(self, points: Array) -> None:
        self.points = points
        self.letters = [chr(point) for point in points.tolist()]
        self.size = FIRST_LETTER + len(points)
        self._codes = np.full(int(points.max(initial=0)) + 2, OTHER, np.uint8)
        self._codes[points] = np.arange(FIRST_LETTER, self.size)

    @classmethod
    def of(cls, words: pa.Array) -> "Alphabet":
        """The commonest letters of the words, and those of the English keyboard."""
        counts = np.bincount(code_points(words), minlength=128)
        counts[[*range(ord("a"), ord("z") + 1), ord("'")]] += counts.max() + 1
        commonest = np.argsort(-counts, kind="stable")[:MOST_LETTERS]
        return cls(np.sort(commonest[counts[commonest] > 0]))

    def encode(self, words: pa.Array) -> EncodedWords:
        offsets = offsets_of(pc.utf8_length(words).to_numpy() + 2)
        inside = np.ones(offsets[-1], np.bool_)
        inside[offsets[:-1]] = inside[offsets[1:] - 1] = False
        codes = np.full(offsets[-1], EDGE, np.uint8)
        codes[inside] = self._codes.take(code_points(words), mode="clip")
        return EncodedWords(frozen(codes), frozen(offsets))


def unaccented(letter: str) -> str:
    return unicodedata.normalize("NFD", letter)[0]
