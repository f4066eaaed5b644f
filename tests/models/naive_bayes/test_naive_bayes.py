import json
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gramline
from gramline.demo.samples import languages
from gramline.models.naive_bayes import corpus, folds
from gramline.models.naive_bayes.features import ngrams
from gramline.models.text.tokenizer import TextParams, Tokenizer

TEXTBOOK = {"form": "multinomial", "weighting": "counts", "smoothing": 1, "calibrate": False}


def train(rows, **settings):
    return gramline.train("naive-bayes", rows, **settings)


def metrics(model, rows):
    return {row["metric"]: row["value"] for row in model.evaluate(rows).to_pylist()}


def every_probability(model, texts):
    rows = model.apply(texts, probabilities=True)["probabilities"].to_pylist()
    return np.array([[pair["probability"] for pair in row] for row in rows])


def echoing(count, seed):
    """Rows of weak evidence, with every word said four times, which naive Bayes overcounts."""
    chances = np.random.default_rng(0).dirichlet(np.full(60, 6.0), 3)
    random = np.random.default_rng(seed)
    labels = random.choice(3, count, p=[0.6, 0.3, 0.1])
    rows = [random.choice(60, random.integers(3, 40), p=chances[label]) for label in labels]
    texts = [" ".join(f"w{word}" for word in np.repeat(row, 4)) for row in rows]
    return pa.table({"text": texts, "label": labels})


@pytest.fixture(scope="module")
def modules(english):
    rows = english.rename_columns(["text", "label"])
    common = [name for name, _ in Counter(rows["label"].to_pylist()).most_common(6)]
    return rows.filter(np.isin(rows["label"], common))[::2]


def test_a_tiny_model_matches_arithmetic():
    rows = pa.table({"text": ["a a b", "b", "c b"], "label": ["x", "x", "y"]})
    x, y = 2 / 3 * (3 / 7) ** 2 * (1 / 7), 1 / 3 * (1 / 5) ** 2 * (2 / 5)
    result = train(rows, **TEXTBOOK).apply(["a c a unseen"]).to_pylist()[0]
    assert (result["predicted"], result["probability"]) == ("x", pytest.approx(x / (x + y)))


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("weighting", ["counts", "tfidf"])
@pytest.mark.parametrize("form", ["multinomial", "complement"])
def test_raw_probabilities_match_scikit_learn(modules, form, weighting, order):
    bayes = pytest.importorskip("sklearn.naive_bayes")
    from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer

    trained_on, new = modules[::2], modules["text"][1:200:2].to_pylist()
    counter = CountVectorizer(token_pattern=r"\S+", lowercase=False, ngram_range=(1, order))
    matrices = [
        counter.fit_transform(trained_on["text"].to_pylist()) * 1.0,
        counter.transform(new) * 1.0,
    ]
    if weighting == "tfidf":
        for matrix in matrices:
            matrix.data /= matrix.data + 0.5
        matrices = list(map(TfidfTransformer().fit(matrices[0]).transform, matrices))
    peer = (bayes.MultinomialNB if form == "multinomial" else bayes.ComplementNB)(alpha=0.3)
    expected = peer.fit(matrices[0], trained_on["label"].to_pylist()).predict_proba(matrices[1])
    settings = {"form": form, "weighting": weighting, "smoothing": 0.3, "calibrate": False}
    model = train(trained_on, tokenizer="whitespace", order=order, **settings)
    known = matrices[1].getnnz(axis=1) > 0
    np.testing.assert_allclose(every_probability(model, new)[known], expected[known], atol=2e-5)


@given(st.lists(st.text("aé中 \n\t", max_size=14), min_size=1, max_size=4), st.integers(1, 4))
def test_word_ngrams_are_the_stretches_within_each_line(texts, order):
    tokenizer = Tokenizer(TextParams(tokenizer="whitespace"))
    for text, result in zip(texts, ngrams(pa.array(texts), tokenizer, order).lists(), strict=True):
        lines = [line.split() for line in text.split("\n")]
        assert sorted(result.as_py()) == sorted(
            " ".join(line[start : start + n])
            for line in lines
            for n in range(1, order + 1)
            for start in range(len(line) - n + 1)
        )


def test_character_ngrams_show_the_edges_of_words():
    result = ngrams(pa.array(["né", " ", None]), Tokenizer(TextParams(tokenizer="char")), 2).lists()
    assert result.to_pylist() == [["▁", "▁n", "n", "né", "é", "é▁", "▁"], [], []]


