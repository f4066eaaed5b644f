"""Counting text: ids are held until memory is full, and sorted one range of words at a time."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gramline.core.arrays import Int32Array, Int64Array, offsets_of
from gramline.core.batches import Spool, row_ranges
from gramline.core.limits import limits
from gramline.core.memory import check_fits, spare_memory
from gramline.core.spill import Spill, check_disk
from gramline.core.threads import parallel_map
from gramline.kernels import inline, kernel
from gramline.kernels.intrinsics import prefetch
from gramline.models.counting.blocks import NgramBlock, tally
from gramline.models.counting.runs import BLOCK_ROWS, CountRun, Task
from gramline.models.text.sentences import EOS, ESCAPED, FIRST_WORD, MARKS, frame, sorted_words
from gramline.models.text.tokens import Tokenize, Tokens
from gramline.models.text.vocabulary import FEWER_WORDS, Vocabulary

BYTES_PER_WORD = 160  # A vocabulary's hash table, strings, counts and copies while it is sorted.
_BYTES_PER_TOKEN = 10  # Its id and its position, with some to spare.
_WORDS_SHARE = 0.05  # Of the spare memory, for the words of all spilled runs.
_SPARE_PER_BATCH_BYTE = 96
_PREFETCH_ROWS = 24
# What routes an n-gram to its block. For each word: the first block of the n-grams that it starts,
# how many blocks they have, and the share of all tokens that sort before it, in fixed point.
_FIRST_BLOCK, _BLOCKS, _SHARE_BEFORE = range(3)
_SHARE_BITS = 16


def count(
    texts: Iterable[pa.Array],
    tokenizer: Tokenize,
    order: int,
    engine: Callable[["TextRun"], CountRun] = lambda run: run,
) -> list[CountRun]:
    """The counts of the n-grams up to `order`. Text that outgrows memory gives several runs.

    They are counted by sorting, unless `engine` has another way.
    """
    runs: list[CountRun] = []
    chunk, spill = _Chunk(order), Spill(_WORDS_SHARE)
    for piece in parallel_map(partial(_encode, tokenizer), _affordable(texts)):
        if chunk.is_full():
            runs.append(_Spilled(engine(chunk.run()), spill))
            chunk = _Chunk(order)
        chunk.add(*piece)
    if chunk.tokens:
        last = engine(chunk.run())
        runs.append(_Spilled(last, spill) if runs else last)
    return runs


def _affordable(texts: Iterable[pa.Array]) -> Iterator[pa.Array]:
    """Under a low limit batches are cut smaller, since every word in one may be new."""
    size = spare_memory() // _SPARE_PER_BATCH_BYTE
    for batch in texts:
        if batch.nbytes <= size:
            yield batch
        else:
            yield from (batch[rows] for rows in row_ranges(pa.record_batch({"text": batch}), size))


def check_vocabulary(size: int) -> None:
    """A model's vocabulary is the one thing that cannot be spilled to disk."""
    check_fits(size * BYTES_PER_WORD, f"{size:,} distinct words", FEWER_WORDS)


def _new_vocabulary() -> Vocabulary:
    return Vocabulary.of(pa.array(MARKS + ESCAPED))


def _encode(tokenizer: Tokenize, texts: pa.Array) -> tuple[Tokens, Int32Array, Int64Array]:
    """A batch's words, ids and word counts. Each batch numbers its words, so threads share none."""
    tokens, vocabulary = tokenizer(texts), _new_vocabulary()
    ids = frame(tokens, vocabulary.add(tokens), (FIRST_WORD, FIRST_WORD + 1)).ids
    occurrences = np.zeros(len(vocabulary), np.int64)
    _count_words(ids, occurrences)
    return Tokens.whole(vocabulary.words), ids, occurrences


@kernel
def _count_words(ids: Int32Array, occurrences: Int64Array) -> None:
    for i in range(ids.size):
        occurrences[np.uint32(ids[i])] += 1


