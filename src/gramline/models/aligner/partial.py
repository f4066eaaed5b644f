"""Partial translations: pairs in which a side was cut off, or has a sentence too many.

Training does each kind of damage to a sample of its own pairs, and fits a logistic regression that
tells those from the sample. So the corpus decides how far lengths and links can be trusted.
"""

from collections.abc import Callable, Sequence

import numpy as np

from gramline.core.arrays import (
    Array,
    Arrays,
    BoolArray,
    Float64Array,
    joined_ranges,
    offsets_of,
    owners_of,
)
from gramline.models.aligner.pairs import Pairs, row_sums
from gramline.models.aligner.words import LEVELS
from gramline.models.common.parallel_text import (
    LETTER_OR_DIGIT,
    SIDES,
    Text,
    ends_sentence,
)
from gramline.models.text.patterns import has

MakePairs = Callable[[Sequence[Text]], Pairs]

_SAMPLE_TOKENS, _LEAST_PAIRS = 40_000, 100
_KEPT_SHARES = 0.35, 0.65  # The least and the most that is left of a side that is cut off.
_KEPT_ENDING_SHARE = 0.25  # Of the sides that are cut off, these keep their last token.
_LOST_ENDING_SHARE = 0.05  # Of the sound sides, these lose their last punctuation mark.
_MOST_LOG_ODDS = 50
_LINK_THRESHOLD = 0.5
_STRAY_LINK_SHARE = 0.25  # How often a word with no translation links, against one with.
_FITS, _SUSPECT_ODDS = 4, 5.0
_RIDGE, _NEWTON_STEPS, _SMALL_STEP = 1.0, 12, 0.05


def learn_weights(sides: Sequence[Text], make_pairs: MakePairs, seed: int) -> Arrays:
    """For each kind of damage, the features' weights in its log odds. Too few pairs give none."""
    random = np.random.default_rng(seed)
    order = random.permutation(len(sides[0].offsets) - 1)
    sizes = sum(np.diff(side.offsets)[order] for side in sides)
    rows = order[np.cumsum(sizes) <= _SAMPLE_TOKENS]
    if len(rows) < _LEAST_PAIRS:
        return {}
    source, target = (side.take(rows) for side in sides)
    sound_sides = [_without_some_endings(side, random) for side in (source, target)]
    sound = _features(sound_sides, make_pairs(sound_sides))
    damaged = [
        _features(pair, make_pairs(pair))
        for damage in (_cut_off, _with_another_sentence)
        for pair in ([damage(source, random), target], [source, damage(target, random)])
    ]
    # The corpus has partial pairs already, so each fit leaves out those that the last suspected.
    trusted, weights = np.ones(len(rows), np.bool_), np.zeros((len(damaged), sound.shape[1]))
    for _ in range(_FITS):
        for features, kind_weights in zip(damaged, weights, strict=True):
            _regress(sound[trusted], features[trusted], kind_weights)
        trusted = _log_odds(sound, weights) < np.log(_SUSPECT_ODDS)
    return {"partial_weights": weights}


def odds(sides: Sequence[Text], pairs: Pairs, weights: Float64Array) -> Float64Array:
    """How many times likelier each pair is under some kind of damage than as a sound pair."""
    log_odds = _log_odds(_features(sides, pairs), weights)
    return np.asarray(np.exp(np.minimum(log_odds, _MOST_LOG_ODDS)))


def _log_odds(features: Float64Array, weights: Float64Array) -> Float64Array:
    return np.asarray(np.einsum("nk,dk->nd", features, weights).max(axis=1))


def _features(sides: Sequence[Text], pairs: Pairs) -> Float64Array:
    links = pairs.align("agreement", _LINK_THRESHOLD, scored=False).links
    characters = [side.characters() + 1 for side in sides]
    tokens = [np.diff(side.offsets) + 1 for side in sides]
    size = np.log(tokens[0] + tokens[1])
    features = [np.ones(len(size)), size]
    for lengths in characters, tokens:
        # The longer a pair is, the less its ratio varies (Gale and Church 1993).
        ratio = np.log(lengths[1] / lengths[0])
        features += [ratio, ratio * size]
    for name, side, linked_tokens in zip(SIDES, sides, links[:2], strict=True):
        linked = np.zeros(len(side.ids), np.bool_)
        linked[linked_tokens] = True
        features += _link_features(side, linked, _link_rates(pairs.parameters, name)[side.ids])
    inner_ends, unfinished = zip(*map(_endings, sides), strict=True)
    features += [np.sign(inner_ends[1] - inner_ends[0])]
    features += [unfinished[0] & ~unfinished[1], unfinished[1] & ~unfinished[0]]
    return np.stack(features, axis=1)


