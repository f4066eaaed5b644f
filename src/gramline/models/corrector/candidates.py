"""The words that a typed word may stand for.

A hash table holds each word under several keys: its first letters with up to two left out, and its
sound with up to one left out. Words that share a key with the typed word are shortlisted by edit
distance, and the error model scores the shortlist.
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
from gramline.models.corrector.channel import Channel, rewrite_cost, rewrite_scratch
from gramline.models.corrector.letters import EncodedWords

NO_WORD = -1

_PREFIX = 7  # Letters in a key, which has a byte for each.
_MOST_KEYS = 2 * (1 + _PREFIX) + _PREFIX * (_PREFIX - 1) // 2
# Thousands of words share a short key, and only the likeliest are kept. A long key keeps more.
_SLOT_WORDS, _LONG_KEY_SLOT_WORDS = 48, 192
_WORDS_AT_ONCE = 512  # That one thread searches for.
_SHORTLIST = 16
# The rough error model that makes the shortlist, in nats.
_EDIT_COST = 4.0
_FIRST_LETTER_COST = 3.0
_EXTRA_LETTER_COST = 2.0
_SOUND_BONUS = 3.0
_LEAST_COST = 1.2  # No single slip accounts for most of a word's misspellings.
_BEAM = 8.0  # Context seldom rescues a candidate that is further than this behind the best.
# The costs of `_shape_cost`, from a logistic regression on misspellings that no test has.
_NEW_START, _NEW_END, _LOST_LETTER, _ANAGRAM, _INTERCEPT = 1.0, 0.6, 0.25, -1.8, -0.3


class Index(NamedTuple):
    codes: ByteArray  # With `offsets`, the words as `EncodedWords`.
    offsets: Int64Array
    priors: Float32Array  # ln P(word).
    sounds: ByteArray  # Of each letter.
    slot_starts: Int32Array  # Slot s has slot_words[slot_starts[s]:slot_starts[s + 1]].
    slot_words: Int32Array


class Candidates(NamedTuple):
    """A row for each typed word, likeliest first, filled up with NO_WORD."""

    words: Int32Array
    costs: Float32Array  # -ln P(typed | word).


def build_index(words: EncodedWords, priors: Float32Array, sounds: ByteArray) -> Index:
    """`words` come commonest first."""
    sizes, sounds = np.zeros(1 << (16 * len(priors)).bit_length(), np.uint8), frozen(sounds)
    entries = np.empty((_MOST_KEYS * len(priors), 2), np.uint32)
    entries = entries[: _list_entries(words, sounds, sizes, entries)]
    # Sorting 64 bits at once orders the entries by slot, and then by word.
    entries.view("<u8").sort(axis=0)
    starts = np.zeros(len(sizes) + 1, np.int32)
    np.cumsum(sizes, out=starts[1:])
    slot_words = frozen(entries[:, 0].astype(np.int32))
    return Index(*words, frozen(priors), sounds, frozen(starts), slot_words)


def find_candidates(
    index: Index, channel: Channel, typed: EncodedWords, floors: Float64Array, most: int
) -> Candidates:
    """Other words for which ln P(word) + ln P(typed | word) is above each typed word's floor."""
    shape = len(floors), most
    candidates = Candidates(np.full(shape, NO_WORD, np.int32), np.zeros(shape, np.float32))

    def search(start: int, stop: int) -> None:
        some_typed = EncodedWords(typed.codes, typed.offsets[start : stop + 1])
        rows = Candidates(candidates.words[start:stop], candidates.costs[start:stop])
        visits = np.zeros(len(index.priors), np.uint16)
        _search(index, channel, some_typed, floors[start:stop], visits, rewrite_scratch(), rows)

    parallel_ranges(search, len(floors), _WORDS_AT_ONCE)
    return candidates


@kernel
def _without(letters: Any, place: int) -> Any:
    """Packed letters, less the one at `place`."""
    below = (1 << 8 * place) - 1
    return (letters & below) | (letters >> 8 & ~below)


@kernel
def _list_keys(word: ByteArray, sounds: ByteArray, keys: Int64Array) -> int:
    """Writes a word's keys, and gives their number. Those of sounds are first, and negative."""
    sound = length = last = 0
    for i in range(1, word.size - 1):
        letter_sound = int(np.int64(sounds[word[i]]))
        if (letter_sound and letter_sound != last and length < _PREFIX) or i == 1:
            sound |= max(letter_sound, 1) << 8 * length
            length += 1
        last = letter_sound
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
def _list_entries(
    words: EncodedWords, sounds: ByteArray, sizes: ByteArray, entries: UInt32Array
) -> int:
    """Lists each word with each of its slots that is not yet full, and gives the list's length."""
    keys, size = np.empty(_MOST_KEYS, np.int64), 0
    for word in range(words.offsets.size - 1):
        letters = words.codes[words.offsets[word] : words.offsets[word + 1]]
        count = _list_keys(letters, sounds, keys)
        for k in range(count):
            prefetch(sizes, mix(keys[k]) & np.uint64(sizes.size - 1))
        for k in range(count):
            slot = mix(keys[k]) & np.uint64(sizes.size - 1)
            # A rare word is still found from its own letters, and from those with one left out.
            is_long_key = keys[k] >> 8 * max(min(letters.size - 2, _PREFIX) - 2, 0) > 0
            if sizes[slot] < (_LONG_KEY_SLOT_WORDS if is_long_key else _SLOT_WORDS):
                entries[size, 0], entries[size, 1] = word, slot
                sizes[slot] += 1
                size += 1
    return size


