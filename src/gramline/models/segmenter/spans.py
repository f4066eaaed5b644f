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
from gramline.models.segmenter.trie import CHILD, NO_NODE, WEIGHTS, Trie, checked, link_slot
from gramline.models.segmenter.units import GAP, MARGIN
from gramline.models.text.sentences import UNK

LONGEST_WORD = 31
FORBIDDEN = -(1 << 24)
MIDDLE, LAST, FIRST, ONLY = range(4)  # A unit's place in a word.
WORD, BONUS = range(2)
_AHEAD = 16


class Tables(NamedTuple):
    pilots: Array  # With `links`, the trie of known words.
    links: Int32Array
    nodes: Int32Array  # Each node's WORD in the language model, or UNK, and the dictionary's BONUS.
    units: Int32Array  # With `patterns` and the links' weights, the character model.
    patterns: Int32Array
    spelling: Int32Array  # [symbol, place]: its part in the score of an unknown word.

    @property
    def trie(self) -> Trie:
        return Trie(self.pilots, self.links)


class Spans(NamedTuple):
    """Span `first[u] + n - 1` is the n units from u on. The units of the margins have none."""

    symbols: Array
    cuts: Int32Array  # The score of a cut before each unit.
    first: Int32Array
    words: Int32Array
    scores: Int32Array  # All but the language model's part, with the cut after the span.


def spans_of(symbols: Array, tables: Tables) -> Spans:
    count = len(symbols)
    pairs, reach = np.empty(count, np.uint32), np.full(count, 2, np.uint8)
    cuts, alone = np.zeros(count + 1, np.int32), np.empty(count, np.int32)
    growing = np.empty((count, 2), np.int32)
    active = _score_units(symbols, tables, CLASSES, pairs, cuts, alone, growing)
    longer = []
    for length in range(3, LONGEST_WORD + 1):
        if active:
            found = np.empty((active, 2), np.int32)
            active, words = _grow(symbols, tables, length, growing[:active], found, reach)
            longer.append((length, found[:words]))
    reach[:MARGIN] = reach[-MARGIN:] = 0
    first = np.zeros(count + 1, np.int32)
    np.cumsum(reach, out=first[1:])
    nodes = np.full(first[-1], NO_NODE, np.int32)
    for length, found in longer:
        nodes[first[found[:, 0]] + length - 1] = found[:, 1]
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

    `pairs[u]` becomes the node of unit u and the next, and is their slot until then.
    """
    links, units, patterns = tables.links, tables.units, tables.patterns
    last, one = np.uint64(symbols.size - 1), np.uint64(1)
    for u in range(last):
        pairs[u] = link_slot(tables.pilots, links, symbols[u], symbols[u + one])
    active = earlier = one - one
    link = later = np.uint64(len(links) - 1)
    pattern = np.uint32(0)
    for u in range(np.uint64(MARGIN - 1), last):
        prefetch(links, np.uint64(links.shape[1]) * pairs[min(u + np.uint64(_AHEAD), last - one)])
        farthest, before = symbols[u - one - one], symbols[u - one]
        symbol, after = symbols[u], symbols[u + one]
        earlier, link, later = link, later, checked(links, pairs[u], symbol, after)
        previous, pattern = pattern, pattern_of(classes, before, symbol, after)
        cut = units[after, 0] + units[symbol, 1] + units[before, 2] + units[farthest, 3]
        cut += links[later, WEIGHTS] + links[link, WEIGHTS + 1] + links[earlier, WEIGHTS + 2]
        cut += patterns[pattern, 0] + patterns[previous, 1]
        single = units[after, 4] + units[symbol, 5] + units[before, 6] + patterns[pattern, 2]
        single += links[later, WEIGHTS + 3] + links[link, WEIGHTS + 4]
        cuts[u] = cut * ((before != GAP) & (symbol != GAP))
        alone[u], pairs[u] = single * (symbol != GAP), links[later, CHILD] >> 1
        growing[active, 0], growing[active, 1] = u, pairs[u]
        active += np.uint64(links[later, CHILD] & 1)
    return int(np.int64(active))


@kernel
def _grow(
    symbols: Array,
    tables: Tables,
    length: int,
    growing: Int32Array,
    found: Int32Array,
    reach: ByteArray,
) -> tuple[int, int]:
    """Extends each prefix to `length`. Gives how many can grow further, and how many are words."""
    links, nodes = tables.links, tables.nodes
    for i in range(len(growing)):
        found[i, 0] = link_slot(
            tables.pilots, links, growing[i, 1], symbols[growing[i, 0] + length - 1]
        )
    active = words = 0
    for i in range(len(growing)):
        prefetch(links, links.shape[1] * found[min(i + _AHEAD, len(found) - 1), 0])
        start, parent = growing[i, 0], growing[i, 1]
        child = links[checked(links, found[i, 0], parent, symbols[start + length - 1]), CHILD]
        growing[active, 0], growing[active, 1] = start, child >> 1
        found[words, 0], found[words, 1] = start, child >> 1
        is_word = (nodes[child >> 1, WORD] != UNK) | (nodes[child >> 1, BONUS] != 0)
        reach[start] = max(reach[start], length * is_word)
        active, words = active + (child & 1), words + is_word
    return active, words


@kernel
def _score_spans(tables: Tables, pairs: Array, alone: Int32Array, spans: Spans) -> None:
    """`spans.words` comes with the nodes of the longer known words."""
    symbols, cuts, first, words, scores = spans
    nodes, spelling = tables.nodes, tables.spelling
    one = np.uint64(1)
    for u in range(np.uint64(MARGIN), np.uint64(symbols.size - MARGIN)):
        span, symbol, end = np.uint64(first[u]), symbols[u], u + one
        words[span] = nodes[symbol, WORD]
        scores[span] = cuts[end] + alone[u] + spelling[symbol, ONLY]
        words[span + one] = pairs[u]
        opening = np.int64(spelling[symbol, FIRST])
        while (span := span + one) < np.uint64(first[u + one]):
            node, symbol, end = np.uint32(words[span]), symbols[end], end + one
            words[span] = word = nodes[node, WORD]
            unknown = opening + spelling[symbol, LAST] & word - 1 >> 63  # UNK is 0.
            scores[span] = cuts[end] + nodes[node, BONUS] + unknown
            opening += spelling[symbol, MIDDLE]
