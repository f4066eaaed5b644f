"""Tries over symbols, whose links lie in a perfect hash table.

A word's first symbol is its own node, so the links from those nodes are pairs of characters. Each
link also holds the character model's weights for its pair, so one cache line serves both models.
"""

from typing import Any, NamedTuple

import numpy as np

from gramline.core.arrays import Array, Int32Array, Int64Array
from gramline.kernels import inline, kernel
from gramline.models.common.perfect_hash import place_keys, slot_of
from gramline.models.segmenter.units import SYMBOLS

# The columns of a link. CHILD is twice the node that it leads to, plus 1 if that has links.
PARENT, SYMBOL, CHILD, WEIGHTS = range(4)
NO_NODE = SYMBOLS


class Trie(NamedTuple):
    pilots: Array
    links: Int32Array  # The last is blank, and stands for every link that is missing.


def link_keys(parents: Array, symbols: Array) -> Int64Array:
    return np.asarray(parents.astype(np.int64) << 32 | symbols)


def union(first: Int64Array, second: Int64Array) -> Int64Array:
    """The same result as `np.union1d`, which hashes the keys and takes ten times as long."""
    keys = np.sort(np.concatenate([first, second]))
    return keys.compress(np.diff(keys, prepend=-1) != 0)


def build_trie(
    symbols: Array, offsets: Int64Array, pairs: Int64Array, weights: Int32Array
) -> tuple[Trie, Int64Array, int]:
    """The trie, the node of each word, and the number of nodes. `pairs` are keys with weights."""
    nodes, lengths = symbols[offsets[:-1]].astype(np.int64), np.diff(offsets)
    levels, node_count, unfinished = [pairs[:0]], NO_NODE + 1, np.arange(len(lengths))
    for depth in range(1, int(lengths.max(initial=0))):
        unfinished = unfinished[lengths[unfinished] > depth]
        level, numbers = np.unique(
            link_keys(nodes[unfinished], symbols[offsets[unfinished] + depth]), return_inverse=True
        )
        nodes[unfinished] = node_count + numbers
        node_count += len(level)
        levels.append(level)
    word_links = np.concatenate(levels)
    keys = union(word_links, pairs)
    pilots, slots, size = place_keys(keys)
    links = np.zeros((size + 1, WEIGHTS + weights.shape[1]), np.int32)
    links[:, PARENT], links[:, CHILD] = -1, 2 * NO_NODE
    links[slots, PARENT], links[slots, SYMBOL] = keys >> 32, keys & 0xFFFFFFFF
    children = 2 * np.arange(node_count)
    children[word_links >> 32] |= 1
    links[slots[np.searchsorted(keys, word_links)], CHILD] = children[NO_NODE + 1 :]
    links[slots[np.searchsorted(keys, pairs)], WEIGHTS:] = weights
    return Trie(pilots, links), nodes, node_count


@kernel
def link_key(parent: Any, symbol: Any) -> Any:
    return np.int64(parent) << 32 | np.int64(symbol)


@inline
def link_slot(pilots: Array, links: Int32Array, parent: Any, symbol: Any) -> Any:
    """Where the link is, if there is one."""
    return slot_of(link_key(parent, symbol), pilots, len(links) - 1)


@inline
def checked_slot(links: Int32Array, slot: Any, parent: Any, symbol: Any) -> Any:
    """The slot if it holds this link, or else the blank last one. It takes no branch."""
    wrong = (links[slot, PARENT] != parent) | (links[slot, SYMBOL] != symbol)
    return max(np.uint64(slot), np.uint64(wrong) * np.uint64(len(links) - 1))