def test_probabilities_are_calibrated_where_raw_ones_are_overconfident():
    trained_on, new = echoing(2500, 1), echoing(3000, 2)
    gaps = []
    for model in (train(trained_on), train(trained_on, **TEXTBOOK)):
        result = model.apply(new)
        right = np.equal(result["predicted"], result["label"].cast(pa.string()))
        claimed = result["probability"].to_numpy()
        groups = np.array_split(np.argsort(claimed), 4)
        gaps.append(max(abs(claimed[group].mean() - right[group].mean()) for group in groups))
    assert gaps[0] < 0.05
    assert gaps[1] > 0.15


def test_tuning_beats_the_textbook_model_on_new_rows(modules):
    tuned, textbook = (
        metrics(train(modules[::2], **settings), modules[1::2]) for settings in ({}, TEXTBOOK)
    )
    assert tuned["accuracy"] > textbook["accuracy"] + 0.02
    assert tuned["log_loss"] < textbook["log_loss"]


def test_the_figures_from_tuning_are_those_of_the_model_on_its_dev_rows(modules):
    model = train(modules[::2], dev=modules[1::2])
    accuracy, log_loss = model.state.meta["finalists"][0][3:]
    assert metrics(model, modules[1::2]) == pytest.approx(
        {"accuracy": accuracy, "log_loss": log_loss}, abs=2e-3
    )


def test_the_final_fit_uses_the_rows_that_were_held_out():
    rows = echoing(300, 1)
    tuned = train(rows, calibrate=False)
    chosen = {name: tuned.state.meta[name] for name in ("form", "weighting", "smoothing")}
    plain = train(rows, calibrate=False, **chosen)
    np.testing.assert_allclose(every_probability(tuned, rows), every_probability(plain, rows), 1e-4)


def test_copies_of_a_row_do_not_vouch_for_it():
    random = np.random.default_rng(0)
    texts = [" ".join(f"w{word}" for word in random.integers(2000, size=8)) for _ in range(300)]
    noise = pa.table({"text": texts, "label": random.integers(2, size=300)})
    assert train(pa.concat_tables([noise] * 3)).state.meta["finalists"][0][3] < 0.62


