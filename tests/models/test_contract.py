"""What holds for every kind. `examples/KIND.py` gives each one's rows and training arguments."""

import pickle
import runpy
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
import pytest
from browsers import FAULTS

import gramline
from gramline.core.pictures import AnyPicture
from gramline.models import operations, saved
from gramline.models.registry import BUILT_IN
from gramline.reports.tables.schemas import TABLES


class Trained:
    def __init__(self, kind):
        example = runpy.run_path(str(Path(__file__).parent / "examples" / f"{kind}.py"))["example"]
        self.kind = kind
        self.table, self.arguments = example()
        self.model = self.train(self.table, threads=2)
        self.rows = self.table[:60]
        self.results = self.model.apply(self.rows, threads=2)

    def train(self, table, **changes):
        return gramline.train(self.kind, table, **self.arguments, **changes)


@pytest.fixture(scope="module", params=BUILT_IN)
def trained(request):
    return Trained(request.param)


def in_pieces(table, rows):
    return pa.Table.from_batches(table.to_batches(max_chunksize=rows))


def test_apply_keeps_the_rows_and_adds_columns(trained):
    kept = trained.results.columns[: trained.rows.num_columns]
    assert kept == trained.rows.columns
    assert trained.model.main_output in trained.results.column_names[len(kept) :]


def test_a_reloaded_model_gives_the_same_results(trained, tmp_path):
    trained.model.save(tmp_path / "model")
    loaded = gramline.load(tmp_path / "model")
    assert loaded.apply(trained.rows) == trained.results
    assert loaded.evaluate(trained.rows) == trained.model.evaluate(trained.rows)


def test_a_model_pickles_after_it_has_been_used(trained):
    assert pickle.loads(pickle.dumps(trained.model)).apply(trained.rows) == trained.results


def test_batch_size_and_thread_count_change_no_result(trained):
    pieces = in_pieces(trained.rows, 7)
    assert trained.model.apply(pieces, threads=1) == trained.results
    whole, cut = trained.model.evaluate(trained.rows), trained.model.evaluate(pieces)
    for column in ("value", "low", "high"):
        np.testing.assert_allclose(cut[column], whole[column], rtol=1e-9, atol=1e-12)


def test_the_same_seed_gives_the_same_model_whatever_the_batches_and_threads(trained):
    again = trained.train(in_pieces(trained.table, 37), threads=1)
    assert saved.fingerprint(again.inner) == saved.fingerprint(trained.model.inner)


def test_empty_and_null_rows_pass_through(trained):
    schema = trained.rows.schema
    empty = {field.name: "" for field in schema if field.type == pa.string()}
    padded = pa.concat_tables([pa.Table.from_pylist([{}, empty], schema), trained.rows])
    assert trained.model.apply(padded.combine_chunks())[2:] == trained.results
    with_blanks, without = trained.model.evaluate(padded), trained.model.evaluate(trained.rows)
    np.testing.assert_allclose(with_blanks["value"], without["value"], rtol=1e-9, atol=1e-12)
    assert with_blanks["n"] == without["n"]


def test_no_rows_give_no_rows_with_the_same_columns(trained):
    nothing = pa.RecordBatch.from_pylist([], trained.rows.schema)
    assert trained.model.apply(nothing).schema == trained.results.schema


def test_training_on_nothing_usable_is_refused(trained):
    if trained.arguments.get("uses"):
        pytest.skip("this kind can be made from the models that it uses alone")
    with pytest.raises(gramline.InputError, match="no usable rows"):
        trained.train(pa.Table.from_pylist([{}, {}], trained.table.schema))


def test_the_first_metric_is_measured_and_lies_in_its_interval(trained):
    first = trained.model.evaluate(trained.rows).to_pylist()[0]
    assert first["metric"] == trained.model.metrics[0].name
    assert first["low"] <= first["value"] <= first["high"]


def test_pictures_are_plain_data(trained):
    model = trained.model.inner
    sample = operations.bind_for(model, trained.rows.to_batches()[0], {}, gold=True)
    pictures = model.pictures(sample)
    assert pictures
    assert msgspec.json.decode(msgspec.json.encode(pictures), type=list[AnyPicture]) == pictures


def test_a_phone_cuts_off_no_picture(trained, show):
    model, version = trained.model.inner, {"model": "m", "version": 1}
    sample = operations.bind_for(model, trained.table[:300].to_batches()[0], {}, gold=True)
    drawn = [version | {"picture": msgspec.json.encode(p)} for p in model.pictures(sample)]
    rows = {"pictures": drawn, "versions": [version | {"status": "promoted", "created": 0}]}
    tables = {name: pa.Table.from_pylist(rows[name], TABLES[name].schema) for name in rows}
    page = show(tables, viewport={"width": 390, "height": 800})
    page.evaluate("location.hash = 'model-m'")
    assert page.locator(":target figure").count() == len(drawn)
    assert page.evaluate(FAULTS) == []


def test_every_parameter_and_option_is_described(trained):
    for settings in (trained.model.params_type, trained.model.options_type):
        assert all(setting.description for setting in settings.describe().values())
