import numpy as np
import pyarrow as pa
import pytest
from scipy import special, stats

import gramline
from gramline.demo.samples import points

FORMS = ["full", "tied", "diagonal", "spherical"]


def table(values):
    return pa.table({f"x{j}": pa.array(c, from_pandas=True) for j, c in enumerate(values.T)})


def train(values, **settings):
    return gramline.train("gaussian-mixture", table(values), **settings)


def with_gaps(values, share, seed=0):
    gaps = np.random.default_rng(seed).random(values.shape) < share
    gaps[gaps.all(axis=1), 0] = False
    return np.where(gaps, np.nan, values)


@pytest.mark.parametrize("form", FORMS)
def test_a_row_gets_the_marginal_density_of_the_values_it_has(form):
    random = np.random.default_rng(1)
    values = random.normal(size=(150, 5)) @ random.normal(size=(5, 5))
    values = with_gaps(values + 3 * random.integers(2, size=(150, 1)), 0.3)
    model = train(values, clusters=2, covariance=form, iterations=10)
    objectives = [step.objective for step in model.state.trace if step.phase == "em"]
    assert (np.diff(objectives) > -1e-9).all()
    for row, found in zip(values[:20], model.apply(table(values)).to_pylist(), strict=False):
        has, joints = ~np.isnan(row), []
        for weight, mean, spread in zip(*model.gaussians[:3], strict=True):
            spread = spread if spread.ndim == 2 else np.diag(spread)
            marginal = stats.multivariate_normal(mean[has], spread[np.ix_(has, has)])
            joints.append(np.log(weight) + marginal.logpdf(row[has]))
        assert found["log_likelihood"] == pytest.approx(special.logsumexp(joints))
        assert found["cluster"] == np.argmax(joints)


def test_em_finds_the_closed_form_estimate_where_dropping_rows_is_biased():
    """With x whole, the likelihood factors into that of x and of y's regression on it."""
    x, y = np.random.default_rng(2).multivariate_normal([0, 5], [[1, 0.8], [0.8, 1]], 400).T
    has = x < 0.3
    slope, intercept = np.polyfit(x[has], y[has], 1)
    noise = np.var(y[has] - slope * x[has])
    values = np.c_[x, np.where(has, y, np.nan)]
    model = train(values, clusters=1, tolerance=0, iterations=300)
    np.testing.assert_allclose(model.means[0], [x.mean(), intercept + slope * x.mean()], 1e-6)
    expected = x.var() * np.outer([1, slope], [1, slope]) + np.diag([0, noise])
    np.testing.assert_allclose(model.covariances[0], expected, 1e-6)
    diagonal = train(values, clusters=1, covariance="diagonal", tolerance=0, iterations=50)
    np.testing.assert_allclose(diagonal.covariances[0], np.nanvar(values, axis=0), 1e-6)


def test_every_wine_gets_a_cluster_with_a_tenth_of_the_cells_missing():
    wine = pytest.importorskip("sklearn.datasets").load_wine()
    values = with_gaps(wine.data, 0.1)
    found = train(values, clusters=3).apply(table(values))["cluster"]
    assert found.null_count == 0
    assert pytest.importorskip("sklearn.metrics").adjusted_rand_score(wine.target, found) > 0.75


def test_a_gap_does_not_make_a_row_an_anomaly_whatever_the_units():
    rows = points.rows(1500, seed=3)
    values = np.c_[rows["x"], rows["y"]] * 1e-6
    model = train(values, clusters=3)
    assert np.mean(model.apply(table(with_gaps(values, 0.5)))["anomaly"].to_numpy() > 0.99) < 0.02
    assert model.apply(table(np.array([[1e-4, np.nan]])))["anomaly"][0].as_py() > 0.999


def test_an_empty_column_is_named_and_ignored():
    values = np.c_[np.repeat([0.0, 50], 30) + np.arange(60) % 7, np.full(60, np.nan)]
    model = train(values, clusters=2)
    assert '"x1"' in model.notes[0]
    first, second = model.apply(table(np.array([[52, np.nan], [52, 1e6]]))).to_pylist()
    assert first["cluster"] == second["cluster"] == 1
    assert first["log_likelihood"] == second["log_likelihood"]


def test_columns_that_are_not_clustered_are_named_and_text_cannot_be():
    rows = points.rows(100, seed=4).append_column("flag", pa.array([True, False] * 50))
    note = gramline.train("gaussian-mixture", rows, clusters=1).notes[-1]
    assert '"planted" (text), "flag" (bool)' in note
    with pytest.raises(gramline.InputError, match='"planted" must hold number'):
        gramline.train("gaussian-mixture", rows, columns={"features": "x,planted"})
