"""Estimators for scikit-learn, which work in its pipelines, searches and cross-validation.

Their parameters are those of the kind with the same name, and `settings` holds any others. After
`fit`, `model_` is the `gramline.Model`, which can be saved and used without scikit-learn.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from gramline.api.models import Model, train
from gramline.core.arrays import Array, Float64Array, lists_from, offsets_of
from gramline.core.columns import renamed_clear_of
from gramline.models.roles import features_from, is_text

try:
    from sklearn import base, utils  # type: ignore[import-untyped]
    from sklearn.utils import multiclass, validation  # type: ignore[import-untyped]
except ImportError as error:
    raise ImportError("gramline.sklearn needs a package: pip install scikit-learn") from error

__all__ = ["GaussianMixture", "NaiveBayes", "Regression", "Topics"]

_MEAN_COUNT = 8  # What a matrix's cells are scaled to on average, unless they are small counts.
_estimator = dataclass(repr=False, eq=False)  # scikit-learn supplies the repr.


class _Estimator(base.BaseEstimator):  # type: ignore[misc]
    _kind: ClassVar[str]
    model_: Model

    def _train(self, rows: Any, columns: Mapping[str, Any] | None = None, **fixed: Any) -> None:
        params = self.get_params(deep=False)
        others, seed = params.pop("settings") or {}, params.pop("random_state", 0)
        if not isinstance(seed, int | np.integer):
            seed = utils.check_random_state(seed).randint(2**31)
        settings = params | {"seed": int(seed)} | others | fixed
        self.model_ = train(self._kind, rows, columns=columns, **settings)

    def _validated(self, X: Any, reset: bool, **options: Any) -> Any:
        if not reset:
            validation.check_is_fitted(self)
        return validation.validate_data(self, X, reset=reset, **options)


def _texts_in(X: Any) -> pa.Array | None:
    """The documents, if X is a sequence of strings or a table with one column of them."""
    if isinstance(X, str):
        raise ValueError("X is one string, but must be a sequence of documents.")
    if sparse.issparse(X) or getattr(getattr(X, "dtype", None), "kind", None) in tuple("biufc"):
        return None
    cells = np.asarray(X, dtype=object)
    if cells.shape[1:] not in ((), (1,)) or not any(isinstance(c, str) for c in cells.flat):
        return None
    return pa.array(cells.ravel(), pa.string(), from_pandas=True)


def _matrix_of(lists: pa.ChunkedArray, default: Array) -> Float64Array:
    """A row for each list, and `default` in place of one that is null or empty."""
    present = pc.list_value_length(lists).fill_null(0).to_numpy() > 0
    matrix = np.tile(default.astype(np.float64), (len(lists), 1))
    matrix[present] = pc.list_flatten(lists).to_numpy().reshape(-1, len(default))
    return matrix


class _DocumentEstimator(_Estimator):
    """Takes raw documents, or a matrix of documents by words from a vectoriser.

    A matrix is written out as text, with a column's number for each use of its word.
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        return tags

    def _documents(self, X: Any, reset: bool) -> pa.Array:
        texts = _texts_in(X)
        if reset:
            self._reads_text = texts is not None
        else:
            validation.check_is_fitted(self)
        if self._reads_text:
            if texts is None:
                raise ValueError("X must be a sequence of documents, as it was in fit.")
            return texts
        counts = sparse.csr_array(self._validated(X, reset, accept_sparse="csr", dtype=np.float64))
        validation.check_non_negative(counts, type(self).__name__)
        if reset:
            mean = counts.data.sum() / max(np.count_nonzero(counts.data), 1)
            are_counts = mean <= _MEAN_COUNT and (counts.data % 1 == 0).all()
            self._scale = 1.0 if are_counts else _MEAN_COUNT / mean
        uses = np.rint(counts.data * self._scale).astype(np.int64)
        words = pa.array(np.repeat(counts.indices, uses)).cast(pa.string())
        return pc.binary_join(lists_from(words, offsets_of(uses)[counts.indptr]), " ")

    def _train_on_documents(self, rows: Mapping[str, Any]) -> None:
        fixed = {} if self._reads_text else {"tokenizer": "whitespace"}
        self._train(pa.table(rows), None, **fixed)


