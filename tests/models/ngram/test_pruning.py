from collections import Counter
from functools import cache

import numpy as np
import pyarrow as pa
import pytest

import gramline
from gramline.core.spill import Spill
from gramline.models.common.language.trie import ngrams_of
from gramline.models.ngram import marginals
from gramline.models.ngram.links import all_links
from gramline.models.ngram.shrinking import Shrinker
from gramline.models.text.sentences import BOS, EOS, UNK


def train(lines, **settings):
    return gramline.train("ngram", lines, **{"tokenizer": "whitespace", "order": 4} | settings)


def assert_sums_to_one(model, contexts=("", "the", "of the", "if the file", "zebra")):
    for context in contexts:
        probs = 10 ** model.next_log_probs(model.history(context)[0])
        assert np.delete(probs, BOS).sum() == pytest.approx(1, abs=1e-4)


def perplexity(model, lines):
    return model.evaluate(lines)["value"][1].as_py()


def words_of(model):
    return model.vocabulary.words.to_pylist()[3:]


@pytest.fixture(scope="module")
def full(lines):
    return train(lines[:3000])


@pytest.mark.parametrize("order", [1, 2, 3, 4])
def test_marginals_are_the_stationary_distribution_of_the_model(order, monkeypatch):
    monkeypatch.setattr(marginals, "_SETTLING_WORDS", 60)
    model = train(["a b b", "b a", "a a b a"], order=order)
    # The oracle follows every history of `order` words, and knows nothing of backing off.
    histories = Counter({(BOS,): 1.0})
    next_probs = cache(lambda history: 10 ** model.next_log_probs(np.array(history, np.int32)))
    for _ in range(60):
        ends = Counter()
        for history, share in histories.items():
            for word in (UNK, EOS, 3, 4):
                ends[(*history, word)[-order:]] += share * next_probs(history)[word]
        histories = Counter()
        for words, share in ends.items():
            histories[(BOS,) if words[-1] == EOS else words] += share
    trie, expected = model.trie, []
    for n in range(1, order + 1):
        for ngram in ngrams_of(trie, n, slice(*trie.levels[n - 1 : n + 1])).tolist():
            matches = (share for words, share in ends.items() if list(words[-n:]) == ngram)
            expected.append(0 if ngram == [BOS] else sum(matches))
    found = marginals.marginals_of(trie, all_links(trie, order, Spill()), Spill())
    assert found.ngrams == pytest.approx(expected, abs=1e-4)


def test_a_pruned_model_fits_sums_to_one_and_beats_count_thresholds(full, lines, tmp_path):
    by_counts = train(lines[:3000], prune="0,2")
    small = gramline.prune(full, max_ngrams=len(by_counts.trie.words))
    assert 0.98 < len(small.trie.words) / len(by_counts.trie.words) <= 1
    assert_sums_to_one(small)
    assert perplexity(small, lines[3000:]) < perplexity(by_counts, lines[3000:])
    gramline.prune(full, tmp_path / "small", max_size="1MB")
    assert (
        0.9 * 2**20 < sum(path.stat().st_size for path in (tmp_path / "small").iterdir()) <= 2**20
    )


def test_a_limit_that_is_not_reached_changes_no_score(full, lines):
    same = gramline.prune(full, max_size="1GB")
    assert perplexity(same, lines[3000:]) == pytest.approx(perplexity(full, lines[3000:]), rel=1e-4)


@pytest.mark.parametrize("bits", [4, 5, 6])
def test_a_quantised_model_is_pruned_nearly_as_well_as_an_exact_one(full, lines, bits):
    # Rounding leaves some contexts with listed words that alone sum to more than 1.
    rounded = gramline.prune(full, quantize=bits)
    assert Shrinker(rounded.plain_trie).word_shares.sum() == pytest.approx(1, abs=1e-4)
    exact, small = (gramline.prune(model, max_ngrams=30_000) for model in (full, rounded))
    assert perplexity(small, lines[3000:]) < 1.05 * perplexity(exact, lines[3000:])


def test_the_command_prunes_an_arpa_file_to_an_arpa_file(full, cli, tmp_path):
    full.export("arpa", tmp_path / "full.arpa")
    cli("prune", "full.arpa", "--max-size", "500KB", "--out", "small.arpa", cwd=tmp_path)
    assert 400_000 < (tmp_path / "small.arpa").stat().st_size <= 500 * 1024
    assert_sums_to_one(gramline.load(tmp_path / "small.arpa"))


