"""Cleaners in a project: only new rows are cleaned, and the result is that of a fresh start."""

import pytest
from projects import CORPUS, EXPORT, MODEL, Folder

import gramline

BANNER = "Subscribe to our newsletter today"
SHORT = '{ kind = "where", condition = "length(text) > 60", reason = "short" }'


def pages(lines, start, stop):
    """Some of them have a banner."""
    return [
        {"id": n, "text": lines[n] + f"\n{BANNER}" * (n % 100 == 0)} for n in range(start, stop)
    ]


def state(project):
    relations = ["corpora.main", "dropped.main", "duplicates.main"]
    rows = [project.values(f"SELECT (id, text) FROM {name} ORDER BY id") for name in relations]
    return rows, project.exported(), project.sql("SELECT * FROM funnel ORDER BY ALL").to_pylist()


def test_increments_and_changed_cleaners_give_what_a_fresh_start_gives(
    project, lines, tmp_path, capsys
):
    def settings(*cleaners):
        return CORPUS + f'dedup = "exact"\nclean = [{", ".join(cleaners)}]' + EXPORT

    def cleaned():
        return [step["rows"] for step in project.run().steps if step["step"] == "clean"]

    fresh = Folder(tmp_path / "fresh").configure(settings('"boilerplate"', SHORT))
    project.configure(settings(SHORT))
    for day in range(2):
        for each in (project, fresh):
            each.write(f"landing/{day}.jsonl", pages(lines, day * 200, day * 200 + 200))
        assert cleaned() == [200]
    for path in project.folder.glob("landing/*"):
        path.unlink()
    project.configure(settings('"boilerplate"', SHORT)).run()
    assert sum(BANNER in text for text in project.exported()) == 4
    for each in (project, fresh):
        each.write("landing/2.jsonl", [*pages(lines, 400, 600), {"id": 600, "text": lines[0]}])
        each.run()
    # The banner has become boilerplate, so the first two files were cleaned again.
    assert "clean main: 601 rows, 201 new and 400 cleaned again" in capsys.readouterr().err
    assert not any(BANNER in text for text in project.exported())
    assert state(project) == state(fresh)
    project.gc()
    assert project.plan() == []
    assert set(project.values("SELECT reason FROM dropped.main")) == {"where: short"}
    added_up = "SELECT sum(rows) FROM funnel WHERE stage != 'export' GROUP BY batch ORDER BY batch"
    assert project.values(added_up) == [200, 200, 201]
    assert project.values("SELECT sum(rows) FROM funnel WHERE export = 'clean'") == [
        len(project.exported())
    ]


CHOSEN = """
[corpora.crawl]
paths = "crawl"
entropy = false
dedup = "exact"
[corpora.good]
from = "crawl"
entropy = false
clean = [{ kind = "where", condition = "lm.bucket != 'tail'" }]
[models.next]
kind = "ngram"
corpus = "good"
order = 2
[exports.good]
corpus = "good"
to = "out"
"""


def test_a_models_scores_choose_the_rows_that_train_the_next_in_one_run(project, lines):
    project.configure(CORPUS + MODEL + 'buckets = { on = "crawl" }' + CHOSEN)
    project.write("landing/a.txt", lines[:2000])
    for day in range(2):
        texts = [*lines[2000 + day * 500 :][:500], *[f"{line} Word{day}" for line in lines[:3]]]
        project.write(
            f"crawl/{day}.jsonl", [{"id": f"{day}-{n}", "text": t} for n, t in enumerate(texts)]
        )
    assert [step for step in project.did() if step[:5] == "train"] == ["train lm", "train next"]
    chosen = sorted(project.values("SELECT text FROM corpora.crawl WHERE lm.bucket != 'tail'"))
    assert project.texts("good") == project.exported() == chosen
    assert project.plan() == []

    assert project.forget("good", where="text LIKE '% Word0'").revoked == ["next@1"]
    project.discard("crawl", 3)
    project.run()
    project.gc()
    assert len(project.texts("crawl")) == 500
    assert set(project.exported()) == set(chosen) & set(lines[2000:2500])
    assert [project.knows(word, "next") for word in ("Word0", "Word1", "the")] == [
        False,
        False,
        True,
    ]
    assert not any(b"Word0" in content for content in project.files().values())


