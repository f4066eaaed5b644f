"""What the report shows of a mixture."""

from typing import Any

import numpy as np

from gramline.core.arrays import Float64Array, Int64Array
from gramline.core.pictures import AnyPicture, Listing, Plot, Series
from gramline.models.common.gaussians.mixture import Gaussians

MOST_POINTS = 1500
MOST_COLUMNS = 8
_RADIUS_95 = np.sqrt(-2 * np.log(0.05))  # Of a standard normal distribution in a plane.


def draw(
    gaussians: Gaussians, numbers: Int64Array, meta: dict[str, Any], points: Float64Array
) -> list[AnyPicture]:
    plot = _density if points.shape[1] == 1 else _scatter
    pictures: list[AnyPicture] = [
        plot(gaussians, numbers, meta.get("names"), points[:MOST_POINTS]),
        _listing(gaussians, numbers, meta),
    ]
    if "bic" in meta:
        counts, scores = np.transpose(meta["bic"]).tolist()
        pictures.append(
            Plot(
                title="Choice of the number of clusters",
                caption="BIC weighs the fit against the number of parameters. The lowest won.",
                x_label="clusters",
                y_label="BIC",
                series=[Series(name="BIC", x=counts, y=scores, line=True)],
            )
        )
    return pictures


def _listing(gaussians: Gaussians, numbers: Int64Array, meta: dict[str, Any]) -> Listing:
    words = meta.get("words")
    details = [[", ".join(telling)] for telling in words] if words else gaussians.means.tolist()
    return Listing(
        title="Clusters",
        caption="Each cluster's share of the training rows, and "
        + ("the words that set it apart." if words else "its mean."),
        quotes_corpus=bool(words),
        header=["cluster", "share", *meta.get("names", ["telling words"])[:MOST_COLUMNS]],
        rows=[
            [str(number), float(weight), *detail[:MOST_COLUMNS]]
            for number, weight, detail in zip(numbers, gaussians.weights, details, strict=True)
        ],
    )


def _density(
    gaussians: Gaussians, numbers: Int64Array, names: list[str] | None, points: Float64Array
) -> Plot:
    series = []
    steps = np.linspace(-4, 4, 81)
    for k, number in enumerate(numbers):
        x = gaussians.means[k, 0] + steps * np.sqrt(gaussians.variances[k, 0])
        y = np.exp(gaussians.peaks[k] - steps**2 / 2)
        series.append(Series(name=f"cluster {number}", x=x.tolist(), y=y.tolist(), line=True))
    return Plot(
        title="Clusters and rows",
        caption="Each cluster's part of the density, with held-out rows along the axis.",
        x_label=names[0] if names else "projection",
        y_label="density",
        series=[*series, Series(name="rows", x=points[:, 0].tolist(), y=[0.0] * len(points))],
    )


def _scatter(
    gaussians: Gaussians, numbers: Int64Array, names: list[str] | None, points: Float64Array
) -> Plot:
    if names and len(names) == 2:
        plane, labels = np.eye(2), names
    else:
        plane, labels = _widest_plane(gaussians), ["first direction", "second direction"]
    clusters, projected = gaussians.posteriors(points)[0].argmax(axis=1), points @ plane
    angles = np.linspace(0, 2 * np.pi, 49)
    circle = _RADIUS_95 * np.stack([np.cos(angles), np.sin(angles)], axis=1)
    series = []
    for k, spread in enumerate(gaussians.covariances):
        in_plane = (plane.T @ spread if spread.ndim == 2 else plane.T * spread) @ plane
        values, vectors = np.linalg.eigh(in_plane)
        outline = gaussians.means[k] @ plane + (circle * np.sqrt(np.abs(values))) @ vectors.T
        for drawn, line in ((projected[clusters == k], False), (outline, True)):
            x, y = drawn.T.tolist()
            series.append(Series(name=f"cluster {numbers[k]}", x=x, y=y, line=line))
    return Plot(
        title="Clusters and rows",
        caption="Held-out rows by cluster. Each outline should hold 95% of its cluster's rows.",
        x_label=labels[0],
        y_label=labels[1],
        series=series,
    )


def _widest_plane(gaussians: Gaussians) -> Float64Array:
    """The two directions in which the means lie farthest apart, in units of clusters' spread."""
    units = np.sqrt(gaussians.weights @ gaussians.variances)
    offsets = (gaussians.means - gaussians.weights @ gaussians.means) / units
    # Fewer than three means span no plane, so two very short axes are added to them.
    rows = np.vstack([offsets * np.sqrt(gaussians.weights)[:, None], 1e-6 * np.eye(2, len(units))])
    return np.asarray(np.linalg.svd(rows, full_matrices=False)[2][:2].T / units[:, None])
