"""Double-double arithmetic: a number is the sum of two floats, and has about 32 digits.

The normal equations square a problem's condition number. With twice the digits they lose nothing
that a float could hold, and sums of products still add up over batches. Dekker 1971; Ogita, Rump
and Oishi 2005.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gramline.core.arrays import Float64Array
from gramline.kernels import kernel
from gramline.kernels.intrinsics import fused

Pair = tuple[float, float]


class Doubles(NamedTuple):
    """A matrix whose value is high + low."""

    high: Float64Array
    low: Float64Array

    @classmethod
    def of(cls, values: Float64Array) -> "Doubles":
        return cls(np.array(values, np.float64), np.zeros(values.shape))

    def rearranged(self, move: Callable[[Float64Array], Float64Array]) -> "Doubles":
        """A copy after a change that only moves entries, such as a slice."""
        return Doubles(move(self.high).copy(), move(self.low).copy())

    def plus(self, other: "Doubles") -> "Doubles":
        total = Doubles(self.high.copy(), self.low.copy())
        add_multiple((1.0, 0.0), *(array.ravel() for array in (*other, *total)))
        return total

    def times(self, other: "Doubles") -> "Doubles":
        product = Doubles.of(np.zeros((len(self.high), other.high.shape[1])))
        _multiply_matrices(self, other, product)
        return product

    def transposed(self) -> "Doubles":
        return self.rearranged(np.transpose)

    def beside_identity(self) -> "Doubles":
        """[A | I], for this square matrix A."""
        identity = Doubles.of(np.eye(len(self.high)))
        return Doubles(np.hstack([self.high, identity.high]), np.hstack([self.low, identity.low]))


@kernel
def exact_sum(a: float, b: float) -> Pair:
    """The rounded sum, and its rounding error."""
    total = a + b
    b_rounded = total - a
    return total, (a - (total - b_rounded)) + (b - b_rounded)


@kernel
def add(a: float, a_low: float, b: float, b_low: float) -> Pair:
    total, error = exact_sum(a, b)
    return exact_sum(total, error + a_low + b_low)


@kernel
def multiply(a: float, a_low: float, b: float, b_low: float) -> Pair:
    product = a * b
    return exact_sum(product, fused(a, b, -product) + a * b_low + a_low * b)


@kernel
def _divide(a: float, a_low: float, b: float, b_low: float) -> Pair:
    quotient = a / b
    back, back_low = multiply(-quotient, 0.0, b, b_low)
    return exact_sum(quotient, add(a, a_low, back, back_low)[0] / b)


@kernel
def add_multiple(
    factor: Pair, row: Float64Array, row_low: Float64Array, to: Float64Array, to_low: Float64Array
) -> None:
    for j in range(to.size):
        product, product_low = multiply(factor[0], factor[1], row[j], row_low[j])
        to[j], to_low[j] = add(to[j], to_low[j], product, product_low)


@kernel
def _multiply_matrices(a: Doubles, b: Doubles, product: Doubles) -> None:
    for i in range(len(a.high)):
        for k in range(len(b.high)):
            if a.high[i, k] != 0.0:
                factor = a.high[i, k], a.low[i, k]
                add_multiple(factor, b.high[k], b.low[k], product.high[i], product.low[i])


@kernel
def eliminate(high: Float64Array, low: Float64Array, k: int) -> None:
    """One step of Gaussian elimination on [A | I]: clears column k below the diagonal."""
    stop = len(high) + k + 1
    for i in range(k + 1, len(high)):
        factor = _divide(-high[i, k], -low[i, k], high[k, k], low[k, k])
        add_multiple(factor, high[k, k:stop], low[k, k:stop], high[i, k:stop], low[i, k:stop])


@kernel
def add_products(rows: Float64Array, high: Float64Array, low: Float64Array) -> None:
    """Adds rows' × rows to the lower triangle. The height and width are multiples of four."""
    for first in range(0, len(rows), 4):
        four = rows[first : first + 4]
        for i in range(rows.shape[1]):
            sums, errors = high[i], low[i]
            factors = four[0, i], four[1, i], four[2, i], four[3, i]
            for j in range(i // 4 * 4 + 4):
                total, error = sums[j], errors[j]
                total, error = _add_product(total, error, factors[0], four[0, j])
                total, error = _add_product(total, error, factors[1], four[1, j])
                total, error = _add_product(total, error, factors[2], four[2, j])
                sums[j], errors[j] = _add_product(total, error, factors[3], four[3, j])


@kernel
def _add_product(total: float, error: float, a: float, b: float) -> Pair:
    """Adds a × b. The error gains the rounding errors of both the product and the sum."""
    new_total = total + a * b
    added = new_total - total
    return new_total, error + ((total - (new_total - added)) + fused(a, b, -added))
