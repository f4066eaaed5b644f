"""A delivery counts once, a row has its own day, and a renamed column strands nothing."""

import gzip
import os
import shutil
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from projects import CORPUS, EXPORT, MODEL, days_ago

import gramline


def dump(project, name, texts, **more):
    (project.folder / "landing").mkdir(exist_ok=True)
    pq.write_table(pa.table({"text": texts, **more}), project.folder / "landing" / name)


def test_a_table_that_is_dumped_again_adds_only_its_new_rows(project, lines, capsys):
    dump(project.configure(CORPUS), "table.parquet", [*lines[:100], "twice", "twice"])
    project.run()
    texts = ["twice"] * 3 + lines[1:110]
    dump(project, "table.parquet", texts, added=range(len(texts)))
    project.run()
    assert project.texts() == sorted([*lines[:110], *["twice"] * 3])
    assert (
        "11 new rows and 101 that it had brought before. It has lost 1 row"
        in capsys.readouterr().err
    )


def test_a_table_that_is_cut_into_other_files_adds_only_its_new_rows(project, lines):
    project.configure(CORPUS)
    for number in range(4):
        dump(project, f"part-a{number}.parquet", lines[number * 100 : number * 100 + 100])
    project.run()
    shutil.rmtree(project.folder / "landing")
    for number in range(3):
        dump(project, f"part-b{number}.parquet", lines[number:420:3])
    project.run()
    assert project.texts() == sorted(lines[:420])


@pytest.mark.parametrize("keep_original", [False, True])
def test_a_compressed_copy_adds_nothing(project, keep_original):
    old = ["started", "ok", "ok", "ok"]
    log = project.configure(CORPUS).write("landing/app.log", old[:3])
    project.run()
    log.with_name("app.log.1.gz").write_bytes(gzip.compress("\n".join([*old, ""]).encode()))
    if not keep_original:
        project.write("landing/app.log", ["ok", "stopped"])
    project.run()
    assert project.texts() == sorted(old + ["ok", "stopped"] * (not keep_original))


def test_days_of_the_same_few_phrases_are_not_taken_for_one_delivery(project):
    project.configure(CORPUS)
    for day, texts in enumerate((["yes", "no"] * 50, ["no", "no", "yes"] * 50)):
        path = project.write(f"landing/{day}.txt", texts)
        project.run()
        path.unlink()
    assert len(project.texts()) == 250


def test_a_file_that_is_cut_short_and_written_again_doubles_nothing(project, lines):
    project.configure(CORPUS)
    for count in (30, 10, 40):
        project.write("landing/a.txt", lines[:count])
        project.run()
    assert project.texts() == sorted(lines[:40])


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


@pytest.mark.parametrize("bad_rows", ["refuse", "quarantine"])
def test_a_field_that_is_renamed_halfway_gives_bad_rows(project, lines, bad_rows):
    rows = [{"id": n, "text" if n < 25 else "content": text} for n, text in enumerate(lines[:250])]
    settings = CORPUS + f'dedup = "exact"\nbad_rows = "{bad_rows}"\n'
    project.configure(settings).write("landing/a.jsonl", rows)
    cause = 'no value in the column "text". If the column "content"'
    if bad_rows == "refuse":
        with pytest.raises(gramline.InputError, match=cause):
            project.run()
    else:
        project.run()
        totals = project.status()["corpora"][0]
        assert (totals["rows_rejected"], totals["rows_duplicate"]) == (225, 0)
        assert project.values("SELECT DISTINCT reason FROM rejects")[0].startswith(cause)
    project.configure(settings + 'columns = { text = ["text", "content"] }').run()
    assert project.texts() == sorted(lines[:250])


@pytest.mark.parametrize("names", ['"content"', '["content", "body"]'])
def test_old_batches_keep_their_columns(project, lines, names):
    def settings(names):
        export = EXPORT.replace('"out"', '"out.txt"') + 'where = "length(text) > 0"'
        return CORPUS + f'dedup = "exact"\ncolumns = {{ text = {names} }}' + MODEL + export

    project.configure(settings('"body"')).write(
        "landing/1.jsonl", [{"body": t} for t in lines[:300]]
    )
    project.run()
    project.write("landing/2.jsonl", [{"content": text} for text in lines[290:600]])
    (decision,) = project.configure(settings(names)).run().decisions
    assert (decision.action, decision.gated) == ("promote", True)
    exported = (project.folder / "out.txt").read_text("utf-8").splitlines()
    assert project.texts() == sorted(exported) == sorted(lines[:600])


def test_a_rows_day_is_its_date_or_its_paths_or_its_arrival(project):
    corpus = (
        '[corpora.main]\npaths = "landing"\nentropy = false\nsplit = [1, 0, 0]\ndedup = "exact"\n'
    )
    project.configure(corpus + MODEL + "window = { days = 7 }")
    os.utime(project.write("landing/copied.txt", ["arrived"]), (time.time() - 45 * 86400,) * 2)
    project.write("landing/dt=2025-03-01/part.txt", ["backfill"])
    dated = {"stale": days_ago(7), "repeated": days_ago(9), "recent": days_ago(6), "undated": None}
    rows = [{"text": text, "date": date} for text, date in dated.items()]
    project.write(
        f"landing/{days_ago(2)}.jsonl", [*rows, {"text": "repeated", "date": days_ago(1)}]
    )
    project.run()
    words = ["arrived", "backfill", *dated]
    assert [word for word in words if project.knows(word)] == [
        "arrived",
        "repeated",
        "recent",
        "undated",
    ]
    days = project.sql("SELECT text, _day::VARCHAR AS day FROM corpora.main").to_pydict()
    others = {"arrived": days_ago(0), "backfill": "2025-03-01", "undated": days_ago(2)}
    assert dict(zip(*days.values(), strict=True)) == dated | others
    project.configure(corpus + 'date = "_modified"' + MODEL).run()
    assert project.values("SELECT _day::VARCHAR FROM corpora.main WHERE text = 'arrived'") == [
        days_ago(45)
    ]


def test_a_date_that_a_window_needs_is_never_guessed(project):
    project.write("landing/a.csv", "text,date\nfirst,01/02/2026\n")
    window = MODEL + "window = { days = 9999 }"
    with pytest.raises(gramline.InputError, match="day or its month first"):
        project.configure(CORPUS + window).run()
    project.configure(CORPUS + 'date_order = "dmy"').run()
    assert project.values("SELECT _day::VARCHAR FROM corpora.main") == ["2026-02-01"]
