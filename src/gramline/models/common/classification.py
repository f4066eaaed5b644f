"""What every classifier shares: its columns, metrics and pictures, from label probabilities."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import Array, Arrays, BoolArray, Float64Array, Int64Array
from gramline.core.pictures import AnyPicture, Grid, Plot, Series
from gramline.models.metrics import Metric

METRICS = (
    Metric(
        "accuracy",
        "The share of rows that get the right label.",
        higher_is_better=True,
        statistics=("right", "labelled"),
    ),
    Metric(
        "log_loss",
        "The mean of -ln(probability of the right label). Confident mistakes cost most.",
        higher_is_better=False,
        statistics=("loss", "labelled"),
    ),
)
LEAST_PROBABILITY = 1e-15  # Given to a true label that the model does not know.
_LABELS_SHOWN = 30


def softmax(logits: Array) -> Float64Array:
    """Each row's probabilities."""
    odds: Float64Array = np.exp(logits - logits.max(1, keepdims=True), dtype=np.float64)
    odds /= odds.sum(1, keepdims=True)
    return odds


def filled(column: pa.Array) -> BoolArray:
    """Which rows are neither null nor empty."""
    return np.asarray(pc.binary_length(column).fill_null(0)) > 0


class Predictions(NamedTuple):
    """A classifier's predictions for some rows."""

    labels: pa.Array
    probabilities: Float64Array  # [row, label]
    present: BoolArray  # Rows with no input get no prediction.

    def columns(self) -> dict[str, pa.Array]:
        return {
            "predicted": self.labels.take(pa.array(self._predicted, mask=~self.present)),
            "probability": pa.array(self.probabilities.max(1), mask=~self.present),
        }

    def statistics(self, gold: pa.Array) -> Arrays:
        """The statistics behind METRICS, for each row."""
        truth, labelled = self._truth(gold)
        of_truth = np.where(truth < 0, 0, self.probabilities[np.arange(len(truth)), truth])
        return {
            "right": labelled & (self._predicted == truth),
            "loss": labelled * -np.log(np.maximum(of_truth, LEAST_PROBABILITY)),
            "labelled": labelled,
        }

    def pictures(self, gold: pa.Array) -> list[AnyPicture]:
        truth, labelled = self._truth(gold)
        rows = np.flatnonzero(labelled & (truth >= 0))
        if not len(rows):
            return []
        truth, predicted = truth[rows], self._predicted[rows]
        confidence = self.probabilities[rows, predicted]
        return [self._confusion(truth, predicted), _reliability(confidence, truth == predicted)]

    @property
    def _predicted(self) -> Int64Array:
        return np.asarray(self.probabilities.argmax(1))

    def _truth(self, gold: pa.Array) -> tuple[Int64Array, BoolArray]:
        """Each true label's number, or -1 if it is unknown, and which rows can be scored."""
        truth = pc.index_in(gold, value_set=self.labels).fill_null(-1).to_numpy()
        return truth, self.present & filled(gold)

    def _confusion(self, truth: Int64Array, predicted: Int64Array) -> Grid:
        used, frequencies = np.unique(np.concatenate([truth, predicted]), return_counts=True)
        shown = np.sort(used[np.argsort(-frequencies, kind="stable")[:_LABELS_SHOWN]])
        names = self.labels.take(shown).to_pylist()
        counts = (truth == shown[:, None]) * 1.0 @ (predicted[:, None] == shown)
        return Grid(
            title="Confusion",
            caption="Rows by true and predicted label. Those off the diagonal are mistakes.",
            rows=names,
            columns=names,
            values=counts.tolist(),
            row_label="true",
            column_label="predicted",
        )


def _reliability(confidence: Float64Array, right: BoolArray) -> Plot:
    groups = np.array_split(np.argsort(confidence, kind="stable"), min(10, len(right) // 20 + 1))
    claimed = [float(confidence[group].mean()) for group in groups]
    observed = [float(right[group].mean()) for group in groups]
    return Plot(
        title="Calibration",
        caption="Rows grouped by probability. Points below the line claim more than they deliver.",
        x_label="probability",
        y_label="share that is right",
        series=[
            Series(name="held-out rows", x=claimed, y=observed),
            Series(name="calibrated", x=[0.0, 1.0], y=[0.0, 1.0], line=True),
        ],
    )
