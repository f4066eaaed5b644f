"""Forgotten rows leave the store, and stay out."""

import io

import pyarrow.parquet as pq
import pytest
from projects import CORPUS, EXPORT, MODEL, MONITOR

import gramline
from gramline.models.counting.corpus import check_vocabulary
from gramline.models.ngram import training

SECRET = "Zanzibarquux lives at Wobbleton"


def holders_of(word, project):
    """The files of the store that hold a word, once Parquet's compression is undone."""
    found = []
    for path, content in project.files().items():
        if path.suffix == ".parquet":
            content = repr(pq.read_table(io.BytesIO(content)).to_pydict()).encode()
        if word.lower().encode() in content.lower():
            found.append(path)
    return found


@pytest.mark.parametrize(
    "choice", [{"id": "u7"}, {"source": "landing/b.jsonl"}, {"where": "text LIKE 'Zanzibarquux%'"}]
)
def test_forgotten_text_is_nowhere_in_the_store(project, lines, choice, capsys):
    extras = (
        'buckets = {}\nslices = "author"\noptions = { explain = true }\ngate = { tolerance = 1 }'
    )
    settings = (
        CORPUS.replace("false", "true") + 'columns = { id = "url" }' + MODEL + extras + MONITOR
    )
    project.configure(settings)
    project.write(
        "landing/a.jsonl", [{"url": f"a{n}", "text": t} for n, t in enumerate(lines[:500])]
    )
    project.run()
    secrets = [{"url": "u7", "text": f"{SECRET} {n}", "author": "Zanzibarquux"} for n in range(40)]
    project.write("landing/b.jsonl", secrets)
    project.run()
    project.promote("lm")
    project.run()
    assert len(holders_of("Zanzibarquux", project)) > 5

    assert project.forget("main", **choice)[:2] == (40, ["lm@2"])
    with pytest.raises(gramline.InputError, match="gramline run` first"):
        project.gc()
    assert project.load("lm") and project.run().exit_status == 0
    project.gc()
    assert holders_of("Zanzibarquux", project) == []

    project.write(
        "landing/again.jsonl", [*({**s, "url": "new"} for s in secrets), {"text": "kept"}]
    )
    project.run()
    assert "40 forgotten rows kept out" in capsys.readouterr().err
    assert project.texts() == sorted([*lines[:500], "kept"])
    with pytest.raises(gramline.InputError, match="revoked"):
        project.rollback("lm@2")
    assert holders_of("Zanzibarquux", project) == []


def test_an_id_takes_its_copies_and_stays_out_when_its_text_changes(project):
    rows = [{"id": 1, "text": "mine"}, {"id": 2, "text": "mine"}, {"id": 3, "text": "other"}]
    project.configure(CORPUS + 'dedup = "exact"').write("landing/a.jsonl", rows)
    project.run()
    assert project.forget("main", id=1).rows == 2
    project.write("landing/b.jsonl", [{"id": 1, "text": "mine, edited"}])
    project.run()
    assert project.texts() == ["other"]
    assert project.status()["corpora"][0]["rows_rejected"] == 3


def test_forgetting_a_file_brings_back_the_next_copy(project):
    project.configure(CORPUS + 'dedup = "exact"').write("landing/a.txt", ["shared", "junk"])
    project.write("landing/b.txt", ["shared", "good"])
    project.run()
    assert project.forget("main", source="a.txt") == (2, [], 1, 0)
    project.run()
    assert project.texts() == ["good", "shared"]


def test_a_version_that_saw_a_row_as_an_unfinished_line_is_revoked(project, lines):
    project.configure(CORPUS + MODEL).write("landing/a.txt", "\n".join([*lines[:50], SECRET]))
    project.run()
    project.write("landing/a.txt", "\nmore\n", "a")
    project.run()
    assert project.forget("main", where=f"text = '{SECRET}'").revoked == ["lm@1", "lm@2"]


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({}, "one of --id"),
        ({"id": "1"}, 'no column "id"'),
        ({"source": "landing/z.txt"}, 'Did you mean "landing/a.txt"'),
        ({"where": "txet = 1"}, "txet"),
    ],
)
def test_a_wrong_request_changes_nothing(project, choice, message):
    project.configure(CORPUS).write("landing/a.txt", ["a"])
    project.run()
    before = project.files()
    with pytest.raises(gramline.InputError, match=message):
        project.forget("main", **choice)
    assert project.files() == before


