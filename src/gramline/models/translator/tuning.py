"""Weights that maximise the BLEU of expected statistics over n-best lists (Smith and Eisner 2006).

That objective is smooth, unlike BLEU, so its optimum moves little from one set of pairs to another.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from gramline.core.arrays import Array, Float32Array, Float64Array, frozen, offsets_of, owners_of
from gramline.core.memory import release_freed
from gramline.core.spill import Spill
from gramline.core.threads import parallel_ranges
from gramline.kernels import inline, vector_kernel
from gramline.kernels.hashing import hash_pieces
from gramline.models.common.fields import concatenated
from gramline.models.common.parallel_text import Text
from gramline.models.common.trace import Trace
from gramline.models.translator.decoder import Decoder
from gramline.models.translator.features import FIRST_LM, UNKNOWN
from gramline.models.translator.scoring import WORD_ORDER, bleu, bleu_statistics

NBEST = 60
SHARPNESS = 2.0  # Scores are multiplied by this before the softmax.
STEP_PENALTY = 0.002  # In log BLEU, for a squared step from the weights that made the lists.
BEAM_SHARE = 0.5  # Of the model's beam.
_BREVITY_SHARPNESS = 200
_NEGLIGIBLE_GAP = 12  # A translation that scores this far below the best has probability 0.
_SENTENCES_AT_ONCE, _ROWS_AT_ONCE = 128, 1 << 15
_MEMORY_SHARE = 0.1  # For the pooled lists.


class _NbestLists(NamedTuple):
    """For each translation: its sentence, its features, and its statistics for BLEU."""

    sentences: Array
    features: Float32Array
    statistics: Float32Array


def tune(decoder: Decoder, pairs: list[Text], weights: Float64Array, trace: Trace) -> Float64Array:
    """Pairs have the decoder's word ids, or -1. A word passed through matches any unknown one."""
    lists: list[_NbestLists] = []
    spill = Spill(_MEMORY_SHARE)
    for _ in trace.iterate("tuning", decoder.params.tuning_rounds):
        new = _translate(decoder, pairs[0], pairs[1], weights)
        best = np.flatnonzero(np.diff(new.sentences, prepend=-1))
        with np.errstate(all="ignore"):
            trace.record(float(bleu(*new.statistics[best].sum(axis=0, dtype=float))))
        lists = [_distinct([*lists, new], spill)]
        del new
        release_freed()
        weights = _optimize(lists[0], weights)
    return weights


def _translate(decoder: Decoder, source: Text, reference: Text, weights: Array) -> _NbestLists:
    beam = max(int(decoder.params.beam * BEAM_SHARE), 1)

    def translate_range(start: int, stop: int) -> _NbestLists:
        _, ids, offsets = source.take(np.arange(start, stop))
        decoded = decoder(ids, offsets, weights, beam, NBEST)
        outputs = np.maximum(decoded.words, -1), decoded.word_offsets
        rows = start + owners_of(decoded.offsets)
        statistics = bleu_statistics(outputs, (reference.ids, reference.offsets), rows)
        return _NbestLists(rows, decoded.features.astype(np.float32), statistics.astype(np.float32))

    count = len(source.offsets) - 1
    return concatenated(parallel_ranges(translate_range, count, _SENTENCES_AT_ONCE))


