"""Interpolated modified Kneser-Ney (Chen and Goodman 1998), one order at a time and in place."""

from functools import partial
from typing import NamedTuple

import numpy as np

from gramline.core.arrays import BoolArray, Float32Array, Float64Array, Int64Array, UInt32Array
from gramline.core.progress import Progress
from gramline.core.spill import Spill
from gramline.core.threads import parallel_map
from gramline.kernels import kernel
from gramline.kernels.intrinsics import prefetch
from gramline.models.common.language.trie import ZERO, Trie, chunks
from gramline.models.ngram.layout import add_up
from gramline.models.ngram.links import link_level
from gramline.models.ngram.params import NgramParams
from gramline.models.text.sentences import BOS, EOS, FIRST_WORD, UNK

DEFAULT_DISCOUNTS = (0.5, 1.0, 1.5)
ALL_KEPT = np.zeros(0, np.bool_)  # In place of a mask, when nothing is pruned.
_PREFETCH_DISTANCE = 24


class Fit(NamedTuple):
    trie: Trie
    discounts: list[tuple[float, ...]]  # For each order.
    defaulted: list[int]  # The orders whose counts gave no usable discounts.


def estimate(
    counted: Trie, kept: BoolArray, params: NgramParams, spill: Spill, added_up: bool = False
) -> Fit:
    """Turns a trie of counts into a model. The mass of n-grams not `kept` goes to the backoffs.

    One array holds each n-gram's count until its probability replaces it, and another its suffix
    link until its backoff does. `added_up` says that every node already has its raw count.
    """
    counts, order, contexts = counted.log_probs, counted.order, counted.levels[-2]
    links, top_links = (spill.zeros(n, np.uint32) for n in (contexts, len(counts) - contexts))
    trie = counted._replace(log_probs=counts.view(np.float32), backoffs=links.view(np.float32))
    level_links = [*(links[start:] for start in trie.levels[:-2]), top_links]
    _clear_continuations(counted, added_up)
    fit, progress = Fit(trie, [], []), Progress("Estimating")
    for n in range(1, order + 1):
        progress.update(f"order {n}")
        if n < order:
            link_level(trie, n + 1, links, level_links[n], counts)
        estimated = discounts_for(counts_of_counts(counts, trie.level(n)))
        fit.discounts.append(estimated or DEFAULT_DISCOUNTS)
        if estimated is None:
            fit.defaulted.append(n)
        discounts = np.array([0.0, *fit.discounts[-1]])
        if n == 1:
            size = trie.levels[1]
            trie.log_probs[:size] = _unigram_probs(counts[:size], kept[:size], discounts, params)
        else:
            interpolate = partial(_interpolate_chunk, trie, n, level_links[n - 1], kept, discounts)
            list(parallel_map(interpolate, chunks(trie.level(n - 1))))
    for values in (trie.log_probs, trie.backoffs):
        list(parallel_map(_take_log10, (values[chunk] for chunk in chunks(range(len(values))))))
    if not params.sentence_marks:
        trie.log_probs[EOS] = ZERO
    return fit


def starting_with_bos(trie: Trie) -> list[range]:
    """The nodes of each level that start with <s>."""
    ranges = [range(BOS, BOS + 1)]
    for _ in range(trie.order - 1):
        ranges.append(range(trie.first[ranges[-1].start], trie.first[ranges[-1].stop]))
    return ranges


def _clear_continuations(counted: Trie, added_up: bool) -> None:
    """Zeroes the counts that linking will replace with continuation counts.

    Those are all below the top order, except the counts of n-grams that start with <s>.
    """
    after_bos = starting_with_bos(counted)
    if not added_up:
        add_up(counted, after_bos[:-1])
    counts = counted.log_probs
    cleared = []
    for n, raw in enumerate(after_bos[:-1], 1):
        nodes = counted.level(n)
        cleared += chunks(range(nodes.start, raw.start)) + chunks(range(raw.stop, nodes.stop))
    list(parallel_map(lambda chunk: counts[chunk].fill(0), cleared))
    counts[BOS] = 0


