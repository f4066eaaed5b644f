"""Texts beside their right spellings: the slips to learn from, and the statistics of metrics."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import Arrays, BoolArray, Int32Array, Int64Array, offsets_of, owners_of
from gramline.models.corrector.alignment import NO_PARTNER, partners
from gramline.models.corrector.letters import are_words, folded
from gramline.models.text.tokenizer import composed
from gramline.models.text.tokens import split
from gramline.models.text.vocabulary import Vocabulary


class _Words(NamedTuple):
    ids: Int32Array
    rows: Int64Array


def _words_of(texts: pa.Array, vocabulary: Vocabulary) -> _Words:
    """Only tokens with a letter count, or punctuation would flatter every figure."""
    tokens = split(composed(texts), "word")
    ids = vocabulary.add(tokens)
    kept = np.asarray(pc.match_substring_regex(vocabulary.words, r"\pL"))[ids]
    return _Words(ids[kept], offsets_of(kept)[tokens.row_offsets])


def slips_in(texts: pa.Array, targets: pa.Array) -> tuple[pa.Array, pa.Array]:
    """The misspelt words, and the word meant by each, folded."""
    vocabulary = Vocabulary()
    typed, meant = _words_of(folded(texts), vocabulary), _words_of(folded(targets), vocabulary)
    found = partners(*typed, *meant)
    # Next to a gap, a word may have been split or joined instead.
    row, place = owners_of(meant.rows), np.arange(len(found))
    before = np.where(place == meant.rows[row], typed.rows[row] - 1, np.roll(found, 1))
    after = np.where(place == meant.rows[row + 1] - 1, typed.rows[row + 1], np.roll(found, -1))
    paired = (found != NO_PARTNER) & (before == found - 1) & (after == found + 1)
    wrong, right = typed.ids[found[paired]], meant.ids[paired]
    usable = are_words(vocabulary.words)
    kept = (wrong != right) & usable[wrong] & usable[right]
    return vocabulary.words.take(wrong[kept]), vocabulary.words.take(right[kept])


def compare(texts: pa.Array, corrections: pa.Array, targets: pa.Array) -> Arrays:
    """For each row, how many of the target's words were right before and after correction."""
    vocabulary = Vocabulary()
    meant = _words_of(pc.if_else(texts.is_valid(), targets, None), vocabulary)

    def matched(written: pa.Array) -> BoolArray:
        own = _words_of(written, vocabulary)
        same: BoolArray = np.append(own.ids, -1)[partners(*own, *meant)] == meant.ids
        return same

    before, after = matched(texts), matched(corrections)
    counted = {
        "words": np.ones_like(before),
        "correct": after,
        "errors": ~before,
        "fixed": ~before & after,
        "right": before,
        "broken": before & ~after,
    }
    return {name: np.diff(offsets_of(flags)[meant.rows]) for name, flags in counted.items()}
