"""A bitext as shards of token ids."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from gramline.core.arrays import Array, Arrays, BoolArray, Int32Array, Int64Array, offsets_of
from gramline.core.errors import InputError
from gramline.core.limits import limits
from gramline.core.memory import release_freed, spare_memory
from gramline.core.spill import Spill
from gramline.core.threads import parallel_map
from gramline.models.aligner.sentences import LONGEST, SIDES, Sentences, blocks, filled_pairs
from gramline.models.common.row_hashes import row_hashes
from gramline.models.common.shards import Shards
from gramline.models.dataset import Dataset
from gramline.models.text.tokenizer import Tokenizer
from gramline.models.text.tokens import Tokens
from gramline.models.text.vocabulary import Vocabulary

BYTES_PER_WORD = 400  # With its stems and their weights, at the peak of an M-step.
_REMEMBERED_PAIRS = 4_000_000
_BATCH_BYTES = 2 << 20


@dataclass
class Corpus:
    shards: Shards
    occurrences: list[Array] = field(default_factory=lambda: [np.zeros(0), np.zeros(0)])
    fields: Array = field(default_factory=lambda: np.zeros(2))
    long_pairs: int = 0
    # Ids are read in order, so they lose little on disk, and leave the memory to the counts.
    _space: Spill = field(default_factory=lambda: Spill(0.15))

    @classmethod
    def read(cls, data: Dataset, tokenizer: Tokenizer, vocabularies: list[Vocabulary]) -> "Corpus":
        """The distinct pairs that have two sides. Their words are added to `vocabularies`."""

        def tokenize(batch: pa.RecordBatch) -> list[Sentences]:
            return filled_pairs(batch, lambda texts, _: Sentences.read(texts, tokenizer))

        corpus = cls(data.shards())
        for sides in parallel_map(tokenize, _distinct(data)):
            ids = [
                vocabulary.add(Tokens.whole(side.words)).take(side.ids)
                for vocabulary, side in zip(vocabularies, sides, strict=True)
            ]
            _check_room(sum(map(len, vocabularies)))
            corpus._add(ids, [side.offsets for side in sides])
            corpus.fields += [side.field_offsets[-1] for side in sides]
        corpus._fit([len(vocabulary) for vocabulary in vocabularies])
        release_freed()
        return corpus

    @property
    def tokens(self) -> int:
        return int(sum(own.sum() for own in self.occurrences))

    def draw(self, tokens: int) -> tuple[list[Int32Array], list[Int64Array]]:
        """Each side's ids and offsets, for evenly spaced pairs with up to about `tokens` in all."""
        interval = np.array([-(-self.tokens // tokens)])
        parts = list(self.shards.map(_draw, {"interval": interval}))
        joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return [joined[s] for s in SIDES], [offsets_of(joined[f"{s}_lengths"]) for s in SIDES]

    def sample(self, tokens: int, shards: Shards) -> "Corpus":
        sample = Corpus(shards)
        sample._add(*self.draw(tokens))
        sample._fit([len(own) for own in self.occurrences])
        return sample

    def _add(self, ids: list[Int32Array], offsets: list[Int64Array]) -> None:
        self.long_pairs += int((np.maximum(*map(np.diff, offsets)) > LONGEST).sum())
        for side, own in enumerate(ids):
            counts = np.bincount(own, minlength=len(self.occurrences[side])).astype(float)
            counts[: len(self.occurrences[side])] += self.occurrences[side]
            self.occurrences[side] = counts
        for block in blocks(ids, offsets, sum(map(len, self.occurrences))):
            self.shards.add({name: self._space.copy(own) for name, own in block._asdict().items()})

    def _fit(self, sizes: list[int]) -> None:
        self.occurrences = [
            padded(own, size) for own, size in zip(self.occurrences, sizes, strict=True)
        ]


def padded(values: Array, size: int) -> Array:
    return np.pad(values, (0, size - len(values)))


def _check_room(words: int) -> None:
    if words * BYTES_PER_WORD > spare_memory():
        raise InputError(
            f"The pairs have over {words:,} distinct words, which do not fit in "
            f"{limits().memory >> 20:,}MB. Raise memory, or make fewer words with lowercase, "
            "fold_digits or the sentencepiece tokenizer."
        )


def _draw(shard: Arrays, parameters: Arrays) -> Arrays:
    chosen: BoolArray = np.arange(len(shard["cells"]) - 1) % parameters["interval"] == 0
    found: Arrays = {}
    for side in SIDES:
        lengths = np.diff(shard[f"{side}_offsets"])
        found |= {side: shard[side][np.repeat(chosen, lengths)], f"{side}_lengths": lengths[chosen]}
    return found


def _distinct(data: Dataset) -> Iterator[pa.RecordBatch]:
    """Leaves out repeats, which would make a pair's chance links look well attested."""
    seen = np.zeros(1, np.uint64)
    for batch in data.batches(_BATCH_BYTES):
        batch = batch.select(SIDES)
        hashes, firsts = np.unique(row_hashes(batch.columns, len(batch)), return_index=True)
        places = np.searchsorted(seen, hashes)
        new = seen[np.minimum(places, len(seen) - 1)] != hashes
        if len(seen) < _REMEMBERED_PAIRS:
            seen = np.insert(seen, places[new], hashes[new])
        yield batch.take(np.sort(firsts[new]))
