import csv
import io
import math

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gramline.core.errors import InputError

PAIR = "source target"
TABLE = {"text": ["a, b", "c"], "x": [1.5, -2.25]}


@pytest.mark.parametrize(
    "content",
    [
        'text,x\n"a, b",1.5\nc,-2.25',
        '\ufeff"text","x"\r\n"a, b","1.5"\r\n\r\n"c","-2.25"\r\n,\r\n',
        'text,x\r"a, b",1.5\rc,-2.25\r',
        "text;x\na, b;1,5\nc;−2,25\n",
        "text\tx\na, b\t1.5\nc\t-2.25\n",
        "sep=;\ntext;x\na, b;1,5\nc;-2,25\n",
        'Sales report\n\ntext,x\n"a, b",1.5\nc,-2.25\n',
        'Text,\n,\ntext,x\n"a, b",1.5\nc,-2.25\n',
        '# Exported: today, by hand\n# Source: here\ntext,x\n"a, b",1.5\nc,-2.25\n',
        'text , x\n"a, b", 1.5\nc, -2.25\n',
        'text,x,\n"a, b",1.5,\nc,-2.25,\n',
    ],
)
def test_a_table_as_people_save_it(put, load, blocks, content):
    assert load(put("a.csv", content)) == TABLE


@pytest.mark.parametrize("title", ["", "Old Faithful\n", "Old Faithful;\n;\n"])
def test_numbers_with_semicolons_and_no_known_name(put, load, title):
    rows = load(put("a.csv", f"{title}time, s;wait, min\n3,6;79,5\n1,8;1.054,5\n"))
    assert rows == {"time, s": [3.6, 1.8], "wait, min": [79.5, 1054.5]}


def test_one_column_is_never_split(put, load):
    assert load(put("a.csv", "x\n3,6\n1,8\n")) == {"x": [3.6, 1.8]}
    assert load(put("a.csv", 'Text\na, b\n"c, d"\ne, f\n')) == {"Text": ["a, b", "c, d", "e, f"]}


def test_rows_of_numbers_need_no_header(put, load):
    assert load(put("a.csv", "1.5,2\n3,4\n")) == {"column1": [1.5, 3], "column2": [2, 4]}
    assert load(put("a.csv", ",0,1\n0,5,6\n")) == {"": [0], "0": [5], "1": [6]}


def test_a_text_column_stays_text_in_any_case(put, load):
    for values in (["NA", "null", "007"], ["1", "2.50", "3"]):
        path = put("a.tsv", "TEXT\tn\n" + "".join(f"{value}\t1\n" for value in values))
        assert load(path) == {"TEXT": values, "n": [1, 1, 1]}


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", "-20", ""], [1, -20, None]),
        (["1", "NA", "2.5e-07", ".5", "+1.5", "1E+20"], [1.0, None, 2.5e-07, 0.5, 1.5, 1e20]),
        (["1e5", "2"], [1e5, 2.0]),
        (["9007199254740993", "1"], [9007199254740993, 1]),
        (["1,234.5", "12"], [1234.5, 12.0]),
        (["1\xa0234,5", "12"], [1234.5, 12.0]),
        (["-Infinity", "1"], [-math.inf, 1.0]),
        (["007", "1"], None),
        (["+4930123", "1"], None),
        (["12345678901234567890", "1"], None),
        (["9007199254740993", "1.5"], None),
        (["1e999", "1"], None),
        (["1,234", "5,678"], None),
        (["1.5", "2,5"], None),
        (["0x10", "1"], None),
        (["NA", "null"], None),
        (["2024-01-02", "2024-01-03"], None),
    ],
)
def test_cells_become_numbers_only_when_nothing_is_lost(put, load, cells, values):
    path = put("a.tsv", "text\tx\n" + "".join(f"a\t{cell}\n" for cell in cells))
    assert list(map(repr, load(path)["x"])) == list(map(repr, values or cells))


def test_an_unclear_comma_is_named_and_can_be_settled(put, load, capsys):
    path = put("a.csv", 'text,x\na,"1,234"\n')
    assert load(path)["x"] == ["1,234"]
    assert "decimal_mark" in capsys.readouterr().err
    assert load(path, decimal_mark="point")["x"] == [1234]
    assert load(path, decimal_mark="comma")["x"] == [1.234]


