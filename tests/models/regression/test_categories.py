import numpy as np
import pytest

import gramline

pd = pytest.importorskip("pandas")
sm = pytest.importorskip("statsmodels.api")


@pytest.fixture(scope="module")
def grunfeld():
    return sm.datasets.grunfeld.load_pandas().data.rename(columns={"invest": "target"})


def train(rows, **settings):
    return gramline.train("regression", rows, **settings)


def fitted(formula, rows):
    return sm.OLS.from_formula(f"target ~ {formula}", rows).fit()


@pytest.mark.parametrize(
    "prepare",
    [
        lambda rows: rows,
        lambda rows: rows.astype({"firm": "category"}),
        pd.get_dummies,
        lambda rows: pd.get_dummies(rows, drop_first=True),
        lambda rows: pd.get_dummies(rows, dtype=int),
    ],
)
@pytest.mark.parametrize("intercept", [True, False])
def test_every_form_of_a_category_gives_the_fit_of_statsmodels(grunfeld, prepare, intercept):
    rows = prepare(grunfeld)
    has_constant = intercept or rows.shape[1] != 14  # Ten dummies of eleven make no constant.
    peer = fitted("value + capital + year + C(firm)", grunfeld)
    predicted = train(rows, intercept=intercept).apply(rows)["predicted"]
    assert np.allclose(predicted, peer.fittedvalues, atol=1e-6) == has_constant


def test_named_categories_have_the_coefficients_of_statsmodels(grunfeld, tmp_path):
    peer = fitted("value + I(value**2) + C(year) + C(firm)", grunfeld)
    columns = {"features": "value,firm", "categories": "year"}
    train(grunfeld, columns=columns, degree=2).save(tmp_path / "model")
    model = gramline.load(tmp_path / "model")
    found = {row["term"]: row for row in model.coefficients.to_pylist()}
    for ours, theirs in [("firm=IBM", "C(firm)[T.IBM]"), ("year=1954", "C(year)[T.1954.0]")]:
        assert found[ours]["estimate"] == pytest.approx(peer.params[theirs])
        assert found[ours]["std_error"] == pytest.approx(peer.bse[theirs])
    for given in (None, columns):
        np.testing.assert_allclose(
            model.apply(grunfeld, given)["predicted"], peer.fittedvalues, 1e-7
        )


def test_a_category_alone_predicts_its_mean_and_a_new_value_nothing():
    rows = {"town": ["a", "a", "b", "b", "b"], "target": [1, 3, 5, 6, 10]}
    model = train(rows)
    assert model.apply({"town": ["b", "a", "c"]})["predicted"].to_pylist() == [7, 2, None]


def test_a_missing_category_is_a_value():
    rows = {"x": [0, 1] * 3, "town": ["a", "a", "b", "b", None, ""], "target": [0, 1, 2, 3, 7, 8]}
    found = train(rows).coefficients.to_pydict()
    assert found["term"] == ["intercept", "x", "town=b", "town=(missing)"]
    assert found["estimate"] == pytest.approx([0, 1, 2, 7])


def test_ids_dates_and_free_text_are_left_out_by_name_or_refused():
    x = np.arange(3000.0)
    rows = pd.DataFrame({"id": x, "x": x % 7, "sku": x.astype(str), "target": x % 5})
    rows = rows.assign(sku="s" + rows["sku"], day=pd.Timestamp("2020-01-01"))
    model = train(rows)
    assert all(f'"{name}" (' in model.notes[-1] for name in ("id", "sku", "day"))
    assert model.apply({"x": [1.0]})["predicted"].null_count == 0
    with pytest.raises(gramline.InputError, match='"sku" has more than 1,000 values'):
        train(rows, columns={"features": "x,sku"})


def test_each_group_has_only_its_values(grunfeld):
    rows = grunfeld.assign(size=np.where(grunfeld["firm"] < "H", "early", "late"))
    late = rows[rows["size"] == "late"]
    peer = fitted("value + capital + year + C(firm)", late)
    np.testing.assert_allclose(train(rows, by="size").apply(late)["predicted"], peer.fittedvalues)


def test_a_table_and_its_csv_file_are_the_same_to_a_model(grunfeld, tmp_path):
    rows, path = pd.get_dummies(grunfeld), tmp_path / "rows.csv"
    rows.to_csv(path, index=False)
    expected = fitted("value + capital + C(year) + C(firm)", grunfeld).fittedvalues
    for trained_on, applied_to in ((rows, path), (path, rows)):
        model = train(trained_on, columns={"categories": "year"})
        np.testing.assert_allclose(model.apply(applied_to)["predicted"], expected, atol=1e-6)


@pytest.mark.parametrize("columns", [None, {"features": "value,capital,firm"}])
def test_categorical_numbers_are_categories(grunfeld, columns):
    rows = grunfeld.drop(columns="year").assign(firm=pd.Categorical(grunfeld.firm.factorize()[0]))
    predicted = train(rows, columns=columns).apply(rows)["predicted"]
    assert np.allclose(predicted, fitted("value + capital + C(firm)", grunfeld).fittedvalues)


@pytest.mark.parametrize("form", ["{:.0f}-12-31", "31/12/{:.0f} 09:00"])
def test_dates_are_no_category_so_that_a_later_day_is_predicted(grunfeld, capsys, form):
    rows = grunfeld.assign(year=grunfeld.year.map(form.format))
    predicted = train(rows).apply(rows.assign(year=form.format(1955)))["predicted"]
    assert np.allclose(predicted, fitted("value + capital + C(firm)", grunfeld).fittedvalues)
    assert '"year" (dates' in capsys.readouterr().err
