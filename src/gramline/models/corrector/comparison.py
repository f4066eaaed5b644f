"""Texts beside their right spellings: the slips to learn from, and the statistics of metrics."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import Arrays, BoolArray, Int32Array, Int64Array, offsets_of, owners_of
from gramline.models.corrector.alignment import NO_PARTNER, partners
from gramline.models.corrector.letters import are_words, folded
from gramline.models.text.patterns import has
from gramline.models.text.tokenizer import composed
from gramline.models.text.tokens import split
from gramline.models.text.vocabulary import Vocabulary


class _Words(NamedTuple):
    ids: Int32Array
    rows: Int64Array


def _words_of(*columns: pa.Array) -> tuple[pa.Array, list[_Words]]:
    """The distinct tokens, and each column's. Only those with a letter count, not punctuation."""
    vocabulary, words = Vocabulary(), []
    columns_tokens = [split(composed(texts), "word") for texts in columns]
    columns_ids = [vocabulary.add(tokens) for tokens in columns_tokens]
    lettered = has(vocabulary.words, r"[\pL]")
    for tokens, ids in zip(columns_tokens, columns_ids, strict=True):
        kept = lettered[ids]
        words.append(_Words(ids[kept], offsets_of(kept)[tokens.row_offsets]))
    return vocabulary.words, words


def slips_in(texts: pa.Array, targets: pa.Array) -> tuple[pa.Array, pa.Array]:
    """The misspelt words, and the word meant by each, folded."""
    words, (typed, meant) = _words_of(folded(texts), folded(targets))
    partner = partners(*typed, *meant)
    # Next to a gap, a word may have been split or joined instead.
    row, place = owners_of(meant.rows), np.arange(len(partner))
    before = np.where(place == meant.rows[row], typed.rows[row] - 1, np.roll(partner, 1))
    after = np.where(place == meant.rows[row + 1] - 1, typed.rows[row + 1], np.roll(partner, -1))
    paired = (partner != NO_PARTNER) & (before == partner - 1) & (after == partner + 1)
    wrong, right = typed.ids[partner[paired]], meant.ids[paired]
    usable = are_words(words)
    kept = (wrong != right) & usable[wrong] & usable[right]
    return words.take(wrong[kept]), words.take(right[kept])


def compare(texts: pa.Array, corrections: pa.Array, targets: pa.Array) -> Arrays:
    """For each row, how many of the target's words were right before and after correction."""
    targets = pc.if_else(texts.is_valid(), targets, None)
    _, (meant, typed, corrected) = _words_of(targets, texts, corrections)

    def are_right(written: _Words) -> BoolArray:
        ids = np.append(written.ids, -1)  # NO_PARTNER picks this last id, which no word has.
        return np.asarray(ids[partners(*written, *meant)] == meant.ids)

    before, after = are_right(typed), are_right(corrected)
    counted = {
        "words": np.ones_like(before),
        "correct": after,
        "errors": ~before,
        "fixed": ~before & after,
        "right": before,
        "broken": before & ~after,
    }
    return {name: np.diff(offsets_of(flags)[meant.rows]) for name, flags in counted.items()}
