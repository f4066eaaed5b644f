"""A mixture as one backoff model, as SRILM's static interpolation makes it."""

from functools import partial

import numpy as np

from gramline.core.arrays import Int32Array
from gramline.core.progress import track
from gramline.core.spill import Spill
from gramline.core.threads import parallel_map
from gramline.models.common.language.assembly import Block, assemble
from gramline.models.common.language.backoffs import set_backoffs
from gramline.models.common.language.scoring import Scorer, score_ids, score_last
from gramline.models.common.language.trie import Trie, chunks, context_chunks, ngrams_of
from gramline.models.text.sentences import BOS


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
        list(track(filled, f"Merging {n}-grams", int, "n-gram"))
    return merged.frozen()


def _fill(merged: Trie, mixed: Scorer, n: int, chunk: tuple[slice, slice]) -> int:
    """Sets the probabilities and backoffs of a chunk, and gives its number of n-grams."""
    contexts, nodes = chunk
    trie = merged.frozen()
    if nodes.start == nodes.stop:
        return 0
    ngrams = ngrams_of(trie, n, nodes)
    log_probs = merged.log_probs[nodes] = score_last(mixed, ngrams)
    shorter = score_last(partial(score_ids, trie), ngrams[:, 1:])
    set_backoffs(merged, contexts, log_probs, shorter)
    return len(ngrams)
