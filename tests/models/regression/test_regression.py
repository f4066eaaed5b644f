import re
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gramline
from gramline.demo.samples import curve
from gramline.models.regression.doubles import add_products

NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley"]
NIST += [f"Wampler{number}" for number in range(1, 6)]


def table(values, targets):
    return pa.table(
        {**dict(zip("abcdefgh", np.asarray(values).T, strict=False)), "target": targets}
    )


def train(rows, **settings):
    return gramline.train("regression", rows, **settings)


def linear(rows, seed, weights=(2.0, -1.0, 0.5)):
    random = np.random.default_rng(seed)
    values = random.normal(3, [1, 5, 0.2], (rows, 3))
    return values, 4 + values @ weights + random.standard_normal(rows)


@pytest.mark.parametrize("name", NIST)
def test_nist_certified_values_to_eleven_digits(data, name):
    lines = (data / f"numeric/nist/{name}.dat").read_text().splitlines()
    certified = np.array(re.findall(r"(?m)^ +B(\d+) +(\S+) +(\S+)", "\n".join(lines)), float)
    rows = np.loadtxt(lines[60:])
    degree = int(certified[-1, 0]) if rows.shape[1] == 2 else 1
    model = train(table(rows[:, 1:], rows[:, 0]), degree=degree, intercept=not certified[0, 0])
    np.testing.assert_allclose(model.coefficients["estimate"], certified[:, 1], rtol=1e-11)
    errors = certified[:, 2]
    np.testing.assert_allclose(
        model.coefficients["std_error"], errors, 1e-11, 1e-8 * (not errors[0])
    )


@given(st.integers(0, 999))
def test_sums_of_products_have_thirty_digits(seed):
    random = np.random.default_rng(seed)
    rows = random.standard_normal((20, 4)) * 10.0 ** random.integers(-9, 9, (20, 4))
    high, low = np.zeros((2, 4, 4))
    add_products(rows, high, low)
    products = [Fraction(a) * Fraction(b) for a, b in rows[:, [3, 1]]]
    error = Fraction(high[3, 1]) + Fraction(low[3, 1]) - sum(products)
    assert abs(error) < 1e-30 * sum(map(abs, products))


@pytest.mark.parametrize("intercept", [True, False])
def test_estimates_errors_and_intervals_are_those_of_statsmodels(intercept):
    sm = pytest.importorskip("statsmodels.api")
    values, targets = linear(40, 0)
    a, b = values[:, :2].T
    terms = np.stack([a**0, a, b, a * a, a * b, b * b][not intercept :], axis=1)
    peer = sm.OLS(targets, terms).fit()
    rows = table(values[:, :2], targets)
    model = train(rows, degree=2, intercept=intercept)
    names = ["intercept", "a", "b", "a^2", "a*b", "b^2"][not intercept :]
    assert model.coefficients["term"].to_pylist() == names
    np.testing.assert_allclose(model.coefficients["estimate"], peer.params, rtol=1e-8)
    np.testing.assert_allclose(model.coefficients["std_error"], peer.bse, rtol=1e-8)
    for level in (0.95, 0.5):
        found = model.apply(rows, level=level)
        expected = peer.get_prediction().conf_int(obs=True, alpha=1 - level)
        np.testing.assert_allclose(np.c_[found["low"], found["high"]], expected, rtol=1e-8)
    rmse, r2 = model.evaluate(rows)["value"].to_pylist()[:2]
    assert rmse == pytest.approx(np.sqrt(peer.ssr / 40))
    assert r2 == pytest.approx(1 - peer.ssr / peer.centered_tss)


@pytest.mark.parametrize("standardize", [True, False])
def test_a_fixed_prior_gives_the_textbook_posterior(standardize):
    values, targets = linear(30, 1)
    terms = np.c_[np.ones(30), values]
    penalty = np.diag(7 * np.r_[0, values.var(axis=0) if standardize else np.ones(3)])
    spread = np.linalg.inv(terms.T @ terms + penalty)
    mean = spread @ terms.T @ targets
    variance = (targets @ targets - targets @ terms @ mean) / 29
    found = train(table(values, targets), prior=7, standardize=standardize).coefficients
    np.testing.assert_allclose(found["estimate"], mean, rtol=1e-9)
    np.testing.assert_allclose(found["std_error"], np.sqrt(variance * np.diag(spread)), rtol=1e-8)


