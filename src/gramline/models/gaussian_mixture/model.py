"""The `gaussian-mixture` kind."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa

from gramline.core.arrays import Array, Arrays, BoolArray, Float64Array, Int64Array, lists_from
from gramline.core.errors import InputError
from gramline.core.pictures import AnyPicture
from gramline.models.common.features import known_features, nulled
from gramline.models.common.gaussians.mixture import Family, Gaussians, from_memberships
from gramline.models.common.pairing import inherit_numbers
from gramline.models.contract import Model, State, Uses, used_model
from gramline.models.dataset import Dataset
from gramline.models.gaussian_mixture import anomalies, pictures, training
from gramline.models.gaussian_mixture.params import MixtureOptions, MixtureParams
from gramline.models.gaussian_mixture.projection import Projection
from gramline.models.metrics import Metric
from gramline.models.roles import Role
from gramline.models.text.tokenizer import TextModel, Tokenizer

COMPARED_ROWS = 16_000  # Training rows that two versions are matched on.
RAREST_SHARE = 0.05  # In that matching, rows count for less if they are among the rarest.
# A challenger's projection is used if it has this share of the champion's rows, words and width.
LEAST_PROJECTION = 0.8


class GaussianMixture(Model[MixtureParams]):
    """Clusters of numeric rows, or of documents. Its arrays list clusters by rising number."""

    kind = "gaussian-mixture"
    revision = 3
    params_type = MixtureParams
    options_type = MixtureOptions
    roles = (Role("features", "features", optional=True), Role("text", optional=True))
    uses: ClassVar[Mapping[str, str]] = {
        "previous": "An earlier mixture, whose cluster numbers this one keeps.",
        **TextModel.uses,
    }
    metrics = (
        Metric(
            "log_likelihood",
            "How likely the model finds a row, on average, in nats.",
            higher_is_better=True,
            statistics=("log_likelihood", "rows"),
        ),
    )
    main_output = "cluster"
    ranking = ("log_likelihood", "high")
    exports: ClassVar[Mapping[str, str]] = {
        "clusters": "Each cluster's weight, with its means and variances or its telling words."
    }

    def __init__(self, params: MixtureParams, state: State) -> None:
        super().__init__(params, state)
        self.gaussians = Gaussians(*(state.arrays[name] for name in Gaussians._fields))
        self.numbers: Int64Array = state.arrays["numbers"]
        self.weights, self.means, self.covariances = self.gaussians[:3]
        self.words: list[list[str]] | None = state.meta.get("words")

    @classmethod
    def train(cls, data: Dataset, params: MixtureParams, uses: Uses) -> Self:
        previous = used_model(uses, "previous", cls)
        model = cls(params, training.train(data, params, uses))
        return model if previous is None else model.succeeding(previous, data)

    @cached_property
    def projection(self) -> Projection | None:
        """What turns documents into points, in a model of text."""
        return None if self.words is None else Projection(self.params, self.state)

    @property
    def tokenizer(self) -> Tokenizer | None:
        """How a model of text reads words."""
        return self.projection.tokenizer if self.projection else None

    def row_bytes(self) -> int:
        return 32 * sum(self.means.shape)

    def input_roles(self) -> tuple[Role, ...]:
        return (Role("text"),) if self.projection else (Role("features", "features"),)

    def points(self, batch: pa.RecordBatch) -> tuple[Float64Array, BoolArray]:
        """Each row's point, and whether it has one. Rows without are put at the origin.

        A missing value is NaN. So is any value in a column that training found empty.
        """
        if self.projection:
            return self.projection(batch.column("text"))
        names = self.state.meta["names"]
        points, known = known_features(batch.column("features"), names, allow_missing=True)
        if empty := self.state.meta.get("empty"):
            points = np.where(np.isin(np.arange(len(names)), empty), np.nan, points)
        return points, known

    def apply(
        self, batch: pa.RecordBatch, options: MixtureOptions
    ) -> Mapping[str, pa.Array | Array]:
        points, known = self.points(batch)
        posteriors, likelihoods = self.gaussians.posteriors(points)
        # Anomalies are scored without the undersized clusters, which outliers may have made.
        usual, usual_likelihoods = self.gaussians, likelihoods
        if len(self.state.arrays["usual"]) < len(self.numbers):
            usual = self.gaussians.take(self.state.arrays["usual"])
            usual_likelihoods = usual.posteriors(points)[1]
        usual_likelihoods = usual.completed(points, usual_likelihoods)
        columns = {
            "cluster": self.numbers[posteriors.argmax(axis=1)],
            "probability": posteriors.max(axis=1),
            "log_likelihood": likelihoods,
            "anomaly": anomalies.scores(usual_likelihoods, self.state.arrays["quantiles"]),
        }
        added = {name: nulled(values, known) for name, values in columns.items()}
        if options.posteriors:
            numbered = np.zeros((len(points), self.numbers[-1] + 1))
            numbered[:, self.numbers] = posteriors
            added["posteriors"] = _lists(numbered, known)
        if options.coordinates:
            added["coordinates"] = _lists(points, known)
        return added

    def evaluate(self, batch: pa.RecordBatch) -> Arrays:
        points, known = self.points(batch)
        likelihoods = self.gaussians.posteriors(points)[1]
        return {"log_likelihood": np.where(known, likelihoods, 0), "rows": known}

    def export(self, format: str) -> pa.Table:
        columns: dict[str, Any] = {"cluster": self.numbers, "weight": self.weights}
        if self.words is not None:
            return pa.table(columns | {"words": [" ".join(words) for words in self.words]})
        for prefix, values in (("mean", self.means), ("variance", self.gaussians.variances)):
            for name, column in zip(self.state.meta["names"], values.T, strict=True):
                columns[f"{prefix}_{name}"] = column
        return pa.table(columns)

    def pictures(self, sample: pa.RecordBatch) -> list[AnyPicture]:
        points, known = self.points(sample)
        points = points[known]
        expected = self.gaussians.posteriors(points)[0] @ self.means
        points = np.where(np.isnan(points), expected, points)
        return pictures.draw(self.gaussians, self.numbers, self.state.meta, points)

    def succeeding(self, previous: Self, data: Dataset) -> Self:
        meta = dict(self.state.meta)
        if previous.state.meta.get("names") != meta.get("names"):
            note = "The previous version read other columns, so clusters are numbered afresh."
            return type(self)(self.params, replace(self.state, notes=[*self.state.notes, note]))
        sample = data.sample(COMPARED_ROWS, self.params.seed)
        earlier, familiarity = previous._memberships(sample)
        overlaps = self._memberships(sample)[0].T @ (earlier * familiarity[:, None])
        numbers, meta["next_number"] = inherit_numbers(
            overlaps, previous.numbers, previous.state.meta["next_number"]
        )
        order = np.argsort(numbers)
        if self.words is not None:
            meta["words"] = [self.words[k] for k in order]
        arrays = self.state.arrays | self.gaussians.take(order)._asdict()
        arrays |= {"numbers": numbers[order], "usual": np.argsort(order)[arrays["usual"]]}
        return type(self)(self.params, replace(self.state, arrays=arrays, meta=meta))

    def contenders(self, champion: Self, data: Dataset) -> tuple[Model[Any], Model[Any]]:
        """Densities compare only in one space. For documents, that is the richer projection."""
        if champion.state.meta.get("names") != self.state.meta.get("names"):
            raise InputError("The two versions read different columns.")
        ours, theirs = (model.state.arrays.get("word_vectors") for model in (self, champion))
        if ours is None or theirs is None or np.array_equal(ours, theirs):
            return self, champion
        sample = data.sample(COMPARED_ROWS, self.params.seed)
        our_rows, their_rows = self.state.meta["rows"], champion.state.meta["rows"]
        sizes = np.array([(our_rows, *ours.shape), (their_rows, *theirs.shape)])
        space = self if (sizes[0] >= LEAST_PROJECTION * sizes[1]).all() else champion
        challenger = space._reproject(self, sample)
        if 2 * our_rows < their_rows:  # So few rows would describe the champion's clusters badly.
            return challenger, champion
        return challenger, space._reproject(champion, sample)

    def _memberships(self, batch: pa.RecordBatch) -> tuple[Float64Array, Float64Array]:
        """Each row's posteriors, and how much it is like the training rows, from 0 to 1."""
        points, known = self.points(batch)
        posteriors, likelihoods = self.gaussians.posteriors(points)
        likelihoods = self.gaussians.completed(points, likelihoods)
        anomaly = anomalies.scores(likelihoods, self.state.arrays["quantiles"])
        familiarity = np.where(known, np.minimum((1 - anomaly) / RAREST_SHARE, 1), 0.0)
        return np.where(known[:, None], posteriors, self.weights), familiarity

    def _reproject(self, other: Self, sample: pa.RecordBatch) -> Self:
        """The other model's clusters in this model's projection, for `evaluate` alone."""
        points, known = self.points(sample)
        if not known.any():
            raise InputError("The two versions have no words in common.")
        memberships = other._memberships(sample)[0][known]
        family = Family(other.state.meta["form"], self.state.arrays["floors"])
        gaussians = from_memberships(points[known], memberships, family)
        arrays = self.state.arrays | gaussians._asdict() | {"numbers": other.numbers}
        return type(self)(self.params, replace(self.state, arrays=arrays))


def _lists(matrix: Float64Array, known: BoolArray) -> pa.Array:
    values = pa.array(matrix.ravel(), from_pandas=True)  # A missing value becomes null.
    lists = lists_from(values, np.arange(len(matrix) + 1) * matrix.shape[1])
    return lists.take(pa.array(np.arange(len(matrix)), mask=~known))
