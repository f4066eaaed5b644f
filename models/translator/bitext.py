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
    owners_of,
)
from gramline.core.threads import parallel_map, parallel_ranges
from gramline.models.aligner.model import Aligner
from gramline.models.aligner.sentences import SIDES, Sentences, Text
from gramline.models.aligner.settings import AlignerParams
from gramline.models.dataset import Dataset, no_usable_rows
from gramline.models.text.tokens import Tokens
from gramline.models.text.vocabulary import Vocabulary
from gramline.models.translator.surface import Surface, capitals, sentence_starts

_ROWS_AT_ONCE = 10_000


class Bitext(NamedTuple):
    """Links join tokens, which are numbered through the whole text. They are sorted."""

    source: Text
    target: Text
    link_sources: Int64Array
    link_targets: Int64Array

    def rows(self, kept: BoolArray) -> "Bitext":
        tokens = [kept[owners_of(side.offsets)] for side in (self.source, self.target)]
        linked, chosen = tokens[0][self.link_sources], np.flatnonzero(kept)
        return Bitext(
            self.source.rows(chosen),
            self.target.rows(chosen),
            offsets_of(tokens[0])[self.link_sources[linked]],
            offsets_of(tokens[1])[self.link_targets[linked]],
        )


def read_texts(data: Dataset, surface: Surface) -> tuple[Text, Text, list[Int32Array], bool]:
    """The pairs that have two sides. A sentence's first word takes the form that it usually has.

    Also each side's usual forms, and whether the target's sentences start with capitals.
    """

    def tokenize(batch: pa.RecordBatch) -> list[Sentences]:
        sides = [surface.read(batch.column(side), side == "target") for side in SIDES]
        usable = (sides[0].lengths > 0) & (sides[1].lengths > 0)
        return sides if usable.all() else tokenize(batch.filter(usable))

    vocabularies = Vocabulary(), Vocabulary()
    ids: list[list[Int32Array]] = [[], []]
    lengths: list[list[Int64Array]] = [[], []]
    capital_lead = 0
    for sides in parallel_map(tokenize, data):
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

    def link(start: int, stop: int) -> Int64Array:
        pairs = aligner.pairs([side.compact() for side in sides(start, stop)])
        links = pairs.align("grow-diag-final-and", scored=False).links
        return np.stack(
            [links.source + source.offsets[start], links.target + target.offsets[start]]
        )

    return Bitext(
        source, target, *np.concatenate(parallel_ranges(link, count, _ROWS_AT_ONCE), axis=1)
    )
