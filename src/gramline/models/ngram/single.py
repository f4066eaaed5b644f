"""A word, a sentence or a short list in one kernel: calls from Python cost more than the work."""

from functools import partial
from typing import Any

import numpy as np

from gramline.core.arrays import (
    Array,
    ByteArray,
    Float64Array,
    Int32Array,
    Int64Array,
    UInt64Array,
)
from gramline.kernels import by_class, inline, kernel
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
# Counting references to a model's arrays takes as long as the work, so the kernels that Python
# calls leave it out. They hand over to kernels that count references to the arrays that they make.
_uncounted, _counted = partial(kernel, _nrt=False), partial(kernel, _nrt=True)
_SEEN_BITS = 12
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)


def _trie_score_into(
    tables: Any, is_estimated: bool, ids: Any, lines: Any, log_probs: Any, lengths: Any
) -> None:
    scoring.score_into(tables, is_estimated, ids, lines, log_probs, lengths)


def _binary_score_into(
    tables: Any, is_estimated: bool, ids: Any, lines: Any, log_probs: Any, lengths: Any
) -> None:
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


@_uncounted
def score_word(table: WordTable, tables: Tables, state: bytes, word: bytes) -> Any:
    return _score_word(table, tables, state, word)


@_uncounted
def score_texts(model: Any, text: bytes, bos: bool, eos: bool, results: Float64Array) -> Any:
    characters, table, settings, tables = model
    return _score_texts(characters, table, settings, tables, text, bos, eos, results)


@_counted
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


@_counted
def _score_texts(
    characters: ByteArray,
    table: WordTable,
    settings: tuple[int, int, int, bool],
    tables: Tables,
    text: bytes,
    bos: bool,
    eos: bool,
    results: Float64Array,
) -> float:
    """The log10 probability of the text, or NaN if it has a row with no words.

    It is one row if `results` is empty. Otherwise `results` has a column for each row. That comes
    with the byte where the row ends, and leaves with its log probability, tokens and unknown words.
    If the table of `characters` is empty, the text is split at whitespace. `settings` are the ids
    of ESCAPED, the model's order, and `is_estimated` as `score_ids` takes it.
    """
    escaped_start, escaped_end, order, is_estimated = settings
    data, count = np.frombuffer(text, np.uint8), max(results.shape[1], 1)
    offsets, token_rows, rows = _rows_of(np.zeros((3, count + 1), np.int64))
    token_lines, lines, starts = _rows_of(np.empty((3, 2 * data.size + 2 * count + 4), np.int64))
    for row in range(count):
        offsets[row + 1] = results[0, row] if results.size else data.size
    edges = np.empty(2 * data.size + 2, np.int32)
    if characters.size:
        split_words(data, offsets, characters, edges, token_lines, token_rows)
    else:
        split_whitespace(data, offsets, edges, token_lines, token_rows)
    tokens = token_lines[token_rows[count]]
    word_ids, ids, places = _rows_of(np.empty((3, tokens + 2 * token_rows[count]), np.int32))
    find_ids(data, edges.reshape(-1, 2), table[0], table[1], table[2], word_ids[:tokens])
    line_count, size = frame_ids(
        word_ids, token_lines, token_rows, escaped_start, escaped_end, ids, lines, rows, places
    )
    # What the model scores, and where each id's score is in that. Two arrays are used again.
    scored = word_ids
    if results.size and bos:
        size, pieces = _without_repeats(ids, lines[: line_count + 1], order, scored, starts, places)
    else:
        for t in range(size):
            scored[t], places[t] = ids[t], t
        pieces = line_count if bos else 2 * line_count
        for i in range(pieces + 1):  # Without `bos`, each <s> is a line by itself.
            starts[i] = lines[i] if bos else lines[i // 2] + i % 2
    log_probs = np.empty(size)
    _score_into(
        tables,
        is_estimated,
        scored[:size],
        starts[: pieces + 1],
        log_probs,
        np.empty(size, np.uint8),
    )
    total = 0.0
    for row in range(count):
        log_prob, counted, unknown = 0.0, 0, 0
        for line in range(rows[row], rows[row + 1]):
            for t in range(lines[line] + 1, lines[line + 1] - (not eos)):
                log_prob += log_probs[places[t]]
                counted += 1
                unknown += ids[t] == UNK
        total += log_prob if counted else np.nan
        if results.size:
            results[0, row], results[1, row], results[2, row] = log_prob, counted, unknown
    return total


@inline
def _rows_of(array: Array) -> tuple[Any, Any, Any]:
    """Three arrays for the time of one allocation."""
    return array[0], array[1], array[2]


@kernel
def _without_repeats(
    ids: Int32Array,
    lines: Int64Array,
    order: int,
    kept: Int32Array,
    starts: Int64Array,
    places: Int32Array,
) -> tuple[int, int]:
    """Keeps only the pieces of lines that have new n-grams. In an n-best list, those are few.

    `places` gets the place in `kept` that scores as each id does. Gives the ids and pieces kept.
    """
    seen = np.zeros(1 << _SEEN_BITS, np.int32)  # By an n-gram's hash, where one such ended.
    shift = np.uint64(min(-(-64 // order), 63))  # A word leaves the hash after `order` others.
    size = pieces = 0
    for line in range(lines.size - 1):
        key, copied = np.uint64(0), -1  # The piece that is being kept ends before `copied`.
        for t in range(lines[line], lines[line + 1]):
            key = (key << shift) + np.uint64(ids[t]) * _SCRAMBLE
            slot, first = (
                key * _SCRAMBLE >> np.uint64(64 - _SEEN_BITS),
                max(t + 1 - order, lines[line]),
            )
            # An n-gram that starts its line has <s>, so equal ids also mean an equal length.
            earlier, differences = seen[slot], 0
            for back in range(t - first + 1):
                differences |= ids[np.uint64(t - back)] ^ ids[np.uint64(max(earlier - back, 0))]
            if earlier and not differences:
                places[t] = places[earlier]
                continue
            if copied < first:
                starts[pieces], pieces, copied = size, pieces + 1, first
            while copied <= t:
                kept[size], size, copied = ids[copied], size + 1, copied + 1
            seen[slot], places[t] = t, size - 1
    starts[pieces] = size
    return size, pieces
