"""Keys that near-duplicate texts share: MinHash (Broder 1997), in bands.

Two texts agree in one hash with probability J, the Jaccard similarity of their sets of shingles.
With b bands of r hashes, they share a key with probability 1 - (1 - J^r)^b.
"""

import unicodedata
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import (
    BoolArray,
    ByteArray,
    Int32Array,
    Int64Array,
    UInt32Array,
    UInt64Array,
    frozen,
)
from gramline.core.errors import InputError
from gramline.kernels import kernel
from gramline.kernels.hashing import hash_bytes, mix
from gramline.models.text.characters import decode
from gramline.models.text.tokenizer import composed
from gramline.models.text.tokens import split

REVISION = 1  # Raised when a text would get other keys, since stores hold them.
SHINGLE_WORDS = 5
RECALL = 0.92  # At the threshold. It is higher above it.
_MOST_BANDS = 24
_MOST_HASHES = 512


class Banding(NamedTuple):
    bands: int
    hashes: int  # In each band.

    def chance(self, similarity: float) -> float:
        """The probability that two texts share a key."""
        return 1 - (1 - similarity**self.hashes) ** self.bands


@cache
def banding(threshold: float) -> Banding:
    """The longest bands that still reach RECALL, since long bands make false matches rare."""
    if not 0.4 <= threshold <= 1:
        raise InputError(f"The near-duplicate threshold is {threshold}, but must be from 0.4 to 1.")
    choices = (
        Banding(bands, hashes)
        for hashes in range(_MOST_HASHES, 1, -1)
        for bands in range(1, min(_MOST_BANDS, _MOST_HASHES // hashes) + 1)
    )
    return next(choice for choice in choices if choice.chance(threshold) >= RECALL)


def band_keys(texts: pa.Array, threshold: float = 0.8) -> UInt64Array:
    """A row of keys for each text. No key of one band occurs in another.

    Letter case, spacing, punctuation and the encoding of accents make no difference. In scripts
    without spaces each character is a word. A text with no words matches only the same marks.
    """
    bands, hashes = banding(threshold)
    plain = pc.replace_substring(pc.utf8_lower(composed(texts.cast(pa.string()))), "’", "'")
    tokens = split(plain, "word")
    keys = np.empty((len(texts), bands), np.uint64)
    factors = _factors()[: bands * hashes]
    _sign(tokens.data, tokens.spans, tokens.row_offsets, _punctuation(), factors, keys)
    return keys


@cache
def _factors() -> UInt32Array:
    """Odd numbers, so that multiplying by one permutes the 32-bit integers."""
    factors = np.arange(1, _MOST_HASHES + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    factors = (factors ^ factors >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    return frozen((factors >> np.uint64(32)).astype(np.uint32) | np.uint32(1))


@cache
def _punctuation() -> BoolArray:
    return frozen(np.array([unicodedata.category(chr(c))[0] == "P" for c in range(1 << 16)]))


@kernel
def _lower(least: UInt32Array, factors: UInt32Array, value: np.uint32) -> None:
    for i in range(least.size):
        least[i] = min(least[i], np.uint32(factors[i] * value))


@kernel
def _sign(
    data: ByteArray,
    spans: Int32Array,
    rows: Int64Array,
    punctuation: BoolArray,
    factors: UInt32Array,
    keys: UInt64Array,
) -> None:
    """Shingles run over both ends of a text, so a short text has several, and its ends count."""
    bands, half = keys.shape[1], factors.size // 2
    least = np.empty(factors.size, np.uint32)
    # Half of the hashes see each half of a shingle's 64 bits, or large corpora would collide.
    low, high = (least[:half], factors[:half]), (least[half:], factors[half:])
    window = np.empty(SHINGLE_WORDS, np.uint64)
    for row in range(len(keys)):
        for i in range(least.size):
            least[i] = 0xFFFFFFFF
        for i in range(SHINGLE_WORDS):
            window[i] = 0
        words, marks = 0, np.uint64(0)
        for token in range(rows[row], rows[row + 1] + SHINGLE_WORDS - 1):
            word = np.uint64(0)
            if token < rows[row + 1]:
                word = hash_bytes(data, spans[token, 0], spans[token, 1], 1)
                point, width = decode(data, spans[token, 0])
                if spans[token, 1] - spans[token, 0] == width < 4 and punctuation[point]:
                    marks = mix(marks + word)
                    continue
                words += 1
            shingle = word
            for i in range(SHINGLE_WORDS - 1):
                window[i] = window[i + 1]
                shingle = shingle * np.uint64(0x9E3779B97F4A7C15) + window[i]
            window[SHINGLE_WORDS - 1] = word
            shingle = mix(shingle)
            _lower(low[0], low[1], np.uint32(shingle))
            _lower(high[0], high[1], np.uint32(shingle >> np.uint64(32)))
        for band in range(bands):
            key = mix(np.uint64(band + 1) + (np.uint64(0) if words else marks))
            for i in range(band, least.size, bands):
                key = mix(key ^ np.uint64(least[i]))
            keys[row, band] = key
