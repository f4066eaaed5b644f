"""A backoff model as a Markov chain: plain probabilities, which sum to 1 after each context."""

from typing import NamedTuple

import numpy as np

from gramline.core.arrays import Float32Array, Int64Array, UInt32Array, frozen
from gramline.core.spill import Spill
from gramline.core.threads import parallel_map
from gramline.models.common.language.backoffs import mass_left, mass_listed
from gramline.models.common.language.trie import ZERO, Trie, chunks, context_chunks, parents_in
from gramline.models.text.sentences import BOS


class Chain(NamedTuple):
    """Each array has an entry for each node of a trie that has the suffix of every n-gram."""

    levels: Int64Array
    parents: UInt32Array  # The node of the n-gram without its last word: its context.
    links: UInt32Array  # The node of the n-gram without its first word: its suffix.
    probs: Float32Array  # p(last word | context).
    suffix_probs: Float32Array  # p(last word | shorter context).
    weights: Float32Array  # The backoff weight. The top order has none.

    @classmethod
    def of(cls, trie: Trie, links: UInt32Array, spill: Spill) -> "Chain":
        """Quantised and converted models do not quite sum to 1, so each context is scaled.

        A new weight alone would not do: a context's listed words may already sum to more than 1.
        """
        size = len(links)
        parents, weights = spill.zeros(size, np.uint32), spill.zeros(trie.levels[-2], np.float32)
        probs, suffix_probs = spill.zeros(size, np.float32), spill.zeros(size, np.float32)

        def exponentiate(nodes: slice) -> None:
            probs[nodes] = np.exp(trie.log_probs[nodes] * np.log(10))

        def normalize(chunk: tuple[slice, slice]) -> None:
            contexts, nodes = chunk
            within, count = parents_in(trie, contexts), contexts.stop - contexts.start
            parents[nodes], suffix_probs[nodes] = contexts.start + within, probs.take(links[nodes])
            given_weights = np.exp(np.maximum(trie.backoffs[contexts], ZERO) * np.log(10))
            totals = given_weights * mass_left(within, suffix_probs[nodes], count)
            totals += mass_listed(within, probs[nodes], count)
            weights[contexts] = given_weights / totals
            probs[nodes] /= totals.take(within)

        list(parallel_map(exponentiate, chunks(range(size))))
        probs[BOS] = 0
        for n in range(2, trie.order + 1):
            list(parallel_map(normalize, context_chunks(trie, n)))
        return cls(frozen(trie.levels), parents, links, probs, suffix_probs, weights)
