"""An export's folder changes in one step."""

import sys
import threading
from itertools import pairwise

import pytest

from gramline.storage.writers.delivery import deliver


def drafts(tmp_path, names, content):
    for name in names:
        (tmp_path / name).write_text(content)
    return {f"{tmp_path}/out/{name}": tmp_path / name for name in names}


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir() if path.is_file()}


@pytest.mark.parametrize("subfolder", [False, True])
def test_only_the_named_files_change(tmp_path, subfolder):
    deliver(drafts(tmp_path, "abc", "old"), [])
    out = tmp_path / "out"
    out.chmod(0o750)
    (out / "mine").write_text("precious")
    if subfolder:
        (out / "more").mkdir()
    deliver(drafts(tmp_path, "bd", "new"), [f"{out}/c"])
    assert contents(out) == {"a": "old", "b": "new", "d": "new", "mine": "precious"}
    assert (out.stat().st_mode & 0o777, (out / "more").is_dir()) == (0o750, subfolder)
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_a_failure_changes_nothing(tmp_path):
    deliver(drafts(tmp_path, "ab", "old"), [])
    files = drafts(tmp_path, "ab", "new")
    (tmp_path / "b").unlink()
    with pytest.raises(FileNotFoundError):
        deliver(files, [])
    assert contents(tmp_path / "out") == {"a": "old", "b": "old"}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux swaps folders")
def test_a_reader_never_lists_a_mix(tmp_path):
    out, listed, finished = tmp_path / "out", set(), threading.Event()
    generations = [[f"{turn}-{n}" for n in range(20)] for turn in range(6)]
    deliver(drafts(tmp_path, generations[0], ""), [])

    def watch():
        while not finished.is_set():
            listed.add(len({path.name.partition("-")[0] for path in out.iterdir()}))

    reader = threading.Thread(target=watch)
    reader.start()
    try:
        for old, new in pairwise(generations):
            deliver(drafts(tmp_path, new, ""), [f"{out}/{name}" for name in old])
    finally:
        finished.set()
        reader.join()
    assert max(listed) == 1


@pytest.mark.parametrize("foreign_folder", [False, True])
def test_partitions_change_with_their_root(tmp_path, foreign_folder):
    out = tmp_path / "out"

    def delivered(names, obsolete, content):
        paths = [tmp_path / str(number) for number in range(len(names))]
        for path in paths:
            path.write_text(content)
        files = {f"{out}/{name}": path for name, path in zip(names, paths, strict=True)}
        deliver(files, [f"{out}/{name}" for name in obsolete], root=str(out))
        return {str(p.relative_to(out)): p.is_file() and p.read_text() for p in out.rglob("*")}

    delivered(["l=en/y=1/a", "l=en/y=2/a", "l=fr/y=1/a"], [], "old")
    (out / "l=en").chmod(0o750)
    if foreign_folder:
        (out / "mine").mkdir()
    before = out.stat().st_ino
    assert delivered(["l=en/y=1/a", "l=de/a"], ["l=fr/y=1/a"], "new") == {
        **dict.fromkeys(
            ["l=en", "l=en/y=1", "l=en/y=2", "l=de", *["mine"] * foreign_folder], False
        ),
        "l=en/y=1/a": "new",
        "l=en/y=2/a": "old",
        "l=de/a": "new",
    }
    assert (out / "l=en").stat().st_mode & 0o777 == 0o750
    assert (out.stat().st_ino != before) == (sys.platform == "linux" and not foreign_folder)
    assert "l=de" not in delivered([], ["l=de/a"], "")
