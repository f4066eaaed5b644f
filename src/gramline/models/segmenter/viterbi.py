"""The best segmentation under a bigram model, with the model laid out for this one search.

ln P(w | v) = unigram(w) + backoff(v) + gain(v, w), where the gain is 0 unless the pair was seen.
So each word's unigram and backoff are added once, and a pair costs one look-up with no branch.
"""

from typing import Any, NamedTuple

import numpy as np

from gramline.core.arrays import Array, ByteArray, Int32Array, Int64Array, frozen, owners_of
from gramline.kernels import inline, kernel
from gramline.kernels.intrinsics import prefetch
from gramline.models.common.perfect_hash import place_keys, slot_of
from gramline.models.common.search.lattice import LN10
from gramline.models.ngram.model import Ngram
from gramline.models.segmenter.spans import FIRST, LAST, LONGEST_WORD, MIDDLE, Spans
from gramline.models.segmenter.tagger import SCALE
from gramline.models.segmenter.units import MARGIN
from gramline.models.text.sentences import BOS, EOS, UNK

_WORD_BITS, _GAIN_BITS = 23, 17
# A score's low bits hold the length of the word before, so a maximum also names its source.
_LENGTH_BITS = 5
_LENGTH_MASK = LONGEST_WORD
_GAIN_MASK = (1 << _GAIN_BITS) - 1
_RING = 64  # Places whose states are kept. It is a power of two, and longer than any word.
_BLOCK = 64  # Units whose pairs are looked up together.
_IMPOSSIBLE = -(1 << 61)


class Bigrams(NamedTuple):
    """EOS stands for a gap, which ends one sentence and starts the next."""

    word_scores: Int32Array  # unigram(w) + backoff(w)
    pilots: Array
    gains: Int64Array  # The two words and the gain, packed.


def fits_bigrams(lm: Ngram) -> bool:
    return lm.params.order <= 2 and len(lm.vocabulary) < 1 << _WORD_BITS


def build_bigrams(lm: Ngram, weight: float) -> Bigrams:
    scale = weight * LN10 * SCALE
    trie, size = lm.plain_trie, len(lm.vocabulary)
    unigrams, log10_probs = np.split(trie.log_probs.astype(np.float64), [size])
    backoffs = np.pad(trie.backoffs, (0, size - len(trie.backoffs)))
    firsts = owners_of(trie.first.astype(np.int64)) if len(log10_probs) else np.zeros(0, np.int64)
    seconds = trie.words[size:]
    gains = np.rint(scale * (log10_probs - unigrams[seconds] - backoffs[firsts]))
    backoffs[EOS], unigrams[BOS] = backoffs[BOS], 0.0
    keys = np.where(firsts == BOS, EOS, firsts).astype(np.int64) << _WORD_BITS | seconds
    pilots, slots, slot_count = place_keys(keys)
    table = np.zeros(slot_count, np.int64)
    table[slots] = keys << _GAIN_BITS | gains.clip(0, _GAIN_MASK).astype(np.int64)
    word_scores = np.rint(scale * (unigrams + backoffs)).astype(np.int32)
    return Bigrams(frozen(word_scores), frozen(pilots), frozen(table))


def best_cuts(spans: Spans, spelling: Int32Array, bigrams: Bigrams) -> Int32Array:
    """The unit that starts each word or gap, and the end of the last."""
    count = len(spans.symbols)
    before, unknown = np.empty(len(spans.words), np.uint8), np.empty((count, 2), np.int32)
    cuts, short_gains = np.empty(count, np.int32), np.zeros(4 * count, np.uint32)
    _find_short_gains(spans, bigrams, short_gains)
    _search(spans, spelling, bigrams, short_gains, before, unknown)
    return cuts[_trace_back(spans.first, before, unknown, cuts) :]


@inline
def _key(first: Any, second: Any) -> Any:
    return np.int64(first) << _WORD_BITS | np.int64(second)


@inline
def _gain(entry: Any, key: Any) -> Any:
    if_same_key = ((entry >> _GAIN_BITS ^ key) - 1) >> 63  # All ones, or else zero.
    return (entry & _GAIN_MASK & if_same_key) << _LENGTH_BITS


@inline
def _enter(arrival: Any, span_score: Any, word_score: Any, length: Any) -> tuple[Any, Any]:
    """The state that a span follows, and the score of the state that it leads to."""
    score = (arrival & ~_LENGTH_MASK) + ((np.int64(span_score) + word_score) << _LENGTH_BITS)
    return arrival & _LENGTH_MASK, score | np.int64(length)


@kernel
def _find_short_gains(spans: Spans, bigrams: Bigrams, short_gains: Array) -> None:
    """At each place, four gains: from the span of one or two units before it to each such after it.

    They are nearly all the pairs, and are looked up in blocks so that the memory is fetched ahead.
    """
    first, words, pilots, gains = spans.first, spans.words, bigrams.pilots, bigrams.gains
    keys, slots = np.empty(4 * _BLOCK, np.int64), np.empty(4 * _BLOCK, np.uint32)
    places = np.empty(4 * _BLOCK, np.uint64)
    one_before, two_before, next_two_before = EOS, UNK, UNK
    for start in range(MARGIN, first.size - 1 - MARGIN, _BLOCK):
        block, count = first[start : min(start + _BLOCK, first.size - 1 - MARGIN)], np.uint64(0)
        for u in range(block.size):
            one_after, two_after = words[np.uint32(block[u])], words[np.uint32(block[u] + 1)]
            # Half of the pairs have an unknown word, and so no gain. The next key overwrites those.
            keys[count], places[count] = _key(one_before, one_after), 4 * (start + u)
            count += np.uint64(1)
            keys[count], places[count] = _key(two_before, one_after), 4 * (start + u) + 1
            count += np.uint64(two_before != UNK)
            keys[count], places[count] = _key(one_before, two_after), 4 * (start + u) + 2
            count += np.uint64(two_after != UNK)
            keys[count], places[count] = _key(two_before, two_after), 4 * (start + u) + 3
            count += np.uint64((two_before != UNK) & (two_after != UNK))
            one_before, two_before, next_two_before = one_after, next_two_before, two_after
        for i in range(count):
            slots[i] = slot_of(keys[i], pilots, gains.size)
            prefetch(gains, slots[i])
        for i in range(count):
            short_gains[places[i]] = _gain(gains[slots[i]], keys[i])