def test_gc_frees_old_versions_and_leaves_nothing_to_redo(project, lines):
    project.configure(CORPUS + MODEL + "keep = 1\nbuckets = {}")
    for day in range(3):
        project.write(f"landing/{day}.txt", lines[day * 300 : day * 300 + 300])
        project.run()
    stray = project.write("store/data/rows/left-by-a-crash.parquet", "x")
    assert project.gc().versions == ["lm@1"]
    assert not stray.exists()
    assert project.plan() == []
    project.rollback("lm")
    with pytest.raises(gramline.InputError, match="freed"):
        project.rollback("lm")
    project.write("landing/new.txt", lines[900:1000])
    assert [step["rows"] for step in project.run().steps if step["step"] == "count"] == [100]


def test_a_file_that_a_parameter_names_is_read_without_the_forgotten_rows(project, lines):
    pool = '[corpora.pool]\npaths = "pool.txt"\nentropy = false'
    selector = '[models.lm]\nkind = "selector"\ncorpus = "main"\ngeneral = "pool.txt"'
    project.configure(pool + CORPUS + selector).write("landing/a.txt", lines[:300])
    project.write("pool.txt", [*lines[300:400], SECRET])
    project.run()
    assert any("models" in path.parts for path in holders_of("Zanzibarquux", project))
    assert project.forget("pool", where="text LIKE 'Zanzibar%'").revoked == ["lm@1"]
    project.run()
    project.gc()
    assert holders_of("Zanzibarquux", project) == []


@pytest.mark.parametrize("name", ["docs", "main"])
def test_forgotten_rows_leave_a_corpus_under_its_former_name(project, name):
    project.configure(CORPUS).write("landing/a.txt", ["kept", SECRET])
    project.run()
    project.configure(CORPUS.replace("main", "docs")).run()
    project.forget(name, where="text != 'kept'")
    project.gc()
    assert holders_of("Zanzibarquux", project) == []
    assert project.texts("docs") == ["kept"]


TITLES = '[corpora.titles]\npaths = "./landing/../landing/*"\nentropy = false\n'
ARTICLES = [
    {"id": 1, "title": "Jo", "text": SECRET},
    {"id": 2, "title": "Al", "text": "kept"},
    {"id": 3, "text": f"{SECRET}, untitled"},
]


@pytest.mark.parametrize(
    "choice", [{"id": [1, 3]}, {"where": "text LIKE 'Zanz%'"}, {"source": "a.jsonl"}, {"batch": 1}]
)
def test_forgotten_rows_leave_a_corpus_over_the_same_files(project, choice):
    project.configure(CORPUS + TITLES + 'columns = { text = "title" }')
    project.write("landing/a.jsonl", ARTICLES[::2])
    project.write("landing/b.jsonl", ARTICLES[1:2])
    project.run()
    assert project.forget("main", **choice).elsewhere["titles"].rows == 1
    project.write("landing/c.jsonl", ARTICLES[:2])
    project.run()
    project.gc()
    assert holders_of("Zanzibarquux", project) == []
    assert set(project.texts("titles")) == {"Al"}


@pytest.mark.parametrize(
    ("settings", "where", "cause"),
    [
        ('input_format = "text"', "id = 1", "with other options"),
        ('columns = { text = "title" }', "text = 'Jo'", "1 more row would match"),
    ],
)
def test_forget_stops_where_another_corpus_might_keep_the_rows(project, settings, where, cause):
    project.configure(CORPUS + TITLES + settings).write("landing/a.jsonl", ARTICLES[:2])
    project.run()
    before = project.files()
    with pytest.raises(gramline.InputError, match=f"(?s){cause}.*forget titles --only"):
        project.forget("main", where=where)
    assert project.files() == before
    assert project.forget("titles", where="text LIKE '%Jo%'", only=True).rows == 1
    assert len(project.texts()) == 2


def test_forget_takes_no_other_rows_that_share_a_title(project):
    project.configure(CORPUS + TITLES + 'columns = { text = "title" }')
    project.write("landing/a.jsonl", [row | {"title": "Untitled"} for row in ARTICLES])
    project.run()
    with pytest.raises(gramline.InputError, match="2 more rows would match"):
        project.forget("main", id=1)


def test_forgetting_an_id_spares_the_same_quarantined_rows_in_each_corpus(project):
    quarantine = 'bad_rows = "quarantine"\n'
    project.configure(CORPUS + quarantine + TITLES + quarantine)
    project.write("landing/a.jsonl", [*ARTICLES, '{"id": 1, "text', '{"id": 4, "text'])
    project.run()
    project.forget("main", id=1)
    assert project.values("SELECT text FROM rejects WHERE text NOTNULL") == ['{"id": 4, "text'] * 2


