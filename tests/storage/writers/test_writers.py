import csv
import datetime
import decimal
import json
import math
import subprocess
import sys

import duckdb
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gramline.core.errors import InputError
from gramline.storage.readers import Input, ReadOptions
from gramline.storage.schemas import concatenate
from gramline.storage.writers import write_bytes, write_rows

TABLES = ["jsonl", "json", "csv", "tsv", "parquet", "arrow"]
reusing = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
awkward = st.sampled_from([*"\"',;\t\n\r\\ =-@\0\u2028", "NA", "007", "1,5", "|||", "a\ufeff"])
texts = st.lists(
    awkward | st.characters(codec="utf-8", exclude_characters="\ufeff"), max_size=6
).map("".join)
numbers = st.floats(allow_nan=False, allow_infinity=False)


def read_back(path, **options):
    return concatenate(Input(path, ReadOptions(**options), ["text"]))


@pytest.mark.parametrize("ending", TABLES)
@reusing
@given(
    rows=st.lists(
        st.fixed_dictionaries(
            {
                "text": st.none() | texts,
                "n": st.integers(-(2**63), 2**63 - 1),
                "x": st.none() | numbers,
            }
        ),
        min_size=1,
    ),
    compression=st.sampled_from(["", ".gz", ".zst", ".bz2", ".xz"]),
)
def test_rows_come_back_the_same(tmp_path, ending, rows, compression):
    path = tmp_path / f"rows.{ending}{compression}"
    assert write_rows(pa.Table.from_pylist(rows).to_batches(3), path) == len(rows)
    written = read_back(path, input_format=ending).to_pylist()
    if ending == "tsv":  # Without quotes it cannot tell a null from an empty text.
        written, rows = (
            [row | {"text": row["text"] or ""} for row in side] for side in (written, rows)
        )
    assert written == rows


@pytest.mark.parametrize("ending", ["jsonl", "json", "parquet", "arrow"])
@reusing
@given(st.lists(st.none() | st.fixed_dictionaries({"a": st.lists(st.lists(st.none() | texts))})))
def test_nested_values_come_back_the_same(tmp_path, ending, values):
    rows = [{"nested": value} for value in values]
    write_rows(pa.Table.from_pylist(rows).to_batches(2), tmp_path / f"rows.{ending}")
    assert read_back(tmp_path / f"rows.{ending}").to_pylist() == rows


@reusing
@given(st.lists(texts.filter(lambda text: not set(text) & set("\r\n"))))
def test_lines_come_back_the_same(tmp_path, lines):
    write_rows([pa.record_batch({"text": pa.array(lines, pa.string())})], tmp_path / "a.txt")
    assert read_back(tmp_path / "a.txt", input_format="text")["text"].to_pylist() == lines


def test_text_has_one_line_for_each_row(capsys):
    batch = pa.record_batch({"text": ["a\r\nb", None], "words": [["x", "y"], []]})
    write_rows([batch], None, "text")
    write_rows([batch], "-", text_column="words", default_format="text")
    assert capsys.readouterr().out == "a b\n\nx y\n\n"


def test_json_for_every_type(capsys):
    moment = datetime.datetime(2024, 1, 2, 3, 4, 5)
    columns = {
        "nan": ([math.nan], None),
        "inf": ([[-math.inf, 2.0]], [None, 2.0]),
        "bytes": ([b"\xff\0"], "/wA="),
        "day": ([moment.date()], "2024-01-02"),
        "moment": (pa.array([moment], pa.timestamp("s", "UTC")), "2024-01-02T03:04:05Z"),
        "span": ([datetime.timedelta(seconds=90)], "PT90S"),
        "price": ([decimal.Decimal("1.50")], 1.5),
        "coded": (pa.array(["a"]).dictionary_encode(), "a"),
        "view": (pa.array([["a"]], pa.list_(pa.string_view())), ["a"]),
        "map": (
            pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int8())),
            [{"key": "k", "value": 1}],
        ),
        'a "name"': ([True], True),
        "nothing": ([None], None),
    }
    write_rows([pa.record_batch({name: given for name, (given, _) in columns.items()})], None)
    assert json.loads(capsys.readouterr().out) == {name: v for name, (_, v) in columns.items()}


