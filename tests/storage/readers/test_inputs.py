import gzip
import io
import os
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from gramline.core.batches import BATCH_BYTES, source_of
from gramline.core.errors import InputError
from gramline.storage.readers import Input, ReadOptions

LINES = ["one", "twö"]
TABLE = pa.table({"text": LINES})


@pytest.mark.parametrize(
    "make",
    [
        lambda: LINES,
        lambda: tuple(LINES),
        lambda: iter(LINES),
        lambda: io.StringIO("one\ntwö\n"),
        lambda: ({"text": line} for line in LINES),
        lambda: {"text": LINES},
        lambda: np.array(LINES),
        lambda: np.array(LINES, object),
        lambda: TABLE,
        lambda: TABLE.to_batches()[0],
        lambda: TABLE.to_batches(1),
        lambda: TABLE.to_reader(1),
        lambda: TABLE["text"],
        lambda: pa.array(LINES),
        lambda: pd.DataFrame({"text": LINES}, index=[5, 3]),
        lambda: pd.Series(LINES, name="body", dtype="category"),
        lambda: pl.DataFrame({"text": LINES}),
        lambda: pl.DataFrame({"text": LINES}).lazy(),
        lambda: pl.Series(LINES),
    ],
)
def test_python_data_can_be_read_twice(make):
    rows = Input(make(), ReadOptions(), ["text"])
    for _ in range(2):
        assert [row for batch in rows for row in batch.to_pylist()] == TABLE.to_pylist()


def test_pairs_and_features(load):
    for pairs in ([("a", "b")], [["a", "b"]], ["a ||| b"], zip("a", "b", strict=True)):
        assert load(pairs, "source target") == {"source": ["a"], "target": ["b"]}
    assert load([("a", 1)], "text label") == {"text": ["a"], "label": [1]}
    matrix = np.arange(6.0).reshape(3, 2).T
    assert load(matrix) == load(matrix.tolist()) == {"features": [[0, 2, 4], [1, 3, 5]]}
    assert load({"features": matrix, "target": [1, 2]})["features"][1] == [1, 3, 5]


def test_missing_text_is_null(load):
    assert load(["a", None, float("nan")]) == {"text": ["a", None, None]}
    assert load(pd.DataFrame({"text": ["a", 7, None]})) == {"text": ["a", "7", None]}
    assert load([{"text": "a"}, {"n": 1}]) == {"text": ["a", None], "n": [None, 1]}


def test_strings_are_paths_only_in_training(put, load):
    path = str(put("a.txt", "inside\n"))
    assert load([path]) == {"text": ["inside"]}
    assert load([path], once=True) == {"text": [path]}
    assert load([path, "x" * 9000 + "\0"])["text"][0] == path


def test_batches_are_small_and_name_their_file(put):
    lines = ["word " * 200] * 20_000
    for data in (lines, pa.table({"text": lines}), put("a.txt", "\n".join(lines))):
        batches = list(Input(data, ReadOptions(), ["text"]))
        assert sum(map(len, batches)) == len(lines)
        assert max(batch.nbytes for batch in batches) <= 2 * BATCH_BYTES
    assert source_of(batches[-1]) == str(data)


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        ("no such words", "does not exist. Text to read must be in a list"),
        ("nowhere/*.txt", "matches no file"),
        (None, "NoneType"),
        (["a", object()], "row 2 is <object"),
        (["\ud800"], "not valid Unicode"),
        ({"text": "a"}, "whole column"),
        ({"a": [1], "b": [1, 2]}, "a has 1, b has 2"),
        (np.zeros((2, 2, 2)), r"shape \(2, 2, 2\)"),
        (pa.array([b"\xff"]).view(pa.string()), "UTF8"),
    ],
)
def test_what_cannot_be_rows_is_refused(load, data, problem):
    with pytest.raises(InputError, match=problem):
        load(data)


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        (b"hello, text, world\n", {"text": ["hello, text, world"]}),
        (b"[1] a note\n{b}\n", {"text": ["[1] a note", "{b}"]}),
        (b'{"text": "a"}\n', {"text": ["a"]}),
        (b"id\tText\n1\ta\n", {"id": [1], "Text": ["a"]}),
        (b"x,y\n1,2.5\n", {"x": [1], "y": [2.5]}),
        (gzip.compress(b"a\n"), {"text": ["a"]}),
    ],
)
def test_a_pipe_is_known_by_its_first_line(load, monkeypatch, content, rows):
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=io.BytesIO(content)))
    assert load("-") == rows


@pytest.mark.parametrize(
    ("header", "row"), [("", "{}\n"), ("", '{{"text":"{}"}}\n'), ("n,text\n", "1,{}\n")]
)
def test_lines_of_a_pipe_flow_as_they_arrive(monkeypatch, header, row):
    reader, writer = os.pipe()
    with os.fdopen(reader, "rb") as pipe, os.fdopen(writer, "wb", buffering=0) as feed:
        monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=pipe))
        batches = iter(Input("-", ReadOptions(), ["text"], once=True))
        feed.write(header.encode())
        for word in ("a", "b", "c"):
            feed.write(row.format(word).encode())
            assert next(batches)["text"].to_pylist() == [word]
