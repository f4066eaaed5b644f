"""The terms of a polynomial, in features that are moved and scaled to keep the sums accurate."""

from collections import Counter
from collections.abc import Iterator
from itertools import combinations_with_replacement
from math import comb
from typing import NamedTuple

import numpy as np

from gramline.core.arrays import Float64Array, Int64Array, frozen
from gramline.core.errors import InputError
from gramline.kernels import kernel, vector_kernel
from gramline.models.common.features import padded
from gramline.models.regression.doubles import Doubles, add_multiple, exact_sum, multiply
from gramline.models.regression.params import RegressionParams

MOST_TERMS = 2100
BLOCK_VALUES = 1 << 14  # Terms' values that are made at once, so that they stay in the cache.
TILE = 64  # Rows that are predicted together, each in a lane of vector instructions.
# What `_predict` sums for each row: two whitened terms, the prediction and the leverage.
_UPPER, _LOWER, _PREDICTION, _LEVERAGE = range(4)
_SAMPLED_ROWS = 500  # That a basis is chosen on.

Product = tuple[int, ...]
"""A term, as the features that it multiplies: (0, 0, 2) is x₀² x₂, and () is the intercept."""


class Basis(NamedTuple):
    """Each feature x enters as (x - centre) / scale. Scales are powers of two, and so exact."""

    centres: Float64Array
    scales: Float64Array

    @classmethod
    def plain(cls, width: int) -> "Basis":
        return cls(np.zeros(width), np.ones(width))

    @classmethod
    def around(cls, values: Float64Array, intercept: bool, degree: int) -> "Basis":
        """Centred on a sample's medians, and scaled to bring that sample within ±1."""
        sample = values[:: len(values) // _SAMPLED_ROWS + 1]
        medians = np.sort(sample, axis=0)[len(sample) // 2]
        centres = medians if intercept else np.zeros_like(medians)
        if degree == 1:  # Only values far from 0 need moving, and moving those rounds nothing.
            centres = np.where(np.abs(centres) > 4 * np.ptp(sample, axis=0), centres, 0.0)
        return cls(centres, np.ldexp(1.0, np.frexp(np.abs(sample - centres).max(axis=0))[1]))


class Terms:
    """The intercept, then the features, then their products by rising degree.

    The indicators of categories are the last features. They are in no product.
    """

    def __init__(self, numeric: list[str], indicators: list[str], params: RegressionParams):
        features, degree, intercept = [*numeric, *indicators], params.degree, params.intercept
        width, multiplied = len(features), len(numeric)
        count = (
            comb(multiplied + degree, degree) - 1 if params.interactions else multiplied * degree
        )
        if count + len(indicators) > MOST_TERMS:
            raise InputError(
                f"{width:,} features at degree {degree} make {count + len(indicators):,} terms, "
                f"and the limit is {MOST_TERMS:,}. Use fewer features or a lower degree, or turn "
                "interactions off."
            )
        self.numeric, self.features, self.intercept = numeric, features, intercept
        self.products: list[Product] = [()] if intercept else []
        self.products += ((j,) for j in range(width))
        for power in range(2, degree + 1):
            pure = ((j,) * power for j in range(multiplied))
            mixed = combinations_with_replacement(range(multiplied), power)
            self.products += mixed if params.interactions else pure
        # A step makes a term as (an earlier term) × (a feature). Term 0 is 1, intercept or not.
        varying = self.products[intercept:]
        numbers = {product: number for number, product in enumerate([(), *varying])}
        self._steps = np.array([(numbers[product[:-1]], product[-1]) for product in varying])
        # For each term above degree 1, the two columns of terms that it is the product of.
        self._factors = self._steps[width:] + np.array([intercept - 1, intercept])

    def __len__(self) -> int:
        return len(self.products)

    @property
    def names(self) -> list[str]:
        def name(product: Product) -> str:
            powers = ((self.features[j], n) for j, n in Counter(product).items())
            return "*".join(f"{x}^{n}" if n > 1 else x for x, n in powers) or "intercept"

        return [name(product) for product in self.products]

    def blocks(self, values: Float64Array, basis: Basis) -> Iterator[tuple[slice, Doubles]]:
        """The terms of a few rows at a time, padded with zeros, with a column for the target."""
        step = padded(max(BLOCK_VALUES // len(self), 256))
        for start in range(0, len(values), step):
            rows = frozen(np.ascontiguousarray(values[start : start + step]))
            block = Doubles(*np.zeros((2, padded(len(rows)), padded(len(self) + 1))))
            _expand(rows, basis, int(self.intercept), self._factors, block)
            yield slice(start, start + len(rows)), block

    def predict(
        self, values: Float64Array, basis: Basis, weights: Float64Array, whitener: Float64Array
    ) -> Float64Array:
        """weights · φ and |whitener φ|², for each row's terms φ. `whitener` is padded."""
        rows, outputs = frozen(np.ascontiguousarray(values)), np.empty((2, len(values)))
        _predict(rows, basis, int(self.intercept), self._factors, weights, whitener, outputs)
        return outputs

    def conversion(self, of: Basis, into: Basis) -> Doubles:
        """Row t has term t of one basis as a sum of the other's. The target comes last."""
        size, skipped = len(self._steps) + 2, 1 - self.intercept
        matrix = Doubles.of(np.zeros((size, size)))
        matrix.high[0, 0] = matrix.high[-1, -1] = 1
        _convert(self._steps, of, into, matrix)
        if not np.isfinite(matrix.high).all():
            raise OverflowError
        return matrix.rearranged(lambda array: array[skipped:, skipped:])


@kernel
def _convert(steps: Int64Array, old: Basis, new: Basis, matrix: Doubles) -> None:
    """An old feature is slope × the new one + offset, and a term is an earlier term times that."""
    high, low = matrix
    for t in range(len(steps)):
        earlier, j = steps[t, 0], steps[t, 1]
        slope = new.scales[j] / old.scales[j]
        for s in range(t + 1):
            if steps[s, 1] == j:
                high[t + 1, s + 1] = slope * high[earlier, steps[s, 0]]
                low[t + 1, s + 1] = slope * low[earlier, steps[s, 0]]
        shift, error = exact_sum(new.centres[j], -old.centres[j])
        offset = shift / old.scales[j], error / old.scales[j]
        add_multiple(offset, high[earlier], low[earlier], high[t + 1], low[t + 1])


@kernel
def _expand(
    rows: Float64Array, basis: Basis, intercept: int, factors: Int64Array, block: Doubles
) -> None:
    centres, scales = basis
    high, low = block
    for r in range(len(rows)):
        high[r, 0] = 1.0
        row, terms, terms_low = rows[r], high[r, intercept:], low[r, intercept:]
        for j in range(row.size):
            offset, error = exact_sum(row[j], -centres[j])
            terms[j], terms_low[j] = offset / scales[j], error / scales[j]
        for t in range(len(factors)):
            a, b = factors[t, 0], factors[t, 1]
            product = multiply(high[r, a], low[r, a], high[r, b], low[r, b])
            terms[row.size + t], terms_low[row.size + t] = product


@vector_kernel
def _predict(
    rows: Float64Array,
    basis: Basis,
    intercept: int,
    factors: Int64Array,
    weights: Float64Array,
    whitener: Float64Array,
    outputs: Float64Array,
) -> None:
    """The whitener is triangular, and is taken two rows and four columns at a time."""
    centres, scales = basis
    terms, sums = np.zeros((len(whitener), TILE)), np.empty((4, TILE))
    for start in range(0, len(rows), TILE):
        tile = rows[start : start + TILE]
        for r in range(TILE):
            terms[0, r], sums[_PREDICTION, r], sums[_LEVERAGE, r] = 1.0, 0.0, 0.0
        for j in range(centres.size):
            term, centre, unit = terms[intercept + j], centres[j], 1 / scales[j]
            for r in range(len(tile)):
                term[r] = (tile[r, j] - centre) * unit
        for t in range(len(factors)):
            term, a, b = terms[intercept + centres.size + t], factors[t, 0], factors[t, 1]
            for r in range(TILE):
                term[r] = terms[a, r] * terms[b, r]
        for t in range(weights.size):
            weight = weights[t]
            for r in range(TILE):
                sums[_PREDICTION, r] += weight * terms[t, r]
        for i in range(0, weights.size, 2):
            for r in range(TILE):
                sums[_UPPER, r] = sums[_LOWER, r] = 0.0
            for j in range(0, i + 2, 4):
                x, upper, lower = terms[j:], whitener[i, j:], whitener[i + 1, j:]
                a0, a1, a2, a3 = upper[0], upper[1], upper[2], upper[3]
                b0, b1, b2, b3 = lower[0], lower[1], lower[2], lower[3]
                for r in range(TILE):
                    x0, x1, x2, x3 = x[0, r], x[1, r], x[2, r], x[3, r]
                    sums[_UPPER, r] += a0 * x0 + a1 * x1 + a2 * x2 + a3 * x3
                    sums[_LOWER, r] += b0 * x0 + b1 * x1 + b2 * x2 + b3 * x3
            for r in range(TILE):
                first, second = sums[_UPPER, r], sums[_LOWER, r]
                sums[_LEVERAGE, r] += first * first + second * second
        for r in range(len(tile)):
            outputs[0, start + r] = sums[_PREDICTION, r]
            outputs[1, start + r] = sums[_LEVERAGE, r]
