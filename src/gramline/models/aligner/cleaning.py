"""Which pairs to keep, and why the others are dropped."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import Arrays, BoolArray, Float64Array, offsets_of, owners_of
from gramline.models.aligner.corpus import Corpus
from gramline.models.aligner.pairs import Pairs, row_sums
from gramline.models.aligner.params import AlignerOptions
from gramline.models.aligner.words import fold
from gramline.models.common.parallel_text import Sentences, ranges

COPIED_SHARE = 0.9
_CALIBRATION_TOKENS = 80_000
_SLACK_CHARACTERS = 8  # Added to both sides, since short sentences differ widely in length.


def mismatched_scores(corpus: Corpus, parameters: Arrays, seed: int) -> Float64Array:
    """The sorted scores of some of the corpus's sources, each with another pair's target."""
    (source, target), (source_offsets, target_offsets) = corpus.spaced_pairs(_CALIBRATION_TOKENS)
    cycle = np.random.default_rng(seed).permutation(len(source_offsets) - 1)
    if len(cycle) < 2:
        return np.zeros(1)
    others = np.roll(cycle, 1)[np.argsort(cycle)]  # Each pair's predecessor in a random cycle.
    sizes = np.diff(target_offsets)[others]
    mismatched = target[ranges(target_offsets[others], sizes)]
    pairs = Pairs([source, mismatched], [source_offsets, offsets_of(sizes)], parameters)
    return np.sort(pairs.scores(pairs.align(None)))


def cleaning_columns(
    sides: list[Sentences],
    scores: Float64Array,
    least_score: float,
    usual_ratio: float,
    options: AlignerOptions,
) -> dict[str, pa.Array]:
    """`usual_ratio` is that of the target's characters to the source's in training."""
    source, target = (
        row_sums(np.asarray(pc.utf8_length(s.words))[s.ids], s.offsets) for s in sides
    )
    empty, copy = np.minimum(source, target) == 0, _copies(sides)
    root = np.sqrt(usual_ratio)  # Scaled by this, the two sides are usually of equal length.
    imbalance = np.abs(
        np.log((target / root + _SLACK_CHARACTERS) / (source * root + _SLACK_CHARACTERS))
    )
    faults = {
        "empty": empty,
        "copy": copy,
        "length": imbalance > np.log(options.max_length_ratio),
        "score": scores <= least_score,
    }
    failed = np.stack(list(faults.values()))
    keep = ~failed.any(axis=0)
    return {
        "length_ratio": pa.array(target / np.maximum(source, 1), mask=empty),
        "copy": pa.array(copy),
        "keep": pa.array(keep),
        "reason": pa.array(list(faults)).take(pa.array(failed.argmax(axis=0), mask=keep)),
    }


def _copies(sides: list[Sentences]) -> BoolArray:
    """Whether nearly all of each side's letters are in words that the other side has too."""
    words = fold(pa.concat_arrays([side.words for side in sides]))
    letters = np.asarray(pc.count_substring_regex(words, r"\pL"))
    folded_ids = np.asarray(pc.dictionary_encode(words).indices)
    ids = sides[0].ids, sides[1].ids + len(sides[0].words)
    keys = [owners_of(sides[n].offsets) << 32 | folded_ids[ids[n]] for n in range(2)]  # Row, word.
    copy = np.ones(len(sides[0].offsets) - 1, np.bool_)
    for n, side in enumerate(sides):
        shared = row_sums(letters[ids[n]] * np.isin(keys[n], keys[1 - n]), side.offsets)
        copy &= shared > COPIED_SHARE * row_sums(letters[ids[n]], side.offsets)
    return copy
