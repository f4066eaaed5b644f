"""Stores and models that a released Gramline wrote keep opening, whole."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from projects import Folder

import gramline


@pytest.fixture(scope="module", params=["format-1"])
def released(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    with tarfile.open(Path(__file__).with_name(f"{request.param}.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return Folder(folder / "project"), json.loads((folder / "project/expected.json").read_text())


def test_every_model_gives_what_it_gave(released):
    project, expected = released
    assert len(expected["models"]) == 16
    for name, (corpus, results) in expected["models"].items():
        model = gramline.load(project.store / "current" / name)
        rows = pq.read_table(project.folder / f"landing/{corpus}.parquet")[:5]
        found = model.apply(rows)[model.main_output].to_pylist()
        if isinstance(np.ravel(results[0])[0], float):
            np.testing.assert_allclose(found, results, rtol=1e-3, atol=1e-5, err_msg=name)
        else:
            assert found == results, name


def test_the_store_has_its_rows_and_takes_more(released, prefect):
    project, expected = released
    (project.store / "checkpoint.json").unlink()
    for name, count in expected["rows"].items():
        assert project.values(f"SELECT count(*) FROM {name}") == [count], name
    for file in (project.folder / "landing").iterdir():
        file.chmod(0o600)
    assert "ingest" not in {due.step for due in project.plan()}

    settings = project.path.read_text().splitlines()
    project.configure([line for line in settings if "kind =" not in line or line[:3] == "lm "])
    rows = pq.read_table(project.folder / "landing/text.parquet").to_pylist()
    project.write("landing/text-2.jsonl", [rows[0], {"text": "a new row", "label": "en"}])
    (decision,) = project.run().decisions
    assert decision.gated, decision.reason
    assert project.values("SELECT count(*) FROM corpora.text") == [
        expected["rows"]["corpora.text"] + 1
    ]
