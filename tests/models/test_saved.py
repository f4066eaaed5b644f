import json
import resource
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import gramline
from gramline.core import mapping
from gramline.models import saved


@pytest.fixture
def folder(tmp_path):
    gramline.train("ngram", ["a b c", "b c d"], order=2).save(tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.usefixtures("capped")
def test_a_damaged_model_is_refused_or_unharmed(folder, damaged):
    expected, refused, tried = gramline.load(folder).apply(["a b d e"]), 0, 0
    for path in sorted(folder.iterdir()):
        whole = path.read_bytes()
        for content in damaged(whole, 200 if path.suffix == ".json" else 30):
            path.write_bytes(content)
            tried += 1
            try:
                assert gramline.load(folder).apply(["a b d e"]) == expected
            except gramline.InputError:
                refused += 1
        path.write_bytes(whole)
    assert refused > tried / 2


def test_a_later_format_asks_for_an_upgrade(folder):
    header = folder / "model.json"
    header.write_text(json.dumps(json.loads(header.read_text()) | {"format": 2}))
    with pytest.raises(gramline.InputError, match="Upgrade Gramline"):
        gramline.load(folder)


def test_saving_replaces_a_model_and_nothing_else(folder):
    other = gramline.train("ngram", ["x y"], order=1)
    other.save(folder)
    assert gramline.load(folder).params.order == 1
    (folder / "notes.txt").write_text("mine")
    with pytest.raises(gramline.InputError, match=r"notes\.txt"):
        other.save(folder)
    assert (folder / "notes.txt").read_text() == "mine"


def lines_by_group(groups, slope):
    x = np.tile(np.arange(8.0), groups)
    table = pa.table({"x": x, "target": slope * x + x % 2, "group": np.arange(len(x)) // 8})
    return gramline.train("regression", table, by="group"), table


def test_a_load_gets_one_whole_model_while_other_threads_save(tmp_path):
    models, path = [lines_by_group(3, slope)[0] for slope in (1, 2)], tmp_path / "model"
    models[0].save(path)
    loaded = set()
    with ThreadPoolExecutor() as pool:
        savers = [pool.submit(lambda m: [m.save(path) for _ in range(60)], m) for m in models]
        while not loaded or not all(saver.done() for saver in savers):
            loaded.add(saved.fingerprint(gramline.load(path).inner))
    assert [saver.exception() for saver in savers] == [None, None]
    assert loaded <= {saved.fingerprint(model.inner) for model in models}
    assert list(tmp_path.iterdir()) == [path]


def test_a_model_may_have_more_arrays_than_a_process_may_open_files(tmp_path, monkeypatch):
    monkeypatch.setattr(mapping, "LEAST_MAPPED_BYTES", 0)
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    most = max(int(path.name) for path in Path("/dev/fd").iterdir()) + 30
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, before[1]))
    try:
        model, table = lines_by_group(most, slope=1)
        model.save(tmp_path / "model")
        assert gramline.load(tmp_path / "model").apply(table) == model.apply(table)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, before)
