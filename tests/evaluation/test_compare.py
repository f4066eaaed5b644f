"""`compare`, against arithmetic, SciPy's bootstrap and brute force."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import stats

import gramline
from gramline.demo.samples import curve, points


@pytest.fixture(scope="module")
def fits():
    """A straight line, and the cubic that is right."""
    return [gramline.train("regression", curve.rows(400, seed=1), degree=d) for d in (1, 3)]


@pytest.fixture(scope="module")
def rows():
    return curve.rows(1500, seed=2)


@pytest.fixture(scope="module")
def prose(english):
    return english.select(["text"])[:1500], english.select(["text"])[1500:1700]


def squared_errors(model, rows):
    return (np.asarray(model.apply(rows)["predicted"]) - np.asarray(rows["target"])) ** 2


def winners(found):
    return dict(zip(*found.metrics.select(["metric", "better"]).to_pydict().values(), strict=True))


def test_the_difference_and_its_interval_match_scipys_paired_bootstrap(fits, rows):
    def difference(a, b, axis=-1):
        return np.sqrt(b.mean(axis)) - np.sqrt(a.mean(axis))

    errors = [squared_errors(model, rows) for model in fits]
    low, high = stats.bootstrap(
        errors, difference, paired=True, method="percentile", n_resamples=2000, rng=0
    ).confidence_interval
    rmse = gramline.compare(*fits, rows).metrics.to_pylist()[0]
    assert [rmse["a"], rmse["b"]] == pytest.approx([np.sqrt(squares.mean()) for squares in errors])
    assert rmse["difference"] == pytest.approx(difference(*errors))
    assert [rmse["low"], rmse["high"]] == pytest.approx([low, high], abs=0.1 * (high - low))
    assert (rmse["n"], rmse["better"]) == (1500, "b")


def test_the_better_model_wins_in_either_place_and_either_direction(fits, rows):
    forward, backward = (winners(gramline.compare(*pair, rows)) for pair in (fits, fits[::-1]))
    assert (forward["rmse"], forward["r2"], backward["rmse"], backward["r2"]) == tuple("bbaa")


def test_a_model_is_level_with_itself(fits, rows):
    found = gramline.compare(fits[0], fits[0], rows)
    assert set(winners(found).values()) == {"neither"}
    assert (len(found.moved), found.warnings) == (0, [])


@pytest.mark.parametrize("batch_rows", [1500, 37])
def test_the_rows_that_moved_most_are_those_that_brute_force_finds(fits, rows, batch_rows):
    a, b = (squared_errors(model, rows) for model in fits)
    batches = pa.Table.from_batches(rows.to_batches(max_chunksize=batch_rows))
    moved = gramline.compare(*fits, batches, rows=3).moved
    order = np.argsort(b - a)
    expected = np.concatenate([order[:3], order[::-1][:3]])
    assert moved["row"].to_pylist() == (expected + 1).tolist()
    assert moved["better"].to_pylist() == [*"bbbaaa"]
    effects = np.sqrt((a.sum() + b - a) / len(a)) - np.sqrt(a.mean())
    np.testing.assert_allclose(moved["effect"], effects[expected])


def test_a_model_gains_nothing_from_rows_that_it_cannot_score(fits, rows):
    sites = rows.append_column("site", pa.array(["north", "south"] * 750))
    north = sites.take(np.arange(0, 1500, 2))
    northern = gramline.train("regression", north, degree=3, by="site")
    found = gramline.compare(fits[0], northern, sites)
    rmse = found.metrics.to_pylist()[0]
    assert (rmse["n"], rmse["a"]) == (
        750,
        pytest.approx(fits[0].evaluate(north)["value"][0].as_py()),
    )
    assert "left out: 750" in found.warnings[0]


def test_perplexity_is_judged_only_within_one_vocabulary(prose):
    train, test = prose
    tiny = gramline.train("ngram", train[:3], order=2)
    unigram, bigram = (gramline.train("ngram", train, order=order) for order in (1, 2))
    found = gramline.compare(tiny, bigram, test)
    assert winners(found) == {
        "bits_per_byte": "b",
        "perplexity": None,
        "perplexity_known": None,
        "oov_rate": "b",
    }
    assert "know different words" in found.warnings[0]
    assert winners(gramline.compare(unigram, bigram, test))["perplexity"] == "b"


def test_a_model_that_hides_case_wins_nothing(prose):
    train, test = prose
    models = [gramline.train("ngram", train, order=2, lowercase=on) for on in (False, True)]
    found = gramline.compare(*models, test)
    assert set(winners(found).values()) == {None}
    assert "differ in lowercase" in found.warnings[0]


def test_topic_models_are_judged_only_within_one_vocabulary(prose):
    train, test = prose
    few, more = (gramline.train("topics", train, topics=n) for n in (2, 3))
    narrow = gramline.train("topics", train, topics=2, max_words=50)
    assert winners(gramline.compare(few, more, test))["perplexity"] is not None
    assert winners(gramline.compare(few, narrow, test))["perplexity"] is None


def test_densities_in_different_projections_are_not_judged(prose):
    train, test = prose
    models = [gramline.train("gaussian-mixture", train[:n], clusters=2) for n in (200, 400)]
    found = gramline.compare(*models, test)
    assert winners(found) == {"log_likelihood": None}
    assert "different spaces" in found.warnings[0]


def test_wrong_requests_are_refused(fits, rows):
    clusters = gramline.train("gaussian-mixture", points.rows(100, seed=1), clusters=2)
    for problem, models, data, options in [
        ("no metric in common", [fits[0], clusters], rows, {}),
        ('Did you mean "rmse"', fits, rows, {"metric": "rmsd"}),
        ("cannot be -1", fits, rows, {"rows": -1}),
        ("no rows that both", fits, rows[:0], {}),
        ("no rows that both", fits, pa.Table.from_pylist([{}], rows.schema), {}),
    ]:
        with pytest.raises(gramline.InputError, match=problem):
            gramline.compare(*models, data, **options)


def test_the_command_prints_a_table_or_json(cli, fits, rows, tmp_path):
    for name, model in zip("ab", fits, strict=True):
        model.save(tmp_path / name)
    pq.write_table(rows[:700], tmp_path / "one.parquet")
    pq.write_table(rows[700:], tmp_path / "two.parquet")
    command = ["compare", "a", "b", "one.parquet", "two.parquet"]
    assert "B is better" in cli(*command, cwd=tmp_path).stdout
    printed = json.loads(cli(*command, "--json", "--metric", "mae", cwd=tmp_path).stdout)
    direct = gramline.compare(*fits, rows, metric="mae")
    assert printed["metrics"] == [pytest.approx(row) for row in direct.metrics.to_pylist()]
    places = [row["row"] + 700 * row["source"].endswith("two.parquet") for row in printed["moved"]]
    assert places == direct.moved["row"].to_pylist()
    assert "Name the files" in cli(*command[:3], cwd=tmp_path, status=2).stderr