def test_forgotten_rows_do_not_return_when_their_corpus_is_renamed(project):
    project.configure(CORPUS).write("landing/a.jsonl", ARTICLES[:2])
    project.run()
    project.forget("main", id=1)
    project.configure(CORPUS.replace("main", "docs")).run()
    project.write("landing/b.jsonl", [{"id": 1, "text": "Zanzibarquux, edited"}])
    project.run()
    project.gc()
    assert holders_of("Zanzibarquux", project) == []
    assert [block["corpus"] for block in project.status()["blocks"]] == ["main", "docs"]
    assert project.unblock("main") == project.unblock("docs") == ["1"]
    project.run()
    assert len(project.texts("docs")) == 3


@pytest.mark.parametrize("mirror", ["false", "true"])
def test_forgetting_a_file_erases_the_quarantined_rows_that_it_repeated(project, lines, mirror):
    rows = [*({"text": line} for line in lines[:30]), f'{{"text": "{SECRET}']
    project.configure(CORPUS + f'bad_rows = "quarantine"\nmirror = {mirror}')
    first = project.write("landing/1.jsonl", [{"text": "first"}, *rows])
    project.run()
    first.unlink()
    project.write("landing/2.jsonl", rows)
    project.run()
    project.forget("main", source="2.jsonl")
    assert set(project.values("SELECT text FROM rejects")) <= {None}
    project.gc()
    assert holders_of("Zanzibarquux", project) == []


def test_an_export_that_cannot_be_rewritten_loses_its_stale_files(project):
    export = '[exports.clean]\ncorpus = "main"\nwhere = "lm.perplexity > 0"\nto = "out.txt"'
    project.configure(CORPUS + MODEL + export).write("landing/a.txt", [SECRET, "a", "b", "c"])
    project.run()
    project.forget("main", where="true")
    with pytest.raises(gramline.InputError, match="no usable rows"):
        project.run()
    assert not (project.folder / "out.txt").exists()


def test_a_revoked_version_leaves_service_even_if_nothing_can_replace_it(project, lines):
    project.configure(CORPUS + MODEL + MONITOR).write("landing/a.txt", lines[:500])
    project.run()
    project.write("landing/junk.txt", [line[::-1] for line in lines[:200]])
    project.run()
    project.forget("main", batch=1)
    assert [decision.action for decision in project.run().decisions] == ["withdraw", "hold"]
    assert project.promoted() is None
    assert not (project.store / "current/lm").exists()


def test_a_replacement_that_lacks_memory_says_so_and_comes_once_it_fits(
    project, lines, monkeypatch
):
    project.configure(CORPUS + MODEL).write("landing/a.txt", [SECRET, *lines[:500]])
    project.run()
    project.forget("main", where="text LIKE 'Zanzibarquux%'")
    with monkeypatch.context() as patch:
        patch.setattr(training, "check_vocabulary", lambda words: check_vocabulary(words << 30))
        with pytest.raises(gramline.InputError, match="Raise memory"):
            project.run()
    assert project.promoted() is None
    project.run()
    assert project.promoted() == 2


@pytest.mark.parametrize(
    ("choice", "erased"),
    [({"where": "text LIKE '%Zanzibar%'"}, 1), ({"where": "id = 'b'"}, 2), ({"id": "u7"}, 1)],
)
def test_forgotten_text_leaves_the_quarantine_and_stays_out(project, choice, erased):
    rows = [{"id": "a", "text": "kept"}, f'{{"id": "u7", "text": "{SECRET}', "{other"]
    rows.append({"id": "b", "text": "by the same author"})
    project.configure(CORPUS + 'bad_rows = "quarantine"').write("landing/a.jsonl", rows)
    project.run()
    assert holders_of("Zanzibarquux", project)
    assert project.forget("main", **choice).quarantined == erased
    project.gc()
    assert holders_of("Zanzibarquux", project) == []
    project.write("landing/b.jsonl", [*rows[:2], "{new"])
    project.run()
    assert holders_of("Zanzibarquux", project) == []
    assert project.values("SELECT line FROM rejects ORDER BY batch, line") == [2, 3, 2, 3]
    assert project.values("SELECT text FROM rejects WHERE batch = 2") == [None, "{new"]


