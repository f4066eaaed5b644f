"""Sorting all suffixes in linear time, by induced sorting (SA-IS; Nong, Zhang and Chan 2009).

A suffix is *rising* if it is smaller than the suffix after it, and else *falling*. A *valley* is a
rising suffix that comes just after a falling one. The order of the valleys gives that of all the
others in two passes. They are at most half of the suffixes, and are sorted by recursion.

Here a symbol's lowest bit says whether its suffix is rising. Of the suffixes that start alike the
falling ones sort first, so each such symbol has one range of the suffix array to itself.
"""

import numpy as np

from gramline.core.arrays import Int32Array
from gramline.kernels import inline, kernel
from gramline.kernels.intrinsics import prefetch

_AHEAD = 64  # How many suffixes ahead the text is prefetched.


def sorted_suffixes(text: Int32Array, alphabet: int) -> tuple[Int32Array, Int32Array]:
    """The start of each suffix in order, and each symbol's count. It overwrites `text`."""
    suffixes = np.empty(len(text) + 1, np.int32)  # The last takes the writes that are not wanted.
    bounds = _sort(text, alphabet, suffixes)
    return suffixes[:-1], np.diff(bounds[::2])


def _sort(text: Int32Array, alphabet: int, suffixes: Int32Array) -> Int32Array:
    """Fills `suffixes`, and gives where each symbol's range of them starts."""
    bounds = np.zeros(2 * alphabet + 1, np.int32)
    valleys = suffixes[: _classify(text, bounds[1:], suffixes)][::-1].copy()
    np.cumsum(bounds, out=bounds)
    # From valleys in any order, inducing sorts them by their text up to the next valley.
    ranked = valleys.copy()
    _induce(text, ranked, bounds, suffixes)
    names = _name(text, ranked, suffixes)
    if names < len(valleys):
        del ranked
        shorter, order = suffixes.take(valleys >> 1), suffixes[: len(valleys) + 1]
        _sort(shorter, names, order)
        ranked = valleys.take(order[:-1], mode="clip", out=shorter)
    _induce(text, ranked, bounds, suffixes)
    return bounds


@kernel
def _classify(text: Int32Array, sizes: Int32Array, valleys: Int32Array) -> int:
    """Adds each symbol's bit and counts the symbols. It lists the valleys from last to first."""
    found, following = 0, -2  # The empty suffix is the smallest.
    for i in range(text.size - 1, -1, -1):
        symbol = 2 * text[np.uint64(i)]
        symbol += symbol < following
        text[np.uint64(i)] = symbol
        sizes[np.uint64(symbol)] += 1
        valleys[np.uint64(found)] = i + 1
        found += following & ~symbol & 1
        following = symbol
    return found


@inline
def _prefetch_cursor(text: Int32Array, start: int, cursors: Int32Array) -> None:
    """That of the suffix before one. In the recursion, the cursors are too many for the cache."""
    prefetch(cursors, text[np.uint64(max(start - 1, 0))])


@kernel
def _induce(
    text: Int32Array, valleys: Int32Array, bounds: Int32Array, suffixes: Int32Array
) -> None:
    """Fills `suffixes` from the order of `valleys`, and then lists those as they now stand.

    Whether a suffix is rising cannot be predicted, so the passes do not branch on it.
    """
    size = text.size
    cursors = np.empty(bounds.size, np.int32)
    for i in range(size + 1):
        suffixes[i] = 0  # This also stands for an empty place: no suffix comes before the first.
    for symbol in range(1, bounds.size - 1, 2):
        cursors[symbol] = bounds[symbol + 1]
    for i in range(valleys.size - 1, -1, -1):
        prefetch(text, valleys[np.uint64(max(i - _AHEAD, 0))])
        _prefetch_cursor(text, valleys[np.uint64(max(i - _AHEAD // 2, 0))] + 1, cursors)
        symbol = text[np.uint32(valleys[np.uint64(i)])]
        cursors[np.uint32(symbol)] -= 1
        suffixes[np.uint32(cursors[np.uint32(symbol)])] = valleys[np.uint64(i)]

    # Falling suffixes fill their ranges from the start, and rising ones from the end.
    for symbol in range(bounds.size - 1):
        cursors[symbol] = bounds[symbol + (symbol & 1)]
    suffixes[cursors[text[size - 1]]] = size - 1
    cursors[text[size - 1]] += 1
    for i in range(size):
        prefetch(text, suffixes[np.uint64(min(i + _AHEAD, size))] - 1)
        _prefetch_cursor(text, suffixes[np.uint64(min(i + _AHEAD // 2, size))], cursors)
        before = suffixes[i] - 1
        symbol = text[np.uint64(max(before, 0))]
        is_falling = ~symbol & (before >= 0)
        place = cursors[np.uint32(symbol)]
        cursors[np.uint32(symbol)] = place + is_falling
        suffixes[np.uint64(size + (place - size) * is_falling)] = before

    unlisted = valleys.size
    for i in range(size - 1, -1, -1):
        prefetch(text, suffixes[np.uint64(max(i - _AHEAD, 0))] - 1)
        _prefetch_cursor(text, suffixes[np.uint64(max(i - _AHEAD // 2, 0))], cursors)
        start = suffixes[np.uint64(i)]
        symbol = text[np.uint64(max(start - 1, 0))]
        is_rising = symbol & (start > 0)
        place = cursors[np.uint32(symbol)] - is_rising
        cursors[np.uint32(symbol)] = place
        suffixes[np.uint64(size + (place - size) * is_rising)] = start - 1
        if unlisted:
            valleys[np.uint64(unlisted - 1)] = start
            unlisted -= text[np.uint32(start)] & ~symbol & 1


@kernel
def _name(text: Int32Array, valleys: Int32Array, names: Int32Array) -> int:
    """Numbers the distinct stretches from one valley to the next, and says how many there are.

    No two valleys are neighbours, so the name of the one at p can go to `names[p // 2]`.
    """
    distinct, previous = 0, text.size
    for i in range(valleys.size):
        ahead = valleys[np.uint64(min(i + _AHEAD, valleys.size - 1))]
        prefetch(text, ahead)
        prefetch(names, ahead >> 1)
        start, is_same, last_symbol = valleys[i], False, 1
        for step in range(text.size - max(start, previous)):
            symbol = text[np.uint64(start + step)]
            if symbol != text[np.uint64(previous + step)]:
                break
            if symbol & ~last_symbol & 1:
                is_same = True
                break
            last_symbol = symbol
        distinct += not is_same
        names[np.uint32(start >> 1)] = distinct - 1
        previous = start
    return distinct
