"""How often each n-gram occurs in text drawn from a model, which is all that is left of its counts.

Multiplying probabilities along an n-gram would not do: the lower orders of a Kneser-Ney model
describe the words after unseen contexts, and are far from the words' frequencies. So the model is
stepped from the empty context, one word at a time, until it settles.

Each step carries the *use* of every context: the weight with which its probabilities are applied.
That is the share of tokens for which it is the longest context, and what longer ones pass down.
"""

from typing import NamedTuple

import numpy as np

from gramline.core.arrays import Float64Array, UInt32Array
from gramline.core.progress import track
from gramline.core.spill import Spill
from gramline.kernels import kernel
from gramline.kernels.intrinsics import prefetch
from gramline.models.common.language.trie import Trie, chunks
from gramline.models.ngram.chain import Chain
from gramline.models.text.sentences import BOS, EOS

_SETTLING_WORDS = 6  # Steps beyond the order, after which the start no longer shows.
_PREFETCH_DISTANCE = 128


class Marginals(NamedTuple):
    """Shares of the tokens of a long text."""

    ngrams: Float64Array  # For each node, those that end its n-gram.
    contexts: Float64Array  # For each context, those that follow it.


def marginals_of(trie: Trie, links: UInt32Array, spill: Spill) -> Marginals:
    chain = Chain.of(trie, links, spill)
    if trie.order == 1:
        return Marginals(chain.probs.astype(np.float64), np.zeros(0))
    size = len(chain.weights)
    # A context that ends a sentence predicts nothing. All of its use goes down to </s>.
    found = (span.start + np.flatnonzero(trie.words[span] == EOS) for span in chunks(range(size)))
    ends = np.concatenate(list(found))
    chain.weights[ends] = 1

    def advance(uses: Float64Array, longest: int, as_uses: bool, after: Float64Array) -> None:
        """One step, after which a new sentence starts wherever one has ended."""
        after.fill(0)
        _step(chain, uses, longest, as_uses, after)
        after[BOS] = after[EOS]
        after[ends] = 0

    earlier, uses = spill.zeros(size, np.float64), spill.zeros(size, np.float64)
    steps = range(1, trie.order + _SETTLING_WORDS)
    for words in track(steps, "Weighing n-grams", lambda _: 1, "pass", "passes"):
        earlier, uses = uses, earlier
        advance(earlier, min(words, trie.order), True, uses)
    ngrams = spill.zeros(len(chain.probs), np.float64)
    _step(chain, uses, trie.order, False, ngrams)
    # The contexts of those tokens are the n-grams of the step before.
    contexts = uses
    advance(earlier, trie.order, False, contexts)
    return Marginals(ngrams, contexts)


@kernel
def _step(
    chain: Chain, uses: Float64Array, longest: int, as_uses: bool, after: Float64Array
) -> None:
    """Adds to `after` the share of the next tokens that end each n-gram, or else its next use.

    No n-gram beyond the length `longest` is reached. `after` may lack the top order.
    """
    levels, parents, links, probs, suffix_probs, weights = chain
    for n in range(longest, 1, -1):
        start, stop = np.uint64(levels[n - 1]), np.uint64(levels[n])
        for node in range(start, stop):
            prefetch(after, links[min(node + np.uint64(_PREFETCH_DISTANCE), stop - np.uint64(1))])
            use = uses[parents[node]]
            share = use * probs[node]
            if levels[n] <= after.size:
                share = after[node] = max(after[node] + share, 0.0)
                if as_uses:
                    share *= weights[node]
            # The suffix ends here too, but is not reached by backing off from this context.
            after[links[node]] += share - use * weights[parents[node]] * suffix_probs[node]
    empty_use = 1.0 if longest == 1 else 0.0
    for word in range(levels[1]):
        empty_use += uses[word] * weights[word]
    for word in range(levels[1]):
        after[word] = max(after[word] + empty_use * probs[word], 0.0)