def test_the_evidence_finds_the_prior_that_scikit_learn_finds():
    models = pytest.importorskip("sklearn.linear_model")
    values, targets = linear(400, 2, weights=(0.2, -0.1, 0.3))
    peer = models.BayesianRidge(tol=1e-9).fit(values, targets)
    model = train(table(values, targets), prior="auto", standardize=False)
    assert model.state.meta["prior"] == pytest.approx(peer.lambda_ / peer.alpha_, rel=0.02)


@pytest.mark.parametrize("prior", ["none", "auto"])
def test_intervals_cover_95_percent_even_from_few_rows(prior):
    covered = [
        train(curve.rows(12, seed), degree=3, prior=prior).apply(curve.rows(50, 1000 + seed))
        for seed in range(100)
    ]
    target, low, high = (pa.concat_tables(covered)[n].to_numpy() for n in ("target", "low", "high"))
    assert np.mean((low <= target) & (target <= high)) == pytest.approx(0.95, abs=0.025)


def test_a_cubic_in_sorted_timestamps_over_several_batches():
    hours = np.linspace(0, 10, 400_000)
    rows = pa.table({"time": 1.7e9 + 3600 * hours, "target": 1e9 + hours**3 - hours})
    model = train(rows, degree=3)
    np.testing.assert_allclose(model.apply(rows[::999])["predicted"], rows[::999]["target"], 1e-14)
    assert model.evaluate(rows[::999])["value"][1].as_py() == pytest.approx(1)


@pytest.mark.parametrize("offset", [0, 1e9])
def test_collinear_columns_are_named_and_a_prior_resolves_them(offset):
    values, targets = linear(50, 3)
    values += offset
    rows = table(np.c_[values, 0.1 * values[:, 0] + 3 * values[:, 2]], targets)
    with pytest.raises(gramline.InputError, match=r'"d" is a linear combination of "a", "c"\.'):
        train(rows)
    assert train(rows, prior="auto").evaluate(rows)["value"][0].as_py() < 1.2


def test_a_constant_column_is_named():
    values, targets = linear(50, 4)
    with pytest.raises(gramline.InputError, match='"d" is constant'):
        train(table(np.c_[values, np.full(50, 0.1)], targets))


def test_the_square_of_an_indicator_is_left_out():
    values, targets = linear(50, 5)
    rows = table(np.c_[values[:, 0] > 3, values[:, 1]], targets)
    model = train(rows, degree=2, interactions=False)
    assert '"a^2"' in model.notes[0]
    terms = np.c_[np.ones(50), values[:, 0] > 3, values[:, 1], values[:, 1] ** 2]
    expected = np.insert(np.linalg.lstsq(terms, targets)[0], 3, 0)
    np.testing.assert_allclose(model.coefficients["estimate"], expected, rtol=1e-9)


def test_as_many_rows_as_terms_give_a_fit_without_intervals():
    model = train(table([[0.0], [1.0]], [1.0, 3.0]))
    found = model.apply(pa.table({"a": [2.0]})).to_pylist()
    assert found == [{"a": 2, "predicted": 5, "low": None, "high": None}]


def test_incomplete_rows_are_left_out_and_their_columns_named():
    values, targets = linear(50, 6)
    values[0, 1], targets[1:3] = np.nan, np.inf
    model = train(table(values, targets))
    assert '"target" (2), "b" (1)' in model.notes[0]
    assert model.coefficients == train(table(values[3:], targets[3:])).coefficients


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        (table(*linear(3, 7)), {}, "4 terms need at least as many rows"),
        (table(*linear(9, 7)), {"degree": 30}, "5,455 terms"),
        (table(np.c_[1e-70 * np.arange(20)], np.arange(20) % 7), {"degree": 8}, "too large"),
    ],
)
def test_impossible_fits_are_refused(rows, settings, message):
    with pytest.raises(gramline.InputError, match=message):
        train(rows, **settings)


def test_coefficients_are_exported_from_the_command_line(cli, tmp_path):
    (tmp_path / "rows.csv").write_text("x,y\n0,1\n1,3\n2,9\n3,19\n")
    arguments = "rows.csv", "--column", "target=y", "--degree", 2, "--out", "model"
    cli("train", "regression", *arguments, cwd=tmp_path)
    lines = cli("export", "model", "--format", "coefficients", cwd=tmp_path).stdout.splitlines()
    header, *rows = (line.split("\t") for line in lines)
    assert header == ["term", "estimate", "std_error"]
    assert [row[0] for row in rows] == ["intercept", "x", "x^2"]
    assert [float(row[1]) for row in rows] == pytest.approx([1, 0, 2])
