"""The character model: a conditional random field over the cuts between units.

A unit's tag says whether there is a cut before it and after it. Its features are the unit, each
neighbour, the pair that it makes with each, and the pattern of the three units' classes.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gramline.core.arrays import Array, ByteArray, Float32Array, Int32Array, Int64Array, frozen
from gramline.core.memory import check_fits
from gramline.kernels import inline, kernel
from gramline.kernels.intrinsics import prefetch
from gramline.kernels.simd import aligned_zeros
from gramline.models.common.perfect_hash import place_keys, slot_of
from gramline.models.common.trace import Trace
from gramline.models.segmenter.corpus import Shard
from gramline.models.segmenter.trie import link_key, link_keys, union
from gramline.models.segmenter.units import (
    ADDRESS,
    FIRST_CHARACTER,
    GAP,
    PERCENTAGE,
    RARE_IDEOGRAPH,
    SYMBOLS,
)

SCALE = 1 << 12  # Scores are nats times this, as integers, so that sums are exact.
PATTERNS = 1 << 12
_GAP, _SIGN, _IDEOGRAPH, _NUMERAL, _DATE, _NUMBER, _LATIN = range(7)

_FIRST_PAIR = 3 * SYMBOLS + PATTERNS  # Features are three for each symbol, patterns, then pairs.
_BYTES_PER_PAIR = 200
_SMALL = 1e-30  # Sums are scaled back to 1 when they pass this or its inverse.
_LEARNING_RATE = 0.3
_WRONG_TAG_BONUS = 2.0  # The margin of softmax-margin training (Gimpel and Smith 2010).
_TEMPERATURE = 3.0  # Training leaves the weights this much too sure of held-out text.
_SURE_ENOUGH = 0.995  # A tag this likely moves no weight, which leaves many pairs without any.


def _classes() -> ByteArray:
    classes = np.full(SYMBOLS, _SIGN, np.uint8)
    for first, last in (
        (0x0E00, 0x0EFF),  # Thai and Lao.
        (0x1000, 0x109F),  # Myanmar.
        (0x1780, 0x17FF),  # Khmer.
        (0x3040, 0x30FA),  # Kana, up to the middle dot,
        (0x30FC, 0x30FF),  # and after it.
        (0x3400, 0x9FFF),  # Chinese characters,
        (0xF900, 0xFAFF),  # and their compatibility forms.
        (RARE_IDEOGRAPH, RARE_IDEOGRAPH),
    ):
        classes[first : last + 1] = _IDEOGRAPH
    classes[[ord(numeral) for numeral in "零〇○一二三四五六七八九十百千万亿两萬億兩"]] = _NUMERAL
    classes[[ord(date) for date in "年月日时分時"]] = _DATE
    classes[ADDRESS:PERCENTAGE], classes[PERCENTAGE:FIRST_CHARACTER] = _LATIN, _NUMBER
    classes[GAP] = _GAP
    return frozen(classes)


CLASSES = _classes()


def are_letters(symbols: Array) -> Array:
    """Which symbols are letters of a script that is written without spaces."""
    return (CLASSES[symbols] >= _IDEOGRAPH) & (CLASSES[symbols] <= _DATE)


class Tagger(NamedTuple):
    """A segmentation scores the sum of `cut` over its cuts, and of `alone` over one-unit words.

    A feature that reaches n units has n + 1 columns for the cuts around them, then n for `alone`.
    """

    units: Int32Array  # [symbol, 7]: it reaches the unit and its neighbours.
    patterns: Int32Array  # [pattern, 3]
    pairs: Int64Array  # As keys of a trie, in order.
    pair_weights: Int32Array  # [pair, 5]


def blank_tagger() -> Tagger:
    units, patterns = np.zeros((SYMBOLS, 7), np.int32), np.zeros((PATTERNS, 3), np.int32)
    return Tagger(units, patterns, np.zeros(0, np.int64), np.zeros((0, 5), np.int32))


@inline
def pattern_of(classes: ByteArray, before: Any, symbol: Any, after: Any) -> Any:
    """Packs the classes of three units in a row, and which of those units are equal."""
    repeats = (before == symbol) + 2 * (symbol == after) + 4 * (before == after)
    return np.uint32(((repeats * 8 + classes[before]) * 8 + classes[symbol]) * 8 + classes[after])


def train_tagger(shards: list[Shard], epochs: int, seed: int, trace: Trace) -> Tagger:
    pairs = np.zeros(0, np.int64)
    for symbols, _ in shards:
        pairs = union(pairs, link_keys(symbols[:-1], symbols[1:]))
        what = f"The weights of over {len(pairs):,} distinct pairs of characters"
        check_fits(len(pairs) * _BYTES_PER_PAIR, what, "train on less text")
    pilots, slots, size = place_keys(pairs)
    # For each feature: four weights, then AdaGrad's sum of squared gradients for each.
    weights = aligned_zeros(_FIRST_PAIR + 2 * size)
    weights[:, 4:] = 1
    random = np.random.default_rng(seed)
    for _ in trace.iterate("characters", epochs):
        total = units = 0.0
        for number in random.permutation(len(shards)):
            gaps = np.flatnonzero(shards[number].symbols == GAP)
            order, longest = random.permutation(len(gaps) - 1), int(np.diff(gaps).max())
            features = np.empty((longest, 6), np.uint32)
            scratch = features, np.empty((longest, 4)), np.empty((longest, 2))
            total += _train_on_shard(shards[number], pilots, CLASSES, gaps, order, scratch, weights)
            units += len(shards[number].symbols) - len(gaps)
        trace.record(total / units)
    by_pair = weights[_FIRST_PAIR:].reshape(size, 2, 8)
    used = np.flatnonzero(np.take(by_pair[:, :, :4].any(axis=(1, 2)), slots))
    return Tagger(
        units=_cut_weights(weights[: 3 * SYMBOLS], reach=3),
        patterns=_cut_weights(weights[3 * SYMBOLS : _FIRST_PAIR], reach=1),
        pairs=pairs[used],
        pair_weights=_cut_weights(by_pair[slots[used]].reshape(-1, 8), reach=2),
    )


def _cut_weights(weights: Float32Array, reach: int) -> Int32Array:
    """Turns the tag weights of `reach` units in a row into the columns of a `Tagger`."""
    middle, last, first, only = weights[:, :4].reshape(-1, reach, 4).transpose(2, 0, 1)
    cuts = np.pad(first - middle, ((0, 0), (0, 1))) + np.pad(last - middle, ((0, 0), (1, 0)))
    alone = only - first - last + middle
    return np.asarray(np.rint(SCALE / _TEMPERATURE * np.hstack([cuts, alone])), np.int32)


@kernel
def _train_on_shard(
    shard: Shard,
    pilots: Array,
    classes: ByteArray,
    gaps: Int64Array,
    order: Int64Array,
    scratch: tuple[Array, Array, Array],
    weights: Float32Array,
) -> float:
    """One AdaGrad step for each line. Gives the log-likelihood.

    A unit's tag is 2 if there is a cut before it, plus 1 if there is one after it.
    """
    (symbols, cuts), (features, odds, forward) = shard, scratch
    size, log_likelihood = (len(weights) - _FIRST_PAIR) // 2, 0.0
    one: Any = np.uint64(1)
    for line in order:
        first, length = np.uint64(gaps[line] + 1), np.uint64(gaps[line + 1] - gaps[line] - 1)
        pair = _FIRST_PAIR + 2 * np.int64(slot_of(link_key(GAP, symbols[first]), pilots, size))
        for i in range(length):
            u = first + i
            before, symbol, after = symbols[u - one], symbols[u], symbols[u + one]
            features[i, 0], features[i, 1] = 3 * after, 3 * symbol + 1
            features[i, 2] = 3 * before + 2
            features[i, 3] = 3 * SYMBOLS + pattern_of(classes, before, symbol, after)
            features[i, 5] = pair + 1
            slot = np.int64(slot_of(link_key(symbol, after), pilots, size))
            features[i, 4] = pair = _FIRST_PAIR + 2 * slot
            prefetch(weights, 8 * pair)
        for i in range(length):
            gold = np.uint64(2 * cuts[first + i] + cuts[first + i + one])
            for tag in range(4):
                score = np.float32(_WRONG_TAG_BONUS * (tag != gold))
                for k in range(6):
                    score += weights[features[i, k], tag]
                odds[i, tag] = score
            gold_score, odds[i, gold] = odds[i, gold], 1.0  # Odds are against the right tag.
            for flips in range(one, np.uint64(4)):
                odds[i, gold ^ flips] = math.exp(odds[i, gold ^ flips] - gold_score)
        joined, cut = 0.0, 1.0  # The forward sums, before unit i.
        for i in range(length):
            forward[i, 0], forward[i, 1] = joined, cut
            joined, cut = (
                joined * odds[i, 0] + cut * odds[i, 2],
                joined * odds[i, 1] + cut * odds[i, 3],
            )
            if not _SMALL < joined + cut < 1 / _SMALL:
                log_likelihood -= math.log(joined + cut)
                joined, cut = joined / (joined + cut), cut / (joined + cut)
        log_likelihood -= math.log(cut)
        joined, cut = 0.0, 1.0  # The backward sums, after unit i.
        for back in range(length):
            i = length - one - back
            for tag in range(4):
                odds[i, tag] *= cut if tag & 1 else joined
            joined, cut = odds[i, 0] + odds[i, 1], odds[i, 2] + odds[i, 3]
            normalizer = forward[i, 0] * joined + forward[i, 1] * cut
            if not _SMALL < joined + cut < 1 / _SMALL:
                joined, cut = joined / (joined + cut), cut / (joined + cut)
            gold = np.uint64(2 * cuts[first + i] + cuts[first + i + one])
            if forward[i, gold >> one] * odds[i, gold] < _SURE_ENOUGH * normalizer:
                for tag in range(4):
                    posterior = forward[i, tag >> 1] * odds[i, tag] / normalizer
                    gradient = np.float32((tag == gold) - posterior)
                    for k in range(6):
                        feature = features[i, k]
                        weights[feature, 4 + tag] += gradient * gradient
                        step = np.float32(_LEARNING_RATE) / np.sqrt(weights[feature, 4 + tag])
                        weights[feature, tag] += step * gradient
    return log_likelihood
