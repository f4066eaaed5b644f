"""Scoring ids against a trie, one order at a time over a block of them."""

import numpy as np

from gramline.core.arrays import ByteArray, Float64Array, Int32Array, Int64Array
from gramline.core.kernels import kernel
from gramline.models.ngram.columns import at, fetch
from gramline.models.ngram.trie import LANES, Trie, find_children


def score_ids(
    trie: Trie, closed: bool, ids: Int32Array, lines: Int64Array
) -> tuple[Float64Array, ByteArray]:
    """Each id's log10 probability after those before it in its line, and the n-gram's length.

    In a `closed` trie every suffix of an n-gram is there too, so a search can stop at a miss.
    """
    log_probs, lengths = np.empty(len(ids)), np.empty(len(ids), np.uint8)
    _score(trie, closed, ids, lines, log_probs, lengths)
    return log_probs, lengths


@kernel
def _score(
    trie: Trie,
    closed: bool,
    ids: Int32Array,
    lines: Int64Array,
    log_probs: Float64Array,
    lengths: ByteArray,
) -> None:
    """log p(w | c) is that of the longest n-gram found, plus the backoffs of longer contexts."""
    levels, words, first, probs, backoffs = trie
    order, one = levels.size - 1, np.uint64(1)
    # For each place in the block: whether the one before is its context, and its longest match.
    joined, matched = np.empty(LANES + 1, np.bool_), np.empty(LANES + 1, np.uint8)
    best, totals = np.empty(LANES, np.int64), np.empty(LANES)
    # The n-grams found at this order, then the searches that extend them.
    places, nodes = np.empty(LANES, np.uint32), np.empty(LANES, np.int64)
    contexts, wanted = np.empty(LANES, np.int64), np.empty(LANES, np.int32)
    # Contexts that the next word does not extend.
    missed = np.empty((LANES * order, 3), np.uint32)
    done = line = 0
    while done < ids.size:
        start = max(done - order + 1, 0)
        block = ids[start : start + LANES]
        for t in range(block.size):
            best[t] = nodes[t] = block[t]
            places[t], matched[t], joined[t] = t, 1, True
        joined[block.size], matched[block.size] = False, 0
        while line and lines[line - 1] > start:
            line -= 1
        while line < lines.size and lines[line] < start + block.size:
            joined[max(lines[line] - start, 0)] = False
            line += 1
        found, misses = np.uint64(block.size), np.uint64(0)
        for n in range(1, order):
            searches = np.uint64(0)
            for i in range(found):
                t, context = places[i] + one, nodes[i]
                hopeful = (matched[t] == n) | (not closed)
                places[searches], contexts[searches] = t, context
                wanted[searches] = block[min(t, np.uint64(block.size - 1))]
                missed[misses, 0], missed[misses, 1], missed[misses, 2] = t, context, n
                searches += np.uint64(joined[t] & hopeful)
                misses += np.uint64(joined[t] & (not hopeful))
            find_children(first, words, contexts[:searches], wanted, nodes)
            found = np.uint64(0)
            for i in range(searches):
                t, node = np.uint64(places[i]), nodes[i]
                hit = node >= 0
                best[t] = max(best[t], node)
                matched[t] = max(matched[t], (n + 1) * hit)
                places[found], nodes[found] = t, node
                missed[misses, 0], missed[misses, 1], missed[misses, 2] = t, contexts[i], n
                found += np.uint64(hit)
                misses += np.uint64(not hit)
        for i in range(misses):
            fetch(backoffs, missed[i, 1])
        for t in range(block.size):
            totals[t] = at(probs, best[t])
        for i in range(misses):
            place = missed[i, 0]
            totals[place] += at(backoffs, missed[i, 1]) * (missed[i, 2] >= matched[place])
        for t in range(done - start, block.size):
            log_probs[start + t], lengths[start + t] = totals[t], matched[t]
        done = start + block.size
