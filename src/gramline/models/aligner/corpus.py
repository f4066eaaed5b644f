"""A bitext as shards of token ids."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from gramline.core.arrays import Array, Arrays, Int32Array, Int64Array, offsets_of
from gramline.core.memory import check_fits
from gramline.core.spill import Spill
from gramline.core.threads import parallel_map
from gramline.models.aligner.blocks import blocks, count_segments
from gramline.models.common.parallel_text import SIDES, Sentences, read_nonempty_pairs
from gramline.models.common.row_hashes import row_hashes
from gramline.models.common.shards import Shards
from gramline.models.dataset import Dataset
from gramline.models.text.tokenizer import Tokenizer
from gramline.models.text.tokens import Tokens
from gramline.models.text.vocabulary import Vocabulary

BYTES_PER_WORD = 400  # With its stems and their weights, at the peak of an M-step.
_REMEMBERED_PAIRS = 4_000_000  # Only repeats of the first distinct pairs are recognised.
_BATCH_BYTES = 2 << 20
_FEWER_WORDS = "make fewer words with lowercase, fold_digits or the sentencepiece tokenizer"


@dataclass
class Corpus:
    shards: Shards
    occurrences: list[Array] = field(default_factory=lambda: [np.zeros(0), np.zeros(0)])
    fields: Array = field(default_factory=lambda: np.zeros(2))  # Each side's number of fields.
    long_pairs: int = 0
    # Ids are read in order, so they lose little on disk, and leave the memory to the counts.
    _spill: Spill = field(default_factory=lambda: Spill(0.15))

    @classmethod
    def read(cls, data: Dataset, tokenizer: Tokenizer, vocabularies: list[Vocabulary]) -> "Corpus":
        """The distinct pairs that have two sides. Their words are added to `vocabularies`."""

        def tokenize(batch: pa.RecordBatch) -> list[Sentences]:
            return read_nonempty_pairs(batch, lambda texts, _: Sentences.read(texts, tokenizer))

        corpus = cls(data.shards())
        for sides in parallel_map(tokenize, _distinct_pairs(data)):
            ids = [
                vocabulary.add(Tokens.whole(side.words)).take(side.ids)
                for vocabulary, side in zip(vocabularies, sides, strict=True)
            ]
            words = sum(map(len, vocabularies))
            what = f"The pairs' first {words:,} distinct words"
            check_fits(words * BYTES_PER_WORD, what, _FEWER_WORDS)
            corpus._add(ids, [side.offsets for side in sides])
            corpus.fields += [side.field_offsets[-1] for side in sides]
        corpus.occurrences = list(map(zero_extended, corpus.occurrences, map(len, vocabularies)))
        return corpus

    @property
    def tokens(self) -> int:
        return int(sum(side.sum() for side in self.occurrences))

    def spaced_pairs(self, tokens: int) -> tuple[list[Int32Array], list[Int64Array]]:
        """Each side's ids and offsets, for evenly spaced pairs with up to about `tokens` in all."""
        interval = np.array([math.ceil(self.tokens / tokens)])
        results = list(self.shards.map(_every_nth_pair, {"interval": interval}))
        joined = {name: np.concatenate([result[name] for result in results]) for name in results[0]}
        return [joined[s] for s in SIDES], [offsets_of(joined[f"{s}_lengths"]) for s in SIDES]

    def sample(self, tokens: int, shards: Shards) -> "Corpus":
        sample = Corpus(shards)
        sample._add(*self.spaced_pairs(tokens))
        sample.occurrences = list(
            map(zero_extended, sample.occurrences, map(len, self.occurrences))
        )
        return sample

    def _add(self, ids: list[Int32Array], offsets: list[Int64Array]) -> None:
        self.long_pairs += int((count_segments(*offsets) > 1).sum())
        for side, earlier in enumerate(self.occurrences):
            counts = np.bincount(ids[side], minlength=len(earlier)).astype(float)
            counts[: len(earlier)] += earlier
            self.occurrences[side] = counts
        for block in blocks(ids, offsets, sum(map(len, self.occurrences))):
            arrays = block._asdict()
            self.shards.add({name: self._spill.copy(arrays[name]) for name in arrays})


def zero_extended(values: Array, size: int) -> Array:
    return np.pad(values, (0, size - len(values)))


def _every_nth_pair(shard: Arrays, parameters: Arrays) -> Arrays:
    chosen = np.arange(len(shard["cells"]) - 1) % parameters["interval"] == 0
    pairs: Arrays = {}
    for side in SIDES:
        lengths = np.diff(shard[f"{side}_offsets"])
        pairs |= {side: shard[side][np.repeat(chosen, lengths)], f"{side}_lengths": lengths[chosen]}
    return pairs


def _distinct_pairs(data: Dataset) -> Iterator[pa.RecordBatch]:
    """Leaves out repeats, which would make a pair's chance links look well attested."""
    earlier = np.zeros(1, np.uint64)
    for batch in data.batches(_BATCH_BYTES):
        batch = batch.select(SIDES)
        hashes, firsts = np.unique(row_hashes(batch.columns, len(batch)), return_index=True)
        places = np.searchsorted(earlier, hashes)
        new = earlier[np.minimum(places, len(earlier) - 1)] != hashes
        if len(earlier) < _REMEMBERED_PAIRS:
            earlier = np.insert(earlier, places[new], hashes[new])
        yield batch.take(np.sort(firsts[new]))
