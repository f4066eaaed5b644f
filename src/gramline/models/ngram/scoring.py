"""Scoring ids against a trie, one order at a time over a block of them."""

import numpy as np

from gramline.core.arrays import ByteArray, Float64Array, Int32Array, Int64Array
from gramline.kernels import kernel
from gramline.models.ngram.columns import at, fetch
from gramline.models.ngram.trie import LANES, Trie, find_children


def score_ids(trie: Trie, ids: Int32Array, lines: Int64Array) -> tuple[Float64Array, ByteArray]:
    """Each id's log10 probability after those before it in its line, and the n-gram's length."""
    log_probs, lengths = np.empty(len(ids)), np.empty(len(ids), np.uint8)
    score_into(trie, ids, lines, log_probs, lengths)
    return log_probs, lengths


@kernel
def score_into(
    trie: Trie,
    ids: Int32Array,
    lines: Int64Array,
    log_probs: Float64Array,
    lengths: ByteArray,
) -> None:
    """log p(w | c) is that of the longest n-gram found, plus the backoffs of longer contexts."""
    levels, words, first, probs, backoffs = trie
    order = levels.size - 1
    # For each place in the block: its word, whether the one before is its context, its best node.
    block, joined = np.empty(LANES + 1, np.int32), np.empty(LANES + 1, np.uint8)
    best, totals = np.empty(LANES, np.int64), np.empty(LANES)
    # Row n lists the places that have a context of n + 1 words, and the nodes of those contexts.
    places, contexts = np.empty((order, LANES), np.uint32), np.empty((order, LANES), np.int64)
    sizes = np.empty(order, np.int64)
    wanted, found = np.empty(LANES, np.int32), np.empty(LANES, np.int64)
    done = line = 0
    while done < ids.size:
        start = max(done - order + 1, 0)
        given = ids[start : start + LANES]
        for t in range(given.size):
            block[t] = best[t] = found[t] = given[t]
            places[0, t], joined[t] = t, 1
        joined[given.size] = 0
        while line and lines[line - 1] > start:
            line -= 1
        while line < lines.size and lines[line] < start + given.size:
            joined[max(lines[line] - start, 0)] = 0
            line += 1
        searched = places[0, : given.size]
        for n in range(order - 1):
            own_places, own_contexts, size = places[n], contexts[n], np.uint64(0)
            for i in range(searched.size):
                after, node = searched[i] + np.uint64(1), found[i]
                own_places[size], own_contexts[size], wanted[size] = after, node, block[after]
                size += np.uint64(joined[after] & ~(node >> 63))
            searched, sizes[n] = own_places[:size], size
            find_children(first, words, own_contexts[:size], wanted, found)
            for i in range(searched.size):
                best[searched[i]] = max(best[searched[i]], found[i])
        for t in range(given.size):
            fetch(probs, best[t])
            totals[t] = 0
        for n in range(order - 1):
            # A context that was extended has no part. Node 0 stands in for it, since it is at hand.
            for i in range(sizes[n]):
                contexts[n, i] &= (best[places[n, i]] - levels[n + 1]) >> 63
                fetch(backoffs, contexts[n, i])
        for n in range(order - 1):
            for i in range(sizes[n]):
                place = places[n, i]
                totals[place] += at(backoffs, contexts[n, i]) * (best[place] < levels[n + 1])
        own_probs, own_lengths = log_probs[start:], lengths[start:]
        for t in range(np.uint64(done - start), np.uint64(given.size)):
            own_probs[t], own_lengths[t] = totals[t] + at(probs, best[t]), 1
        for n in range(1, order):
            for t in range(np.uint64(done - start), np.uint64(given.size)):
                own_lengths[t] += best[t] >= levels[n]
        done = start + given.size
