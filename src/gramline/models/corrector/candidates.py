"""The words that a typed word may stand for.

An index files each word under its first letters with up to two left out, and under its sound with
up to one left out. Words that share a key with the typed word are ranked by edit distance, and the
error model scores the best of those.
"""

from typing import Any, NamedTuple

import numpy as np

from gramline.core.arrays import (
    ByteArray,
    Float32Array,
    Float64Array,
    Int32Array,
    Int64Array,
    UInt32Array,
    UInt64Array,
    frozen,
)
from gramline.core.threads import parallel_ranges
from gramline.kernels import kernel
from gramline.kernels.hashing import mix
from gramline.kernels.intrinsics import prefetch
from gramline.models.corrector.channel import Channel, rewrite_cost, rewrite_room
from gramline.models.corrector.letters import Spelt

NO_WORD = -1

_PREFIX = 7
_MOST_KEYS = 2 * (1 + _PREFIX) + _PREFIX * (_PREFIX - 1) // 2
_BUCKET = 48  # Short keys are shared by thousands of words, of which only the likeliest are kept.
_SHORTLIST = 16
# The first ranking's guess at the error model, in nats.
_EDIT_COST = 4.0
_FIRST_LETTER_COST = 3.0
_EXTRA_LETTER_COST = 2.0
_SOUND_BONUS = 3.0
_LEAST_COST = 1.2  # No one slip is most of a word's slips.
_SPREAD = 8.0  # Context seldom makes up for a guess that is further behind the best.


class Index(NamedTuple):
    codes: ByteArray  # With `offsets`, the words as `Spelt`.
    offsets: Int64Array
    priors: Float32Array  # ln P(word).
    sounds: ByteArray  # Of each letter.
    buckets: Int32Array  # Bucket b has the words from buckets[b] up to buckets[b + 1] in `filed`.
    filed: Int32Array


class Candidates(NamedTuple):
    """A row for each typed word, likeliest first, filled up with NO_WORD."""

    words: Int32Array
    costs: Float32Array  # -ln P(typed | word).


def build_index(words: Spelt, priors: Float32Array, sounds: ByteArray) -> Index:
    """`words` come commonest first."""
    sizes, sounds = np.zeros(1 << (16 * len(priors)).bit_length(), np.uint8), frozen(sounds)
    entries = np.empty((_MOST_KEYS * len(priors), 2), np.uint32)
    entries = entries[: _list_entries(words, sounds, sizes, entries)]
    # Sorting 64 bits at once orders the entries by bucket, and then by word.
    entries.view("<u8").sort(axis=0)
    buckets = np.zeros(len(sizes) + 1, np.int32)
    np.cumsum(sizes, out=buckets[1:])
    return Index(
        *words, frozen(priors), sounds, frozen(buckets), frozen(entries[:, 0].astype(np.int32))
    )


def find_candidates(
    index: Index, channel: Channel, typed: Spelt, floors: Float64Array, most: int
) -> Candidates:
    """Other words for which ln P(word) + ln P(typed | word) is above each typed word's floor."""
    shape = len(floors), most
    found = Candidates(np.full(shape, NO_WORD, np.int32), np.zeros(shape, np.float32))

    def search(start: int, stop: int) -> None:
        own = Spelt(typed.codes, typed.offsets[start : stop + 1])
        rows = Candidates(found.words[start:stop], found.costs[start:stop])
        visits = np.zeros(len(index.priors), np.uint16)
        _search(index, channel, own, floors[start:stop], visits, rewrite_room(), rows)

    parallel_ranges(search, len(floors), 512)
    return found


@kernel
def _without(letters: Any, place: int) -> Any:
    below = (1 << 8 * place) - 1
    return letters & below | letters >> 8 & ~below


@kernel
def _list_keys(word: ByteArray, sounds: ByteArray, keys: Int64Array) -> int:
    """The word's sound comes first. Keys of sounds are negative, and those of letters are not."""
    sound = length = last = 0
    for i in range(1, word.size - 1):
        heard = int(np.int64(sounds[word[i]]))
        if (heard and heard != last and length < _PREFIX) or i == 1:
            sound |= max(heard, 1) << 8 * length
            length += 1
        last = heard
    keys[0] = ~sound
    count = 1
    for i in range(length if length > 2 else 0):
        keys[count] = ~_without(sound, i)
        count += 1
    letters, length = 0, min(word.size - 2, _PREFIX)
    for i in range(length):
        letters |= int(np.int64(word[i + 1])) << 8 * i
    keys[count] = letters
    count += 1
    for i in range(length if length > 1 else 0):
        keys[count] = _without(letters, i)
        count += 1
    for i in range(length if length > 3 else 0):
        for j in range(i):
            keys[count] = _without(_without(letters, i), j)
            count += 1
    return count


@kernel
def _list_entries(words: Spelt, sounds: ByteArray, sizes: ByteArray, entries: UInt32Array) -> int:
    """Each word with each of its buckets that has room. Gives their number."""
    keys, size = np.empty(_MOST_KEYS, np.int64), 0
    for word in range(words.offsets.size - 1):
        letters = words.codes[words.offsets[word] : words.offsets[word + 1]]
        count = _list_keys(letters, sounds, keys)
        for k in range(count):
            prefetch(sizes, mix(keys[k]) & np.uint64(sizes.size - 1))
        for k in range(count):
            bucket = mix(keys[k]) & np.uint64(sizes.size - 1)
            # A rare word is still found from its own letters, and from those with one left out.
            near = keys[k] >> 8 * max(min(letters.size - 2, _PREFIX) - 2, 0) > 0
            if sizes[bucket] < (4 * _BUCKET if near else _BUCKET):
                entries[size, 0], entries[size, 1] = word, bucket
                sizes[bucket] += 1
                size += 1
    return size


