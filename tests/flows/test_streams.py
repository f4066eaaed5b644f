"""Files that are still being written, as a run with `quiet` meets them."""

import gzip
import io
import json
import os
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from projects import CORPUS, Folder

from gramline.flows.run import Run
from gramline.flows.watcher import Watcher
from gramline.tasks.ingest import Ingest
from gramline.workspace.intake.unfinished import PATIENCE_SECONDS, never_quiet
from gramline.workspace.workspace import open_workspace

QUIET = 600  # So that only `age` makes a file quiet.
PAUSED, ABANDONED = QUIET + 1, QUIET + PATIENCE_SECONDS + 1
ROWS = [f"row {n}, with a few more words" for n in range(300)]


class Directly:
    def do(self, step, work):
        return work()


@pytest.fixture
def project(tmp_path):
    return Folder(tmp_path).configure(CORPUS)


def put(project, name, content, age=0.0):
    """The file as a writer has left it, `age` seconds ago."""
    path = project.folder / "landing" / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content)
    os.utime(path, (time.time() - age,) * 2)


def ingest(project):
    """The run's errors."""
    run = Run(open_workspace(project.path, QUIET), "arrivals", Directly())
    with run.journal.kept(), run.in_turn():
        run.walk([Ingest])
    return run.outcome.errors


def stored(project):
    """The texts in order, and how many rows were set aside as bad."""
    store = open_workspace(project.path).store
    batches = [batch for batch in store.read().batches_of("main") if not batch.retired]
    texts = project.values("SELECT text FROM corpora.main") if batches else []
    return sorted(texts), sum(batch.rejected_rows for batch in batches)


def encoded(name, rows=ROWS):
    lines = "".join(json.dumps({"text": row}) + "\n" for row in rows).encode()
    parquet = io.BytesIO()
    pq.write_table(pa.table({"text": rows}), parquet)
    return {
        "txt": "".join(f"{row}\n" for row in rows).encode(),
        "csv": ("id,text\n" + "".join(f'{n},"{row}"\n' for n, row in enumerate(rows))).encode(),
        "jsonl": lines,
        "gz": gzip.compress(lines),
        "json": json.dumps([{"text": row} for row in rows], indent=1).encode(),
        "parquet": parquet.getvalue(),
    }[name.rpartition(".")[2]]


@pytest.mark.parametrize("name", ["a.txt", "a.jsonl", "a.csv"])
def test_exactly_the_whole_rows_of_a_growing_file_are_in(project, name):
    """The writer stops at random bytes, and after its first rows sometimes for long."""
    content, random = encoded(name), np.random.default_rng(0)
    for turn, size in enumerate([3, 100, *sorted(random.integers(100, len(content), 4)), None]):
        put(project, name, content[:size], age=PAUSED * (turn > 1 and turn % 2))
        assert ingest(project) == []
        whole = max(content[:size].count(b"\n") - name.endswith("csv"), 0)
        assert stored(project) == (sorted(ROWS[:whole]), 0)


@pytest.mark.parametrize("bad_rows", ["refuse", "quarantine"])
def test_a_stalled_copy_is_neither_ingested_nor_a_failure(project, bad_rows):
    project.configure(f'{CORPUS}bad_rows = "{bad_rows}"')
    names = ["a.parquet", "b.jsonl.gz", "c.json"]
    contents = {name: encoded(name, [f"{name} {row}" for row in ROWS]) for name in names}
    for share, age in [(0, PAUSED), (0.002, PAUSED), (0.5, 0), (0.5, PAUSED), (0.99, PAUSED)]:
        for name, content in contents.items():
            put(project, name, content[: int(share * len(content))], age)
        assert ingest(project) == []
        assert not open_workspace(project.path).store.read().batches
    for name, content in contents.items():
        put(project, name, content, PAUSED)
    assert ingest(project) == []
    assert stored(project) == (sorted(f"{name} {row}" for name in names for row in ROWS), 0)


