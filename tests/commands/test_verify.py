"""Damage is never read as data, and a repair rebuilds what it can and lets no junk in."""

import shutil

import pytest
from projects import CORPUS, EXPORT, MODEL, Folder, untracked

import gramline
from gramline.core.files import remove
from gramline.storage.store.edits import Edit, with_edit, with_rows
from gramline.storage.store.ledger import Change
from gramline.storage.store.packs import file_of
from gramline.storage.store.store import Store

SETTINGS = (
    CORPUS
    + "dedup = 'exact'\nmonitor = false\nbad_rows = 'quarantine'\n"
    + MODEL
    + EXPORT
    + "where = 'lm.perplexity > 0'"
)
QUERIES = [
    "SELECT text, id, _batch, _split, lm.perplexity FROM corpora.main ORDER BY ALL",
    "SELECT text, _batch FROM duplicates.main ORDER BY ALL",
    "SELECT text, _batch FROM discarded.main ORDER BY ALL",
    "SELECT count(*), sum(count), sum(hash(ngram)) FROM counts",
    "SELECT batch, line FROM rejects",
]
REMEDY = "is damaged: .* `gramline verify --repair`"


def rows(texts, first):
    return [{"id": number, "text": text} for number, text in enumerate(texts, first)]


@pytest.fixture(scope="module")
def original(tmp_path_factory, prefect, lines):
    """A file that grew by a batch which is discarded, and a second with a forgotten row."""
    project = Folder(tmp_path_factory.mktemp("verify")).configure(SETTINGS)
    project.write("landing/a.jsonl", [*rows(lines[:300], 0), "{malformed"])
    project.write("landing/b.jsonl", rows(lines[290:500], 1000))
    with untracked():
        project.run()
        project.write("landing/a.jsonl", rows(lines[500:550], 2000), "a")
        project.run()
        project.discard("main", 3)
        project.forget("main", id=1100)
        project.run()
    project.gc()
    return project


@pytest.fixture
def project(original, tmp_path, tracking):
    shutil.copytree(original.folder, tmp_path / "copy", symlinks=True)
    return Folder(tmp_path / "copy")


def ledger_of(project):
    return Store(str(project.store)).read()


def flip(path):
    """Changes one bit in the middle of a file, or of a folder's largest."""
    if path.is_dir():
        path = max(path.rglob("*.*"), key=lambda file: file.stat().st_size)
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def answers(project):
    return [project.sql(query) for query in QUERIES], project.exported()


def test_no_damaged_file_is_read_as_data(project):
    assert project.verify().damaged == []
    ledger = ledger_of(project)
    readers = {
        ledger.batches["1"].parts[0].file: "FROM corpora.main",
        next(r.file for r in ledger.duplicate_rows.values() if r.file): "FROM corpora.main",
        next(iter(ledger.scores.values())).file: "FROM scores",
        next(iter(ledger.counts.values())).folders[0]: "FROM counts",
        ledger.tables["metrics"]: "FROM metrics",
    }
    for key, query in readers.items():
        flip(project.store / file_of(key))
        with pytest.raises(gramline.GramlineError, match=REMEDY):
            project.sql(query)
        assert [damage.file for damage in project.verify().damaged] == [file_of(key)]
        flip(project.store / file_of(key))
    flip(project.store / ledger.current("lm").folder)
    with pytest.raises(gramline.GramlineError, match=REMEDY):
        project.load("lm")


@pytest.mark.tracked
def test_a_run_is_not_up_to_date_over_a_missing_file(project, cli):
    from gramline.flows.pipeline import update

    project.run()
    ledger = ledger_of(project)
    part = project.store / file_of(ledger.batches["2"].parts[0].file)
    for path in (part, next((project.store / ledger.current("lm").folder).glob("*.npy"))):
        path.rename(project.folder / "away")
        with pytest.raises(gramline.GramlineError, match=REMEDY):
            project.run()
        (project.folder / "away").rename(path)
    part.unlink()
    with pytest.raises(gramline.GramlineError, match=REMEDY):
        update(str(project.path))
    assert "batch 2 of main" in cli("verify", "--project", project.folder, status=1).stderr