@kernel
def _distance(places: UInt64Array, length: int, codes: ByteArray, start: Any, stop: Any) -> int:
    """Edits, swaps included, from the word whose letters are at `places` (Hyyrö 2003)."""
    one, top = np.uint64(1), np.uint64(length - 1)
    up, down, diagonal, before = ~np.uint64(0), np.uint64(0), np.uint64(0), np.uint64(0)
    distance = length
    for i in range(np.uint64(start + 1), np.uint64(stop - 1)):
        match = places[codes[i]]
        swap = (~diagonal & match) << one & before
        diagonal = ((match & up) + up ^ up) | match | down | swap
        more, less = down | ~(diagonal | up), diagonal & up
        distance += int(np.int64(more >> top & one) - np.int64(less >> top & one))
        more, less = more << one | one, less << one
        up, down, before = less | ~(diagonal | more), more & diagonal, match
    return distance


@kernel
def _shape_cost(typed: ByteArray, meant: ByteArray) -> float:
    """What no local rewrite sees: slips tend to keep a word's ends, and its letters in some order.

    The weights come from a logistic regression on misspellings that no test has.
    """
    letters = np.uint64(0)
    for code in typed:
        letters += mix(code)
    for code in meant:
        letters -= mix(code)
    ends = 1.0 * (typed[1] != meant[1]) + 0.6 * (typed[-2] != meant[-2])
    return float(ends + 0.25 * (meant.size - typed.size) - 1.8 * (letters == 0) - 0.3)


@kernel
def _rank(words: Int32Array, scores: Float64Array, word: Any, score: float) -> None:
    """Puts a word into its place in a ranking, whose last entry falls out."""
    place = words.size - 1
    while place and scores[place - 1] < score:
        words[place], scores[place] = words[place - 1], scores[place - 1]
        place -= 1
    words[place], scores[place] = word, score


@kernel
def _search(
    index: Index,
    channel: Channel,
    typed: Spelt,
    floors: Float64Array,
    visits: Any,
    room: Int32Array,
    found: Candidates,
) -> None:
    codes, offsets, priors, buckets = index.codes, index.offsets, index.priors, index.buckets
    keys, places = np.empty(_MOST_KEYS, np.int64), np.zeros(256, np.uint64)
    shortlist, guesses = np.empty(_SHORTLIST, np.int32), np.empty(_SHORTLIST)
    scores = np.empty(found.words.shape[1])
    for t in range(floors.size):
        word = typed.codes[typed.offsets[t] : typed.offsets[t + 1]]
        length = word.size - 2
        for i in range(length):
            places[word[i + 1]] |= np.uint64(1 << i)
        count = _list_keys(word, index.sounds, keys)
        for k in range(count):
            keys[k] = mix(keys[k]) & np.uint64(buckets.size - 2)
            prefetch(index.filed, buckets[keys[k]])
        for i in range(_SHORTLIST):
            shortlist[i], guesses[i] = NO_WORD, floors[t] - _EDIT_COST
        least = guesses[-1]
        for k in range(count):
            bonus = 0.0 if k else _SOUND_BONUS
            for entry in range(np.uint64(buckets[keys[k]]), np.uint64(buckets[keys[k] + 1])):
                other = np.uint32(index.filed[entry])
                if priors[other] + bonus - _EDIT_COST <= least:
                    break
                if visits[other] == t + 1:
                    continue
                visits[other], start, stop = t + 1, offsets[other], offsets[other + np.uint32(1)]
                guess = (
                    priors[other] + bonus - _EXTRA_LETTER_COST * max(word.size - stop + start, 0)
                )
                guess -= _FIRST_LETTER_COST * (codes[np.uint64(start + 1)] != word[1])
                # The difference in length takes at least that many edits.
                if guess - _EDIT_COST * max(abs(word.size - stop + start), 1) > least:
                    edits = _distance(places, length, codes, start, stop)
                    if edits and guess - _EDIT_COST * edits > least:
                        _rank(shortlist, guesses, np.int32(other), guess - _EDIT_COST * edits)
                        least = max(guesses[-1], guesses[0] - _SPREAD)
        for i in range(length):
            places[word[i + 1]] = 0

        best = found.words[t]
        for i in range(scores.size):
            scores[i] = floors[t]
        for i in range(_SHORTLIST):
            listed = shortlist[i]
            if listed == NO_WORD or guesses[i] < max(scores[0], guesses[0]) - _SPREAD:
                break
            meant = codes[offsets[listed] : offsets[listed + 1]]
            shape = _shape_cost(word, meant)
            most = priors[listed] - scores[-1] - shape
            score = priors[listed] - max(
                rewrite_cost(channel, word, meant, most, room) + shape, _LEAST_COST
            )
            if score > scores[-1]:
                _rank(best, scores, listed, score)
        for i in range(scores.size):
            if best[i] != NO_WORD:
                found.costs[t, i] = priors[best[i]] - scores[i]
