"""The best segmentation under a bigram model, with the model laid out for this one search.

ln P(w | v) = unigram(w) + backoff(v) + gain(v, w), where the gain is 0 unless the pair was seen.
So a word's own terms are added once, and a pair costs one look-up with no branch.
"""

from typing import Any, NamedTuple

import numpy as np

from gramline.core.arrays import Array, ByteArray, Int32Array, Int64Array, owners_of
from gramline.core.intrinsics import prefetch
from gramline.core.kernels import inline, kernel
from gramline.models.lattice import LN10
from gramline.models.ngram.model import Ngram
from gramline.models.perfect_hash import place_keys, slot_of
from gramline.models.segmenter.spans import FIRST, LAST, LONGEST_WORD, MIDDLE, Spans
from gramline.models.segmenter.tagger import SCALE
from gramline.models.segmenter.units import MARGIN
from gramline.models.text.sentences import BOS, EOS, UNK

_WORD_BITS, _GAIN_BITS = 23, 17
# A score's low bits hold the length of the word before, so that a maximum also says who won.
_LENGTH_BITS = 5
_LENGTH = LONGEST_WORD
_RING = 64
_BLOCK = 64
_NEVER = -(1 << 61)


class Bigrams(NamedTuple):
    """EOS stands for a gap, which ends one sentence and starts the next."""

    own: Int32Array  # unigram(w) + backoff(w)
    pilots: Array
    gains: Int64Array  # The two words and the gain, packed.


def fits_bigrams(lm: Ngram) -> bool:
    return lm.params.order <= 2 and len(lm.vocabulary) < 1 << _WORD_BITS


def lay_out(lm: Ngram, weight: float) -> Bigrams:
    scale = weight * LN10 * SCALE
    trie, size = lm.plain_trie, len(lm.vocabulary)
    unigrams, log10_probs = np.split(trie.log_probs.astype(np.float64), [size])
    backoffs = np.pad(trie.backoffs, (0, size - len(trie.backoffs)))
    firsts = owners_of(trie.first.astype(np.int64)) if len(log10_probs) else np.zeros(0, np.int64)
    seconds = trie.words[size:]
    gains = np.rint(scale * (log10_probs - unigrams[seconds] - backoffs[firsts]))
    backoffs[EOS], unigrams[BOS] = backoffs[BOS], 0.0
    keys = np.where(firsts == BOS, EOS, firsts).astype(np.int64) << _WORD_BITS | seconds
    pilots, slots, room = place_keys(keys)
    table = np.zeros(room, np.int64)
    table[slots] = keys << _GAIN_BITS | gains.clip(0, (1 << _GAIN_BITS) - 1).astype(np.int64)
    return Bigrams(np.rint(scale * (unigrams + backoffs)).astype(np.int32), pilots, table)


def best_cuts(spans: Spans, spelling: Int32Array, bigrams: Bigrams) -> Int32Array:
    """The unit that starts each word or gap, and the end of the last."""
    count = len(spans.symbols)
    before, unknown = np.empty(len(spans.words), np.uint8), np.empty((count, 2), np.int32)
    cuts, short_gains = np.empty(count, np.int32), np.empty(4 * count, np.uint32)
    _find_short_gains(spans, bigrams, short_gains)
    return cuts[_search(spans, spelling, bigrams, short_gains, before, unknown, cuts) :]


@inline
def _key(first: Any, second: Any) -> Any:
    return np.int64(first) << _WORD_BITS | np.int64(second)


@inline
def _gain(entry: Any, key: Any) -> Any:
    return (entry & (1 << _GAIN_BITS) - 1 & (entry >> _GAIN_BITS ^ key) - 1 >> 63) << _LENGTH_BITS


@kernel
def _find_short_gains(spans: Spans, bigrams: Bigrams, found: Array) -> None:
    """Four for each unit: of the spans of one and two units that end there, by those that start.

    They are nearly all the pairs, and are looked up in blocks so that the memory is fetched ahead.
    """
    first, words, pilots, gains = spans.first, spans.words, bigrams.pilots, bigrams.gains
    keys, slots = np.empty(4 * _BLOCK, np.int64), np.empty(4 * _BLOCK, np.uint64)
    single, pair, next_pair = EOS, UNK, UNK
    for start in range(MARGIN, first.size - 1 - MARGIN, _BLOCK):
        block = first[start : min(start + _BLOCK, first.size - 1 - MARGIN)]
        for u in range(block.size):
            short, long = words[np.uint32(block[u])], words[np.uint32(block[u] + 1)]
            keys[4 * u], keys[4 * u + 1] = _key(single, short), _key(pair, short)
            keys[4 * u + 2], keys[4 * u + 3] = _key(single, long), _key(pair, long)
            single, pair, next_pair = short, next_pair, long
        own = found[4 * start : 4 * (start + block.size)]
        for i in range(own.size):
            slots[i] = slot_of(keys[i], pilots, gains.size)
            prefetch(gains, slots[i])
        for i in range(own.size):
            own[i] = _gain(gains[slots[i]], keys[i])


