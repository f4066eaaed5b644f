from itertools import groupby

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import gramline
from gramline.demo.samples import points

FORMS = ["full", "tied", "diagonal", "spherical"]


def table(values):
    return pa.table({f"x{j}": column for j, column in enumerate(np.asarray(values).T)})


def train(rows, **settings):
    rows = rows if isinstance(rows, pa.Table) else table(rows)
    return gramline.train("gaussian-mixture", rows, **settings)


def blobs(rows, width, clusters, seed, apart=6.0):
    random = np.random.default_rng(seed)
    planted = random.integers(clusters, size=rows)
    centres = apart * random.standard_normal((clusters, width))
    return centres[planted] + random.standard_normal((rows, width)), planted


def purity(found, planted):
    pairs = np.unique(np.stack([np.asarray(found), planted], 1), axis=0, return_counts=True)
    return sum(pairs[1][pairs[0][:, 0] == k].max() for k in set(pairs[0][:, 0])) / len(planted)


def test_old_faithful_matches_the_published_log_likelihood(data):
    path = data / "numeric/faithful.csv"
    model = gramline.train("gaussian-mixture", path, clusters=2)
    assert model.apply(path)["log_likelihood"].to_numpy().sum() == pytest.approx(
        -1130.264, abs=5e-4
    )


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("width", [1, 3, 9])
def test_densities_and_posteriors_match_scipy(form, width):
    values, _ = blobs(333, width, 3, seed=width, apart=1.5)
    model = train(values, clusters=3, covariance=form, iterations=5)
    joints = np.stack(
        [
            np.log(weight) + stats.multivariate_normal(mean, spread).logpdf(values)
            for weight, mean, spread in zip(*model.gaussians[:3], strict=True)
        ],
        axis=1,
    )
    found = model.apply(table(values), posteriors=True)
    np.testing.assert_allclose(found["log_likelihood"], special.logsumexp(joints, 1), rtol=1e-10)
    np.testing.assert_allclose(
        found["posteriors"].to_pylist(), special.softmax(joints, 1), atol=1e-9
    )
    assert found["cluster"].to_pylist() == joints.argmax(axis=1).tolist()


@pytest.mark.parametrize("form", ["full", "tied", "diag", "spherical"])
def test_the_fit_and_its_bic_are_those_of_scikit_learn(form):
    mixture = pytest.importorskip("sklearn.mixture")
    rows = points.rows(1500, seed=2)
    values = np.stack([rows["x"], rows["y"]], axis=1)
    peer = mixture.GaussianMixture(3, covariance_type=form, tol=1e-9, reg_covar=0, random_state=0)
    peer.fit(values)
    model = train(rows, clusters=3, covariance=form, tolerance=1e-9)
    assert model.evaluate(rows)["value"][0].as_py() == pytest.approx(peer.score(values), abs=1e-6)
    scores = train(rows, max_clusters=3, covariance=form).state.meta["bic"]
    assert dict(scores)[3] == pytest.approx(peer.bic(values), abs=1.5)


@given(st.integers(0, 999), st.sampled_from(FORMS), st.integers(2, 6), st.integers(8, 90))
def test_the_objective_never_falls(seed, form, clusters, rows):
    values = blobs(rows, 1 + seed % 5, 2, seed, apart=1.0)[0].round(seed % 3)
    model = train(values, clusters=clusters, covariance=form, restarts=1, iterations=15)
    for _, steps in groupby(model.state.trace, lambda step: step.phase):
        assert (np.diff([step.objective for step in steps]) > -1e-8).all()


def test_planted_parameters_are_recovered_and_bic_finds_their_number():
    model = train(points.rows(20_000, seed=3), restarts=2)
    order = np.argsort(-model.weights)
    np.testing.assert_allclose(model.weights[order], points.WEIGHTS, atol=0.015)
    np.testing.assert_allclose(model.means[order], points.MEANS, atol=0.08)
    np.testing.assert_allclose(model.covariances[order], points.COVARIANCES, atol=0.15)


@pytest.mark.parametrize("seed", range(3))
def test_many_planted_clusters_are_recovered(seed):
    values, planted = blobs(3000, 8, 16, seed, apart=4.0)
    assert purity(train(values, clusters=16).apply(table(values))["cluster"], planted) > 0.99


@pytest.mark.parametrize("rows", [12, 40, 1000])
def test_bic_finds_one_cluster_in_one_gaussian(rows):
    assert len(train(blobs(rows, 2, 1, seed=4)[0]).weights) == 1


