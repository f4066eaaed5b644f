"""The `regression` kind."""

from collections.abc import Mapping
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa

from gramline.core.arrays import Array, Arrays, BoolArray, Float64Array
from gramline.core.errors import InputError
from gramline.core.pictures import AnyPicture
from gramline.models.common.features import known_features, nulled, padded, some_of, usable
from gramline.models.contract import Model, State, Uses
from gramline.models.dataset import Dataset
from gramline.models.metrics import Metric
from gramline.models.regression import pictures, training
from gramline.models.regression.categories import Categories, are_blank
from gramline.models.regression.params import USUAL_LEVEL, RegressionOptions, RegressionParams
from gramline.models.regression.terms import Basis, Terms
from gramline.models.roles import Role

_ROUNDING = (
    1e-13  # A smaller share of the squared targets is no variance, but an error of rounding.
)


def _r2(errors: Array, targets: Array, squares: Array, rows: Array) -> Array:
    total = squares - targets**2 / rows
    return np.where(total > _ROUNDING * squares, 1 - errors / total, np.nan)


class Regression(Model[RegressionParams]):
    """A polynomial in the numeric features, plus an effect of each category and Gaussian noise."""

    kind = "regression"
    revision = 2
    params_type = RegressionParams
    options_type = RegressionOptions
    roles = (
        Role("features", "features"),
        Role("categories", "categories", optional=True),
        Role("target", "number", gold=True),
    )
    metrics = (
        Metric(
            "rmse",
            "The root of the mean squared error, in the target's units.",
            higher_is_better=False,
            statistics=("squared_error", "rows"),
            formula=lambda errors, rows: np.sqrt(errors / rows),
        ),
        Metric(
            "r2",
            "The share of the target's variance that the model explains.",
            higher_is_better=True,
            statistics=("squared_error", "target", "squared_target", "rows"),
            formula=_r2,
        ),
        Metric(
            "mae",
            "The mean absolute error.",
            higher_is_better=False,
            statistics=("absolute_error", "rows"),
        ),
        Metric(
            "coverage",
            "The share of targets inside their 95% interval. It should be near 0.95.",
            higher_is_better=True,
            statistics=("covered", "intervals"),
        ),
    )
    main_output = "predicted"
    apply_bytes = 8 << 20
    exports: ClassVar[Mapping[str, str]] = {
        "coefficients": "Each term with its estimate and standard error, the intercept first."
    }

    def __init__(self, params: RegressionParams, state: State) -> None:
        super().__init__(params, state)
        values = state.meta.get("categories", {})
        self.categories = Categories(values, params.intercept, params.bayesian)
        self.terms = Terms(state.meta["names"], self.categories.names, params)
        self.noise: float | None = state.meta["noise"]  # Its standard deviation.

    @classmethod
    def train(cls, data: Dataset, params: RegressionParams, uses: Uses) -> Self:
        return cls(params, training.train(data, params))

    @property
    def coefficients(self) -> pa.Table:
        """A term that was left out as collinear has the estimate 0 and no standard error."""
        errors = pa.array(self.state.arrays["std_errors"], from_pandas=True)
        estimates = self.state.arrays["estimates"]
        return pa.table({"term": self.terms.names, "estimate": estimates, "std_error": errors})

    def predict(
        self, values: Float64Array, level: float = USUAL_LEVEL
    ) -> tuple[Float64Array, Float64Array]:
        """Each row's prediction and half the width of its interval.

        `values` has a column for each numeric feature, and then for each indicator of a category.
        """
        arrays, meta = self.state.arrays, self.state.meta
        basis = Basis(arrays["centres"], arrays["scales"])
        predicted, leverages = self.terms.predict(values, basis, arrays["weights"], self._whitener)
        usual = level == USUAL_LEVEL
        quantile = meta["usual_reach"] if usual else training.t_quantile(meta["freedom"], level)
        noise = np.nan if self.noise is None else self.noise
        with np.errstate(all="ignore"):
            return predicted, quantile * noise * np.sqrt(1 + leverages)

    @cached_property
    def _whitener(self) -> Float64Array:
        return np.pad(self.state.arrays["whitener"], (0, padded(len(self.terms)) - len(self.terms)))

    def apply(
        self, batch: pa.RecordBatch, options: RegressionOptions
    ) -> Mapping[str, pa.Array | Array]:
        predicted, margins, known = self._predictions(batch, options.level)
        with np.errstate(invalid="ignore"):
            low, high = predicted - margins, predicted + margins
        added = {"predicted": predicted, "low": low, "high": high}
        return {name: nulled(column, known & np.isfinite(column)) for name, column in added.items()}

    def evaluate(self, batch: pa.RecordBatch) -> Arrays:
        predicted, margins, known = self._predictions(batch)
        targets = batch.column("target").to_numpy(zero_copy_only=False)
        known = known & usable(targets)
        errors = np.where(known, np.abs(targets - predicted), 0)
        targets = np.where(known, targets - self.state.meta["origin"], 0)
        return {
            "squared_error": errors**2,
            "absolute_error": errors,
            "target": targets,
            "squared_target": targets**2,
            "covered": known & (errors <= margins),
            "intervals": known & np.isfinite(margins),
            "rows": known,
        }

    def export(self, format: str) -> pa.Table:
        return self.coefficients

    def pictures(self, sample: pa.RecordBatch) -> list[AnyPicture]:
        predicted, _, known = self._predictions(sample)
        targets = sample.column("target").to_numpy(zero_copy_only=False)
        known = known & usable(targets)
        fit = pictures.draw(self.coefficients, predicted[known], targets[known])
        if len(self.terms.numeric) != 1 or self.categories.values or not known.any():
            return fit
        feature = self._numbers(sample)[0][known, 0]
        return [pictures.curve(self.predict, feature, targets[known]), *fit]

    def _numbers(self, batch: pa.RecordBatch) -> tuple[Float64Array, BoolArray]:
        if "features" in batch.schema.names:
            return known_features(batch.column("features"), self.terms.numeric)
        if self.terms.numeric:
            raise InputError(f"The model needs numeric features: {some_of(self.terms.numeric)}.")
        return np.zeros((len(batch), 0)), ~are_blank(batch.column("categories"))

    def _predictions(
        self, batch: pa.RecordBatch, level: float = USUAL_LEVEL
    ) -> tuple[Float64Array, Float64Array, BoolArray]:
        """`predict` for bound rows, and which of them have all that it needs."""
        (numbers, known), codes = self._numbers(batch), self.categories.codes(batch)
        predicted, margins = np.empty((2, len(batch)))
        for rows, values in self.categories.blocks(numbers, codes):
            predicted[rows], margins[rows] = self.predict(values, level)
        return predicted, margins, known & (codes >= 0).all(axis=1)