class _Chunk:
    """As much text as can be sorted in memory."""

    def __init__(self, order: int) -> None:
        self.tokens = 0
        self._order = order
        self._vocabulary = _new_vocabulary()
        self._occurrences = np.zeros(0, np.int64)
        # For each batch, its text in its ids, and the chunk's id for each of those.
        self._pieces: list[tuple[Int32Array, Int32Array]] = []

    def add(self, words: Tokens, ids: Int32Array, occurrences: Int64Array) -> None:
        renamed = self._vocabulary.add(words)
        if len(self._vocabulary) > len(self._occurrences):
            self._occurrences = np.pad(self._occurrences, (0, len(self._vocabulary)))
        self._occurrences[renamed] += occurrences
        self.tokens += len(ids)
        if self._order > 1:  # Single words are counted now, so their text is not needed again.
            self._pieces.append((ids, renamed))

    def is_full(self) -> bool:
        held = BYTES_PER_WORD * len(self._vocabulary)
        if self._order > 1:
            held += _BYTES_PER_TOKEN * self.tokens + self._sorting_bytes()
        return held > spare_memory() // 2

    def _sorting_bytes(self) -> int:
        # The n-grams of one first word are sorted together, and each thread may have a common word.
        commonest = np.sort(self._occurrences[self._occurrences > BLOCK_ROWS])[-limits().threads :]
        bytes_per_ngram = 12 * self._order + 48  # Three copies of its ids, and its keys and ranks.
        return int(commonest.sum()) * bytes_per_ngram

    def run(self) -> "TextRun":
        words, renamed = sorted_words(self._vocabulary.words, np.flatnonzero(self._occurrences))
        occurrences = np.bincount(renamed, self._occurrences[: len(renamed)], len(words))
        pieces = [(ids, renamed[chunk_ids]) for ids, chunk_ids in self._pieces]
        return TextRun(words, occurrences.astype(np.int64), self._order, pieces)


class _Piece(NamedTuple):
    ids: Int32Array
    positions: Int32Array  # Grouped by the block that the n-gram there is in.
    starts: Int64Array  # Where each block's positions start.


