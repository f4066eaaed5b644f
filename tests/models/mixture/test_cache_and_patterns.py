import numpy as np
import pyarrow as pa
import pytest

import gramline
from gramline.models import saved
from gramline.models.common.row_cache import Cache, Questions, recall
from gramline.models.mixture import model as mixture
from gramline.models.mixture import patterns
from gramline.models.text.sentences import BOS, EOS

ROW = "the file is a module\nthe zzz module is the file , the file\nzzz is a"


@pytest.fixture(scope="module")
def texts(english):
    """Paragraphs to train on, and passages of ten to fit weights on and to test on."""
    lines = [" ".join(text.split()) for text in english["text"].to_pylist()[:2400]]
    passages = ["\n".join(lines[at : at + 10]) for at in range(0, len(lines), 10)]
    return [p for i, p in enumerate(passages) if i % 6 > 1], passages[::6], passages[1::6]


@pytest.fixture(scope="module")
def models(texts):
    train, dev, _ = texts
    long, short = (gramline.train("ngram", train[n:], order=n) for n in (5, 2))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(patterns, "CLASS_COUNTS", {"a": 10, "b": 30, "c": 60})  # For speed.
        whole = gramline.train("mixture", train, dev=dev, cache=True)
    return {
        "ngram": long,
        "cache": gramline.train("mixture", dev, uses={"a": long}, cache=True),
        "two": gramline.train("mixture", dev, uses={"a": long, "b": short}, cache=True),
        "patterns": whole.without_cache,
        "both": whole,
    }


@pytest.fixture(params=["cache", "two", "patterns", "both"])
def model(request, models):
    return models[request.param]


def test_a_cache_counts_what_came_before_in_its_row():
    a, b = 3, 4
    ids, lines = np.array([BOS, a, b, EOS, BOS, a, b, EOS] * 2, np.int32), np.arange(5) * 4
    caches = [Cache(0, half_life=1), Cache(1, half_life=1e12)]
    (words, pairs), _ = recall(Questions.of(ids, lines, lines[::2]), caches)
    assert words[5] == pytest.approx(2**-4 / (2**-4 + 2**-3 + 2**-2))
    assert pairs[:8].tolist() == [0, 0, 0, 0, 0, 1, 1, 1]
    assert words[8:].tolist() == words[:8].tolist()


@pytest.mark.parametrize("context", ["", "the", "zzz zzz", "a b\n", ROW])
def test_probabilities_sum_to_one(model, context):
    log_probs = model.next_log_probs(model.history(context)[0])
    assert np.delete(10**log_probs, BOS).sum() == pytest.approx(1, abs=1e-5)


def test_a_word_scores_the_same_without_what_follows_it(model):
    """So nothing looks ahead, and rows are scored by the distributions that sum to 1."""
    ids = model.encode(pa.array([ROW])).ids
    scores = iter(model.token_scores(ROW))
    for place in np.flatnonzero(ids != BOS):
        start = 0 if model.params.cache else np.flatnonzero(ids[:place] == BOS)[-1]
        expected = model.next_log_probs(ids[start:place])[ids[place]]
        assert next(scores).log10_prob == pytest.approx(expected)


@pytest.mark.parametrize("bos", [True, False])
def test_word_by_word_and_after_a_context_agree_with_the_whole_row(model, bos):
    scores = model.token_scores(ROW, bos=bos)
    state = model.begin(bos=bos)
    for token in scores:
        log_prob, state = model.advance(state, token.token)
        assert log_prob == pytest.approx(token.log10_prob)
        if token.token == "</s>" and not model.params.cache:
            state = model.begin(bos=bos)
    rest = model.score("is a", bos=bos, context=ROW.removesuffix(" is a"))
    assert rest == pytest.approx(sum(token.log10_prob for token in scores[-3:]))


