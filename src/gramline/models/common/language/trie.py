"""N-grams as a sorted trie in flat arrays, and the search that everything else is built on."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from gramline.core.arrays import Int32Array, Int64Array, UInt32Array, frozen
from gramline.core.errors import InputError
from gramline.core.spill import Spill
from gramline.kernels import inline, kernel
from gramline.models.common.language.columns import at, fetch

MOST_ORDER = 16
MOST_NGRAMS = 2**32 - 1
ABSENT = -1
ZERO = -99.0  # What ARPA files write for the logarithm of 0.
MINUS_INFINITY = -1e30  # In a file, a logarithm below this is read as ZERO.
MOST_BACKOFF = 99.0  # A file with a larger one is damaged.
# Searches that take turns: enough to hide memory's latency, and few enough to stay in cache.
MOST_SEARCHES = 512
FEW_SEARCHES = 64  # Up to so many leave memory idle, so they also prefetch what they may not need.
CHUNK = 1 << 17  # Nodes that one thread takes at a time.


class Trie(NamedTuple):
    """Nodes are n-grams, numbered by length and then in the order of their words.

    So the unigram of word w is node w. The top order has no entries in `first` and `backoffs`.
    """

    levels: Int64Array  # The (k + 1)-grams are the nodes from levels[k] up to levels[k + 1].
    words: Any  # Each node's last word, as int32.
    first: Any  # Node i is the context of those from first[i] up to first[i + 1], as uint32.
    log_probs: Any  # log10 p(last word | the others), as float32.
    backoffs: Any  # log10 of the weight of the shorter context, as float32.

    @classmethod
    def allocate(cls, levels: Int64Array, spill: Spill) -> "Trie":
        """A trie of zeros, to be filled in."""
        total, contexts = levels[-1], levels[-2]
        words, first = spill.zeros(total, np.int32), spill.zeros(contexts + 1, np.uint32)
        first[contexts] = total
        log_probs, backoffs = spill.zeros(total, np.float32), spill.zeros(contexts, np.float32)
        return cls(levels, words, first, log_probs, backoffs)

    @property
    def order(self) -> int:
        return len(self.levels) - 1

    def level(self, n: int) -> range:
        """The nodes of the n-grams."""
        return range(self.levels[n - 1], self.levels[n])

    def child_offsets(self, contexts: slice) -> Any:
        """Where the children of each context start, and where those of the last one stop."""
        return self.first[contexts.start : contexts.stop + 1]

    def frozen(self) -> "Trie":
        return Trie(*map(frozen, self))


def chunks(nodes: range, size: int = CHUNK) -> list[slice]:
    return [slice(start, min(start + size, nodes.stop)) for start in nodes[::size]]


def context_chunks(trie: Trie, n: int) -> list[tuple[slice, slice]]:
    """The n-grams in chunks that split no context: each chunk's contexts, and its nodes."""
    contexts = trie.level(n - 1)
    chunk_starts = np.array(trie.level(n)[CHUNK::CHUNK], np.uint32)
    cuts = contexts.start + trie.first[contexts.start : contexts.stop].searchsorted(chunk_starts)
    return [
        (slice(start, stop), slice(int(trie.first[start]), int(trie.first[stop])))
        for start, stop in pairwise(sorted({*contexts[::CHUNK], *cuts.tolist(), contexts.stop}))
    ]


def parents_in(trie: Trie, contexts: slice) -> UInt32Array:
    """For each child of the `contexts`, which of them it extends, counted from the first."""
    offsets = frozen(trie.child_offsets(contexts))
    parents = np.zeros(offsets[-1] - offsets[0] + 1, np.uint32)
    _write_parents(offsets, parents)
    return parents[:-1]


@kernel
def _write_parents(offsets: UInt32Array, parents: UInt32Array) -> None:
    """Each context is written at its first child, and a running maximum carries it to the others.

    A loop over each context's children would be mispredicted.
    """
    for context in range(offsets.size - 1):
        parents[offsets[context] - offsets[0]] = context
    parent = parents[0]
    for child in range(parents.size):
        parent = parents[child] = max(parent, parents[child])


def check_size(ngrams: int) -> None:
    if ngrams > MOST_NGRAMS:
        raise InputError(
            f"The model would have {ngrams:,} n-grams, and the most is {MOST_NGRAMS:,}. Lower the "
            "order, or train on pieces of the text and combine them as a mixture."
        )