class TextRun(CountRun):
    """Text that is counted as it is read. Each piece is framed ids, and the run's id for each.

    A block is the n-grams of a range of first words. Those of a very common word are shared out
    among several blocks by their second word, or all other threads would wait for that one.
    """

    def __init__(
        self,
        words: pa.Array,
        occurrences: Int64Array,
        order: int,
        pieces: list[tuple[Int32Array, Int32Array]],
    ) -> None:
        super().__init__(words, occurrences, order)
        ranges = self.ranges(range(len(words)), BLOCK_ROWS)
        blocks = np.array([self._blocks_for(word_range) for word_range in ranges], np.int64)
        self._ranges = [ranges[number] for number in np.repeat(np.arange(len(ranges)), blocks)]
        sizes = [len(word_range) for word_range in ranges]
        routes = np.empty((len(words), 3), np.int32)
        routes[:, _FIRST_BLOCK] = np.repeat(offsets_of(blocks)[:-1], sizes)
        routes[:, _BLOCKS] = np.repeat(blocks, sizes)
        before = offsets_of(occurrences)
        routes[:, _SHARE_BEFORE] = (before[:-1] << _SHARE_BITS) // (before[-1] + 1)

        def group(piece: tuple[Int32Array, Int32Array]) -> _Piece:
            ids, renamed = piece
            positions, ends = np.empty(len(ids), np.int32), np.zeros(len(self._ranges), np.int64)
            _group(ids, renamed, routes.take(renamed, axis=0), ends, positions)
            return _Piece(ids, positions, np.concatenate([[0], ends]))

        self._pieces = list(parallel_map(group, pieces))

    def _blocks_for(self, first_words: range) -> int:
        if len(first_words) > 1 or self.order == 1 or first_words.start == EOS:
            return 1
        return max(int(self.occurrences[first_words.start]) // BLOCK_ROWS, 1)

    def tasks(self, first_words: range, rows: int) -> Iterator[Task]:
        return self.counted_by(partial(tally, vocabulary_size=len(self.words)), first_words)

    def counted_by(
        self, counter: Callable[[Int32Array, range], NgramBlock], first_words: range
    ) -> Iterator[Task]:
        """A task for each block, which hands its n-grams and its first words to `counter`."""

        def task(number: int) -> NgramBlock:
            if self.order == 1:  # The words have been counted already.
                some = self._ranges[number]
                ids = some.start + np.flatnonzero(self.occurrences[some.start : some.stop])
                block = NgramBlock(ids.astype(np.int32)[:, None], self.occurrences[ids])
                return block.starting_with(first_words)
            return counter(self._ngrams(number), self._ranges[number]).starting_with(first_words)

        for number, word_range in enumerate(self._ranges):
            if word_range.start < first_words.stop and first_words.start < word_range.stop:
                yield partial(task, number)

    def _ngrams(self, number: int) -> Int32Array:
        """The n-gram at each position of the block with this number."""
        chosen = [
            positions[starts[number] : starts[number + 1]] for _, positions, starts in self._pieces
        ]
        offsets = offsets_of(np.array([len(positions) for positions in chosen]))
        ngrams = np.empty((offsets[-1], self.order), np.int32)
        for piece, positions, start in zip(self._pieces, chosen, offsets, strict=False):
            _gather(piece.ids, positions, ngrams[start:])
        return ngrams


@inline
def _block_at(ids: Int32Array, i: int, routes: Int32Array) -> Any:
    first, second = np.uint32(ids[i]), np.uint32(ids[np.uint64(min(i + 1, ids.size - 1))])
    within = np.int64(routes[first, _BLOCKS]) * routes[second, _SHARE_BEFORE] >> _SHARE_BITS
    return np.uint64(routes[first, _FIRST_BLOCK] + within)


@kernel
def _group(
    ids: Int32Array,
    renamed: Int32Array,
    routes: Int32Array,
    ends: Int64Array,
    positions: Int32Array,
) -> None:
    """A counting sort of positions by block, which also renames the ids in place."""
    for i in range(ids.size):
        ends[_block_at(ids, i, routes)] += 1
    total = 0
    for number in range(ends.size):
        ends[number], total = total, total + ends[number]
    for i in range(ids.size):
        block = _block_at(ids, i, routes)
        positions[np.uint64(ends[block])] = i
        ends[block] += 1
        ids[i] = renamed[np.uint32(ids[i])]


@kernel
def _gather(ids: Int32Array, positions: Int32Array, ngrams: Int32Array) -> None:
    for row in range(positions.size):
        ahead = positions[np.uint64(min(row + _PREFETCH_ROWS, positions.size - 1))]
        prefetch(ids, ahead)
        prefetch(ids, ahead + ngrams.shape[1] - 1)
        at = np.uint64(positions[row])
        for column in range(ngrams.shape[1]):
            word = ngrams[row, column] = ids[at]
            at += np.uint64(word != EOS)


def _kept(buffer: pa.Buffer, spill: Spill) -> pa.Buffer:
    return pa.py_buffer(spill.copy(np.frombuffer(buffer, np.uint8)))


class _Spilled(CountRun):
    """A run that was sorted into a scratch file, to free memory."""

    _ROWS = 8192  # A merge holds a batch of every run at once.

    def __init__(self, run: CountRun, spill: Spill) -> None:
        buffers = [None if x is None else _kept(x, spill) for x in run.words.buffers()]
        words = pa.Array.from_buffers(run.words.type, len(run.words), buffers, 0, run.words.offset)
        super().__init__(words, spill.copy(run.occurrences), run.order)
        self._spool = Spool()
        for ids, counts in run.map(lambda block: block):
            check_disk(ids.nbytes + counts.nbytes)
            rows = pa.FixedSizeListArray.from_arrays(ids.ravel(), self.order)
            batch = pa.record_batch({"ids": rows, "counts": counts})
            for start in range(0, len(batch), self._ROWS):
                self._spool.add(batch[start : start + self._ROWS])

    def tasks(self, first_words: range, rows: int) -> Iterator[Task]:
        for batch in self._spool:
            ids = np.array(batch["ids"].flatten()).reshape(-1, self.order)
            block = NgramBlock(ids, np.array(batch["counts"]))
            yield partial(block.starting_with, first_words)
