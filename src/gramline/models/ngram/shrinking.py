"""Pruning a finished model by relative entropy (Stolcke 1998), and fitting what is left to it."""

from collections.abc import Callable
from functools import partial

import numpy as np

from gramline.core.arrays import (
    Array,
    BoolArray,
    Float64Array,
    Int64Array,
    UInt32Array,
    owners_of,
)
from gramline.core.spill import Spill
from gramline.models.common.language.assembly import Block, Listed, assemble_listed, fill_prefixes
from gramline.models.common.language.trie import ZERO, Trie, chunks, context_chunks, ngrams_of
from gramline.models.ngram import pruning
from gramline.models.ngram.links import all_links
from gramline.models.ngram.marginals import Marginals, marginals_of
from gramline.models.text.sentences import BOS

_LEAST_MASS = 1e-7  # Less than this is lost in the rounding of float32 probabilities.
_PRIOR = 1e-14  # The weight of the old probabilities, which decides for contexts that never occur.
_FITTING_ROUNDS = 12


class Shrinker:
    """A model, with how often each of its n-grams occurs."""

    def __init__(self, trie: Trie) -> None:
        self._spill = spill = Spill()
        trie, self._links = _with_suffixes(trie, spill)
        # Quantised and converted models do not quite sum to 1.
        trie = trie._replace(backoffs=spill.copy(trie.backoffs))
        _normalize(trie, self._links)
        self._trie = trie.frozen()
        self._marginals = marginals_of(self._trie, self._links, spill)

    @property
    def word_shares(self) -> Float64Array:
        return self._marginals.ngrams[: self._trie.levels[1]]

    def shrunk(self, allowed: BoolArray, fits: Callable[[Int64Array], bool] | None) -> Trie:
        """The model of the `allowed` words, with as many n-grams as pass `fits`."""
        trie, spill = self._trie, self._spill
        kept = pruning.by_words(trie, allowed, spill)
        if fits is not None:
            gain = partial(_relative_entropy, trie, self._links, self._marginals)
            pruning.by_gains(trie, self._links, gain, kept, fits, spill)
        small = pruning.subset(trie, kept, spill)
        if len(small.words) < len(trie.words):
            ngrams, contexts = self._marginals
            links = all_links(small, small.order, spill)
            _fit(small, links, Marginals(ngrams[kept], contexts[kept[: len(contexts)]]))
            _normalize(small, links)
        return small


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


def _mass_left(parents: Int64Array, probs: Array, contexts: slice) -> Array:
    """For each context, 1 less the sum of its children's `probs`."""
    return np.maximum(1 - np.bincount(parents, probs, contexts.stop - contexts.start), _LEAST_MASS)


def _probs(log_probs: Array) -> Array:
    return np.asarray(np.exp(log_probs * np.log(10), dtype=np.float64))


def _normalize(trie: Trie, links: UInt32Array) -> None:
    """Sets each backoff to (1 - sum p(w | c)) / (1 - sum p(w | shorter c)), over the listed w."""
    for n in range(2, trie.order + 1):
        for contexts, nodes in context_chunks(trie, n):
            parents = owners_of(trie.child_offsets(contexts))
            left = _mass_left(parents, _probs(trie.log_probs[nodes]), contexts)
            left_below = _mass_left(parents, _probs(trie.log_probs[links[nodes]]), contexts)
            trie.backoffs[contexts] = np.log10(left / left_below)


def _relative_entropy(
    trie: Trie, links: UInt32Array, marginals: Marginals, n: int, contexts: slice, nodes: slice
) -> Array:
    """What dropping each n-gram alone would add to the model's cross-entropy, in nats.

    Its word would back off, and the backoff of its context would change for every other such word.
    An n-gram goes only after all that extend it, so its probability is taken from the marginals.
    """
    parents = owners_of(trie.child_offsets(contexts))
    shares = marginals.contexts[contexts][parents]
    shorter_shares = marginals.contexts[links[contexts]][parents] if n > 2 else 1.0
    prob = (marginals.ngrams[nodes] + _PRIOR**2) / (shares + _PRIOR)
    shorter = (marginals.ngrams[links[nodes]] + _PRIOR**2) / (shorter_shares + _PRIOR)
    left = _mass_left(parents, prob, contexts)[parents]
    left_below = _mass_left(parents, shorter, contexts)[parents]
    backoff, new_backoff = left / left_below, (left + prob) / (left_below + shorter)
    change = prob * np.log(prob / (new_backoff * shorter)) + left * np.log(backoff / new_backoff)
    return np.asarray(shares * change)


def _fit(trie: Trie, links: UInt32Array, marginals: Marginals) -> None:
    """Gives a pruned trie the probabilities that are likeliest for text with these marginals.

    The tokens of dropped n-grams now fall to shorter ones, whose old probabilities were meant for
    other tokens. Each level is fitted by itself, with EM.
    """
    for n in range(1, trie.order + 1):
        nodes = slice(trie.levels[n - 1], trie.levels[n])
        old = _probs(trie.log_probs[nodes])
        if n == 1:
            old[BOS] = 0
            parents, unlisted = np.zeros(len(old), np.int64), np.zeros(1)
        else:
            parents, unlisted = _backed_off(trie, marginals, n)
            unlisted += _PRIOR * _mass_left(parents, old, slice(0, len(unlisted)))
        # A token counts for the longest n-gram that it ends.
        longer_parents, passed_down = _backed_off(trie, marginals, n + 1)
        longer = slice(nodes.stop, nodes.stop + len(longer_parents))
        suffixes = links[longer] - nodes.start
        counts = marginals.ngrams[nodes] - np.bincount(suffixes, marginals.ngrams[longer], len(old))
        counts = np.maximum(counts, 0) + _PRIOR * old
        probs = old
        for _ in range(_FITTING_ROUNDS):
            # Tokens that a longer context passes down cannot be the words that it lists. They are
            # treated as a sample from which those words were removed, and these are counted back.
            left = _mass_left(longer_parents, probs[suffixes], slice(0, len(passed_down)))
            removed = probs * np.bincount(suffixes, (passed_down / left)[longer_parents], len(old))
            totals = np.bincount(parents, counts + removed, len(unlisted)) + unlisted
            probs = (counts + removed) / totals[parents]
        trie.log_probs[nodes] = np.log10(np.maximum(probs, 10.0**ZERO))
    trie.log_probs[BOS] = 0


def _backed_off(trie: Trie, marginals: Marginals, n: int) -> tuple[Int64Array, Float64Array]:
    """The context of each n-gram, and each context's share of tokens that it does not list."""
    if n > trie.order:
        return np.zeros(0, np.int64), np.zeros(0)
    contexts = slice(trie.levels[n - 2], trie.levels[n - 1])
    parents, shares = owners_of(trie.child_offsets(contexts)), marginals.contexts[contexts]
    listed = np.bincount(parents, marginals.ngrams[contexts.stop : trie.levels[n]], len(shares))
    return parents, np.maximum(shares - listed, _LEAST_MASS * shares)