def test_the_units_of_columns_change_no_cluster():
    values, planted = blobs(900, 3, 4, seed=5)
    rescaled = values * [1e-8, 1, 1e8]
    assert purity(train(rescaled, clusters=4).apply(table(rescaled))["cluster"], planted) > 0.99


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("values", [np.float32([20000, 20001, 20002]), 1e9 + np.arange(3.0)])
def test_variance_is_right_far_from_zero(form, values):
    model = train(values[:, None], clusters=1, covariance=form)
    assert model.covariances.item() == pytest.approx(2 / 3)


def test_tight_clusters_far_apart_keep_their_variances():
    values = np.random.default_rng(6).normal([0, 1e9], 1, (2000, 2)).reshape(-1, 1)
    np.testing.assert_allclose(train(values, clusters=2).covariances.ravel(), 1, atol=0.1)


@pytest.mark.parametrize("form", FORMS)
def test_a_constant_column_is_named_and_does_no_harm(form):
    values, planted = blobs(300, 2, 2, seed=7, apart=30.0)
    rows = table(values).append_column("flat", pa.array([7e8] * 300))
    model = train(rows, clusters=2, covariance=form)
    assert '"flat"' in model.notes[0]
    assert purity(model.apply(rows)["cluster"], planted) > 0.99


@pytest.mark.parametrize("distinct", [1, 2])
def test_fewer_distinct_points_than_clusters(distinct):
    values = np.repeat([[1.0, 2.0], [5.0, 9.0]][:distinct], 10, axis=0)
    model = train(values, clusters=5)
    found = model.apply(table(values))
    assert f"only {distinct} distinct" in " ".join(model.notes)
    assert len(set(found["cluster"].to_pylist())) == distinct
    assert np.isfinite(found["log_likelihood"]).all()


@pytest.mark.parametrize("bad", [np.inf, 1e300])
def test_a_row_with_an_infinite_or_huge_value_is_left_out_and_its_column_named(bad):
    values = blobs(200, 2, 2, seed=8)[0]
    spoiled = np.vstack([values, [0, bad]])
    model = train(spoiled, clusters=2)
    assert '"x1" (1)' in model.notes[0]
    np.testing.assert_allclose(model.means, train(values, clusters=2).means)
    assert model.apply(table(spoiled))["cluster"].is_null().to_pylist() == [False] * 200 + [True]


def test_rows_of_another_width_are_refused():
    model = train(pa.table({"features": blobs(50, 3, 1, seed=9)[0].tolist()}), clusters=1)
    with pytest.raises(gramline.InputError, match=r"3 features .* but the rows have 2"):
        model.apply(pa.table({"features": [[1.0, 2.0]]}))


def test_covariances_too_large_for_memory_are_refused():
    rows = pa.table({"features": blobs(4, 2000, 1, seed=9)[0].tolist()})
    with pytest.raises(gramline.InputError, match="diagonal"):
        train(rows, clusters=3, covariance="full", memory="256MB")


def test_anomaly_scores_are_uniform_on_usual_rows_and_rank_outliers():
    model = train(points.rows(4000, seed=10), clusters=3)
    usual = model.apply(points.rows(4000, seed=11))["anomaly"].to_numpy()
    assert stats.kstest(usual, "uniform").statistic < 0.04
    far = model.apply(pa.table({"x": [20.0, 50, 1e6], "y": [0.0] * 3}))["anomaly"].to_numpy()
    assert 0.999 < far[0] < far[1] < far[2] < 1


def test_an_outlier_alone_in_a_cluster_is_still_an_anomaly():
    values = np.vstack([blobs(500, 2, 2, seed=12)[0], [1e4, 1e4]])
    model = train(values, clusters=3)
    assert model.weights.min() == pytest.approx(1 / 501)
    assert np.argmax(model.apply(table(values))["anomaly"]) == 500


def test_cluster_numbers_outlive_a_new_cluster_and_a_lost_one():
    random = np.random.default_rng(13)

    def version(centres, **settings):
        values = random.normal(centres, 1, (200, len(centres))).reshape(-1, 1)
        model = train(values, clusters=len(centres), **settings)
        return model, model.apply(table(np.c_[centres]))["cluster"].to_pylist()

    first, numbers = version([0.0, 20, 40])
    assert numbers == [0, 1, 2]
    second, numbers = version([-20.0, 1, 21, 41], uses={"previous": first})
    assert numbers == [3, 0, 1, 2]
    third, numbers = version([-20.0, 41], uses={"previous": second})
    assert numbers == [3, 2]
    assert version([-20.0, 10, 41], uses={"previous": third})[1] == [3, 4, 2]
    posteriors = third.apply(table([[41.0]]), posteriors=True)["posteriors"]
    assert posteriors.to_pylist() == [[0, 0, 1, 0]]


def test_each_group_gets_a_mixture():
    model = train(points.rows(900, seed=14), by="planted", columns={"features": "x,y"}, clusters=1)
    np.testing.assert_allclose([model[name].means[0] for name in "abc"], points.MEANS, atol=0.3)
