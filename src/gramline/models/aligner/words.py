"""One side's words, with the stems and the spelling that they share."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import Array, Arrays, Int32Array, UInt64Array, string_bytes
from gramline.kernels import kernel
from gramline.kernels.hashing import mix
from gramline.models.common.spelling import Spelling
from gramline.models.text.tokens import Tokens
from gramline.models.text.vocabulary import UNKNOWN, Vocabulary

STEM_LENGTHS = (6, 4, 2)
LEVELS = 1 + len(STEM_LENGTHS)  # A word's classes: the word itself, then its ever shorter stems.
_SIGNATURE_BYTES = 16  # A signature covers only this much of a word.


class Forms(NamedTuple):
    """For each of some words, its class at each level and the signature of its spelling."""

    classes: Int32Array  # [word, level]
    signatures: UInt64Array  # Words that are spelt alike have many bits in common.
    ranks: Int32Array  # The word's place in an order that keeps each class together.


@dataclass
class Words:
    """Classes are numbered across levels: the words, then the stems, then one for the unknown."""

    vocabulary: Vocabulary
    stems: Vocabulary
    known: Forms

    @classmethod
    def of(cls, vocabulary: Vocabulary) -> "Words":
        folded, stems, size = fold(vocabulary.words), Vocabulary(), len(vocabulary)
        stem_classes = [stems.add(level) + size for level in _stems(folded)]
        return cls(vocabulary, stems, _forms(folded, [np.arange(size), *stem_classes]))

    @classmethod
    def from_arrays(cls, arrays: Arrays, side: str) -> "Words":
        words, stems = (Vocabulary.from_arrays(arrays, f"{side}_{n}") for n in ("words", "stems"))
        return cls(words, stems, Forms._make(arrays[f"{side}_word_{n}"] for n in Forms._fields))

    def to_arrays(self, side: str) -> Arrays:
        arrays = {f"{side}_word_{name}": array for name, array in self.known._asdict().items()}
        arrays |= self.vocabulary.to_arrays(f"{side}_words")
        return arrays | self.stems.to_arrays(f"{side}_stems")

    @cached_property
    def spelling(self) -> Spelling:
        return Spelling(self.vocabulary.words)

    def forms(self, words: pa.Array) -> Forms:
        """The forms of any words. One that is unknown may still have known stems."""
        ids, size = self.vocabulary.find(Tokens.whole(words)), len(self.vocabulary)
        forms = Forms._make(column.take(ids, axis=0) for column in self.known)
        if len(unknown := np.flatnonzero(ids == UNKNOWN)):
            folded = fold(words.take(unknown))
            levels = np.array([ids[unknown], *map(self.stems.find, _stems(folded))])
            new = _forms(folded, list(size + np.where(levels == UNKNOWN, len(self.stems), levels)))
            forms.classes[unknown], forms.signatures[unknown] = new.classes, new.signatures
            forms.ranks[unknown] = size + new.ranks
        return forms


def _forms(folded: pa.Array, levels: list[Array]) -> Forms:
    signatures, ranks = np.zeros(len(folded), np.uint64), np.empty(len(folded), np.int32)
    _fill_signatures(*string_bytes(folded), signatures)
    ranks[np.lexsort(levels)] = np.arange(len(folded))
    return Forms(np.stack(levels, axis=1).astype(np.int32), signatures, ranks)


def fold(words: pa.Array) -> pa.Array:
    """Words in lower case and without the accents of European alphabets."""
    non_ascii = pc.invert(pc.string_is_ascii(words))
    decomposed = pc.utf8_normalize(words.filter(non_ascii), "NFKD")
    plain = pc.replace_substring_regex(decomposed, r"[\x{300}-\x{36f}]", "")
    return pc.utf8_lower(pc.replace_with_mask(words, non_ascii, pc.utf8_normalize(plain, "NFC")))


def _stems(folded: pa.Array) -> Iterator[Tokens]:
    """Each level's stems. They start with its length, since a short word is the same at several."""
    for length in STEM_LENGTHS:
        prefixed = pc.binary_replace_slice(folded, 0, 0, str(length))
        yield Tokens.whole(pc.utf8_slice_codeunits(prefixed, 0, length + 1))


@kernel
def _fill_signatures(data: Array, offsets: Array, signatures: UInt64Array) -> None:
    """Sets one of 64 bits for each pair of neighbouring bytes, with 0 for the word's edges."""
    for word in range(signatures.size):
        previous, stop = np.int64(0), min(offsets[word + 1], offsets[word] + _SIGNATURE_BYTES)
        for at in range(offsets[word], stop + 1):
            byte = np.int64(data[at] if at < stop else 0)
            signatures[word] |= np.uint64(1) << (mix(previous * 256 + byte) & np.uint64(63))
            previous = byte