def test_all_but_the_report_s_past_is_rebuilt_from_landing_files(project, original):
    """The forgotten row stays out, and the discarded batch stays discarded."""
    keys = set(ledger_of(project).files())
    for place, key in enumerate(
        sorted(key for key in keys if key.split("/")[1] not in ("tables", "blocks"))
    ):
        (flip if place % 2 else remove)(project.store / key)
    project.write("landing/b.jsonl", ["", ""], "a")
    (project.folder / "landing/a.jsonl").rename(project.folder / "landing/renamed.jsonl")
    found = project.verify(repair=True)
    assert [loss for loss in found.lost if "not in service" not in loss] == []
    assert project.verify().damaged == []
    assert project.plan() == []
    assert answers(project) == answers(original)


def test_rows_whose_file_has_gone_are_named_and_the_project_goes_on(project, lines):
    ledger = ledger_of(project)
    moved = (project.folder / "landing/b.jsonl").rename(project.folder / "b.jsonl")
    for key in (ledger.batches["2"].parts[0].file, *ledger.tables.values()):
        remove(project.store / file_of(key))
    lost = project.verify(repair=True).lost
    assert lost[0].startswith("209 rows of batch 2 of main (landing/b.jsonl)")
    assert "the past rows of the report table runs" in lost
    assert project.texts() == project.exported() == sorted(lines[:300])
    assert project.values("SELECT count(*) FROM metrics") > [0]

    moved.rename(project.folder / "landing/b.jsonl")
    project.run()
    assert project.texts() == sorted(lines[:390] + lines[391:500])


def test_a_lost_block_is_rebuilt_from_what_the_store_lacks(project, lines):
    for block in ledger_of(project).blocks.values():
        flip(project.store / block.file)
    assert any("no longer kept out" in loss for loss in project.verify(repair=True).lost)
    project.write("landing/c.jsonl", rows([lines[390], "a new row"], 5000))
    project.run()
    assert "a new row" in project.texts()
    assert lines[390] not in project.texts()


@pytest.mark.parametrize("is_rolled_back", [False, True])
def test_a_rebuilt_champion_brings_no_refused_batch_with_it(project, lines, is_rolled_back):
    """The gate has held new rows and worse settings, or a person has rolled the rows back."""
    if not is_rolled_back:
        project.configure(SETTINGS.replace("order = 3", "order = 1"))
    project.write(
        "landing/c.jsonl", rows([*lines[600:620], "Zanzibarquux", "Zanzibarquux 2"], 5000)
    )
    project.run()
    assert project.knows("Zanzibarquux", "lm@4")
    if is_rolled_back:
        project.rollback("lm")
    before = project.load("lm").apply(lines[1000:1010])
    for path in project.store.glob("data/models/*"):
        remove(path)
    project.verify(repair=True)
    assert not project.knows("Zanzibarquux")
    assert project.load("lm").apply(lines[1000:1010]) == before
    assert project.status()["decisions"][0]["action"] == "hold"
    assert project.plan() == []


def test_a_damaged_manifest_that_the_checkpoint_covers_is_repaired(project, original):
    flip(project.store / "manifests/0000000002.json")
    assert [damage.file for damage in project.verify(repair=True).damaged] == [
        "manifests/0000000002.json"
    ]
    (project.store / "checkpoint.json").unlink()
    assert project.verify().damaged == []
    assert answers(project) == answers(original)


def test_a_lost_edit_leaves_no_quote_that_a_forget_may_have_removed(project):
    """The corpus has left the project, so no survey replaces its rows."""
    store, tables = Store(str(project.store)), ("examples", "tallies")
    quotes = {table: [{"corpus": "gone"}] for table in tables}
    store.commit(lambda ledger: with_rows(store.objects, Change(), quotes))
    project.report()
    counts = [f"SELECT count(*) FROM {table} WHERE corpus = 'gone'" for table in tables]
    assert list(map(project.values, counts)) == [[1], [1]]
    erasure = Edit(drop=quotes)
    pending = store.commit(lambda ledger: with_edit(store.objects, Change(), erasure)).pending
    remove(project.store / list(pending)[-1])
    project.verify(repair=True)
    assert list(map(project.values, counts)) == [[0], [0]]


def test_the_tables_that_show_the_present_rows_are_made_again(project):
    project.configure(project.path.read_text().replace("[models.lm]", "[models.lm]\nbuckets = {}"))
    project.run()
    tables = ("histograms", "buckets", "examples")
    before = [project.values(f"SELECT count(*) FROM {table}") for table in tables]
    assert [0] not in before
    remove(project.store / ledger_of(project).tables["histograms"])
    assert project.verify(repair=True).lost == []
    assert [project.values(f"SELECT count(*) FROM {table}") for table in tables] == before
