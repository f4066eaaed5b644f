"""New probabilities for a pruned model: the likeliest for text drawn from the whole one.

The tokens of dropped n-grams now fall to shorter ones, whose old probabilities were meant for other
tokens. Each level is fitted by itself, with EM.
"""

from functools import partial

import numpy as np

from gramline.core.arrays import Float64Array, UInt32Array
from gramline.core.threads import parallel_map
from gramline.kernels import kernel
from gramline.models.common.language.backoffs import LEAST_MASS, mass_left, set_backoffs
from gramline.models.common.language.trie import ZERO, Trie, context_chunks, parents_in
from gramline.models.ngram.marginals import Marginals
from gramline.models.text.sentences import BOS

PRIOR = 1e-14  # The weight of the old probabilities, which decides for contexts that never occur.
_ROUNDS = 12
_BYTES_PER_NGRAM = 64  # Of a level and the next, while the first is fitted.


def refit(trie: Trie, links: UInt32Array, marginals: Marginals) -> None:
    """Replaces the trie's probabilities and backoffs."""
    sizes, lengths = np.diff(trie.levels), range(1, trie.order + 1)
    refit_level = partial(_refit_level, trie, links, marginals)
    list(
        parallel_map(refit_level, lengths, lambda n: _BYTES_PER_NGRAM * sizes[n - 1 : n + 1].sum())
    )
    trie.log_probs[BOS] = 0
    for n in lengths[1:]:
        list(parallel_map(partial(_set_backoffs, trie, links), context_chunks(trie, n)))


def _set_backoffs(trie: Trie, links: UInt32Array, chunk: tuple[slice, slice]) -> None:
    contexts, nodes = chunk
    set_backoffs(trie, contexts, trie.log_probs[nodes], trie.log_probs.take(links[nodes]))


def _refit_level(trie: Trie, links: UInt32Array, marginals: Marginals, n: int) -> None:
    nodes = slice(trie.levels[n - 1], trie.levels[n])
    probs = np.exp(trie.log_probs[nodes] * np.log(10))
    if n == 1:
        probs[BOS] = 0
        parents, unlisted = np.zeros(len(probs), np.uint32), np.zeros(1)
    else:
        parents, unlisted = _backed_off(trie, marginals, n)
        unlisted += PRIOR * mass_left(parents, probs, len(unlisted))
    # A token counts for the longest n-gram that it ends.
    longer_parents, passed_down = _backed_off(trie, marginals, n + 1)
    longer = slice(nodes.stop, nodes.stop + len(longer_parents))
    suffixes = links[longer] - np.uint32(nodes.start)
    counts = marginals.ngrams[nodes] - np.bincount(suffixes, marginals.ngrams[longer], len(probs))
    counts = np.maximum(counts, 0) + PRIOR * probs
    for _ in range(_ROUNDS):
        # Tokens that a longer context passes down cannot be the words that it lists. They are
        # treated as a sample from which those words were removed, and these are counted back.
        sample_sizes = passed_down / mass_left(
            longer_parents, probs.take(suffixes), len(passed_down)
        )
        expected = counts.copy()
        _count_back(longer_parents, suffixes, sample_sizes, probs, expected)
        _normalize(parents, expected, unlisted.copy(), probs)
    trie.log_probs[nodes] = np.log10(np.maximum(probs, 10.0**ZERO))


def _backed_off(trie: Trie, marginals: Marginals, n: int) -> tuple[UInt32Array, Float64Array]:
    """The context of each n-gram, and each context's share of tokens that it does not list."""
    if n > trie.order:
        return np.zeros(0, np.uint32), np.zeros(0)
    contexts = slice(trie.levels[n - 2], trie.levels[n - 1])
    parents, shares = parents_in(trie, contexts), marginals.contexts[contexts]
    listed = np.bincount(parents, marginals.ngrams[contexts.stop : trie.levels[n]], len(shares))
    return parents, np.maximum(shares - listed, LEAST_MASS * shares)


@kernel
def _count_back(
    parents: UInt32Array,
    suffixes: UInt32Array,
    sample_sizes: Float64Array,
    probs: Float64Array,
    counts: Float64Array,
) -> None:
    for i in range(suffixes.size):
        counts[suffixes[i]] += sample_sizes[parents[i]] * probs[suffixes[i]]


@kernel
def _normalize(
    parents: UInt32Array, counts: Float64Array, totals: Float64Array, probs: Float64Array
) -> None:
    """Each count over its context's total. `totals` starts with the counts of unlisted words."""
    for i in range(counts.size):
        totals[parents[i]] += counts[i]
    for i in range(counts.size):
        probs[i] = counts[i] / totals[parents[i]]
