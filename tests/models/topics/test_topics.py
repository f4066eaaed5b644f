import numpy as np
import pyarrow as pa
import pytest

import gramline
from gramline.models import operations
from gramline.models.dataset import Dataset
from gramline.models.text import bags
from gramline.models.topics import training


def train(texts, **settings):
    return gramline.train("topics", texts, **{"tokenizer": "whitespace"} | settings)


def perplexity(model, texts):
    return model.evaluate(texts)["value"][0].as_py()


def planted(topics, documents, seed, alpha=0.1, length=50):
    """Documents drawn as LDA says, from overlapping topics over 40 words for each."""
    phi = np.random.default_rng(topics).dirichlet(np.full(40 * topics, 0.05), topics)
    random = np.random.default_rng(seed)
    theta = random.dirichlet(np.full(topics, alpha), documents)
    rows = [random.choice(phi.shape[1], length, p=chances) for chances in theta @ phi]
    return [" ".join(f"w{word}" for word in row) for row in rows], phi, theta


def likeness(model, phi):
    """The Bhattacharyya coefficient of each planted topic with each one found."""
    ids = [int(word[1:]) for word in model.vocabulary.words.to_pylist()]
    return np.sqrt(phi[:, ids]) @ np.sqrt(model.word_probabilities)


@pytest.fixture(scope="module")
def corpus():
    return planted(5, 600, 0)[0]


@pytest.fixture(scope="module")
def model(corpus):
    return train(corpus, topics=5)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("topics", "alpha"), [(2, 0.5), (4, 0.01), (9, 0.1), (17, 0.05)])
def test_planted_topics_and_mixtures_are_recovered(topics, alpha, seed):
    texts, phi, theta = planted(topics, 100 * topics, seed, alpha)
    fitted = train(texts, topics=topics, seed=seed)
    matches = likeness(fitted, phi)
    assert matches.max(1).min() > 0.93
    mixtures = np.array(fitted.apply(texts)["topics"].to_pylist())
    np.testing.assert_allclose(mixtures.sum(1), 1)
    assert np.abs(mixtures[:, matches.argmax(1)] - theta).sum(1).mean() / 2 < 0.12


def test_topics_are_recovered_from_a_search_on_a_sample_of_many_shards(monkeypatch):
    monkeypatch.setattr(training, "_SAMPLE_TOKENS", 1)
    monkeypatch.setattr(training, "_SAMPLE_TOKENS_PER_TOPIC", 8000)
    monkeypatch.setattr(bags, "SMALL_BATCH_BYTES", 1 << 16)
    texts, phi, _ = planted(6, 1000, 0)
    one, two = (train(texts * 12, topics=6, threads=threads) for threads in (1, 2))
    assert likeness(one, phi).max(1).min() > 0.97
    assert np.array_equal(one.word_probabilities, two.word_probabilities)


def test_the_objective_never_falls(english):
    trace = gramline.train("topics", english[:3000], topics=10, convergence=0, iterations=80).trace
    objectives = trace["objective"].to_numpy()
    assert np.all(np.diff(objectives) >= 0)
    assert objectives[-1] > objectives[0] + 0.001


def test_one_topic_is_the_smoothed_unigram_model():
    fitted = train(["a a b", "a c"], topics=1, eta=0.5)
    expected = np.array([3.5, 1.5, 1.5]) / 6.5
    np.testing.assert_allclose(fitted.word_probabilities[:, 0], expected, rtol=1e-6)
    objective = (np.log(expected) @ [3.5, 1.5, 1.5]) / 5
    assert fitted.trace["objective"][-1].as_py() == pytest.approx(objective, rel=1e-6)
    assert perplexity(fitted, ["c a new c b"]) == pytest.approx((3.5 * 1.5) ** -0.5 * 6.5)