def test_a_cleaner_can_ask_for_scores_of_rows_that_are_not_stored_yet(project, lines):
    clean = """[{ kind = "set", columns = { text = "lower(body)" } },
        { kind = "where", condition = "lm.perplexity < 300" }]"""
    project.configure(CORPUS + MODEL + f'[corpora.crawl]\npaths = "crawl"\nclean = {clean}')
    project.write("landing/a.txt", lines[:2000])
    project.write("crawl/a.jsonl", [{"body": line} for line in lines[2000:2200]])
    project.run()
    scores = project.load("lm").apply([line.lower() for line in lines[2000:2200]]).to_pylist()
    assert project.texts("crawl") == sorted(
        row["text"] for row in scores if row["perplexity"] < 300
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (CORPUS + 'clean = [{ kind = "where", condition = "lm.oov = 0" }]' + MODEL, "in a circle"),
        ('[corpora]\na.from = "b"\nb.from = "a"', "from each other: a, b, a"),
        ('[corpora]\na = { from = "b", paths = "x" }', "either `paths`, or `from`"),
        (CORPUS + 'clean = ["boilerplait"]', 'Did you mean "boilerplate"'),
    ],
)
def test_wrong_cleaning_is_refused_before_any_work(project, settings, message):
    with pytest.raises(gramline.InputError, match=message):
        project.configure(settings).run()


def test_forgetting_twice_before_a_run_finds_cleaned_text_and_its_copies(project, lines, capsys):
    clean = 'clean = ["html", "boilerplate", "mask", ' + SHORT + "]"
    project.configure(CORPUS + 'dedup = "exact"\n' + clean + EXPORT)
    texts = [line for line in lines[:200] if len(line) > 80][:8]
    texts[1:4] = [f"{texts[1]} Wombat", "A short Quokka.", f"{texts[3]} jo@example.org"]
    rows = [{"id": n, "html": f"<p>{text}"} for n, text in enumerate(texts)]
    project.write("landing/a.jsonl", [*rows, {"id": 8, "html": f"<p class=copy>{texts[1]}"}])
    project.run()
    conditions = ["id = 0", "text LIKE '%Quokka%'", "id = 1"]
    assert [project.forget("main", where=each).rows for each in conditions] == [1, 1, 2]

    capsys.readouterr()
    assert project.forget("main", where="text LIKE '%jo@example.org%'").rows == 0
    advice = "html LIKE '%jo@example.org%'"
    assert advice in " ".join(capsys.readouterr().err.split())
    assert project.forget("main", where=advice).rows == 1
    project.run()
    project.gc()
    assert project.values("SELECT id FROM corpora.main ORDER BY id") == [4, 5, 6, 7]
    for word in (b"Wombat", b"Quokka", b"jo@example"):
        assert not any(word in content for content in project.files().values())


def test_reports_quote_no_quarantined_row_of_a_masked_corpus(project, lines):
    project.configure(CORPUS + 'bad_rows = "quarantine"\nclean = ["mask"]')
    rows = [{"text": line} for line in lines[:100]]
    project.write("landing/a.jsonl", [*rows, {"text": None, "note": "jo@example.org"}])
    project.run()
    assert project.values("SELECT text FROM rejects") == [None]
    assert "jo@example" not in (project.store / "reports/report.html").read_text()


def test_text_with_no_html_joins_pages_and_keeps_its_lines(project):
    project.configure(CORPUS + 'clean = [{ kind = "html", min_score = 0 }]')
    project.write("landing/a.jsonl", [{"html": "<p>A page."}])
    project.write("landing/b.jsonl", [{"text": "If a <b then\nb > a."}, {"text": "Another."}])
    project.run()
    assert project.texts("main") == ["A page.", "Another.", "If a <b then\nb > a."]
