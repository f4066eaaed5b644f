"""A model's rows in the store."""

from projects import CORPUS

from gramline.models.roles import Role
from gramline.storage.store import parts
from gramline.workspace.datasets import StoredRows
from gramline.workspace.workspace import open_workspace


def test_rows_are_found_however_far_into_a_part_they_lie(project, lines, monkeypatch):
    monkeypatch.setattr(parts, "HEAD_ROWS", 3)
    texts = list(dict.fromkeys(lines))[:40]
    project.configure(f"{CORPUS}dedup = 'exact'\n")
    project.write("landing/a.jsonl", [{"text": text} for text in texts + texts[:5]])
    project.run()
    workspace = open_workspace(project.path)
    views = workspace.corpora["main"].views(workspace.store.read())
    found = []
    for tenth in range(10):  # Most of these ranges have none of the first three rows.
        rows = StoredRows(
            workspace.store, views, (tenth / 10, (tenth + 1) / 10), (Role("text"),), {}
        )
        found += [text for column in rows.column("text") for text in column.to_pylist()]
    assert sorted(found) == sorted(texts)
