"""Which pairs to keep, and why the others are dropped."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import Arrays, BoolArray, Float64Array, joined_ranges, offsets_of
from gramline.models.aligner import foreign, partial
from gramline.models.aligner.corpus import Corpus
from gramline.models.aligner.pairs import Pairs, row_sums
from gramline.models.aligner.params import AlignerOptions
from gramline.models.aligner.words import Words, fold
from gramline.models.common.parallel_text import SIDES, Sentences, read_nonempty_pairs
from gramline.models.contract import State
from gramline.models.text.tokenizer import Tokenizer

COPIED_SHARE = 0.9
_NATIVE_LOG_RATIO = -2.0  # A word below this belongs to its side's language.
SAMPLE_ROWS, SAMPLE_BYTES = 4000, 2 << 20
_CALIBRATION_TOKENS = 80_000
_CHECK_NAMES = re.compile("^partial_|_usual")  # What `partial` and `foreign` save.
_SLACK_CHARACTERS = 8  # Added to both sides, since short sentences differ widely in length.


def mismatched_scores(corpus: Corpus, parameters: Arrays, seed: int) -> Float64Array:
    """The sorted scores of some of the corpus's sources, each with another pair's target."""
    (source, target), (source_offsets, target_offsets) = corpus.spaced_pairs(_CALIBRATION_TOKENS)
    cycle = np.random.default_rng(seed).permutation(len(source_offsets) - 1)
    if len(cycle) < 2:
        return np.zeros(1)
    others = np.roll(cycle, 1)[np.argsort(cycle)]  # Each pair's predecessor in a random cycle.
    sizes = np.diff(target_offsets)[others]
    mismatched = target[joined_ranges(target_offsets[others], sizes)]
    pairs = Pairs([source, mismatched], [source_offsets, offsets_of(sizes)], parameters)
    return np.sort(pairs.scores(pairs.align(None)))


def learn_checks(
    sample: pa.RecordBatch, tokenizer: Tokenizer, make_pairs: partial.MakePairs, seed: int
) -> State:
    """What the checks for foreign and partial pairs need. A small sample gives none of it."""
    sides = read_nonempty_pairs(sample, lambda texts, _: Sentences.read(texts, tokenizer))
    checks = State(partial.learn_weights([side.text for side in sides], make_pairs, seed))
    for side in SIDES:
        languages = foreign.learn_languages(sample.column(side), side)
        checks.arrays |= languages.arrays
        checks.meta |= languages.meta
    return checks


def saved_checks(state: State) -> State:
    """What `learn_checks` added to a model."""
    arrays = {name: state.arrays[name] for name in state.arrays if _CHECK_NAMES.search(name)}
    return State(arrays, {key: state.meta[key] for key in state.meta if _CHECK_NAMES.search(key)})


def cleaning_columns(
    batch: pa.RecordBatch,
    sides: list[Sentences],
    pairs: Pairs,
    *,
    low_score: BoolArray,
    words: list[Words],
    state: State,
    options: AlignerOptions,
) -> dict[str, pa.Array]:
    texts = [side.text for side in sides]
    source, target = (text.characters() for text in texts)
    log_ratios = foreign.side_log_ratios(sides, words, state)
    empty, copy = np.minimum(source, target) == 0, _copies(sides, log_ratios)
    # Scaled by this, the two sides are usually of equal length.
    root = np.sqrt(state.meta["length_ratio"])
    imbalance = np.abs(
        np.log((target / root + _SLACK_CHARACTERS) / (source * root + _SLACK_CHARACTERS))
    )
    crossed = list(map(foreign.on_wrong_side, sides, log_ratios))
    wrong_language = crossed[0] | crossed[1]
    for side, other in zip(SIDES, SIDES[::-1], strict=True):
        wrong_language |= foreign.is_foreign(batch.column(side), batch.column(other), side, state)
    weights = state.arrays.get("partial_weights")
    odds = np.zeros(len(batch)) if weights is None else partial.odds(texts, pairs, weights)
    faults = {
        "empty": empty,
        "copy": copy,
        "swapped": crossed[0] & crossed[1],
        "language": wrong_language & options.check_language,
        "length": imbalance > np.log(options.max_length_ratio),
        "score": low_score,
        "partial": odds > options.max_partial_odds,
    }
    failed = np.stack(list(faults.values()))
    keep = ~failed.any(axis=0)
    return {
        "length_ratio": pa.array(target / np.maximum(source, 1), mask=empty),
        "copy": pa.array(copy),
        "partial_odds": pa.array(odds, mask=empty | (weights is None)),
        "keep": pa.array(keep),
        "reason": pa.array(list(faults)).take(pa.array(failed.argmax(axis=0), mask=keep)),
    }


def _copies(sides: list[Sentences], log_ratios: list[Float64Array]) -> BoolArray:
    """Whether nearly all of each side's letters are in words that the other side has too.

    A list of names is no copy if each side has a word of its language, such as Mr and Monsieur.
    """
    words = fold(pa.concat_arrays([side.words for side in sides]))
    letters = np.asarray(pc.count_substring_regex(words, r"\pL"))
    folded_ids = np.asarray(pc.dictionary_encode(words).indices)
    ids = sides[0].ids, sides[1].ids + len(sides[0].words)
    texts = [(folded_ids[ids[n]], sides[n].offsets) for n in range(2)]
    copy, translated = np.ones((2, len(sides[0].offsets) - 1), np.bool_)
    for n, side in enumerate(sides):
        sizes, shared = letters[ids[n]], foreign.in_other_row(*texts[n], *texts[1 - n])
        shared_letters = row_sums(sizes * shared, side.offsets)
        copy &= shared_letters > COPIED_SHARE * row_sums(sizes, side.offsets)
        is_native = ~shared & (log_ratios[n] < _NATIVE_LOG_RATIO)
        translated &= row_sums(sizes * is_native, side.offsets) > 0
    return np.asarray(copy & ~translated)
