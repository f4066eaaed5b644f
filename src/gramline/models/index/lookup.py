"""Binary searches in a suffix array. Phrases are stretches of an array of word ids."""

from typing import Any, NamedTuple

import numpy as np

from gramline.core.arrays import Array, Int32Array, Int64Array
from gramline.kernels import inline, kernel
from gramline.models.index.packed import Packed, number_at, prefetch_number
from gramline.models.text.vocabulary import UNKNOWN

_TOGETHER = 64  # So many searches take each step together, so that their cache misses overlap.


class SuffixArray(NamedTuple):
    """A suffix's *rank* is its place in `suffixes`. No phrase holds ROW_END, so none spans rows."""

    tokens: Packed  # Word ids, with ROW_END after each row.
    suffixes: Packed  # Where each starts in `tokens`. Those that start with ROW_END are left out.
    first_ranks: Packed  # For each word, the rank of the first suffix that starts with it.

    def ranks(self, ids: Int32Array, starts: Array, stops: Array) -> tuple[Int64Array, Int64Array]:
        """For each phrase `ids[start:stop]`, the range of the suffixes that start with it."""
        bounds = np.empty((len(starts), 2), np.int64)
        _find_ranks(self, ids, np.array(starts, np.int64), np.array(stops, np.int64), bounds)
        return bounds[:, 0], bounds[:, 1]

    def longest(self, ids: Int32Array, offsets: Int64Array, lengths: Int64Array) -> Int64Array:
        """Raises each row's entry of `lengths` to that of its longest match, if that is longer.

        It gives where in `ids` each such match starts, and -1 for the other rows.
        """
        starts = np.full(len(lengths), -1)
        _find_longest(self, ids, offsets, lengths, starts)
        return starts

    def next_words(self, low: int, high: int, length: int) -> tuple[Int32Array, Int64Array]:
        """The words that follow the first `length` in a range of suffixes, and how often.

        They are in order, so only the gaps between unequal words need to be halved further.
        """
        ranks = middles = np.unique([low, high - 1])
        words = self.tokens.take(self.suffixes.take(ranks) + length)
        while len(middles):
            gaps = np.flatnonzero((np.diff(words) > 0) & (np.diff(ranks) > 1))
            middles = (ranks[gaps] + ranks[gaps + 1]) // 2
            between = self.tokens.take(self.suffixes.take(middles) + length)
            ranks, words = np.insert(ranks, gaps + 1, middles), np.insert(words, gaps + 1, between)
        firsts = np.flatnonzero(np.diff(words, prepend=-1))
        return words[firsts], np.diff(ranks[firsts], append=high)


@inline
def _compare(
    tokens: Packed, position: Any, ids: Int32Array, start: Any, stop: Any, same: Any
) -> tuple[Any, Any]:
    """How many tokens a suffix and a phrase share, given that they share `same`, and their order.

    The order is negative if the suffix comes first, and 0 if it starts with the phrase.
    """
    order = 0
    while order == 0 and start + same < stop:
        order = number_at(tokens, position + same) - ids[np.uint64(start + same)]
        same += order == 0
    return same, order


@kernel
def _find_ranks(
    index: SuffixArray, ids: Int32Array, starts: Int64Array, stops: Int64Array, bounds: Int64Array
) -> None:
    """Each phrase has two searches: number 2p for the lower end of its range, 2p + 1 the upper."""
    lows, highs = np.empty(_TOGETHER, np.int64), np.empty(_TOGETHER, np.int64)
    positions = np.empty(_TOGETHER, np.int64)
    for first in range(0, 2 * starts.size, _TOGETHER):
        searches, widest = min(_TOGETHER, 2 * starts.size - first), 0
        for search in range(searches):
            phrase = (first + search) >> 1
            lows[search] = highs[search] = 0
            if starts[phrase] < stops[phrase] and ids[starts[phrase]] != UNKNOWN:
                lows[search] = number_at(index.first_ranks, ids[starts[phrase]])
                highs[search] = number_at(index.first_ranks, ids[starts[phrase]] + 1)
                widest = max(widest, highs[search] - lows[search])
        while widest:
            for search in range(searches):
                if lows[search] < highs[search]:
                    middle = (lows[search] + highs[search]) >> 1
                    positions[search] = number_at(index.suffixes, middle)
                    prefetch_number(index.tokens, positions[search] + 1)
            for search in range(searches):
                low, high, phrase = lows[search], highs[search], (first + search) >> 1
                if low < high:
                    start, stop = starts[phrase], stops[phrase]
                    order = _compare(index.tokens, positions[search], ids, start, stop, 1)[1]
                    is_before, middle = order < (search & 1), (low + high) >> 1
                    lows[search] = low = middle + 1 if is_before else low
                    highs[search] = high = high if is_before else middle
                    prefetch_number(index.suffixes, (low + high) >> 1)
            widest >>= 1
        for search in range(searches):
            bounds[(first + search) >> 1, search & 1] = lows[search]


@kernel
def _matched(index: SuffixArray, ids: Int32Array, start: int, stop: int) -> int:
    """The length of the longest start of a phrase that occurs.

    The suffix that shares most with it is next to where it would sort. All suffixes between two
    share what both of those do, so that much is never compared again.
    """
    if ids[start] == UNKNOWN:
        return 0
    low = number_at(index.first_ranks, ids[start])
    high = number_at(index.first_ranks, ids[start] + 1)
    below = above = 1
    while low < high:
        middle = (low + high) >> 1
        prefetch_number(index.suffixes, (low + middle) >> 1)
        prefetch_number(index.suffixes, (middle + 1 + high) >> 1)
        position = number_at(index.suffixes, middle)
        same, order = _compare(index.tokens, position, ids, start, stop, min(below, above))
        if order == 0:
            return stop - start
        if order < 0:
            low, below = middle + 1, same
        else:
            high, above = middle, same
    return max(below, above)


@kernel
def _find_longest(
    index: SuffixArray,
    ids: Int32Array,
    offsets: Int64Array,
    lengths: Int64Array,
    starts: Int64Array,
) -> None:
    """Slides a stretch that is one token longer than the best match so far along each row.

    No longer match can start before the longest ending of that stretch that occurs, so it jumps
    there. Trying every start would take quadratic time for a long copy.

    So would a text that repeats itself. Where it goes on as from an `earlier` start, which is
    moved up at every power of two of steps (Brent 1980), its stretches have been tried already.
    """
    for row in range(lengths.size):
        start, end = offsets[row], offsets[row + 1]
        earlier, steps = start, 0
        while start + lengths[row] < end:
            same = 0
            while earlier < start < end - same and ids[earlier + same] == ids[start + same]:
                same += 1
            if same > lengths[row]:
                start += same - lengths[row]
                continue
            steps += 1
            if steps & (steps - 1) == 0:
                earlier = start
            stop = start + lengths[row] + 1
            low, high = start, stop
            while low < high:
                middle = (low + high) >> 1
                if _matched(index, ids, middle, stop) == stop - middle:
                    high = middle
                else:
                    low = middle + 1
            if low == start:
                lengths[row], starts[row] = _matched(index, ids, start, end), start
            start = max(low, start + 1)
