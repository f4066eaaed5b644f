"""The pass over the rows: sums of products of the terms and the target."""

from collections.abc import Iterator
from functools import reduce
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gramline.core.arrays import BoolArray, Float64Array
from gramline.core.errors import InputError
from gramline.core.memory import check_fits
from gramline.core.threads import parallel_map
from gramline.models.common.features import Gaps, feature_names, padded
from gramline.models.dataset import Dataset, no_usable_rows
from gramline.models.regression.categories import Categories, are_blank, values_in
from gramline.models.regression.doubles import Doubles, add_products
from gramline.models.regression.params import RegressionParams
from gramline.models.regression.terms import Basis, Terms
from gramline.models.roles import feature_matrix

Rows = tuple[Float64Array, Float64Array]  # Features and targets.

_MATRICES = 28  # Of terms by terms, that are held while they are summed or solved.


class Sums(NamedTuple):
    terms: Terms
    basis: Basis
    products: Doubles  # [Φ y]' [Φ y], for the terms Φ and the target y.
    rows: int
    target_mean: float
    binary: BoolArray  # For each feature, whether it is always 0 or 1.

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


def categories_of(data: Dataset, params: RegressionParams) -> Categories:
    """The values in the rows that can be used. Only a table with categories is read for them."""
    names, gaps = data.columns.get("categories", []), Gaps()
    batches = (_usable_rows(batch, data, gaps).column("categories") for batch in data)
    values = values_in(batches, names) if names else {}
    return Categories(values, params.intercept, params.bayesian)


def accumulate(data: Dataset, params: RegressionParams, categories: Categories, gaps: Gaps) -> Sums:
    blocks = _blocks(data, categories, gaps)
    first = next(blocks, None)
    if first is None:
        raise no_usable_rows(*gaps.notes)
    if not first[0].shape[1]:
        raise InputError("Every row has the same category, and there is no other feature.")
    names = feature_names(data.columns["features"], first[0].shape[1] - len(categories.names))
    terms = Terms(names, categories.names, params)
    matrix_bytes = 8 * len(terms) ** 2
    what = f"The products of {len(terms):,} terms"
    check_fits(_MATRICES * matrix_bytes, what, "use fewer features or a lower degree")
    basis = Basis.around(first[0], params.intercept, params.degree)

    def of_block(rows: Rows) -> Sums:
        values, targets = rows
        products = _products(terms, basis, values, targets)
        return Sums(terms, basis, products, len(targets), float(targets.mean()), _binary(values))

    return reduce(
        _joined, parallel_map(of_block, chain([first], blocks), lambda _: _MATRICES * matrix_bytes)
    )


def _numbers(batch: pa.RecordBatch) -> tuple[Float64Array, BoolArray]:
    """The numeric features, and which rows have any feature at all."""
    if "features" not in batch.schema.names:
        return np.zeros((len(batch), 0)), ~are_blank(batch.column("categories"))
    values, present = feature_matrix(batch.column("features"))
    if "categories" in batch.schema.names and not present.all():
        present = present | ~are_blank(batch.column("categories"))
    return values, present


def _usable_rows(batch: pa.RecordBatch, data: Dataset, gaps: Gaps) -> pa.RecordBatch:
    values, present = _numbers(batch)
    targets = batch.column("target").to_numpy(zero_copy_only=False)
    names = feature_names(data.columns["features"], values.shape[1])
    known = gaps.usable_rows(values, present, names)
    known = known & gaps.usable_rows(targets[:, None], present, data.columns["target"])
    return batch if known.all() else batch.filter(known)


def _blocks(data: Dataset, categories: Categories, gaps: Gaps) -> Iterator[Rows]:
    for batch in filter(len, (_usable_rows(batch, data, gaps) for batch in data)):
        targets = batch.column("target").to_numpy(zero_copy_only=False)
        for rows, values in categories.blocks(_numbers(batch)[0], categories.codes(batch)):
            yield values, targets[rows]


def _binary(values: Float64Array) -> BoolArray:
    """Which columns hold only 0 and 1. The first rows rule out most at no cost."""
    binary = np.asarray(np.isin(values[:16], (0, 1)).all(axis=0))
    candidates = values[:, binary]
    binary[binary] = ((candidates == 0) | (candidates == 1)).all(axis=0)
    return binary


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
    return Sums(a.terms, a.basis, a.products.plus(b.products), rows, mean, a.binary & b.binary)