def _link_rates(parameters: Arrays, side: str) -> Float64Array:
    """How often each word is expected to link. Little is expected of a rare one."""
    occurrences = np.append(parameters[f"{side}_occurrences"], 0)
    links = np.minimum(np.append(parameters[f"{side}_links"], 0), occurrences)
    ids = np.minimum(parameters[f"{side}_classes"][::LEVELS], len(links) - 1)
    return np.asarray(0.9 * (links[ids] + 0.5) / (occurrences[ids] + 2))


def _link_features(side: Text, linked: BoolArray, rates: Float64Array) -> list[Float64Array]:
    """The share of words that link, and the evidence that the side's start or end has no match."""
    offsets, rows = side.offsets, owners_of(side.offsets)
    share = (row_sums(linked * rates, offsets) + 0.5) / (row_sums(rates, offsets) + 1)
    # Each token's log odds of having no translation in the pair.
    evidence = np.log(
        np.where(linked, _STRAY_LINK_SHARE, (1 - _STRAY_LINK_SHARE * rates) / (1 - rates))
    )
    evidence *= has(side.words, LETTER_OR_DIGIT)[side.ids]
    running = np.append(0, np.cumsum(evidence))
    features = [share]
    for sums in running[1:] - running[offsets[rows]], running[offsets[rows + 1]] - running[:-1]:
        strongest = np.zeros(len(share))
        np.maximum.at(strongest, rows, sums)
        features.append(2 * np.log1p(strongest))
    return [*features, np.maximum(features[1], features[2])]


def _endings(side: Text) -> tuple[Float64Array, BoolArray]:
    """For each row, how many sentences end before a word, and whether it ends in a word."""
    is_word = has(side.words, LETTER_OR_DIGIT)[side.ids]
    before_word = np.append(is_word, False)
    before_word[side.offsets] = False
    inner_ends = row_sums(ends_sentence(side.words)[side.ids] & before_word[1:], side.offsets)
    return inner_ends, np.append(False, is_word)[side.offsets[1:]]


def _joined(side: Text, *spans: tuple[Array, Array]) -> Text:
    """Rows made of spans of the side's tokens. Each span has a start and a size for every row."""
    starts, sizes = (np.stack(column, axis=1) for column in zip(*spans, strict=True))
    ids = side.ids[joined_ranges(starts.ravel(), sizes.ravel())]
    return Text(side.words, ids, offsets_of(sizes.sum(axis=1)))


def _cut_off(side: Text, random: np.random.Generator) -> Text:
    lengths = np.diff(side.offsets)
    kept = np.rint(lengths * random.uniform(*_KEPT_SHARES, len(lengths))).astype(np.int64).clip(1)
    ending = (random.random(len(lengths)) < _KEPT_ENDING_SHARE) & (kept > 1)
    return _joined(side, (side.offsets[:-1], kept - ending), (side.offsets[1:] - 1, ending))


def _with_another_sentence(side: Text, random: np.random.Generator) -> Text:
    rows = np.arange(len(side.offsets) - 1)
    others, is_after = np.roll(rows, 1), random.random(len(rows)) < 0.5
    pieces = np.where(is_after, rows, others), np.where(is_after, others, rows)
    return _joined(side, *((side.offsets[piece], np.diff(side.offsets)[piece]) for piece in pieces))


def _without_some_endings(side: Text, random: np.random.Generator) -> Text:
    """A missing full stop alone must not condemn a pair, however tidy the corpus is."""
    lengths, (_, unfinished) = np.diff(side.offsets), _endings(side)
    lost = (random.random(len(lengths)) < _LOST_ENDING_SHARE) & ~unfinished & (lengths > 1)
    return _joined(side, (side.offsets[:-1], lengths - lost))


def _regress(sound: Float64Array, damaged: Float64Array, weights: Float64Array) -> None:
    """Moves `weights` to those of a ridge logistic regression, by Newton's method."""
    features = np.vstack([sound, damaged]).T.copy()
    labels, ridge = np.repeat([0, 1], [len(sound), len(damaged)]), _RIDGE * np.eye(len(weights))
    ridge[0, 0] /= 100  # The first feature is the constant.
    # The products are so small that the threads behind `@` would take far longer than einsum.
    for _ in range(_NEWTON_STEPS):
        probs = (1 + np.tanh(np.einsum("k,kn", weights, features) / 2)) / 2
        curvature = np.einsum("jn,kn", features * (probs * (1 - probs)), features) + ridge
        slopes = np.einsum("kn,n", features, labels - probs) - ridge @ weights
        step = np.linalg.solve(curvature, slopes)
        weights += step
        if np.abs(step).max() < _SMALL_STEP:
            return
