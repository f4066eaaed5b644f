"""What the report says of the rows of projects that really run, against what SQL finds in them."""

import html
import re
import time

import pyarrow.parquet as pq
import pytest
from projects import CORPUS, MODEL, spam

import gramline
from gramline.reports.feeds import prometheus

BANNER = "Subscribe to our newsletter for more"
ITEM = "Natalia sold clips to forty-eight of her friends in April, and half as many in May."
CRAWL = f"""{CORPUS}dedup = "exact"
monitor = false
clean = [
  {{ kind = "decontaminate", against = "test.jsonl" }},
  {{ kind = "where", condition = "length(text) >= 60", reason = "short" }},
  "boilerplate",
  {{ kind = "gopher-quality", min_words = 14, min_stop_words = 0, min_letter_words = 0 }},
  "mask",
]
[exports.clean]
corpus = "main"
to = "out"
where = ["id % 7 != 0", "NOT length(text) > 300"]
"""


def crawl(project, lines):
    rows = [
        {"id": n, "text": lines[n] + f"\n{BANNER}" * (n % 10 == 0), "language": "en"}
        | {"url": f"https://www.site{n % 3}.example/{n}"}
        for n in range(400)
    ]
    rows[1]["text"], rows[2]["text"] = f"{lines[1]} {ITEM}", rows[3]["text"]
    project.write("test.jsonl", [{"id": "q1", "text": ITEM}])
    project.write("landing/2026-03-01.jsonl", rows[:250])
    project.write("landing/2026-03-02.jsonl", [*rows[250:], *rows[100:120]])


def page_of(project, name):
    page = (project.store / "reports/report.html").read_text("utf-8")
    return page.partition(f'id="{name}"')[2].partition("</section>")[0]


def words_of(markup):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", markup)).split())


def stages_of(project, name):
    """Each line of the funnel, with its rows."""
    funnel = page_of(project, name).partition('class="funnel"')[2].partition("</ol>")[0]
    found = re.findall("<span>(.*?)</span><b>−?(.*?)</b>", funnel)
    return {words_of(title): int(rows.replace(",", "")) for title, rows in found}


def everything_stored(project):
    """All that a search of the store could find, with Parquet files decoded."""
    return "".join(
        str(pq.read_table(path).to_pydict()) if path.suffix == ".parquet" else repr(content)
        for path, content in project.files().items()
    )


def test_the_funnel_its_cuts_and_its_tallies_are_those_of_the_rows(project, lines):
    crawl(project.configure(CRAWL), lines)
    project.run()

    def count(rows):
        return project.values(f"SELECT count(*) FROM {rows}")[0]

    expected = {
        "Rows read": 420,
        "Holds a benchmark item decontaminate": 1,
        "Fails a condition where": count("dropped.main WHERE reason = 'where: short'"),
        "Not like prose gopher-quality": count("dropped.main WHERE reason LIKE 'gopher%'"),
        "Duplicates": count("duplicates.main"),
    }
    assert stages_of(project, "corpus-main") == expected | {"Kept": count("corpora.main")}
    expected |= {
        "Fails a condition id % 7 != 0": count("corpora.main WHERE id % 7 = 0"),
        "Fails a condition NOT length(text) > 300": count(
            "corpora.main WHERE id % 7 != 0 AND length(text) > 300"
        ),
        "In the export": len(project.exported()),
    }
    assert list(stages_of(project, "export-clean").items()) == list(expected.items())

    assert f"clean has {len(project.exported())} rows" in words_of(page_of(project, "overview"))

    reasons = "SELECT DISTINCT reason FROM {} WHERE reason IS NOT NULL ORDER BY 1"
    quoted = project.values(reasons.format("(FROM examples WHERE threshold IS NULL AND text > '')"))
    assert quoted == project.values(reasons.format("funnel"))

    short = "WHERE threshold = 'length(text) >= 60'"
    failing = expected["Fails a condition where"]
    assert project.values(f"SELECT [rows, failing] FROM thresholds {short}") == [[419, failing]]
    assert project.values(f"SELECT [sum(passing), sum(failing)] FROM distributions {short}") == [
        [419 - failing, failing]
    ]
    assert project.values(f"SELECT max(value) FROM examples {short} AND NOT passed") == (
        project.values("SELECT max(length(text)) FROM dropped.main WHERE reason = 'where: short'")
    )
    long = "WHERE threshold = 'length(text) <= 300'"
    assert project.values(f"SELECT failing FROM thresholds {long}") == [
        count("corpora.main WHERE length(text) > 300")
    ]
    assert project.values(f"SELECT min(value) FROM examples {long} AND NOT passed") == (
        project.values(
            "SELECT min(length(text)) FROM corpora.main WHERE length(text) > 300 AND id % 7 > 0"
        )
    )

    tallies = {row.pop("value"): row for row in project.sql("FROM tallies").to_pylist()}
    assert (tallies["en"]["rows"], tallies["en"]["kept"]) == (420, count("corpora.main"))
    assert tallies["site0.example"]["kept"] == count("corpora.main WHERE id % 3 = 0")
    assert tallies[BANNER]["rows"] == 42
    assert tallies["test.jsonl id q1"]["rows"] == 1
    assert BANNER in page_of(project, "corpus-main")
    assert project.did() == []

    project.configure(CRAWL + "[report]\ncorpus_text = false")
    project.run()
    published = [
        pq.read_table(path).to_pydict() for path in project.store.glob("reports/*.parquet")
    ]
    published = str(published) + (project.store / "reports/report.html").read_text("utf-8")
    for text in [BANNER, "site0", *(line[:30] for line in lines[:400] if line[:30].isascii())]:
        assert text not in published
    assert stages_of(project, "export-clean") == expected


