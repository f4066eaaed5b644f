"""Files come, grow, move and go, and the corpus holds each row once."""

import gzip
import os
from collections import Counter

import pytest
from projects import CORPUS, MODEL, Folder, days_ago

import gramline
from gramline.models.saved import fingerprint


def test_touched_renamed_and_deleted_files_change_nothing(project):
    project.configure(CORPUS)
    first, second = (
        project.write("landing/a.txt", ["a", "b"]),
        project.write("landing/b.txt", ["c"]),
    )
    assert project.did() == ["ingest main"]
    os.utime(first, (1e9, 1e9))
    assert project.did() == []
    first.rename(first.with_name("moved.txt"))
    second.unlink()
    assert project.did() == []
    assert project.texts() == ["a", "b", "c"]


def test_a_rewrite_is_noticed_though_it_keeps_the_size_and_the_time(project):
    path = project.configure(CORPUS).write("landing/a.txt", ["one", "two"])
    os.utime(path, (1e9, 1e9))
    project.run()
    path.chmod(0o600)
    assert project.did() == []
    os.utime(project.write("landing/a.txt", ["one", "six"]), (1e9, 1e9))
    assert project.did() == ["ingest main"]
    assert project.texts() == ["one", "six", "two"]


def test_a_change_to_hunspell_affixes_alone_retrains(project):
    project.configure('[models.speller]\nkind = "corrector"\ndictionary = "en.dic"\n')
    project.write("en.dic", ["2", "house/S", "boat/S"])
    project.write("en.aff", ["SFX S Y 1", "SFX S 0 s ."])
    project.run()
    assert project.did() == []
    project.write("en.aff", ["SFX S Y 1", "SFX S 0 ful ."])
    project.run()
    assert project.load("speller").correct("boatfull") == "boatful"


def test_a_grown_or_rewritten_file_adds_its_new_rows(project):
    project.configure(CORPUS).write("landing/a.csv", "text,n\none,1\ntwo,2\n")
    project.run()
    project.write("landing/a.csv", "three,3\n", "a")
    assert project.plan()[0].reason == "landing/a.csv has grown"
    project.run()
    project.write("landing/a.csv", "text,n\nfour,4\n")
    project.run()
    assert project.texts() == ["four", "one", "three", "two"]
    assert project.values("SELECT rows_read FROM batches ORDER BY batch") == [2, 1, 1]


def test_an_unfinished_last_line_is_replaced(project):
    project.configure(CORPUS).write("landing/a.txt", "one\n\n  \ntw")
    project.run()
    assert project.texts() == ["one", "tw"]
    project.write("landing/a.txt", "o\nthree", "a")
    project.run()
    assert project.texts() == ["one", "three", "two"]


def test_half_a_json_row_is_never_taken(project):
    project.configure(CORPUS).write("landing/a.jsonl", '{"text": "one"}\n{"text": "tw')
    with pytest.raises(gramline.InputError, match=r"a\.jsonl"):
        project.run()
    project.write("landing/a.jsonl", 'o"}\n', "a")
    project.run()
    assert project.texts() == ["one", "two"]


def test_a_log_that_grew_and_was_rotated_gives_each_line_once(project):
    old = [f"line {number} of the first log file" for number in range(9)]
    log = project.configure(CORPUS).write("landing/app.txt", old[:5])
    project.run()
    project.write("landing/app.txt", old[5:], "a")
    log.rename(log.with_name("app.1.txt"))
    project.write("landing/app.txt", ["the second log"])
    project.run()
    assert project.texts() == [*old, "the second log"]


def test_appended_gzip_members_and_grown_pairs_are_not_doubled(project):
    project.configure(CORPUS + '[corpora.pairs]\npaths = "pairs"\nlanguage_pair = ["en", "fr"]')
    packed = project.write("landing/a.txt.gz", "")
    for english, french in (("cat", "chat"), ("dog", "chien")):
        packed.write_bytes(packed.read_bytes() + gzip.compress(f"{english}\n".encode()))
        project.write("pairs/x.en", [english], "a")
        project.write("pairs/x.fr", [french], "a")
        project.run()
    assert project.texts() == ["cat", "dog"]
    assert sorted(project.values("SELECT target FROM corpora.pairs")) == ["chat", "chien"]


def test_a_mirror_follows_its_files(project):
    project.configure(CORPUS + "mirror = true")
    project.write("landing/a.txt", ["a"])
    gone = project.write("landing/b.txt", ["b"])
    project.run()
    project.write("landing/a.txt", ["changed"])
    project.run()
    assert project.texts() == ["b", "changed"]
    gone.unlink()
    project.run()
    assert project.texts() == ["changed"]


