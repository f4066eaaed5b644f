"""Building shards from text or from other shards, each as large as memory allows."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import Int32Array
from gramline.core.batches import SMALL_BATCH_BYTES
from gramline.core.mapping import release_pages
from gramline.core.memory import release_freed, spare_memory
from gramline.core.spill import Spill
from gramline.core.threads import parallel_map
from gramline.models.contract import State
from gramline.models.dataset import Dataset, no_usable_rows
from gramline.models.index.shard import EncodedRows, build_shard
from gramline.models.index.words import ROW_END
from gramline.models.text.tokenizer import Tokenizer
from gramline.models.text.tokens import Tokens
from gramline.models.text.vocabulary import Vocabulary

MOST_TOKENS = 1 << 26  # In a shard. Each doubling would cost every token another bit.
_BYTES_PER_TOKEN = 28  # While it is sorted and packed.
_BYTES_PER_WORD = 160  # Its slots in a growing hash table, its letters and its ranges.
_SORTING_SHARE = 0.6  # Of the spare memory.
_KEPT_SHARE = 0.1  # For finished shards. The others wait in scratch files.


def train(data: Dataset, tokenizer: Tokenizer) -> State:
    return with_shards(tokenizer.state, parallel_map(partial(_encode, tokenizer), _named(data)))


def with_shards(state: State, pieces: Iterable[EncodedRows]) -> State:
    """Adds the shards of these rows to a tokeniser's state."""
    spill, layouts = Spill(_KEPT_SHARE), []
    for number, (arrays, layout) in enumerate(map(build_shard, _gathered(pieces))):
        for name in list(arrays):
            state.arrays[f"{number}.{name}"] = kept = spill.copy(arrays.pop(name))
            release_pages(kept)
        layouts.append(layout)
        release_freed()
    if not layouts:
        raise no_usable_rows()
    state.meta["shards"] = layouts
    return state


def _named(data: Dataset) -> Iterator[tuple[pa.Array, pa.Array]]:
    """Texts and their ids. A row without one goes by its number, from 1."""
    first = 1
    for batch in data.batches(SMALL_BATCH_BYTES):
        numbers = pa.array(np.arange(first, first + len(batch))).cast(pa.string())
        yield batch["text"], pc.coalesce(batch["id"], numbers) if "id" in data.columns else numbers
        first += len(batch)


def _new_vocabulary() -> Vocabulary:
    return Vocabulary.of(pa.array([""]))  # The word of ROW_END.


def _encode(tokenizer: Tokenizer, rows: tuple[pa.Array, pa.Array]) -> EncodedRows:
    """Each batch numbers its words, so threads share none."""
    texts, ids = rows
    tokens, vocabulary = tokenizer(texts), _new_vocabulary()
    has_tokens = np.diff(tokens.row_offsets) > 0
    encoded = np.insert(vocabulary.add(tokens), tokens.row_offsets[1:][has_tokens], ROW_END)
    return EncodedRows(vocabulary.words, encoded, ids.filter(has_tokens))


def _gathered(pieces: Iterable[EncodedRows]) -> Iterator[EncodedRows]:
    """The pieces, joined into the rows of one shard after another."""
    pending = _Pending()
    for piece in pieces:
        if not pending.can_take(piece):
            yield pending.take_all()
        pending.add(piece)
    if pending.size:
        yield pending.take_all()


class _Pending:
    """The rows that wait for the next shard."""

    def __init__(self) -> None:
        self._clear()

    def _clear(self) -> None:
        self.size = 0
        self._vocabulary = _new_vocabulary()
        self._tokens: list[Int32Array] = []
        self._ids: list[pa.Array] = []

    def can_take(self, piece: EncodedRows) -> bool:
        tokens, words = self.size + len(piece.tokens), len(self._vocabulary) + len(piece.words)
        needed = tokens * _BYTES_PER_TOKEN + words * _BYTES_PER_WORD
        needed += 2 * sum(ids.nbytes for ids in self._ids)
        fits = tokens <= MOST_TOKENS and needed <= spare_memory() * _SORTING_SHARE
        return fits or not self.size

    def add(self, piece: EncodedRows) -> None:
        renamed = self._vocabulary.add(Tokens.whole(piece.words))
        self._tokens.append(renamed.take(piece.tokens))
        self._ids.append(piece.ids.cast(pa.large_string()))
        self.size += len(piece.tokens)

    def take_all(self) -> EncodedRows:
        tokens, ids = np.concatenate(self._tokens), pa.concat_arrays(self._ids)
        rows = EncodedRows(self._vocabulary.words, tokens, ids)
        self._clear()
        return rows