def test_no_dropped_row_shows_what_a_later_corpus_masks_or_what_is_forgotten(
    project, lines, postgres
):
    import psycopg

    project.configure(
        f"""{CORPUS}clean = [{{ kind = "where", condition = "length(text) > 50" }}]
        [corpora.safe]
        from = "main"
        entropy = false
        clean = ["mask"]
        [report]
        postgres = "{postgres.url}"
        postgres_schema = "forgetting"
        """
    )
    rows = [{"id": n, "text": line} for n, line in enumerate(lines[:60]) if len(line) > 80]
    rows += [
        {"id": 100, "text": "Zebulon is at zeb@mail.example.org", "url": "a.org/?to=jo%40mail.org"},
        {"id": 101, "text": "Quillfeather only just passes, with fifty-one chars.", "url": "q.org"},
    ]
    project.write("landing/1.jsonl", rows)
    project.run()

    def published():
        with psycopg.connect(postgres.url) as connection:
            queries = [f"TABLE forgetting.{name}" for name in ("examples", "tallies")]
            return str([connection.execute(query).fetchall() for query in queries])

    for shown in (page_of(project, "corpus-main"), published()):
        assert "Zebulon is at [EMAIL]" in shown
        assert "Quillfeather" in shown
        assert "mail." not in shown
    project.forget("main", id=[100, 101])
    assert not re.search("Zebulon|Quillfeather|q.org", page_of(project, "corpus-main"))
    project.run()
    project.gc()
    assert not re.search(r"Zebulon|Quillfeather|q\.org", everything_stored(project) + published())
    assert stages_of(project, "corpus-main")["Forgotten"] == 2
    assert "Dropped 0% 0 rows" in words_of(page_of(project, "corpus-main"))
    assert project.values("SELECT count(*) FROM examples") > [0]


def test_a_day_of_spam_is_not_drawn_as_the_best_and_shows_in_the_scores(project, lines):
    project.configure(f"{CORPUS}{MODEL}buckets = {{}}\n[exports.all]\ncorpus = 'main'\nto = 'out'")
    for day in range(2):
        project.write(f"landing/{day}.txt", lines[700 * day : 700 * day + 700])
        project.run()
    binned = "SELECT sum(count) FROM histograms"
    assert project.values(binned) == [1400]
    project.write("landing/spam.txt", spam(1500))
    project.run()
    assert project.values(binned) == [2900]
    assert project.values("SELECT example FROM buckets WHERE bucket = 'tail' AND NOT trained")[
        0
    ] in spam(1500)
    assert (
        project.values(
            "SELECT (value <= cut) = passed FROM examples AS e JOIN buckets AS b "
            "ON threshold = bucket AND e.trained = b.trained"
        )
        == [True] * 16
    )

    by_version = "WHERE metric = 'bits_per_byte' ORDER BY version"
    own = project.values(f"SELECT value FROM (FROM metrics WHERE slice = 'all') {by_version}")
    first, second, spammed = project.values(f"SELECT value FROM comparisons {by_version}")
    assert own[2] < own[1] == pytest.approx(second)
    assert second < spammed < first
    assert len(set(project.values(f"SELECT n FROM comparisons {by_version}"))) == 1
    assert f"v3, held\\n{spammed:.3f}" in page_of(project, "model-lm")
    assert stages_of(project, "export-all") == {
        "Rows read": 2900,
        "Set aside until someone decides": 1500,
        "In the export": 1400,
    }

    project.rollback("lm")
    assert "v2 rolled back" in words_of(page_of(project, "model-lm"))
    assert "v1 rolled back" not in words_of(page_of(project, "model-lm"))
    project.forget("main", source="landing/spam.txt")
    assert (
        "held" not in words_of(page_of(project, "model-lm").partition("<h2>Decisions")[2]).split()
    )
    assert stages_of(project, "corpus-main") == {"Rows read": 2900, "Forgotten": 1500, "Kept": 1400}


