from collections import Counter

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gramline.core.errors import InputError
from gramline.models.counting import (
    corpus,
    count,
    counts_sql,
    merge_part,
    ngram_counts,
    open_run,
    write_run,
)
from gramline.models.counting.grouping import duckdb_engine
from gramline.models.text.tokenizer import TextParams, Tokenizer

WHITESPACE = Tokenizer(TextParams(tokenizer="whitespace"))


def naive(lines, n):
    padded = (["<s>", *line.split(), "</s>"] for line in lines if line.split())
    return Counter(" ".join(w[i : i + n]) for w in padded for i in range(len(w) - n + 1))


def counted(runs, n):
    table = ngram_counts(runs, n).to_pydict()
    assert len(set(table["ngram"])) == len(table["ngram"])
    return dict(zip(table["ngram"], table["count"], strict=True))


def runs_of(lines, order, step=1000):
    batches = [pa.array(lines[i : i + step], pa.string()) for i in range(0, len(lines), step)]
    return count(batches, WHITESPACE, order)


@pytest.fixture(scope="module")
def lines(english):
    # A docstring of Python 3.14 holds a NUL, which separates tokens but not for `str.split`.
    return [
        " ".join(text.replace("\0", " ").split()) for text in english["text"].to_pylist()[:4000]
    ]


corpora = st.lists(st.lists(st.sampled_from(["a", "b", "é", "<unk>", "!"])).map(" ".join))


@given(st.lists(corpora, max_size=4), st.integers(1, 8))
def test_merged_runs_equal_a_naive_count(parts, order):
    runs = [run for part in parts for run in runs_of(part, order, step=3)]
    for n in range(1, order + 1):
        assert counted(runs, n) == naive([line for part in parts for line in part], n)


def test_stored_counts_equal_a_naive_count_in_python_and_in_sql(lines, tmp_path):
    write_run(runs_of(lines, 3), tmp_path)
    for n in (1, 2, 3):
        query = f"SELECT ngram, count FROM ({counts_sql(tmp_path)}) WHERE n = {n}"
        assert counted([open_run(tmp_path)], n) == naive(lines, n)
        assert dict(duckdb.sql(query).fetchall()) == naive(lines, n)


def test_parts_of_a_merge_add_up_to_the_whole_and_share_nothing(lines, tmp_path):
    pieces = {"a": lines[:5], "b": lines[5:3500], "c": [], "d": lines[3500:]}
    for name, texts in pieces.items():
        write_run(runs_of(texts, 3), tmp_path / name)
    for part in range(3):
        merge_part([open_run(tmp_path / name) for name in pieces], tmp_path / str(part), part, 3)
    parts = [open_run(tmp_path / str(part)) for part in range(3)]
    expected = naive(lines, 3)
    assert counted(parts, 3) == expected
    assert counted(parts, 1) == naive(lines, 1)
    assert sum(len(counted([part], 3)) for part in parts) == len(expected)


def test_text_that_outgrows_memory_is_counted_the_same(lines, monkeypatch):
    monkeypatch.setattr(corpus._Chunk, "is_full", lambda chunk: chunk.tokens > 30_000)
    runs = runs_of(lines, 4, step=500)
    assert len(runs) > 2
    assert counted(runs, 4) == naive(lines, 4)


def test_a_vocabulary_of_over_a_million_words_is_sorted_rightly():
    words = np.random.default_rng(0).permutation(1_100_000).astype(str).reshape(-1, 100)
    (run,) = runs_of([" ".join(line) for line in words], 4)
    rows = np.concatenate(list(run.map(lambda block: block.ids)))
    assert len(run.words) == 1_100_003
    assert len(rows) == 1_100_000 + len(words) + 1
    assert (np.lexsort(rows.T[::-1]) == np.arange(len(rows))).all()


@pytest.mark.parametrize("order", [1, 2, 4, 5, 12])
def test_duckdb_counts_in_order_however_many_bits_an_ngram_takes(lines, order, monkeypatch):
    monkeypatch.setattr(corpus, "BLOCK_ROWS", 1000)
    with duckdb_engine() as engine:
        (run,) = count([pa.array(lines[:600])], WHITESPACE, order, engine)
        rows = np.concatenate(list(run.map(lambda block: block.ids)))
        assert rows.tolist() == sorted(rows.tolist())
        assert counted([run], order) == naive(lines[:600], order)


def test_the_ngrams_of_a_very_common_word_are_shared_out_among_blocks(monkeypatch):
    monkeypatch.setattr(corpus, "BLOCK_ROWS", 100)
    lines = [" ".join(f"the {n * 50 + i}" for i in range(50)) for n in range(40)]
    (run,) = runs_of(lines, 3)
    assert max(run.map(lambda block: block.counts.sum())) <= 250  # "the" starts 2,000.
    assert counted([run], 3) == naive(lines, 3)


def test_damaged_counts_are_refused(lines, tmp_path):
    write_run(runs_of(lines[:300], 2), tmp_path)
    content = bytearray((tmp_path / "windows.parquet").read_bytes())
    content[len(content) // 2] ^= 1
    (tmp_path / "windows.parquet").write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        ngram_counts([open_run(tmp_path)], 2)
