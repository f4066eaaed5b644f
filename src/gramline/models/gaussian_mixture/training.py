"""From rows to a fitted mixture."""

from collections.abc import Iterable, Iterator

import numpy as np

from gramline.core.arrays import Float64Array, Int64Array
from gramline.core.batches import in_rows
from gramline.core.errors import InputError
from gramline.core.limits import limits
from gramline.core.memory import check_fits
from gramline.core.progress import quantity
from gramline.core.threads import parallel_map
from gramline.models.common.features import Gaps, feature_names, some_of
from gramline.models.common.gaussians.fitting import Search, run_em
from gramline.models.common.gaussians.mixture import Family, Form, Gaussians, variance_floors
from gramline.models.common.gaussians.points import SHARD_ROWS, Points, gather, variances
from gramline.models.common.trace import Trace
from gramline.models.contract import State, Uses
from gramline.models.dataset import Dataset, no_usable_rows
from gramline.models.gaussian_mixture import anomalies, projection
from gramline.models.gaussian_mixture.params import WIDEST_FULL, MixtureParams
from gramline.models.roles import feature_matrix
from gramline.models.text.bags import documents_of

SAMPLE_ROWS = 16_000
SAMPLE_ROWS_PER_CLUSTER = 100


def train(data: Dataset, params: MixtureParams, uses: Uses) -> State:
    """With both roles present, features win, unless the user named only the text column."""
    features, text = data.columns.get("features"), data.columns.get("text")
    if features is None and text is None:
        raise InputError("Name the columns to cluster with --column features=a,b or text=NAME.")
    if features is None or (features == ["features"] and text not in (None, ["text"])):
        return _train_on_text(data, params, uses)
    return _train_on_features(data, params)


def _train_on_features(data: Dataset, params: MixtureParams) -> State:
    gaps, columns = Gaps(allow_missing=True), data.columns["features"]

    def batches() -> Iterator[Float64Array]:
        for column in data.column("features"):
            values, present = feature_matrix(column)
            known = gaps.usable_rows(values, present, feature_names(columns, values.shape[1]))
            yield values if known.all() else values[known]

    points = _gather(batches(), data, params)
    if points is None:
        raise no_usable_rows(*gaps.notes)
    names = feature_names(columns, points.sample.shape[1])
    state = State(meta={"names": names}, notes=gaps.notes)
    empty = points.missing == points.rows
    if listed := some_of([f'"{names[j]}"' for j in np.flatnonzero(points.constant)]):
        state.notes.append(f"Constant or empty, so of no use to clustering: {listed}.")
    gappy = np.flatnonzero((points.missing > 0) & ~empty)
    if listed := some_of([f'"{names[j]}" ({points.missing[j]:,})' for j in gappy]):
        state.notes.append(f"Rows with missing values count by the values they have: {listed}.")
    if empty.any():
        state.meta["empty"] = np.flatnonzero(empty).tolist()
    _fit(points, params, "full" if len(names) <= WIDEST_FULL else "diagonal", state)
    return state


def _train_on_text(data: Dataset, params: MixtureParams, uses: Uses) -> State:
    state, sample, whole = projection.learn(data, params, uses, params.dimensions)
    project = projection.Projection(params, state)
    sample_points = project.place(projection.bags_in(sample))[0]
    pieces = (some for texts in documents_of(data) for some in in_rows(texts, SHARD_ROWS))
    all_points = (points[known] for points, known in parallel_map(project, pieces))
    points = _gather([sample_points] if whole else all_points, data, params)
    if points is None:
        raise no_usable_rows()
    gaussians = _fit(points, params, "diagonal", state)
    clusters = gaussians.posteriors(sample_points)[0].argmax(axis=1)
    count, words = len(gaussians.weights), project.vocabulary.words
    state.meta["words"] = projection.telling_words(sample, clusters, count, words)
    return state


def _gather(batches: Iterable[Float64Array], data: Dataset, params: MixtureParams) -> Points | None:
    rows = max(SAMPLE_ROWS, SAMPLE_ROWS_PER_CLUSTER * _most_clusters(params))
    return gather(batches, data.shards(), rows, params.seed)


def _most_clusters(params: MixtureParams) -> int:
    return params.max_clusters if params.clusters == "auto" else params.clusters


def _fit(points: Points, params: MixtureParams, auto_form: Form, state: State) -> Gaussians:
    """Puts the mixture, its trace and its notes in `state`."""
    asked = "diagonal" if params.covariance == "diag" else params.covariance
    form = auto_form if asked == "auto" else asked
    family = Family(form, variance_floors(points.sample, params.variance_floor))
    if family.full:
        most, width = _most_clusters(params), len(family.floors)
        # The parameters, the M-step's work, and the moments that each thread holds.
        size = 8 * most * width**2 * (8 + 2 * limits().threads)
        what = f"{most:,} {form} covariances of {width:,} columns"
        check_fits(size, what, 'set covariance to "diagonal"')
    trace = Trace("Clustering")
    search = Search(points.sample, family, trace, params.seed)
    if params.clusters == "auto":
        start, state.meta["bic"] = search.best_count(params.max_clusters, params.restarts)
    else:
        start = search.best_start(params.clusters, range(params.restarts))
    del search  # Frees its copy of the sample.
    stopping = params.iterations, params.tolerance
    gaussians = run_em(points.shards, start.gaussians, family, trace, "em", *stopping).gaussians
    gaussians = gaussians.take(_order(gaussians, points, by_size="names" not in state.meta))
    clusters = len(gaussians.weights)
    undersized = family.undersized(gaussians.weights * points.rows)
    usual = np.flatnonzero(~undersized | undersized.all())
    state.arrays |= gaussians._asdict() | {
        "floors": family.floors,
        "numbers": np.arange(clusters),
        "usual": usual,
        "quantiles": anomalies.quantiles(gaussians.take(usual), points.sample),
    }
    state.meta |= {"form": form, "rows": points.rows, "next_number": clusters}
    state.trace = trace.iterations
    state.notes += _notes(params, clusters, int(undersized.sum()), trace.converged)
    return gaussians


def _order(gaussians: Gaussians, points: Points, by_size: bool) -> Int64Array:
    """An order that does not depend on the start: by size, or along a slanted line."""
    if by_size:
        return np.argsort(-gaussians.weights, kind="stable")
    deviations = np.sqrt(variances(points.sample))
    slant = np.arange(1, len(deviations) + 1) ** -0.5 / np.where(deviations > 0, deviations, np.inf)
    return np.argsort((gaussians.means - gaussians.means[0]) @ slant, kind="stable")


def _notes(params: MixtureParams, clusters: int, undersized: int, converged: bool) -> Iterator[str]:
    plural = "s" if clusters > 1 else ""
    if params.clusters == "auto":
        limit = ", which is max_clusters" if clusters == params.max_clusters else ""
        yield f"BIC chose {clusters} cluster{plural}{limit}."
    elif clusters < params.clusters:
        yield (
            f"The rows have only {clusters} distinct point{plural}, "
            f"so there are that many clusters and not {params.clusters}."
        )
    if undersized:
        yield (
            f"In {undersized} of {quantity(clusters, 'cluster')}, the rows are too few to "
            "estimate a spread. "
            "They may be outliers; if not, ask for fewer clusters or a simpler covariance."
        )
    if not converged and params.tolerance:
        yield (
            f"EM had not converged after {quantity(params.iterations, 'iteration')}. "
            "Raise iterations."
        )
