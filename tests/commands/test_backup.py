"""A backup opens whole, whatever went on while it was made, and overwrites only itself."""

import shutil

import pytest
from projects import CORPUS, MODEL, Folder

import gramline
from gramline.commands import backup

SETTINGS = CORPUS + MODEL + "keep = 1"


@pytest.fixture
def project(project, lines):
    project.configure(SETTINGS).write("landing/0.txt", lines[:200])
    project.run()
    return project


def test_a_backup_that_a_run_and_gc_overtake_opens_whole(project, lines, tmp_path, monkeypatch):
    copy, rounds = backup._copy, []

    def overtaken(source, target, keys):
        """Half of the files are copied before a row is forgotten, and half after they have gone."""
        rounds.append(keys)
        faults = copy(source, target, keys[::2])
        if len(rounds) == 1:
            project.write("landing/1.txt", lines[200:400])
            project.forget("main", where="_row = 0")
            project.run()
            project.gc()
        return faults | copy(source, target, keys[1::2])

    monkeypatch.setattr(backup, "_copy", overtaken)
    restored = Folder(tmp_path / "restored").configure(SETTINGS)
    project.backup(restored.store)
    assert len(rounds) == 2
    shutil.copytree(project.folder / "landing", restored.folder / "landing")
    assert restored.verify().damaged == []
    assert restored.texts() == sorted(lines[1:400])
    assert gramline.load(restored.store / "current/lm").apply(lines[:9]) == project.load(
        "lm"
    ).apply(lines[:9])
    names = [{path.name for path in each.store.glob("data/*/*")} for each in (project, restored)]
    assert names[0] == names[1]
    assert "ingest" not in {due.step for due in restored.plan()}

    restored.write("landing/2.txt", lines[400:420])
    restored.run()
    with pytest.raises(gramline.InputError, match="used as a store"):
        project.backup(restored.store)


def test_a_backup_overwrites_nothing_that_it_should_not(project, lines, tmp_path):
    good = tmp_path / "backup"
    project.backup(good)
    for place in ("landing", "store/inside", "gramline.toml"):
        with pytest.raises(gramline.InputError, match="Name a"):
            project.backup(project.folder / place)

    part = next(good.glob("data/rows/*"))
    part.write_bytes(b"rot")
    assert project.backup(good).copied == 1

    (project.store / part.relative_to(good)).write_bytes(b"rot")
    with pytest.raises(gramline.GramlineError, match="verify --repair"):
        project.backup(tmp_path / "second")

    shutil.rmtree(project.store)
    project.run()
    with pytest.raises(gramline.InputError, match="another or a later store"):
        project.backup(good)