def _distinct(parts: list[_NbestLists], spill: Spill) -> _NbestLists:
    """The parts as one, sorted by sentence. Translations with equal features are the same."""
    _, kept = np.unique(np.concatenate(list(map(_keys, parts))), return_index=True)
    ends, columns = offsets_of(np.array([len(part.sentences) for part in parts])), []
    for pieces in zip(*parts, strict=True):
        size = len(kept) * pieces[0][0].size
        column = spill.zeros(size, pieces[0].dtype).reshape(-1, *pieces[0].shape[1:])
        for piece, (start, stop) in zip(pieces, pairwise(ends), strict=True):
            rows = np.flatnonzero((kept >= start) & (kept < stop))
            for chunk in np.array_split(rows, 1 + len(rows) // _ROWS_AT_ONCE):
                column[chunk] = piece[kept[chunk] - start]
        columns.append(column)
    return _NbestLists._make(columns)


def _keys(lists: _NbestLists) -> Array:
    hashes, data = np.zeros(len(lists.sentences), np.uint64), lists.features.view(np.uint8)
    hash_pieces(frozen(data.ravel()), np.arange(len(data) + 1) * data.shape[1], hashes)
    return np.asarray(lists.sentences << 40 | (hashes >> 24).astype(np.int64))


def _optimize(lists: _NbestLists, start: Float64Array) -> Float64Array:
    from scipy.optimize import minimize

    offsets = offsets_of(np.bincount(lists.sentences))
    probs = np.empty(len(lists.sentences), np.float32)
    # The cost of unknown words is fixed, and a language model with weight 0 gave no scores.
    tunable = (np.arange(len(start)) < FIRST_LM) | (start != 0)
    tunable[UNKNOWN] = False

    def loss(weights: Float64Array) -> tuple[float, Float64Array]:
        expected, gradient = np.ones(lists.statistics.shape[1]), np.zeros(len(weights))
        _expect(lists, offsets, (SHARPNESS * weights).astype(np.float32), probs, expected)
        length, (matches, totals) = expected[0], np.split(expected[1:], 2)
        # A soft minimum, so that the brevity penalty has a slope where the lengths meet.
        excess = _BREVITY_SHARPNESS * (length / totals[0] - 1)
        log_bleu = np.log(matches / totals).mean() - np.logaddexp(0, excess) / _BREVITY_SHARPNESS
        slopes = np.concatenate([[0], 1 / matches, -1 / totals]) / WORD_ORDER
        slopes[1 + WORD_ORDER] += (1 + np.tanh(excess / 2)) / 2 * length / totals[0] ** 2
        _differentiate(lists, offsets, slopes.astype(np.float32), probs, gradient)
        step = weights - start
        gradient = 2 * STEP_PENALTY * step - SHARPNESS * gradient
        return STEP_PENALTY * (step**2).sum() - log_bleu, gradient * tunable

    options = {"maxfun": 30, "ftol": 1e-5}
    return np.asarray(minimize(loss, start, jac=True, method="L-BFGS-B", options=options).x)


@vector_kernel
def _expect(
    lists: _NbestLists, offsets: Array, weights: Array, probs: Array, expected: Array
) -> None:
    """Fills `probs` with each list's softmax, and adds up the statistics under it."""
    _, features, statistics = lists
    for sentence in range(offsets.size - 1):
        first, last = np.uint64(offsets[sentence]), np.uint64(offsets[sentence + 1])
        best, total = np.float32(-np.inf), np.float32(0)
        for n in range(first, last):
            score = np.float32(0)
            for k in range(weights.size):
                score += weights[k] * features[n, k]
            probs[n], best = score, max(best, score)
        for n in range(first, last):
            probs[n] = np.exp(probs[n] - best) if probs[n] > best - _NEGLIGIBLE_GAP else 0
            total += probs[n]
        for n in range(first, last):
            probs[n] /= total
            for k in range(expected.size if probs[n] else 0):
                expected[k] += probs[n] * statistics[n, k]


@vector_kernel
def _differentiate(
    lists: _NbestLists, offsets: Array, slopes: Array, probs: Array, gradient: Array
) -> None:
    """Adds each list's covariance of the features with the statistics' linear gain."""
    _, features, statistics = lists
    for sentence in range(offsets.size - 1):
        first, last = np.uint64(offsets[sentence]), np.uint64(offsets[sentence + 1])
        mean = 0.0
        for n in range(first, last):
            if probs[n]:
                mean += probs[n] * _gain(slopes, statistics, n)
        for n in range(first, last):
            if probs[n]:
                weight = probs[n] * (_gain(slopes, statistics, n) - mean)
                for k in range(gradient.size):
                    gradient[k] += weight * features[n, k]


@inline
def _gain(slopes: Array, statistics: Array, translation: Any) -> float:
    gain = 0.0
    for k in range(slopes.size):
        gain += slopes[k] * statistics[translation, k]
    return gain
