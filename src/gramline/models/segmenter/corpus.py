"""Spaced text: as the units, cuts and words that training needs, and as gold for evaluation."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import (
    Array,
    Arrays,
    ByteArray,
    Float64Array,
    Int64Array,
    lists_from,
    offsets_of,
    string_bytes,
)
from gramline.core.spill import Spill
from gramline.models.dataset import Dataset
from gramline.models.segmenter.units import GAP, MARGIN, spelt, units_of
from gramline.models.text.tokens import Tokens
from gramline.models.text.vocabulary import UNKNOWN, Vocabulary

_BATCH_BYTES = 1 << 20


class Gold(NamedTuple):
    words: pa.Array  # Of all lines in turn.
    lines: Int64Array  # Line l has the words from lines[l] up to lines[l + 1].
    rows: Int64Array  # Row r has the lines from rows[r] up to rows[r + 1].

    @classmethod
    def of(cls, texts: pa.Array) -> "Gold":
        lines = pc.split_pattern(texts.fill_null(""), "\n")
        pieces = pc.utf8_split_whitespace(lines.flatten())
        words = pieces.flatten()
        filled = pc.binary_length(words).to_numpy() > 0
        rows = lines.offsets.to_numpy().astype(np.int64)
        return cls(words.filter(filled), offsets_of(filled)[pieces.offsets.to_numpy()], rows)

    def joined(self, separator: str) -> pa.Array:
        """Each line, with the separator between its words."""
        return pc.binary_join(lists_from(self.words, self.lines), separator)

    def compare(self, found: pa.Array, known: Vocabulary) -> Arrays:
        """The statistics of the SIGHAN bakeoffs, given the words found in the unspaced lines."""
        gold, cuts = string_bytes(self.words)[1], string_bytes(found.flatten())[1]
        places = np.searchsorted(cuts, gold)
        on_cut = cuts[places] == gold
        right = on_cut[:-1] & on_cut[1:] & (np.diff(places) == 1)
        unknown = known.find(Tokens.whole(self.words)) == UNKNOWN
        by_row = self.lines[self.rows]
        flags = {"right": right, "unknown": unknown, "unknown_right": unknown & right}
        return {name: np.diff(offsets_of(own)[by_row]) for name, own in flags.items()} | {
            "gold": np.diff(by_row),
            "found": np.diff(found.offsets.to_numpy()[self.rows]),
        }


class Shard(NamedTuple):
    symbols: Array  # With one GAP around each line.
    cuts: ByteArray  # Whether there is a cut before each.


class Corpus:
    def __init__(self, data: Dataset) -> None:
        self.shards: list[Shard] = []
        self.vocabulary, self._space = Vocabulary(), Spill(0.1)
        self.counts: Float64Array = np.zeros(0)
        self.units = 0
        for batch in data.batches(_BATCH_BYTES):
            gold = Gold.of(batch.column("text"))
            if len(gold.words):
                ids = self.vocabulary.add(Tokens.whole(gold.words))
                counts = np.bincount(ids, minlength=len(self.vocabulary)).astype(np.float64)
                counts[: len(self.counts)] += self.counts
                self.counts = counts
                self._add(gold.joined(" ").filter(np.diff(gold.lines) > 0))

    def _add(self, lines: pa.Array) -> None:
        _, symbols, _, rows = units_of(lines)
        gaps = symbols == GAP
        kept = ~gaps
        kept[MARGIN - 1] = kept[rows[1:] - 1] = True
        cuts = gaps | np.roll(gaps, 1)
        self.shards.append(
            Shard(*map(self._space.copy, (symbols[kept], cuts[kept].view(np.uint8))))
        )
        self.units += int(np.count_nonzero(~gaps))

    def spelt_lines(self) -> Dataset:
        """The text again, with each unit written as its symbol."""

        def read() -> Iterator[pa.RecordBatch]:
            for shard in self.shards:
                symbols = np.insert(shard.symbols, np.flatnonzero(shard.cuts), GAP)
                ends = np.flatnonzero(shard.symbols == GAP)
                ends += offsets_of(shard.cuts)[ends + 1]
                spaced = np.where(symbols == GAP, ord(" "), symbols)
                yield pa.record_batch({"text": spelt(spaced, ends)})

        return Dataset(read, {"text": ["text"]})
