"""Scoring ids against a trie, one order at a time over a block of them."""

from collections.abc import Callable

import numpy as np

from gramline.core.arrays import Array, ByteArray, Float64Array, Int32Array, Int64Array
from gramline.kernels import inline, kernel
from gramline.models.common.language.columns import at, fetch
from gramline.models.common.language.trie import LANES, Trie, find_children

Scorer = Callable[[Int32Array, Int64Array], tuple[Float64Array, ByteArray]]


def score_ids(trie: Trie, ids: Int32Array, lines: Int64Array) -> tuple[Float64Array, ByteArray]:
    """Each id's log10 probability after those before it in its line, and the n-gram's length."""
    log_probs, lengths = np.empty(len(ids)), np.empty(len(ids), np.uint8)
    score_into(trie, ids, lines, log_probs, lengths)
    return log_probs, lengths


def score_last(scorer: Scorer, ngrams: Int32Array) -> Float64Array:
    """The log10 probability of each row's last word after its others."""
    rows, n = ngrams.shape
    ids = np.require(ngrams, requirements=["C", "W"]).ravel()
    log_probs, _ = scorer(ids, np.arange(rows + 1) * n)
    return log_probs[n - 1 :: n]


@inline
def mark_line_starts(lines: Int64Array, line: int, start: int, has_context: Array) -> int:
    """Clears the places where lines start, in a block of ids. Gives `line` for the next block."""
    while line and lines[line - 1] > start:
        line -= 1
    while line < lines.size and lines[line] < start + has_context.size:
        has_context[max(lines[line] - start, 0)] = 0
        line += 1
    return line


@kernel
def score_into(
    trie: Trie, ids: Int32Array, lines: Int64Array, log_probs: Float64Array, lengths: ByteArray
) -> None:
    """log p(w | c) is that of the longest n-gram found, plus the backoffs of longer contexts."""
    levels, words, first, probs, backoffs = trie
    order = levels.size - 1
    # For each place in the block: its word, whether it continues a line, and its longest n-gram.
    block, has_context = np.empty(LANES + 1, np.int32), np.empty(LANES + 1, np.uint8)
    longest, totals = np.empty(LANES, np.int64), np.empty(LANES)
    # Row n lists the places that have a context of n + 1 words, and the nodes of those contexts.
    places, contexts = np.empty((order, LANES), np.uint32), np.empty((order, LANES), np.int64)
    sizes = np.empty(order, np.int64)
    wanted, nodes = np.empty(LANES, np.int32), np.empty(LANES, np.int64)
    done = line = 0
    while done < ids.size:
        start = max(done - order + 1, 0)  # Blocks overlap by the longest context.
        block_ids = ids[start : start + LANES]
        for t in range(block_ids.size):
            block[t] = longest[t] = nodes[t] = block_ids[t]
            places[0, t], has_context[t] = t, 1
        has_context[block_ids.size] = 0
        line = mark_line_starts(lines, line, start, has_context[: block_ids.size])
        searched = places[0, : block_ids.size]
        for n in range(order - 1):
            level_places, level_contexts, size = places[n], contexts[n], np.uint64(0)
            for i in range(searched.size):
                after, node = searched[i] + np.uint64(1), nodes[i]
                level_places[size], level_contexts[size], wanted[size] = after, node, block[after]
                # The entry stays if the line goes on and the node is not ABSENT (negative).
                size += np.uint64(has_context[after] & ~(node >> 63))
            searched, sizes[n] = level_places[:size], size
            find_children(first, words, level_contexts[:size], wanted, nodes)
            for i in range(searched.size):
                longest[searched[i]] = max(longest[searched[i]], nodes[i])
        for t in range(block_ids.size):
            fetch(probs, longest[t])
            totals[t] = 0
        for n in range(order - 1):
            # A context that was extended adds no backoff. It becomes node 0, which is in cache.
            for i in range(sizes[n]):
                contexts[n, i] &= (longest[places[n, i]] - levels[n + 1]) >> 63
                fetch(backoffs, contexts[n, i])
        for n in range(order - 1):
            for i in range(sizes[n]):
                place = places[n, i]
                totals[place] += at(backoffs, contexts[n, i]) * (longest[place] < levels[n + 1])
        block_probs, block_lengths = log_probs[start:], lengths[start:]
        for t in range(np.uint64(done - start), np.uint64(block_ids.size)):
            block_probs[t], block_lengths[t] = totals[t] + at(probs, longest[t]), 1
        for n in range(1, order):
            for t in range(np.uint64(done - start), np.uint64(block_ids.size)):
                block_lengths[t] += longest[t] >= levels[n]
        done = start + block_ids.size
