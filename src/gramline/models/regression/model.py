"""The `regression` kind."""

from collections.abc import Mapping
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa

from gramline.core.arrays import Array, Arrays, BoolArray, Float64Array
from gramline.core.pictures import AnyPicture
from gramline.models.common.features import known_features, nulled, padded, usable
from gramline.models.contract import Model, State, Uses
from gramline.models.dataset import Dataset
from gramline.models.metrics import Metric
from gramline.models.regression import pictures, training
from gramline.models.regression.params import USUAL_LEVEL, RegressionOptions, RegressionParams
from gramline.models.regression.terms import Basis, Terms
from gramline.models.roles import Role


def _r2(errors: Array, targets: Array, squares: Array, rows: Array) -> Array:
    total = squares - targets**2 / rows
    return np.where(total > 1e-13 * squares, 1 - errors / total, np.nan)


class Regression(Model[RegressionParams]):
    """A polynomial in the features, plus Gaussian noise."""

    kind = "regression"
    params_type = RegressionParams
    options_type = RegressionOptions
    roles = (Role("features", "features"), Role("target", "number", gold=True))
    metrics = (
        Metric(
            "rmse",
            "The root of the mean squared error, in the target's units.",
            False,
            ("squared_error", "rows"),
            lambda errors, rows: np.sqrt(errors / rows),
        ),
        Metric(
            "r2",
            "The share of the target's variance that the model explains.",
            True,
            ("squared_error", "target", "squared_target", "rows"),
            _r2,
        ),
        Metric("mae", "The mean absolute error.", False, ("absolute_error", "rows")),
        Metric(
            "coverage",
            "The share of targets inside their 95% interval. It should be near 0.95.",
            True,
            ("covered", "intervals"),
        ),
    )
    main_output = "predicted"
    apply_bytes = 8 << 20
    exports: ClassVar[Mapping[str, str]] = {
        "coefficients": "Each term with its estimate and standard error, the intercept first."
    }

    def __init__(self, params: RegressionParams, state: State) -> None:
        super().__init__(params, state)
        names = state.meta["names"]
        self.terms = Terms(names, params.degree, params.intercept, params.interactions)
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
        """For a matrix of features, each row's prediction and half the width of its interval."""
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
        values, known = known_features(batch.column("features"), self.terms.features)
        predicted, margins = self.predict(values, options.level)
        with np.errstate(invalid="ignore"):
            low, high = predicted - margins, predicted + margins
        added = {"predicted": predicted, "low": low, "high": high}
        return {name: nulled(column, known & np.isfinite(column)) for name, column in added.items()}

    def evaluate(self, batch: pa.RecordBatch) -> Arrays:
        values, targets, known = self._features_and_targets(batch)
        predicted, margins = self.predict(values)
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
        values, targets, known = self._features_and_targets(sample)
        return pictures.draw(self.coefficients, self.predict, values[known], targets[known])

    def _features_and_targets(
        self, batch: pa.RecordBatch
    ) -> tuple[Float64Array, Float64Array, BoolArray]:
        values, known = known_features(batch.column("features"), self.terms.features)
        targets = batch.column("target").to_numpy(zero_copy_only=False)
        return values, targets, known & usable(targets)
