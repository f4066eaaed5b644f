"""A mirror shows each row of its files once, and keeps old rows while the new are in doubt."""

import shutil

import pytest
from projects import CORPUS, EXPORT, spam

import gramline
from gramline.workspace.intake import reading
from gramline.workspace.workspace import open_workspace

MIRROR = CORPUS + "mirror = true\n"


def land(project, files):
    """Makes these the only landing files, and runs."""
    shutil.rmtree(project.folder / "landing", ignore_errors=True)
    for name, content in files.items():
        project.write(f"landing/{name}", content)
    return project.run()


def discard_latest(project, name):
    batches = open_workspace(project.path).store.read().batches_of("main")
    project.discard("main", max(b.number for b in batches if b.name == f"landing/{name}"))


def shards(prefix, rows, count, interleaved=False):
    size = len(rows) // count
    return {
        f"{prefix}{n}.txt": rows[n::count] if interleaved else rows[n * size : n * size + size]
        for n in range(count)
    }


def test_a_mirror_keeps_an_old_dump_until_the_next_is_accepted(project, lines):
    project.configure(MIRROR + EXPORT)

    land(project, {"1.txt": lines[:300]})
    for name, content in (("2.parquet", "PAR1 and no more"), ("_SUCCESS", "")):
        with pytest.raises(gramline.InputError):
            land(project, {name: content})
    for name, content in (("3.txt", ""), ("4.txt", spam(300))):
        (alert,) = land(project, {name: content}).alerts
        project.gc()
        assert project.exported() == sorted(lines[:300])
    project.discard("main", alert.batch)
    assert project.texts() == sorted(lines[:300])
    land(project, {"5.txt": lines[300:600]})
    assert project.texts() == project.exported() == sorted(lines[300:600])


def test_the_pieces_of_a_mirrored_table_replace_it_together(project, lines):
    project.configure(MIRROR).write("landing/all.txt", lines[:100])
    project.run()
    shutil.rmtree(project.folder / "landing")
    project.write("landing/1.txt", lines[:50])
    project.write("landing/2.txt", lines[50:110])
    project.run()
    assert project.texts() == sorted(lines[:110])
    project.discard("main", 3)
    assert project.texts() == sorted(lines[:100])


@pytest.mark.parametrize("junk", [[], spam(50)])
def test_a_mirrored_file_that_grows_back_is_not_doubled(project, lines, junk):
    project.configure(MIRROR)
    for content in (lines[:100], junk):
        project.write("landing/a.txt", content)
        project.run()
    project.discard("main", 2)
    project.write("landing/a.txt", lines[:120], "a")
    project.run()
    assert project.texts() == sorted(lines[:120])


@pytest.mark.parametrize("keep_folder", [False, True])
def test_a_lost_mount_never_empties_a_mirror(project, keep_folder):
    settings = CORPUS.replace('"landing"', '"landing", "other"') + "mirror = true" + EXPORT
    landed = project.configure(settings).write("landing/a.txt", ["a"])
    project.write("other/b.txt", ["b"])
    project.run()
    landed.unlink() if keep_folder else shutil.rmtree(landed.parent)
    with pytest.raises(gramline.InputError, match="landing is missing or has no files"):
        project.run()
    project.gc()
    assert project.texts() == project.exported() == ["a", "b"]


@pytest.mark.parametrize(
    ("before", "after", "prefix", "interleaved", "rows"),
    [
        (1, 3, "new", False, 300),
        (2, 3, "old", False, 300),
        (3, 2, "old", False, 300),  # The first shard seems only to have grown.
        (3, 3, "old", True, 300),
        (3, 3, "new", True, 900),
    ],
)
def test_a_junk_shard_holds_back_a_table_that_is_cut_anew(
    project, lines, monkeypatch, before, after, prefix, interleaved, rows
):
    monkeypatch.setattr(reading, "WAVE_FILES", 1)
    land(project.configure(MIRROR), shards("old", lines[:300], before))
    files, spoilt = shards(prefix, lines[:rows], after, interleaved), f"{prefix}1.txt"
    land(project, files | {spoilt: spam(100)})
    discard_latest(project, spoilt)
    assert project.texts() == sorted(lines[:300])
    land(project, files)
    assert project.texts() == sorted(lines[:rows])


