"""Which n-grams to keep. A kept n-gram's prefix and suffix are always kept too."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from gramline.core.arrays import (
    Array,
    BoolArray,
    Float32Array,
    Int32Array,
    Int64Array,
    UInt32Array,
)
from gramline.core.spill import Spill
from gramline.core.threads import parallel_map
from gramline.kernels import kernel
from gramline.kernels.intrinsics import prefetch
from gramline.models.common.language.trie import Trie, chunks, context_chunks, parents_in
from gramline.models.ngram.estimation import Fit
from gramline.models.ngram.links import all_links
from gramline.models.text.sentences import FIRST_WORD

_DROPPED_BITS = 11  # A gain's bin is its float32, which is positive, without this many low bits.
_BINS = 1 << (31 - _DROPPED_BITS)
_LEAST_GAIN = 1e-30  # Keeps every kept n-gram out of bin 0, which holds those already dropped.
_PREFETCH_DISTANCE = 64

Gain = Callable[[int, slice, slice, UInt32Array], Array]
"""What each n-gram of a chunk adds, given n, one of `context_chunks`, and its `parents_in`."""


def by_words(trie: Trie, allowed: BoolArray, spill: Spill) -> BoolArray:
    """Keeps the n-grams of the `allowed` words and of MARKS."""
    kept = spill.zeros(len(trie.words), np.bool_)
    kept[: len(allowed)] = allowed
    kept[:FIRST_WORD] = True

    def inherit(chunk: tuple[slice, slice]) -> None:
        contexts, nodes = chunk
        kept[nodes] = kept[contexts].take(parents_in(trie, contexts)) & kept.take(trie.words[nodes])

    if kept[: len(allowed)].all():
        kept.fill(True)
    else:
        for n in range(2, trie.order + 1):
            list(parallel_map(inherit, context_chunks(trie, n)))
    return kept


def by_counts(counted: Trie, thresholds: Sequence[int], kept: BoolArray) -> None:
    """Drops the n-grams above the unigrams that are not seen more often than their threshold.

    Thresholds never fall, and no n-gram is commoner than its prefix or its suffix.
    """
    for n in range(2, counted.order + 1):
        for nodes in chunks(counted.level(n)):
            kept[nodes] &= counted.log_probs[nodes] > thresholds[min(n, len(thresholds)) - 1]


def by_size(
    fit: Fit, counts: UInt32Array, kept: BoolArray, fits: Callable[[Int64Array], bool], spill: Spill
) -> None:
    """`by_gains` with the likelihood of the counts that backing off would lose.

    That is (count - D) log(p(w | c) / (gamma(c) p(w | shorter c))).
    """
    trie = fit.trie
    links = all_links(trie, trie.order, spill)

    def gain(n: int, contexts: slice, nodes: slice, parents: UInt32Array) -> Array:
        discounts = np.array([0, *fit.discounts[n - 1]], np.float32)
        backoffs = trie.backoffs[contexts].take(parents)
        log_ratio = trie.log_probs[nodes] - backoffs - trie.log_probs.take(links[nodes])
        discounted = counts[nodes].astype(np.float32) - discounts[np.minimum(counts[nodes], 3)]
        return np.asarray(discounted * log_ratio)

    by_gains(trie, links, gain, kept, fits, spill)


def by_gains(
    trie: Trie,
    links: UInt32Array,
    gain: Gain,
    kept: BoolArray,
    fits: Callable[[Int64Array], bool],
    spill: Spill,
) -> None:
    """Drops the least useful of the `kept` n-grams until the sizes of the levels pass `fits`."""
    bins = _worth(trie, links, gain, kept, spill).view(np.uint32)
    bins >>= _DROPPED_BITS
    sizes = np.zeros((trie.order, _BINS + 1), np.int64)
    for n in range(2, trie.order + 1):
        for chunk in chunks(trie.level(n), 1 << 21):
            sizes[n - 1] += np.bincount(bins[chunk], minlength=_BINS + 1)
    # From here on, column b has the sizes of the levels if the bins from b up are kept.
    np.cumsum(sizes[:, ::-1], axis=1, out=sizes[:, ::-1])
    sizes[0] = kept[: trie.levels[1]].sum()
    lowest_kept = bisect_left(range(_BINS), True, lo=1, key=lambda lowest: fits(sizes[:, lowest]))
    for chunk in chunks(range(trie.levels[1], len(kept))):
        kept[chunk] = bins[chunk] >= lowest_kept


def _worth(
    trie: Trie, links: UInt32Array, gain: Gain, kept: BoolArray, spill: Spill
) -> Float32Array:
    """An n-gram is worth its gain, and as much as any that needs it as its prefix or suffix."""
    worth = spill.zeros(len(kept), np.float32)

    def gains_of(n: int, chunk: tuple[slice, slice]) -> tuple[UInt32Array, Float32Array]:
        contexts, nodes = chunk
        parents = parents_in(trie, contexts)
        gains = np.fmax(gain(n, contexts, nodes, parents), _LEAST_GAIN, dtype=np.float32)
        return contexts.start + parents, gains

    for n in range(trie.order, 1, -1):
        level = context_chunks(trie, n)
        results = parallel_map(partial(gains_of, n), level)
        for (_, nodes), (parents, gains) in zip(level, results, strict=True):
            worth[nodes] = np.maximum(worth[nodes], gains) * kept[nodes]
            _raise_to(worth[nodes], parents, worth)
            _raise_to(worth[nodes], links[nodes], worth)
    return worth


@kernel
def _raise_to(values: Float32Array, places: UInt32Array, worth: Float32Array) -> None:
    """`np.maximum.at(worth, places, values)`, without the waits for memory."""
    for i in range(values.size):
        prefetch(worth, places[min(i + _PREFETCH_DISTANCE, values.size - 1)])
        worth[places[i]] = max(worth[places[i]], values[i])


def subset(trie: Trie, kept: BoolArray, spill: Spill) -> Trie:
    """The trie of the kept n-grams, whose words are numbered afresh."""
    ranks = spill.zeros(len(kept) + 1, np.uint32)  # How many kept nodes come before each.
    for chunk in chunks(range(len(kept))):
        ranks[chunk.start + 1 : chunk.stop + 1] = ranks[chunk.start] + np.cumsum(kept[chunk])
    result = _like(trie, ranks[trie.levels].astype(np.int64), spill)

    def copy(chunk: slice) -> None:
        chosen = chunk.start + np.flatnonzero(kept[chunk])
        places = slice(ranks[chunk.start], ranks[chunk.stop])
        result.words[places] = ranks[trie.words[chosen]]
        result.log_probs[places] = trie.log_probs[chosen]
        if chunk.start < trie.levels[-2]:
            result.first[places] = ranks[trie.first[chosen]]
            result.backoffs[places] = trie.backoffs[chosen]

    work = [chunk for n in range(1, trie.order + 1) for chunk in chunks(trie.level(n))]
    list(parallel_map(copy, work))
    return result


def widened(trie: Trie, renamed: Int32Array, size: int, spill: Spill) -> Trie:
    """The trie for a larger vocabulary, given each word's id in that. New words have zeros."""
    old_size = len(renamed)
    added = size - old_size
    result = _like(trie, np.append(0, trie.levels[1:] + added), spill)
    result.words[:size] = np.arange(size)
    np.take(renamed, trie.words[old_size:], out=result.words[size:], mode="clip")
    result.log_probs[renamed], result.log_probs[size:] = np.split(trie.log_probs, [old_size])
    if trie.order > 1:
        result.backoffs[renamed], result.backoffs[size:] = np.split(trie.backoffs, [old_size])
        # A new word has no children: its range is the empty one before those of the next old word.
        result.first[:size] = trie.first[np.searchsorted(renamed, np.arange(size))]
        result.first[size:] = trie.first[old_size:]
        result.first[:] += np.uint32(added)
    return result


def _like(trie: Trie, levels: Int64Array, spill: Spill) -> Trie:
    """An empty trie that holds counts if `trie` does."""
    result = Trie.allocate(levels, spill)
    return result._replace(log_probs=result.log_probs.view(trie.log_probs.dtype))
