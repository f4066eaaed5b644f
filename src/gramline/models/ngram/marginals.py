"""How often each n-gram occurs in text drawn from a model, which is all that is left of its counts.

Multiplying probabilities along an n-gram would not do: the lower orders of a Kneser-Ney model
describe the words after unseen contexts, and are far from the words' frequencies.
"""

from typing import NamedTuple

import numpy as np

from gramline.core.arrays import Array, Float32Array, Float64Array, Int64Array, UInt32Array
from gramline.core.progress import track
from gramline.core.spill import Spill
from gramline.kernels import kernel
from gramline.models.common.language.trie import Trie, chunks
from gramline.models.text.sentences import BOS, EOS

_SETTLING_WORDS = 6  # Steps beyond the order, after which the start no longer shows.


class Marginals(NamedTuple):
    """Shares of the tokens of a long text."""

    ngrams: Float64Array  # For each node, those that end its n-gram.
    contexts: Float64Array  # For each context, those that follow it.


def marginals_of(trie: Trie, links: UInt32Array, spill: Spill) -> Marginals:
    """The model as a Markov chain, stepped from the empty context until it settles."""
    probs, weights = _powers_of_ten(trie.log_probs, spill), _powers_of_ten(trie.backoffs, spill)
    probs[BOS] = 0
    ngrams, contexts = spill.zeros(len(probs), np.float64), spill.zeros(len(weights), np.float64)
    reach = spill.zeros(len(weights), np.float64)
    for _ in track(range(trie.order + _SETTLING_WORDS), "Weighing n-grams", lambda _: 1, "passes"):
        for chunk in chunks(range(len(contexts))):
            contexts[chunk] = ngrams[chunk] * (trie.words[chunk] != EOS)
        contexts[BOS : BOS + 1] = ngrams[EOS]  # A new sentence starts wherever one ends.
        ngrams.fill(0)
        reach[:] = contexts
        _step(trie.levels, trie.first, links, probs, weights, contexts, reach, ngrams)
    return Marginals(ngrams, contexts)


def _powers_of_ten(logs: Float32Array, spill: Spill) -> Array:
    powers = spill.zeros(len(logs), np.float32)
    return np.asarray(np.power(np.float32(10), logs, out=powers))


@kernel
def _step(
    levels: Int64Array,
    first: UInt32Array,
    links: UInt32Array,
    probs: Float32Array,
    weights: Float32Array,
    contexts: Float64Array,
    reach: Float64Array,
    ngrams: Float64Array,
) -> None:
    """One more word. A context's `reach` is the weight with which its probabilities are used.

    That is the share of tokens for which it is the longest context, and what longer ones pass down.
    """
    empty_reach = 1.0
    for context in range(contexts.size - 1, -1, -1):  # Longer contexts come first.
        used = max(reach[context], 0.0)
        passed_down = used * weights[context]
        if context < levels[1]:
            empty_reach += passed_down - contexts[context]
        else:
            reach[links[context]] += passed_down - contexts[context]
        for node in range(first[context], first[context + 1]):
            ngrams[node] = max(ngrams[node] + used * probs[node], 0.0)
            # The suffix ends here too, but is not reached by backing off from this context.
            ngrams[links[node]] += ngrams[node] - passed_down * probs[links[node]]
    for word in range(levels[1]):
        ngrams[word] = max(ngrams[word] + empty_reach * probs[word], 0.0)
