"""Weights that maximise the BLEU of expected statistics over n-best lists (Smith and Eisner 2006).

Unlike BLEU itself that is smooth, so its optimum moves little from one set of pairs to another.
"""

from typing import NamedTuple

import numpy as np

from gramline.core.arrays import (
    Float32Array,
    Float64Array,
    Int64Array,
    frozen,
    offsets_of,
    owners_of,
)
from gramline.core.threads import parallel_ranges
from gramline.kernels import vector_kernel
from gramline.kernels.hashing import hash_pieces
from gramline.models.aligner.sentences import Text
from gramline.models.common.trace import Trace
from gramline.models.translator.decoder import Decoder
from gramline.models.translator.features import FIRST_LM, UNKNOWN
from gramline.models.translator.scoring import WORD_ORDER, bleu, bleu_statistics

LISTED = 60
SHARPNESS = 2.0  # Scores are multiplied by this before the softmax.
ANCHOR = 0.002  # The price, in log BLEU, of a squared step away from the weights that made a list.
BEAM_SHARE = 0.5
_SENTENCES_AT_ONCE = 128


class _Lists(NamedTuple):
    sentences: Int64Array
    features: Float32Array
    statistics: Float32Array


def tune(decoder: Decoder, pairs: list[Text], weights: Float64Array, trace: Trace) -> Float64Array:
    """Pairs have the decoder's word ids, or -1. A word passed through matches any unknown one."""
    lists: list[_Lists] = []
    for _ in trace.iterate("tuning", decoder.params.tuning_rounds):
        found = _list(decoder, pairs[0], pairs[1], weights)
        best = np.flatnonzero(np.diff(found.sentences, prepend=-1))
        with np.errstate(all="ignore"):
            trace.record(float(bleu(*found.statistics[best].sum(axis=0, dtype=float))))
        lists = [_distinct([*lists, found])]
        weights = _optimize(lists[0], weights)
    return weights


def _list(decoder: Decoder, source: Text, reference: Text, weights: Float64Array) -> _Lists:
    beam = max(int(decoder.params.beam * BEAM_SHARE), 1)

    def some(start: int, stop: int) -> _Lists:
        _, ids, offsets = source.rows(np.arange(start, stop))
        found = decoder(ids, offsets, weights, beam, LISTED)
        words = np.maximum(found.words, -1)
        sentences = start + owners_of(found.offsets)
        statistics = bleu_statistics(
            words, found.word_offsets, reference.ids, reference.offsets, sentences
        )
        return _Lists(sentences, found.features.astype(np.float32), statistics.astype(np.float32))

    return _joined(parallel_ranges(some, len(source.offsets) - 1, _SENTENCES_AT_ONCE))


def _joined(lists: list[_Lists]) -> _Lists:
    return _Lists(*(np.concatenate(column) for column in zip(*lists, strict=True)))


def _distinct(lists: list[_Lists]) -> _Lists:
    """Sorted by sentence. Translations with equal features are the same."""
    joined = _joined(lists)
    hashes, data = np.zeros(len(joined.sentences), np.uint64), joined.features.view(np.uint8)
    hash_pieces(frozen(data.ravel()), np.arange(len(data) + 1) * data.shape[1], hashes)
    _, kept = np.unique(joined.sentences << 40 | (hashes >> 24).astype(np.int64), return_index=True)
    return _Lists(joined.sentences[kept], joined.features[kept], joined.statistics[kept])


def _optimize(lists: _Lists, start: Float64Array) -> Float64Array:
    from scipy.optimize import minimize

    offsets, shares = (
        offsets_of(np.bincount(lists.sentences)),
        np.empty(len(lists.sentences), np.float32),
    )
    # An unknown word's cost is not for tuning to remove, and a model without weight is not asked.
    free = (np.arange(len(start)) < FIRST_LM) | (start != 0)
    free[UNKNOWN] = False

    def loss(weights: Float64Array) -> tuple[float, Float64Array]:
        expected, gradient = np.ones(lists.statistics.shape[1]), np.zeros(len(weights))
        _expect(lists, offsets, (SHARPNESS * weights).astype(np.float32), shares, expected)
        length, matches, totals = (
            expected[0],
            expected[1 : 1 + WORD_ORDER],
            expected[1 + WORD_ORDER :],
        )
        # A soft minimum, so that the brevity penalty has a slope where the lengths meet.
        excess = 200 * (length / totals[0] - 1)
        value = np.log(matches / totals).mean() - np.logaddexp(0, excess) / 200
        slopes = np.concatenate([[0], 1 / matches, -1 / totals]) / WORD_ORDER
        slopes[1 + WORD_ORDER] += (1 + np.tanh(excess / 2)) / 2 * length / totals[0] ** 2
        _differentiate(lists, offsets, slopes.astype(np.float32), shares, gradient)
        step = weights - start
        return ANCHOR * (step**2).sum() - value, (2 * ANCHOR * step - SHARPNESS * gradient) * free

    found = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxfun": 30, "ftol": 1e-5})
    return np.asarray(found.x)


@vector_kernel
def _expect(
    lists: _Lists,
    offsets: Int64Array,
    weights: Float32Array,
    shares: Float32Array,
    expected: Float64Array,
) -> None:
    """Fills `shares` with each list's softmax, and adds up the statistics under it."""
    _, features, statistics = lists
    for sentence in range(offsets.size - 1):
        first, last = np.uint64(offsets[sentence]), np.uint64(offsets[sentence + 1])
        best, total = np.float32(-np.inf), np.float32(0)
        for n in range(first, last):
            score = np.float32(0)
            for k in range(weights.size):
                score += weights[k] * features[n, k]
            shares[n], best = score, max(best, score)
        for n in range(first, last):
            shares[n] = np.exp(shares[n] - best) if shares[n] > best - 12 else 0
            total += shares[n]
        for n in range(first, last):
            shares[n] /= total
            for k in range(expected.size if shares[n] else 0):
                expected[k] += shares[n] * statistics[n, k]


@vector_kernel
def _differentiate(
    lists: _Lists,
    offsets: Int64Array,
    slopes: Float32Array,
    shares: Float32Array,
    gradient: Float64Array,
) -> None:
    """Adds each list's covariance of the features with the statistics' linear gain."""
    _, features, statistics = lists
    for sentence in range(offsets.size - 1):
        mean = 0.0
        for centred in range(2):
            for n in range(np.uint64(offsets[sentence]), np.uint64(offsets[sentence + 1])):
                if shares[n]:
                    gain = 0.0
                    for k in range(slopes.size):
                        gain += slopes[k] * statistics[n, k]
                    if not centred:
                        mean += shares[n] * gain
                    for k in range(gradient.size * centred):
                        gradient[k] += shares[n] * (gain - mean) * features[n, k]
