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
from gramline.kernels import kernel
from gramline.models.text.patterns import has
from gramline.models.text.tokens import Tokens, split
from gramline.models.text.vocabulary import Vocabulary

SIDES = ("source", "target")
LONGEST = 1100  # A pair with more tokens on a side is cut into equal parts along its diagonal.
WORDY = r"[\pL\pN]"
BLOCK_CELLS = 1 << 20
_CELLS_PER_WORD = 4


class Text(NamedTuple):
    """Row r has the tokens ids[offsets[r]:offsets[r + 1]]."""

    words: pa.Array
    ids: Int32Array
    offsets: Int64Array

    def rows(self, chosen: Int64Array) -> "Text":
        lengths = np.diff(self.offsets)[chosen]
        return Text(
            self.words, self.ids[ranges(self.offsets[chosen], lengths)], offsets_of(lengths)
        )

    def compact(self) -> "Text":
        """These rows, with only the words that they use."""
        encoded = pc.dictionary_encode(pa.array(self.ids))
        ids = np.array(encoded.indices)
        return Text(self.words.take(encoded.dictionary), ids, self.offsets)

    def spaced(self) -> pa.Array:
        return pc.binary_join(lists_from(self.words.take(self.ids), self.offsets), " ")


class Sentences(NamedTuple):
    """One side of a batch. A field is what whitespace separates; it may hold several tokens."""

    words: pa.Array  # The distinct tokens.
    ids: Int32Array  # For each token, its place in `words`.
    offsets: Int64Array  # Row r has the tokens from offsets[r] up to offsets[r + 1].
    field_offsets: Int64Array  # The same for fields.
    fields: Int32Array  # For each token, the position of its field in the row.
    attached: BoolArray  # Whether it is punctuation in a field that has a word.

    @classmethod
    def read(cls, texts: pa.Array, tokenizer: Callable[[pa.Array], Tokens]) -> "Sentences":
        """Tokenises each distinct field once, which also tells each token's field."""
        fields, distinct = split(texts, "whitespace"), Vocabulary()
        field_ids = distinct.add(fields)
        tokens = tokenizer(distinct.words)
        encoded, starts = pc.dictionary_encode(tokens.strings()), tokens.row_offsets
        ids, sizes = np.array(encoded.indices), np.diff(starts)
        shared = np.flatnonzero(np.repeat(sizes > 1, sizes))
        wordy = np.zeros(len(ids), np.bool_)
        wordy[shared] = has(encoded.dictionary.take(ids[shared]), WORDY)
        attached = np.repeat(np.diff(offsets_of(wordy)[starts]) > 0, sizes) & ~wordy
        count = sizes.take(field_ids).sum()
        found = cls(
            encoded.dictionary,
            np.empty(count, np.int32),
            np.zeros(len(texts) + 1, np.int64),
            fields.row_offsets,
            np.empty(count, np.int32),
            np.empty(count, np.bool_),
        )
        _expand(field_ids, starts, ids, attached, found[1:])
        return found

    @property
    def lengths(self) -> Int64Array:
        return np.diff(self.offsets)

    def lists(self) -> pa.Array:
        """A list of tokens for each row."""
        return lists_from(self.words.take(self.ids), self.offsets)


def filled_pairs(
    batch: pa.RecordBatch, read: Callable[[pa.Array, str], Sentences]
) -> list[Sentences]:
    """Both sides of the pairs that have tokens on both. `read` takes a column and its side."""
    sides = [read(batch.column(side), side) for side in SIDES]
    usable = (sides[0].lengths > 0) & (sides[1].lengths > 0)
    return sides if usable.all() else filled_pairs(batch.filter(usable), read)


@kernel
def _expand(
    field_ids: Int32Array,
    starts: Int64Array,
    field_tokens: Int32Array,
    field_attached: BoolArray,
    sentences: tuple[Int32Array, Int64Array, Int64Array, Int32Array, BoolArray],
) -> None:
    ids, offsets, field_offsets, fields, attached = sentences
    at = np.uint64(0)
    for row in range(offsets.size - 1):
        for position, field in enumerate(field_ids[field_offsets[row] : field_offsets[row + 1]]):
            for token in range(np.uint64(starts[field]), np.uint64(starts[field + 1])):
                ids[at], attached[at] = field_tokens[token], field_attached[token]
                fields[at] = position
                at += np.uint64(1)
        offsets[row + 1] = at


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


def blocks(ids: list[Int32Array], offsets: list[Int64Array], words: int = 0) -> Iterator[Block]:
    """Blocks that hold every token of the two sides once, in order.

    Each costs a pass over the model's `words`, so blocks grow with those.
    """
    (source, target), parts = ids, parts_of(*offsets)
    rows, columns = (_cut(own, parts) for own in offsets)
    heights, widths = np.diff(rows), np.diff(columns)
    cells = offsets_of(heights * widths)
    count = -(-cells[-1] // max(BLOCK_CELLS, _CELLS_PER_WORD * words))
    count += count % 2 * (count > 1)  # So that a few blocks keep two threads equally busy.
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
            *(own[start : stop + 1] - own[start] for own in (rows, columns, cells)),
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
