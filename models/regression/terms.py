"""The terms of a polynomial, in features that are moved and scaled to keep the sums accurate."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from fractions import Fraction
from itertools import combinations_with_replacement
from math import comb
from typing import NamedTuple

import numpy as np

from gramline.core.arrays import Float64Array, Int64Array, frozen
from gramline.core.errors import InputError
from gramline.core.kernels import kernel
from gramline.models.gaussian_mixture.tiles import TILE, padded, tiled
from gramline.models.regression.doubles import Doubles, exact_sum, multiply

MOST_TERMS = 2100
BLOCK_VALUES = 1 << 14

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
        few = values[:: len(values) // 500 + 1]
        centres = np.sort(few, axis=0)[len(few) // 2] if intercept else np.zeros(values.shape[1])
        if degree == 1:  # Only values far from 0 need moving, and moving those rounds nothing.
            centres = np.where(np.abs(centres) > 4 * np.ptp(few, axis=0), centres, 0.0)
        return cls(centres, np.ldexp(1.0, np.frexp(np.abs(few - centres).max(axis=0))[1]))


class Terms:
    """The intercept, then the features, then their products by rising degree."""

    def __init__(self, features: list[str], degree: int, intercept: bool, interactions: bool):
        width = len(features)
        count = comb(width + degree, degree) - 1 if interactions else width * degree
        if count > MOST_TERMS:
            raise InputError(
                f"{width:,} features at degree {degree} make {count:,} terms, and the limit is "
                f"{MOST_TERMS:,}. Use fewer features or a lower degree, or turn interactions off."
            )
        self.features, self.intercept = features, intercept
        self.products: list[Product] = [()] * intercept
        for power in range(1, degree + 1):
            pure = ((j,) * power for j in range(width))
            mixed = combinations_with_replacement(range(width), power)
            self.products += mixed if interactions else pure
        self._places = {product: place for place, product in enumerate(self.products)}
        higher = self.products[intercept + width :]
        factors = [(self._places[own[:-1]], self._places[own[-1:]]) for own in higher]
        self._factors = np.array(factors, np.int64).reshape(-1, 2)

    def __len__(self) -> int:
        return len(self.products)

    @property
    def names(self) -> list[str]:
        def name(product: Product) -> str:
            powers = Counter(product).items()
            return "*".join(self.features[j] + f"^{n}" * (n > 1) for j, n in powers) or "intercept"

        return [name(product) for product in self.products]

    def blocks(self, values: Float64Array, basis: Basis) -> Iterator[tuple[slice, Doubles]]:
        """Each row's terms, a cacheful at a time, padded with zeros and with a column to spare."""
        step = padded(max(BLOCK_VALUES // len(self), 256))
        for start in range(0, len(values), step):
            rows = frozen(np.ascontiguousarray(values[start : start + step]))
            block = Doubles(*np.zeros((2, padded(len(rows)), padded(len(self) + 1))))
            _expand(rows, basis.centres, basis.scales, int(self.intercept), self._factors, *block)
            yield slice(start, start + len(rows)), block

    def tiles(self, values: Float64Array, basis: Basis) -> Float64Array:
        """Each row's terms as plain floats, in tiles: [tile, term, lane]."""
        rows, first = tiled(values), int(self.intercept)
        terms = np.empty((len(rows), len(self), TILE))
        terms[:, 0] = 1
        linear = terms[:, first : first + len(self.features)]
        np.subtract(rows, basis.centres[:, None], out=linear)
        linear *= 1 / basis.scales[:, None]
        for place, (a, b) in enumerate(self._factors.tolist(), first + len(self.features)):
            np.multiply(terms[:, a], terms[:, b], out=terms[:, place])
        return frozen(terms)

    def conversion(self, of: Basis, into: Basis) -> Doubles:
        """Row t has term t of one basis as a sum of the other's. The target comes last."""
        lines = [
            (
                Fraction(new_scale) / Fraction(scale),
                (Fraction(new) - Fraction(old)) / Fraction(scale),
            )
            for old, scale, new, new_scale in zip(*of, *into, strict=True)
        ]
        matrix = Doubles.of(np.eye(len(self) + 1))
        expansions: dict[Product, dict[Product, Fraction]] = {(): {(): Fraction(1)}}
        for row, product in enumerate(self.products[self.intercept :], self.intercept):
            slope, offset = lines[product[-1]]
            expansion = expansions[product] = defaultdict(Fraction)
            for own, weight in expansions[product[:-1]].items():
                expansion[(*own, product[-1])] += weight * slope
                if offset:
                    expansion[own] += weight * offset
            for own, weight in expansion.items():
                place = row, self._places[own]
                matrix.high[place] = float(weight)
                matrix.low[place] = float(weight - Fraction(float(weight)))
        return matrix


@kernel
def _expand(
    rows: Float64Array,
    centres: Float64Array,
    scales: Float64Array,
    intercept: int,
    factors: Int64Array,
    high: Float64Array,
    low: Float64Array,
) -> None:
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
