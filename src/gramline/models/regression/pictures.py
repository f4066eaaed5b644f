"""What the report shows of a regression."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from gramline.core.arrays import Float64Array
from gramline.core.pictures import AnyPicture, Listing, Plot, Series

MOST_POINTS = 1500
MOST_TERMS = 60

Predict = Callable[[Float64Array], tuple[Float64Array, Float64Array]]


def draw(
    coefficients: pa.Table, predicted: Float64Array, targets: Float64Array
) -> list[AnyPicture]:
    listing = Listing(
        title="Coefficients",
        caption="An estimate within two standard errors of 0 may well be 0.",
        header=coefficients.column_names,
        rows=[list(row.values()) for row in coefficients[:MOST_TERMS].to_pylist()],
    )
    if not len(targets):
        return [listing]
    predicted, targets = predicted[:MOST_POINTS], targets[:MOST_POINTS]
    residuals = Plot(
        title="Residuals",
        caption="A curve means that a term is missing. A funnel means that the noise is uneven.",
        x_label="predicted",
        y_label="target - predicted",
        series=[Series(name="rows", x=predicted.tolist(), y=(targets - predicted).tolist())],
    )
    return [residuals, listing]


def curve(predict: Predict, feature: Float64Array, targets: Float64Array) -> Plot:
    feature, targets = feature[:MOST_POINTS], targets[:MOST_POINTS]
    x = np.linspace(feature.min(), feature.max(), 120)
    y, margins = predict(x[:, None])
    low, high = (y + np.outer([-1, 1], np.nan_to_num(margins))).tolist()
    return Plot(
        title="Fit",
        caption="The band should hold 95% of these held-out rows.",
        x_label="feature",
        y_label="target",
        series=[
            Series(name="rows", x=feature.tolist(), y=targets.tolist()),
            Series(name="prediction", x=x.tolist(), y=y.tolist(), line=True, low=low, high=high),
        ],
    )
