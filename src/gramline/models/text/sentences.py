"""Lines as word ids between sentence marks, which is how counting and language models see text."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import Int32Array, Int64Array
from gramline.core.spill import Spill
from gramline.kernels import kernel
from gramline.models.text.tokens import Tokens
from gramline.models.text.vocabulary import Vocabulary

MARKS = ("<unk>", "<s>", "</s>")
UNK, BOS, EOS, FIRST_WORD = range(4)
# Inside a line, <s> and </s> are ordinary words. They go by these names, which ARPA files can hold.
ESCAPED = ("\\<s>", "\\</s>")


class Sentences(NamedTuple):
    ids: Int32Array
    lines: Int64Array  # Line l is ids[lines[l]:lines[l + 1]]: BOS, its words, and EOS.
    rows: Int64Array  # Row r has the lines from rows[r] up to rows[r + 1].
    sources: Int32Array  # For each id, the number of its token, or -1 for a sentence mark.

    @property
    def row_offsets(self) -> Int64Array:
        """Row r has the ids from row_offsets[r] up to row_offsets[r + 1]."""
        return self.lines[self.rows]


def frame(tokens: Tokens, ids: Int32Array, escaped: tuple[int, int]) -> Sentences:
    """Puts sentence marks around each line that lacks them. `escaped` has the ids of ESCAPED."""
    capacity = len(ids) + 2 * len(tokens.lines)
    framed, sources = np.empty(capacity, np.int32), np.empty(capacity, np.int32)
    lines, rows = np.empty(len(tokens.lines), np.int64), np.empty(len(tokens.rows), np.int64)
    line, size = frame_ids(ids, tokens.lines, tokens.rows, *escaped, framed, lines, rows, sources)
    return Sentences(framed[:size], lines[: line + 1], rows, sources[:size])


@kernel
def frame_ids(
    words: Int32Array,
    word_lines: Int64Array,
    word_rows: Int64Array,
    escaped_start: int,
    escaped_end: int,
    ids: Int32Array,
    lines: Int64Array,
    rows: Int64Array,
    sources: Int32Array,
) -> tuple[int, int]:
    at = line = lines[0] = rows[0] = 0
    for row in range(rows.size - 1):
        for source_line in range(word_rows[row], word_rows[row + 1]):
            # A line's own <s> and </s> are skipped, and written again below.
            start = word_lines[source_line] + (words[word_lines[source_line]] == BOS)
            stop = word_lines[source_line + 1] - (words[word_lines[source_line + 1] - 1] == EOS)
            if start < stop:
                given, framed, places = words[start:stop], ids[at + 1 :], sources[at + 1 :]
                for i in range(given.size):
                    word = max(given[i], UNK)  # A word that is not in the vocabulary has -1.
                    word = escaped_start if word == BOS else escaped_end if word == EOS else word
                    framed[i], places[i] = word, start + i
                ids[at], framed[given.size] = BOS, EOS
                sources[at] = places[given.size] = -1
                at += given.size + 2
                line += 1
                lines[line] = at
        rows[row + 1] = line
    return line, at


def sorted_words(words: pa.Array, used: Int64Array) -> tuple[pa.Array, Int32Array]:
    """MARKS and then the `used` words in byte order, and the new id of each of `words`."""
    used = used[used >= FIRST_WORD]
    order = np.concatenate([np.arange(FIRST_WORD), used[pc.sort_indices(words.take(used))]])
    renamed = np.zeros(len(words), np.int32)
    renamed[order] = np.arange(len(order))
    return words.take(order), renamed


def united(vocabularies: list[pa.Array]) -> tuple[pa.Array, list[Int32Array]]:
    """The union of sorted vocabularies, and where each one's words are in it."""
    if len(vocabularies) == 1:
        return vocabularies[0], [np.arange(len(vocabularies[0]), dtype=np.int32)]
    every = Vocabulary.of(pa.array(MARKS))
    spill = Spill(share=0.2)
    ids = [spill.keep(every.add(Tokens.whole(words))) for words in vocabularies]
    distinct = every.words
    del every  # Its hash table is the largest array here.
    words, renamed = sorted_words(distinct, np.arange(len(distinct)))
    for word_ids in ids:
        word_ids[:] = renamed[word_ids]
    return words, ids
