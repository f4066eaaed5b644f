"""The likeliest next words under a trie, found exactly without scoring every word."""

from typing import Any

import numpy as np

from gramline.core.arrays import Float32Array, Float64Array, Int32Array, Int64Array
from gramline.kernels import kernel
from gramline.models.common.language.trie import ABSENT, Trie, find_child, find_context

SPAN = 64  # Nodes that share one ceiling.


def ceilings_of(trie: Trie) -> Float32Array:
    """The highest probability in each span of nodes, which lets a search skip most spans."""
    return np.asarray(np.maximum.reduceat(trie.log_probs, np.arange(0, len(trie.words), SPAN)))


@kernel
def find_contexts(trie: Trie, history: Int32Array, contexts: Int64Array) -> int:
    """Writes the nodes of those suffixes of `history` that are contexts, longest first."""
    count = 0
    for start in range(max(history.size - trie.levels.size + 2, 0), history.size):
        node = contexts[count] = find_context(trie.first, trie.words, history, start)
        count += node != ABSENT
    return count


@kernel
def best_next(
    trie: Trie,
    ceilings: Float32Array,
    contexts: Int64Array,
    low: int,
    high: int,
    floor: float,
    best: Int32Array,
    scores: Float64Array,
) -> int:
    """Fills `best` with the likeliest words from `low` up to `high` that score above `floor`.

    A word's score comes from the longest context that it follows. Gives how many were found.
    """
    _, words, first, log_probs, backoffs = trie
    count, backoff = 0, 0.0
    for depth in range(contexts.size + 1):
        node, stop = low, high
        if depth < contexts.size:
            left, right = np.int64(first[contexts[depth]]), np.int64(first[contexts[depth] + 1])
            node = _lower_bound(words, left, right, low)
            stop = _lower_bound(words, left, right, high)
        while node < stop:
            end = min((node // SPAN + 1) * SPAN, stop)
            if backoff + ceilings[node // SPAN] > floor:
                for candidate in range(np.uint64(node), np.uint64(end)):
                    score, word = backoff + log_probs[candidate], np.int64(words[candidate])
                    if score > floor and not _follows_any(first, words, contexts, depth, word):
                        count = min(count + 1, best.size)
                        place = count - 1
                        while place and scores[place - 1] < score:
                            best[place], scores[place] = best[place - 1], scores[place - 1]
                            place -= 1
                        best[place], scores[place] = word, score
                        if count == best.size:
                            floor = scores[count - 1]
            node = end
        if depth < contexts.size:
            backoff += backoffs[contexts[depth]]
    return count


@kernel
def _lower_bound(words: Int32Array, start: Any, stop: Any, word: int) -> int:
    """The first node of a sorted range whose word is `word` or later."""
    while start < stop:
        middle = (start + stop) >> 1
        if words[middle] < word:
            start = middle + 1
        else:
            stop = middle
    return int(start)


@kernel
def _follows_any(
    first: Any, words: Int32Array, contexts: Int64Array, depth: int, word: Any
) -> bool:
    """Whether `word` follows one of the first `depth` contexts, which then gave its score."""
    followed = False
    for i in range(depth):
        followed = followed or find_child(first, words, contexts[i], word) != ABSENT
    return followed


def next_log_probs(trie: Trie, contexts: Int64Array) -> Float64Array:
    """The log10 probability of every word after a history with these contexts."""
    log_probs: Float64Array = trie.log_probs[: trie.levels[1]].astype(np.float64)
    for context in contexts[::-1]:
        children = slice(trie.first[context], trie.first[context + 1])
        log_probs += trie.backoffs[context]
        log_probs[trie.words[children]] = trie.log_probs[children]
    return log_probs
