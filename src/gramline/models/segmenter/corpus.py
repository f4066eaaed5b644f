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
from gramline.core.batches import SMALL_BATCH_BYTES
from gramline.core.spill import Spill
from gramline.models.counting.corpus import check_vocabulary
from gramline.models.dataset import Dataset
from gramline.models.segmenter.units import GAP, MARGIN, strings_from_symbols, units_of
from gramline.models.segmenter.variants import simplified_symbols
from gramline.models.text.tokens import Tokens
from gramline.models.text.vocabulary import UNKNOWN, Vocabulary


class Gold(NamedTuple):
    """Spaced text, as its words."""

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

    def compare(self, predicted: pa.Array, known: Vocabulary) -> Arrays:
        """The statistics of the SIGHAN bakeoffs, given the words predicted for each line."""
        gold_cuts, cuts = string_bytes(self.words)[1], string_bytes(predicted.flatten())[1]
        nearest = np.searchsorted(cuts, gold_cuts)
        shared = cuts[nearest] == gold_cuts
        # A word is right if both its ends are cut, with no cut between them.
        right = shared[:-1] & shared[1:] & (np.diff(nearest) == 1)
        unknown = known.find(Tokens.whole(self.words)) == UNKNOWN
        row_offsets = self.lines[self.rows]
        counted = {"right": right, "unknown": unknown, "unknown_right": unknown & right}
        sums = {name: np.diff(offsets_of(flags)[row_offsets]) for name, flags in counted.items()}
        sums["predicted"] = np.diff(predicted.offsets.to_numpy()[self.rows])
        return sums | {"gold": np.diff(row_offsets)}


class Shard(NamedTuple):
    symbols: Array  # With one GAP around each line.
    cuts: ByteArray  # Whether there is a cut before each.


class Corpus:
    def __init__(self, data: Dataset) -> None:
        self.shards: list[Shard] = []
        self.vocabulary, self._spill = Vocabulary(), Spill(0.1)
        self.counts: Float64Array = np.zeros(0)
        self.units = 0
        for batch in data.batches(SMALL_BATCH_BYTES):
            gold = Gold.of(batch.column("text"))
            if len(gold.words):
                ids = self.vocabulary.add(Tokens.whole(gold.words))
                check_vocabulary(len(self.vocabulary))
                counts = np.bincount(ids, minlength=len(self.vocabulary)).astype(np.float64)
                counts[: len(self.counts)] += self.counts
                self.counts = counts
                self._add(gold.joined(" ").filter(np.diff(gold.lines) > 0))

    def _add(self, lines: pa.Array) -> None:
        _, symbols, _, rows = units_of(lines, simplified_symbols())
        gaps = symbols == GAP
        kept = ~gaps
        kept[MARGIN - 1] = kept[rows[1:] - 1] = True
        cuts = gaps | np.roll(gaps, 1)
        shard = Shard(self._spill.copy(symbols[kept]), self._spill.copy(cuts[kept].view(np.uint8)))
        self.shards.append(shard)
        self.units += int(np.count_nonzero(~gaps))

    def symbol_lines(self) -> Dataset:
        """The text again, with each unit written as its symbol."""

        def read() -> Iterator[pa.RecordBatch]:
            for shard in self.shards:
                symbols = np.insert(shard.symbols, np.flatnonzero(shard.cuts), GAP)
                ends = np.flatnonzero(shard.symbols == GAP)
                ends += offsets_of(shard.cuts)[ends + 1]
                spaced = np.where(symbols == GAP, ord(" "), symbols)
                yield pa.record_batch({"text": strings_from_symbols(spaced, ends)})

        return Dataset(read, {"text": ["text"]})