def test_a_file_that_stays_cut_off_is_refused_in_the_end(project):
    put(project, "a.parquet", encoded("a.parquet")[:-9], ABANDONED)
    put(project, "b.jsonl", encoded("b.jsonl")[:-9], PAUSED)
    (error,) = ingest(project)
    assert "a.parquet: it is cut short" in error
    assert stored(project) == (sorted(ROWS[:-1]), 0)
    put(project, "b.jsonl", encoded("b.jsonl")[:-9], ABANDONED)
    assert "b.jsonl, line 300" in ingest(project)[1]


def test_a_last_line_needs_no_line_break_once_the_file_is_quiet(project):
    put(project, "a.txt", b"one\ntwo", PAUSED)
    ingest(project)
    assert stored(project)[0] == ["one", "two"]


def test_a_bad_row_in_a_stream_is_reported(project):
    put(project, "a.jsonl", b'{"text": "one"}\n{"text": oops}\n{"te')
    assert "line 2" in ingest(project)[0]


@pytest.mark.parametrize("name", ["a.txt", "copy.txt"])
def test_a_slow_copy_of_known_rows_doubles_none(project, name):
    put(project, "a.txt", encoded("a.txt", ROWS[:200]), ABANDONED)
    ingest(project)
    for size in (70, 3000, None):
        put(project, name, encoded(name)[:size])
        ingest(project)
    assert stored(project)[0] == sorted(ROWS)


def test_a_mirror_keeps_its_rows_while_they_are_being_replaced(project):
    project.configure(CORPUS + "mirror = true")
    put(project, "a.txt", b"old\nolder\n", ABANDONED)
    ingest(project)
    put(project, "a.txt", b"new\n")
    ingest(project)
    assert stored(project)[0] == ["old", "older"]


def test_the_shards_of_a_mirror_wait_for_the_one_that_is_being_written(project):
    project.configure(CORPUS + "mirror = true")
    rows = [f"{row}\n".encode() for row in ROWS]
    put(project, "0.txt", b"".join(rows), ABANDONED)
    ingest(project)
    put(project, "0.txt", b"".join(rows[::2]), ABANDONED)
    for age in (0, ABANDONED):
        put(project, "1.txt", b"".join(rows[1::2]), age)
        ingest(project)
        assert stored(project)[0] == sorted(ROWS)


def test_under_a_watcher_a_new_file_waits_to_be_one_batch(project):
    put(project, "a.txt", b"copied\n")
    put(project, "b.txt", b"streamed\n")
    token = never_quiet.set({"landing/b.txt"})
    ingest(project)
    never_quiet.reset(token)
    assert stored(project)[0] == ["streamed"]


def test_the_watcher_offers_a_file_when_quiet_and_once_more_when_abandoned(project, monkeypatch):
    clock = [time.time()]
    put(project, "a.parquet", b"PAR1")
    monkeypatch.setattr(time, "time", lambda: clock[0])
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    watcher, offers = Watcher(project.path, QUIET), []
    for seconds in range(0, 2 * QUIET, 50):
        if watcher.is_due():
            offers.append(seconds)
            watcher.note_run(is_settled=True)
        clock[0] += 50
    assert offers == [650, 700]


def test_a_corpus_that_cannot_be_listed_holds_up_no_other(project, monkeypatch):
    project.configure(CORPUS + '[corpora.lake]\npaths = "lake"')
    log = project.folder / "lake" / "_delta_log" / "00000000000000000000.json"
    log.parent.mkdir(parents=True)
    log.write_text("{}")
    clock, watcher = [time.time()], Watcher(project.path, QUIET)
    monkeypatch.setattr(time, "time", lambda: clock[0])
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])

    def runs():
        """The errors of each run that the watcher asks for, until all is long quiet."""
        errors = []
        for _ in range(3):
            if watcher.is_due():
                errors.append(len(ingest(project)))
                watcher.note_run(is_settled=True)
            clock[0] += ABANDONED
        return errors

    assert runs() == [1]
    put(project, "a.txt", b"one\n")
    assert runs() == [1]
    assert stored(project)[0] == ["one"]
    log.unlink()
    assert runs() == [0]
