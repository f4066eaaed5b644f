"""The `regression` kind."""

from collections.abc import Mapping
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa

from gramline.core.arrays import Array, Arrays, BoolArray, Float64Array
from gramline.core.errors import InputError
from gramline.core.pictures import AnyPicture
from gramline.models.common.features import Gaps, known_features, nulled, usable
from gramline.models.contract import Model, State, Uses
from gramline.models.dataset import Dataset
from gramline.models.gaussian_mixture.tiles import padded
from gramline.models.metrics import Metric
from gramline.models.regression import pictures
from gramline.models.regression.params import USUAL_LEVEL, RegressionOptions, RegressionParams
from gramline.models.regression.posterior import solve
from gramline.models.regression.sums import accumulate
from gramline.models.regression.terms import Basis, Terms
from gramline.models.roles import Role


def _explained(errors: Array, targets: Array, squares: Array, rows: Array) -> Array:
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
            _explained,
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
        gaps = Gaps()
        sums = accumulate(data, params, gaps)
        try:
            posterior = solve(sums, params)
        except OverflowError:
            raise InputError(
                f"At degree {params.degree} the terms or their coefficients are too large for a "
                "float. Rescale the features, or lower the degree."
            ) from None
        # r2 needs the targets' variance, which plain sums lose only far from zero.
        far = sums.rows * sums.target_mean**2 > (1 - 1e-6) * sums.products.high[-1, -1]
        meta = {
            "names": sums.terms.features,
            "rows": sums.rows,
            "noise": posterior.noise if posterior.freedom else None,
            "freedom": posterior.freedom,
            "prior": posterior.prior,
            "origin": sums.target_mean if far else 0.0,
            "usual_reach": _reach(posterior.freedom, USUAL_LEVEL),
        }
        return cls(params, State(posterior.arrays, meta, notes=gaps.notes + posterior.notes))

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
        reach = meta["usual_reach"] if level == USUAL_LEVEL else _reach(meta["freedom"], level)
        noise = np.nan if self.noise is None else self.noise
        with np.errstate(all="ignore"):
            return predicted, reach * noise * np.sqrt(1 + leverages)

    @cached_property
    def _whitener(self) -> Float64Array:
        return np.pad(self.state.arrays["whitener"], (0, padded(len(self.terms)) - len(self.terms)))

    def apply(
        self, batch: pa.RecordBatch, options: RegressionOptions
    ) -> Mapping[str, pa.Array | Array]:
        values, known = known_features(batch.column("features"), self.terms.features)
        predicted, margins = self.predict(values, options.level)
        with np.errstate(invalid="ignore"):
            added = {
                "predicted": predicted,
                "low": predicted - margins,
                "high": predicted + margins,
            }
        return {name: nulled(own, known & np.isfinite(own)) for name, own in added.items()}

    def evaluate(self, batch: pa.RecordBatch) -> Arrays:
        values, targets, known = self._answered(batch)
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
        values, targets, known = self._answered(sample)
        return pictures.draw(self.coefficients, self.predict, values[known], targets[known])

    def _answered(self, batch: pa.RecordBatch) -> tuple[Float64Array, Float64Array, BoolArray]:
        values, known = known_features(batch.column("features"), self.terms.features)
        targets = batch.column("target").to_numpy(zero_copy_only=False)
        return values, targets, known & usable(targets)


def _reach(freedom: int, level: float) -> float:
    """How many standard deviations of Student's t hold `level` of it."""
    from scipy.special import stdtrit

    return float(stdtrit(freedom, (1 + level) / 2)) if freedom else 0.0
