"""One side's words, and what they have in common by their letters."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import (
    Arrays,
    ByteArray,
    Int32Array,
    Int64Array,
    UInt64Array,
    string_bytes,
)
from gramline.kernels import kernel
from gramline.kernels.hashing import mix
from gramline.models.common.spelling import Spelling
from gramline.models.text.tokens import Tokens
from gramline.models.text.vocabulary import UNKNOWN, Vocabulary

STEM_LENGTHS = (6, 4, 2)
LEVELS = 1 + len(STEM_LENGTHS)
_SIGNED_BYTES = 16


class Forms(NamedTuple):
    """For each of some words, its class at each level and the signature of its spelling."""

    classes: Int32Array  # [word, level]
    signatures: UInt64Array
    ranks: Int32Array  # Its place in an order that keeps each class together.


@dataclass
class Words:
    """Classes are numbered across levels: the words, then the stems, then one for the unknown."""

    vocabulary: Vocabulary
    stems: Vocabulary
    known: Forms

    @classmethod
    def of(cls, vocabulary: Vocabulary) -> "Words":
        folded, stems, size = fold(vocabulary.words), Vocabulary(), len(vocabulary)
        classes = [np.arange(size), *(stems.add(own) + size for own in _stems(folded))]
        return cls(vocabulary, stems, _forms(folded, classes))

    @classmethod
    def from_arrays(cls, arrays: Arrays, side: str) -> "Words":
        words, stems = (Vocabulary.from_arrays(arrays, f"{side}_{n}") for n in ("words", "stems"))
        return cls(words, stems, Forms._make(arrays[f"{side}_word_{n}"] for n in Forms._fields))

    def to_arrays(self, side: str) -> Arrays:
        forms = {f"{side}_word_{name}": array for name, array in self.known._asdict().items()}
        return (
            forms
            | self.vocabulary.to_arrays(f"{side}_words")
            | self.stems.to_arrays(f"{side}_stems")
        )

    @cached_property
    def spelling(self) -> Spelling:
        return Spelling(self.vocabulary.words)

    def forms(self, words: pa.Array) -> Forms:
        """A word that was never seen may still have stems that were."""
        ids, size = self.vocabulary.find(Tokens.whole(words)), len(self.vocabulary)
        forms = Forms._make(column.take(ids, axis=0) for column in self.known)
        if len(new := np.flatnonzero(ids == UNKNOWN)):
            folded = fold(words.take(new))
            found = np.array([ids[new], *map(self.stems.find, _stems(folded))])
            own = _forms(folded, size + np.where(found == UNKNOWN, len(self.stems), found))
            forms.classes[new], forms.signatures[new] = own.classes, own.signatures
            forms.ranks[new] = size + own.ranks
        return forms


def _forms(folded: pa.Array, levels: Any) -> Forms:
    signatures, ranks = np.zeros(len(folded), np.uint64), np.empty(len(folded), np.int32)
    _sign(*string_bytes(folded), signatures)
    ranks[np.lexsort(levels)] = np.arange(len(folded))
    return Forms(np.stack(levels, axis=1).astype(np.int32), signatures, ranks)


def fold(words: pa.Array) -> pa.Array:
    """Words in lower case and without the accents of European alphabets."""
    wide = pc.invert(pc.string_is_ascii(words))
    plain = pc.utf8_normalize(words.filter(wide), "NFKD")
    plain = pc.replace_substring_regex(plain, r"[\x{300}-\x{36f}]", "")
    return pc.utf8_lower(pc.replace_with_mask(words, wide, pc.utf8_normalize(plain, "NFC")))


def _stems(folded: pa.Array) -> list[Tokens]:
    """Each starts with its length, since a short word is its own stem at several levels."""
    marked = ((n, pc.binary_replace_slice(folded, 0, 0, str(n))) for n in STEM_LENGTHS)
    return [Tokens.whole(pc.utf8_slice_codeunits(words, 0, n + 1)) for n, words in marked]


@kernel
def _sign(data: ByteArray, offsets: Int64Array, signatures: UInt64Array) -> None:
    """Sets one of 64 bits for each pair of neighbouring bytes, with 0 for the word's edges."""
    for word in range(signatures.size):
        before, stop = np.int64(0), min(offsets[word + 1], offsets[word] + _SIGNED_BYTES)
        for at in range(offsets[word], stop + 1):
            byte = np.int64(data[at] if at < stop else 0)
            signatures[word] |= np.uint64(1) << (mix(before * 256 + byte) & np.uint64(63))
            before = byte