@kernel
def find_child(first: Any, words: Any, parent: Any, word: Any) -> Any:
    """The node that extends `parent` by `word`, or ABSENT."""
    low = np.int64(at(first, parent))
    size = at(first, parent + 1) - low
    while size > 1:
        half = size >> 1
        low += half * (at(words, low + half) <= word)
        size -= half
    return low if size and at(words, low) == word else ABSENT


@inline
def find_context(first: Any, words: Any, history: Int32Array, start: int) -> Any:
    """The node of the words `history[start:]`, or ABSENT."""
    node = np.int64(history[start])
    for i in range(start + 1, history.size):
        if node != ABSENT:
            node = find_child(first, words, node, np.int64(history[i]))
    return node


@kernel
def find_children(
    first: Any, words: Any, parents: Int64Array, wanted: Int32Array, children: Int64Array
) -> None:
    """`find_child` for many."""
    work = np.empty((2, MOST_SEARCHES), np.int64)
    for start in range(0, parents.size, MOST_SEARCHES):
        group = parents[start : start + MOST_SEARCHES]
        find_in_step(first, words, group, group.size, wanted[start:], children[start:], work)


@kernel
def find_in_step(
    first: Any,
    words: Any,
    parents: Int64Array,
    count: int,
    wanted: Int32Array,
    lows: Int64Array,
    work: Int64Array,
) -> None:
    """`find_child` for `count` parents, into `lows`. `work` has two rows at least that long.

    The searches take turns, so that each next probe can be prefetched.
    """
    sizes, active, looks_ahead = work[0], work[1], count <= FEW_SEARCHES
    for i in range(count):
        fetch(first, parents[i])
    searching = np.uint64(0)
    for i in range(count):
        low = np.int64(at(first, parents[i]))
        size = at(first, parents[i] + 1) - low
        _fetch_probes(words, low, size, looks_ahead)
        lows[i], sizes[i], active[searching] = low, size, i
        searching += np.uint64(size > 1)
    while searching:
        unfinished, searching = searching, np.uint64(0)
        for j in range(unfinished):
            search = np.uint64(active[j])
            low, half = lows[search], sizes[search] >> 1
            # The sign bit stands in for a branch, which would be mispredicted half the time.
            low += half & ((np.int64(at(words, low + half)) - wanted[search] - 1) >> 63)
            size = sizes[search] - half
            _fetch_probes(words, low, size, looks_ahead)
            lows[search], sizes[search], active[searching] = low, size, search
            searching += np.uint64(size > 1)
    for i in range(count):
        hit = sizes[i] & (at(words, lows[i] * sizes[i]) == wanted[i])
        lows[i] |= hit - 1  # A miss sets every bit, which gives ABSENT.


@inline
def _fetch_probes(words: Any, low: Any, size: Any, looks_ahead: bool) -> None:
    """Starts to fetch a search's next probe, and perhaps both that could follow it."""
    fetch(words, low + (size >> 1))
    if looks_ahead:
        fetch(words, low + (size >> 2))
        fetch(words, low + (3 * size >> 2))


@kernel
def parent_of(first: Any, low: Any, high: Any, node: Any) -> Any:
    """The context of `node`, given that it is among the nodes from `low` up to `high`."""
    while high - low > 1:
        middle = (low + high) >> 1
        if at(first, middle) <= node:
            low = middle
        else:
            high = middle
    return low


def ngrams_of(trie: Trie, n: int, nodes: slice) -> Int32Array:
    """The words of a range of n-grams, one a row."""
    ids = np.empty((nodes.stop - nodes.start, n), np.int32)
    _write_ngrams(trie.levels, trie.first, trie.words, nodes.start, ids)
    return ids


@kernel
def _write_ngrams(levels: Int64Array, first: Any, words: Any, start: int, ids: Int32Array) -> None:
    last = ids.shape[1] - 1
    path = np.empty(last + 1, np.int64)  # The nodes of the current n-gram and of its prefixes.
    path[last] = start
    for k in range(last - 1, -1, -1):
        path[k] = parent_of(first, levels[k], levels[k + 1], path[k + 1])
    for row in range(len(ids)):
        path[last] = start + row
        ids[row, last] = at(words, path[last])
        for k in range(last - 1, -1, -1):
            while at(first, path[k] + 1) <= path[k + 1]:
                path[k] += 1
            ids[row, k] = at(words, path[k])
