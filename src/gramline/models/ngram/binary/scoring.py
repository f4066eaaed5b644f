"""Scoring ids against either structure, one length of n-gram at a time over a block of them."""

from typing import Any

import numpy as np

from gramline.core.arrays import ByteArray, Float64Array, Int32Array, Int64Array
from gramline.kernels import by_class, kernel
from gramline.models.common.language.scoring import mark_line_starts
from gramline.models.ngram.binary import probing, reversed_trie
from gramline.models.ngram.binary.probing import Probing
from gramline.models.ngram.binary.reversed_trie import ReversedTrie

_BLOCK = 256  # Look-ups in flight, so that their waits for memory overlap.

unigram = by_class({Probing: probing.unigram, ReversedTrie: reversed_trie.unigram})
"""A word's log probability and backoff. A unigram's node is its word."""

aim = by_class({Probing: probing.aim, ReversedTrie: reversed_trie.aim})
"""Starts to look for the n-gram of `word` and then the node `suffix`. Its result is for `find`."""

find = by_class({Probing: probing.find, ReversedTrie: reversed_trie.find})
"""Whether the n-gram is there, and if so its node, its log probability and its backoff."""


def score_ids(
    tables: Probing | ReversedTrie, ids: Int32Array, lines: Int64Array
) -> tuple[Float64Array, ByteArray]:
    results = np.empty(len(ids)), np.empty(len(ids), np.uint8)
    score_into(tables, ids, lines, *results)
    return results


@kernel
def score_into(
    tables: Any, ids: Int32Array, lines: Int64Array, log_probs: Float64Array, lengths: ByteArray
) -> None:
    """An n-gram is looked for only if its prefix and its suffix were found, as files have both."""
    order, capacity = tables.layout.size, min(ids.size, _BLOCK) + 1
    # For each place in the block: its word, whether it continues a line, and its longest n-gram.
    integers, floats = np.empty((7, capacity), np.int64), np.empty((2, capacity))
    words, has_context, nodes, matched = integers[0], integers[1], integers[2], integers[3]
    totals, backoffs = floats[0], floats[1]
    # The places that are still growing, and what `aim` gave for them.
    places, firsts, seconds = integers[4], integers[5], integers[6]
    t: Any  # Unsigned, which spares each index a check for negative values.
    done = line = 0
    while done < ids.size:
        start = max(done - order + 1, 0)  # Blocks overlap by the longest context.
        size = growing = min(ids.size - start, _BLOCK)
        for t in range(np.uint64(size)):
            words[t] = nodes[t] = tables.file_ids[np.uint32(ids[np.uint64(start) + t])]
            places[t], has_context[t], matched[t] = t, 1, 1
        for t in range(np.uint64(size)):
            totals[t], backoffs[t] = unigram(tables, words[t])
        has_context[size] = totals[size] = 0
        line = mark_line_starts(lines, line, start, has_context[:size])
        for n in range(2, order + 1):
            wanted = np.uint64(0)
            for i in range(np.uint64(growing)):
                t = np.uint64(places[i] + 1)
                # The context's backoff stays in the total unless a longer match overwrites it.
                totals[t] += backoffs[np.uint64(places[i])] * has_context[t]
                places[wanted] = t
                wanted += np.uint64(has_context[t] & (matched[t] == n - 1))
            for i in range(wanted):
                t = np.uint64(places[i])
                firsts[i], seconds[i] = aim(tables, n, nodes[t], words[t - np.uint64(n - 1)])
            growing = 0
            for i in range(wanted):
                t = np.uint64(places[i])
                word = words[t - np.uint64(n - 1)]
                is_found, nodes[t], log_prob, backoffs[t] = find(
                    tables, n, firsts[i], seconds[i], word
                )
                totals[t] = log_prob if is_found else totals[t]
                matched[t] += is_found
                places[np.uint64(growing)] = t
                growing += is_found
        for t in range(np.uint64(done - start), np.uint64(size)):
            log_probs[np.uint64(start) + t], lengths[np.uint64(start) + t] = totals[t], matched[t]
        done = start + size


def score_after(tables: Any, context: Int32Array, word: int) -> tuple[float, int]:
    """One word's log probability and the length of its n-gram. `single.py` compiles this."""
    usable = min(context.size, tables.layout.size - 1)
    node = np.int64(tables.file_ids[word])
    total, length = np.float64(unigram(tables, node)[0]), 1
    context_node, is_matching = np.int64(0), True
    # The n-gram and its context each grow by one earlier word, until the context is not there.
    for n in range(1, usable + 1):
        earlier = np.int64(tables.file_ids[context[context.size - n]])
        if n == 1:
            context_node, backoff = earlier, unigram(tables, earlier)[1]
        else:
            first, second = aim(tables, n, context_node, earlier)
            is_found, context_node, _, backoff = find(tables, n, first, second, earlier)
            if not is_found:
                break
        total += backoff
        if is_matching:
            first, second = aim(tables, n + 1, node, earlier)
            is_matching, node, log_prob, _ = find(tables, n + 1, first, second, earlier)
            if is_matching:
                total, length = np.float64(log_prob), n + 1
    return total, length
