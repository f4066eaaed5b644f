"""From rows to a fitted mixture."""

from collections.abc import Iterable, Iterator

import numpy as np

from gramline.core.arrays import Arrays, Float64Array, Int64Array
from gramline.core.errors import InputError
from gramline.core.limits import limits
from gramline.core.memory import release_freed
from gramline.core.threads import parallel_map
from gramline.models.common.features import Gaps, feature_names
from gramline.models.common.trace import Trace
from gramline.models.contract import State, Uses
from gramline.models.dataset import Dataset, no_usable_rows
from gramline.models.gaussian_mixture import anomalies, projection
from gramline.models.gaussian_mixture.fitting import Search, run_em
from gramline.models.gaussian_mixture.gaussians import Family, Form, Gaussians, variance_floors
from gramline.models.gaussian_mixture.params import WIDEST_FULL, MixtureParams
from gramline.models.gaussian_mixture.points import Points, gather, variances
from gramline.models.roles import feature_matrix
from gramline.models.text.bags import documents_of

SAMPLE_ROWS = 16_000
SAMPLE_ROWS_A_CLUSTER = 100


def reads_text(data: Dataset) -> bool:
    """With both roles present, features win, unless the user named only the text column."""
    features, text = data.columns.get("features"), data.columns.get("text")
    if features is None and text is None:
        raise InputError("Name the columns to cluster with --column features=a,b or text=NAME.")
    return features is None or (features == ["features"] and text not in (None, ["text"]))


def train_on_features(data: Dataset, params: MixtureParams) -> State:
    gaps, columns = Gaps(), data.columns["features"]

    def blocks() -> Iterator[Float64Array]:
        for column in data.column("features"):
            values, present = feature_matrix(column)
            known = gaps.complete(values, present, feature_names(columns, values.shape[1]))
            yield values if known.all() else values[known]

    points = _gather(blocks(), data, params)
    if points is None:
        raise no_usable_rows(*gaps.notes)
    names = feature_names(columns, points.sample.shape[1])
    state = State(meta={"names": names}, notes=gaps.notes)
    if points.constant.any():
        listed = ", ".join(f'"{names[j]}"' for j in np.flatnonzero(points.constant)[:5])
        state.notes.append(f"Constant, so of no use to clustering: {listed}.")
    _fit(points, params, "full" if len(names) <= WIDEST_FULL else "diagonal", state)
    return state


def train_on_text(data: Dataset, params: MixtureParams, uses: Uses) -> State:
    state, sample, whole = projection.learn(data, params, uses, params.dimensions)
    release_freed()
    project = projection.Projection(params, state)
    placed = project.place(projection.bags_in(sample))[0]
    everything = (found[known] for found, known in parallel_map(project, documents_of(data)))
    points = _gather([placed] if whole else everything, data, params)
    if points is None:
        raise no_usable_rows()
    gaussians = _fit(points, params, "diagonal", state)
    clusters, count = gaussians.posteriors(placed)[0].argmax(axis=1), len(gaussians.weights)
    words = projection.telling_words(sample, clusters, count, project.vocabulary.words)
    state.meta["words"] = words
    return state


def _gather(blocks: Iterable[Float64Array], data: Dataset, params: MixtureParams) -> Points | None:
    rows = max(SAMPLE_ROWS, SAMPLE_ROWS_A_CLUSTER * _most_clusters(params))
    return gather(blocks, data.shards(), rows, params.seed)


def _most_clusters(params: MixtureParams) -> int:
    return params.max_clusters if params.clusters == "auto" else params.clusters


def _fit(points: Points, params: MixtureParams, usual: Form, state: State) -> Gaussians:
    """Puts the mixture, its trace and its notes in `state`."""
    asked = params.covariance
    form: Form = usual if asked == "auto" else "diagonal" if asked == "diag" else asked
    family = Family(form, variance_floors(points.sample, params.variance_floor))
    _check_size(family, _most_clusters(params))
    release_freed()
    trace = Trace("Clustering")
    search = Search(points.sample, family, trace, params.seed)
    if params.clusters == "auto":
        start, state.meta["bic"] = search.best_count(params.max_clusters, params.restarts)
    else:
        start = search.best_start(params.clusters, range(params.restarts))
    del search
    stopping = params.iterations, params.tolerance
    gaussians = run_em(points.shards, start.gaussians, family, trace, "em", *stopping).gaussians
    gaussians = gaussians.chosen(_order(gaussians, points, by_size="names" not in state.meta))
    starved = family.starved(gaussians.weights * points.rows)
    state.arrays |= _arrays(gaussians, family, points)
    state.meta |= {"form": form, "rows": points.rows, "next_number": len(starved)}
    state.trace = trace.iterations
    state.notes += _remarks(params, len(starved), int(starved.sum()), trace.converged)
    return gaussians


def _check_size(family: Family, clusters: int) -> None:
    width = len(family.floors)
    # The parameters, the M-step's work, and the moments that each thread has in hand.
    needed = 8 * clusters * width**2 * (8 + 2 * limits().threads)
    if family.full and needed > limits().memory:
        raise InputError(
            f"{clusters:,} {family.form} covariances of {width:,} columns need about "
            f'{needed >> 20:,} MB. Set covariance to "diagonal", or raise memory.'
        )


def _order(gaussians: Gaussians, points: Points, by_size: bool) -> Int64Array:
    """An order that does not depend on the start: by size, or along a slanted line."""
    if by_size:
        return np.argsort(-gaussians.weights, kind="stable")
    deviations = np.sqrt(variances(points.sample))
    slant = np.arange(1, len(deviations) + 1) ** -0.5 / np.where(deviations > 0, deviations, np.inf)
    return np.argsort((gaussians.means - gaussians.means[0]) @ slant, kind="stable")


def _arrays(gaussians: Gaussians, family: Family, points: Points) -> Arrays:
    starved = family.starved(gaussians.weights * points.rows)
    usual = np.flatnonzero(~starved | starved.all())
    parts = np.array_split(points.sample, len(points.sample) // 1024 + 1)
    likelihoods = np.concatenate([gaussians.chosen(usual).posteriors(part)[1] for part in parts])
    return gaussians._asdict() | {
        "floors": family.floors,
        "numbers": np.arange(len(starved)),
        "usual": usual,
        "quantiles": anomalies.quantiles(likelihoods),
    }


def _remarks(params: MixtureParams, clusters: int, starved: int, converged: bool) -> Iterator[str]:
    if params.clusters == "auto":
        limit = ", which is max_clusters" if clusters == params.max_clusters else ""
        yield f"BIC chose {clusters} cluster{'s' * (clusters > 1)}{limit}."
    elif clusters < params.clusters:
        yield (
            f"The rows have only {clusters} distinct point{'s' * (clusters > 1)}, "
            f"so there are that many clusters and not {params.clusters}."
        )
    if starved:
        yield (
            f"{starved} of {clusters} clusters have too few rows to estimate their spread. "
            "They may be outliers; if not, ask for fewer clusters or a simpler covariance."
        )
    if not converged and params.tolerance:
        yield f"EM had not converged after {params.iterations} iterations. Raise iterations."
