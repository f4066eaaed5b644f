"""Listed n-grams are those of a plain count, and comparisons add up to SciPy's divergence."""

import json
from collections import Counter

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import jensenshannon

import gramline
from gramline.models.counting import corpus, runs

LINES = st.lists(st.lists(st.sampled_from(["a", "b", "é", "c1"]), max_size=6).map(" ".join))


def counted(texts, n, marks=False):
    lines = [line.split() for text in texts for line in text.split("\n") if line.split()]
    lines = [["<s>", *line, "</s>"] if marks else line for line in lines]
    return Counter(" ".join(ln[at : at + n]) for ln in lines for at in range(len(ln) - n + 1))


def listed(table, column="count"):
    return dict(zip(table["ngram"].to_pylist(), table[column].to_pylist(), strict=True))


def ngrams(texts, **settings):
    table = pa.table({"text": pa.array(texts, pa.string())})
    return gramline.ngrams(table, tokenizer="whitespace", **settings)


@settings(max_examples=15)
@given(LINES, st.integers(1, 4), st.booleans())
def test_every_ngram_has_its_plain_count(lines, n, marks):
    assert listed(ngrams(lines, n=n, top=1000, marks=marks)) == counted(lines, n, marks)


def test_the_commonest_are_exact_when_the_text_outgrows_memory(english, monkeypatch):
    texts, batches = english["text"].to_pylist()[:900], gramline.models.dataset.Dataset.batches
    monkeypatch.setattr(gramline.models.dataset.Dataset, "batches", lambda d: batches(d, 40_000))
    monkeypatch.setattr(corpus._Chunk, "is_full", lambda chunk: chunk.tokens > 0)
    monkeypatch.setattr(runs, "BLOCK_ROWS", 2000)
    ranked = sorted(counted(texts, 2).items(), key=lambda item: (-item[1], item[0].split()))
    assert list(listed(ngrams(texts, n=2, top=50)).items()) == ranked[:50]


def test_contributions_add_up_to_the_divergence_and_the_largest_come_first(english, monkeypatch):
    monkeypatch.setattr(runs, "BLOCK_ROWS", 2000)
    texts = english["text"].to_pylist()
    ours, theirs = texts[:300], texts[1000:1200]
    first, second = counted(ours, 2), counted(theirs, 2)
    every = ngrams(ours, against=theirs, n=2, top=10**6)
    assert +Counter(listed(every)) == first
    assert +Counter(listed(every, "against_count")) == second
    keys = list(first | second)
    distance = jensenshannon([first[k] for k in keys], [second[k] for k in keys], base=2)
    assert sum(every["contribution"].to_pylist()) == pytest.approx(distance**2)
    rows = sorted(every.to_pylist(), key=lambda row: -row["contribution"])
    over = [
        row for row in rows if row["count"] / first.total() > row["against_count"] / second.total()
    ]
    under = [row for row in rows if row["use"] == "under"]
    assert ngrams(ours, against=theirs, n=2, top=5).to_pylist() == over[:5] + under[:5]


def test_conditions_choose_the_rows_of_either_side_and_by_keeps_groups_apart():
    table = pa.table({"text": ["rain rain sun", "snow sun", "x"], "week": [2, 1, 0]})
    moved = gramline.ngrams(table, n=1, top=1, where="week = 2", against_where="week = 1")
    assert moved.select(["ngram", "use"]).to_pydict() == {
        "ngram": ["rain", "snow"],
        "use": ["over", "under"],
    }
    apart = gramline.ngrams(table, n=2, top=1, by="week").to_pylist()
    assert [(row["group"], row["ngram"]) for row in apart] == [
        ("1", "snow sun"),
        ("2", "rain rain"),
    ]
    with pytest.raises(gramline.InputError, match="compare against has no 1-grams"):
        gramline.ngrams(table, n=1, against_where="week = 9")


def test_the_commands_print_counts_and_matches(cli, tmp_path):
    rows = [{"id": "x", "text": "To be, or not to be."}, {"id": "y", "text": "to be fair"}]
    (tmp_path / "a.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    done = cli("ngrams", "a.jsonl", "--n", 2, "--top", 1, "--lowercase", "--json", cwd=tmp_path)
    assert json.loads(done.stdout) == [{"ngram": "to be", "count": 3}]
    gramline.train("index", tmp_path / "a.jsonl").save(tmp_path / "index")
    found = json.loads(cli("search", "index", "to be", "--json", cwd=tmp_path).stdout)
    assert (found["count"], [match["id"] for match in found["matches"]]) == (2, ["x", "y"])
