"""Measuring autocomplete: how soon a typist is offered each word of a text."""

import numpy as np
import pyarrow.compute as pc

from gramline.core.arrays import (
    Arrays,
    ByteArray,
    Float32Array,
    Float64Array,
    Int32Array,
    Int64Array,
)
from gramline.kernels import kernel
from gramline.models.common.language.autocomplete import narrow
from gramline.models.common.language.scores import Scored
from gramline.models.common.language.trie import Trie
from gramline.models.metrics import Metric
from gramline.models.ngram.completion import best_next, find_contexts
from gramline.models.text.sentences import FIRST_WORD

_ROUNDING = 1e-6  # A word's score may differ this much between scoring and the search.

COMPLETION_METRICS = (
    Metric(
        "top_1_accuracy",
        "How often the first suggestion is the next word.",
        higher_is_better=True,
        statistics=("top_1", "words"),
    ),
    Metric(
        "top_k_accuracy",
        "How often the next word is among the suggestions.",
        higher_is_better=True,
        statistics=("top_k", "words"),
    ),
    Metric(
        "keystrokes_saved",
        "The share of keystrokes that a typist saves, who takes a word and its space with one "
        "key as soon as it is suggested.",
        higher_is_better=True,
        statistics=("keys_saved", "keys"),
    ),
)


def typing_statistics(
    trie: Trie, ceilings: Float32Array, words: tuple[ByteArray, Int64Array], scored: Scored, k: int
) -> Arrays:
    """Each row's statistics for COMPLETION_METRICS. `words` has the vocabulary's bytes."""
    ids, lines, _, sources = scored.sentences
    ranks, typed = np.full(len(ids), k), np.zeros(len(ids), np.int64)
    _type_words(trie, ceilings, *words, ids, lines, scored.log_probs, k, ranks, typed)
    is_word = sources >= 0
    letters = np.append(pc.utf8_length(scored.tokens.strings()), 0)[sources]
    return {
        "top_1": scored.by_row(ranks == 0),
        "top_k": scored.by_row(ranks < k),
        "words": scored.by_row(is_word),
        "keys_saved": scored.by_row((letters - typed) * (ids >= FIRST_WORD)),
        "keys": scored.by_row(letters + is_word),  # Each word is followed by a space.
    }


@kernel
def _type_words(
    trie: Trie,
    ceilings: Float32Array,
    data: ByteArray,
    offsets: Int64Array,
    ids: Int32Array,
    lines: Int64Array,
    log_probs: Float64Array,
    k: int,
    ranks: Int64Array,
    typed: Int64Array,
) -> None:
    """Types each known word until it is among the top k that start with what has been typed.

    `typed` gets how many characters that took. `ranks` gets its rank before the first, or k.
    """
    buffer = np.empty(trie.levels.size, np.int64)
    best, scores = np.empty(k, np.int32), np.empty(k)
    for line in range(lines.size - 1):
        for t in range(lines[line] + 1, lines[line + 1]):
            word = ids[t]
            if word < FIRST_WORD:
                continue
            contexts = buffer[: find_contexts(trie, ids[lines[line] : t], buffer)]
            # The casts keep Numba from compiling the callees again, for a constant or a uint8.
            low, high = int(np.int64(FIRST_WORD)), trie.levels[1]
            for depth in range(offsets[word + 1] - offsets[word]):
                byte = int(np.int64(data[offsets[word] + depth]))
                if byte & 0xC0 != 0x80:  # A character starts here.
                    rank = k
                    floor = log_probs[t] - _ROUNDING
                    count = best_next(trie, ceilings, contexts, low, high, floor, best, scores)
                    for i in range(count):
                        rank = i if best[i] == word else rank
                    if depth == 0:
                        ranks[t] = rank
                    if rank < k:
                        break
                    typed[t] += 1
                low, high = narrow(data, offsets, low, high, depth, byte)
