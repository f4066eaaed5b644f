"""A mixture as one backoff model, as SRILM's static interpolation makes it."""

from functools import partial

import numpy as np

from gramline.core.arrays import Int32Array, owners_of
from gramline.core.progress import track
from gramline.core.spill import Spill
from gramline.core.threads import parallel_map
from gramline.models.ngram.assembly import Block, Scorer, assemble, score_last
from gramline.models.ngram.scoring import score_ids
from gramline.models.ngram.trie import Trie, chunks, families, ngrams_of
from gramline.models.text.sentences import BOS

_LEAST_MASS = 1e-7  # Less than this is lost in the rounding of float32 probabilities.


def merge(parts: list[tuple[Trie, Int32Array]], size: int, mixed: Scorer) -> Trie:
    """Every part's n-grams with their `mixed` probabilities, and backoffs that make the sums 1.

    Each trie comes with its words' ids among the `size` of the mixture.
    """
    space = Spill()
    blocks = [
        Block.of(renamed[ngrams_of(trie, n, nodes)], space)
        for trie, renamed in parts
        for n in range(2, trie.order + 1)
        for nodes in chunks(trie.level(n))
    ]
    merged = assemble(size, max(trie.order for trie, _ in parts), blocks, space)
    del blocks
    merged.log_probs[:size] = score_last(mixed, np.arange(size, dtype=np.int32)[:, None])
    merged.log_probs[BOS] = 0
    for n in range(2, merged.order + 1):
        filled = parallel_map(partial(_fill, merged, mixed, n), families(merged, n))
        list(track(filled, f"Merging {n}-grams", int, "n-grams"))
    return merged.frozen()


def _fill(merged: Trie, mixed: Scorer, n: int, family: tuple[slice, slice]) -> int:
    """gamma(c) = (1 - sum p(w | c)) / (1 - sum p(w | shorter c)), over the listed w."""
    contexts, nodes = family
    trie = merged.frozen()
    if nodes.start == nodes.stop:
        return 0
    ngrams = ngrams_of(trie, n, nodes)
    owners = owners_of(trie.first[contexts.start : contexts.stop + 1])
    own = merged.log_probs[nodes] = score_last(mixed, ngrams)
    shorter = score_last(partial(score_ids, trie), ngrams[:, 1:])
    left, left_below = (
        np.maximum(1 - np.bincount(owners, 10**values, contexts.stop - contexts.start), _LEAST_MASS)
        for values in (own, shorter)
    )
    merged.backoffs[contexts] = np.log10(left / left_below)
    return len(ngrams)
