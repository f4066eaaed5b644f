"""The weight of each n-gram under each label, and the scores that follow from it.

Most n-grams occur under few labels. So a log-probability is split into a base for the label and a
gain that is 0 for a pair never seen, and only the gains of seen pairs are kept.
"""

from typing import NamedTuple

import numpy as np

from gramline.core.arrays import (
    Array,
    Float32Array,
    Float64Array,
    Int32Array,
    Int64Array,
    frozen,
    offsets_of,
)
from gramline.kernels import inline, kernel
from gramline.kernels.simd import as_lanes
from gramline.models.text.bags import Bags

FORMS = ("multinomial", "complement")


class Cells(NamedTuple):
    """The pairs of n-gram and label that were seen, in order."""

    words: Int32Array
    labels: Int32Array
    sums: Float64Array  # For each weighting, the total weight of each pair.


class Table(NamedTuple):
    """`gains` and `bases` may have a last axis, with one lane for each amount of smoothing."""

    starts: Int64Array  # N-gram w has the cells from starts[w] up to starts[w + 1].
    labels: Int32Array
    gains: Float32Array
    bases: Float64Array

    def scores(self, bags: Bags, weights: Float32Array) -> tuple[Array, Float64Array]:
        """Each row's log-likelihood under each label, less a constant, and its total weight."""
        in_lanes = self.gains.ndim > 1
        sizes = np.zeros(len(bags.offsets) - 1)
        scores = np.zeros((len(sizes), *self.bases.shape), np.float32 if in_lanes else np.float64)
        table = Table(frozen(self.starts), frozen(self.labels), frozen(self.gains), self.bases)
        add_gains = _add_gains_in_lanes if in_lanes else _add_gains
        add_gains(table, table.gains, bags.frozen(), frozen(weights), scores, sizes)
        # Centred, the bases add no large constant that would cost precision.
        bases = (self.bases - self.bases.mean(0)).astype(scores.dtype)
        scores += np.multiply.outer(sizes.astype(scores.dtype), bases)
        return scores, sizes


class Margins(NamedTuple):
    """All that estimation needs besides the cells themselves."""

    totals: Array  # For each label, the weight of all its n-grams.
    features: int  # N-grams seen.


def estimate(
    cells: Cells, sums: Array, margins: Margins, size: int, form: str, smoothing: Array
) -> Table:
    """With N the weight of a pair, R that of its n-gram under other labels, and a the smoothing:

    multinomial: log (N + a) / (T + aV) = log(1 + N / a) - log(T + aV) + constant
    complement: -log (R + a) / (T' + aV) = log(1 + N / (R + a)) + log(T' + aV) + constant

    T is the label's total and T' that of the others (Rennie, Shih, Teevan and Karger 2003).
    """
    totals, added = margins.totals, smoothing * max(margins.features, 1)
    if form == "multinomial":
        rest, bases = np.zeros_like(sums), -np.log(np.add.outer(totals, added))
    else:
        rest = np.maximum(np.bincount(cells.words, sums)[cells.words] - sums, 0)
        bases = np.log(np.add.outer(totals.sum() - totals, added))
    gains = np.empty((len(sums), smoothing.size), np.float32)
    _ratios(sums, rest, smoothing.ravel(), gains)
    np.log(gains, out=gains)
    starts = offsets_of(np.bincount(cells.words, minlength=size))
    return Table(starts, cells.labels, gains.reshape(len(sums), *smoothing.shape), bases)


@kernel
def _ratios(
    sums: Float64Array, rest: Float64Array, smoothing: Float64Array, ratios: Float32Array
) -> None:
    for cell in range(sums.size):
        for lane in range(smoothing.size):
            ratios[cell, lane] = 1 + sums[cell] / (rest[cell] + smoothing[lane])


@inline
def _add_gains(
    table: Table, gains: Array, bags: Bags, weights: Array, scores: Array, sizes: Float64Array
) -> None:
    """`gains` are the table's, and like `scores` they are either numbers or lanes."""
    starts, labels, offsets, words = table.starts, table.labels, bags.offsets, bags.words
    for row in range(sizes.size):
        row_scores = scores[row]
        for entry in range(offsets[row], offsets[row + 1]):
            word, weight = words[entry], weights[entry]
            sizes[row] += weight
            for cell in range(np.uint64(starts[word]), np.uint64(starts[word + 1])):
                row_scores[np.uint32(labels[cell])] += gains[cell] * weight


@kernel
def _add_gains_in_lanes(
    table: Table, gains: Array, bags: Bags, weights: Array, scores: Array, sizes: Float64Array
) -> None:
    _add_gains(table, as_lanes(gains), bags, weights, as_lanes(scores), sizes)