def test_a_folder_of_models_is_not_pruned_into_one_arpa_file(lines, tmp_path):
    for language in ("de", "en"):
        train(lines[:20]).export("arpa", tmp_path / f"{language}.arpa")
    with pytest.raises(gramline.InputError, match=r"each of de, en\. Save them in a folder"):
        gramline.prune(tmp_path, tmp_path / "small.arpa", max_words=5)


def test_a_mixture_is_pruned_with_its_tokeniser(lines):
    parts = {name: train(lines[i:600:2], lowercase=True) for i, name in enumerate("ab")}
    mixture = gramline.train("mixture", uses=parts, weights=[0.5, 0.5])
    small = gramline.prune(mixture, max_ngrams=8000)
    assert len(small.trie.words) <= 8000
    assert small.score("THE FILE") == small.score("the file")
    assert perplexity(small, lines[3000:]) < 1.2 * perplexity(mixture, lines[3000:])
    assert_sums_to_one(small)


def test_a_file_with_pruned_suffixes_is_pruned(tmp_path):
    unigrams = "".join(f"-0.699\t{word}\t-0.2\n" for word in ["<s>", "<unk>", "</s>", *"abc"])
    (tmp_path / "lm.arpa").write_text(
        f"\\data\\\nngram 1=6\nngram 2=1\nngram 3=1\n\\1-grams:\n{unigrams}"
        "\\2-grams:\n-0.4\ta b\t-0.1\n\\3-grams:\n-0.1\ta b c\n\\end\\\n"
    )
    for limit in (6, 7, 9):
        assert_sums_to_one(
            gramline.prune(tmp_path / "lm.arpa", max_ngrams=limit), ["a b", "a", "b"]
        )


@pytest.mark.parametrize("how", ["prune", "train", "train without interpolation"])
def test_the_vocabulary_is_the_one_given_and_unseen_words_get_a_probability(lines, tmp_path, how):
    listed = ["aardvark", "file", "if", "of", "the", "zzz"]
    (path := tmp_path / "words.txt").write_text("\n".join(listed))
    if how == "prune":
        model = gramline.prune(train(lines[:500]), vocabulary=path)
    else:
        model = train(lines[:500], vocabulary=path, interpolate_unigrams=how == "train")
    assert words_of(model) == listed
    assert -9 < model.score("zzz", eos=False) == pytest.approx(model.score("aardvark", eos=False))
    assert model.token_scores("of the")[1].length > 1
    assert_sums_to_one(model)


def test_the_commonest_words_are_kept(full, lines):
    words, counts = np.unique(" ".join(lines[:3000]).split(), return_counts=True)
    assert words_of(gramline.prune(full, max_words=3)) == sorted(words[np.argsort(-counts)[:3]])


@pytest.mark.parametrize(
    ("settings", "message"),
    [({}, "Say how small"), ({"max_ngrams": 5}, "words alone"), ({"size": 1}, "max_size")],
)
def test_a_wrong_limit_is_refused(settings, message):
    with pytest.raises(gramline.InputError, match=message):
        gramline.prune(train(["a b c d"]), **settings)


@pytest.mark.parametrize("order", [1, 2, 4])
def test_a_model_without_sentence_marks_neither_learns_nor_scores_them(lines, tmp_path, order):
    model = train(lines[:300], order=order, sentence_marks=False)
    assert_sums_to_one(model)
    model.export("arpa", tmp_path / "lm.arpa")
    assert (tmp_path / "lm.arpa").read_text().count("s>") == 2
    expected = model.score("of the", bos=False, eos=False)
    for opened in (model, gramline.load(tmp_path / "lm.arpa")):
        for data in (["of the"], pa.table({"text": ["of the"]})):
            (row,) = opened.apply(data).to_pylist()
            assert (row["log10_prob"], row["tokens"]) == (pytest.approx(expected), 2)


def test_unigrams_without_sentence_marks_match_arithmetic():
    # The counts are 2 and 1, the discounts 1 and 0.5, and a, b and <unk> share what is freed.
    model = train(["a b", "a"], order=1, sentence_marks=False)
    assert 10 ** model.score("a") == pytest.approx((2 - 1) / 3 + (1.5 / 3) / 3)
