"""The word lattice of a batch: every span of units that can be a word, and its score.

From each unit there is a listed span for each length up to the longest known word, and at least
two. Every longer span is an unknown word, whose score is a sum over its units, so it is not listed.
"""

from typing import NamedTuple

import numpy as np

from gramline.core.arrays import Array, ByteArray, Int32Array
from gramline.kernels import kernel
from gramline.kernels.intrinsics import prefetch
from gramline.models.segmenter.tagger import CLASSES, pattern_of
from gramline.models.segmenter.trie import CHILD, NO_NODE, WEIGHTS, checked_slot, link_slot
from gramline.models.segmenter.units import GAP, MARGIN
from gramline.models.text.sentences import UNK

LONGEST_WORD = 31
FORBIDDEN = -(1 << 24)
MIDDLE, LAST, FIRST, ONLY = range(4)  # A unit's place in a word.
WORD, BONUS = range(2)  # The columns of `Tables.nodes`.
_PREFETCH_DISTANCE = 16


class Tables(NamedTuple):
    pilots: Array  # With `links`, the trie of known words.
    links: Int32Array
    nodes: Int32Array  # Each node's WORD in the language model, or UNK, and the dictionary's BONUS.
    units: Int32Array  # With `patterns` and the links' weights, the character model.
    patterns: Int32Array
    spelling: Int32Array  # [symbol, place]: what it adds to the score of an unknown word.


class Spans(NamedTuple):
    """Span `first[u] + n - 1` is the n units from u on. The units of the margins have none."""

    symbols: Array
    cuts: Int32Array  # The score of a cut before each unit.
    first: Int32Array
    words: Int32Array
    scores: Int32Array  # With the cut after the span, but without the language model.


def spans_of(symbols: Array, tables: Tables) -> Spans:
    count = len(symbols)
    pairs, longest = np.empty(count, np.uint32), np.full(count, 2, np.uint8)
    cuts, alone = np.zeros(count + 1, np.int32), np.empty(count, np.int32)
    growing = np.empty((count, 2), np.int32)  # The first unit and the node of each prefix.
    active = _score_units(symbols, tables, CLASSES, pairs, cuts, alone, growing)
    longer_words = []
    for length in range(3, LONGEST_WORD + 1):
        if active:
            matches = np.empty((active, 2), np.int32)
            active, word_count = _grow(symbols, tables, length, growing[:active], matches, longest)
            longer_words.append((length, matches[:word_count]))
    longest[:MARGIN] = longest[-MARGIN:] = 0
    first = np.zeros(count + 1, np.int32)
    np.cumsum(longest, out=first[1:])
    nodes = np.full(first[-1], NO_NODE, np.int32)
    for length, matches in longer_words:
        nodes[first[matches[:, 0]] + length - 1] = matches[:, 1]
    spans = Spans(symbols, cuts, first, nodes, np.empty(first[-1], np.int32))
    _score_spans(tables, pairs, alone, spans)
    return spans


