"""A model as a state machine, for decoders that score one word at a time inside their kernels."""

from typing import Any, NamedTuple

import numpy as np

from gramline.core.arrays import Float32Array, Int32Array, UInt32Array, frozen
from gramline.core.spill import Spill
from gramline.kernels import kernel
from gramline.models.common.language.trie import ABSENT, Trie, find_child
from gramline.models.ngram.links import all_links
from gramline.models.text.sentences import BOS

NO_CONTEXT = -1


class Automaton(NamedTuple):
    """A state is the node of the longest context that can still change a probability."""

    words: Int32Array
    first: UInt32Array
    log_probs: Float32Array
    backoffs: Float32Array
    links: UInt32Array
    unigrams: int
    start: int  # The state after <s>.

    @classmethod
    def of(cls, trie: Trie) -> "Automaton":
        """The automaton of a model's trie, whose arrays it shares."""
        links = frozen(all_links(trie, trie.order, Spill()))
        start = BOS if trie.order > 1 else NO_CONTEXT
        return cls(*trie[1:], links, int(trie.levels[1]), start)


@kernel
def advance(tables: Automaton, state: int, word: int) -> tuple[float, int]:
    """log10 p(word | state), and the state after the word."""
    words, first, log_probs, backoffs, links, unigrams, _ = tables
    log_prob, node = 0.0, np.int64(ABSENT)
    while node == ABSENT:
        node = np.int64(word) if state == NO_CONTEXT else find_child(first, words, state, word)
        if node == ABSENT:
            log_prob += backoffs[np.uint64(state)]
            state = int(links[np.uint64(state)]) if state >= unigrams else NO_CONTEXT
    log_prob += log_probs[np.uint64(node)]
    while node != NO_CONTEXT and not _is_context(first, backoffs, np.uint64(node)):
        node = np.int64(links[np.uint64(node)]) if node >= unigrams else np.int64(NO_CONTEXT)
    return log_prob, int(node)


@kernel
def _is_context(first: UInt32Array, backoffs: Float32Array, node: Any) -> bool:
    """Whether the node has children or a backoff, so that it can change a probability."""
    if node >= backoffs.size:
        return False
    return bool(first[node] != first[node + np.uint64(1)] or backoffs[node] != 0)
