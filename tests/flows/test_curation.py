"""Scores, buckets and exports."""

import json

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from projects import CORPUS, EXPORT, MODEL, days_ago

import gramline
from gramline.storage.writers import write_rows

CRAWL = '\n[corpora.crawl]\npaths = "crawl"\nentropy = false\ndedup = "exact"\n'
BUCKETS = 'buckets = { on = "crawl", head = 0.25, middle = 0.25 }'


def export(where, to="out", more=""):
    return f'\n[exports.clean]\ncorpus = "crawl"\nwhere = {json.dumps(where)}\nto = "{to}"\n{more}'


def exported(project, query="SELECT text FROM rows", pattern="out/*.parquet"):
    rows = duckdb.read_parquet(str(project.folder / pattern), union_by_name=True)
    return [row[0] for row in rows.query("rows", query).fetchall()]


@pytest.fixture
def crawl(project, lines):
    project.write("landing/reference.txt", lines[:2000])
    rows = [{"text": text, "n": n, "lang": "ab"[n % 2]} for n, text in enumerate(lines[2000:2200])]
    project.write("crawl/a.jsonl", [*rows, rows[0]])
    return project


def test_an_export_follows_thresholds_and_new_files_without_rescoring(crawl, lines):
    base = CORPUS + CRAWL + MODEL + BUCKETS
    crawl.configure(base + export("lm.bucket != 'tail'", more='dropped = "dropped"')).run()
    perplexity = crawl.load("lm").apply(lines[2000:2200])["perplexity"].to_numpy()
    best = np.sort(np.argsort(perplexity)[:100])
    assert exported(crawl) == [lines[2000 + n] for n in best]
    assert exported(crawl, "DESCRIBE rows") == ["text", "n", "lang"]
    reasons = exported(crawl, "SELECT reason FROM rows", "dropped/*")
    assert sorted(reasons) == ["duplicate"] + ["failed: lm.bucket != 'tail'"] * 100

    crawl.configure(base + export("lm.bucket = 'head'"))
    assert crawl.did() == ["export clean", "survey crawl"]
    assert len(exported(crawl)) == 50

    (first,) = (crawl.folder / "out").iterdir()
    written = first.stat().st_mtime_ns
    crawl.write("crawl/b.jsonl", [{"text": text, "n": 0} for text in lines[:30]])
    scored = [step["rows"] for step in crawl.run().steps if step["step"] in ("score", "buckets")]
    assert scored == [30]
    assert first.stat().st_mtime_ns == written
    assert len(exported(crawl)) > 70

    crawl.forget("crawl", source="crawl/a.jsonl")
    crawl.run()
    assert not first.exists()


def test_buckets_are_cut_for_each_language(crawl, lines):
    foreign = [{"text": text[::-1], "lang": "xx"} for text in lines[:100]]
    crawl.write("crawl/b.jsonl", foreign)
    crawl.configure(CORPUS + CRAWL + MODEL + BUCKETS.replace(" }", ', by = "lang" }')).run()
    heads = "SELECT count(*) FROM corpora.crawl WHERE lm.bucket = 'head' GROUP BY lang"
    assert crawl.values(heads) == [25, 25, 25]
    assert crawl.values("SELECT count(*) FROM scores WHERE model = 'lm'") == [301]


@pytest.mark.parametrize("budget", ["share = 0.1", "tokens = 500"])
def test_a_budget_keeps_the_best_rows(crawl, lines, budget):
    more = f'rank = "lm.perplexity"\nscores = true\n{budget}'
    crawl.configure(CORPUS + CRAWL + MODEL + export([], more=more)).run()
    scored = crawl.load("lm").apply(lines[2000:2200]).sort_by("perplexity")["text"].to_pylist()
    spent = np.cumsum([len(text.split()) for text in scored])
    count = 20 if "share" in budget else int((spent <= 500).sum())
    assert exported(crawl, "SELECT text FROM rows ORDER BY lm_perplexity") == scored[:count]


@pytest.mark.parametrize("name", ["out.jsonl.zst", "out.csv", "out.txt", "out.parquet"])
def test_one_file_takes_the_rows_of_every_batch(project, name):
    project.write("crawl/a.jsonl", [{"body": "=1+1", "n": 1}, {"body": "no", "n": 2}])
    project.write("crawl/b.csv", "body,m\n007,5\n")
    project.configure(CRAWL + 'columns = { text = "body" }' + export("n = 1 OR m = 5", name)).run()
    model = gramline.train("ngram", ["a"])
    column = "text" if name == "out.txt" else "body"
    rows = model.apply(project.folder / name, columns={"text": column})
    assert rows[column].to_pylist() == ["=1+1", "007"]


