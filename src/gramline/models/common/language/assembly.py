"""A trie from n-grams in any order, as ARPA files and mixtures give them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from gramline.core.arrays import (
    Float32Array,
    Int32Array,
    Int64Array,
    UInt32Array,
    frozen,
    offsets_of,
)
from gramline.core.spill import Spill
from gramline.core.threads import parallel_map
from gramline.kernels import kernel
from gramline.models.common.language.scoring import score_ids, score_last
from gramline.models.common.language.trie import (
    ABSENT,
    Trie,
    check_size,
    chunks,
    find_children,
    ngrams_of,
)

_WORD_BITS = 31  # A sort key holds a context and then, in this many bits, a word.


@dataclass
class Block:
    """Some n-grams of one length, while their words are followed down the trie."""

    nodes: UInt32Array  # Where each has got to, counted from the start of that level.
    rest: list[Int32Array]  # A column for each word that is still to come.

    @classmethod
    def of(cls, ids: Int32Array, spill: Spill) -> "Block":
        first, *rest = map(spill.copy, ids.T)
        return cls(first.view(np.uint32), rest)

    def keys(self) -> Int64Array:
        return self.nodes.astype(np.int64) << _WORD_BITS | self.rest[0]


class Listed(NamedTuple):
    """Some n-grams of one length with their values. Those of the top order have no backoffs."""

    n: int
    block: Block
    log_probs: Float32Array
    backoffs: Float32Array


def assemble_listed(
    unigrams: int, order: int, listed: list[Listed], spill: Spill, others: Sequence[Block] = ()
) -> Trie:
    """A trie with the listed values. Prefixes and `others` that are not listed get NaN."""
    trie = assemble(unigrams, order, [*(ngrams.block for ngrams in listed), *others], spill)

    def put(ngrams: Listed) -> None:
        start = trie.levels[ngrams.n - 1]
        trie.log_probs[start:][ngrams.block.nodes] = ngrams.log_probs
        if len(ngrams.backoffs):
            trie.backoffs[start:][ngrams.block.nodes] = ngrams.backoffs

    trie.log_probs.fill(np.nan)
    list(parallel_map(put, listed))
    return trie


def assemble(unigrams: int, order: int, blocks: list[Block], spill: Spill) -> Trie:
    """A trie of the blocks' n-grams and their prefixes, with no probabilities yet.

    Each block is left with the nodes of its whole n-grams.
    """
    words, firsts = [np.arange(unigrams, dtype=np.int32)], []
    for _ in range(order - 1):
        first, level = _add_level(len(words[-1]), [block for block in blocks if block.rest], spill)
        firsts.append(first)
        words.append(level)
    levels = offsets_of(np.array([len(level) for level in words]))
    check_size(levels[-1])
    trie = Trie.allocate(levels, spill)
    np.concatenate(words, out=trie.words)
    for k, first in enumerate(firsts):
        np.add(first[:-1], np.uint32(levels[k + 1]), out=trie.first[levels[k] : levels[k + 1]])
    return trie


def fill_prefixes(trie: Trie) -> None:
    """An n-gram that was not listed, and so has NaN, gets the probability of backing off."""
    tables = trie.frozen()
    for n in range(2, trie.order):
        contexts = trie.first[trie.levels[n - 2] : trie.levels[n - 1]]
        for nodes in chunks(trie.level(n)):
            if len(missing := np.flatnonzero(np.isnan(trie.log_probs[nodes]))):
                after = contexts.searchsorted((nodes.start + missing).astype(np.uint32), "right")
                suffixes = ngrams_of(tables, n, nodes)[missing, 1:]
                shorter = score_last(partial(score_ids, tables), suffixes)
                backoffs = trie.backoffs[trie.levels[n - 2] + after - 1]
                trie.log_probs[nodes][missing] = backoffs + shorter


def _add_level(contexts: int, blocks: list[Block], spill: Spill) -> tuple[UInt32Array, Int32Array]:
    """The next level, and each context's first child in it. The blocks move down to it."""
    sources = [block for block in blocks if len(block.rest) == 1]
    while True:
        starts = offsets_of(np.array([len(block.nodes) for block in sources], np.int64))
        keys = spill.zeros(starts[-1], np.int64)
        for block, start in zip(sources, starts, strict=False):
            keys[start : start + len(block.nodes)] = block.keys()
        keys.sort()
        first, words = spill.zeros(contexts + 1, np.uint32), spill.zeros(len(keys), np.int32)
        words = words[: _fill_level(keys, first, words)]
        results = list(parallel_map(partial(_descend, frozen(first), frozen(words), spill), blocks))
        # A file may leave out the prefix of an n-gram. Then the level is made again, with those.
        missing = [unmatched for _, unmatched in results if len(unmatched.nodes)]
        if not missing:
            break
        sources += missing
    for block, (nodes, _) in zip(blocks, results, strict=True):
        block.nodes, block.rest = nodes, block.rest[1:]
    return first, words


def _descend(
    first: UInt32Array, words: Int32Array, spill: Spill, block: Block
) -> tuple[UInt32Array, Block]:
    """The block's next nodes, and those of its n-grams that have none."""
    children = np.full(len(block.nodes), ABSENT)
    if len(words):
        find_children(first, words, block.nodes.astype(np.int64), block.rest[0], children)
    missing = np.flatnonzero(children == ABSENT)
    return spill.copy(children.astype(np.uint32)), Block(
        block.nodes[missing], [block.rest[0][missing]]
    )


@kernel
def _fill_level(keys: Int64Array, first: UInt32Array, words: Int32Array) -> int:
    """Makes one node of each distinct sorted key, and gives their number."""
    size = 0
    for i in range(keys.size):
        if i == 0 or keys[i] != keys[i - 1]:
            words[size] = keys[i] & ((1 << _WORD_BITS) - 1)
            first[(keys[i] >> _WORD_BITS) + 1] += 1
            size += 1
    for context in range(1, first.size):
        first[context] += first[context - 1]
    return size
