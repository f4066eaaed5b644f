import numpy as np
import pyarrow as pa
import pytest

import gramline
from gramline.models.dataset import Dataset

SUBJECTS = ["sea", "law", "art", "war"]


def documents(count, seed):
    """Half of each document is words of one subject, and half is words that all share."""
    random = np.random.default_rng(seed)
    planted = random.choice(SUBJECTS, count)
    texts = [
        " ".join(f"{stem}{n}" for stem in (subject, "any") for n in random.integers(60, size=12))
        for subject in planted
    ]
    return pa.table({"text": texts, "planted": planted})


def train(rows, **settings):
    return gramline.train("gaussian-mixture", rows, **{"clusters": 4, "dimensions": 8} | settings)


@pytest.fixture(scope="module")
def model():
    return train(documents(600, 0))


def test_planted_subjects_are_recovered_and_named(model):
    found = model.apply(documents(200, 1)).to_pylist()
    for row in found:
        assert {word[:3] for word in model.words[row["cluster"]]} == {row["planted"]}


def test_the_projection_is_the_truncated_svd_of_tf_idf():
    text = pytest.importorskip("sklearn.feature_extraction.text")
    rows = documents(300, 2)
    weights = text.TfidfVectorizer(sublinear_tf=True).fit_transform(rows["text"].to_pylist())
    left, values, _ = np.linalg.svd(weights.toarray(), full_matrices=False)
    expected = left[:, :4] * values[:4]
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    expected -= expected.mean(axis=0)
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    found = train(rows, dimensions=4, trim=False).apply(rows, coordinates=True)["coordinates"]
    found = np.array(found.to_pylist())
    np.testing.assert_allclose(found @ found.T, expected @ expected.T, atol=0.02)


def test_results_survive_saving_and_other_batches(model, tmp_path):
    rows = documents(150, 3)
    model.save(tmp_path / "model")
    pieces = pa.Table.from_batches(rows.to_batches(max_chunksize=7))
    assert gramline.load(tmp_path / "model").apply(pieces) == model.apply(rows)


def test_a_document_with_no_known_word_has_no_cluster(model):
    found = model.apply(pa.table({"text": ["unheard of", "", None, "sea1"]}))
    assert found["cluster"].is_null().to_pylist() == [True, True, True, False]


@pytest.mark.parametrize("texts", [["one"], ["same words"] * 5, ["a b", "c d", ""]])
def test_tiny_corpora_train(texts):
    found = train(pa.table({"text": texts})).apply(pa.table({"text": texts[:1]}))
    assert np.isfinite(found["log_likelihood"][0].as_py())


def test_a_successor_keeps_the_numbers_in_another_projection(model):
    rows = documents(400, 4)
    successor = train(rows, dimensions=5, seed=9, uses={"previous": model})
    assert successor.apply(rows)["cluster"] == model.apply(rows)["cluster"]
    assert [words[0][:3] for words in successor.words] == [words[0][:3] for words in model.words]


def gain(challenger, champion, rows):
    data = Dataset.of(text=rows["text"].combine_chunks())
    held_out = documents(300, 5).select(["text"]).to_batches()[0]
    ours, theirs = (m.evaluate(held_out) for m in challenger.contenders(champion.inner, data))
    assert (ours["rows"] == theirs["rows"]).all()
    return (ours["log_likelihood"] - theirs["log_likelihood"]).mean()


def test_the_gate_compares_versions_in_one_projection(model):
    rows = documents(600, 6)
    assert gain(train(rows, seed=1), model, rows) == pytest.approx(0, abs=0.05)
    assert gain(train(rows, clusters=2), model, rows) < -1
    assert gain(model, train(rows, clusters=2), rows) > 1


@pytest.mark.parametrize("less", [{"dimensions": 2}, {"max_words": 3}])
def test_no_version_wins_by_seeing_less(model, less):
    rows = documents(600, 7)
    assert gain(train(rows, **less), model, rows) < 0.05


def test_newsgroups_are_found_far_better_than_by_chance(data):
    metrics = pytest.importorskip("sklearn.metrics")
    model = gramline.train(
        "gaussian-mixture", data / "documents/20news.train.jsonl.zst", clusters=20
    )
    found = model.apply(data / "documents/20news.test.jsonl.zst").drop_null()
    assert metrics.normalized_mutual_info_score(found["label"], found["cluster"]) > 0.4
    assert any("hockey" in words for words in model.words)
