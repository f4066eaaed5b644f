"""A delivery counts once, a row has its own day, and a renamed column strands nothing."""

import gzip
import os
import shutil
import time
from datetime import datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from projects import CORPUS, EXPORT, MODEL, REGRESSION, days_ago, spam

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


@pytest.mark.parametrize("keep_old", [False, True])
@pytest.mark.parametrize(("before", "after"), [(30, 1), (1, 30)])
def test_compacting_or_sharding_adds_and_loses_nothing(
    project, lines, capsys, before, after, keep_old
):
    project.configure(CORPUS)
    for name, files in (("old", before), ("new", after)):
        if not keep_old:
            shutil.rmtree(project.folder / "landing", ignore_errors=True)
        for number in range(files):
            dump(project, f"{name}-{number}.parquet", lines[number:450:files])
        project.run()
    assert project.texts() == sorted(lines[:450])
    assert "has lost" not in capsys.readouterr().err


@pytest.mark.parametrize("name", ["0.txt", "all.txt"])
def test_files_that_are_joined_end_to_end_add_nothing(project, lines, name):
    project.configure(CORPUS)
    for number in range(10):
        project.write(f"landing/{number}.txt", lines[number * 5 : number * 5 + 5])
    project.run()
    shutil.rmtree(project.folder / "landing")
    project.write(f"landing/{name}", [*lines[:52], lines[0]])
    project.run()
    assert project.texts() == sorted([*lines[:52], lines[0]])


def test_shards_may_land_over_several_runs(project, lines):
    dump(project.configure(CORPUS), "all.parquet", lines[:600])
    project.run()
    shutil.rmtree(project.folder / "landing")
    for numbers in ([7], range(7), range(8, 20)):
        for number in numbers:
            dump(project, f"{number}.parquet", lines[number:600:20])
        project.run()
    assert project.texts() == sorted(lines[:600])


def test_other_column_types_make_no_new_rows(project, lines):
    times = [datetime(2026, 1, 1) + timedelta(seconds=n * 2.5) for n in range(50)]
    large, labels = [1767236400000 + n for n in range(50)], [None, *[1] * 49]
    types = {
        "unit": (pa.array(times, pa.timestamp("ns")), pa.array(times, pa.timestamp("us", "UTC"))),
        "written": (list(map(str, times)), times),
        "large": (large, list(map(float, large))),
        "label": (labels, [float("nan"), *[1.0] * 49]),
        "price": (
            [Decimal(n * 50) / Decimal("100.00") for n in range(50)],
            [n / 2 for n in range(50)],
        ),
        "padded": ([f"{n / 2:.2f}" for n in range(50)], [n / 2 for n in range(50)]),
    }
    dump(project.configure(CORPUS), "1.parquet", lines[:50], **{k: v[0] for k, v in types.items()})
    project.run()
    shutil.rmtree(project.folder / "landing")
    types["large"][1][9] += 1
    dump(project, "2.parquet", lines[:50], **{k: v[1] for k, v in types.items()})
    project.run()
    assert project.texts() == sorted([*lines[:50], lines[9]])


