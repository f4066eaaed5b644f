"""Text as token ids, and pairs of sentences in blocks of a bounded number of cells."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import (
    Array,
    Arrays,
    BoolArray,
    Float64Array,
    Int32Array,
    Int64Array,
    frozen,
    lists_from,
    offsets_of,
    owners_of,
)
from gramline.models.text.tokens import Tokens, split
from gramline.models.text.vocabulary import Vocabulary

SIDES = ("source", "target")
LONGEST = 1100  # A pair with more tokens on a side is cut into equal parts along its diagonal.
WORDY = r"[\pL\pN]"
BLOCK_CELLS = 1 << 20


class Sentences(NamedTuple):
    """One side of a batch. A field is what whitespace separates; it may hold several tokens."""

    words: pa.Array  # The distinct tokens.
    ids: Int32Array  # For each token, its place in `words`.
    offsets: Int64Array  # Row r has the tokens from offsets[r] up to offsets[r + 1].
    field_offsets: Int64Array  # The same for fields.
    field_sizes: Int64Array | None  # The tokens in each field. None if each has one.

    @classmethod
    def read(cls, texts: pa.Array, tokenizer: Callable[[pa.Array], Tokens]) -> "Sentences":
        """Tokenises each distinct field once, which also tells each token's field."""
        fields, distinct, words = split(texts, "whitespace"), Vocabulary(), Vocabulary()
        field_ids, field_offsets = distinct.add(fields), fields.row_offsets
        tokens = tokenizer(distinct.words)
        ids, starts = words.add(tokens), tokens.row_offsets
        if (np.diff(starts) == 1).all():
            return cls(words.words, ids[field_ids], field_offsets, field_offsets, None)
        sizes = np.diff(starts)[field_ids]
        ends = offsets_of(sizes)
        return cls(
            words.words,
            ids[ranges(starts[field_ids], sizes)],
            ends[field_offsets],
            field_offsets,
            sizes,
        )

    @property
    def lengths(self) -> Int64Array:
        return np.diff(self.offsets)

    def lists(self) -> pa.Array:
        """A list of tokens for each row."""
        return lists_from(self.words.take(self.ids), self.offsets)

    def attached(self) -> BoolArray:
        """Whether each token is punctuation in a field that has a word."""
        if self.field_sizes is None:
            return np.zeros(len(self.ids), np.bool_)
        wordy = np.asarray(pc.match_substring_regex(self.words, WORDY)).take(self.ids)
        words_in_field = np.diff(offsets_of(wordy)[offsets_of(self.field_sizes)])
        return np.asarray(np.repeat(words_in_field > 0, self.field_sizes) & ~wordy)

    def positions(self, of_fields: bool) -> Int32Array:
        """Each token's position in its row, or that of its field."""
        if of_fields and self.field_sizes is not None:
            numbers, firsts = owners_of(offsets_of(self.field_sizes)), self.field_offsets
        else:
            numbers, firsts = np.arange(len(self.ids)), self.offsets
        return (numbers - np.repeat(firsts[:-1], self.lengths)).astype(np.int32)


class Block(NamedTuple):
    """Pair p has a cell for each source token i and target token j, at `cells[p] + i * J + j`."""

    source: Int32Array
    target: Int32Array
    source_offsets: Int64Array
    target_offsets: Int64Array
    cells: Int64Array
    order: Int64Array  # The pairs that have cells, by shape.

    @classmethod
    def of(cls, arrays: Arrays) -> "Block":
        return cls(*(frozen(arrays[name]) for name in cls._fields))


def blocks(
    source: Int32Array, target: Int32Array, source_offsets: Int64Array, target_offsets: Int64Array
) -> Iterator[Block]:
    """Blocks that hold every token once, in order."""
    parts = parts_of(source_offsets, target_offsets)
    rows, columns = _cut(source_offsets, parts), _cut(target_offsets, parts)
    heights, widths = np.diff(rows), np.diff(columns)
    cells = offsets_of(heights * widths)
    count = -(-cells[-1] // BLOCK_CELLS)
    cuts = np.searchsorted(cells, np.arange(1, count) * cells[-1] // max(count, 1))
    for start, stop in pairwise(dict.fromkeys([0, *cuts.tolist(), len(heights)])):
        height, width = heights[start:stop], widths[start:stop]
        # Widths run up and down in turn, so that neighbours are alike where the height changes.
        order = np.lexsort(
            (np.where(height % 2, -width, width).astype(np.int16), height.astype(np.int16))
        )
        arrays = (
            source[rows[start] : rows[stop]],
            target[columns[start] : columns[stop]],
            *(offsets[start : stop + 1] - offsets[start] for offsets in (rows, columns, cells)),
            order[(height * width)[order] > 0],
        )
        yield Block(*map(frozen, arrays))


def parts_of(source_offsets: Int64Array, target_offsets: Int64Array) -> Int64Array:
    """How many pairs of a block each row becomes."""
    longer = np.maximum(np.diff(source_offsets), np.diff(target_offsets))
    parts: Int64Array = np.maximum(-(-longer // LONGEST), 1)
    return parts


def _cut(offsets: Int64Array, parts: Int64Array) -> Int64Array:
    firsts = offsets_of(parts)
    row = owners_of(firsts)
    within = (np.arange(len(row)) - firsts[row]) * np.diff(offsets)[row] // parts[row]
    return np.append(offsets[row] + within, offsets[-1])


def ranges(starts: Int64Array, sizes: Int64Array) -> Int64Array:
    """The numbers from each start on, as many as its size, in one array."""
    ends = offsets_of(sizes)
    numbers: Int64Array = np.repeat(starts - ends[:-1], sizes) + np.arange(ends[-1])
    return numbers


def row_sums(values: Array, offsets: Int64Array) -> Float64Array:
    return np.bincount(owners_of(offsets), values, len(offsets) - 1).astype(float)
