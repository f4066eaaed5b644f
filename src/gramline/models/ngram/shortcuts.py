"""Calls on a word, a sentence or a short list, with nothing between Python and their kernels."""

import math
import struct
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
import pyarrow as pa

from gramline.core.arrays import Array, Float64Array, frozen
from gramline.kernels import specialized
from gramline.models.common.language.scores import perplexity
from gramline.models.common.language.trie import MOST_ORDER
from gramline.models.ngram.single import Tables, score_texts, score_word
from gramline.models.text.characters import character_table
from gramline.models.text.tokenizer import Tokenizer
from gramline.models.text.vocabulary import Vocabulary

ONE_ROW = np.zeros((3, 0))
PACK_STATE = [struct.Struct(f"{size}i").pack for size in range(MOST_ORDER)]  # For each length.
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


class Shortcuts:
    """They take what `Tokenizer.shortcut` gives. Each kernel is loaded when it is first used."""

    def __init__(
        self, tokenizer: Tokenizer, vocabulary: Vocabulary, escaped: tuple[int, int], tables: Tables
    ) -> None:
        self._tokenizer, self._table = tokenizer, vocabulary.table
        self._escaped, self._tables = escaped, tables

    @cached_property
    def word(self) -> Callable[[bytes, bytes], tuple[float, int, int]]:
        fixed = self._table, self._tables
        return partial(specialized(score_word, *fixed, b"", b""), *fixed)

    @cached_property
    def texts(self) -> Callable[[bytes, bool, bool, Float64Array], float]:
        ascii_only = character_table(frozen(np.zeros(0, np.uint8)))
        characters = ascii_only if self._tokenizer.params.tokenizer == "word" else ascii_only[:0]
        fixed = characters, self._table, self._escaped, self._tables
        return partial(specialized(score_texts, *fixed, b"", True, True, ONE_ROW), *fixed)

    def table_of(self, lines: list[str], eos: bool) -> pa.Table | None:
        """What `apply` gives, if the lines are few and plain and none is blank."""
        if not 0 < len(lines) <= _MOST_LIST_CHARACTERS // 32:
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
        if math.isnan(self.texts(data, True, eos, results)):
            return None
        counts = results[1:].astype(np.int64)
        values = results[0], counts[0], counts[1], perplexity(results[0], results[1])
        columns = map(_column, _COLUMNS.types[1:], values)
        return pa.Table.from_arrays([texts, *columns], schema=_COLUMNS)


def _column(value_type: pa.DataType, values: Array) -> pa.Array:
    """Quicker than `pa.array`, which first works out what it was given."""
    return pa.Array.from_buffers(value_type, len(values), [None, pa.py_buffer(values)])
