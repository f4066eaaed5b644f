import math

import pyarrow as pa
import pytest

from gramline import InputError
from gramline.models.roles import Role, bind

FEATURES = [Role("features", "features"), Role("target", "number", optional=True)]


def test_unnamed_features_are_the_numeric_columns_less_ids_and_answers():
    batch = pa.record_batch({"ID": [7], "a": [1], "name": ["x"], "b": [2.5], "Target": [9]})
    assert bind(batch, FEATURES, {}).to_pylist() == [{"features": [1, 2.5], "target": 9}]


def test_a_stray_cell_does_not_silently_drop_a_feature():
    batch = pa.record_batch({"a": [1, 2, 3], "b": ["1.5", "2,5", "n/k"]})
    with pytest.raises(InputError, match='"b" holds numbers, but also "n/k"'):
        bind(batch, FEATURES, {})


def test_lists_of_features_must_be_equally_long():
    with pytest.raises(InputError, match="equally long"):
        bind(pa.record_batch({"features": [[1, 2], None, [3]]}), FEATURES, {})


def test_a_nested_field_can_fill_a_role():
    batch = pa.record_batch({"page": [{"Body": "words"}]})
    assert bind(batch, [Role("text")], {"text": ["page.body"]}).to_pylist() == [{"text": "words"}]


def test_many_columns_keep_their_order_and_only_a_row_of_nulls_is_null():
    cells = {f"x{j}": [j, None, None if j else 0.5] for j in range(19)}
    whole, blank, partial = bind(
        pa.record_batch(cells).cast(pa.schema(dict.fromkeys(cells, pa.float64()))), FEATURES, {}
    )[0].to_pylist()
    assert (whole, blank, partial[0]) == (list(range(19)), None, 0.5)
    assert all(map(math.isnan, partial[1:]))


def test_text_among_the_features_tells_rows_apart_in_any_batch_but_never_reaches_a_kind():
    batch = pa.record_batch({"a": [1] * 5, "b": ["1.5", "x", "y", "x", None]})
    given = {"features": ["a", "b"]}
    number, x, y, again, missing = (row[1] for row in bind(batch, FEATURES, given)[0].to_pylist())
    assert number == 1.5
    assert x == again != y
    assert math.isnan(missing)
    assert bind(batch[:1], FEATURES, given)[0].to_pylist() == [[1, 1.5]]
    with pytest.raises(InputError, match='"b" must hold number'):
        bind(batch, FEATURES, given, strict=True)


def test_pages_without_text_are_pointed_to_the_html_cleaner():
    pages = pa.record_batch({"url": ["a"], "html": ["<p>words"]})
    with pytest.raises(InputError, match=r'(?s)no column "text".*--with html'):
        bind(pages, [Role("text")], {})
    with pytest.raises(InputError, match=r'(?s)no column "body".*--column text=NAME'):
        bind(pages, [Role("text")], {"text": ["body"]})
