"""Keys that near-duplicate texts share: MinHash (Broder 1997), in bands.

Two texts agree in one hash with probability J, the Jaccard similarity of their sets of shingles.
With b bands of r hashes, they share a key with probability 1 - (1 - J^r)^b.
"""

import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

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
from gramline.core.batches import SMALL_BATCH_BYTES, row_ranges
from gramline.core.errors import InputError
from gramline.core.long_rows import check_long_rows
from gramline.kernels import inline, kernel
from gramline.kernels.hashing import hash_bytes, mix
from gramline.models.text.characters import decode
from gramline.models.text.tokenizer import composed
from gramline.models.text.tokens import split

REVISION = 2  # Raised when a text would get other keys, since stores hold them.
SHINGLE_WORDS = 5
RECALL = 0.995  # At the threshold. It is higher above it.
_MOST_BANDS = 32
_MOST_HASHES = 512
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
_HALF_BITS = np.uint64(32)
_MEANINGFUL_PUNCTUATION = "%‰#&*/@"
_HYPHEN, _ZERO, _NINE = b"-09"


class Shingles(NamedTuple):
    """Hashes of runs of neighbouring words. Text t has `hashes[offsets[t]:offsets[t + 1]]`."""

    hashes: UInt64Array
    offsets: Int64Array


class Banding(NamedTuple):
    bands: int
    hashes: int  # In each band.

    def chance(self, similarity: float) -> float:
        """The probability that two texts share a key."""
        return 1 - (1 - similarity**self.hashes) ** self.bands


