from collections import Counter
from itertools import combinations, pairwise

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gramline
from gramline.core.arrays import frozen
from gramline.models.counting import count, merged
from gramline.models.text.sentences import BOS, EOS, FIRST_WORD
from gramline.models.text.tokenizer import TextParams, Tokenizer
from gramline.models.word_classes.exchange import Partition
from gramline.models.word_classes.graph import Graph

sentences = st.lists(st.sampled_from("abcdefg"), min_size=1, max_size=9).map(" ".join)
corpora = st.lists(sentences, min_size=1, max_size=12)


def train(texts, **settings):
    return gramline.train("word-classes", texts, tokenizer="whitespace", **settings)


def metrics(model, texts):
    return {row["metric"]: row["value"] for row in model.evaluate(texts).to_pylist()}


def classes_of(model):
    return {row["word"]: row["class"] for row in model.word_classes().to_pylist()}


def information(texts, classes, marks):
    """The mutual information in bits, and the pairs behind it."""
    edge = ["edge"] * marks
    lines = [[*edge, *map(classes.get, text.split()), *edge] for text in texts]
    pairs = Counter(pair for line in lines for pair in pairwise(line))
    firsts, seconds = (Counter(pair[side] for pair in pairs.elements()) for side in (0, 1))
    total = pairs.total()
    bits = sum(n * np.log2(n * total / firsts[a] / seconds[b]) for (a, b), n in pairs.items())
    return bits / total, total


def planted(lines, seed):
    """A Markov chain over eight classes, each with 25 words of unequal frequency."""
    after = np.random.default_rng(0).dirichlet(np.full(8, 0.3), 8) * 0.6 + np.eye(8, k=1) * 0.4
    after[-1, 0] += 0.4
    random, zipf = np.random.default_rng(seed), 1 / np.arange(3, 28)
    states = [random.integers(8, size=lines)]
    for _ in range(11):
        states.append((after.cumsum(1)[states[-1]] > random.random((lines, 1))).argmax(1))
    words = random.choice(25, (lines, 12), p=zipf / zipf.sum())
    rows = zip(np.transpose(states), words, strict=True)
    return [" ".join(f"c{c}w{w}" for c, w in zip(*row, strict=True)) for row in rows]


@pytest.fixture(scope="module")
def model():
    return train(planted(2000, 1), classes=8)


def test_planted_classes_are_recovered(model):
    pairs = {(word[:2], number) for word, number in classes_of(model).items()}
    assert len(pairs) == len({number for _, number in pairs}) == 8


@given(corpora, st.integers(1, 4))
def test_no_single_move_improves_on_the_classes_found(texts, size):
    found = train(texts, classes=size)
    classes = classes_of(found)
    assert set(classes.values()) == set(range(min(size, len(classes))))
    best = information(texts, classes, marks=True)[0]
    assert found.trace["objective"][-1].as_py() == pytest.approx(best, abs=1e-9)
    for word in classes:
        for number in set(classes.values()):
            assert information(texts, classes | {word: number}, marks=True)[0] < best + 1e-5


@given(corpora, st.sampled_from([1, 100_000]))
def test_gains_and_merging_costs_match_a_recount(texts, copies):
    texts = ["a b c d e f g", *texts]
    run = merged(count([pa.array(texts)], Tokenizer(TextParams()), 2))
    graph = Graph.of(run)
    graph = Graph(*graph[:2], *(frozen(counts * copies) for counts in graph[2:]))
    partition = Partition(graph, np.array([3, 3, 3, 0, 1, 2, 0, 1, 2, 0], np.int32), 3)

    def nats(classes):
        named = dict(zip(run.words.to_pylist(), classes, strict=True))
        bits, pairs = information(texts, named, marks=True)
        return bits * pairs * copies * np.log(2)

    before, costs = nats(partition.classes), partition.merging_costs()
    for a, b in combinations(range(3), 2):
        joined = np.where(partition.classes == b, a, partition.classes)
        assert costs[a, b] == pytest.approx(before - nats(joined), abs=1e-8 * copies)
    gain = partition.exchange(np.arange(FIRST_WORD, 10))
    assert gain == pytest.approx(nats(partition.classes) - before, abs=1e-8 * copies)
    # What was kept up to date move by move is what a fresh count gives.
    fresh = Partition(graph, partition.classes, 3)
    assert all(map(np.array_equal, partition.tallies, fresh.tallies))


