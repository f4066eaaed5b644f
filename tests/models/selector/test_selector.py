import json
import math

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import gramline
from gramline.models.selector.selection import select


@pytest.fixture(scope="module")
def task(english, tmp_path_factory):
    """In-domain rows to train and to test on, and a pool in which more of them are hidden."""
    rows = english.take(np.random.default_rng(0).permutation(len(english)))
    inside = pc.equal(rows["module"], "reference")
    domain = rows.filter(inside)
    pool = pa.concat_tables([domain[450:], rows.filter(pc.invert(inside))[:4000]])
    path = tmp_path_factory.mktemp("selector") / "pool.txt"
    path.write_text("\n".join(pool["text"].to_pylist()), "utf-8")
    return domain[:300], domain[300:450], pool, path


def chosen(model, pool, **amount):
    return pa.Table.from_batches(select(model.stream(pool), **amount))


def test_selected_rows_train_a_better_model_than_a_random_sample(task):
    domain, held_out, pool, path = task
    picked = chosen(gramline.train("selector", domain, general=path), pool, share=0.1)
    shuffled = pool.take(np.random.default_rng(1).permutation(len(pool)))
    sizes = np.cumsum(pc.binary_length(shuffled["text"]))
    drawn = shuffled[: np.searchsorted(sizes, pc.sum(pc.binary_length(picked["text"])).as_py()) + 1]
    ours, random = (gramline.train("ngram", rows).evaluate(held_out) for rows in (picked, drawn))
    assert ours["high"][0].as_py() < random["low"][0].as_py()


def test_the_score_of_given_models_is_their_cross_entropy_difference():
    domain, general = (
        gramline.train("ngram", rows, order=2) for rows in (["a b", "a c"], ["c b a"])
    )
    model = gramline.train("selector", uses={"domain": domain, "general": general})
    expected = (general.score("a b") - domain.score("a b")) * math.log2(10) / 3
    assert model.apply(["a b", ""]).to_pydict()["score"] == [pytest.approx(expected), None]
    assert expected < 0


def test_a_small_vocabulary_does_not_make_unknown_words_look_in_domain(task):
    domain, _, pool, _ = task
    model = gramline.train("selector", domain[:3], uses={"general": gramline.train("ngram", pool)})
    assert model.apply(["Close the socket connection"])["score"][0].as_py() > 0


def test_rows_of_the_general_sample_are_scored_like_the_rest_of_the_pool(task, tmp_path):
    domain, _, pool, _ = task
    seen, unseen = pool[-1000:-500], pool[-500:]
    (tmp_path / "seen.txt").write_text("\n".join(seen["text"].to_pylist()), "utf-8")
    model = gramline.train("selector", domain, general=tmp_path / "seen.txt")
    means = [pc.mean(model.apply(rows)["score"]).as_py() for rows in (seen, unseen)]
    assert means[0] == pytest.approx(means[1], abs=0.25)


def test_selection_keeps_the_lowest_scores_in_their_order():
    rows = pa.table({"score": [0.5, None, -1, 0.1, 0.1, 2], "tokens": [1, 0, 4, 3, 3, 1]})

    def scores(**amount):
        kept = select(rows.to_batches(max_chunksize=4), **amount)
        return pa.Table.from_batches(kept)["score"].to_pylist()

    assert scores(share=0.8) == [0.5, -1, 0.1, 0.1]
    assert scores(share=1) == [0.5, -1, 0.1, 0.1, 2]
    assert scores(tokens=9) == [-1, 0.1]
    assert scores(tokens=3) == []
    for amount in ({}, {"share": 0.1, "tokens": 5}, {"share": 10}, {"tokens": -1}):
        with pytest.raises(gramline.InputError):
            scores(**amount)


def test_the_command_fills_a_token_budget(task, cli, tmp_path):
    domain, _, _, path = task
    gramline.train("selector", domain, general=path).save(tmp_path / "model")
    lines = cli("select", tmp_path / "model", path, "--tokens", 5000).stdout.splitlines()
    assert 4700 < sum(json.loads(line)["tokens"] for line in lines) <= 5000


def test_general_text_is_required():
    with pytest.raises(gramline.InputError, match="--general FILE"):
        gramline.train("selector", ["a b"])
