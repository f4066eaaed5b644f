"""`gc` leaves nothing to do, and works on a full disk."""

import shutil
import subprocess
from unittest.mock import Mock

import pyarrow.parquet as pq
import pytest
from projects import CORPUS, MODEL, Folder

from gramline.storage.store.store import Store


def sketched_rows(project):
    return sum(pq.read_metadata(path).num_rows for path in project.store.glob("data/sketches/*"))


def test_gc_keeps_the_sketches_of_stored_rows_and_no_others(project, lines):
    """An unfinished last line is a part of its own, which goes when the file grows."""
    project.configure(CORPUS + MODEL).write("landing/a.txt", "\n".join(lines[:200]))
    project.run()
    project.write("landing/a.txt", [" and its end", *lines[200:250]], "a")
    project.run()
    assert sketched_rows(project) == 251
    project.gc()
    assert project.plan() == []
    assert sketched_rows(project) == 250

    files = project.files()
    assert project.gc() == ([], 0, 0)
    assert project.files() == files


@pytest.fixture
def small_disk(tmp_path):
    folder = tmp_path / "disk"
    folder.mkdir()
    command = ["mount", "-t", "tmpfs", "-o", "size=24m", "tmpfs", folder]
    if not shutil.which("mount") or subprocess.run(command, capture_output=True).returncode:
        pytest.skip("needs the right to mount a small file system")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def fill(disk):
    with pytest.raises(OSError, match="No space"), (disk / "filler").open("ab", 0) as file:
        while True:
            file.write(bytes(1 << 16))
    assert shutil.disk_usage(disk).free == 0


def test_gc_frees_space_on_a_full_disk(small_disk, tracking, lines):
    project = Folder(small_disk).configure(CORPUS + MODEL + "keep = 1")
    for day in range(3):
        project.write(f"landing/{day}.txt", lines[day * 300 : day * 300 + 300])
        project.run()
    project._open().store.sweep()  # So that only files which records still name can be freed.
    fill(small_disk)
    assert project.gc().versions == ["lm@1"]
    assert shutil.disk_usage(small_disk).free > 0
    assert project.load("lm@2") and project.promoted() == 3

    (small_disk / "filler").unlink()
    project.run()
    project.gc()
    fill(small_disk)
    assert project.gc() == ([], 0, 0)
    assert project.texts() == sorted(lines[:900])


def test_the_reminder_to_erase_stays_until_the_files_have_gone(project, monkeypatch):
    project.configure(CORPUS).write("landing/a.txt", ["public", "private"])
    project.run()
    project.forget("main", where="text = 'private'")

    def kinds():
        return [finding["kind"] for finding in project.status()["health"]["findings"]]

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Store, "sweep", Mock(side_effect=KeyboardInterrupt))
        project.gc()
    assert kinds() == ["unerased"]
    assert project.gc().files
    assert kinds() == []
    assert not project.gc().files
