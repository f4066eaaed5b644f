"""Calls on a word, a sentence or a short list, with nothing between Python and their kernels."""

import math
import struct
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from gramline.core.arrays import Array, frozen
from gramline.kernels import specialized
from gramline.models.common.language.model import Context
from gramline.models.common.language.scores import perplexity
from gramline.models.ngram.single import Tables, score_texts, score_word
from gramline.models.text.characters import character_table
from gramline.models.text.tokenizer import Tokenizer
from gramline.models.text.vocabulary import Vocabulary

_ONE_ROW = np.zeros((3, 0))
_MOST_LIST_ROWS = 4096
_MOST_LIST_CHARACTERS = 1 << 17  # A longer list is worth sharing among threads.
_COLUMNS = pa.schema(
    {
        "text": pa.string(),
        "log10_prob": pa.float64(),
        "tokens": pa.int64(),
        "oov": pa.int64(),
        "perplexity": pa.float64(),
    }
)
_NUMBER_TYPES = _COLUMNS.types[1:]


class Shortcuts:
    """Each gives None for what it cannot take, which the model then does in the usual way.

    They are closures, since looking up attributes would be a good part of their time.
    """

    def __init__(
        self,
        tokenizer: Tokenizer,
        vocabulary: Vocabulary,
        escaped: tuple[int, int],
        tables: Tables,
        is_estimated: bool,
    ) -> None:
        self._tokenizer, self._table = tokenizer, vocabulary.table
        self._tables, self._order = tables, len(tables.levels) - 1
        self._settings = (*escaped, self._order, is_estimated)

    def word_scorer(self) -> Callable[[Context, str], tuple[float, Context] | None]:
        table = self._table
        tables = self._tables
        order = self._order
        encode = self._tokenizer.shortcut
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

    def text_scorer(self) -> Callable[[str, bool, bool], float | None]:
        (compiled, model), encode = self._text_kernel, self._tokenizer.shortcut

        def score(text: str, bos: bool, eos: bool) -> float | None:
            try:
                data = encode(text)
            except TypeError:
                return None
            if data is None:
                return None
            log_prob: float = compiled(model, data, bos, eos, _ONE_ROW)
            return None if math.isnan(log_prob) else log_prob

        return score

    @cached_property
    def _text_kernel(self) -> tuple[Callable[..., float], Any]:
        """`score_texts`, and its first argument."""
        ascii_only = character_table(frozen(np.zeros(0, np.uint8)))
        characters = ascii_only if self._tokenizer.params.tokenizer == "word" else ascii_only[:0]
        model = characters, self._table, self._settings, self._tables
        return specialized(score_texts, model, b"", True, True, _ONE_ROW), model

    def table_of(self, lines: list[str], eos: bool) -> pa.Table | None:
        """What `apply` gives, if the lines are few and plain and none is blank."""
        if not 0 < len(lines) <= _MOST_LIST_ROWS:
            return None
        try:
            joined = "".join(lines)
            data = self._tokenizer.shortcut(joined)
        except (TypeError, UnicodeEncodeError):
            return None
        if data is None or len(joined) > _MOST_LIST_CHARACTERS:
            return None
        texts, results = pa.array(lines, pa.string()), np.empty((3, len(lines)))
        results[0] = np.frombuffer(texts.buffers()[1], np.int32, len(lines), offset=4)
        compiled, model = self._text_kernel
        if math.isnan(compiled(model, data, True, eos, results)):
            return None
        counts = results[1:].astype(np.int64)
        values = results[0], counts[0], counts[1], perplexity(results[0], results[1])
        columns = map(_column, _NUMBER_TYPES, values)
        return pa.Table.from_arrays([texts, *columns], schema=_COLUMNS)


def _column(value_type: pa.DataType, values: Array) -> pa.Array:
    """Quicker than `pa.array`, which first works out what it was given."""
    return pa.Array.from_buffers(value_type, len(values), [None, pa.py_buffer(values)])