def test_a_filter_that_keeps_nothing_gives_the_schema_and_a_message(crawl, capsys):
    crawl.configure(CRAWL + export("n < 0")).run()
    assert exported(crawl) == []
    assert exported(crawl, "DESCRIBE rows") == ["text", "n", "lang"]
    assert "kept nothing" in capsys.readouterr().err


def test_an_export_never_overwrites_what_it_did_not_write(crawl):
    mine = crawl.write("out.jsonl", "precious")
    with pytest.raises(gramline.InputError, match="was not written by it"):
        crawl.configure(CRAWL + export("true", "out.jsonl")).run()
    assert mine.read_text() == "precious"
    mine.unlink()
    crawl.run()
    crawl.write("out.jsonl", "my own edit", "a")
    with pytest.raises(gramline.InputError, match="changed by someone else"):
        crawl.run()
    assert mine.read_text().endswith("my own edit")


def test_a_wrong_condition_names_the_column(crawl):
    with pytest.raises(gramline.InputError, match="perplexty"):
        crawl.configure(CORPUS + CRAWL + MODEL + export("lm.perplexty < 5")).run()
    assert not (crawl.folder / "out").exists()


def test_junk_among_real_documents_lands_in_the_tail(project, data):
    def read(name):
        return pa.input_stream(data / name).read().decode().splitlines()

    random = np.random.default_rng(0)
    english = read("english/1m.test.txt.zst")
    real = [english[at : at + 5] for at in range(0, 3500, 5)]
    french = [line.split("\t")[1] for line in read("bitext/multi30k-en-fr.val.tsv.zst")[1:501]]
    kinds = {
        "real": real,
        "shuffled": [[" ".join(random.permutation(s.split())) for s in d] for d in real[:100]],
        "foreign": [french[at : at + 5] for at in range(0, 500, 5)],
        "garbled": [["".join(random.permutation(list(s))) for s in d] for d in real[:100]],
    }
    rows = [{"text": "\n".join(d), "kind": kind} for kind, own in kinds.items() for d in own]
    project.write("crawl/mixed.jsonl", rows)
    reference = CORPUS.replace("landing", str(data / "english/1m.train.txt.zst"))
    project.configure(
        reference + CRAWL + MODEL + 'buckets = { on = "crawl", head = 0.35, middle = 0.35 }'
    ).run()
    found = project.sql("SELECT kind, avg((lm.bucket = 'tail')::INT) FROM corpora.crawl GROUP BY 1")
    shares = dict(zip(*found.to_pydict().values(), strict=True))
    print(shares)
    assert shares.pop("real") < 0.05
    assert min(shares.values()) > 0.85


def test_a_condition_holds_over_files_whose_columns_differ(project):
    project.write("crawl/a.jsonl", [{"text": "one", "meta": {"lang": "en"}}])
    project.configure(CRAWL + export("coalesce(meta.lang, 'en') = 'en'", ".")).run()
    project.write("crawl/b.jsonl", [{"Text": "two", "meta": {"site": 1}}])
    project.run()
    assert exported(project, pattern="part-*") == ["one", "two"]
    assert exported(project, "DESCRIBE rows", "part-000002*") == ["text", "meta"]


@pytest.mark.parametrize("dedup", ["exact", "near"])
def test_a_filter_keeps_the_first_copy_that_it_can(project, lines, dedup):
    page, ending = " ".join(lines[:10]), " Advert." * (dedup == "near")
    settings = CORPUS + f'dedup = "{dedup}"' + EXPORT + """where = "license = 'cc-by'" """
    project.configure(settings).write("landing/0.jsonl", [{"id": 0, "text": page, "license": None}])
    for number in (1, 2):
        project.run()
        row = {"id": number, "text": page + ending, "license": "cc-by"}
        project.write(f"landing/{number}.jsonl", [row])
    project.run()
    assert project.exported(column="id") == [1]
    repeated = project.sql(
        "SELECT copy.id, original.id FROM duplicates.main copy JOIN corpora.main original "
        "ON original._part = copy._original_part AND original._row = copy._original_row ORDER BY 1"
    )
    assert [column.to_pylist() for column in repeated.columns] == [[1, 2], [0, 0]]
    project.discard("main", 2)
    project.run()
    assert project.exported(column="id") == [2]


@pytest.mark.tracked
def test_buckets_and_daily_figures_come_from_rows_that_were_not_trained_on(project, lines):
    from gramline.flows.pipeline import arrivals

    project.configure(CORPUS + MODEL + "buckets = {}").write(
        f"landing/{days_ago(1)}.txt", lines[:3000]
    )
    project.run()
    project.write(f"landing/{days_ago(0)}.txt", lines[3000:4000])
    arrivals(str(project.path))
    kept = "SELECT avg((lm.bucket != 'tail')::INT) FROM corpora.main GROUP BY _batch"
    assert project.values(kept) == pytest.approx([0.6, 0.6], abs=0.06)
    trained_day, next_day = project.values("SELECT perplexity FROM daily_perplexity ORDER BY day")
    assert trained_day == pytest.approx(next_day, rel=0.2)