@kernel
def _search(
    spans: Spans,
    spelling: Int32Array,
    bigrams: Bigrams,
    short_gains: Array,
    before: ByteArray,
    unknown: Int32Array,
    cuts: Int32Array,
) -> int:
    """A state is a place and the length of the span that ends there, or 0 for an unlisted one.

    `before` gets the state that each span follows. `unknown` gets, for each place, the start of
    the best unlisted word that ends there, and the best state. Gives where the cuts begin.
    """
    symbols, cut_scores, first, words, scores = spans
    own, pilots, gains = bigrams
    # For the places ahead, in a ring: each state's score and word, and the longest state.
    best, last_word = (
        np.full((_RING, _LENGTH + 1), _NEVER),
        np.zeros((_RING, _LENGTH + 1), np.int32),
    )
    longest = np.full(_RING, 2)
    # Unlisted words under way: the best so far, and those that are not yet long enough.
    running, running_start = np.int64(_NEVER), 0
    waiting, waiting_start = np.full(_RING, _NEVER), np.zeros(_RING, np.int64)
    best[MARGIN, 1], last_word[MARGIN, 1] = 1, EOS
    entering = np.empty(_LENGTH + 1, np.int64)  # The best way into each span from here.
    one, two, ring, stop = (
        np.uint64(1),
        np.uint64(2),
        np.uint64(_RING - 1),
        np.uint64(symbols.size - MARGIN),
    )
    for u in range(np.uint64(MARGIN), stop):
        here, span, symbol = u & ring, np.uint64(first[u]), symbols[u]
        reach, arrivals = np.uint64(first[u + one]) - span, np.uint64(longest[here])
        leader = max(best[here, 0], best[here, 1], best[here, 2])
        at = np.uint64(4) * u
        short = max(best[here, 1] + short_gains[at], best[here, 2] + short_gains[at + one])
        long = max(
            best[here, 1] + short_gains[at + two], best[here, 2] + short_gains[at + two + one]
        )
        entering[1], entering[2] = max(short, best[here, 0]), max(long, best[here, 0])
        opening = np.int64(own[UNK]) + spelling[symbol, FIRST] + spelling[symbols[u + one], MIDDLE]
        if max(reach, arrivals) > two:
            for n in range(1, np.int64(reach) + 1):
                word = words[np.int64(span) + n - 1]
                score = entering[n] if n < 3 else best[here, 0]
                for k in range(3 if n < 3 else 1, np.int64(arrivals) + 1):
                    key = _key(last_word[here, k], word)
                    gain = _gain(gains[slot_of(key, pilots, gains.size)], key)
                    score, leader = max(score, best[here, k] + gain), max(leader, best[here, k])
                entering[n] = score
                opening += spelling[symbols[np.int64(u) + n - 1], MIDDLE] if n > 2 else 0
            for k in range(3, np.int64(arrivals) + 1):
                best[here, k] = _NEVER
            for n in range(3, np.int64(reach) + 1):
                there = (u + np.uint64(n)) & ring
                longest[there] = max(longest[there], n)
        unknown[u, 1] = leader & _LENGTH
        for m in range(one, reach + one):
            word, there, score = words[span], (u + m) & ring, entering[m]
            before[span] = score & _LENGTH
            score += np.int64(scores[span]) + own[np.uint32(word)] << _LENGTH_BITS
            best[there, m], last_word[there, m] = score & ~_LENGTH | np.int64(m), word
            span += one
        longest[here] = 2

        opening = (leader & ~_LENGTH) + (opening << _LENGTH_BITS)
        there = (u + reach) & ring
        waiting_start[there] += (opening > waiting[there]) * (np.int64(u) - waiting_start[there])
        waiting[there] = max(waiting[there], opening)
        running_start += (waiting[here] > running) * (waiting_start[here] - running_start)
        running, waiting[here] = max(running, waiting[here]), _NEVER
        closing = np.int64(spelling[symbol, LAST]) + cut_scores[u + one]
        best[(u + one) & ring, 0] = running + (closing << _LENGTH_BITS)
        unknown[u + one, 0] = running_start
        running += np.int64(spelling[symbol, MIDDLE]) << _LENGTH_BITS

    place, state, cut = np.int64(stop), 1, cuts.size - 1
    cuts[cut] = place
    while place > MARGIN:
        if state:
            place -= state
            state = before[first[place] + state - 1]
        else:
            place = unknown[place, 0]
            state = unknown[place, 1]
        cut -= 1
        cuts[cut] = place
    return cut