def test_a_long_stream_keeps_a_bounded_sample_to_hold_out(monkeypatch):
    monkeypatch.setattr(folds, "_MOST_SAMPLED", 1000)
    hashes = np.random.default_rng(0).integers(2**64, size=20_000, dtype=np.uint64)
    sample = folds.RowSample()
    for start in range(0, 20_000, 500):
        sample.add(hashes[start : start + 500], np.full(500, start // 10_000), start)
    held_out = sample.folds(2000)
    assert 250 < len(held_out.rows) <= 1000
    assert np.mean(held_out.rows < 10_000) == pytest.approx(0.5, abs=0.1)
    assert np.flatnonzero(held_out.of(hashes) != folds.KEPT_IN).tolist() == held_out.rows.tolist()


def test_thousands_of_labels_with_three_rows_each_are_still_calibrated():
    labels = np.arange(6000) % 2000
    texts = [f"item w{label} x{row % 7}" for row, label in enumerate(labels)]
    result = train(pa.table({"text": texts, "label": labels})).apply(["w77 x1"]).to_pylist()[0]
    assert result["predicted"] == "77"
    assert result["probability"] > 0.9


def test_evidence_adds_up_to_the_log_odds():
    rows = pa.table({"text": ["goal goal match", "vote match law"], "label": ["sport", "politics"]})
    result = train(rows, **TEXTBOOK).apply(["goal law goal match"], explain=5).to_pylist()[0]
    assert result["evidence"] == [{"word": "goal", "weight": pytest.approx(2 * np.log(3))}]
    odds = result["probability"] / (1 - result["probability"])
    assert np.log(odds) == pytest.approx(result["evidence"][0]["weight"] - np.log(2))


def test_a_row_of_unknown_words_gets_the_prior():
    rows = echoing(500, 1)
    result = train(rows).apply(["nothing familiar", " \n"]).to_pylist()
    share = np.mean(rows["label"].to_numpy() == 0)
    assert (result[0]["predicted"], result[0]["probability"]) == ("0", pytest.approx(share))
    assert result[1]["predicted"] is None


def test_a_label_never_seen_is_a_mistake_with_a_finite_loss():
    model = train(languages.rows(200))
    result = metrics(model, pa.table({"text": ["Il mio vicino"], "label": ["it"]}))
    assert result == {"accuracy": 0, "log_loss": pytest.approx(-np.log(1e-15))}


def test_a_handful_of_rows_trains_with_a_note():
    rows = pa.table({"text": ["good fun", "bad dull", "fine", ""], "label": ["+", "-", None, "?"]})
    model = train(rows)
    assert "not calibrated" in model.notes[0]
    assert model.apply(["such fun", "so dull"])["predicted"].to_pylist() == ["+", "-"]
    assert model.labels.to_pylist() == ["+", "-"]


def test_one_label_or_a_column_of_ids_is_refused():
    with pytest.raises(gramline.InputError, match='Every row has the label "x"'):
        train(pa.table({"text": ["a", "b"], "label": ["x", "x"]}))
    with pytest.raises(gramline.InputError, match='"id" has more than 10,000 labels'):
        train(pa.table({"text": ["a"] * 10_001, "id": range(10_001)}), columns={"label": "id"})


def test_max_features_keeps_the_commonest():
    rows = pa.table({"text": ["a b c", "a b", "a d"], "label": ["x", "y", "y"]})
    assert train(rows, max_features=2).vocabulary.words.to_pylist() == ["a", "b"]


def test_characters_identify_the_language_of_unseen_words():
    model = train(languages.rows(600), tokenizer="char")
    unseen = {
        "Die Nachbarin braucht schwarze Stiefel": "de",
        "Nuestros vecinos compraron naranjas": "es",
        "Les voisins cherchaient leurs chaussures": "fr",
        "Zijn vrienden verkopen oude stoelen": "nl",
        "Their neighbours were washing something": "en",
    }
    assert model.apply(list(unseen))["predicted"].to_pylist() == list(unseen.values())


def test_the_command_line_explains_and_exports(cli, tmp_path):
    (tmp_path / "rows.csv").write_text("body,kind\ngoal match,007\nvote law,NA\n")
    columns = "--column", "text=body", "--column", "label=kind"
    cli("train", "naive-bayes", "rows.csv", "--out", "model", *columns, cwd=tmp_path)
    done = cli("apply", "model", "rows.csv", "--explain", 1, cwd=tmp_path)
    first = json.loads(done.stdout.splitlines()[0])
    assert (first["predicted"], first["evidence"][0]["word"]) == ("007", "goal")
    assert "NA\tvote\t" in cli("export", "model", "--format", "words", cwd=tmp_path).stdout


def test_a_model_that_cannot_fit_in_memory_is_refused(monkeypatch):
    monkeypatch.setattr(corpus, "_BYTES_PER_SUM", 50 << 20)
    rows = pa.table({"text": ["a b", "c d"], "label": ["x", "y"]})
    assert train(rows, memory="512MB").labels.to_pylist() == ["x", "y"]
    with pytest.raises(gramline.InputError, match="4 pairs of n-gram and label do not fit"):
        train(rows, memory="256MB")


def test_twenty_newsgroups(data):
    model, test = train(data / "documents/20news.train.jsonl.zst"), "20news.test.jsonl.zst"
    result = model.apply(data / "documents" / test)
    accuracy = np.equal(result["predicted"], result["label"]).mean()
    assert accuracy >= 0.84
    assert result["probability"].to_numpy().mean() == pytest.approx(accuracy, abs=0.05)


def test_a_row_whose_ngrams_would_pass_the_memory_limit_is_refused():
    rows = {"text": [" ".join(map(str, range(1_000_000))), "b c"], "label": ["a", "b"]}
    with pytest.raises(gramline.InputError, match=r"a row of about 7MB do not fit in 256MB"):
        gramline.train("naive-bayes", rows, memory="256MB")


def test_more_features_than_memory_can_choose_among_are_refused():
    texts = [" ".join(map(str, range(start, start + 5000))) for start in range(0, 500_000, 5000)]
    rows = {"text": texts, "label": ["a", "b"] * 50}
    with pytest.raises(gramline.InputError, match="lower max_features to"):
        gramline.train("naive-bayes", rows, memory="256MB")
    model = gramline.train("naive-bayes", rows, memory="256MB", max_features=1000)
    assert len(model.vocabulary) == 1000
