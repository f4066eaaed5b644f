"""A mixture as one backoff model, as SRILM's static interpolation makes it."""

from functools import partial

import numpy as np

from gramline.core.arrays import Array, Float64Array, Int32Array, owners_of
from gramline.core.progress import track
from gramline.core.spill import Spill
from gramline.core.threads import parallel_map
from gramline.models.common.language.assembly import Block, assemble
from gramline.models.common.language.scoring import Scorer, score_ids, score_last
from gramline.models.common.language.trie import Trie, chunks, context_chunks, ngrams_of
from gramline.models.text.sentences import BOS

_LEAST_MASS = 1e-7  # Less than this is lost in the rounding of float32 probabilities.


def merge(tries: list[tuple[Trie, Int32Array]], size: int, mixed: Scorer) -> Trie:
    """All the tries' n-grams with their `mixed` probabilities, and backoffs that make sums 1.

    Each trie comes with its words' ids among the `size` of the mixture.
    """
    spill = Spill()
    blocks = [
        Block.of(renamed[ngrams_of(trie, n, nodes)], spill)
        for trie, renamed in tries
        for n in range(2, trie.order + 1)
        for nodes in chunks(trie.level(n))
    ]
    merged = assemble(size, max(trie.order for trie, _ in tries), blocks, spill)
    del blocks
    merged.log_probs[:size] = score_last(mixed, np.arange(size, dtype=np.int32)[:, None])
    merged.log_probs[BOS] = 0
    for n in range(2, merged.order + 1):
        filled = parallel_map(partial(_fill, merged, mixed, n), context_chunks(merged, n))
        list(track(filled, f"Merging {n}-grams", int, "n-grams"))
    return merged.frozen()


def _fill(merged: Trie, mixed: Scorer, n: int, chunk: tuple[slice, slice]) -> int:
    """gamma(c) = (1 - sum p(w | c)) / (1 - sum p(w | shorter c)), over the listed w."""
    contexts, nodes = chunk
    trie = merged.frozen()
    if nodes.start == nodes.stop:
        return 0
    ngrams = ngrams_of(trie, n, nodes)
    parents = owners_of(trie.child_offsets(contexts))
    log_probs = merged.log_probs[nodes] = score_last(mixed, ngrams)
    shorter = score_last(partial(score_ids, trie), ngrams[:, 1:])

    def mass_left(listed: Float64Array) -> Array:
        sums = np.bincount(parents, 10**listed, contexts.stop - contexts.start)
        return np.maximum(1 - sums, _LEAST_MASS)

    merged.backoffs[contexts] = np.log10(mass_left(log_probs) / mass_left(shorter))
    return len(ngrams)
