"""The likeliest next words under a trie, found exactly without scoring every word."""

from typing import Any

import numpy as np

from gramline.core.arrays import ByteArray, Float32Array, Float64Array, Int32Array, Int64Array
from gramline.kernels import kernel
from gramline.models.ngram.trie import ABSENT, Trie, find_child
from gramline.models.text.sentences import FIRST_WORD

SPAN = 64  # Nodes behind one ceiling.


def ceilings_of(trie: Trie) -> Float32Array:
    """The highest probability of each SPAN nodes, which lets a search pass over most of them."""
    ceilings: Float32Array = np.maximum.reduceat(
        trie.log_probs, np.arange(0, len(trie.words), SPAN)
    )
    return ceilings


@kernel
def find_contexts(trie: Trie, history: Int32Array, contexts: Int64Array) -> int:
    """Writes the nodes of those suffixes of `history` that are contexts, longest first."""
    found = 0
    for start in range(max(history.size - trie.levels.size + 2, 0), history.size):
        node = np.int64(history[start])
        for i in range(start + 1, history.size):
            if node != ABSENT:
                node = find_child(trie.first, trie.words, node, np.int64(history[i]))
        contexts[found] = node
        found += node != ABSENT
    return found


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
    found, weight = 0, 0.0
    for depth in range(contexts.size + 1):
        node, stop = low, high
        if depth < contexts.size:
            left, right = np.int64(first[contexts[depth]]), np.int64(first[contexts[depth] + 1])
            node, stop = _reaching(words, left, right, low), _reaching(words, left, right, high)
        while node < stop:
            end = min((node // SPAN + 1) * SPAN, stop)
            if weight + ceilings[node // SPAN] > floor:
                for candidate in range(np.uint64(node), np.uint64(end)):
                    score, word = weight + log_probs[candidate], np.int64(words[candidate])
                    if score > floor and not _follows(first, words, contexts, depth, word):
                        found = min(found + 1, best.size)
                        place = found - 1
                        while place and scores[place - 1] < score:
                            best[place], scores[place] = best[place - 1], scores[place - 1]
                            place -= 1
                        best[place], scores[place] = word, score
                        if found == best.size:
                            floor = scores[found - 1]
            node = end
        if depth < contexts.size:
            weight += backoffs[contexts[depth]]
    return found


@kernel
def _reaching(words: Int32Array, start: Any, stop: Any, word: int) -> int:
    """The first node of a sorted range whose word is `word` or later."""
    while start < stop:
        middle = (start + stop) >> 1
        if words[middle] < word:
            start = middle + 1
        else:
            stop = middle
    return int(start)


@kernel
def _follows(first: Any, words: Int32Array, contexts: Int64Array, depth: int, word: Any) -> bool:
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


@kernel
def narrow(
    data: ByteArray, offsets: Int64Array, low: int, high: int, depth: int, byte: int
) -> tuple[int, int]:
    """Of sorted words that share `depth` bytes, the range whose next byte is `byte`."""
    start = _first_from(data, offsets, low, high, depth, byte)
    return start, _first_from(data, offsets, start, high, depth, byte + 1)


@kernel
def _first_from(
    data: ByteArray, offsets: Int64Array, start: int, stop: int, depth: int, byte: int
) -> int:
    while start < stop:
        middle = (start + stop) >> 1
        place = offsets[middle] + depth
        if place == offsets[middle + 1] or data[place] < byte:
            start = middle + 1
        else:
            stop = middle
    return start


@kernel
def type_words(
    trie: Trie,
    ceilings: Float32Array,
    data: ByteArray,
    offsets: Int64Array,
    ids: Int32Array,
    lines: Int64Array,
    log_probs: Float64Array,
    k: int,
    ranks: Int64Array,
    typed: Int64Array,
) -> None:
    """For each known word: its rank among the top k before any letter is typed, if it is there,
    and how many characters are typed until it is among the top k that start with them.
    """
    contexts = np.empty(trie.levels.size, np.int64)
    best, scores = np.empty(k, np.int32), np.empty(k)
    for line in range(lines.size - 1):
        for t in range(lines[line] + 1, lines[line + 1]):
            word = ids[t]
            if word < FIRST_WORD:
                continue
            own = contexts[: find_contexts(trie, ids[lines[line] : t], contexts)]
            low, high = int(np.int64(FIRST_WORD)), trie.levels[1]
            for depth in range(offsets[word + 1] - offsets[word]):
                byte = int(np.int64(data[offsets[word] + depth]))
                if byte & 0xC0 != 0x80:  # A character starts here.
                    rank = k
                    floor = log_probs[t] - 1e-6
                    for i in range(best_next(trie, ceilings, own, low, high, floor, best, scores)):
                        rank = i if best[i] == word else rank
                    if depth == 0:
                        ranks[t] = rank
                    if rank < k:
                        break
                    typed[t] += 1
                low, high = narrow(data, offsets, low, high, depth, byte)