def test_a_file_rewritten_while_it_is_read_waits(project, monkeypatch):
    from gramline.storage import readers

    read = readers.read

    def read_then_rewrite(*arguments):
        yield from read(*arguments)
        project.write("landing/a.txt", ["the final text"])

    project.configure(CORPUS).write("landing/a.txt", ["a draft"])
    with monkeypatch.context() as patch:
        patch.setattr(readers, "read", read_then_rewrite)
        project.run()
    assert project.texts() == []
    project.run()
    assert project.texts() == ["the final text"]


def test_a_bad_file_is_refused_whole_and_the_others_go_on(project):
    project.configure(CORPUS).write("landing/good.txt", ["fine"])
    project.write("landing/bad.jsonl", ['{"text": "one"}', "{oops", '{"text": "two"}'])
    with pytest.raises(gramline.InputError, match=r"bad\.jsonl.*line 2"):
        project.run()
    assert project.texts() == ["fine"]
    before = project.sql("FROM batches")
    with pytest.raises(gramline.InputError):
        project.run()
    assert project.sql("FROM batches") == before

    project.configure(CORPUS + 'bad_rows = "quarantine"\ndedup = "exact"')
    project.write("landing/more.txt", ["fine", "one"])
    project.run()
    assert project.texts() == ["fine", "one", "two"]
    totals = project.status()["corpora"][0]
    assert [totals[f"rows_{n}"] for n in ("read", "kept", "duplicate", "rejected")] == [6, 3, 2, 1]
    assert project.sql("SELECT line, text FROM rejects").to_pylist() == [
        {"line": 2, "text": "{oops"}
    ]


def test_a_changed_encoding_reads_the_files_again(project):
    project.configure(CORPUS + 'encoding = "latin-1"').write("landing/a.txt", ["café"])
    project.run()
    project.configure(CORPUS).run()
    assert project.texts() == ["café"]


def test_batches_give_the_model_that_all_the_rows_give_at_once(project, lines, tmp_path):
    project.configure(CORPUS + 'dedup = "exact"' + MODEL + 'tokenizer = "whitespace"')
    for day in range(3):
        project.write(f"landing/{day}.txt", lines[day * 300 : day * 300 + 400])
        counted = [step["rows"] for step in project.run().steps if step["step"] == "count"]
        assert counted == [400]
    rows = project.values("SELECT text FROM corpora.main WHERE _split = 'train'")
    assert 750 < len(rows) == len(set(rows)) < 850
    scratch = gramline.train("ngram", rows, order=3, tokenizer="whitespace")
    assert fingerprint(project.load("lm@3").inner) == fingerprint(scratch.inner)

    naive = Counter()
    for words in (["<s>", *row.split(), "</s>"] for row in rows):
        naive.update(
            " ".join(words[i : i + n]) for n in (1, 2, 3) for i in range(len(words) - n + 1)
        )
    stored = project.sql("SELECT ngram, count FROM counts WHERE model = 'lm'").to_pydict()
    assert dict(zip(stored["ngram"], stored["count"], strict=True)) == naive


def test_many_runs_of_counts_are_merged_without_changing_the_model(project, lines, monkeypatch):
    from gramline.storage.store.store import Store
    from gramline.workspace import counts

    monkeypatch.setattr(counts, "MOST_RECORDS", 2)
    project.configure(CORPUS + MODEL)
    for day in range(3):
        project.write(f"landing/{day}.txt", lines[day * 100 : day * 100 + 100])
        project.run()
    assert len(Store(str(project.store)).read().counts) == 2
    rows = project.values("SELECT text FROM corpora.main WHERE _split = 'train'")
    assert fingerprint(project.load("lm@3").inner) == fingerprint(
        gramline.train("ngram", rows, order=3).inner
    )


def test_each_group_is_trained_from_stored_counts(project, lines, monkeypatch):
    from gramline.models.dataset import Dataset
    from gramline.workspace import counts

    monkeypatch.setattr(counts, "MOST_RECORDS", 2)
    project.configure(CORPUS + MODEL + 'by = "lang"')
    with monkeypatch.context() as patch:
        patch.delattr(Dataset, "counts")
        for day, langs in enumerate((["a", "b"], ["a", None], ["b", "c"])):
            texts = enumerate(lines[day * 100 : day * 100 + 100])
            project.write(
                f"landing/{day}.jsonl", [{"text": t, "lang": langs[n % 2]} for n, t in texts]
            )
            steps = {step["step"]: step["rows"] for step in project.run().steps}
            assert steps["count"] == 100
    rows = project.sql("SELECT text, lang FROM corpora.main WHERE _split = 'train'")
    assert steps["train"] == len(rows)
    scratch = gramline.train("ngram", rows, order=3, by="lang")
    assert fingerprint(project.load("lm@3").inner) == fingerprint(scratch.inner)
    ends = project.values("SELECT sum(count) FROM counts WHERE ngram = '</s>'")
    assert ends == [len(rows.drop_null())]


