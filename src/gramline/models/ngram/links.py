"""Suffix links: from each n-gram to the node of its longest proper suffix."""

from typing import Any

import numpy as np

from gramline.core.arrays import Int32Array, Int64Array, UInt32Array, frozen
from gramline.core.spill import Spill
from gramline.core.threads import parallel_map
from gramline.kernels import kernel
from gramline.kernels.intrinsics import increment, prefetch
from gramline.models.common.language.trie import (
    ABSENT,
    Trie,
    chunks,
    find_child,
    find_children,
    parent_of,
)

_BLOCK = 4096
_PREFETCH_DISTANCE = 16


def link_level(
    trie: Trie, n: int, links: UInt32Array, out: UInt32Array, counts: UInt32Array | None = None
) -> None:
    """Writes the n-grams' links to `out`, given in `links` those of all shorter n-grams.

    Each link also adds 1 to its target's entry in `counts`.
    """
    nodes = trie.level(n)
    structure = frozen(trie.levels), frozen(trie.first), frozen(trie.words)
    counters = np.zeros(0, np.uint32) if counts is None else counts

    def link(chunk: slice) -> None:
        linked = out[chunk.start - nodes.start : chunk.stop - nodes.start]
        _link(*structure, links, n, chunk.start, linked, counters)

    list(parallel_map(link, chunks(nodes)))


def all_links(trie: Trie, order: int, spill: Spill) -> UInt32Array:
    """The link of every node up to the n-grams of length `order`. Unigrams have none."""
    links = spill.zeros(trie.levels[order], np.uint32)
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
    contexts, suffixes = np.empty(_BLOCK, np.int64), np.empty(_BLOCK, np.int64)
    wanted = np.empty(_BLOCK, np.int32)
    for done in range(0, linked.size, _BLOCK):
        block, node = linked[done : done + _BLOCK], start + done
        last_words = words[node : node + block.size]
        for i in range(block.size):
            suffixes[i] = wanted[i] = last_words[i]
            contexts[i] = 0
        if n > 2:
            # Each context is written at its first child, and a running maximum carries it to the
            # others. A loop over each context's children would be mispredicted.
            parent = parent_of(first, levels[n - 2], levels[n - 1], node)
            while parent < levels[n - 1] and first[np.uint64(parent)] < node + block.size:
                contexts[np.uint64(max(first[np.uint64(parent)] - node, 0))] = parent
                parent += 1
            parent = 0
            for i in range(block.size):
                parent = max(parent, contexts[i])
                contexts[i] = links[np.uint64(parent)]
            find_children(first, words, contexts[: block.size], wanted, suffixes)
        for i in range(block.size):
            if suffixes[i] == ABSENT:
                suffixes[i] = _shorter_suffix(
                    levels[1], first, words, links, contexts[i], wanted[i]
                )
            block[i] = suffixes[i]
        if counts.size:
            for i in range(block.size):
                prefetch(counts, block[np.uint64(min(i + _PREFETCH_DISTANCE, block.size - 1))])
                increment(counts, block[i])


@kernel
def _shorter_suffix(
    unigrams: int, first: Any, words: Any, links: UInt32Array, context: int, word: Any
) -> Any:
    """The longest suffix that is there. Other toolkits may prune one and keep the n-gram."""
    while context >= unigrams:
        context = int(links[context])
        node = find_child(first, words, context, word)
        if node != ABSENT:
            return node
    return np.int64(word)
