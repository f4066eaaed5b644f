"""A shard: the index of some rows, with its words. It is built and searched apart from others."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from gramline.core.arrays import Array, Arrays, Int32Array, Int64Array, offsets_of
from gramline.models.index.lookup import SuffixArray
from gramline.models.index.packed import Packed
from gramline.models.index.row_ids import RowIds
from gramline.models.index.sorting import sorted_suffixes
from gramline.models.index.words import ROW_END, Words

T = TypeVar("T", SuffixArray, Words, RowIds)
Layout = dict[str, list[int]]
"""The bits and the size of each array that is packed."""


class EncodedRows(NamedTuple):
    """Rows that have tokens. Every word occurs in them."""

    words: pa.Array
    tokens: Int32Array  # Word ids, with ROW_END after each row.
    ids: pa.Array


def build_shard(rows: EncodedRows) -> tuple[Arrays, Layout]:
    """What a `Shard` is opened from. It overwrites the tokens."""
    tokens, ends = Packed.of(rows.tokens), np.flatnonzero(rows.tokens == ROW_END)
    suffixes, occurrences = sorted_suffixes(rows.tokens, len(rows.words))
    occurrences[ROW_END] = 0
    index = SuffixArray(
        tokens, Packed.of(suffixes[len(ends) :]), Packed.of(offsets_of(occurrences))
    )
    fields: dict[str, Any] = {"row_starts": Packed.of(np.append(0, ends + 1))}
    fields |= index._asdict() | Words.of(rows.words)._asdict() | RowIds.of(rows.ids)._asdict()
    packed = {name: field for name, field in fields.items() if isinstance(field, Packed)}
    arrays = fields | {name: field.data for name, field in packed.items()}
    return arrays, {name: [field.bits, field.size] for name, field in packed.items()}


class Shard:
    def __init__(self, arrays: Mapping[str, Array], layout: Layout) -> None:
        packed = {name: Packed(arrays[name], *shape) for name, shape in layout.items()}
        fields: dict[str, Any] = {**arrays, **packed}

        def gathered(group: type[T]) -> T:
            return group(*(fields[name] for name in group._fields))

        self.index, self.words, self.ids = gathered(SuffixArray), gathered(Words), gathered(RowIds)
        self._row_starts = packed["row_starts"]
        self.rows, self.tokens = self._row_starts.size - 1, self.index.suffixes.size

    @cached_property
    def row_starts(self) -> Int32Array:
        """Where each row starts among the tokens, and where the last one ends."""
        return self._row_starts.whole()

    def rows_at(self, positions: Int32Array) -> Int64Array:
        return np.searchsorted(self.row_starts, positions, "right") - 1

    def encoded_rows(self) -> EncodedRows:
        ids = self.ids.take(np.arange(self.rows))
        return EncodedRows(self.words.whole(), self.index.tokens.whole(), ids)