@_estimator
class NaiveBayes(base.ClassifierMixin, _DocumentEstimator):  # type: ignore[misc]
    """The `naive-bayes` kind as a classifier of raw documents, or of a matrix of word counts."""

    _kind = "naive-bayes"
    tokenizer: str = "word"
    order: int | str = "auto"
    form: str = "auto"
    weighting: str = "auto"
    smoothing: float | str = "auto"
    calibrate: bool = True
    max_features: int = 500_000
    settings: dict[str, Any] | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # On the checks' data, which are not counts.
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        """Trains on the documents X and their labels y. Sets `classes_`."""
        documents = self._documents(X, reset=True)
        if y is None:
            raise ValueError("NaiveBayes requires y to be passed, but the target y is None.")
        labels = validation.column_or_1d(y, warn=True)
        validation.check_consistent_length(range(len(documents)), labels)
        multiclass.check_classification_targets(labels)
        self.classes_, numbers = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y has one class, but at least two are needed.")
        names = self._names().take(numbers)
        self._train_on_documents({"text": documents, "label": names})
        return self

    def _names(self) -> pa.Array:
        return pa.array([str(label) or "(empty)" for label in self.classes_])

    def predict_proba(self, X: Any) -> Float64Array:
        """Each class's calibrated probability. An empty document gets the classes' shares."""
        rows = pa.table({"text": self._documents(X, reset=False)})
        pairs = self.model_.apply(rows, probabilities=True)["probabilities"].combine_chunks()
        shares = lists_from(pairs.values.field("probability"), pairs.offsets.to_numpy())
        prior = np.exp(self.model_.state.arrays["log_prior"])
        probabilities = np.zeros((len(rows), len(self.classes_)))
        known = pc.index_in(self.model_.labels, self._names()).to_numpy()
        probabilities[:, known] = _matrix_of(shares, prior)
        return probabilities

    def predict(self, X: Any) -> Array:
        """The likeliest class of each document."""
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])


