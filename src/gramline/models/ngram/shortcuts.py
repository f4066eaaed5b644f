"""Calls on a word or a sentence, with as little as can be between Python and their kernels.

They are closures, since looking up attributes would be a good part of their time. Each gives None
for what it cannot take, which the model then does in the usual way.
"""

import math
import struct
from collections.abc import Callable

import numpy as np

from gramline.core.arrays import frozen
from gramline.kernels import specialized
from gramline.models.common.language.model import Context
from gramline.models.ngram.single import Tables, score_sentence, score_word
from gramline.models.text.characters import character_table
from gramline.models.text.tokenizer import Tokenizer
from gramline.models.text.vocabulary import Vocabulary

WordScorer = Callable[[Context, str], tuple[float, Context] | None]
SentenceScorer = Callable[[str, bool, bool], float | None]


def word_scorer(tokenizer: Tokenizer, vocabulary: Vocabulary, tables: Tables) -> WordScorer:
    table, order, encode = vocabulary.table, len(tables.levels) - 1, tokenizer.shortcut
    compiled = specialized(score_word, table, tables, b"", b"")
    packers = [struct.Struct(f"{size}i").pack for size in range(order)]

    def advance(state: Context, word: str) -> tuple[float, Context] | None:
        try:
            data, packed = encode(word), packers[len(state)](*state)
        except (TypeError, IndexError, struct.error):
            return None
        if data is None:
            return None
        log_prob, length, word_id = compiled(table, tables, packed, data)
        if not length:
            return None
        ids = (*state, word_id)
        return log_prob, ids[1:] if length == order else ids[-length:]

    return advance


def sentence_scorer(
    tokenizer: Tokenizer, vocabulary: Vocabulary, tables: Tables, is_estimated: bool
) -> SentenceScorer:
    ascii_table = character_table(frozen(np.zeros(0, np.uint8)))
    characters = ascii_table if tokenizer.params.tokenizer == "word" else None
    model, encode = (characters, vocabulary.table, tables, is_estimated), tokenizer.shortcut
    compiled = specialized(score_sentence, model, b"", True, True)

    def score(text: str, bos: bool, eos: bool) -> float | None:
        try:
            data = encode(text)
        except TypeError:
            return None
        if data is None:
            return None
        log_prob: float = compiled(model, data, bos, eos)
        return None if math.isnan(log_prob) else log_prob

    return score
