"""A word or a sentence in one kernel, since each call from Python costs more than its work."""

from functools import partial
from typing import Any

import numpy as np

from gramline.core.arrays import ByteArray, Int32Array, Int64Array, UInt64Array
from gramline.kernels import by_class, kernel
from gramline.models.common.language import scoring
from gramline.models.common.language.columns import at
from gramline.models.common.language.trie import ABSENT, Trie, find_child, find_context
from gramline.models.ngram.binary import scoring as binary
from gramline.models.ngram.binary.probing import Probing
from gramline.models.ngram.binary.reversed_trie import ReversedTrie
from gramline.models.text.sentences import BOS, EOS, UNK
from gramline.models.text.tokens import split_whitespace, split_words
from gramline.models.text.vocabulary import find_id, find_ids

Tables = Trie | Probing | ReversedTrie
WordTable = tuple[ByteArray, Int64Array, UInt64Array]
# Counting references to a model's arrays takes as long as the work, so the kernels that Python
# calls leave it out. They hand over to kernels that count references to the arrays that they make.
_uncounted, _counted = partial(kernel, _nrt=False), partial(kernel, _nrt=True)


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
        node = find_context(first, words, context, start)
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
def score_sentence(model: Any, text: bytes, bos: bool, eos: bool) -> Any:
    characters, table, tables, is_estimated = model
    return _score_sentence(characters, table, tables, is_estimated, text, bos, eos)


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
def _score_sentence(
    characters: ByteArray | None,
    table: WordTable,
    tables: Tables,
    is_estimated: bool,
    text: bytes,
    bos: bool,
    eos: bool,
) -> float:
    """The log10 probability of one line of words. NaN for any other text, or with marks in it.

    Without the table of `characters`, the text is split at whitespace.
    """
    data = np.frombuffer(text, np.uint8)
    # Allocating is a good part of the time, so the arrays of each type share one allocation.
    longs, ints = np.empty(data.size + 8, np.int64), np.empty(3 * data.size + 4, np.int32)
    offsets, rows, lines = longs[:2], longs[2:4], longs[4:]
    ids, edges = ints[: data.size + 2], ints[data.size + 2 :]
    offsets[0], offsets[1] = 0, data.size
    if characters is None:  # Numba compiles only the branch that is taken.
        split_whitespace(data, offsets, edges, lines, rows)
    else:
        split_words(data, offsets, characters, edges, lines, rows)
    if rows[1] != 1:
        return np.nan
    count = lines[1]
    find_ids(data, edges.reshape(-1, 2), table[0], table[1], table[2], ids[1 : count + 1])
    for i in range(1, count + 1):
        if ids[i] == BOS or ids[i] == EOS:
            return np.nan
        ids[i] = max(ids[i], UNK)
    ids[0], ids[count + 1] = BOS, EOS
    scored = ids[1 - bos : count + 1 + eos]
    offsets[1] = scored.size
    log_probs, lengths = np.empty(scored.size), np.empty(scored.size, np.uint8)
    _score_into(tables, is_estimated, scored, offsets, log_probs, lengths)
    total = 0.0
    for i in range(int(bos), scored.size):  # <s> itself is not scored.
        total += log_probs[i]
    return total
