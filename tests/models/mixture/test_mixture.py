import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gramline
from gramline.models.ngram.model import Ngram


def ngram(lines, order=3, **settings):
    return gramline.train("ngram", lines, order=order, tokenizer="whitespace", **settings)


def corpora(letters):
    lines = st.lists(st.sampled_from(letters), min_size=1, max_size=6).map(" ".join)
    return st.lists(lines, min_size=1, max_size=10)


def total_after(model, context):
    words = [word for word in model.vocabulary.words.to_pylist() if word != "<s>"]
    return sum(10 ** model.advance(model.begin(context), word)[0] for word in words)


@pytest.fixture(scope="module")
def domains(english):
    """Two models of different prose, and mixed text that neither has seen."""
    random, rows = np.random.default_rng(0), english.to_pylist()
    reference, library = (
        random.permutation(
            [" ".join(r["text"].split()) for r in rows if (r["module"] == "reference") == wanted]
        )
        for wanted in (True, False)
    )
    parts = {
        "reference": ngram(reference[200:].tolist()),
        "library": ngram(library[200:1500].tolist(), 4),
    }
    dev, test = (
        [*reference[rows].tolist(), *library[rows].tolist()]
        for rows in (slice(100), slice(100, 200))
    )
    return parts, dev, test


@given(corpora("abc"), corpora(["b", "c", "d", "<unk>"]), corpora("abcdz"), st.integers(1, 4))
def test_probabilities_sum_to_one_also_as_arpa(tmp_path_factory, first, second, held_out, order):

    model = gramline.train(
        "mixture", held_out, uses={"a": ngram(first, order), "b": ngram(second, prune="0,1")}
    )
    path = tmp_path_factory.mktemp("mixture") / "model.arpa"
    model.export("arpa", path)
    for form in (model, Ngram.from_arpa(path)):
        for context in ("", held_out[0], first[0], second[0]):
            assert total_after(form, context) == pytest.approx(1, abs=1e-4)


def test_a_probability_is_the_weighted_sum_of_the_parts():
    first, second = ngram(["a b", "b b"]), ngram(["a c", "c b"], order=2)
    model = gramline.train("mixture", uses={"x": first, "y": second}, weights="3,1")
    assert model.weights == {"x": 0.75, "y": 0.25}
    for word, shares in (("b", (0.75, 0.25)), ("c", (0, 0.25)), ("zzz", (0.75, 0.25))):
        probs = [10 ** part.score(word, eos=False, context="a") for part in (first, second)]
        assert 10 ** model.score(word, eos=False, context="a") == pytest.approx(
            np.dot(shares, probs)
        )


def test_a_mixture_beats_each_part_on_mixed_text(domains):
    parts, dev, test = domains
    mixed = gramline.train("mixture", dev, uses=parts).evaluate(test)["value"].to_numpy()
    for part in parts.values():
        assert (mixed[:2] < part.evaluate(test)["value"].to_numpy()[:2]).all()


def test_em_finds_the_best_weights_and_never_goes_down(domains):
    parts, dev, _ = domains
    model = gramline.train("mixture", dev, uses=parts)
    assert (np.diff(model.trace["objective"]) >= -1e-12).all()
    best = model.weights["reference"]
    for weight in (best - 0.01, best + 0.01):
        other = gramline.train("mixture", uses=parts, weights=[weight, 1 - weight])
        assert other.evaluate(dev)["value"][1].as_py() > model.evaluate(dev)["value"][1].as_py()


def test_the_arpa_file_is_exact_on_listed_ngrams_and_close_elsewhere(domains, tmp_path):
    kenlm = pytest.importorskip("kenlm")
    parts, dev, test = domains
    model = gramline.train("mixture", dev, uses=parts)
    model.export("arpa", tmp_path / "mixed.arpa")
    theirs = kenlm.Model(str(tmp_path / "mixed.arpa"))
    scores, lengths, _ = np.array([token for line in test for token in theirs.full_scores(line)]).T
    ours = np.array([token.log10_prob for line in test for token in model.token_scores(line)])
    np.testing.assert_allclose(scores[lengths == 4], ours[lengths == 4], atol=1e-5)
    assert 10 ** -scores.mean() == pytest.approx(10 ** -ours.mean(), rel=0.03)


def test_a_mixture_completes_by_its_own_probabilities(domains):
    parts, dev, _ = domains
    model = gramline.train("mixture", dev, uses=parts)
    words = model.vocabulary.words.to_pylist()[3:]
    scores = model.apply(words, context="of the", eos=False)["log10_prob"].to_numpy()
    found = [suggestion.probability for suggestion in model.complete("of the ")]
    assert found == pytest.approx(10 ** np.sort(scores)[::-1][:5])


def test_wrong_requests_are_explained():
    one, other = ngram(["a b"]), ngram(["b c"], lowercase=True)
    for message, rows, keywords in (
        ("two models or more", ["a"], {"uses": {"a": one}}),
        ("normalise text differently", ["a"], {"uses": {"a": one, "b": other}}),
        ("for each of a, b", ["a"], {"uses": {"a": one, "b": one}, "weights": [1, 0]}),
        ("from its models", ["a"], {"uses": {"a": one, "b": one}, "lowercase": True}),
        ("held-out text", [], {"uses": {"a": one, "b": one}}),
    ):
        with pytest.raises(gramline.InputError, match=message):
            gramline.train("mixture", rows, **keywords)
