import json
import math

import numpy as np
import pyarrow as pa
import pytest

from gramline.api.entropy import entropy
from gramline.core.errors import InputError
from gramline.evaluation.entropy.held_out import sample_passages


def values(table, metric):
    return [row["value"] for row in table.to_pylist() if row["metric"] == metric]


def test_the_command_counts_words_and_not_ends_of_lines(cli):
    rows = json.loads(cli("entropy", "-", "--json", "--alphas", "2", input="a a\n\nb c\n").stdout)
    found = {row["metric"]: row["value"] for row in rows}
    assert found["unigram_entropy_bits"] == pytest.approx(1.5)
    assert found["unigram_perplexity"] == pytest.approx(2**1.5)
    assert found["hill_number"] == pytest.approx(8 / 3)
    assert {row["label"] for row in rows} == {"exact", "bound", "estimate"}


def test_held_out_bits_approach_a_known_rate_from_above():
    """Each letter repeats the last with chance 0.9, so order 2 is the whole truth."""
    flips = np.random.default_rng(0).random((300, 1000)) < 0.1
    lines = ["".join(line) for line in np.array(["a", "b"])[flips.cumsum(1) % 2]]
    table = entropy(lines, tokenizer="char", order=3)
    rate = -(0.9 * math.log2(0.9) + 0.1 * math.log2(0.1))
    first, *higher = values(table, "held_out_bits_per_character")
    assert first == pytest.approx(1, abs=0.03)
    assert all(rate - 0.01 < value < rate + 0.03 for value in higher)


def test_more_english_costs_fewer_bits_and_repeats_do_not_help(english):
    lines = english["text"].to_pylist()
    metric = "held_out_bits_per_character_by_size"
    curve = values(entropy(lines, order=2), metric)
    assert len(curve) >= 4
    assert curve == sorted(curve, reverse=True)
    assert values(entropy(lines[::-1] * 2, order=2), metric) == curve


def test_the_sample_is_even_and_within_its_size():
    lines = pa.array([f"{number:09}" for number in range(20_000)])
    sample = sample_passages([lines[at : at + 700] for at in range(0, 20_000, 700)], 10_000, 0)
    assert sample == sample_passages([lines], 10_000, 0)
    assert len(sample) == 1000
    assert np.mean(sample.cast(pa.int64())) == pytest.approx(10_000, rel=0.1)


def test_a_corpus_of_one_endless_line(english):
    line = " ".join(english["text"].to_pylist()[:1000])
    assert len(values(entropy([line], order=1), "held_out_bits_per_character")) == 1


def test_groups_are_measured_apart():
    rows = {"text": ["a a", "a b", "c d", " ", "x"], "lang": ["en", "fr", "fr", "xx", None]}
    table = entropy(rows, by="lang", held_out_size="0")
    assert values(table, "unigram_perplexity") == pytest.approx([1, 4])
    assert table["group"].unique().to_pylist() == ["en", "fr"]


@pytest.mark.parametrize(
    ("data", "settings", "problem"),
    [
        ([], {}, "no words"),
        (["", None], {}, "no words"),
        (["a"], {"alphas": [-1]}, "from 0 to 32"),
        (["a"], {"alpha": 2}, 'Did you mean "alphas"'),
        ({"body": ["a"]}, {}, 'no column "text"'),
    ],
)
def test_wrong_requests_are_refused(data, settings, problem):
    with pytest.raises(InputError, match=problem):
        entropy(data, **settings)


def test_words_that_recur_within_a_row_cost_less():
    """Each row has four words of its own, so a word soon costs 2 bits and not its spelling."""
    random = np.random.default_rng(0)
    names = random.integers(10**6, 10**7, (300, 4))
    rows = [["".join(f"{n} " for n in random.choice(row, 10)) for _ in range(10)] for row in names]
    metric = "held_out_bits_per_character"
    together = values(entropy(["\n".join(row) for row in rows], order=1), metric)[0]
    apart = values(entropy([line for row in rows for line in row], order=1), metric)[0]
    assert 2 / 8 < together < 0.6 < apart
