"""Pruning a finished model by relative entropy (Stolcke 1998)."""

import math
from collections.abc import Callable

import numpy as np

from gramline.core.arrays import BoolArray, Float32Array, Float64Array, Int64Array, UInt32Array
from gramline.core.spill import Spill
from gramline.kernels import kernel
from gramline.models.common.language.assembly import Block, Listed, assemble_listed, fill_prefixes
from gramline.models.common.language.backoffs import mass_left
from gramline.models.common.language.trie import Trie, chunks, ngrams_of
from gramline.models.ngram import pruning
from gramline.models.ngram.chain import Chain
from gramline.models.ngram.links import all_links
from gramline.models.ngram.marginals import Marginals, marginals_of
from gramline.models.ngram.refitting import PRIOR, refit


class Shrinker:
    """A model, with how often each of its n-grams occurs."""

    def __init__(self, trie: Trie) -> None:
        self._spill = spill = Spill()
        self._trie, self._links = _with_suffixes(trie.frozen(), spill)
        self._marginals = marginals_of(self._trie, self._links, spill)

    @property
    def word_shares(self) -> Float64Array:
        return self._marginals.ngrams[: self._trie.levels[1]]

    def shrunk(self, allowed: BoolArray, fits: Callable[[Int64Array], bool] | None) -> Trie:
        """The model of the `allowed` words, with as many n-grams as pass `fits`."""
        trie, spill = self._trie, self._spill
        kept = pruning.by_words(trie, allowed, spill)
        if fits is not None:
            pruning.by_gains(trie, self._links, self._relative_entropy, kept, fits, spill)
        small = pruning.subset(trie, kept, spill)
        links = all_links(small, small.order, spill)
        if len(small.words) < len(trie.words):
            ngrams, contexts = self._marginals
            refit(small, links, Marginals(ngrams[kept], contexts[kept[: len(contexts)]]))
        else:  # Listed words may have been added, so it is made to sum to 1 all the same.
            chain = Chain.of(small, links, spill)
            np.log10(chain.probs, out=small.log_probs, where=chain.probs > 0)
            np.log10(chain.weights, out=small.backoffs, where=chain.weights > 0)
        return small

    def _relative_entropy(
        self, n: int, contexts: slice, nodes: slice, parents: UInt32Array
    ) -> Float32Array:
        """What dropping each n-gram alone would add to the model's cross-entropy, in nats.

        An n-gram goes only after all that extend it, so its probability comes from the marginals.
        """
        marginals, links = self._marginals, self._links
        shares = marginals.contexts[contexts]
        suffix_shares = marginals.contexts.take(links[contexts]) if n > 2 else np.ones(len(shares))
        probs = (marginals.ngrams[nodes] + PRIOR**2) / (shares + PRIOR).take(parents)
        suffix_probs = marginals.ngrams.take(links[nodes]) + PRIOR**2
        suffix_probs /= (suffix_shares + PRIOR).take(parents)
        left = mass_left(parents, probs, len(shares))
        suffix_left = mass_left(parents, suffix_probs, len(shares))
        changes = np.empty(len(parents), np.float32)
        _entropy_changes(parents, probs, suffix_probs, shares, left, suffix_left, changes)
        return changes


@kernel
def _entropy_changes(
    parents: UInt32Array,
    probs: Float64Array,
    suffix_probs: Float64Array,
    shares: Float64Array,
    left: Float64Array,
    suffix_left: Float64Array,
    changes: Float32Array,
) -> None:
    """The n-gram's word would back off, and the backoff would change for every other such word."""
    for i in range(parents.size):
        context, prob, suffix_prob = parents[i], probs[i], suffix_probs[i]
        backoff = left[context] / suffix_left[context]
        new_backoff = (left[context] + prob) / (suffix_left[context] + suffix_prob)
        for_word = prob * math.log(prob / (new_backoff * suffix_prob))
        for_others = left[context] * math.log(backoff / new_backoff)
        changes[i] = shares[context] * (for_word + for_others)


def _with_suffixes(trie: Trie, spill: Spill) -> tuple[Trie, UInt32Array]:
    """The same model and its links, with any suffixes that another toolkit has pruned put back."""
    links, missing = all_links(trie, trie.order, spill), []
    pieces = [(n, nodes) for n in range(1, trie.order + 1) for nodes in chunks(trie.level(n))]
    for n, nodes in pieces:
        if n > 2 and (lacks_suffix := links[nodes] < trie.levels[n - 2]).any():
            ids = ngrams_of(trie, n, nodes)[lacks_suffix]
            missing += [Block.of(ids[:, start:], spill) for start in range(1, n - 1)]
    if not missing:
        return trie, links
    listed = [
        Listed(
            n,
            Block.of(ngrams_of(trie, n, nodes), spill),
            trie.log_probs[nodes],
            trie.backoffs[nodes],
        )
        for n, nodes in pieces
    ]
    whole = assemble_listed(int(trie.levels[1]), trie.order, listed, spill, missing)
    fill_prefixes(whole)
    return whole.frozen(), all_links(whole, whole.order, spill)
