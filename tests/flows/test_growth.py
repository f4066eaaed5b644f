"""Many small arrivals leave few files, and packing them changes no result."""

import gc
import gzip
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from projects import CORPUS, EXPORT, MODEL, Folder

from gramline.workspace import compaction, rivals
from gramline.workspace.exports import files
from gramline.workspace.intake import reading

SCORED = (
    f"{CORPUS}dedup = 'exact'\n{MODEL}"
    "[exports.clean]\ncorpus = 'main'\nto = 'out'\nwhere = 'lm.perplexity > 0 AND id % 3 > 0'\n"
)
QUERIES = [
    "SELECT * FROM corpora.main ORDER BY id",
    "SELECT * FROM duplicates.main ORDER BY id",
    "SELECT * FROM scores ORDER BY _part, _row",
    "SELECT * FROM batches ORDER BY batch",
]


def land(project, lines, days):
    """Each file repeats two rows of the one before it."""
    for day in days:
        texts = enumerate(lines[day * 10 : day * 10 + 12], day * 100)
        project.write(f"landing/{day}.jsonl", [{"id": n, "text": text} for n, text in texts])


def stored(project, group):
    return list((project.store / "data" / group).glob("*.parquet"))


@pytest.fixture
def trickled(project, lines):
    land(project.configure(SCORED), lines, range(8))
    project.run()
    return project


def test_packing_changes_no_result_and_redoes_nothing(trickled, monkeypatch):
    project, before = trickled, [trickled.sql(query) for query in QUERIES]
    monkeypatch.setattr(compaction, "LOOSE_FILES", 4)
    assert project.did() == ["compact store"]
    project.gc()
    assert [len(stored(project, group)) for group in ("rows", "marks", "scores")] == [1, 1, 1]
    assert [project.sql(query) for query in QUERIES] == before
    assert project.did() == []


def test_a_run_that_reads_packs_keeps_no_rows_in_memory(trickled, monkeypatch):
    monkeypatch.setattr(compaction, "LOOSE_FILES", 4)
    gc.collect()
    before = pa.total_allocated_bytes()
    trickled.run()
    trickled.discard("main", 3)
    trickled.run()
    gc.collect()
    assert pa.total_allocated_bytes() <= before


def test_a_packed_batch_is_discarded_restored_and_forgotten_alone(trickled, lines, monkeypatch):
    project, exported = trickled, trickled.exported(column="id")
    monkeypatch.setattr(compaction, "LOOSE_FILES", 4)
    project.gc()
    project.discard("main", 3)
    project.run()
    assert project.texts() == sorted(lines[:22] + lines[30:82])
    assert not [row for row in project.exported(column="id") if 200 <= row < 300]
    project.restore("main", 3)
    project.run()
    assert project.exported(column="id") == exported

    project.forget("main", id=405)
    project.run()
    project.gc()
    texts = [pq.read_table(path)["text"].to_pylist() for path in stored(project, "rows")]
    assert {text for some in texts for text in some} == set(lines[:82]) - {lines[45]}


def test_small_files_give_together_what_they_give_alone(project, lines, tmp_path, monkeypatch):
    contents = {f"plain{n}.txt": [*lines[n * 5 : n * 5 + 5], " ", ""] for n in range(12)}
    contents |= {f"lang={n}/a.txt": ["", lines[100 + n]] for n in range(2)}
    contents |= {
        f"rows{n}.jsonl": [{"text": lines[200 + n], "n": [1, "one"][n % 2]}] for n in range(4)
    }
    contents |= {
        "blank.txt": [" "],
        "empty.txt": "",
        "unfinished.txt": "a whole line\nhalf a l",
        "dated.csv": "text,date\nearly,2025-03-01\nundated,\n",
        "undated.csv": "text,date\nnever,\n",
        "null.jsonl": [{"text": "some", "n": 2}, {"text": None, "n": 3}],
        "broken.jsonl": ['{"text": "good", "n": 4}', "{oops"],
    }
    alone = Folder(tmp_path / "alone")
    for folder, least in ((project, 2), (alone, 1000)):
        monkeypatch.setattr(reading, "MANY_FILES", least)
        folder.configure(CORPUS + "bad_rows = 'quarantine'\ndedup = 'near'")
        for name, content in contents.items():
            folder.write(f"landing/{name}", content)
        (folder.folder / "landing/z.txt.gz").write_bytes(gzip.compress(b"packed\n"))
        folder.run()
    for query in (
        "SELECT * EXCLUDE (_part) FROM corpora.main ORDER BY _batch, _row, text",
        "SELECT * EXCLUDE (arrived, ingested) FROM batches ORDER BY batch",
        "FROM rejects ORDER BY batch",
        "SELECT * EXCLUDE (bytes) FROM funnel ORDER BY batch, stage",
    ):
        assert project.sql(query).to_pylist() == alone.sql(query).to_pylist()
    assert len(stored(project, "rows")) < len(stored(alone, "rows")) - 12


def test_an_export_joins_small_batches_as_a_fresh_start_would(
    project, lines, tmp_path, monkeypatch
):
    monkeypatch.setattr(files, "BLOCK_BATCHES", (8, 2))
    fresh = Folder(tmp_path / "fresh")
    for folder, runs in ((project, [range(3), range(3, 8), range(8, 12)]), (fresh, [range(12)])):
        folder.configure(CORPUS + "dedup = 'exact'" + EXPORT)
        for days in runs:
            land(folder, lines, days)
            folder.run()
    grown, at_once = (
        {path.name: pq.read_table(path) for path in (folder.folder / "out").iterdir()}
        for folder in (project, fresh)
    )
    assert grown == at_once
    assert sorted(grown) == [f"part-{batch:06}-0000.parquet" for batch in (1, 9, 11, 12)]
    assert project.exported() == sorted(lines[:122])


def test_near_copies_that_trickle_in_are_judged_as_at_once(project, lines, tmp_path, monkeypatch):
    """Each draft is close to the one before it, and drifts ever further from the first."""
    monkeypatch.setattr(rivals, "MANY_VIEWS", 1)
    words, fresh = " ".join(lines[:60]).split(), Folder(tmp_path / "fresh")
    for folder, runs in ((project, [[0, 1, 2], [3], [4, 5]]), (fresh, [range(6)])):
        folder.configure(CORPUS + "dedup = 'near'")
        for days in runs:
            for day in days:
                draft = " ".join(words[day * 8 : day * 8 + 200])
                folder.write(f"landing/{day}.txt", [lines[100 + day], draft, lines[200 + day % 4]])
            folder.run()
    query = "SELECT _batch, _row, _original_row, _similarity FROM duplicates.main ORDER BY ALL"
    assert project.sql(query) == fresh.sql(query)
    assert 4 <= len(fresh.sql(query)) < 7


@pytest.mark.tracked
def test_the_flow_for_new_files_notices_a_store_that_was_put_back(project, tmp_path):
    from gramline.flows.pipeline import arrivals

    project.configure(CORPUS).write("landing/a.txt", ["first"])
    arrivals(str(project.path))
    shutil.copytree(project.store, tmp_path / "backup")
    project.write("landing/b.txt", ["second"])
    arrivals(str(project.path))
    shutil.rmtree(project.store)
    shutil.copytree(tmp_path / "backup", project.store)
    arrivals(str(project.path))
    assert project.texts() == ["first", "second"]
