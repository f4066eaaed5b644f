"""Suffix links: from each n-gram to the node of its longest proper suffix."""

from typing import Any

import numpy as np

from gramline.core.arrays import Int32Array, Int64Array, UInt32Array, frozen
from gramline.core.spill import Spill
from gramline.core.threads import parallel_map
from gramline.kernels import kernel
from gramline.kernels.intrinsics import increment, prefetch
from gramline.models.ngram.trie import ABSENT, Trie, chunks, find_child, find_children, parent_of

_BLOCK = 4096
_AHEAD = 16


def link_level(
    trie: Trie, n: int, links: UInt32Array, found: UInt32Array, counts: UInt32Array | None = None
) -> None:
    """Writes the n-grams' links to `found`, given in `links` those of all shorter n-grams.

    Each link also adds 1 to its target's entry in `counts`.
    """
    nodes = trie.level(n)
    shape = frozen(trie.levels), frozen(trie.first), frozen(trie.words)
    counters = np.zeros(0, np.uint32) if counts is None else counts

    def link(own: slice) -> None:
        linked = found[own.start - nodes.start : own.stop - nodes.start]
        _link(*shape, links, n, own.start, linked, counters)

    list(parallel_map(link, chunks(nodes)))


def all_links(trie: Trie, order: int, space: Spill) -> UInt32Array:
    """The link of every node up to the n-grams of length `order`. Unigrams have none."""
    links = space.zeros(trie.levels[order], np.uint32)
    for n in range(2, order + 1):
        link_level(trie, n, links, links[trie.levels[n - 1] :])
    return links


@kernel
def _link(
    levels: Int64Array,
    first: UInt32Array,
    words: Int32Array,
    links: UInt32Array,
    n: int,
    start: int,
    linked: UInt32Array,
    counts: UInt32Array,
) -> None:
    """The suffix of `c w` is the child, by w, of the suffix of c."""
    contexts, found = np.empty(_BLOCK, np.int64), np.empty(_BLOCK, np.int64)
    wanted = np.empty(_BLOCK, np.int32)
    for done in range(0, linked.size, _BLOCK):
        own, node = linked[done : done + _BLOCK], start + done
        last_words = words[node : node + own.size]
        for i in range(own.size):
            found[i] = wanted[i] = last_words[i]
            contexts[i] = 0
        if n > 2:
            # Marks each context's first child, and carries the marks on: no loop to mispredict.
            parent = parent_of(first, levels[n - 2], levels[n - 1], node)
            while parent < levels[n - 1] and first[np.uint64(parent)] < node + own.size:
                contexts[np.uint64(max(first[np.uint64(parent)] - node, 0))] = parent
                parent += 1
            parent = 0
            for i in range(own.size):
                parent = max(parent, contexts[i])
                contexts[i] = links[np.uint64(parent)]
            find_children(first, words, contexts[: own.size], wanted, found)
        for i in range(own.size):
            if found[i] == ABSENT:
                found[i] = _shorter_suffix(levels[1], first, words, links, contexts[i], wanted[i])
            own[i] = found[i]
        if counts.size:
            for i in range(own.size):
                prefetch(counts, own[np.uint64(min(i + _AHEAD, own.size - 1))])
                increment(counts, own[i])


@kernel
def _shorter_suffix(
    unigrams: int, first: Any, words: Any, links: UInt32Array, context: int, word: Any
) -> Any:
    """Other toolkits may prune a suffix and keep the longer n-gram."""
    while context >= unigrams:
        context = int(links[context])
        node = find_child(first, words, context, word)
        if node != ABSENT:
            return node
    return np.int64(word)