@pytest.mark.parametrize(
    "choice", [{"where": "text = 'absent'"}, {"id": "absent"}, {"where": "true", "dry_run": True}]
)
def test_nothing_changes_without_a_match_or_in_a_dry_run(project, choice):
    project.configure(CORPUS + 'bad_rows = "quarantine"')
    project.write("landing/a.jsonl", [{"id": "a", "text": "kept"}, "{malformed"])
    project.run()
    before = project.files()
    result = project.forget("main", **choice)
    assert result.rows == choice.get("dry_run", 0)
    assert repr(result).endswith(f"exported={result.exported}, block=None)")
    assert project.files() == before


def test_a_block_can_be_lifted(project, cli):
    project.configure(CORPUS).write("landing/a.txt", ["kept", "forgotten by mistake"])
    project.run()
    said = cli("forget", "main", "--where", "text != 'kept'", cwd=project.folder).stderr
    assert "1 of the 2 in batch 1, landing/a.txt" in said
    (block,) = project.status()["blocks"]
    cli("unblock", "main", "--block", block["block"], cwd=project.folder)
    project.run()
    assert project.texts() == ["forgotten by mistake", "kept"]
    assert project.plan() == []


def test_forgotten_text_leaves_near_copies_and_former_exports(project, lines):
    page = f"{SECRET} {' '.join(lines[:10])}"
    rows = [{"id": n, "text": text} for n, text in enumerate([page, f"{page} Advert.", "kept"])]
    settings = CORPUS + 'dedup = "near"' + EXPORT
    project.configure(settings).write("landing/a.jsonl", rows)
    project.run()
    project.configure(settings.replace('"out"', '"elsewhere"')).run()
    assert project.forget("main", id=0).rows == 2
    project.write(
        "landing/b.jsonl", [{"id": 7, "text": f"Again: {page}"}, {"id": 8, "text": "new"}]
    )
    project.run()
    project.gc()
    assert project.exported("*/part-*") == ["kept", "new"]
    assert holders_of("Zanzibarquux", project) == []


def test_an_error_puts_no_row_in_prefects_database(project, prefect):
    from gramline.flows.server import drain
    from gramline.flows.server_process import private_home

    project.configure(CORPUS + EXPORT + 'where = "text::INT > 0"')
    project.write("landing/a.txt", ["Quuxhaven is private"])
    with pytest.raises(gramline.InputError, match="Quuxhaven"):
        project.run()
    drain()
    stored = b"".join(path.read_bytes() for path in private_home().glob("prefect.db*"))
    assert b"Conversion Error" in stored
    assert b"Quuxhaven" not in stored


def test_another_machines_cache_is_cleared_when_it_next_looks(project, s3, tmp_path, monkeypatch):
    from gramline.storage.store import remote_objects

    def on(machine):
        monkeypatch.setattr(
            remote_objects, "writable_cache_folder", lambda name: tmp_path / machine / name
        )
        return project

    project.configure(f'store = "{s3.url("two-machines")}"' + CORPUS)
    project.write("landing/a.txt", ["kept", SECRET])
    on("first").run()
    assert len(on("second").texts()) == 2
    (cached,) = tmp_path.glob("second/stores/*/data/rows/*")
    on("first").forget("main", where="text != 'kept'")
    project.gc()
    on("second").status()
    assert not cached.exists()


def test_a_forgotten_text_stays_out_whatever_its_label(project, lines):
    project.configure('[corpora.main]\npaths = "landing"\nentropy = false')
    rows = [{"text": line, "label": 1, "author": "Al"} for line in lines[:5]]
    secret = {"text": "Jo lives at 5 Elm Street", "label": 1, "author": "Jo"}
    project.write("landing/1.jsonl", [*rows, secret, secret | {"label": 0, "author": "Al"}])
    project.run()
    assert project.forget("main", where="author = 'Jo'").rows == 2
    project.write("landing/2.jsonl", [secret | {"label": 2}])
    project.write("landing/3.txt", [secret["text"]])
    project.run()
    assert sorted(project.values("SELECT text FROM corpora.main")) == sorted(lines[:5])


def test_a_condition_finds_a_row_that_was_rejected_for_having_no_text(project, lines):
    project.configure('[corpora.main]\npaths = "landing"\nentropy = false')
    rows = [{"text": line, "author": "Al"} for line in lines[:50]]
    project.write("landing/1.jsonl", [*rows, {"text": None, "author": "Kim Secret"}])
    project.run()
    assert project.forget("main", where="author = 'Kim Secret'").quarantined == 1
    assert project.values("SELECT count(*) FROM rejects WHERE text LIKE '%Kim%'") == [0]