@kernel
def _distance(places: UInt64Array, length: int, codes: ByteArray, start: Any, stop: Any) -> int:
    """The edit distance, swaps included, from a typed word to codes[start:stop] (Hyyrö 2003).

    `places` has a bit for each place at which the typed word, of `length` letters, has each letter.
    """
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
    """Slips tend to keep a word's ends and its set of letters, which no local rewrite can see."""
    hash_difference = np.uint64(0)
    for code in typed:
        hash_difference += mix(code)
    for code in meant:
        hash_difference -= mix(code)
    ends = _NEW_START * (typed[1] != meant[1]) + _NEW_END * (typed[-2] != meant[-2])
    lost = _LOST_LETTER * (meant.size - typed.size)
    return float(ends + lost + _ANAGRAM * (hash_difference == 0) + _INTERCEPT)


@kernel
def _insert_ranked(words: Int32Array, scores: Float64Array, word: Any, score: float) -> None:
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
    typed: EncodedWords,
    floors: Float64Array,
    visits: Any,
    scratch: Int32Array,
    candidates: Candidates,
) -> None:
    """`visits` has, for each indexed word, 1 + the last typed word that it was compared with."""
    codes, offsets, priors, sounds, starts, slot_words = index
    keys, places = np.empty(_MOST_KEYS, np.int64), np.zeros(256, np.uint64)
    shortlist, rough_scores = np.empty(_SHORTLIST, np.int32), np.empty(_SHORTLIST)
    scores = np.empty(candidates.words.shape[1])
    for t in range(floors.size):
        word = typed.codes[typed.offsets[t] : typed.offsets[t + 1]]
        length = word.size - 2
        for i in range(length):
            places[word[i + 1]] |= np.uint64(1 << i)
        count = _list_keys(word, sounds, keys)
        for k in range(count):
            keys[k] = mix(keys[k]) & np.uint64(starts.size - 2)
            prefetch(slot_words, starts[keys[k]])

        # The words of those slots come likeliest first, and the rough model shortlists them.
        for i in range(_SHORTLIST):
            shortlist[i], rough_scores[i] = NO_WORD, floors[t] - _EDIT_COST
        threshold = rough_scores[-1]
        for k in range(count):
            bonus = _SOUND_BONUS if k == 0 else 0.0  # The first key is the whole sound.
            for entry in range(np.uint64(starts[keys[k]]), np.uint64(starts[keys[k] + 1])):
                other = np.uint32(slot_words[entry])
                if priors[other] + bonus - _EDIT_COST <= threshold:
                    break
                if visits[other] == t + 1:
                    continue
                visits[other], start, stop = t + 1, offsets[other], offsets[other + np.uint32(1)]
                extra_letters = word.size - stop + start
                rough_score = priors[other] + bonus - _EXTRA_LETTER_COST * max(extra_letters, 0)
                rough_score -= _FIRST_LETTER_COST * (codes[np.uint64(start + 1)] != word[1])
                # The difference in length takes at least that many edits.
                if rough_score - _EDIT_COST * max(abs(extra_letters), 1) > threshold:
                    edits = _distance(places, length, codes, start, stop)
                    rough_score -= _EDIT_COST * edits
                    if edits and rough_score > threshold:
                        _insert_ranked(shortlist, rough_scores, np.int32(other), rough_score)
                        threshold = max(rough_scores[-1], rough_scores[0] - _BEAM)
        for i in range(length):
            places[word[i + 1]] = 0

        best = candidates.words[t]  # The error model now ranks the shortlist.
        for i in range(scores.size):
            scores[i] = floors[t]
        for i in range(_SHORTLIST):
            listed = shortlist[i]
            if listed == NO_WORD or rough_scores[i] < max(scores[0], rough_scores[0]) - _BEAM:
                break
            meant = codes[offsets[listed] : offsets[listed + 1]]
            shape = _shape_cost(word, meant)
            limit = priors[listed] - scores[-1] - shape
            cost = rewrite_cost(channel, word, meant, limit, scratch) + shape
            score = priors[listed] - max(cost, _LEAST_COST)
            if score > scores[-1]:
                _insert_ranked(best, scores, listed, score)
        for i in range(scores.size):
            if best[i] != NO_WORD:
                candidates.costs[t, i] = priors[best[i]] - scores[i]
