"""An index in a project holds the corpus as it stands, and n-grams can be asked for by name."""

import json
from collections import Counter

from click.testing import CliRunner
from projects import CORPUS, days_ago, spam

import gramline
from gramline.cli import gramline as command
from gramline.workspace import shards

INDEX = """
[models.find]
kind = "index"
corpus = "main"
tokenizer = "whitespace"
"""
UNWATCHED = CORPUS + 'monitor = false\ndedup = "exact"\n'


def pairs(texts):
    rows = [text.split() for text in texts]
    return Counter(" ".join(row[at : at + 2]) for row in rows for at in range(len(row) - 1))


def assert_holds(project, texts, others):
    expected = pairs(texts)
    phrases = [*expected, *pairs(others)]
    assert project.load("find").count(phrases).tolist() == [expected[each] for each in phrases]


def shard_folders(project):
    return project._open().store.read().current("find").shared


def ask(project, *arguments):
    result = CliRunner().invoke(command, [*arguments, "--json", "--project", str(project.folder)])
    assert result.exit_code == 0, result.exception
    return json.loads(result.stdout)


def test_it_grows_in_shards_that_merge_and_follows_discard_and_forget(project, lines, monkeypatch):
    monkeypatch.setattr(shards, "MERGED_TOGETHER", 2)
    lines = list(dict.fromkeys(" ".join(line.split()) for line in lines))
    old, second, third = lines[:2000], lines[2000:2010], lines[2010:2020]
    project.configure(UNWATCHED + INDEX).write("landing/1.txt", old)
    project.run()
    (large,) = shard_folders(project)

    secret = "the password is swordfish9"
    project.write(
        "landing/2.jsonl", [{"id": f"n{n}", "text": t} for n, t in enumerate([secret, *second])]
    )
    project.run()
    assert shard_folders(project)[:-1] == [large]
    assert_holds(project, [*old, secret, *second], third)
    project.write("landing/3.txt", [*third, old[0]])
    project.run()
    assert shard_folders(project)[:-1] == [large]  # The two small shards have been merged.
    assert_holds(project, [*old, secret, *second, *third], [])
    assert project.plan() == []

    assert ask(project, "search", "main", "is swordfish9")["matches"][0]["id"] == "n0"
    (match,) = gramline.load(project.store / "current/find").search(third[0]).matches
    where = f"_part || ':' || _row = '{match.id}'"
    assert project.values(f"SELECT text FROM corpora.main WHERE {where}") == [third[0]]

    project.discard("main", 3)
    project.forget("main", id="n0")
    project.run()
    project.gc()
    assert shard_folders(project)[0] == large
    assert_holds(project, [*old, *second], [secret, *third])
    assert not [path for path, content in project.files().items() if b"swordfish9" in content]


def test_it_follows_its_window_and_takes_no_batch_under_an_alert(project, lines):
    project.configure(CORPUS + INDEX + "window = { batches = 2 }\n")
    days = [lines[:300], lines[300:600], lines[600:900]]
    for number, day in enumerate(days[:2]):
        project.write(f"landing/{number}.txt", day)
    project.run()
    project.write("landing/2.txt", days[2])
    project.write("landing/3.txt", spam(300))
    assert project.run().alerts
    assert_holds(project, days[1] + days[2], days[0] + spam(300))


def test_ngrams_and_counts_of_a_corpus_and_of_a_models_groups(project):
    model = (
        '[models.lm]\nkind = "ngram"\ncorpus = "main"\norder = 2\nby = "lang"\nlowercase = true\n'
    )
    corpus = UNWATCHED.replace("0.8, dev = 0, test = 0.2", "1, dev = 0, test = 0")
    project.configure(f"{corpus}counts = 2\n{model}")
    rows = [("Good day", "en", 1), ("good day to you", "en", 9), ("good Tag", "de", 9)]
    project.write(
        "landing/a.jsonl", [{"text": t, "lang": lang, "date": days_ago(d)} for t, lang, d in rows]
    )
    project.run()
    query = """SELECT model, "group", count FROM counts WHERE ngram = 'good' ORDER BY ALL"""
    assert [tuple(row.values()) for row in project.sql(query).to_pylist()] == [
        ("lm", "de", 1),
        ("lm", "en", 2),
        (None, None, 2),
    ]
    assert ask(project, "ngrams", "lm", "--n=2", "--top=1") == [{"ngram": "good day", "count": 2}]
    weeks = "--where", "_day > today() - 7", "--against-where", "_day <= today() - 7"
    moved = ask(project, "ngrams", "main", "--n=1", "--top=1", *weeks)
    assert [(row["ngram"], row["use"]) for row in moved] == [("Good", "over"), ("good", "under")]
    assert ask(project, "search", "main", "good")["count"] == 2