def test_the_objective_never_falls(english):
    objectives = gramline.train("word-classes", english[:3000], classes=30).trace["objective"]
    assert np.all(np.diff(objectives) >= 0)
    assert objectives[-1].as_py() > objectives[0].as_py()


def test_mutual_information_is_that_of_neighbours_within_lines(model):
    texts = planted(2000, 1)
    expected = information(texts, classes_of(model), marks=False)[0]
    rows = ["\n".join(texts[start : start + 4]) for start in range(0, 2000, 4)]
    assert metrics(model, rows)["mutual_information"] == pytest.approx(expected)


@given(corpora, st.integers(1, 9), st.booleans())
def test_next_word_probabilities_sum_to_one(texts, size, with_unknown):
    found = train(texts + ["a <unk>"] * with_unknown, classes=size)
    words = np.setdiff1d(np.arange(len(found.vocabulary)), [BOS]).astype(np.int32)
    for context in [[], *([word] for word in range(len(found.vocabulary)) if word != EOS)]:
        lines = np.array([[*context, word] for word in words], np.int32)
        offsets = np.arange(len(words) + 1) * lines.shape[1]
        chances = 10 ** found.score_ids(lines.ravel(), offsets)[0].reshape(lines.shape)[:, -1]
        assert chances.sum() == pytest.approx(1)
        assert chances.min() > 1e-20


def test_apply_gives_a_class_for_each_token_known_or_not(model):
    known = classes_of(model)
    found = model.apply(["c0w0 new\nc3w1", "", "<s> c3w1 </s>"])["classes"].to_pylist()
    assert found[0][::2] == [known["c0w0"], known["c3w1"]]
    assert found[0][1] in range(8)
    assert found[1:] == [[], [known["c3w1"]]]


def test_scoring_word_by_word_agrees_with_scoring_the_line(model):
    state, total = model.begin(), 0.0
    for word in ["c0w0", "c1w2", "new", "c3w1", "</s>"]:
        log_prob, state = model.advance(state, word)
        total += log_prob
    assert total == pytest.approx(model.score("c0w0 c1w2 new c3w1"))


def test_a_model_of_one_line_needs_more_bits_than_one_of_the_corpus(model):
    new, small = planted(200, 2), train(planted(1, 1), classes=8)
    assert metrics(model, new)["bits_per_byte"] < metrics(small, new)["bits_per_byte"]


def test_classes_improve_an_ngram_model_in_a_mixture(english):
    seen, dev, new = english[::2], english[1::4], english[3::4]
    parts = {
        "words": gramline.train("ngram", seen, order=2),
        "classes": gramline.train("word-classes", seen, classes=50),
    }
    mixed = metrics(gramline.train("mixture", dev, uses=parts), new)["bits_per_byte"]
    assert all(mixed < metrics(part, new)["bits_per_byte"] for part in parts.values())


def test_classes_keep_their_numbers_in_the_next_version(model):
    texts = planted(2000, 2)
    later = train(texts, classes=8)._in_order(np.roll(np.arange(8), 3))
    renumbered = gramline.Model(later.succeeding(model.inner, None))
    assert classes_of(later) != classes_of(renumbered) == classes_of(model)
    assert metrics(renumbered, texts) == pytest.approx(metrics(train(texts, classes=8), texts))


def test_the_export_has_every_word_once(tmp_path):
    found = train(["the cat sat", "the dog sat", "the cat"], classes=100)
    assert "only 4 words" in found.notes[0]
    found.export("classes", tmp_path / "classes.tsv")
    lines = (tmp_path / "classes.tsv").read_text().splitlines()
    assert lines == ["word\tclass\tcount", "the\t0\t3", "cat\t1\t2", "sat\t2\t2", "dog\t3\t1"]


def test_classes_that_cannot_fit_in_memory_are_refused():
    with pytest.raises(gramline.InputError, match="Raise memory, or lower classes"):
        train([f"w{i}" for i in range(5000)], classes=4000, memory="256MB")


def test_peoples_daily_beats_brown_clustering(data):
    corpus = data / "chinese/peoples-daily.min3.txt.zst"
    assert metrics(train(corpus, classes=100), corpus)["mutual_information"] >= 1.18
