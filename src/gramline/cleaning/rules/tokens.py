"""The one pass over the text that all rule sets share: tokens, and counts for each line.

The published thresholds were set on spaCy's English tokens, so these follow its conventions:
punctuation splits off words, "n't" and "'s" are tokens, and URLs and numbers stay whole.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gramline.cleaning.characters import (
    CURRENCY,
    DASH,
    DIGIT,
    EDGE,
    ICON,
    LAST_POINT,
    LEADING,
    LETTER,
    PUNCTUATION,
    SPACE,
    TERMINAL,
    UNPUNCTUATED,
    UNSPACED,
    UPPER,
    WIDE,
    character_flags,
)
from gramline.core.arrays import (
    BoolArray,
    ByteArray,
    Int32Array,
    Int64Array,
    UInt32Array,
    UInt64Array,
    string_bytes,
)
from gramline.kernels import inline, kernel
from gramline.models.text.characters import decode

# These kernels make no arrays, so they can do without counting references to them.
_kernel = partial(kernel, _nrt=False)

MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
# Scripts with no spaces are cut into words of about this many characters.
_SYLLABLES_A_WORD, _LETTERS_A_WORD = 2, 5
_DOT, _APOSTROPHE, _CURLY_APOSTROPHE, _ELLIPSIS = map(ord, ".'’…")


def _packed(words: str) -> Int64Array:
    return np.array([int.from_bytes(word.encode(), "big") for word in words.split()])


_CLITICS = _packed("'s 'm 'd 're 've 'll n't")
_ABBREVIATIONS = _packed(
    "Mr Mrs Ms Dr Prof St Jr Mt Gov Sen Rep Rev Gen Inc Ltd Co Corp Bros vs e.g i.e a.m p.m "
    "Jan Feb Mar Apr Jun Jul Aug Sep Sept Oct Nov Dec"
)
_UNITS = _packed("% km m cm mm nm ha in ft kg g mg t lb oz mph kb KB mb MB gb GB TB K M G am pm")
_LONGEST_PACKED = 4


class LineCounts(NamedTuple):
    """One number for each line. In a length, a character that is a whole syllable counts twice."""

    length: Int32Array
    trimmed_length: Int32Array
    tokens: Int32Array
    letter_tokens: Int32Array  # Those with a letter.
    words: Int32Array  # The tokens that are not all punctuation.
    word_length: Int32Array  # Summed over the words.
    chunks: Int32Array  # What stands between spaces, or words in a script with none.
    longest_chunk: Int32Array
    sentences: Int32Array
    hash_signs: Int32Array
    ellipses: Int32Array
    unpunctuated: Int32Array  # Letters of a script that does not mark the ends of sentences.
    first: Int32Array  # The first and last characters other than spaces.
    last: Int32Array
    trails_off: Int32Array  # 1 if it ends in an ellipsis.


class Tokens(NamedTuple):
    hashes: UInt64Array
    lengths: Int32Array


class _Chunk(NamedTuple):
    """The characters between two spaces, and which of them start a token."""

    points: Int32Array
    flags: UInt32Array
    starts: BoolArray


def tokenize(lines: pa.Array) -> tuple[Tokens, LineCounts]:
    data, offsets = string_bytes(lines)
    tokens = Tokens(np.empty(len(data), np.uint64), np.empty(len(data), np.int32))
    counts = LineCounts(*np.zeros((len(LineCounts._fields), len(lines)), np.int32))
    size = int(np.diff(offsets).max(initial=0)) + 1
    chunk = _Chunk(np.zeros(size, np.int32), np.zeros(size, np.uint32), np.zeros(size, np.bool_))
    _tokenize(data, offsets, character_flags(), chunk, tokens, counts)
    total = counts.tokens.sum()
    return Tokens(tokens.hashes[:total], tokens.lengths[:total]), counts


@_kernel
def _tokenize(
    data: ByteArray,
    offsets: Int64Array,
    table: UInt32Array,
    chunk: _Chunk,
    tokens: Tokens,
    counts: LineCounts,
) -> None:
    points, flags, starts = chunk
    hashes, lengths = tokens
    total = 0
    for line in range(len(offsets) - 1):
        at, stop, first_token = offsets[line], offsets[line + 1], total
        length = leading = trimmed = plain_words = plain_length = longest = 0
        sentences, sentence_over = 0, True
        while at < stop:
            # Most chunks are one plain word, whose hash is ready when its end is found.
            size, in_all, in_any, word_hash = 0, LETTER, 0, np.uint64(0)
            spaces = 0
            while at < stop:
                point: Any = np.int64(data[np.uint64(at)])
                width = 1
                if point >= 0x80:
                    point, width = decode(data, at)
                at += width
                flag: Any = np.int64(table[np.uint64(min(point, LAST_POINT))])
                if flag & SPACE:
                    spaces = 1
                    break
                points[np.uint64(size)], flags[np.uint64(size)] = point, flag
                word_hash = (word_hash + np.uint64(point)) * MULTIPLIER
                in_all, in_any, size = in_all & flag, in_any | flag, size + 1
            if size == 0:
                length += spaces
                continue
            if total == first_token:
                counts.first[line], leading = points[0], length
            dots = size >= 3 and points[size - 1] == points[size - 2] == points[size - 3] == _DOT
            counts.last[line] = points[size - 1]
            counts.trails_off[line] = dots or points[size - 1] == _ELLIPSIS

            if in_all and not in_any & (UNSPACED | WIDE):
                hashes[total], lengths[total] = word_hash, size
                total, length, longest = total + 1, length + size, max(longest, size)
                plain_words, plain_length = plain_words + 1, plain_length + size
                sentences, sentence_over = sentences + sentence_over, False
            else:
                _mark_starts(chunk, size, in_any)
                start = chunk_length = 0
                while start < size:
                    end, token_hash, token_length, in_all, in_any = start, np.uint64(0), 0, -1, 0
                    while end == start or (end < size and not starts[end]):
                        token_hash = (token_hash + np.uint64(points[end])) * MULTIPLIER
                        token_length += 2 if flags[end] & WIDE else 1
                        in_all, in_any = in_all & flags[end], in_any | flags[end]
                        counts.hash_signs[line] += points[end] == ord("#")
                        counts.ellipses[line] += points[end] == _ELLIPSIS
                        end += 1
                    hashes[total], lengths[total] = token_hash, token_length
                    total, length = total + 1, length + token_length
                    counts.letter_tokens[line] += in_any & LETTER != 0
                    if in_any & UNSPACED and start > 0:
                        counts.chunks[line] += 1
                        chunk_length = 0
                    chunk_length += token_length
                    longest = max(longest, chunk_length)
                    if in_any & UNPUNCTUATED:
                        counts.unpunctuated[line] += token_length
                    if not in_all & PUNCTUATION:
                        counts.words[line] += 1
                        counts.word_length[line] += token_length
                        sentences, sentence_over = sentences + sentence_over, False
                    elif end - start == 1 and in_all & TERMINAL:
                        sentence_over = True
                    elif points[start] == points[end - 1] == _DOT:
                        counts.ellipses[line] += (end - start) // 3
                    start = end
                counts.chunks[line] += 1
            trimmed = length - leading
            length += spaces

        counts.length[line], counts.trimmed_length[line] = length, trimmed
        counts.tokens[line], counts.longest_chunk[line] = total - first_token, longest
        counts.sentences[line] = max(sentences, min(total - first_token, 1))
        counts.letter_tokens[line] += plain_words
        counts.words[line] += plain_words
        counts.chunks[line] += plain_words
        counts.word_length[line] += plain_length


@_kernel
def _mark_starts(chunk: _Chunk, size: int, in_any: int) -> None:
    """Peels tokens off both ends of a chunk, and then splits what is left."""
    points, flags, starts = chunk
    for i in range(size + 1):
        starts[i] = False
    left, right = 0, size
    while left < right - 1:
        dots = 0
        while left + dots < right and points[left + dots] == _DOT:
            dots += 1
        signed_number = points[left] == ord("+") and flags[left + 1] & DIGIT != 0
        if dots < 2 and (not flags[left] & (EDGE | LEADING) or signed_number):
            break
        left += max(dots, 1)
        starts[left] = True
    while left < right - 1:
        suffix = _suffix_length(points, flags, left, right)
        if suffix == 0:
            break
        right -= suffix
        starts[right] = True
    if not in_any & UNSPACED and _is_address(points, flags, left, right):
        return
    for i in range(left + 1, right):
        if (flags[i - 1] | flags[i]) & UNSPACED:
            starts[i] |= _starts_unspaced_word(points, flags, i)
        if i < right - 1 and _is_infix(points, flags, i):
            starts[i] |= points[i - 1] != points[i] or flags[i] & ICON != 0
            starts[i + 1] = points[i + 1] != points[i]


@_kernel
def _is_among(points: Int32Array, start: int, stop: int, words: Int64Array) -> bool:
    if stop - start > _LONGEST_PACKED:
        return False
    packed = 0
    for i in range(start, stop):
        packed = packed << 8 | (_APOSTROPHE if points[i] == _CURLY_APOSTROPHE else points[i])
    found = False
    for i in range(len(words)):
        found |= words[i] == packed
    return found


@inline
def _suffix_length(points: Int32Array, flags: UInt32Array, left: Any, right: Any) -> Any:
    last, before = right - 1, right - 2
    if flags[last] & EDGE:
        return 1
    if points[last] == _DOT:
        dots = 1
        while right - dots > left and points[last - dots] == _DOT:
            dots += 1
        if dots > 1:
            return dots
        # An initial keeps its dot, as do "U.S." and "Mr.".
        if flags[before] & UPPER:
            return 1 if before > left and flags[before - 1] & UPPER else 0
        is_initial = before == left and flags[before] & LETTER != 0
        return 0 if is_initial or _is_among(points, left, last, _ABBREVIATIONS) else 1
    if flags[before] & DIGIT and (flags[last] & CURRENCY or points[last] == ord("+")):
        return 1
    for length in range(1, min(4, right - left)):
        start = right - length
        if flags[start - 1] & DIGIT and _is_among(points, start, right, _UNITS):
            return length
        has_apostrophe = not flags[start] & flags[before] & LETTER
        if length > 1 and has_apostrophe and _is_among(points, start, right, _CLITICS):
            return length
    return 0


@inline
def _is_address(points: Int32Array, flags: UInt32Array, left: Any, right: Any) -> Any:
    """Whether it has a dot and then two small letters, as a URL or an e-mail address does."""
    found = False
    for i in range(left + 1, right - 2):
        if points[i] == _DOT and flags[i + 1] == flags[i + 2] == LETTER:
            found |= flags[i - 1] & (LETTER | DIGIT) != 0
    return found


@inline
def _is_infix(points: Int32Array, flags: UInt32Array, i: Any) -> Any:
    """Whether the character splits the two beside it. A run of dots or dashes is one token."""
    point, before, after = points[i], flags[i - 1], flags[i + 1]
    if flags[i] & (LETTER | DIGIT):
        return False
    if flags[i] & ICON or point == _ELLIPSIS or (point > 0x2FFF and flags[i] & EDGE):
        return True
    if point == _DOT:
        doubled = points[i - 1] == _DOT or points[i + 1] == _DOT
        return doubled or (before == LETTER and after & UPPER != 0)
    if before & after & DIGIT:
        return point == ord("-") or point == ord("+") or point == ord("*") or point == ord("^")
    if point == ord(","):
        return before & after & LETTER != 0
    if flags[i] & DASH:
        return before & (LETTER | DIGIT | DASH) != 0 and after & (LETTER | DASH) != 0
    separates = point == ord("/") or point == ord(":") or ord("<") <= point <= ord(">")
    return separates and before & (LETTER | DIGIT) != 0 and after & LETTER != 0


@inline
def _starts_unspaced_word(points: Int32Array, flags: UInt32Array, i: Any) -> Any:
    """The cuts depend only on the characters at them, so repeated text is cut the same way."""
    if not flags[i - 1] & flags[i] & UNSPACED:
        return True
    scrambled = (np.uint64(points[i - 1]) * MULTIPLIER + np.uint64(points[i])) * MULTIPLIER
    spacing = _SYLLABLES_A_WORD if flags[i] & WIDE else _LETTERS_A_WORD
    return np.int64(scrambled >> np.uint64(40)) % spacing == 0
