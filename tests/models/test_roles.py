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
