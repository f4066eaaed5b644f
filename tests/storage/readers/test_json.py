import json
import math

import pytest

from gramline.core.errors import InputError
from gramline.core.limits import limited

ROWS = [
    {"text": 'a "b" [c], {d}\\', "day": "2024-01-02", "meta": {"n": 1, "tags": ["x"]}},
    {"text": "é 😀\n", "day": "2024-01-03T04:05:06", "meta": {"n": None, "tags": []}},
]
COLUMNS = {name: [row[name] for row in ROWS] for name in ROWS[0]}


@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "part-0000"])
@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + "\r\n\r\n".join(map(json.dumps, ROWS)),
        json.dumps(ROWS, ensure_ascii=False),
        "\ufeff" + json.dumps(ROWS, indent=2) + "\n",
        "\n".join(json.dumps(row, indent=1) for row in ROWS),
    ],
    ids=["lines", "array", "indented array", "indented rows"],
)
def test_values_come_back_as_they_were(put, load, blocks, name, content):
    assert load(put(name, content)) == COLUMNS


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1, 2.5], [1.0, 2.5]),
        ([1, "x", None], ["1", "x", None]),
        ([{"a": 1}, "x"], ['{"a":1}', "x"]),
        ([{"a": 1}, {"b": "x"}], [{"a": 1, "b": None}, {"a": None, "b": "x"}]),
        ([[], [1], ["x"]], [[], ["1"], ["x"]]),
        ([1, 2**70], ["1", str(2**70)]),
        ([1.5, math.inf], [1.5, math.inf]),
        ([True, 2], ["true", "2"]),
    ],
)
def test_a_field_whose_type_changes(put, load, blocks, values, expected):
    assert load(put("a.jsonl", lines(*({"x": value} for value in values))))["x"] == expected


def test_batches_do_not_depend_on_threads(put, load, small_chunks):
    path = put("a.jsonl", lines(*({"text": "a", f"k{n // 500}": n} for n in range(3000))))
    with limited(threads=1):
        alone = load(path)
    with limited(threads=3):
        assert load(path) == alone
    assert alone["k5"] == [None] * 2500 + list(range(2500, 3000))


def test_bad_lines_are_set_aside(put, quarantine, blocks):
    deep = '{"x":' + "[" * 100_000
    content = f'{{"text":"a"}}\n{{"text":\n3\n\n{{"text":"\\ud800"}}\n{deep}\n{{"text":"b"}}\n{{"te'
    good, bad = quarantine(put("a.jsonl", content.encode().replace(b"3", b"\xe9")))
    assert good == {"text": ["a", "b"]}
    causes = ["not valid JSON", "not valid UTF-8", "surrogate", "nested", "not valid JSON"]
    assert [row["line"] for row in bad] == [2, 3, 5, 6, 8]
    assert all(cause in row["reason"] for cause, row in zip(causes, bad, strict=True))


def test_the_nesting_limit_is_exact(put, load):
    def nested(depth):
        return put("a.jsonl", '{"x":' * depth + "1" + "}" * depth)

    assert list(load(nested(32))) == ["x"]
    with pytest.raises(InputError, match="line 1: values are nested more than 32 deep"):
        load(nested(33))


def test_an_array_that_is_cut_short(put, load, quarantine, blocks):
    path = put("a.json", '[\n{"text": "a"},\n{"text": oops},\n{"text": "b"},\n{"text":\n"c')
    good, bad = quarantine(path)
    assert (good, sorted(row["line"] for row in bad)) == ({"text": ["a", "b"]}, [3, 5])
    with pytest.raises(InputError, match="cut short"):
        load(put("a.json", '[{"text": "a"},'))


def test_rows_that_are_not_objects(put, load):
    assert load(put("a.json", '["a", "b"]')) == {"text": ["a", "b"]}
    assert load(put("a.jsonl", '["a", "b"]\n["c", "d"]\n'), "source target")["target"] == ["b", "d"]
    assert load(put("a.json", "[[1, 2], [3, 4.5]]")) == {"features": [[1, 2], [3, 4.5]]}
    with pytest.raises(InputError, match="line 2: a row must be a JSON object"):
        load(put("a.jsonl", '{"text": "a"}\n"b"\n'))


def test_field_names_that_are_data_do_not_become_columns(put, load):
    rows = [{f"word{number}": 1} for number in range(5000)]
    assert load(put("a.jsonl", lines(*({"n": row} for row in rows))))["n"][7] == '{"word7":1}'
    with pytest.raises(InputError, match="different fields"):
        load(put("a.jsonl", lines(*rows)))


@pytest.mark.parametrize(
    "bad", ['{"n": 1}{"n": 2}', '{"n":', '{"n": 1} x', '{"n": 1},', "null", "{"]
)
def test_a_bad_line_is_found_deep_in_a_file(put, quarantine, small_chunks, bad):
    good = '{"n": 1}\n' * 1500
    rows, rejects = quarantine(put("a.jsonl", f"{good}{bad}\n{good}{bad}\n"))
    assert (len(rows["n"]), [row["line"] for row in rejects]) == (3000, [1501, 3002])


def test_null_is_a_bad_row_at_the_start_of_a_chunk_too(put, quarantine, small_chunks):
    rows, rejects = quarantine(put("a.jsonl", '{"n": 1}\n' * 1500 + " null\n" * 3000))
    assert (len(rows["n"]), len(rejects)) == (1500, 3000)


@pytest.mark.parametrize(
    ("bad", "numbers"),
    [('{"n": 2}{"n": 2}\n', [1501]), ('{"n": 2}{"n":\n2}', [1501, 1502])],
    ids=["a blank line", "a row over two lines"],
)
def test_two_rows_on_a_line_are_bad_though_the_chunk_has_as_many_lines_as_rows(
    put, quarantine, small_chunks, bad, numbers
):
    good = '{"n": 1}\n' * 1500
    rows, rejects = quarantine(put("a.jsonl", f"{good}{bad}\n{good}"))
    assert (rows["n"], [row["line"] for row in rejects]) == ([1] * 3000, numbers)