@kernel
def _score_units(
    symbols: Array,
    tables: Tables,
    classes: ByteArray,
    pairs: Array,
    cuts: Int32Array,
    alone: Int32Array,
    growing: Int32Array,
) -> int:
    """Applies the character model, and lists the pairs that start longer words, with their nodes.

    `pairs[u]` first holds the slot of the link from unit u to the next, and then that link's node.
    `alone[u]` gets the score of unit u as a word by itself. Gives the number of pairs listed.
    """
    links, units, patterns = tables.links, tables.units, tables.patterns
    last, one = np.uint64(symbols.size - 1), np.uint64(1)
    for u in range(last):
        pairs[u] = link_slot(tables.pilots, links, symbols[u], symbols[u + one])
    active = previous_link = np.uint64(0)
    link = next_link = np.uint64(len(links) - 1)
    pattern = np.uint32(0)
    for u in range(np.uint64(MARGIN - 1), last):
        later_slot = pairs[min(u + np.uint64(_PREFETCH_DISTANCE), last - one)]
        prefetch(links, np.uint64(links.shape[1]) * later_slot)
        two_before, before = symbols[u - one - one], symbols[u - one]
        symbol, after = symbols[u], symbols[u + one]
        previous_link, link = link, next_link
        next_link = checked_slot(links, pairs[u], symbol, after)
        previous_pattern, pattern = pattern, pattern_of(classes, before, symbol, after)
        # A feature has a column for each cut and each unit that it reaches: see `Tagger`.
        cut = units[after, 0] + units[symbol, 1] + units[before, 2] + units[two_before, 3]
        cut += links[next_link, WEIGHTS] + links[link, WEIGHTS + 1]
        cut += links[previous_link, WEIGHTS + 2]
        cut += patterns[pattern, 0] + patterns[previous_pattern, 1]
        single = units[after, 4] + units[symbol, 5] + units[before, 6] + patterns[pattern, 2]
        single += links[next_link, WEIGHTS + 3] + links[link, WEIGHTS + 4]
        cuts[u] = cut * ((before != GAP) & (symbol != GAP))
        alone[u], pairs[u] = single * (symbol != GAP), links[next_link, CHILD] >> 1
        growing[active, 0], growing[active, 1] = u, pairs[u]
        active += np.uint64(links[next_link, CHILD] & 1)
    return int(np.int64(active))


@kernel
def _grow(
    symbols: Array,
    tables: Tables,
    length: int,
    growing: Int32Array,
    matches: Int32Array,
    longest: ByteArray,
) -> tuple[int, int]:
    """Extends each prefix to `length`. Gives how many can grow further, and how many are words.

    `matches` first holds each prefix's next slot, and then the first unit and node of each word.
    """
    links, nodes = tables.links, tables.nodes
    for i in range(len(growing)):
        start, parent = growing[i, 0], growing[i, 1]
        matches[i, 0] = link_slot(tables.pilots, links, parent, symbols[start + length - 1])
    active = word_count = 0
    for i in range(len(growing)):
        prefetch(links, links.shape[1] * matches[min(i + _PREFETCH_DISTANCE, len(matches) - 1), 0])
        start, parent = growing[i, 0], growing[i, 1]
        slot = checked_slot(links, matches[i, 0], parent, symbols[start + length - 1])
        child = links[slot, CHILD]
        growing[active, 0], growing[active, 1] = start, child >> 1
        matches[word_count, 0], matches[word_count, 1] = start, child >> 1
        is_word = (nodes[child >> 1, WORD] != UNK) | (nodes[child >> 1, BONUS] != 0)
        longest[start] = max(longest[start], length * is_word)
        active, word_count = active + (child & 1), word_count + is_word
    return active, word_count


@kernel
def _score_spans(tables: Tables, pairs: Array, alone: Int32Array, spans: Spans) -> None:
    """Turns `spans.words` from trie nodes into word ids, and fills `spans.scores`."""
    symbols, cuts, first, words, scores = spans
    nodes, spelling = tables.nodes, tables.spelling
    one = np.uint64(1)
    for u in range(np.uint64(MARGIN), np.uint64(symbols.size - MARGIN)):
        span, symbol, end = np.uint64(first[u]), symbols[u], u + one
        words[span] = nodes[symbol, WORD]
        scores[span] = cuts[end] + alone[u] + spelling[symbol, ONLY]
        words[span + one] = pairs[u]
        prefix_score = np.int64(spelling[symbol, FIRST])
        while (span := span + one) < np.uint64(first[u + one]):
            node, symbol, end = np.uint32(words[span]), symbols[end], end + one
            words[span] = word = nodes[node, WORD]
            if_unknown = (word - 1) >> 63  # All ones for UNK, which is 0, and otherwise zero.
            unknown_score = (prefix_score + spelling[symbol, LAST]) & if_unknown
            scores[span] = cuts[end] + nodes[node, BONUS] + unknown_score
            prefix_score += spelling[symbol, MIDDLE]
