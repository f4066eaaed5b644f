"""Which n-grams to keep. A kept n-gram's prefix and suffix are always kept too."""

from bisect import bisect_left
from collections.abc import Callable, Sequence

import numpy as np

from gramline.core.arrays import BoolArray, Float32Array, Int64Array, UInt32Array, owners_of
from gramline.core.spill import Spill
from gramline.core.threads import parallel_map
from gramline.models.ngram.estimation import Fit
from gramline.models.ngram.links import all_links
from gramline.models.ngram.trie import Trie, chunks, families
from gramline.models.text.sentences import FIRST_WORD

_GRADES = 1 << 20  # A gain is graded by the leading bits of its float32.


def by_counts(
    counted: Trie, thresholds: Sequence[int], allowed: BoolArray, space: Spill
) -> BoolArray:
    """Keeps the n-grams of `allowed` words seen more often than their order's threshold."""
    counts, kept = counted.log_probs, space.zeros(len(counted.words), np.bool_)
    kept[: len(allowed)] = allowed & (counts[: len(allowed)] > thresholds[0])
    kept[:FIRST_WORD] = True
    for n in range(2, counted.order + 1):
        threshold = thresholds[min(n, len(thresholds)) - 1]
        for contexts, nodes in families(counted, n):
            inherited = np.repeat(
                kept[contexts], np.diff(counted.first[contexts.start : contexts.stop + 1])
            )
            kept[nodes] = inherited & kept[counted.words[nodes]] & (counts[nodes] > threshold)
    return kept


def by_size(
    fit: Fit,
    counts: UInt32Array,
    kept: BoolArray,
    fits: Callable[[Int64Array], bool],
    space: Spill,
) -> None:
    """Drops the least useful of the `kept` n-grams until the sizes of the levels pass `fits`."""
    trie = fit.trie
    grades = _gains(fit, counts, kept, space).view(np.uint32)
    grades >>= 11
    sizes = np.zeros((trie.order, _GRADES + 1), np.int64)
    for n in range(2, trie.order + 1):
        for own in chunks(trie.level(n), 1 << 21):
            sizes[n - 1] += np.bincount(grades[own], minlength=_GRADES + 1)
    np.cumsum(sizes[:, ::-1], axis=1, out=sizes[:, ::-1])
    sizes[0] = kept[: trie.levels[1]].sum()
    least = bisect_left(range(_GRADES), True, lo=1, key=lambda grade: fits(sizes[:, grade]))
    for own in chunks(range(trie.levels[1], len(kept))):
        kept[own] = grades[own] >= least


def _gains(fit: Fit, counts: UInt32Array, kept: BoolArray, space: Spill) -> Float32Array:
    """The likelihood lost by backing off: (count - D) log(p(w | c) / (gamma(c) p(w | shorter c))).

    An n-gram is worth at least as much as any that needs it as its prefix or suffix.
    """
    trie = fit.trie
    links, gains = all_links(trie, trie.order, space), space.zeros(len(kept), np.float32)
    for n in range(trie.order, 1, -1):
        discounts = np.array([0, *fit.discounts[n - 1]], np.float32)
        for contexts, nodes in families(trie, n):
            parents = contexts.start + owners_of(trie.first[contexts.start : contexts.stop + 1])
            ratio = trie.log_probs[nodes] - trie.backoffs[parents] - trie.log_probs[links[nodes]]
            expected = counts[nodes].astype(np.float32) - discounts[np.minimum(counts[nodes], 3)]
            own = np.maximum(gains[nodes], np.maximum(expected * ratio, 1e-30)) * kept[nodes]
            gains[nodes] = own
            np.maximum.at(gains, parents, own)
            np.maximum.at(gains, links[nodes], own)
    return gains


def subset(trie: Trie, kept: BoolArray, space: Spill) -> Trie:
    """The trie of the kept n-grams, whose words are numbered afresh."""
    ranks = space.zeros(len(kept) + 1, np.uint32)  # How many kept nodes come before each.
    for own in chunks(range(len(kept))):
        ranks[own.start + 1 : own.stop + 1] = ranks[own.start] + np.cumsum(kept[own])
    levels = ranks[trie.levels].astype(np.int64)
    total, inner = levels[-1], levels[-2]
    result = Trie(
        levels,
        space.zeros(total, np.int32),
        space.zeros(inner + 1, np.uint32),
        space.zeros(total, np.float32),
        space.zeros(inner, np.float32),
    )
    result.first[inner] = total

    def copy(own: slice) -> None:
        chosen = own.start + np.flatnonzero(kept[own])
        places = slice(ranks[own.start], ranks[own.stop])
        result.words[places] = ranks[trie.words[chosen]]
        result.log_probs[places] = trie.log_probs[chosen]
        if own.start < len(trie.backoffs):
            result.first[places] = ranks[trie.first[chosen]]
            result.backoffs[places] = trie.backoffs[chosen]

    work = [own for n in range(1, trie.order + 1) for own in chunks(trie.level(n))]
    list(parallel_map(copy, work))
    return result
