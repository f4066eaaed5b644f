"""The one pass over the rows: sums of products of the terms and the target."""

from collections.abc import Iterator
from functools import reduce
from itertools import chain
from typing import NamedTuple

import numpy as np

from gramline.core.arrays import Float64Array
from gramline.core.threads import parallel_map
from gramline.models.common.features import Gaps, feature_names, padded
from gramline.models.dataset import Dataset, no_usable_rows
from gramline.models.regression.doubles import Doubles, add_products
from gramline.models.regression.params import RegressionParams
from gramline.models.regression.terms import Basis, Terms
from gramline.models.roles import feature_matrix

Rows = tuple[Float64Array, Float64Array]  # Features and targets.


class Sums(NamedTuple):
    terms: Terms
    basis: Basis
    products: Doubles  # [Φ y]' [Φ y], for the terms Φ and the target y.
    rows: int
    target_mean: float

    def moved(self, basis: Basis) -> "Sums":
        """The sums that the same rows give in another basis."""
        change = self.terms.conversion(basis, self.basis)
        products = change.times(change.times(self.products).transposed())
        return self._replace(basis=basis, products=products)

    def centred(self) -> "Sums":
        """The sums about the features' means, which are known only once all rows are read."""
        if not self.terms.intercept:
            return self
        centres, scales = self.basis
        means = self.products.high[0, 1 : 1 + len(centres)] / self.rows
        return self.moved(Basis(centres + means * scales, scales))


def accumulate(data: Dataset, params: RegressionParams, gaps: Gaps) -> Sums:
    batches = _complete_rows(data, gaps)
    first = next(batches, None)
    if first is None:
        raise no_usable_rows(*gaps.notes)
    names = feature_names(data.columns["features"], first[0].shape[1])
    terms = Terms(names, params.degree, params.intercept, params.interactions)
    basis = Basis.around(first[0], params.intercept, params.degree)

    def of_batch(rows: Rows) -> Sums:
        products = _products(terms, basis, *rows)
        return Sums(terms, basis, products, len(rows[1]), float(rows[1].mean()))

    return reduce(_joined, parallel_map(of_batch, chain([first], batches)))


def _complete_rows(data: Dataset, gaps: Gaps) -> Iterator[Rows]:
    for batch in data:
        values, present = feature_matrix(batch.column("features"))
        targets = batch.column("target").to_numpy(zero_copy_only=False)
        names = feature_names(data.columns["features"], values.shape[1])
        known = gaps.complete(values, present, names)
        known = known & gaps.complete(targets[:, None], present, data.columns["target"])
        if known.any():
            yield (values, targets) if known.all() else (values[known], targets[known])


def _products(terms: Terms, basis: Basis, values: Float64Array, targets: Float64Array) -> Doubles:
    size = len(terms) + 1
    high, low, crossed = np.zeros((3, padded(size), padded(size)))
    with np.errstate(all="ignore"):  # The solver reports overflow.
        for rows, block in terms.blocks(values, basis):
            block.high[: rows.stop - rows.start, size - 1] = targets[rows]
            add_products(block.high, high, low)
            if block.low.any():
                crossed += block.high.T @ block.low  # Too small to need more than 16 digits.
        lower = Doubles(high, low).plus(Doubles.of(crossed + crossed.T))
    return lower.rearranged(lambda array: (np.tril(array) + np.tril(array, -1).T)[:size, :size])


def _joined(a: Sums, b: Sums) -> Sums:
    rows = a.rows + b.rows
    mean = a.target_mean + (b.target_mean - a.target_mean) * b.rows / rows
    return Sums(a.terms, a.basis, a.products.plus(b.products), rows, mean)
