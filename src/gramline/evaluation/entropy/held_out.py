"""Bits for each character of text that an n-gram model with a cache has not seen."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import UInt64Array, lists_from, offsets_of
from gramline.core.threads import parallel_map
from gramline.evaluation.entropy.cached import CachedText
from gramline.models.common.row_cache import previous_alike
from gramline.models.common.row_hashes import row_hashes
from gramline.models.contract import State
from gramline.models.counting.corpus import TextRun
from gramline.models.ngram.model import Ngram, NgramParams
from gramline.models.text.sentences import (
    BOS,
    ESCAPED,
    FIRST_WORD,
    MARKS,
    UNK,
    Sentences,
    frame,
    sorted_words,
)
from gramline.models.text.tokenizer import Tokenizer, composed
from gramline.models.text.tokens import Tokens, split
from gramline.models.text.vocabulary import Vocabulary

LEAST_LINES = 20
_SMALLEST_SIZE = 1 << 12  # Characters of training text, at the first point of the curve.
_LONGEST_LINE = 1 << 14  # In bytes. Some corpora are one endless line, which has to be broken up.
_PASSAGE_BYTES = 1 << 12
_LEAST_PASSAGES = 256  # A small sample has shorter passages, so that it stays even.


class Point(NamedTuple):
    bits_per_character: float
    order: int
    size: int  # Characters of training text.


def sample_passages(texts: Iterable[pa.Array], size: int, seed: int) -> pa.Array:
    """Distinct passages in the order of their hashes, up to `size` bytes.

    A passage is a short row, or some consecutive lines of a long one. Any prefix of the result is
    an even sample.
    """
    kept, hashes = pa.array([], pa.string()), np.zeros(0, np.uint64)
    ceiling = np.iinfo(np.uint64).max
    passage_bytes = min(_PASSAGE_BYTES, size // _LEAST_PASSAGES + 1)

    def hashed(batch: pa.Array) -> tuple[pa.Array, UInt64Array]:
        passages = _passages(batch.drop_null(), passage_bytes)
        return passages, row_hashes([passages], len(passages), seed)

    for passages, passage_hashes in parallel_map(hashed, texts):
        low = passage_hashes <= ceiling
        hashes, first = np.unique(np.concatenate([hashes, passage_hashes[low]]), return_index=True)
        kept = pa.concat_arrays([kept, passages.filter(low)])
        ends = np.cumsum(pc.binary_length(kept).to_numpy()[first] + 1)
        fitting = int(np.searchsorted(ends, size, "right"))
        if fitting < len(first):
            hashes, ceiling = hashes[:fitting], int(hashes[fitting]) - 1
        kept = kept.take(first[:fitting])
    return kept


def _passages(rows: pa.Array, size: int) -> pa.Array:
    """The rows, with long ones cut between lines about every `size` bytes."""
    lengths = pc.binary_length(rows).to_numpy()
    is_long = lengths > size
    if not is_long.any():
        return rows
    long_rows = rows.filter(is_long)
    if lengths.max() > _LONGEST_LINE:
        long_rows = pc.replace_substring_regex(long_rows, r"([^\n]{1000}\S*) ", "\\1\n")
    by_row = pc.split_pattern(long_rows, "\n")
    lines, rows_of_lines = by_row.flatten(), by_row.value_parent_indices().to_numpy()
    starts = offsets_of(pc.binary_length(lines).to_numpy() + 1)[:-1]
    starts -= starts[by_row.offsets.to_numpy()[rows_of_lines]]
    cuts = np.flatnonzero((starts == 0) | (np.diff(starts // size, prepend=0) != 0))
    pieces = pc.binary_join(lists_from(lines, np.append(cuts, len(lines))), "\n")
    return pa.concat_arrays([rows.filter(~is_long), pieces])


def _numbered(tokens: Tokens) -> tuple[Sentences, pa.Array]:
    """The text as ids, and the word of each id."""
    vocabulary = Vocabulary.of(pa.array(MARKS + ESCAPED))
    return frame(tokens, vocabulary.add(tokens), (FIRST_WORD, FIRST_WORD + 1)), vocabulary.words


class HeldOut:
    """Trains models on the last nine tenths of the lines, and tests them on the first tenth.

    A repeated line is kept only once, so no line is both trained on and tested.
    """

    def __init__(self, passages: pa.Array, tokenizer: Tokenizer) -> None:
        by_passage = pc.split_pattern(passages, "\n")
        lines = by_passage.flatten()
        spaced = pc.binary_join(tokenizer(lines).lists(), " ")
        is_new = previous_alike(row_hashes([lines], len(lines))) < 0
        kept = is_new & (pc.binary_length(spaced).to_numpy() > 0)
        # The end of a line is predicted too, so it counts as one character.
        lengths = pc.utf8_length(composed(lines.filter(kept))).to_numpy() + 1
        spaced, test_lines = spaced.filter(kept), len(lengths) // 10
        self.is_usable = len(lengths) >= LEAST_LINES
        self._test = split(spaced[:test_lines], "whitespace")
        self._test_size = int(lengths[:test_lines].sum())
        starts = offsets_of(kept)[by_passage.offsets.to_numpy()]
        test, _ = _numbered(self._test)
        self._cached = CachedText(test, np.unique(starts.clip(max=test_lines)))
        # The training text is turned into ids once, for all the models.
        train, words = _numbered(split(spaced[test_lines:], "whitespace"))
        self._words, renamed = sorted_words(words, np.arange(len(words)))
        self._ids, self._line_ends = renamed[train.ids], train.row_offsets[1:]
        self._ends = np.cumsum(lengths[test_lines:])
        self.size = int(lengths[test_lines:].sum())  # Characters to train on.

    def _model(self, order: int, size: int) -> Ngram:
        """A model of the first lines, which have `size` characters or just over."""
        ids = self._ids[: self._line_ends[np.searchsorted(self._ends, size)]]
        occurrences = np.bincount(ids, minlength=len(self._words))
        is_used = (occurrences > 0) | (np.arange(len(occurrences)) < FIRST_WORD)
        renamed = np.cumsum(is_used, dtype=np.int32) - 1
        counts = TextRun(
            self._words.filter(is_used), occurrences[is_used], order, [(ids.copy(), renamed)]
        )
        return Ngram.from_counts(counts, NgramParams(order=order, tokenizer="whitespace"), State())

    def point(self, order: int, size: int | None = None) -> Point:
        """Unknown words are charged for their spelling, so a small vocabulary gains nothing."""
        model = self._model(order, size or self.size)
        tokens, sentences, log_probs, _ = model.scored(self._test)
        unknown = sentences.ids == UNK
        spans = tokens.spans[sentences.sources[unknown]]
        log_probs[unknown] += model.spelling.of_spans(tokens.data, spans)
        bits = self._cached.bits(log_probs[sentences.ids != BOS], order)
        return Point(bits / self._test_size, order, size or self.size)

    def smaller_sizes(self) -> Iterator[int]:
        """Powers of four, so that corpora can be compared at the same sizes."""
        size = _SMALLEST_SIZE
        while 1.5 * size < self.size:
            yield size
            size *= 4