def test_perplexity_is_that_of_odd_tokens_given_even_ones(model):
    texts = planted(5, 20, 1, length=31)[0]
    ids = {word: i for i, word in enumerate(model.vocabulary.words.to_pylist())}
    logs = []
    for text in texts:
        phi = model.word_probabilities[[ids[word] for word in text.split() if word in ids]]
        theta = np.full(5, 0.2)
        for _ in range(500):
            theta = theta * (phi[::2] / (phi[::2] @ theta)[:, None]).sum(0) + 0.1
            theta /= theta.sum()
        logs += np.log(phi[1::2] @ theta).tolist()
    assert perplexity(model, texts) == pytest.approx(np.exp(-np.mean(logs)), rel=1e-4)


def test_one_document_and_a_hundred_copies_have_the_same_perplexity(model, corpus):
    assert perplexity(model, corpus[:1] * 100) == pytest.approx(
        perplexity(model, corpus[:1]), 1e-12
    )


def test_unknown_words_give_the_prior_and_no_words_give_null(model):
    mixtures = model.apply(["never seen", " "])["topics"].to_pylist()
    assert mixtures == [pytest.approx([0.2] * 5), None]


def contest(challenger, champion, trained_on, new):
    pair = challenger.contenders(champion.inner, Dataset.of(text=pa.array(trained_on)))
    batch = pa.record_batch({"text": new})
    return [operations.evaluate(contender, [batch], {}).estimates()[0].value for contender in pair]


@pytest.mark.parametrize("settings", [{"max_words": 12}, {"tokenizer": "char"}])
def test_a_version_that_sees_less_looks_better_alone_and_loses_the_contest(model, corpus, settings):
    new, smaller = planted(5, 100, 1)[0], train(corpus, topics=5, **settings)
    assert perplexity(smaller, new) < perplexity(model, new)
    challenger, champion = contest(smaller, model, corpus, new)
    assert challenger > 1.1 * champion
    assert contest(model, smaller, corpus, new) == [champion, challenger]


def test_a_contest_charges_for_left_out_words_by_their_frequency():
    trained_on = ["a a a a b", "a a b c"]
    small = train(trained_on, topics=1, max_words=1)
    # Six known tokens and one more, b twice, c once, and one more than the words seen once.
    expected = (7 / 12 * 2 / 12 * 2 / 12 / 257**3) ** (-1 / 3)
    assert contest(small, small, trained_on, ["a a a b a zz"])[0] == pytest.approx(expected)


@pytest.mark.parametrize("topics", [5, 7])
def test_topics_keep_their_numbers_in_the_next_version(model, topics):
    texts, phi, _ = planted(5, 600, 3)
    later = train(texts, topics=topics, seed=1).succeeding(model.inner, None)
    assert likeness(later, phi).argmax(1).tolist() == likeness(model, phi).argmax(1).tolist()


def test_top_words_are_the_likeliest(model):
    phi = planted(5, 1, 0)[1]
    rows = model.top_words(3).to_pylist()
    for planted_topic, topic in zip(phi, likeness(model, phi).argmax(1), strict=True):
        assert f"w{planted_topic.argmax()}" in [
            row["word"] for row in rows if row["topic"] == topic
        ]
    assert sum(model.inner.export("matrix")["topic_4"].to_pylist()) == pytest.approx(1, 1e-5)


@pytest.mark.parametrize("texts", [["word"], ["a b", "a b"], ["the", "of the"], ["x " * 5000]])
def test_more_topics_than_the_text_can_fill_still_give_a_sound_model(texts):
    fitted = gramline.train("topics", texts)
    assert any("more topics" in note for note in fitted.notes)
    assert sum(fitted.apply(texts)["topics"][0].as_py()) == pytest.approx(1)


def test_topics_that_cannot_fit_in_memory_are_refused():
    with pytest.raises(gramline.InputError, match="Raise memory, or lower topics"):
        train([f"w{i}" for i in range(5000)], topics=5000, memory="256MB")


def test_twenty_newsgroups_beats_the_perplexity_of_gibbs_sampling(data):
    fitted = train(data / "documents/20news-words.train.txt.zst", topics=20)
    assert len(fitted.vocabulary) == 15_231
    assert perplexity(fitted, data / "documents/20news-words.test.txt.zst") <= 2775