def test_a_refused_shard_holds_back_a_table_that_is_cut_anew(project, lines):
    land(project.configure(MIRROR), {"all.txt": lines[:100]})
    with pytest.raises(gramline.InputError, match="parquet"):
        land(project, {"1.txt": lines[:50], "2.parquet": "PAR1 and no more"})
    assert project.texts() == sorted(lines[:100])
    land(project, {"1.txt": lines[:50], "2.txt": lines[50:110]})
    assert project.texts() == sorted(lines[:110])


def test_an_emptied_shard_holds_back_its_table_until_it_is_filled(project, lines):
    land(project.configure(MIRROR + EXPORT), shards("", lines[:300], 2))
    files = shards("", lines[:300], 3, interleaved=True)
    assert land(project, files | {"0.txt": ""}).alerts
    assert project.exported() == sorted(lines[:300])
    land(project, shards("", lines[:330], 2))
    assert project.texts() == project.exported() == sorted(lines[:330])


def test_junk_holds_back_no_file_that_owes_it_no_rows(project, lines):
    land(project.configure(MIRROR), {"a.txt": lines[:50], "b1.txt": lines[50:100], "c.txt": ["c"]})
    junk = {"c.txt": spam(30), "d.txt": spam(60)[30:]}
    land(project, {"a.txt": [*lines[1:50], "a"], "b2.txt": lines[50:110]} | junk)
    for name in junk:
        discard_latest(project, name)
    assert project.texts() == sorted([*lines[1:110], "a", "c"])


@pytest.mark.parametrize("name", ["a.txt", "b.txt"])
def test_old_rows_that_follow_junk_are_not_doubled(project, lines, name):
    for content in (lines[:100], spam(50)):
        land(project.configure(MIRROR), {"a.txt": content})
    project.discard("main", 2)
    more = [*lines[:25], *lines[100:130]]
    project.write(f"landing/{name}", more, "a")
    project.run()
    assert project.texts() == sorted(lines[:130])
    project.restore("main", 2)
    assert project.texts() == sorted([*spam(50), *more])


def test_a_shard_that_is_rewritten_while_its_table_waits_is_not_doubled(project, lines):
    land(project.configure(MIRROR), {"all.txt": lines[:100]})
    land(project, {"1.txt": lines[:50], "2.txt": spam(50)})
    discard_latest(project, "2.txt")
    land(project, {"1.txt": lines[1:50], "2.txt": spam(50)})
    discard_latest(project, "1.txt")
    assert project.texts() == sorted(lines[:100])


def test_an_old_table_does_not_return_beside_a_later_form_of_its_shard(project, lines):
    land(project.configure(MIRROR), {"all.txt": lines[:100]})
    for start in (0, 1):
        land(project, {"1.txt": lines[start:50], "2.txt": lines[50:100]})
    discard_latest(project, "2.txt")
    assert project.texts() == sorted(lines[1:50])


def test_shards_that_wait_for_a_discarded_one_are_shown_until_it_goes(project, lines):
    land(project.configure(MIRROR), {"all.txt": lines[:100]})
    land(project, {"1.txt": lines[:50], "2.txt": spam(50)})
    discard_latest(project, "2.txt")
    outcome = project.run()
    (finding,) = outcome.health.findings
    assert (outcome.exit_status, finding.kind, finding.batches) == (3, "stalled", [3])
    statuses = project.values("SELECT status FROM batches ORDER BY batch")
    assert statuses == ["accepted", "waiting", "discarded"]
    (counts,) = project.status()["corpora"]
    assert (counts["rows_kept"], counts["rows_waiting"]) == (100, 50)
    assert not land(project, {"1.txt": lines[:50]}).health.findings
    assert project.texts() == sorted(lines[:50])


@pytest.mark.parametrize("prefix", ["old", "new"])
def test_a_few_rows_that_drift_into_a_junk_shard_stay(project, lines, prefix):
    land(project.configure(MIRROR), shards("old", lines[:200], 2))
    land(project, {f"{prefix}0.txt": lines[:97], f"{prefix}1.txt": spam(100)})
    discard_latest(project, f"{prefix}1.txt")
    assert project.texts() == sorted(lines[:200])


def test_a_junk_day_does_not_hold_back_the_edit_of_an_earlier_one(project, lines):
    land(project.configure(MIRROR), {"day1.txt": lines[:100]})
    land(project, {"day1.txt": lines[1:100], "day2.txt": spam(50)})
    discard_latest(project, "day2.txt")
    assert project.texts() == sorted(lines[1:100])
