"""The two sides of a bitext as token ids, for the aligner and the translator."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import (
    BoolArray,
    Int32Array,
    Int64Array,
    joined_ranges,
    lists_from,
    offsets_of,
)
from gramline.kernels import kernel
from gramline.models.text.patterns import has
from gramline.models.text.tokens import Tokens, split
from gramline.models.text.vocabulary import Vocabulary

SIDES = ("source", "target")
LETTER_OR_DIGIT = r"[\pL\pN]"  # A token that has none is punctuation.
_SENTENCE_END = r"^\x1f?[.!?…。！？]\x1f?$"  # The translator marks a token's sides with \x1f.


class Text(NamedTuple):
    """Row r has the tokens ids[offsets[r]:offsets[r + 1]], which are indices into `words`."""

    words: pa.Array
    ids: Int32Array
    offsets: Int64Array

    def take(self, rows: Int64Array) -> "Text":
        lengths = np.diff(self.offsets)[rows]
        return Text(
            self.words, self.ids[joined_ranges(self.offsets[rows], lengths)], offsets_of(lengths)
        )

    def without_unused_words(self) -> "Text":
        encoded = pc.dictionary_encode(pa.array(self.ids))
        return Text(self.words.take(encoded.dictionary), np.array(encoded.indices), self.offsets)

    def characters(self) -> Int64Array:
        """How many characters each row's tokens have."""
        return np.diff(offsets_of(np.asarray(pc.utf8_length(self.words))[self.ids])[self.offsets])

    def joined_by_spaces(self) -> pa.Array:
        return pc.binary_join(lists_from(self.words.take(self.ids), self.offsets), " ")


class Sentences(NamedTuple):
    """A Text with its fields. A field is what whitespace separates, and may hold several tokens."""

    words: pa.Array
    ids: Int32Array
    offsets: Int64Array
    field_offsets: Int64Array  # Row r has the fields from field_offsets[r] up to the next offset.
    fields: Int32Array  # For each token, the position of its field in the row.
    attached: BoolArray  # For each token, whether it is punctuation in a field that has a word.

    @classmethod
    def read(cls, texts: pa.Array, tokenizer: Callable[[pa.Array], Tokens]) -> "Sentences":
        """Tokenises each distinct field once, and copies its tokens to wherever it occurs."""
        fields, distinct_fields = split(texts, "whitespace"), Vocabulary()
        field_ids = distinct_fields.add(fields)
        tokens = tokenizer(distinct_fields.words)
        encoded, starts = pc.dictionary_encode(tokens.strings()), tokens.row_offsets
        ids, sizes = np.array(encoded.indices), np.diff(starts)
        not_alone = np.flatnonzero(np.repeat(sizes > 1, sizes))
        is_word = np.zeros(len(ids), np.bool_)
        is_word[not_alone] = has(encoded.dictionary.take(ids[not_alone]), LETTER_OR_DIGIT)
        field_has_word = np.diff(offsets_of(is_word)[starts]) > 0
        count = sizes.take(field_ids).sum()
        sentences = cls(
            words=encoded.dictionary,
            ids=np.empty(count, np.int32),
            offsets=np.zeros(len(texts) + 1, np.int64),
            field_offsets=fields.row_offsets,
            fields=np.empty(count, np.int32),
            attached=np.empty(count, np.bool_),
        )
        attached = np.repeat(field_has_word, sizes) & ~is_word
        _copy_tokens(field_ids, starts, ids, attached, sentences[1:])
        return sentences

    @property
    def lengths(self) -> Int64Array:
        return np.diff(self.offsets)

    @property
    def text(self) -> Text:
        return Text(self.words, self.ids, self.offsets)

    def token_lists(self) -> pa.Array:
        return lists_from(self.words.take(self.ids), self.offsets)


def read_nonempty_pairs(
    batch: pa.RecordBatch, read: Callable[[pa.Array, str], Sentences]
) -> list[Sentences]:
    """Both sides of the pairs that have tokens on both. `read` takes a column and its side."""
    sides = [read(batch.column(side), side) for side in SIDES]
    usable = (sides[0].lengths > 0) & (sides[1].lengths > 0)
    return sides if usable.all() else read_nonempty_pairs(batch.filter(usable), read)


def ends_sentence(words: pa.Array) -> BoolArray:
    return has(words, _SENTENCE_END)


@kernel
def _copy_tokens(
    field_ids: Int32Array,
    starts: Int64Array,
    field_tokens: Int32Array,
    field_attached: BoolArray,
    sentences: tuple[Int32Array, Int64Array, Int64Array, Int32Array, BoolArray],
) -> None:
    ids, offsets, field_offsets, fields, attached = sentences
    size = np.uint64(0)
    for row in range(offsets.size - 1):
        for position, field in enumerate(field_ids[field_offsets[row] : field_offsets[row + 1]]):
            for token in range(np.uint64(starts[field]), np.uint64(starts[field + 1])):
                ids[size], attached[size] = field_tokens[token], field_attached[token]
                fields[size] = position
                size += np.uint64(1)
        offsets[row + 1] = size
