"""One sentence scored in one kernel: calls from Python cost more than the work."""

import numpy as np

from gramline.core.arrays import ByteArray, Int64Array, UInt64Array
from gramline.kernels import kernel
from gramline.models.common.language.scoring import score_into
from gramline.models.common.language.trie import Trie
from gramline.models.text.sentences import frame_ids
from gramline.models.text.tokens import split_whitespace, split_words
from gramline.models.text.vocabulary import find_ids


@kernel
def score_text(
    characters: ByteArray,
    words: ByteArray,
    word_offsets: Int64Array,
    slots: UInt64Array,
    escaped: tuple[int, int],
    trie: Trie,
    text: bytes,
) -> float:
    """The log10 probability with both sentence marks, or NaN if there are no words.

    If the table of `characters` is empty, the text is split at whitespace.
    """
    data = np.frombuffer(text, np.uint8)
    offsets, rows = np.zeros(2, np.int64), np.empty(2, np.int64)
    offsets[1] = data.size
    edges, lines = np.empty(2 * data.size + 2, np.int32), np.empty(data.size // 2 + 3, np.int64)
    if characters.size:
        split_words(data, offsets, characters, edges, lines, rows)
    else:
        split_whitespace(data, offsets, edges, lines, rows)
    tokens = lines[rows[1]]
    word_ids, size = np.empty(tokens, np.int32), tokens + 2 * rows[1]
    find_ids(data, edges.reshape(-1, 2), words, word_offsets, slots, word_ids)
    ids, sources, starts = np.empty(size, np.int32), np.empty(size, np.int32), np.empty_like(lines)
    bos, eos = escaped
    count, size = frame_ids(word_ids, lines, rows, bos, eos, ids, starts, offsets, sources)
    log_probs = np.empty(size)
    score_into(trie, ids[:size], starts[: count + 1], log_probs, np.empty(size, np.uint8))
    total = 0.0 if count else np.nan
    for line in range(count):
        for t in range(starts[line] + 1, starts[line + 1]):
            total += log_probs[t]
    return total