@pytest.mark.parametrize("ending", TABLES)
def test_batches_whose_columns_differ(tmp_path, ending):
    rows = [{"text": "a", "id": 1}, {"id": 2}, {"text": "b\tc", "id": "x", "more": 1.5}, {"id": 4}]
    path = tmp_path / f"a.{ending}"
    write_rows([pa.RecordBatch.from_pylist([row]) for row in rows], path)
    assert read_back(path).to_pydict() == {
        "text": ["a", None, "b\tc", None],
        "id": ["1", "2", "x", "4"],
        "more": [None, None, 1.5, None],
    }


def test_a_stream_cannot_gain_a_column():
    with pytest.raises(InputError, match='"b" first appears after the header'):
        write_rows([pa.record_batch({"a": [1]}), pa.record_batch({"b": [1]})], None, "csv")


@pytest.mark.parametrize("ending", ["csv", "tsv", "parquet", "arrow"])
def test_no_rows_still_give_the_schema(tmp_path, ending):
    assert (
        write_rows([pa.record_batch({"text": ["a"], "n": [1]})[:0]], tmp_path / f"a.{ending}") == 0
    )
    assert read_back(tmp_path / f"a.{ending}").to_pydict() == {"text": [], "n": []}


def test_formulas_stay_text_in_a_spreadsheet(tmp_path):
    cells = ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1", "'=1", "-5", "a=b"]
    write_rows([pa.record_batch({"text": cells, "=n": [-1] * 8})], tmp_path / "a.csv")
    with (tmp_path / "a.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["text", "'=n"]
    assert rows == [["'" * (i < 6) + cell, "-1"] for i, cell in enumerate(cells)]
    assert read_back(tmp_path / "a.csv").to_pydict() == {"text": cells, "=n": [-1] * 8}


@pytest.mark.parametrize("more", [{}, {"n": [1, 2]}])
@pytest.mark.parametrize("cells", [["- item", "'@a' b"], ["a, b", "- c, d"]])
def test_escaped_formulas_come_back(tmp_path, cells, more):
    write_rows([pa.record_batch({"text": cells} | more)], tmp_path / "a.csv")
    assert read_back(tmp_path / "a.csv").to_pydict() == {"text": cells} | more


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.jsonl.gz", "a.json", "a.parquet"])
def test_duckdb_reads_the_same_rows(tmp_path, name):
    batch = pa.record_batch({"text": ['a "b",\n\tc', "d"], "x": [1.0, None]})
    write_rows([batch], tmp_path / name)
    assert duckdb.sql(f"FROM '{tmp_path / name}'").fetchall() == [('a "b",\n\tc', 1.0), ("d", None)]


@pytest.mark.parametrize("ending", TABLES)
def test_a_failure_leaves_the_old_file(tmp_path, ending):
    def failing():
        yield pa.record_batch({"text": ["new"]})
        raise InputError("stop")

    path = tmp_path / f"a.{ending}"
    write_bytes([b"old"], path)
    with pytest.raises(InputError, match="stop"):
        write_rows(failing(), path)
    assert [(file, file.read_bytes()) for file in tmp_path.iterdir()] == [(path, b"old")]


def test_wrong_destinations_are_refused(tmp_path):
    (tmp_path / "file").touch()
    problems = {"": "is a folder", "file/a.csv": "not a writable folder", "a.xlsx": "Use CSV"}
    for name, problem in problems.items():
        with pytest.raises(InputError, match=problem):
            write_rows([], tmp_path / name)


def test_a_closed_pipe_is_not_an_error():
    program = "from gramline.storage.writers import *; write_bytes(iter(lambda: b'a', 0), None)"
    pipes = dict.fromkeys(["stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-P", "-c", program], **pipes) as process:
        assert process.stdout.read(1) == b"a"
        process.stdout.close()
        assert (process.stderr.read(), process.wait(60)) == (b"", 0)
