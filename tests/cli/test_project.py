"""A new user's first project, and the three first kinds on real corpora."""

import json

import pytest
from projects import Folder


def test_from_init_to_a_report(tmp_path, cli, lines, prefect):
    def run(*arguments, **options):
        return cli(*arguments, cwd=tmp_path, env=prefect.environment, **options)

    run("init", "mine")
    assert "exists" in run("init", "mine", status=2).stderr
    project, where = Folder(tmp_path / "mine"), ("--project", "mine")
    project.write("landing/a.txt", lines[:500])
    assert "landing/a.txt is new" in run("run", "--dry-run", *where).stdout
    assert not project.store.exists()
    assert "promoted quality@1" in run("run", *where).stderr
    assert "Nothing to do" in run("run", *where).stderr

    status = json.loads(run("status", "--json", *where).stdout)
    assert (status["corpora"][0]["rows_kept"], status["models"][0]["version"]) == (500, 1)
    assert 'model="quality"' in run("status", "--format", "prometheus", *where).stdout
    query = (
        "SELECT count(*) AS rows, (SELECT max(version) FROM metrics) AS v FROM corpora.reference"
    )
    assert json.loads(run("sql", query, "--json", *where).stdout) == [{"rows": 500, "v": 1}]
    assert "nope" in run("sql", "FROM nope", *where, status=2).stderr
    assert run("report", *where).stdout.strip() == str(project.store / "reports/report.html")
    scored = run("apply", "quality@1", "-", *where, input="the module\n").stdout
    assert json.loads(scored)["perplexity"] > 1
    assert project.values("SELECT count(*) FROM entropy WHERE metric = 'unigram_perplexity'") == [1]


def test_one_run_trains_three_kinds_on_real_corpora(project, data):
    project.configure(f"""
        [corpora]
        english.paths = "{data}/english/10m.train.txt.zst"
        english.split = [1, 0, 0]
        english_test = {{ paths = "{data}/english/10m.test.txt.zst", entropy = false }}
        hansards = {{ paths = "{data}/bitext/hansards-100k.tsv.zst" }}
        gold = {{ paths = "{data}/bitext/hansards.test.jsonl" }}
        news = {{ paths = "{data}/documents/20news.train.jsonl.zst", entropy = false }}
        [models.lm]
        kind = "ngram"
        corpus = "english"
        tokenizer = "whitespace"
        evaluate_on = "english_test"
        [models.links]
        kind = "aligner"
        corpus = "hansards"
        tokenizer = "whitespace"
        evaluate_on = "gold"
        [models.clusters]
        kind = "gaussian-mixture"
        corpus = "news"
        clusters = 8
        restarts = 1
    """)
    assert [decision.action for decision in project.run().decisions] == ["promote"] * 3
    rows = project.sql("SELECT metric, value FROM metrics WHERE slice = 'all'").to_pylist()
    metrics = {row["metric"]: row["value"] for row in rows}
    assert metrics["perplexity"] == pytest.approx(128.676, abs=1e-3)  # KenLM's figure.
    assert metrics["aer"] <= 0.065
    assert "log_likelihood" in metrics
