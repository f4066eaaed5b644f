"""The training pairs as token ids, with their links."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import BoolArray, Int32Array, Int64Array, offsets_of
from gramline.core.batches import SMALL_BATCH_BYTES
from gramline.core.memory import check_fits, spare_memory
from gramline.core.threads import parallel_map, parallel_ranges
from gramline.models.aligner.model import Aligner
from gramline.models.aligner.params import AlignerParams
from gramline.models.common.parallel_text import SIDES, Sentences, Text, read_nonempty_pairs
from gramline.models.dataset import Dataset, no_usable_rows
from gramline.models.text.tokens import Tokens
from gramline.models.text.vocabulary import Vocabulary
from gramline.models.translator.markup import without_tags
from gramline.models.translator.surface import Surface, first_letter_cases, sentence_starts

_BYTES_PER_WORD = 450  # While the pairs are aligned, when tokens take half of their most.
_ROWS_AT_ONCE = 5000
_MOST_TOKENS = 2**31 - 1  # Links number the tokens with 32 bits.
_BYTES_PER_TOKEN = 100  # With its links and its n-grams, at the peak of training.


class Bitext(NamedTuple):
    """Links join tokens, which are numbered through the whole text. They are sorted."""

    source: Text
    target: Text
    link_sources: Int32Array
    link_targets: Int32Array

    def linked_words(self) -> Int32Array:
        """For each target token, the last source word that it is linked to, or -1."""
        last = np.full(len(self.target.ids), -1, np.int32)
        np.maximum.at(last, self.link_targets, self.link_sources)
        return np.append(self.source.ids, np.int32(-1))[last]

    def filter(self, rows: BoolArray) -> "Bitext":
        texts, links = [], []
        for text, linked in (self.source, self.link_sources), (self.target, self.link_targets):
            lengths = np.diff(text.offsets)
            kept = np.repeat(rows, lengths)
            texts.append(Text(text.words, text.ids[kept], offsets_of(lengths[rows])))
            links.append(np.cumsum(kept, dtype=np.int32)[linked[kept[linked]]] - 1)
        return Bitext(texts[0], texts[1], *links)


def read_side(surface: Surface, texts: pa.Array, side: str) -> Sentences:
    """A side of the training or tuning pairs."""
    return surface.read(without_tags(texts) if surface.is_raw else texts, glued=side == "target")


class TrainingTexts(NamedTuple):
    source: Text
    target: Text
    usual_forms: list[Int32Array]  # For each side's words, their form inside a sentence.
    capitalizes: bool  # Whether most target sentences start with a capital.


def read_texts(data: Dataset, surface: Surface) -> TrainingTexts:
    """The pairs that have two sides. A sentence's first word takes the form that it usually has."""
    tokenize = partial(read_nonempty_pairs, read=partial(read_side, surface))
    vocabularies = Vocabulary(), Vocabulary()
    ids: list[list[Int32Array]] = [[], []]
    lengths: list[list[Int64Array]] = [[], []]
    capital_majority = tokens = 0
    for sides in parallel_map(tokenize, data.batches(SMALL_BATCH_BYTES)):
        tokens += len(sides[0].ids) + len(sides[1].ids)
        words = sum(map(len, vocabularies))
        what = f"The pairs' first {tokens:,} tokens, at {_BYTES_PER_TOKEN} bytes each,"
        available = min(spare_memory(), _MOST_TOKENS * _BYTES_PER_TOKEN)
        check_fits(tokens * _BYTES_PER_TOKEN, what, "train on fewer pairs", available)
        needed = tokens * _BYTES_PER_TOKEN // 2 + words * _BYTES_PER_WORD
        check_fits(needed, f"The pairs' first {words:,} distinct words", "train on fewer pairs")
        upper, lower = first_letter_cases(sides[1].text)
        capital_majority += int(upper.sum() - lower.sum())
        for number, side in enumerate(sides):
            ids[number].append(vocabularies[number].add(Tokens.whole(side.words))[side.ids])
            lengths[number].append(side.lengths)
    if not len(vocabularies[0]):
        raise no_usable_rows("A pair needs words on both sides.")
    texts, forms = [], []
    for number, vocabulary in enumerate(vocabularies):
        offsets = offsets_of(np.concatenate(lengths[number]))
        text = Text(vocabulary.words, np.concatenate(ids[number]), offsets)
        starts = sentence_starts(*text) & surface.is_raw
        forms.append(_usual_forms(text, starts))
        texts.append(text._replace(ids=np.where(starts, forms[-1][text.ids], text.ids)))
    return TrainingTexts(texts[0], texts[1], forms, capitalizes=capital_majority > 0)


def _usual_forms(text: Text, starts: BoolArray) -> Int32Array:
    """For each word, the id of its lower case if that is commoner inside sentences, else its id."""
    counts = np.append(np.bincount(text.ids[~starts], minlength=len(text.words)), -1)
    lower = np.asarray(pc.index_in(pc.utf8_lower(text.words), text.words).fill_null(-1))
    return np.where(counts[lower] > counts[:-1], lower, np.arange(len(lower))).astype(np.int32)


def align(source: Text, target: Text, data: Dataset) -> Bitext:
    """Links from an aligner that is trained on these pairs."""
    count = len(source.offsets) - 1

    def sides(start: int, stop: int) -> list[Text]:
        return [text.take(np.arange(start, min(stop, count))) for text in (source, target)]

    def batch(start: int) -> pa.RecordBatch:
        texts = [side.joined_by_spaces() for side in sides(start, start + _ROWS_AT_ONCE)]
        return pa.record_batch(texts, SIDES)

    rows = Dataset(lambda: map(batch, range(0, count, _ROWS_AT_ONCE)), data.columns, host=data.host)
    aligner = Aligner.for_linking(rows, AlignerParams(tokenizer="whitespace"), {})

    def link(start: int, stop: int) -> Int32Array:
        pairs = aligner.pairs([side.without_unused_words() for side in sides(start, stop)])
        links = pairs.align("grow-diag-final-and", scored=False).links
        numbered = links.source + source.offsets[start], links.target + target.offsets[start]
        return np.stack(numbered, dtype=np.int32)

    links = np.concatenate(parallel_ranges(link, count, _ROWS_AT_ONCE), axis=1)
    return Bitext(source, target, *links)
