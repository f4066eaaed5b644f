"""Which n-grams to keep. A kept n-gram's prefix and suffix are always kept too."""

from bisect import bisect_left
from collections.abc import Callable, Sequence

import numpy as np

from gramline.core.arrays import BoolArray, Float32Array, Int64Array, UInt32Array, owners_of
from gramline.core.spill import Spill
from gramline.core.threads import parallel_map
from gramline.models.common.language.trie import Trie, chunks, context_chunks
from gramline.models.ngram.estimation import Fit
from gramline.models.ngram.links import all_links
from gramline.models.text.sentences import FIRST_WORD

_DROPPED_BITS = 11  # A gain's bin is its float32, which is positive, without this many low bits.
_BINS = 1 << (31 - _DROPPED_BITS)
_LEAST_GAIN = 1e-30  # Keeps every kept n-gram out of bin 0, which holds those already dropped.


def by_counts(
    counted: Trie, thresholds: Sequence[int], allowed: BoolArray, spill: Spill
) -> BoolArray:
    """Keeps the n-grams of `allowed` words seen more often than their order's threshold."""
    counts, kept = counted.log_probs, spill.zeros(len(counted.words), np.bool_)
    kept[: len(allowed)] = allowed & (counts[: len(allowed)] > thresholds[0])
    kept[:FIRST_WORD] = True
    for n in range(2, counted.order + 1):
        threshold = thresholds[min(n, len(thresholds)) - 1]
        for contexts, nodes in context_chunks(counted, n):
            inherited = np.repeat(kept[contexts], np.diff(counted.child_offsets(contexts)))
            kept[nodes] = inherited & kept[counted.words[nodes]] & (counts[nodes] > threshold)
    return kept


def by_size(
    fit: Fit, counts: UInt32Array, kept: BoolArray, fits: Callable[[Int64Array], bool], spill: Spill
) -> None:
    """Drops the least useful of the `kept` n-grams until the sizes of the levels pass `fits`."""
    trie = fit.trie
    bins = _gains(fit, counts, kept, spill).view(np.uint32)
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


def _gains(fit: Fit, counts: UInt32Array, kept: BoolArray, spill: Spill) -> Float32Array:
    """The likelihood lost by backing off: (count - D) log(p(w | c) / (gamma(c) p(w | shorter c))).

    An n-gram is worth at least as much as any that needs it as its prefix or suffix.
    """
    trie = fit.trie
    links, gains = all_links(trie, trie.order, spill), spill.zeros(len(kept), np.float32)
    for n in range(trie.order, 1, -1):
        discounts = np.array([0, *fit.discounts[n - 1]], np.float32)
        for contexts, nodes in context_chunks(trie, n):
            parents = contexts.start + owners_of(trie.child_offsets(contexts))
            log_ratio = (
                trie.log_probs[nodes] - trie.backoffs[parents] - trie.log_probs[links[nodes]]
            )
            discounted = counts[nodes].astype(np.float32) - discounts[np.minimum(counts[nodes], 3)]
            gain = (
                np.maximum(gains[nodes], np.maximum(discounted * log_ratio, _LEAST_GAIN))
                * kept[nodes]
            )
            gains[nodes] = gain
            np.maximum.at(gains, parents, gain)
            np.maximum.at(gains, links[nodes], gain)
    return gains


def subset(trie: Trie, kept: BoolArray, spill: Spill) -> Trie:
    """The trie of the kept n-grams, whose words are numbered afresh."""
    ranks = spill.zeros(len(kept) + 1, np.uint32)  # How many kept nodes come before each.
    for chunk in chunks(range(len(kept))):
        ranks[chunk.start + 1 : chunk.stop + 1] = ranks[chunk.start] + np.cumsum(kept[chunk])
    result = Trie.allocate(ranks[trie.levels].astype(np.int64), spill)

    def copy(chunk: slice) -> None:
        chosen = chunk.start + np.flatnonzero(kept[chunk])
        places = slice(ranks[chunk.start], ranks[chunk.stop])
        result.words[places] = ranks[trie.words[chosen]]
        result.log_probs[places] = trie.log_probs[chosen]
        if chunk.start < len(trie.backoffs):
            result.first[places] = ranks[trie.first[chosen]]
            result.backoffs[places] = trie.backoffs[chosen]

    work = [chunk for n in range(1, trie.order + 1) for chunk in chunks(trie.level(n))]
    list(parallel_map(copy, work))
    return result
