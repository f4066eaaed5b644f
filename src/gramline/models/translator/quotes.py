"""Quotation marks that pair up. The decoder chooses each one alone, and cannot count them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import Array, Int64Array, owners_of
from gramline.models.common.parallel_text import Text
from gramline.models.text.patterns import has

DOUBLE_QUOTES = '["“”„‟«»]'
_MARK = rf"^\x1f?{DOUBLE_QUOTES}\x1f?$"


def usual_marks(text: Text) -> list[str]:
    """The commonest opening and closing marks, with their glue. Text without quotes has none."""
    tokens = _paired(has(text.words, _MARK)[text.ids], text.offsets)
    if not len(tokens):
        return []
    pairs, counts = np.unique(text.ids[tokens].reshape(-1, 2), axis=0, return_counts=True)
    return list(text.words.take(pairs[counts.argmax()]).to_pylist())


def with_marks(words: pa.Array, offsets: Int64Array, marks: list[str]) -> pa.Array:
    """Rows of tokens, in which marks open and close in turn if there is an even number of them."""
    if not marks:
        return words
    chosen = np.zeros(len(words), np.bool_)
    chosen[_paired(has(words, _MARK), offsets)] = True
    return pc.replace_with_mask(words, chosen, pa.array(marks * (chosen.sum() // 2), words.type))


def _paired(is_mark: Array, offsets: Int64Array) -> Int64Array:
    """The marks of the rows that have an even number."""
    tokens = np.flatnonzero(is_mark)
    rows = owners_of(np.searchsorted(tokens, offsets))
    return np.asarray(tokens[np.bincount(rows)[rows] % 2 == 0])