@_estimator
class Topics(base.ClassNamePrefixFeaturesOutMixin, base.TransformerMixin, _DocumentEstimator):  # type: ignore[misc]
    """The `topics` kind as a transformer of raw documents, or of a matrix of word counts."""

    _kind = "topics"
    topics: int = 20
    alpha: float = 0.1
    eta: float = 0.05
    iterations: int = 200
    random_state: Any = 0
    settings: dict[str, Any] | None = None

    def fit(self, X: Any, y: Any = None) -> Self:
        """Finds the topics. `components_` has their words' probabilities, a row for each topic.

        Its columns are those of a matrix X, or else the words of `vocabulary_`.
        """
        self._train_on_documents({"text": self._documents(X, reset=True)})
        words, probabilities = self.model_.vocabulary.words, self.model_.word_probabilities.T
        if self._reads_text:
            self.vocabulary_, self.components_ = words.to_pylist(), np.array(probabilities)
        else:
            self.components_ = np.zeros((self.topics, self.n_features_in_))
            self.components_[:, words.cast(pa.int64()).to_numpy()] = probabilities
        self._n_features_out = self.topics
        return self

    def transform(self, X: Any) -> Float64Array:
        """Each document's mixture of topics. An empty document has an even one."""
        rows = pa.table({"text": self._documents(X, reset=False)})
        even = np.full(len(self.components_), 1 / len(self.components_))
        return _matrix_of(self.model_.apply(rows)["topics"], even)

    def predict(self, X: Any) -> Array:
        """Each document's largest topic."""
        return np.asarray(np.asarray(self.transform(X)).argmax(axis=1))

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log-probability of a word, given half of its document: -ln perplexity."""
        rows = pa.table({"text": self._documents(X, reset=False)})
        metrics = self.model_.evaluate(rows).to_pydict()
        perplexity = dict(zip(metrics["metric"], metrics["value"], strict=True)).get("perplexity")
        return -float(np.log(perplexity or np.nan))


@_estimator
class GaussianMixture(base.DensityMixin, _Estimator):  # type: ignore[misc]
    """The `gaussian-mixture` kind, for numeric rows in which NaN is a missing value."""

    _kind = "gaussian-mixture"
    clusters: int | str = "auto"
    max_clusters: int = 30
    covariance: str = "auto"
    restarts: int = 4
    iterations: int = 200
    tolerance: float = 1e-5
    random_state: Any = 0
    settings: dict[str, Any] | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _rows(self, X: Any, reset: bool) -> pa.Table:
        values = self._validated(X, reset, dtype=np.float64, ensure_all_finite="allow-nan")
        return pa.table({"features": features_from(values)})

    def fit(self, X: Any, y: Any = None) -> Self:
        """Finds the clusters. Sets `weights_`, `means_` and `covariances_`."""
        self._train(self._rows(X, reset=True))
        self.weights_, self.means_, self.covariances_ = map(np.array, self.model_.gaussians[:3])
        return self

    def predict_proba(self, X: Any) -> Float64Array:
        """Each cluster's posterior. A row with no value gets the clusters' weights."""
        rows = self._rows(X, reset=False)
        return _matrix_of(self.model_.apply(rows, posteriors=True)["posteriors"], self.weights_)

    def predict(self, X: Any) -> Array:
        """Each row's likeliest cluster."""
        return np.asarray(self.predict_proba(X).argmax(axis=1))

    def fit_predict(self, X: Any, y: Any = None) -> Array:
        """`fit`, and then `predict` on the same rows."""
        return self.fit(X).predict(X)

    def score_samples(self, X: Any) -> Float64Array:
        """The log of the density of the values that each row has."""
        rows = self._rows(X, reset=False)
        return np.array(self.model_.apply(rows)["log_likelihood"].fill_null(0.0))

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `score_samples`."""
        return float(self.score_samples(X).mean())


@_estimator
class Regression(base.RegressorMixin, _Estimator):  # type: ignore[misc]
    """The `regression` kind. A data frame's text and categorical columns are categories."""

    _kind = "regression"
    degree: int = 1
    intercept: bool = True
    interactions: bool = True
    prior: float | str = "none"
    standardize: bool = True
    settings: dict[str, Any] | None = None

    def _rows(self, X: Any, reset: bool) -> pa.Table:
        table = _table_with_categories(X)
        if table is None:
            values = self._validated(X, reset, dtype=np.float64)
            names = getattr(self, "feature_names_in_", [f"x{j}" for j in range(values.shape[1])])
            return pa.table(list(np.ascontiguousarray(values.T)), list(names))
        self._validated(X, reset, skip_check_array=True)
        for column in table.columns:
            if not _is_category(column.type):
                utils.assert_all_finite(column.cast(pa.float64()).to_numpy(), input_name="X")
        return table

    def fit(self, X: Any, y: Any) -> Self:
        """Sets `intercept_`, and `coef_` for the other terms, whose names are in `terms_`."""
        rows = self._rows(X, reset=True)
        if y is None:
            raise ValueError("Regression requires y to be passed, but the target y is None.")
        targets = validation.column_or_1d(y, dtype=np.float64, warn=True)
        utils.assert_all_finite(targets, input_name="y")
        validation.check_consistent_length(range(len(rows)), targets)
        if len(rows) == 1:
            raise ValueError("X has 1 sample, but at least two are needed.")
        (target,) = renamed_clear_of(["target"], [name.lower() for name in rows.column_names])
        categories = [field.name for field in rows.schema if _is_category(field.type)]
        columns = {"features": rows.column_names, "categories": categories, "target": [target]}
        rows = rows.append_column(target, pa.array(targets))
        self._train(rows, {role: names for role, names in columns.items() if names})
        terms = self.model_.coefficients
        self.intercept_ = terms["estimate"][0].as_py() if self.intercept else 0.0
        terms = terms[int(self.intercept) :]
        self.coef_, self.terms_ = np.array(terms["estimate"]), terms["term"].to_pylist()
        return self

    def predict(self, X: Any) -> Float64Array:
        """The predictions. A category's value that `fit` never had is an error."""
        return np.asarray(self._predicted(X)[0])

    def predict_interval(self, X: Any, level: float = 0.95) -> Float64Array:
        """For each row, the ends of the interval that holds its target with probability `level`."""
        return self._predicted(X, level=level)[1:].T

    def _predicted(self, X: Any, **options: Any) -> Float64Array:
        rows = self._rows(X, reset=False)
        results = self.model_.apply(rows, **options)
        if results["predicted"].null_count:
            row = rows.filter(results["predicted"].is_null()).to_pylist()[0]
            raise ValueError(
                f"There is no prediction for the row {row}: it has a category that fit never "
                "had, or a huge value. Merge rare categories, or encode them before this step."
            )
        return np.array([results[name] for name in ("predicted", "low", "high")], np.float64)


def _is_category(column_type: pa.DataType) -> bool:
    return is_text(column_type) or bool(pa.types.is_dictionary(column_type))


def _table_with_categories(X: Any) -> pa.Table | None:
    """A data frame as a table, if any of its columns is text or categorical."""
    if not hasattr(X, "columns"):
        return None
    try:
        table = pa.Table.from_pandas(X, preserve_index=False) if hasattr(X, "iloc") else pa.table(X)
    except (pa.ArrowException, TypeError):  # scikit-learn's own check will say what is wrong.
        return None
    return table if any(map(_is_category, table.schema.types)) else None
