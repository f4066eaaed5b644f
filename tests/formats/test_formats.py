"""Stores and models that a released Gramline wrote keep opening, whole."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from projects import Folder

import gramline
from gramline.storage.store.store import Store


def extracted(name, folder):
    with tarfile.open(Path(__file__).with_name(f"{name}.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return Folder(folder / "project")


def keep_one_model(project):
    settings = project.path.read_text().splitlines()
    project.configure([line for line in settings if "kind =" not in line or line[:3] == "lm "])


@pytest.fixture(scope="module", params=["format-1", "format-2"])
def released(request, tmp_path_factory):
    project = extracted(request.param, tmp_path_factory.mktemp(request.param))
    return project, json.loads((project.folder / "expected.json").read_text())


def test_every_model_gives_what_it_gave(released):
    project, expected = released
    assert len(expected["models"]) >= 16
    for name, (corpus, results) in expected["models"].items():
        model = gramline.load(project.store / "current" / name)
        rows = pq.read_table(project.folder / f"landing/{corpus}.parquet")[:5]
        found = model.apply(rows)[model.main_output].to_pylist()
        if isinstance(np.ravel(results[0])[0], float):
            np.testing.assert_allclose(found, results, rtol=1e-3, atol=1e-5, err_msg=name)
        else:
            assert found == results, name


def test_the_store_has_its_rows_and_takes_more(released, tracking):
    project, expected = released
    (project.store / "checkpoint.json").unlink()
    for name, count in expected["rows"].items():
        assert project.values(f"SELECT count(*) FROM {name}") == [count], name
    for file in (project.folder / "landing").iterdir():
        file.chmod(0o600)
    assert "ingest" not in {due.step for due in project.plan()}

    keep_one_model(project)
    rows = pq.read_table(project.folder / "landing/text.parquet").to_pylist()
    project.write("landing/text-2.jsonl", [rows[0], {"text": "a new row", "label": "en"}])
    (decision,) = project.run().decisions
    assert decision.gated, decision.reason
    assert project.values("SELECT count(*) FROM corpora.text") == [
        expected["rows"]["corpora.text"] + 1
    ]


def test_a_flipped_bit_in_a_part_is_refused_or_changes_nothing(released):
    project, query = released[0], "FROM corpora.curve"
    (batch,) = Store(str(project.store)).read().batches_of("curve")
    path, whole = project.store / batch.parts[0].file, project.sql(query)
    content, refused = path.read_bytes(), 0
    for place in range(4, len(content), len(content) // 40):
        path.write_bytes(content[:place] + bytes([content[place] ^ 4]) + content[place + 1 :])
        try:
            assert project.sql(query) == whole
        except gramline.GramlineError as error:
            assert "verify --repair" in str(error)
            refused += 1
    path.write_bytes(content)
    assert refused > 30


def test_its_rows_and_its_champion_are_rebuilt(tmp_path, tracking):
    project = extracted("format-1", tmp_path)
    keep_one_model(project)
    ledger, texts = Store(str(project.store)).read(), project.texts("text")
    (project.store / ledger.batches_of("text")[0].parts[0].file).unlink()
    next((project.store / ledger.current("lm").folder).glob("*.npy")).unlink()
    found = project.verify(repair=True)
    assert (len(found.damaged), found.lost) == (2, [])
    assert project.texts("text") == texts
    assert project.promoted() > ledger.current("lm").number
    assert project.plan() == []