def test_a_late_change_of_type_corrupts_nothing(put, load, small_chunks, capsys):
    rows = load(put("a.csv", "version,n,m\n" + "1.10,1,1\n" * 3000 + "beta,2.5,2\n"))
    assert rows["version"] == ["1.10"] * 3000 + ["beta"]
    assert (repr(rows["n"][0]), rows["n"][-1], repr(rows["m"][0])) == ("1.0", 2.5, "1")
    assert 'line 3002: "beta" is not a number' in capsys.readouterr().err


def test_quotes_in_tsv_are_text_and_merge_no_rows(put, load, blocks):
    pairs = [('"Open', "a"), ('"Whole."', "b\rc"), ("d", '"e'), ("f", 'shut"')]
    rows = load(put("a.tsv", "source\ttarget\n" + "".join(f"{s}\t{t}\n" for s, t in pairs)), PAIR)
    assert list(zip(rows["source"], rows["target"], strict=True)) == pairs


@pytest.mark.parametrize("text", ['say "hi"', "two\nlines", "a\ttab"])
def test_tsv_that_a_data_frame_quoted(put, load, text):
    file = io.StringIO()
    csv.writer(file, "excel-tab").writerows([("text", "n"), (text, 1), ("plain", 2)])
    assert load(put("a.tsv", file.getvalue()))["text"] == [text, "plain"]


def test_pairs_need_no_header(put, load):
    path = put("a.tsv", "Hello.\t\nsource\tsource\n12\t12\n")
    assert load(path, PAIR) == {
        "source": ["Hello.", "source", "12"],
        "target": ["", "source", "12"],
    }
    assert load(put("a.tsv", "en\tfr\nyes\toui\n"), PAIR) == {"en": ["yes"], "fr": ["oui"]}
    assert load(put("a.tsv", "en\tfr\n"), PAIR, header_line=0)["target"] == ["fr"]


def test_stray_quotes_in_csv_are_text(put, load, blocks):
    rows = load(put("a.csv", 'text,n\n5" disk,1\n"Hi" he said,2\n"a ""b""\nc",3\n'))
    assert rows["text"] == ['5" disk', '"Hi" he said', 'a "b"\nc']


def test_bad_rows_keep_their_lines(put, load, quarantine, blocks):
    content = b'title\ntext,n\n"a\nb",1\nshort\nc,2,3\n\xff,4\n"open,5\n"d",6\n"cut sho'
    good, bad = quarantine(put("a.csv", content))
    assert good == {"text": ["a\nb", "d"], "n": [1, 6]}
    assert [row["line"] for row in bad] == [5, 6, 7, 8, 10]
    assert [row["raw"] for row in bad] == ["short", "c,2,3", r"\xff,4", '"open,5', '"cut sho']
    with pytest.raises(InputError, match=r"a\.csv, line 5: it has 1 cell, but the table has 2"):
        load(put("a.csv", content))


def test_repeated_names_are_kept_apart(put, load):
    assert load(put("a.csv", "text,text\na,b\n")) == {"text": ["a"], "text_2": ["b"]}


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(*[st.text('ab é,;"\n\r\t')] * 2)), st.sampled_from(",;"))
def test_agrees_with_pythons_csv_module(put, load, blocks, rows, delimiter):
    file = io.StringIO()
    rows = [(a, b, "x") for a, b in rows]
    csv.writer(file, delimiter=delimiter).writerows([("a", "b", "c"), *rows])
    columns = load(put("a.csv", file.getvalue()), "a b c")
    assert [
        tuple(cell or "" for cell in row) for row in zip(*columns.values(), strict=True)
    ] == rows


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.sampled_from([*'a1., ;"\n\r\t[]{}:\\', "text", "é", "|||", "\udcff"])),
    st.sampled_from(["csv", "tsv", "json", "jsonl", "txt", "unknown"]),
    st.sampled_from(["text", PAIR]),
)
def test_any_bytes_give_rows_or_a_message(put, quarantine, pieces, ending, wanted):
    content = "".join(pieces).encode(errors="surrogateescape")
    try:
        good, bad = quarantine(put(f"a.{ending}", content), wanted=wanted)
    except InputError as error:
        assert f"a.{ending}" in str(error)
    else:
        assert len(bad) + max(map(len, good.values()), default=0) <= len(content) + 1