def counts_of_counts(counts: UInt32Array, nodes: range) -> Int64Array:
    """How many of the nodes have the counts 1, 2, 3 and 4."""

    def tally(chunk: slice) -> list[int]:
        return [int(np.count_nonzero(counts[chunk] == k)) for k in (1, 2, 3, 4)]

    totals: Int64Array = np.sum([[0] * 4, *parallel_map(tally, chunks(nodes))], axis=0)
    return totals


def discounts_for(t: Int64Array) -> tuple[float, ...] | None:
    """D_k = k - (k + 1) Y t_{k+1} / t_k with Y = t_1 / (t_1 + 2 t_2), if each lies in (0, k]."""
    if not t[:3].all():
        return None
    y = t[0] / (t[0] + 2 * t[1])
    discounts = tuple(float(k - (k + 1) * y * t[k] / t[k - 1]) for k in (1, 2, 3))
    return discounts if min(discounts) > 0 else None


def _unigram_probs(
    counts: UInt32Array, kept: BoolArray, discounts: Float64Array, params: NgramParams
) -> Float64Array:
    probs: Float64Array = (counts - discounts[np.minimum(counts, 3)]) / counts.sum()
    size = len(counts)
    if len(kept):
        probs, size = probs * kept, int(kept.sum())
    freed = 1 - probs.sum()
    if params.interpolate_unigrams:
        never_predicted = 1 if params.sentence_marks else 2  # <s>, and perhaps </s>.
        probs += freed / max(size - never_predicted, params.vocabulary_padding)
    else:
        unseen = (counts == 0) & (kept if len(kept) else True)  # Listed words that the text lacks.
        unseen[:FIRST_WORD] = np.arange(FIRST_WORD) == UNK
        probs[unseen] += freed / unseen.sum()
        probs[probs == 0] = np.finfo(np.float32).tiny
    probs[BOS] = 1
    return probs


def _interpolate_chunk(
    trie: Trie, n: int, links: UInt32Array, kept: BoolArray, discounts: Float64Array, chunk: slice
) -> None:
    """Estimates the n-grams whose contexts are in `chunk`. `links` has those of the n-grams."""
    first = trie.child_offsets(chunk)
    nodes = slice(first[0], first[-1])
    counts = trie.log_probs[nodes].view(np.uint32)
    links = links[nodes.start - trie.levels[n - 1] : nodes.stop - trie.levels[n - 1]]
    _interpolate(first, counts, links, kept[nodes], discounts, trie.log_probs, trie.backoffs[chunk])


@kernel
def _interpolate(
    first: UInt32Array,
    counts: UInt32Array,
    links: UInt32Array,
    kept: BoolArray,
    discounts: Float64Array,
    probs: Float32Array,
    gammas: Float32Array,
) -> None:
    """p(w | c) = (a(c w) - D) / S(c) + gamma(c) p(w | shorter c), for a range of contexts c."""
    start, child_probs = np.uint64(first[0]), probs[first[0] :]
    for context in range(gammas.size):
        children = range(first[context] - start, first[context + 1] - start)
        total, freed = 0.0, 0.0
        for child in children:
            ahead = min(child + np.uint64(_PREFETCH_DISTANCE), np.uint64(links.size - 1))
            prefetch(probs, links[ahead])
            count = counts[child]
            total += count
            freed += count if kept.size and not kept[child] else discounts[min(count, np.uint32(3))]
        scale = 1 / total
        gamma = gammas[context] = freed * scale if total else 1.0
        for child in children:
            count = counts[child]
            discounted = count - discounts[min(count, np.uint32(3))]
            child_probs[child] = discounted * scale + gamma * probs[links[child]]


def _take_log10(values: Float32Array) -> None:
    np.log(values, out=values)  # NumPy vectorises this on more processors than log10.
    values *= np.float32(1 / np.log(10))