def test_a_changed_setting_redoes_what_depends_on_it(project, lines):
    other = MODEL.replace("models.lm", "models.other")
    project.configure(CORPUS + other + MODEL).write("landing/a.txt", lines[:400])
    assert "count other" in (first := project.did())
    assert "count lm" not in first
    project.configure(CORPUS + other + MODEL + "prune = [0, 0, 1]\ngate = { tolerance = 1 }")
    before = project.files()
    assert project.plan()[0] == ("train", "lm", "its parameters changed")
    assert project.files() == before
    assert project.did() == ["train lm", "evaluate lm", "promote lm", "compare lm", "draw lm"]
    project.configure(CORPUS + other + MODEL + "gate = { tolerance = 1 }")
    assert project.did() == ["promote lm", "draw lm"]
    assert project.promoted() == 1


@pytest.mark.parametrize("window", ["batches = 2", "days = 2.5"])
def test_a_window_keeps_to_the_latest_rows_and_their_own_duplicates(project, window):
    project.configure(
        '[corpora.main]\npaths = "landing"\ndedup = "exact"\nentropy = false\nsplit = [100, 0, 0]'
        + MODEL
        + f"window = {{ {window} }}"
    )
    for age, words in ((3, ["old", "always"]), (1, ["newer", "always"]), (0, ["newest"])):
        project.write(f"landing/{days_ago(age)}.txt", words)
    project.run()
    known = project.load("lm").apply(["old", "always", "newer", "newest"])["oov"].to_pylist()
    assert known == [1, 0, 0, 0]
    assert project.texts() == ["always", "newer", "newest", "old"]


def test_near_duplicates_are_found_across_batches(project, lines):
    documents = [" ".join(lines[at : at + 12]) for at in range(0, 600, 12)]
    project.configure(CORPUS + 'dedup = "exact"').write("landing/a.txt", documents[:40])
    project.write("landing/b.txt", [f"{text} Advert." for text in documents[30:]])
    project.run()
    assert len(project.texts()) == 60
    project.configure(CORPUS + 'dedup = "near"')
    assert project.did() == ["rekey main", "deduplicate main", "survey main"]
    assert project.texts() == sorted(
        documents[:40] + [f"{text} Advert." for text in documents[40:]]
    )
    assert project.values("SELECT count(*) FROM duplicates.main") == [10]


def test_a_row_keeps_its_side_whatever_its_file_and_other_columns(project, lines, tmp_path):
    project.configure(CORPUS).write("landing/a.txt", lines[:200])
    other = Folder(tmp_path / "other").configure(CORPUS + 'columns = { text = "page.body" }')
    other.write(
        "landing/b.jsonl", [{"id": n, "page": {"body": t}} for n, t in enumerate(lines[:200])]
    )
    for own in (project, other):
        own.run()
    query = "SELECT text FROM corpora.main WHERE _split = 'test' ORDER BY text"
    assert 20 < len(project.values(query)) < 60
    assert other.values(query) == project.values(query)


def test_adding_a_model_with_its_own_columns_moves_no_row(project, lines):
    rows = [
        {"text": t, "n": n % 7, "y": n % 3, "label": ["a", "b"]} for n, t in enumerate(lines[:200])
    ]
    settings = CORPUS + 'dedup = "exact"' + MODEL + 'slices = "label"\n'
    project.configure(settings).write("landing/a.jsonl", rows)
    project.run()
    fit = '[models.fit]\nkind = "regression"\ncorpus = "main"\n'
    fit += 'columns = { features = "n", target = "y" }'
    steps = project.configure(settings + fit).did()
    assert [step for step in steps if step.startswith("train")] == ["train fit"]
    assert len(project.texts()) == 200


def test_a_file_without_the_text_column_is_refused_and_blocks_nothing(project, lines):
    project.configure(CORPUS + MODEL).write("landing/a.txt", lines[:50])
    stray = project.write("landing/b.jsonl", [{"body": "short", "stars": 1}])
    with pytest.raises(
        gramline.InputError, match=r'b\.jsonl: no column "text". It has: body, stars'
    ):
        project.run()
    stray.unlink()
    assert project.did() == ["plan nothing to do"]  # Being recorded clears the refusal.
    assert (project.promoted(), project.did()) == (1, [])
