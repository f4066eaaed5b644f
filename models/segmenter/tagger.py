"""The character model: a conditional random field over the cuts between units.

A unit's tag says whether there is a cut before it and after it. Its features are the unit, each
neighbour, the pair that it makes with each, and the pattern of the three units' classes.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gramline.core.arrays import (
    Array,
    ByteArray,
    Float32Array,
    Int32Array,
    Int64Array,
    frozen,
)
from gramline.core.intrinsics import prefetch
from gramline.core.kernels import inline, kernel
from gramline.models.segmenter.trie import link_keys
from gramline.models.segmenter.units import (
    ADDRESS,
    FIRST_CHARACTER,
    GAP,
    PERCENTAGE,
    RARE_IDEOGRAPH,
    SYMBOLS,
)
from gramline.models.shards import Shards
from gramline.models.trace import Trace

SCALE = 1 << 12  # Scores are integers in these parts of a nat, so sums are exact.
PATTERNS = 1 << 12
_GAP, _SIGN, IDEOGRAPH, _NUMERAL, _DATE, _NUMBER, _LATIN = range(7)

_RATE = 0.3
_MARGIN = 2.0  # Each wrong tag gets this start in training (Gimpel and Smith 2010).
_TEMPERATURE = 3.0  # Training leaves the weights this much too sure of held-out text.
_SETTLED = 0.995  # A tag this likely moves no weight, which leaves many pairs without any.


def _classes() -> ByteArray:
    classes = np.full(SYMBOLS, _SIGN, np.uint8)
    # Thai and Lao, Myanmar, Khmer, kana, and Chinese characters.
    for first, last in (
        (0x0E00, 0x0EFF),
        (0x1000, 0x109F),
        (0x1780, 0x17FF),
        (0x3040, 0x30FA),
        (0x30FC, 0x30FF),
        (0x3400, 0x9FFF),
        (0xF900, 0xFAFF),
        (RARE_IDEOGRAPH, RARE_IDEOGRAPH),
    ):
        classes[first : last + 1] = IDEOGRAPH
    classes[[ord(numeral) for numeral in "零〇○一二三四五六七八九十百千万亿两萬億兩"]] = _NUMERAL
    classes[[ord(date) for date in "年月日时分時"]] = _DATE
    classes[ADDRESS:PERCENTAGE], classes[PERCENTAGE:FIRST_CHARACTER] = _LATIN, _NUMBER
    classes[GAP] = _GAP
    return frozen(classes)


CLASSES = _classes()


def are_letters(symbols: Array) -> Array:
    """Which symbols are letters of a script that is written without spaces."""
    return (CLASSES[symbols] >= IDEOGRAPH) & (CLASSES[symbols] <= _DATE)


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
    repeats = (before == symbol) + 2 * (symbol == after) + 4 * (before == after)
    return np.uint32(((repeats * 8 + classes[before]) * 8 + classes[symbol]) * 8 + classes[after])


def train_tagger(shards: Shards, epochs: int, seed: int, trace: Trace) -> Tagger:
    """Each shard has `symbols`, with a GAP around each line, and the `cuts` before them."""

    def keys_of(symbols: Array) -> Int64Array:
        return link_keys(symbols[:-1], symbols[1:])

    pairs, local = np.zeros(0, np.int64), Shards()
    for shard in shards:
        keys, numbers = np.unique(keys_of(shard["symbols"]), return_inverse=True)
        local.add({"keys": keys, "numbers": numbers.astype(np.int32)})
        pairs = np.union1d(pairs, keys)
    first_pair = 3 * SYMBOLS + PATTERNS
    # For each feature: four weights, then AdaGrad's sum of squared gradients for each.
    weights = np.zeros((first_pair + 2 * len(pairs), 8), np.float32)
    weights[:, 4:] = 1
    random = np.random.default_rng(seed)
    for _ in trace.iterate("characters", epochs):
        total = units = 0.0
        for number in random.permutation(len(shards)):
            symbols, cuts, own = shards[number]["symbols"], shards[number]["cuts"], local[number]
            features = (first_pair + 2 * np.searchsorted(pairs, own["keys"]))[own["numbers"]]
            gaps = np.flatnonzero(symbols == GAP)
            order = random.permutation(len(gaps) - 1)
            room = int(np.diff(gaps).max())
            total += _descend(symbols, cuts, features, CLASSES, gaps, order, room, weights)
            units += len(symbols) - len(gaps)
        trace.record(total / units)
    pair_weights = _by_cuts(weights[first_pair:], 2)
    used = pair_weights.any(axis=1)
    return Tagger(
        _by_cuts(weights[: 3 * SYMBOLS], 3),
        _by_cuts(weights[3 * SYMBOLS : first_pair], 1),
        pairs[used],
        pair_weights[used],
    )


def _by_cuts(weights: Float32Array, reach: int) -> Int32Array:
    """Weights of the tags of `reach` units in a row, less what all segmentations share."""
    middle, last, first, only = weights[:, :4].reshape(-1, reach, 4).transpose(2, 0, 1)
    cuts = np.pad(first - middle, ((0, 0), (0, 1))) + np.pad(last - middle, ((0, 0), (1, 0)))
    alone = only - first - last + middle
    return np.asarray(np.rint(SCALE / _TEMPERATURE * np.hstack([cuts, alone])), np.int32)


@kernel
def _descend(
    symbols: Array,
    cuts: ByteArray,
    pairs: Int64Array,
    classes: ByteArray,
    gaps: Int64Array,
    order: Int64Array,
    room: int,
    weights: Float32Array,
) -> float:
    """One step for each line. Gives the log-likelihood. Tag 2a + b has cuts a before, b after."""
    features, odds = np.empty((room, 6), np.uint32), np.empty((room, 4))
    forward, total = np.empty((room, 2)), 0.0
    for line in order:
        first, length = gaps[line] + 1, gaps[line + 1] - gaps[line] - 1
        for i in range(length):
            u = first + i
            before, symbol, after = symbols[u - 1], symbols[u], symbols[u + 1]
            features[i, 0], features[i, 1] = 3 * after, 3 * symbol + 1
            features[i, 2] = 3 * before + 2
            features[i, 3] = 3 * SYMBOLS + pattern_of(classes, before, symbol, after)
            features[i, 4], features[i, 5] = pairs[u], pairs[u - 1] + 1
            prefetch(weights, 8 * pairs[u])
        forward[0, 0], forward[0, 1] = 0.0, 1.0
        for i in range(length):
            gold = 2 * cuts[first + i] + cuts[first + i + 1]
            for tag in range(4):
                odds[i, tag] = _MARGIN * (tag != gold)
                for k in range(6):
                    odds[i, tag] += weights[features[i, k], tag]
            right = odds[i, gold]
            for tag in range(4):
                odds[i, tag] = math.exp(odds[i, tag] - right)
            joined = forward[i, 0] * odds[i, 0] + forward[i, 1] * odds[i, 2]
            cut = forward[i, 0] * odds[i, 1] + forward[i, 1] * odds[i, 3]
            forward[i + 1, 0], forward[i + 1, 1] = joined / (joined + cut), cut / (joined + cut)
            total -= math.log(joined + cut if i + 1 < length else cut)
        joined, cut = 0.0, 1.0  # The backward sums, after unit i.
        for i in range(length - 1, -1, -1):
            for tag in range(4):
                odds[i, tag] *= cut if tag & 1 else joined
            joined, cut = odds[i, 0] + odds[i, 1], odds[i, 2] + odds[i, 3]
            whole = forward[i, 0] * joined + forward[i, 1] * cut
            joined, cut = joined / (joined + cut), cut / (joined + cut)
            gold = 2 * cuts[first + i] + cuts[first + i + 1]
            if forward[i, gold >> 1] * odds[i, gold] < _SETTLED * whole:
                for tag in range(4):
                    gradient = (tag == gold) - forward[i, tag >> 1] * odds[i, tag] / whole
                    for k in range(6):
                        feature = features[i, k]
                        weights[feature, 4 + tag] += gradient * gradient
                        step = _RATE / math.sqrt(weights[feature, 4 + tag])
                        weights[feature, tag] += step * gradient
    return total
