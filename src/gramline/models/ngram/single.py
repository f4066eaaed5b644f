"""A word, a sentence or a short list in one kernel: calls from Python cost more than the work."""

from typing import Any

import numpy as np

from gramline.core.arrays import (
    ByteArray,
    Float64Array,
    Int32Array,
    Int64Array,
    UInt64Array,
)
from gramline.kernels import by_class, kernel
from gramline.models.common.language import scoring
from gramline.models.common.language.columns import at
from gramline.models.common.language.trie import ABSENT, Trie, find_child
from gramline.models.ngram.binary import scoring as binary
from gramline.models.ngram.binary.probing import Probing
from gramline.models.ngram.binary.reversed_trie import ReversedTrie
from gramline.models.text.sentences import UNK, frame_ids
from gramline.models.text.tokens import split_whitespace, split_words
from gramline.models.text.vocabulary import find_id, find_ids

Tables = Trie | Probing | ReversedTrie
WordTable = tuple[ByteArray, Int64Array, UInt64Array]


def _trie_score_into(tables: Any, ids: Any, lines: Any, log_probs: Any, lengths: Any) -> None:
    scoring.score_into(tables, ids, lines, log_probs, lengths)


def _binary_score_into(tables: Any, ids: Any, lines: Any, log_probs: Any, lengths: Any) -> None:
    binary.score_into(tables, ids, lines, log_probs, lengths)


def _trie_score_after(tables: Any, context: Int32Array, word: int) -> tuple[float, int]:
    """Tries each suffix of the context, from the longest, until the word follows one."""
    levels, words, first, log_probs, backoffs = tables
    total = 0.0
    for start in range(max(context.size - levels.size + 2, 0), context.size):
        node = np.int64(context[start])
        for i in range(start + 1, context.size):
            if node != ABSENT:
                node = find_child(first, words, node, np.int64(context[i]))
        if node != ABSENT:
            child = find_child(first, words, node, np.int64(word))
            if child != ABSENT:
                return total + at(log_probs, child), context.size - start + 1
            total += at(backoffs, node)
    return total + at(log_probs, word), 1


_score_into = by_class(
    {Trie: _trie_score_into, Probing: _binary_score_into, ReversedTrie: _binary_score_into}
)
_score_after = by_class(
    {Trie: _trie_score_after, Probing: binary.score_after, ReversedTrie: binary.score_after}
)


def _score_word(
    table: WordTable, tables: Tables, state: bytes, word: bytes
) -> tuple[float, int, int]:
    """The word's log10 probability after the int32 ids in `state`, its n-gram's length and its id.

    The length is 0 if the state has an id that the model lacks.
    """
    words, offsets, slots = table
    context = np.frombuffer(state, np.int32)
    for i in range(context.size):
        if not 0 <= context[i] < offsets.size - 1:
            return 0.0, 0, UNK
    word_id = max(find_id(np.frombuffer(word, np.uint8), words, offsets, slots), UNK)
    log_prob, length = _score_after(tables, context, word_id)
    return log_prob, length, word_id


score_word = kernel(_score_word, nogil=False)  # It is too quick to be worth letting go of the GIL.


@kernel
def score_texts(
    characters: ByteArray,
    table: WordTable,
    escaped: tuple[int, int],
    tables: Tables,
    text: bytes,
    bos: bool,
    eos: bool,
    results: Float64Array,
) -> float:
    """The log10 probability of the text, or NaN if it has a row with no words.

    It is one row if `results` is empty. Otherwise `results` has a column for each row. That comes
    with the byte where the row ends, and leaves with its log probability, tokens and unknown words.
    If the table of `characters` is empty, the text is split at whitespace.
    """
    data, count = np.frombuffer(text, np.uint8), max(results.shape[1], 1)
    most_lines = data.size // 2 + count + 2
    bounds, by_line = np.zeros((3, count + 1), np.int64), np.empty((2, 2 * most_lines), np.int64)
    offsets, token_rows, rows = bounds[0], bounds[1], bounds[2]
    token_lines, lines = by_line[0], by_line[1]
    for row in range(count):
        offsets[row + 1] = results[0, row] if results.size else data.size
    edges = np.empty(2 * data.size + 2, np.int32)
    if characters.size:
        split_words(data, offsets, characters, edges, token_lines, token_rows)
    else:
        split_whitespace(data, offsets, edges, token_lines, token_rows)
    tokens = token_lines[token_rows[count]]
    by_id = np.empty((3, tokens + 2 * token_rows[count]), np.int32)
    word_ids, ids, sources = by_id[0][:tokens], by_id[1], by_id[2]
    find_ids(data, edges.reshape(-1, 2), table[0], table[1], table[2], word_ids)
    line_count, size = frame_ids(
        word_ids, token_lines, token_rows, escaped[0], escaped[1], ids, lines, rows, sources
    )
    starts = lines[: line_count + 1]
    if not bos:  # Each <s> becomes a line by itself.
        starts = token_lines[: 2 * line_count + 1]
        for i in range(starts.size):
            starts[i] = lines[i // 2] + i % 2
    log_probs = np.empty(size)
    _score_into(tables, ids[:size], starts, log_probs, np.empty(size, np.uint8))
    total = 0.0
    for row in range(count):
        log_prob, scored, unknown = 0.0, 0, 0
        for line in range(rows[row], rows[row + 1]):
            for t in range(lines[line] + 1, lines[line + 1] - (not eos)):
                log_prob += log_probs[t]
                scored += 1
                unknown += ids[t] == UNK
        total += log_prob if scored else np.nan
        if results.size:
            results[0, row], results[1, row], results[2, row] = log_prob, scored, unknown
    return total
