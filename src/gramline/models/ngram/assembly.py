"""A trie from n-grams in any order, as ARPA files and mixtures give them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from gramline.core.arrays import (
    ByteArray,
    Float64Array,
    Int32Array,
    Int64Array,
    UInt32Array,
    frozen,
    offsets_of,
)
from gramline.core.spill import Spill
from gramline.core.threads import parallel_map
from gramline.kernels import kernel
from gramline.models.ngram.trie import ABSENT, Trie, check_size, find_children

Scorer = Callable[[Int32Array, Int64Array], tuple[Float64Array, ByteArray]]


@dataclass
class Block:
    """Some n-grams of one length, while their words are followed down the trie."""

    nodes: UInt32Array  # Where each has got to, counted from the start of that level.
    rest: list[Int32Array]  # A column for each word that is still to come.

    @classmethod
    def of(cls, ids: Int32Array, space: Spill) -> "Block":
        first, *rest = map(space.copy, ids.T)
        return cls(first.view(np.uint32), rest)

    def keys(self) -> Int64Array:
        return self.nodes.astype(np.int64) << 31 | self.rest[0]


def assemble(unigrams: int, order: int, blocks: list[Block], space: Spill) -> Trie:
    """A trie of the blocks' n-grams and their prefixes, with no probabilities yet.

    Each block is left with its n-grams' own nodes.
    """
    words, firsts = [np.arange(unigrams, dtype=np.int32)], []
    for _ in range(order - 1):
        first, level = _grow(len(words[-1]), [block for block in blocks if block.rest], space)
        firsts.append(first)
        words.append(level)
    levels = offsets_of(np.array([len(level) for level in words]))
    total, inner = levels[-1], levels[-2]
    check_size(total)
    trie = Trie(
        levels,
        np.concatenate(words, out=space.zeros(total, np.int32)),
        space.zeros(inner + 1, np.uint32),
        space.zeros(total, np.float32),
        space.zeros(inner, np.float32),
    )
    trie.first[inner] = total
    for k, first in enumerate(firsts):
        np.add(first[:-1], np.uint32(levels[k + 1]), out=trie.first[levels[k] : levels[k + 1]])
    return trie


def _grow(contexts: int, blocks: list[Block], space: Spill) -> tuple[UInt32Array, Int32Array]:
    """The next level, and each context's first child in it. The blocks move down to it."""
    sources = [block for block in blocks if len(block.rest) == 1]
    while True:
        starts = offsets_of(np.array([len(block.nodes) for block in sources], np.int64))
        keys = space.zeros(starts[-1], np.int64)
        for block, start in zip(sources, starts, strict=False):
            keys[start : start + len(block.nodes)] = block.keys()
        keys.sort()
        first, words = space.zeros(contexts + 1, np.uint32), space.zeros(len(keys), np.int32)
        words = words[: _lay_level(keys, first, words)]
        results = list(parallel_map(partial(_descend, frozen(first), frozen(words), space), blocks))
        # A file may leave out the prefix of an n-gram. Then the level is made again, with those.
        lost = [own for _, own in results if len(own.nodes)]
        if not lost:
            break
        sources += lost
    for block, (nodes, _) in zip(blocks, results, strict=True):
        block.nodes, block.rest = nodes, block.rest[1:]
    return first, words


def _descend(
    first: UInt32Array, words: Int32Array, space: Spill, block: Block
) -> tuple[UInt32Array, Block]:
    """The block's next nodes, and those of its n-grams that have none."""
    found = np.full(len(block.nodes), ABSENT)
    if len(words):
        find_children(first, words, block.nodes.astype(np.int64), block.rest[0], found)
    lost = np.flatnonzero(found == ABSENT)
    return space.copy(found.astype(np.uint32)), Block(block.nodes[lost], [block.rest[0][lost]])


@kernel
def _lay_level(keys: Int64Array, first: UInt32Array, words: Int32Array) -> int:
    size = 0
    for i in range(keys.size):
        if i == 0 or keys[i] != keys[i - 1]:
            words[size] = keys[i] & 0x7FFFFFFF
            first[(keys[i] >> 31) + 1] += 1
            size += 1
    for context in range(1, first.size):
        first[context] += first[context - 1]
    return size


def score_last(scorer: Scorer, ngrams: Int32Array) -> Float64Array:
    """The log10 probability of each row's last word after its others."""
    rows, n = ngrams.shape
    return scorer(np.array(ngrams).ravel(), np.arange(rows + 1) * n)[0][n - 1 :: n]
