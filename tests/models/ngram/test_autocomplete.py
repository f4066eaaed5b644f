import itertools
import json
from collections import Counter

import numpy as np
import pytest

import gramline
from gramline.models.common.language.model import LanguageModel

CORPUS = ["the cat sat", "the cat ran", "the cow sat", "a cat sat", "the cat sat", "the café ran"]


@pytest.fixture(scope="module")
def large(english):
    return gramline.train("ngram", english[:1500], order=4, lowercase=True, prune="0,0,1")


@pytest.fixture(scope="module")
def small():
    return gramline.train("ngram", CORPUS, order=3)


def every_word(model, context):
    """Each word with its probability, likeliest first, by scoring them all."""
    scores = LanguageModel.next_log_probs(model.inner, model.history(context)[0])
    words = model.vocabulary.words.to_pylist()
    return sorted(zip(words[3:], 10 ** scores[3:], strict=True), key=lambda pair: -pair[1])


@pytest.mark.parametrize("context", ["", "the ", "is not a ", "zzz ", "if the value of the "])
@pytest.mark.parametrize("prefix", ["", "s", "RE", "object", "zq"])
def test_suggestions_are_the_exact_top_k(large, context, prefix):
    expected = [pair for pair in every_word(large, context) if pair[0].startswith(prefix.lower())]
    found = large.complete(context + prefix, k=12, partial=bool(prefix))
    assert [suggestion.probability for suggestion in found] == pytest.approx(
        [p for _, p in expected[:12]]
    )
    assert all(
        dict(expected)[suggestion.text] == pytest.approx(suggestion.probability)
        for suggestion in found
    )


@pytest.mark.parametrize("k", [1, 4, 30])
def test_phrases_are_the_exact_top_k(small, k):
    words = small.vocabulary.words.to_pylist()[3:]
    phrases = [" ".join(phrase) for phrase in itertools.product(words, repeat=3)]
    scores = small.apply(phrases, eos=False, context="a")["log10_prob"].to_numpy()
    found = small.complete("a ", k=k, words=3)
    assert [suggestion.probability for suggestion in found] == pytest.approx(
        10 ** np.sort(scores)[::-1][:k]
    )


def test_a_last_word_is_part_typed_unless_it_is_its_own_best_completion(small):
    assert small.complete("the ca")[0][::2] == ("cat", True)
    assert small.complete("the cat")[0][::2] == ("sat", False)
    assert small.complete("the cat", partial=True)[0].text == "cat"


def test_samples_follow_the_model_and_the_seed(small):
    assert small.sample(count=5, seed=3) == small.sample(count=5, seed=3) != small.sample(count=5)
    drawn = Counter(small.sample("the", 3000, most_words=1))
    known = 1 - 10 ** small.score("zzz", eos=False, context="the")
    for word, probability in every_word(small, "the"):
        assert drawn[word] / 3000 == pytest.approx(probability / known, abs=0.03)


def test_evaluation_equals_typing_each_word(large, english):
    texts, totals = english["text"][1500:1512].to_pylist(), Counter()
    for tokens in large.tokenize(texts)["tokens"].to_pylist():
        for i, word in enumerate(tokens):
            before = " ".join(tokens[:i]) + " "
            shown = [
                [
                    suggestion.text
                    for suggestion in large.complete(before + word[:typed], 3, partial=True)
                ]
                for typed in range(len(word))
            ]
            typed = next((n for n, texts in enumerate(shown) if word in texts), len(word))
            totals.update(words=1, top_1=shown[0][0] == word, top_k=word in shown[0])
            totals.update(keys=len(word) + 1, saved=len(word) - typed)
    found = gramline.Model(large.suggesting(3)).evaluate(texts).to_pydict()
    assert found["metric"][-3:] == ["top_1_accuracy", "top_k_accuracy", "keystrokes_saved"]
    expected = [
        totals[a] / totals[b]
        for a, b in (("top_1", "words"), ("top_k", "words"), ("saved", "keys"))
    ]
    assert found["value"][-3:] == pytest.approx(expected)


def test_the_command_completes_an_arpa_file_and_refuses_nonsense(small, cli, tmp_path):
    small.export("arpa", tmp_path / "model.arpa")
    done = cli("complete", tmp_path / "model.arpa", "The c", "--lowercase", "-k", 2, "--json")
    assert [row["text"] for row in json.loads(done.stdout)] == ["cat", "café"]
    assert "from 1 to" in cli("complete", tmp_path / "model.arpa", "a", "-k", 0, status=2).stderr