@cache
def banding(threshold: float) -> Banding:
    """The longest bands that still reach RECALL, since long bands make few candidates."""
    if not 0.4 <= threshold <= 1:
        raise InputError(f"The near-duplicate threshold is {threshold}, but must be from 0.4 to 1.")
    choices = (
        Banding(bands, hashes)
        for hashes in range(_MOST_HASHES, 1, -1)
        for bands in range(1, min(_MOST_BANDS, _MOST_HASHES // hashes) + 1)
    )
    return next(choice for choice in choices if choice.chance(threshold) >= RECALL)


def shingles_of(texts: pa.Array, words: int = SHINGLE_WORDS) -> Shingles:
    """Letter case, spacing, the encoding of accents and most punctuation make no difference.

    A minus sign before a number counts as a word. In scripts without spaces each character is one.
    Shingles run over both ends of a text, so a short text has several, and its ends count.
    """
    plain = pc.replace_substring(pc.utf8_lower(composed(texts.cast(pa.string()))), "’", "'")
    tokens = split(plain, "word")
    hashes = np.empty(len(tokens.spans) + words * len(texts), np.uint64)
    offsets = np.zeros(len(texts) + 1, np.int64)
    _shingle(tokens.data, tokens.spans, tokens.row_offsets, _ignored(), words, hashes, offsets)
    return Shingles(hashes[: offsets[-1]], offsets)


def band_keys(
    sides: Sequence[pa.Array],
    shape: Banding,
    seeds: UInt64Array | None = None,
    words: int = SHINGLE_WORDS,
) -> UInt64Array:
    """A row of keys for each row of one or more columns of text.

    No key of one band occurs in another, and rows with different `seeds` share no key.
    """
    rows = len(sides[0])
    keys = np.empty((rows, shape.bands), np.uint64)
    keys[:] = np.uint64(len(sides)) + (np.uint64(0) if seeds is None else seeds[:, None])
    for some, piece in small_pieces(sides):
        shingles = shingles_of(pa.concat_arrays(piece), words)
        _sign(*shingles, len(sides), _factors()[: shape.bands * shape.hashes], keys[some])
    return keys


def small_pieces(sides: Sequence[pa.Array]) -> Iterator[tuple[slice, list[pa.Array]]]:
    """A few rows at a time, with their texts, since shingles take many times a text's memory."""
    names = [str(side) for side in range(len(sides))]
    batch = pa.record_batch([side.cast(pa.string()) for side in sides], names)
    check_long_rows(batch)
    return ((some, batch[some].columns) for some in row_ranges(batch, SMALL_BATCH_BYTES))


@cache
def _factors() -> UInt32Array:
    """Odd numbers, so that multiplying by one permutes the 32-bit integers."""
    factors = np.arange(1, _MOST_HASHES + 1, dtype=np.uint64) * _GOLDEN_RATIO
    factors = (factors ^ factors >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    return frozen((factors >> np.uint64(32)).astype(np.uint32) | np.uint32(1))


@cache
def _ignored() -> BoolArray:
    """For each character below U+10000, whether it is punctuation that makes no difference."""
    ignored = np.array([unicodedata.category(chr(point))[0] == "P" for point in range(1 << 16)])
    ignored[list(map(ord, _MEANINGFUL_PUNCTUATION))] = False
    return frozen(ignored)


@inline
def _is_minus_sign(data: ByteArray, spans: Int32Array, token: Any, first: int, stop: int) -> bool:
    """A hyphen that has a digit straight after it, and no word straight before it."""
    at = spans[token, 0]
    return bool(
        data[at] == _HYPHEN
        and token + 1 < stop
        and _ZERO <= data[at + 1] <= _NINE
        and (token == first or spans[token - 1, 1] < at or data[at - 1] < _ZERO)
    )


@kernel
def _shingle(
    data: ByteArray,
    spans: Int32Array,
    rows: Int64Array,
    ignored: BoolArray,
    words: int,
    hashes: UInt64Array,
    offsets: Int64Array,
) -> None:
    """Every token's hash is written, and kept only if it is a word's. That saves a branch."""
    count = np.uint64(0)
    for row in range(len(offsets) - 1):
        first, stop, row_start = rows[row], rows[row + 1], count
        punctuation = np.uint64(0)
        for token in range(np.uint64(first), np.uint64(stop)):
            start, end = np.uint64(spans[token, 0]), np.uint64(spans[token, 1])
            word = hashes[count] = hash_bytes(data, np.int64(start), np.int64(end), 1)
            point, width = decode(data, start)
            is_ignored = (np.int64(end - start) == width) & (width < 4) & ignored[np.uint16(point)]
            if data[start] == _HYPHEN and _is_minus_sign(data, spans, np.int64(token), first, stop):
                is_ignored = False
            if count == row_start:
                punctuation = mix(punctuation + word)
            count += np.uint64(not is_ignored)
        if count == row_start:  # A text without words matches only the same punctuation.
            hashes[count] = punctuation
            count += np.uint64(1)
        else:
            count = _words_to_shingles(hashes, row_start, count, words)
        offsets[row + 1] = count


@inline
def _words_to_shingles(hashes: UInt64Array, start: Any, stop: Any, words: int) -> Any:
    """Works in place, and so from the last word back. Gives where the shingles end."""
    end = stop + np.uint64(words - 1)
    for at in range(stop, end):
        hashes[at] = 0  # Past the end of the text.
    for back in range(np.int64(end - start)):
        at = end - np.uint64(1 + back)
        shingle = hashes[at]
        for distance in range(words - 1, 0, -1):
            shingle *= _GOLDEN_RATIO
            if at >= start + np.uint64(distance):
                shingle += hashes[at - np.uint64(distance)]
        hashes[at] = mix(shingle)
    return end


@inline
def _hashed(shingle: Any, factor: Any, is_low: Any) -> Any:
    """Half of the hashes see each half of a shingle's 64 bits, or large corpora would collide."""
    return np.uint32(factor * (np.uint32(shingle) if is_low else np.uint32(shingle >> _HALF_BITS)))


@kernel
def _lower(least: UInt32Array, factors: UInt32Array, shingles: UInt64Array, salt: Any) -> None:
    """Lowers each of `least` to the smallest hash of the shingles under its factor."""
    last, half = shingles.size - 1, np.int32(factors.size // 2)
    # Four shingles share each pass over `least`. Taking the last one twice changes no minimum.
    for at in range(0, shingles.size, 4):
        a, b = shingles[at] + salt, shingles[min(at + 1, last)] + salt
        c, d = shingles[min(at + 2, last)] + salt, shingles[min(at + 3, last)] + salt
        for i in range(least.size):
            factor, is_low = factors[i], np.int32(i) < half
            first_two = min(_hashed(a, factor, is_low), _hashed(b, factor, is_low))
            last_two = min(_hashed(c, factor, is_low), _hashed(d, factor, is_low))
            least[i] = min(least[i], min(first_two, last_two))


@kernel
def _sign(
    hashes: UInt64Array, offsets: Int64Array, sides: int, factors: UInt32Array, keys: UInt64Array
) -> None:
    """Folds each band's smallest hashes into `keys`, which start as the rows' seeds."""
    rows, bands = keys.shape
    least = np.empty(factors.size, np.uint32)
    for row in range(rows):
        for i in range(least.size):
            least[i] = 0xFFFFFFFF
        for side in range(sides):
            text = side * rows + row
            shingles = hashes[offsets[text] : offsets[text + 1]]
            _lower(least, factors, shingles, np.uint64(side) * _GOLDEN_RATIO)
        for band in range(bands):
            keys[row, band] = mix(mix(keys[row, band]) + np.uint64(band))
        for first in range(0, least.size, bands):
            for band in range(bands):
                keys[row, band] = mix(keys[row, band] ^ np.uint64(least[np.uint64(first + band)]))
