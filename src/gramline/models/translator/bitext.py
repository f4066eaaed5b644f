"""The training pairs as token ids, with their links."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import (
    BoolArray,
    Int32Array,
    Int64Array,
    offsets_of,
)
from gramline.core.errors import InputError
from gramline.core.limits import limits
from gramline.core.memory import spare_memory
from gramline.core.threads import parallel_map, parallel_ranges
from gramline.models.aligner.model import Aligner
from gramline.models.aligner.params import AlignerParams
from gramline.models.aligner.sentences import SIDES, Sentences, Text, filled_pairs
from gramline.models.dataset import Dataset, no_usable_rows
from gramline.models.text.tokens import Tokens
from gramline.models.text.vocabulary import Vocabulary
from gramline.models.translator.surface import Surface, capitals, sentence_starts

_ROWS_AT_ONCE = 5000
_BATCH_BYTES = 1 << 20
_BYTES_PER_TOKEN = 100  # With its links and its n-grams, at the peak of training.


class Bitext(NamedTuple):
    """Links join tokens, which are numbered through the whole text. They are sorted."""

    source: Text
    target: Text
    link_sources: Int32Array
    link_targets: Int32Array

    def rows(self, kept: BoolArray) -> "Bitext":
        texts, links = [], []
        for text, own in (self.source, self.link_sources), (self.target, self.link_targets):
            tokens = np.repeat(kept, np.diff(text.offsets))
            texts.append(
                Text(text.words, text.ids[tokens], offsets_of(np.diff(text.offsets)[kept]))
            )
            links.append(np.cumsum(tokens, dtype=np.int32)[own[tokens[own]]] - 1)
        return Bitext(texts[0], texts[1], *links)


def read_texts(data: Dataset, surface: Surface) -> tuple[Text, Text, list[Int32Array], bool]:
    """The pairs that have two sides. A sentence's first word takes the form that it usually has.

    Also each side's usual forms, and whether the target's sentences start with capitals.
    """

    def tokenize(batch: pa.RecordBatch) -> list[Sentences]:
        return filled_pairs(batch, lambda texts, side: surface.read(texts, side == "target"))

    vocabularies = Vocabulary(), Vocabulary()
    ids: list[list[Int32Array]] = [[], []]
    lengths: list[list[Int64Array]] = [[], []]
    capital_lead = tokens = 0
    for sides in parallel_map(tokenize, data.batches(_BATCH_BYTES)):
        _check_room(tokens := tokens + len(sides[0].ids) + len(sides[1].ids))
        upper, lower = capitals(sides[1])
        capital_lead += int(upper.sum() - lower.sum())
        for number, side in enumerate(sides):
            ids[number].append(vocabularies[number].add(Tokens.whole(side.words))[side.ids])
            lengths[number].append(side.lengths)
    if not len(vocabularies[0]):
        raise no_usable_rows("A pair needs words on both sides.")
    texts, forms = [], []
    for vocabulary, own_ids, own_lengths in zip(vocabularies, ids, lengths, strict=True):
        text = Text(
            vocabulary.words, np.concatenate(own_ids), offsets_of(np.concatenate(own_lengths))
        )
        starts = sentence_starts(*text) & surface.is_raw
        forms.append(_usual_forms(text, starts))
        texts.append(text._replace(ids=np.where(starts, forms[-1][text.ids], text.ids)))
    return texts[0], texts[1], forms, capital_lead > 0


def _check_room(tokens: int) -> None:
    if tokens > min(spare_memory() // _BYTES_PER_TOKEN, 2**31 - 1):
        raise InputError(
            f"The pairs have over {tokens:,} tokens, which do not fit in "
            f"{limits().memory >> 20:,}MB: a translator needs about {_BYTES_PER_TOKEN} bytes for "
            "each. Raise memory, or train on fewer pairs."
        )


def _usual_forms(text: Text, starts: BoolArray) -> Int32Array:
    """Each word in lower case, if that is its commoner form inside sentences."""
    counts = np.append(np.bincount(text.ids[~starts], minlength=len(text.words)), -1)
    lower = np.asarray(pc.index_in(pc.utf8_lower(text.words), text.words).fill_null(-1))
    return np.where(counts[lower] > counts[:-1], lower, np.arange(len(lower))).astype(np.int32)


def align(source: Text, target: Text, data: Dataset) -> Bitext:
    """Links from an aligner that is trained on these pairs."""
    count = len(source.offsets) - 1

    def sides(start: int, stop: int) -> list[Text]:
        return [text.rows(np.arange(start, min(stop, count))) for text in (source, target)]

    def batch(start: int) -> pa.RecordBatch:
        return pa.record_batch(
            [side.spaced() for side in sides(start, start + _ROWS_AT_ONCE)], SIDES
        )

    rows = Dataset(lambda: map(batch, range(0, count, _ROWS_AT_ONCE)), data.columns, host=data.host)
    aligner = Aligner.train(rows, AlignerParams(tokenizer="whitespace"), {})

    def link(start: int, stop: int) -> Int32Array:
        pairs = aligner.pairs([side.compact() for side in sides(start, stop)])
        links = pairs.align("grow-diag-final-and", scored=False).links
        return np.stack(
            [links.source + source.offsets[start], links.target + target.offsets[start]],
            dtype=np.int32,
        )

    return Bitext(
        source, target, *np.concatenate(parallel_ranges(link, count, _ROWS_AT_ONCE), axis=1)
    )
