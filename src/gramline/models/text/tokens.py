"""Tokens as spans of UTF-8 bytes, and the kernels that find them."""

from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from gramline.core.arrays import (
    BoolArray,
    ByteArray,
    Int32Array,
    Int64Array,
    lists_from,
    offsets_of,
    string_bytes,
    strings_from,
)
from gramline.kernels import inline, kernel
from gramline.kernels.intrinsics import bytes_between, count_ones
from gramline.models.text.characters import (
    ALONE,
    CLASS_BITS,
    DIGIT,
    LETTER,
    MARK,
    SPACE,
    character_table,
    decode,
)

NEWLINE, _LESS_THAN, _COMMA, _POINT, _APOSTROPHE, _CURLY_APOSTROPHE = map(ord, "\n<,.'’")
_PACKED_BOS, _PACKED_EOS, _PACKED_UNK = map(int.from_bytes, (b"<s>", b"</s>", b"<unk>"))
# Bit b is set if the byte b separates tokens: NUL, tab to carriage return, and space. ARPA readers
# split on these, so no token may hold one.
SEPARATORS = np.uint64(1 | 0b11111 << 9 | 1 << 32)


class Tokens(NamedTuple):
    """The tokens of a batch of rows. Lines with no token are left out."""

    data: ByteArray  # The normalised text.
    spans: Int32Array  # Token t is data[spans[t, 0]:spans[t, 1]].
    lines: Int64Array  # Line l has the tokens from lines[l] up to lines[l + 1].
    rows: Int64Array  # Row r has the lines from rows[r] up to rows[r + 1].

    @classmethod
    def whole(cls, words: pa.Array) -> "Tokens":
        """Each string as one token, whatever it holds."""
        data, offsets = string_bytes(words)
        each = np.arange(len(words) + 1)
        return cls(data, np.stack([offsets[:-1], offsets[1:]], 1).astype(np.int32), each, each)

    @property
    def row_offsets(self) -> Int64Array:
        """Row r has the tokens from row_offsets[r] up to row_offsets[r + 1]."""
        return self.lines[self.rows]

    def of_rows(self, chosen: BoolArray) -> "Tokens":
        """The tokens of the chosen rows alone."""
        line_counts, lengths = np.diff(self.rows), np.diff(self.lines)
        lines = np.repeat(chosen, line_counts)
        spans = self.spans.compress(np.repeat(lines, lengths), axis=0)
        return Tokens(self.data, spans, offsets_of(lengths[lines]), offsets_of(line_counts[chosen]))

    def strings(self) -> pa.Array:
        """Every token, in one flat Arrow array."""
        offsets = offsets_of(self.spans[:, 1] - self.spans[:, 0])
        gathered = np.empty(offsets[-1], np.uint8)
        _gather(self.data, self.spans, gathered)
        return strings_from(gathered, offsets)

    def lists(self) -> pa.Array:
        """A list of strings for each row."""
        return lists_from(self.strings(), self.row_offsets)


class Tokenize(Protocol):
    """What counting needs of a `Tokenizer`."""

    def __call__(self, texts: pa.Array) -> Tokens: ...