def test_rows_do_not_affect_each_other(model, monkeypatch):
    rows = [ROW, "", ROW, None, "the file"]
    alone = [model.score(row) if row else None for row in rows]
    monkeypatch.setattr(mixture, "_BLOCK", 7)
    assert model.apply({"text": rows})["log10_prob"].to_pylist() == pytest.approx(alone)
    assert model.apply({"text": [""]})["tokens"].to_pylist() == [0]


def test_each_addition_lowers_perplexity(models, texts):
    found = {name: model.evaluate(texts[2])["value"][1].as_py() for name, model in models.items()}
    assert found["cache"] < 0.85 * found["ngram"]
    assert found["patterns"] < 0.95 * found["ngram"]
    assert found["both"] < min(found["cache"], found["patterns"])


def test_autocomplete_offers_what_the_row_has_said(models):
    text = "a class of tuple , a class of tuple\nwe need a class of "
    assert models["cache"].complete(text, 1)[0].text == "tuple"
    assert models["ngram"].complete(text, 1)[0].text != "tuple"
    assert len(models["both"].sample(text, count=2, most_words=3)) == 2


def test_filtering_does_not_reward_repetition(models, texts):
    spam, cached, plain = ["file object " * 20], models["cache"], models["ngram"]
    expected = plain.apply(spam)["perplexity"][0].as_py()
    assert cached.apply(spam)["perplexity"][0].as_py() < expected / 3
    assert cached.apply(spam, cache=False)["perplexity"][0].as_py() == pytest.approx(expected)
    selector = gramline.train("selector", uses={"domain": cached, "general": plain})
    assert selector.apply(spam)["score"][0].as_py() == pytest.approx(0, abs=1e-9)


def test_a_saved_model_scores_the_same(models, tmp_path):
    models["both"].save(tmp_path / "model")
    assert gramline.load(tmp_path / "model").score(ROW) == models["both"].score(ROW)


def test_a_little_text_is_enough_and_threads_change_nothing():
    rows = [f"the cat {i} sat on the mat" for i in range(40)]
    one, two = (gramline.train("mixture", rows, cache=True, threads=n) for n in (1, 2))
    assert saved.fingerprint(one.inner) == saved.fingerprint(two.inner)
    assert one.perplexity("the cat 3 sat on the mat") < 4
    assert "a tenth of the text" in one.notes[0]


def test_a_model_without_sentence_marks_gives_all_its_probability_to_words():
    rows = ["a b c\nb a", "c c a\na b"] * 3
    uses = {"a": gramline.train("ngram", rows, sentence_marks=False)}
    model = gramline.train("mixture", rows, dev=rows, uses=uses, cache=True, patterns=True)
    log_probs = model.next_log_probs(model.history("a b\nb a\na b")[0])
    assert np.delete(10**log_probs, [BOS, EOS]).sum() == pytest.approx(1, abs=1e-5)
    assert [token.token for token in model.token_scores("a\nb")] == ["a", "b"]


def test_one_document_is_weighted_on_its_last_lines():
    lines = [f"the cat sat on mat {number}" for number in range(30)]
    whole = gramline.train("mixture", ["\n".join(lines)], cache=True)
    first, last = ["\n".join(lines[:27])], ["\n".join(lines[27:])]
    parted = gramline.train("mixture", first, dev=last, cache=True)
    assert whole.score(last[0]) == parted.score(last[0])


def test_wrong_requests_are_explained(models):
    plain = {"a": models["ngram"]}
    for message, rows, keywords in (
        ("held-out text", [], {"uses": plain, "cache": True}),
        ("Add --dev", ["a b"], {"uses": plain, "patterns": True}),
        ("Add --dev", ["a b"], {}),
        ("has a cache", ["a b"], {"uses": plain | {"b": models["cache"]}}),
    ):
        with pytest.raises(gramline.InputError, match=message):
            gramline.train("mixture", rows, **keywords)
    with pytest.raises(gramline.InputError, match="cannot express"):
        models["cache"].export("arpa")
