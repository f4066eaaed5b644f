"""What a row has said so far, as distributions over its next word (Kuhn and De Mori 1990)."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gramline.core.arrays import (
    Array,
    BoolArray,
    Float64Array,
    Int32Array,
    Int64Array,
    UInt64Array,
    owners_of,
)
from gramline.kernels import kernel
from gramline.kernels.hashing import mix
from gramline.models.text.sentences import BOS, EOS

_ODD = np.uint64(0x9E3779B97F4A7C15)  # Multiplying by it spreads a key over all 64 bits.


class Cache(NamedTuple):
    """The words that have followed the last `context` words, earlier in the row."""

    context: int
    half_life: float  # A word that was said this many words ago counts half.


class Questions(NamedTuple):
    """Words to score, each at a place in a text, and so after the ids before that place.

    The first questions are the text's ids in turn. Any more are other words for its last place.
    """

    ids: Int32Array
    lines: Int64Array
    rows: Int64Array  # Row r has the ids from rows[r] up to rows[r + 1].
    places: Int64Array
    words: Int32Array

    @classmethod
    def of(cls, ids: Int32Array, lines: Int64Array, rows: Int64Array) -> "Questions":
        return cls(ids, lines, rows, np.arange(len(ids)), ids)

    def with_every_last_word(self, size: int) -> "Questions":
        """These questions, with each id below `size` in turn as the last word."""
        last = len(self.ids) - 1
        return self._replace(
            places=np.concatenate([self.places[:last], np.full(size, last)]),
            words=np.concatenate([self.ids[:last], np.arange(size, dtype=np.int32)]),
        )

    def between(self, start: int, stop: int) -> tuple["Questions", slice]:
        """The questions about a stretch of the text, taken alone, and which of these they are."""
        asked = slice(*np.searchsorted(self.places, [start, stop]))
        ids = self.ids[start:stop]
        lines, rows = (
            np.unique((ends - start).clip(0, len(ids))) for ends in (self.lines, self.rows)
        )
        return Questions(ids, lines, rows, self.places[asked] - start, self.words[asked]), asked


def earlier(values: Array, offsets: Int64Array, distance: int, missing: float) -> Array:
    """The value `distance` places before each, or `missing` if that is in another piece."""
    shifted = np.roll(values, distance)
    first_places = (offsets[:-1, None] + np.arange(distance)).ravel()
    shifted[first_places[first_places < len(values)]] = missing
    return shifted


def extended(keys: UInt64Array, ids: Array) -> UInt64Array:
    """The hashes of some sequences of ids, given their hashes without their last ids."""
    keys = (keys + ids.astype(np.uint64) + np.uint64(1)) * _ODD
    return np.asarray((keys ^ keys >> np.uint64(32)) * _ODD)


def are_predicted(ids: Int32Array, ends_sentences: bool) -> BoolArray:
    """<s> never is, and </s> is not by a model that was trained without sentence marks."""
    return np.asarray((ids != BOS) & ((ids != EOS) | ends_sentences))


def recall(
    questions: Questions, caches: Sequence[Cache], ends_sentences: bool = True
) -> tuple[Float64Array, Float64Array]:
    """Each cache's probability for each question, and its count of the context at each place.

    Where the count is 0, the cache has nothing to say, and gives 0 to every word.
    """
    ids, lines, rows, places, words = questions
    contexts = [extended(np.zeros(len(ids), np.uint64), owners_of(rows))]
    for distance in range(1, max(cache.context for cache in caches) + 1):
        contexts.append(extended(contexts[-1], earlier(ids, lines, distance, -1)))
    probs, totals = np.zeros((len(caches), len(words))), np.empty((len(caches), len(ids)))
    said = are_predicted(words, ends_sentences).astype(np.float64)
    for length in {cache.context for cache in caches}:
        same_context = previous_alike(contexts[length])
        same_word = previous_alike(extended(contexts[length][places], words))
        for i, cache in enumerate(caches):
            if cache.context == length:
                totals[i] = faded_sums(same_context, places, said, cache.half_life)
                counts = faded_sums(same_word, places, said, cache.half_life)
                np.divide(counts, totals[i, places], out=probs[i], where=counts > 0)
    return probs, totals


def previous_alike(keys: UInt64Array) -> Int64Array:
    """For each key, the index of the last one before it that is equal, or -1."""
    previous = np.empty(len(keys), np.int64)
    _link(keys, np.full(2 << len(keys).bit_length(), -1), previous)
    return previous


def faded_sums(
    previous: Int64Array, places: Int64Array, values: Float64Array, half_life: float
) -> Float64Array:
    """For each item, the sum of the values along its chain of `previous`, faded by distance."""
    sums = np.zeros(len(previous))
    _fade(previous, places, values, math.log(2) / half_life, sums)
    return sums


@kernel
def _link(keys: UInt64Array, slots: Int64Array, previous: Int64Array) -> None:
    for i in range(keys.size):
        slot = np.int64(mix(keys[i]) >> np.uint64(1)) & (slots.size - 1)
        while slots[slot] >= 0 and keys[slots[slot]] != keys[i]:
            slot = (slot + 1) & (slots.size - 1)
        previous[i], slots[slot] = slots[slot], i


@kernel
def _fade(
    previous: Int64Array, places: Int64Array, values: Float64Array, rate: float, sums: Float64Array
) -> None:
    for i in range(previous.size):
        last = previous[i]
        if last >= 0:
            sums[i] = (sums[last] + values[last]) * math.exp(rate * (places[last] - places[i]))