@kernel
def _search(
    spans: Spans,
    spelling: Int32Array,
    bigrams: Bigrams,
    short_gains: Array,
    before: ByteArray,
    unknown: Int32Array,
) -> None:
    """A state is a place and the length of the span that ends there, or 0 for an unlisted one.

    `before` gets the state that each span follows. `unknown` gets, for each place, the start of
    the best unlisted word that ends there, and the best state.
    """
    symbols, cut_scores, first, words, scores = spans
    word_scores, pilots, gains = bigrams
    # For the places ahead, in a ring: each state's score and word, and the longest state.
    best = np.full((_RING, _LENGTH_MASK + 1), _IMPOSSIBLE)
    last_word = np.zeros((_RING, _LENGTH_MASK + 1), np.int32)
    longest = np.full(_RING, 2)
    # Unlisted words under way: the best so far, and those that are not yet long enough.
    unlisted, unlisted_start = np.int64(_IMPOSSIBLE), 0
    waiting, waiting_start = np.full(_RING, _IMPOSSIBLE), np.zeros(_RING, np.int64)
    best[MARGIN, 1], last_word[MARGIN, 1] = 1, EOS
    entering = np.empty(_LENGTH_MASK + 1, np.int64)  # The best way into each span from here.
    one, two, ring_mask = np.uint64(1), np.uint64(2), np.uint64(_RING - 1)
    for u in range(np.uint64(MARGIN), np.uint64(symbols.size - MARGIN)):
        here, span, symbol = u & ring_mask, np.uint64(first[u]), symbols[u]
        longest_out, longest_in = np.uint64(first[u + one]) - span, np.uint64(longest[here])
        best_here = max(best[here, 0], best[here, 1], best[here, 2])
        for m in range(one, two + one):  # A fixed count, so that the loop is unrolled.
            at = two * (two * u + m - one)
            after_one, after_two = short_gains[at], short_gains[at + one]
            entering[m] = max(best[here, 0], best[here, 1] + after_one, best[here, 2] + after_two)
        opening = np.int64(word_scores[UNK]) + spelling[symbol, FIRST]
        opening += spelling[symbols[u + one], MIDDLE]
        if max(longest_out, longest_in) > two:  # A longer known word starts or ends here.
            for n in range(1, np.int64(longest_out) + 1):
                word = words[np.int64(span) + n - 1]
                score = entering[n] if n < 3 else best[here, 0]
                for k in range(3 if n < 3 else 1, np.int64(longest_in) + 1):
                    key = _key(last_word[here, k], word)
                    gain = _gain(gains[slot_of(key, pilots, gains.size)], key)
                    score = max(score, best[here, k] + gain)
                    best_here = max(best_here, best[here, k])
                entering[n] = score
                opening += spelling[symbols[np.int64(u) + n - 1], MIDDLE] if n > 2 else 0
            for k in range(3, np.int64(longest_in) + 1):
                best[here, k] = _IMPOSSIBLE
            for n in range(3, np.int64(longest_out) + 1):
                there, longer = (u + np.uint64(n)) & ring_mask, np.int64(span) + n - 1
                before[longer], best[there, n] = _enter(
                    entering[n], scores[longer], word_scores[words[longer]], n
                )
                last_word[there, n], longest[there] = words[longer], max(longest[there], n)
        unknown[u, 1] = best_here & _LENGTH_MASK
        for m in range(one, two + one):
            before[span], best[(u + m) & ring_mask, m] = _enter(
                entering[m], scores[span], word_scores[np.uint32(words[span])], m
            )
            last_word[(u + m) & ring_mask, m] = words[span]
            span += one
        longest[here] = 2

        # An unlisted word from here waits until it is longer than the listed ones.
        opening = (best_here & ~_LENGTH_MASK) + (opening << _LENGTH_BITS)
        there = (u + longest_out) & ring_mask
        waiting_start[there] += (opening > waiting[there]) * (np.int64(u) - waiting_start[there])
        waiting[there] = max(waiting[there], opening)
        unlisted_start += (waiting[here] > unlisted) * (waiting_start[here] - unlisted_start)
        unlisted, waiting[here] = max(unlisted, waiting[here]), _IMPOSSIBLE
        closing = np.int64(spelling[symbol, LAST]) + cut_scores[u + one]
        best[(u + one) & ring_mask, 0] = unlisted + (closing << _LENGTH_BITS)
        unknown[u + one, 0] = unlisted_start
        unlisted += np.int64(spelling[symbol, MIDDLE]) << _LENGTH_BITS


@kernel
def _trace_back(first: Int32Array, before: ByteArray, unknown: Int32Array, cuts: Int32Array) -> int:
    """Fills `cuts` from the end, which is after a gap, and gives where they begin."""
    place, state, cut = cuts.size - MARGIN, 1, cuts.size - 1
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
