"""The sample of parts, the comparisons in a condition, and the masking of quotes."""

from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

from gramline.cleaning.cuts import thresholds_in
from gramline.core.duck import connect
from gramline.workspace.survey.quotes import SHOWN_CHARACTERS, TAKEN_CHARACTERS, quotes_of, shown
from gramline.workspace.survey.sampling import sample


def views_of(sizes, first=0):
    return [
        SimpleNamespace(batch=SimpleNamespace(number=n), part=SimpleNamespace(rows=size, bytes=1))
        for n, size in enumerate(sizes, first)
    ]


def test_a_sample_of_parts_estimates_their_rows_and_never_misses_a_flood():
    sizes, estimates = [*np.random.default_rng(0).integers(1, 100, 999).tolist(), 5000], []
    for trial in range(40):
        chosen = sample(views_of(sizes, 1000 * trial), sizes, 64)
        assert (len(chosen), chosen[999]) == (64, 1)
        estimates.append(sum(sizes[place] * weight for place, weight in chosen.items()))
    assert np.mean(estimates) == pytest.approx(sum(sizes), rel=0.06)


def test_one_more_part_seldom_changes_the_sample():
    views = views_of([10] * 3100)
    samples = {frozenset(sample(views[:n], [10] * n, 64)) for n in range(3000, 3100)}
    assert len(samples) < 8


@pytest.mark.parametrize(
    ("condition", "names"),
    [
        ("x < 5 AND (-1.5 <= x OR t = '>')", ["x < 5", "x >= -1.5"]),
        ("NOT length(t) BETWEEN 1 AND 1e3 -- why", ["length(t) < 1", "length(t) > 1e3"]),
        ("t != 'a' AND t::INT > 2", ["CAST(t AS INTEGER) > 2"]),
        ("t > 'a' AND x > x AND x IN (SELECT 1 WHERE 2 > 1) AND (SELECT 3) > 2", []),
    ],
)
def test_the_numeric_comparisons_of_a_condition_are_found(condition, names):
    rows = "(SELECT 1 AS x, 'a' AS t)"
    with connect() as connection:
        found = thresholds_in(connection, condition, rows)
        assert [threshold.name for threshold in found] == names
        assert all(connection.sql(f"SELECT {sql} FROM {rows}").fetchall() for sql in found.values())


def test_a_row_with_no_text_is_quoted_by_its_cells():
    cells = {"n": [1.5], "day": pa.array([0], pa.date32()), "tags": [["a"]], "none": [None]}
    cells |= {
        "png": pa.array([b"\xff"], pa.large_binary()),
        "kind": pa.array(["x"]).dictionary_encode(),
    }
    assert quotes_of(pa.table(cells), {}, 1)[0].text == "n = 1.5, day = 1970-01-01, kind = x"
    assert quotes_of(pa.table({"source": ["a"], "target": ["b"]}), {}, 1)[0].text == "a ||| b"


def test_wherever_a_quote_is_cut_no_piece_of_an_address_shows():
    address = "someone.private@mail.example.org "
    texts = ["x " * start + address * 30 for start in range(TAKEN_CHARACTERS // 2)]
    for text in shown(texts, ["mask"]):
        assert "some" not in text
        assert len(text) <= SHOWN_CHARACTERS + 1