def split(texts: pa.Array, rule: str) -> Tokens:
    """Splits at ASCII `whitespace`, into Unicode-aware `word`s, or into each `char`."""
    data, offsets = string_bytes(texts)
    # The kernels write each token's start and stop, one after the other, into `edges`.
    # Pages that are never written are never allocated, so sizing for the worst case is free.
    edges = np.empty(2 * len(data) + 2, np.int32)
    lines = np.empty(len(data) // 2 + len(texts) + 2, np.int64)
    rows = np.empty(len(texts) + 1, np.int64)
    if rule == "whitespace":
        split_whitespace(data, offsets, edges, lines, rows)
    elif rule == "word":
        split_words(data, offsets, character_table(data), edges, lines, rows)
    else:
        _split_characters(data, offsets, edges, lines, rows)
    lines = lines[: rows[-1] + 1].copy()
    return Tokens(data, edges[: 2 * lines[-1]].reshape(-1, 2), lines, rows)


@inline
def _end_line(lines: Int64Array, line: int, edge: Any) -> int:
    """Closes the line if it has tokens, and gives the number of the next."""
    lines[line + 1] = edge >> 1
    return line + 1 if lines[line + 1] > lines[line] else line


@kernel
def split_whitespace(
    data: ByteArray, offsets: Int64Array, edges: Int32Array, lines: Int64Array, rows: Int64Array
) -> None:
    """Takes 64 bytes at a time as bits, and finds the edges of tokens where the bits change.

    `x & (x - 1)` clears the lowest set bit of x, and `x ^ (x - 1)` has all bits up to that one.
    """
    one, spare = np.uint64(1), np.zeros(64, np.uint8)
    edge, line = np.uint64(0), 0
    lines[0] = rows[0] = 0
    for row in range(rows.size - 1):
        # `inside` is 1 if the 64 bytes before ended inside a token.
        stop, inside = offsets[row + 1], np.uint64(0)
        for start in range(offsets[row], stop + 1, 64):
            if start + 64 <= data.size:
                letters, breaks = _letters_and_breaks(data, start)
            else:  # Reading 64 bytes would pass the end, so the last ones are copied.
                for i in range(data.size - start):
                    spare[i] = data[start + i]
                letters, breaks = _letters_and_breaks(spare, 0)
            if stop - start < 64:
                in_row = (one << np.uint64(stop - start)) - one
                letters, breaks = letters & in_row, breaks & in_row
            changes, inside = letters ^ (letters << one | inside), letters >> np.uint64(63)
            while breaks:  # A line ends after the edges up to its break.
                before = count_ones(changes & (breaks ^ (breaks - one)))
                line = _end_line(lines, line, np.int64(edge + before))
                breaks &= breaks - one
            while changes:  # The count is of the zeros below the lowest set bit.
                edges[edge] = np.uint64(start) + count_ones(~changes & (changes - one))
                edge, changes = edge + one, changes & (changes - one)
        rows[row + 1] = line = _end_line(lines, line, np.int64(edge))


@inline
def _letters_and_breaks(data: ByteArray, start: Any) -> tuple[Any, Any]:
    """Of 64 bytes, the bits of those that are not SEPARATORS, and of the line breaks."""
    controls = bytes_between(data, start, 0, 0) | bytes_between(data, start, 9, 13)
    spaces = bytes_between(data, start, 32, 32)
    return ~(controls | spaces), bytes_between(data, start, NEWLINE, NEWLINE)


@inline
def _sentence_mark_width(text: ByteArray, at: int) -> int:
    """The width of `<s>`, `</s>` or `<unk>` at a `<`, or else 1."""
    packed = 0
    for width in range(1, min(5, text.size - at) + 1):
        packed = packed << 8 | int(np.int64(text[at + width - 1]))
        if packed in (_PACKED_BOS, _PACKED_EOS, _PACKED_UNK):
            return width
    return 1


@kernel
def split_words(
    data: ByteArray,
    offsets: Int64Array,
    table: ByteArray,
    edges: Int32Array,
    lines: Int64Array,
    rows: Int64Array,
) -> None:
    """Stretches of letters and digits are words, and any other character is a token by itself.

    An apostrophe between letters, and a point or comma between digits, stay inside the word.
    """
    edge, line = np.uint64(0), 0
    lines[0] = rows[0] = 0
    for row in range(rows.size - 1):
        start = offsets[row]
        text = data[start : offsets[row + 1]]
        previous, i = SPACE, 0
        while i < text.size:
            point, width = decode(text, np.uint64(i))
            current = table[np.uint64(point)] & CLASS_BITS
            if current >= MARK:  # MARK or ALONE. Letters, digits and spaces need no more thought.
                if current == MARK:
                    if previous != SPACE:
                        i += width
                        continue
                    current = ALONE
                elif point == _LESS_THAN:
                    width = _sentence_mark_width(text, i)
                elif (
                    i + width < text.size
                    and (
                        (previous == LETTER and point in (_APOSTROPHE, _CURLY_APOSTROPHE))
                        or (previous == DIGIT and point in (_COMMA, _POINT))
                    )
                    and table[decode(text, i + width)[0]] & CLASS_BITS == previous
                ):
                    current = previous
            apart = (
                (current == SPACE) | (current == ALONE) | (previous == SPACE) | (previous == ALONE)
            )
            # Both edges are always written, and kept only if they count. That saves two branches.
            edges[edge] = start + i
            edge += np.uint64(apart & (previous != SPACE))
            edges[edge] = start + i
            edge += np.uint64(apart & (current != SPACE))
            if point == NEWLINE:
                line = _end_line(lines, line, np.int64(edge))
            previous = current
            i += width
        edges[edge] = offsets[row + 1]
        edge += np.uint64(previous != SPACE)
        rows[row + 1] = line = _end_line(lines, line, np.int64(edge))


@kernel
def _split_characters(
    data: ByteArray, offsets: Int64Array, edges: Int32Array, lines: Int64Array, rows: Int64Array
) -> None:
    edge, line = 0, 0
    lines[0] = rows[0] = 0
    for row in range(rows.size - 1):
        at = offsets[row]
        while at < offsets[row + 1]:
            point, width = decode(data, at)
            if point == NEWLINE:
                line = _end_line(lines, line, edge)
            elif not (SEPARATORS >> np.uint64(min(point, 63))) & np.uint64(1):
                edges[edge] = at
                edges[edge + 1] = at + width
                edge += 2
            at += width
        rows[row + 1] = line = _end_line(lines, line, edge)


@kernel
def _gather(data: ByteArray, spans: Int32Array, gathered: ByteArray) -> None:
    at = 0
    for token in range(len(spans)):
        for i in range(spans[token, 0], spans[token, 1]):
            gathered[at] = data[i]
            at += 1