def test_a_budget_has_a_cut_too(project):
    project.configure(
        f"{CORPUS}[exports.best]\ncorpus = 'main'\nto = 'out'\nrank = 'id'\nshare = 0.3"
    )
    project.write("landing/1.jsonl", [{"id": n, "text": f"row {n}"} for n in range(100)])
    project.run()
    assert project.values("SELECT [cut, failing] FROM thresholds") == [[29, 70]]
    near = project.values("SELECT text FROM examples WHERE threshold = 'rank' ORDER BY value")
    assert near == [f"row {n}" for n in range(27, 33)]
    project.configure(f"{CORPUS}[exports.best]\ncorpus = 'main'\nto = 'out'").run()
    assert project.values("SELECT threshold FROM thresholds UNION SELECT text FROM examples") == []


def test_near_copies_are_shown_on_both_sides_of_the_similarity(project, lines):
    def page(number, changed):
        """Changing the last k of 100 distinct words changes k + 4 of the 104 shingles."""
        words = [f"w{number}x{n}" for n in range(100 - changed)]
        return {"text": " ".join(words + [f"new{n}" for n in range(changed)])}

    project.configure(f'{CORPUS}dedup = "near"')
    project.write("landing/1.jsonl", [page(n, 0) for n in range(5)])
    project.write("landing/2.jsonl", [page(n, k) for n, k in enumerate([0, 2, 6, 9, 60])])
    project.run()

    def shown(passed):
        where = f"threshold = 'similarity' AND passed = {passed} AND original IS NOT NULL"
        return project.values(f"SELECT value FROM examples WHERE {where} ORDER BY 1")

    assert shown(False) == pytest.approx([94 / 114, 98 / 110])
    assert shown(True) == pytest.approx([91 / 117])
    assert project.values("SELECT [sum(passing), sum(failing)] FROM distributions") == [[1, 2]]
    assert "under 0.8" in words_of(page_of(project, "corpus-main"))
    assert project.did() == []


def test_neither_a_bad_row_nor_an_error_shows_what_a_later_corpus_masks(project, lines):
    project.configure(
        f"""{CORPUS}bad_rows = "quarantine"
        [corpora.safe]
        from = "main"
        entropy = false
        clean = ["mask"]
        [exports.numbers]
        corpus = "main"
        where = "text::INT > 0"
        to = "out"
        """
    )
    project.write("landing/1.jsonl", [{"text": "Write to zeb@mail.example.org"}])
    with (project.folder / "landing/1.jsonl").open("a") as file:
        file.write('{"text": "Ask jo@mail.example.org\n')
    with pytest.raises(gramline.InputError, match=r"Write to \[EMAIL\]"):
        project.run()
    assert project.values("SELECT step FROM findings WHERE kind = 'refused'") == ["export"]
    assert project.values("SELECT line FROM rejects") == [2]
    tables = [pq.read_table(path).to_pydict() for path in project.store.glob("reports/*.parquet")]
    assert "@mail." not in str(tables) + (project.store / "reports/report.html").read_text("utf-8")


def test_a_file_of_old_rows_counts_as_having_just_arrived(project, lines):
    project.configure(CORPUS)
    project.write("landing/2020-01-01.jsonl", [{"text": line} for line in lines[:20]])
    project.run()
    tables = {path.stem: pq.read_table(path) for path in project.store.glob("reports/*.parquet")}
    gauge = re.search(r"last_arrival_timestamp_seconds{.*} (\S+)", prometheus.render(tables))
    assert float(gauge[1]) == pytest.approx(time.time(), abs=3600)
    assert "2020" not in words_of(page_of(project, "overview"))


def test_pictures_of_training_rows_are_not_called_held_out(project, lines):
    project.configure(CORPUS + MODEL)
    project.write("landing/1.jsonl", [{"text": line} for line in lines[:100]])
    project.run()
    pictures = " ".join(project.values("SELECT picture FROM pictures"))
    assert "Perplexity of rows" in pictures
    assert "held-out" not in pictures.lower()