THIRDS = [n / 3 for n in range(30)]
HUGE = [2**60 + 1000 * n + 1 for n in range(30)]
MOMENTS = [1_767_236_400_123_456_789 + n for n in range(30)]
RETYPED = {
    "widened": (pa.array(THIRDS, pa.float32()), pa.array(THIRDS, pa.float32()).cast(pa.float64())),
    "exact": (pa.array(THIRDS, pa.float32()), THIRDS),
    "half": (pa.array(THIRDS).cast(pa.float16()), [f"{x:.9f}" for x in THIRDS]),
    "huge": (HUGE, list(map(float, HUGE))),
    "huge_text": (list(map(str, HUGE)), list(map(float, HUGE))),
    "moment": (
        pa.array(MOMENTS, pa.timestamp("ns")),
        pa.array([moment // 1000 for moment in MOMENTS], pa.timestamp("us")),
    ),
    "vector": (
        pa.array([[x, 1] for x in THIRDS], pa.list_(pa.float32())),
        [[x, 1] for x in THIRDS],
    ),
    "meta": (
        [{"n": n, "links": [{"to": n}]} for n in range(30)],
        [{"added": "x", "links": [{"to": float(n)}], "n": float(n)} for n in range(30)],
    ),
    "counts": tuple(
        pa.array([{"a": n} for n in range(30)], pa.map_(pa.string(), number))
        for number in (pa.int8(), pa.float64())
    ),
    "target": (pa.array(THIRDS, pa.float32()), THIRDS),
    "label": ([[n] for n in range(30)], [[float(n)] for n in range(30)]),
}


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_values_are_compared_in_the_narrower_of_their_types(project, lines, order):
    project.configure(CORPUS)
    for side in order:
        shutil.rmtree(project.folder / "landing", ignore_errors=True)
        dump(project, f"{side}.parquet", lines[:30], **{k: v[side] for k, v in RETYPED.items()})
        project.run()
    assert project.values("SELECT rows_read FROM batches ORDER BY batch") == [30, 0]


def test_the_hashes_that_format_2_stored_for_repeated_rows_still_match(tmp_path):
    from gramline.storage.store.objects import FolderObjects
    from gramline.storage.store.parts import write_part
    from gramline.workspace.intake.sameness import PartFile, hashes_of

    row = {"_key": pa.array([7], pa.uint64()), "Label": [[1]], "meta": [{"n": 1.0}]}
    row |= {"x": pa.array([0.1], pa.float32()), "at": [datetime(2026, 1, 2)], "n": ["2.50"]}
    objects = FolderObjects(str(tmp_path))
    part = write_part(objects, pa.table(row))
    file = PartFile(part.file, part.shape, (("target",), ("label",)))
    assert hashes_of(objects, file, ("at", "label", "meta", "n", "x")).tolist() == [
        3776339948128761982
    ]


def test_a_table_of_features_may_come_again_with_more_digits(project):
    path = project.configure(CORPUS).write("landing/a.parquet", "")
    for dtype in (pa.float32(), pa.float64()):
        pq.write_table(pa.table({"x": pa.array(THIRDS, dtype), "target": range(30)}), path)
        project.run()
    assert project.values("SELECT count(*) FROM corpora.main") == [30]


def test_no_digit_is_ignored_that_both_deliveries_have(project):
    project.configure(CORPUS)
    first = {"id": 2**60, "meta": {"at": 1767236400.25, "tags": [["a"], []]}}
    others = [{"at": 1767236400.5, "tags": [["a"], []]}, {"at": 1767236400.25, "tags": [[], ["a"]]}]
    for row in (first, first | {"id": 2**60 + 1}, *(first | {"meta": meta} for meta in others)):
        project.write("landing/a.jsonl", [row | {"text": "ok"}])
        project.run()
    assert project.texts() == ["ok"] * 4


def test_rows_are_taken_over_once_whatever_their_types_and_columns(project, lines):
    project.configure(CORPUS)
    dump(project, "a.parquet", [*lines[:9], "junk"], x=pa.array(THIRDS[:10], pa.float32()))
    project.run()
    for rows in (9, 12):
        dump(project, "a.parquet", lines[:rows], x=THIRDS[:rows], added=range(rows))
        project.run()
    project.discard("main", 1)
    assert project.texts() == sorted(lines[:12])


@pytest.mark.parametrize("settings", ["", 'bad_rows = "quarantine"', REGRESSION])
def test_a_lone_feature_column_with_a_stray_word_is_refused_for_that(project, settings):
    project.configure(CORPUS + settings).write("landing/a.csv", "x,target\n1,2\n2,4\nn/k,5\n3,6\n")
    with pytest.raises(gramline.InputError, match='csv: the column "x" holds numbers, but also'):
        project.run()


def test_a_delivery_with_fewer_columns_does_not_blur_the_others(project):
    project.configure(CORPUS)
    for rows in ([{"id": 1, "text": "ok"}], [{"text": "junk"}], [{"id": 2, "text": "ok"}]):
        project.write("landing/today.jsonl", rows)
        project.run()
    assert project.texts() == ["junk", "ok", "ok"]


def test_an_unblocked_row_of_a_discarded_batch_stays_aside(project):
    project.configure(CORPUS)
    for texts in (["good", "kept"], ["junk", "more junk"]):
        project.write("landing/a.txt", texts, "a")
        project.run()
    project.discard("main", 2)
    project.forget("main", where="text IN ('good', 'junk')")
    project.unblock("main")
    project.write("landing/a.txt", ["later"], "a")
    project.run()
    assert project.texts() == ["good", "kept", "later"]
    project.restore("main", 2)
    assert project.texts() == ["good", "junk", "kept", "later", "more junk"]


@pytest.mark.parametrize("mirror", ["false", "true"])
def test_forgetting_a_file_erases_the_rows_that_it_repeated(project, lines, mirror):
    first = project.configure(CORPUS + f"mirror = {mirror}").write("landing/1.txt", lines[:50])
    project.run()
    first.unlink()
    project.write("landing/2.txt", lines[5:60])
    project.run()
    project.forget("main", source="2.txt")
    assert project.forget("main", where="true", dry_run=True).rows == 5


def test_rows_that_another_batch_takes_over_are_judged_again(project, lines):
    project.configure(CORPUS + EXPORT).write("landing/a.txt", lines[:500])
    project.run()
    for more in (spam(200), [*spam(200)[1:], *lines[700:760]]):
        project.write("landing/b.txt", [*lines[500:700], *more])
        project.run()
    assert project.exported() == sorted([*lines[:500], *lines[700:760]])
    project.discard("main", 2)
    assert [alert.batch for alert in project.run().alerts] == [3]
    assert project.exported() == sorted(lines[:500])


def test_rows_are_taken_over_after_a_change_of_columns(project):
    project.configure(CORPUS)
    for texts in (["good", "junk"], ["new", "good"]):
        project.write("landing/a.jsonl", [{"text": text, "body": text.upper()} for text in texts])
        project.run()
    project.configure(CORPUS + 'columns = { text = "body" }').run()
    project.discard("main", 1)
    assert sorted(project.values("SELECT body FROM corpora.main")) == ["GOOD", "NEW"]


def test_blank_lines_are_skipped_in_a_partitioned_folder(project):
    project.configure(CORPUS).write("landing/date=2026-01-02/a.txt", "one\n\n  \ntwo\n")
    project.run()
    assert project.texts() == ["one", "two"]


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
