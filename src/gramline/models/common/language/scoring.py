"""Scoring ids against a trie, one order at a time over a block of them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gramline.core.arrays import Array, ByteArray, Float64Array, Int32Array, Int64Array
from gramline.kernels import inline, kernel
from gramline.models.common.language.columns import at, fetch
from gramline.models.common.language.trie import FEW_SEARCHES, MOST_SEARCHES, Trie, find_in_step
from gramline.models.text.sentences import EOS

Scorer = Callable[[Int32Array, Int64Array], tuple[Float64Array, ByteArray]]
_NODE_BITS = 32  # A match is a node, with the length of its n-gram in the bits above.
_NODE = (1 << _NODE_BITS) - 1


def score_ids(
    trie: Trie, ids: Int32Array, lines: Int64Array, is_estimated: bool = False
) -> tuple[Float64Array, ByteArray]:
    """Each id's log10 probability after those before it in its line, and the n-gram's length.

    A trie that `is_estimated` from counts has the suffix of every n-gram, and nothing after </s>.
    That spares some searches.
    """
    log_probs, lengths = np.empty(len(ids)), np.empty(len(ids), np.uint8)
    score_into(trie, is_estimated, ids, lines, log_probs, lengths)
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
    trie: Trie,
    is_estimated: bool,
    ids: Int32Array,
    lines: Int64Array,
    log_probs: Float64Array,
    lengths: ByteArray,
) -> None:
    """log p(w | c) is that of the longest n-gram found, plus the backoffs of longer contexts."""
    levels, words, first, probs, backoffs = trie
    order, capacity = levels.size - 1, min(ids.size, MOST_SEARCHES) + 1
    # One allocation, as several would take as long as a sentence. Searches use its first rows.
    work = np.empty((2 * order + 10, max(capacity, order)), np.int64)
    # For each place in the block: its word, whether it continues a line, and its longest match.
    block, has_context, longest = work[2], work[3], work[4]
    totals, wanted, nodes = work[5].view(np.float64), work[6].view(np.int32), work[7]
    # Row n lists `sizes[n]` places that have a context of n words, and those contexts' nodes.
    sizes, places, contexts = work[8], work[10 : 10 + order], work[10 + order :]
    parents = work[9]
    t: Any  # Unsigned, which spares each index a check for negative values.
    done = line = 0
    while done < ids.size:
        start = max(done - order + 1, 0)  # Blocks overlap by the longest context.
        block_ids = ids[start : start + MOST_SEARCHES]
        size = sizes[0] = block_ids.size
        for t in range(size):
            block[t] = nodes[t] = block_ids[t]
            places[0, t], has_context[t], longest[t], totals[t] = t, 1, 0, 0
        has_context[size] = 0
        line = mark_line_starts(lines, line, start, has_context[:size])
        for n in range(1, order + 1):
            searched, count = places[n - 1], np.uint64(0)
            for i in range(sizes[n - 1]):  # ABSENT is negative, so it is never the longest.
                t = np.uint64(searched[i])
                longest[t] = max(longest[t], nodes[i] | n << _NODE_BITS)
            if size <= FEW_SEARCHES and n < order:
                for i in range(sizes[n - 1]):
                    fetch(probs, max(nodes[i], 0))
                    fetch(backoffs, max(nodes[i], 0))
            if n < order:
                next_places, next_contexts = places[n], contexts[n]
                least_match = is_estimated * n << _NODE_BITS
                for i in range(sizes[n - 1]):
                    t, node = np.uint64(searched[i] + 1), nodes[i]
                    next_places[count], next_contexts[count], wanted[count] = t, node, block[t]
                    # A search that must fail goes to a node with no children, and ends at once.
                    must_fail = (longest[t] - least_match) >> 63
                    parents[count] = node ^ ((node ^ EOS) & must_fail)
                    # The entry stays if the line goes on and the node is not ABSENT.
                    count += np.uint64(has_context[t] & ~(node >> 63))
                sizes[n] = count
                find_in_step(first, words, parents, sizes[n], wanted, nodes, work)
        for t in range(size):
            fetch(probs, longest[t] & _NODE)
        for n in range(1, order):
            # Only a context that was not extended adds its backoff.
            level_places, level_contexts, count = places[n], contexts[n], np.uint64(0)
            for i in range(sizes[n]):
                t = np.uint64(level_places[i])
                level_places[count], level_contexts[count] = t, level_contexts[i]
                count += np.uint64(longest[t] >> _NODE_BITS <= n)
            sizes[n] = count
            for i in range(count):
                fetch(backoffs, level_contexts[i])
        for n in range(1, order):
            for i in range(sizes[n]):
                totals[np.uint64(places[n, i])] += at(backoffs, contexts[n, i])
        for t in range(np.uint64(done - start), np.uint64(size)):
            place = np.uint64(start) + t
            log_probs[place] = totals[t] + at(probs, longest[t] & _NODE)
            lengths[place] = longest[t] >> _NODE_BITS
        done = start + size