def test_an_export_follows_a_file_that_its_condition_reads(project):
    condition = "text NOT IN (SELECT word FROM read_csv('blocked.csv'))"
    project.configure(CORPUS + EXPORT + f'where = "{condition}"')
    project.write("landing/a.txt", list("abc"))
    for blocked, kept in (("a", ["b", "c"]), ("ab", ["c"])):
        project.write("blocked.csv", ["word,n", *(f"{word},1" for word in blocked)])
        project.run()
        assert project.exported() == kept


def test_all_sql_runs_in_utc(project, cli, prefect):
    times = pa.array(np.datetime64("2026-01-01", "s") + 3600 * np.arange(48)).cast(
        pa.timestamp("s", "UTC")
    )
    write_rows(
        [pa.record_batch({"text": list(map(str, range(48))), "ts": times})],
        project.folder / "landing/a.parquet",
    )
    project.configure(CORPUS + EXPORT + """where = "ts < '2026-01-02'" """)
    options = {"cwd": project.folder, "env": prefect.environment | {"TZ": "America/Los_Angeles"}}
    cli("run", **options)
    assert len(project.exported()) == 24
    assert (
        "Forgot 24 rows" in cli("forget", "main", "--where", "ts < '2026-01-02'", **options).stderr
    )


def test_a_token_budget_counts_the_column_that_is_the_text(project):
    project.configure(
        CORPUS + 'columns = { text = "content" }' + EXPORT + 'rank = "n"\ntokens = 50'
    )
    rows = [{"n": n, "text": "title", "content": f"word {n} " * 5} for n in range(50)]
    project.write("landing/a.jsonl", rows)
    project.run()
    assert project.exported(column="n") == [0, 1, 2, 3, 4]


def test_an_export_is_shaped_for_a_training_job(project, lines):
    import hashlib

    import polars as pl
    import pyarrow.dataset as ds

    def rows(start, stop, id_of):
        langs = ["en", "pt/BR", None]
        return [
            {"id": id_of(n), "body": lines[n], "lang": langs[n % 3], "x": 1}
            for n in range(start, stop)
        ]

    shape = '''columns = { key = "id", text = "text", day = "_day" }
        partition_by = "lang"
        max_file_size = "30KB"
        where = "length(text) > 30"'''
    project.configure(CORPUS + 'columns = { text = "body" }' + EXPORT + shape)
    project.write("landing/1.jsonl", rows(0, 1500, int))
    project.run()
    project.write("landing/2.jsonl", rows(1500, 1600, "id-{}".format))
    project.run()
    out, expected = project.folder / "out", sorted(t for t in lines[:1600] if len(t) > 30)
    loaded = [
        ds.dataset(out, partitioning="hive").to_table(),
        pl.read_parquet(out).to_arrow(),
        duckdb.sql(f"FROM '{out}/**/*.parquet'").to_arrow_table(),
    ]
    for table in loaded:
        assert table.column_names == ["key", "text", "day", "lang"]
        assert sorted(table["text"].to_pylist()) == expected
        assert set(table["lang"].to_pylist()) == {"en", "pt/BR", None}
    manifest = json.loads((project.folder / "out.manifest.json").read_text())
    on_disk = {str(path.relative_to(out)): path.read_bytes() for path in out.rglob("*.parquet")}
    assert {file["path"]: file["sha256"] for file in manifest["files"]} == {
        name: hashlib.sha256(content).hexdigest() for name, content in on_disk.items()
    }
    assert manifest["rows"] == len(expected)
    assert 20_000 < max(map(len, on_disk.values())) <= 30 * 1024

    project.discard("main", 1)
    project.run()
    turnover = project.sql('SELECT joined, "left" FROM exports ORDER BY written').to_pylist()
    first = sum(len(text) > 30 for text in lines[:1500])
    assert [tuple(row.values()) for row in turnover] == [
        (first, 0),
        (len(expected) - first, 0),
        (0, first),
    ]
    assert project.plan() == []


def test_one_word_among_a_columns_numbers_is_named_with_its_batch(project, lines):
    project.configure(CORPUS + EXPORT + 'where = "score > 0.5"')
    project.write("landing/1.jsonl", [{"text": line, "score": 0.75} for line in lines[:5]])
    project.write("landing/2.csv", ["text,score", "one,0.9", "two,unknown"])
    with pytest.raises(gramline.InputError, match='"score" is text in batch 2, landing/2'):
        project.run()
    project.configure(CORPUS + EXPORT + 'where = "TRY_CAST(score AS DOUBLE) > 0.5"')
    project.run()
    assert project.values("SELECT rows FROM exports") == [6]
