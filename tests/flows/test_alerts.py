"""Every corpus that feeds a model or an export is watched, and an odd batch waits for a person."""

import pytest
from projects import CORPUS, EXPORT, MODEL, spam

import gramline


@pytest.fixture
def exporting(project, lines):
    project.configure(CORPUS + EXPORT).write("landing/1.txt", lines[:600])
    assert project.run().exit_status == 0
    return project


def test_spam_is_in_no_export_and_no_promoted_model_until_it_is_accepted(exporting, lines):
    exporting.configure(CORPUS + MODEL + "gate = { tolerance = 1 }" + EXPORT).run()
    exporting.write("landing/2.txt", spam(3000))
    outcome = exporting.run()
    assert [alert.batch for alert in outcome.alerts] == [2]
    assert [decision.action for decision in outcome.decisions] == ["hold"]
    assert exporting.exported() == sorted(lines[:600])
    assert exporting.values("SELECT status FROM batches ORDER BY batch") == ["accepted", "waiting"]
    exporting.acknowledge("main")
    assert exporting.run().exit_status == 0
    assert (len(exporting.exported()), exporting.knows("pills")) == (3600, True)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("2.jsonl", [{"id": n, "text": None} for n in range(30)], "rejected_share"),
        ("2.jsonl", ['{"text": "cut sh'] * 30, "rejected_share"),
        ("2.csv", "text,id\n", "no rows"),
        ("2.parquet", "", "no rows"),
    ],
)
def test_a_day_without_usable_rows_alerts_until_it_is_delivered(
    exporting, lines, name, content, cause
):
    exporting.configure(CORPUS + 'bad_rows = "quarantine"' + EXPORT).write(
        f"landing/{name}", content
    )
    (alert,) = exporting.run().alerts
    assert cause in alert.summary
    if name.endswith("jsonl"):
        exporting.write(f"landing/{name}", [{"text": text} for text in lines[600:700]])
        exporting.run()
        assert exporting.status()["alerts"] == []


def test_a_day_that_an_export_keeps_nothing_of_alerts(project, lines):
    project.configure(CORPUS + MODEL + EXPORT + "where = \"lang = 'en'\"")
    for day, lang in enumerate(["en", "en", "EN"]):
        texts = [*lines[day * 300 : day * 300 + 300], *[f"Word{day} number {n}" for n in range(3)]]
        project.write(f"landing/{day}.jsonl", [{"text": text, "lang": lang} for text in texts])
        alerts = project.run().alerts
    assert [(alert.batch, "keeps none" in alert.summary) for alert in alerts] == [(3, True)]
    assert (project.knows("Word1"), project.knows("Word2")) == (True, False)
    assert project.plan() == []


def test_junk_in_a_first_load_is_left_out_of_the_first_version(project, lines):
    project.configure(CORPUS + MODEL)
    for day in range(5):
        project.write(f"landing/{day}.txt", spam(300) if day == 3 else lines[day * 300 :][:300])
    outcome = project.run()
    assert [decision.action for decision in outcome.decisions] == ["promote", "hold"]
    assert not project.knows("pills")


def test_a_first_load_may_be_a_mix(project, lines):
    project.configure(CORPUS + EXPORT).write("landing/a.txt", lines[:300])
    project.write("landing/b.txt", [line[::-1] for line in lines[:300]])
    assert project.run().alerts == []


def test_the_monitor_can_be_turned_off(exporting):
    exporting.configure(CORPUS + "monitor = false" + EXPORT).write("landing/2.txt", spam(300))
    assert exporting.run().alerts == []


def test_discarding_appended_junk_loses_nothing(exporting, lines):
    exporting.write("landing/1.txt", spam(200), "a")
    (alert,) = exporting.run().alerts
    exporting.discard("main", alert.batch)
    exporting.write("landing/1.txt", lines[600:700], "a")
    assert exporting.run().exit_status == 0
    exporting.gc()
    assert exporting.texts() == exporting.exported() == sorted(lines[:700])
    assert exporting.values("SELECT count(*) FROM discarded.main") == [200]
    exporting.restore("main", alert.batch)
    assert exporting.run().exit_status == 0
    assert len(exporting.exported()) == 900


@pytest.mark.parametrize("corrected_first", [False, True])
def test_a_corrected_delivery_is_welcome(exporting, lines, corrected_first):
    errors = [
        f"404 Not Found. The page /item/{n} does not exist on this server." for n in range(100)
    ]
    exporting.write("landing/2.txt", [*lines[600:750], *errors])
    (alert,) = exporting.run().alerts
    exporting.write("landing/2.txt", lines[600:850])
    if corrected_first:
        exporting.run()
    exporting.discard("main", alert.batch)
    exporting.run()
    assert exporting.exported() == sorted(lines[:850])
    exporting.restore("main", alert.batch)
    exporting.run()
    assert exporting.exported() == sorted([*lines[:850], *errors])


def test_a_promoted_version_loses_a_batch_that_is_discarded(project, lines):
    project.configure(CORPUS + MODEL).write("landing/1.txt", lines[:500])
    project.write("landing/2.txt", [*lines[500:1500], *[f"Wobbleton {n}" for n in range(3)]])
    project.run()
    project.discard("main", 2)
    assert project.run().exit_status == 0
    assert not project.knows("Wobbleton")
    with pytest.raises(gramline.InputError, match="gramline restore main --batch 2"):
        project.rollback("lm")
    project.restore("main", 2)
    assert project.did() == ["promote lm", "draw lm"]
    assert project.knows("Wobbleton")


def test_a_mirror_keeps_its_old_rows_while_the_new_ones_wait(project, lines):
    project.configure(CORPUS + "mirror = true" + EXPORT).write("landing/all.txt", lines[:500])
    project.run()
    for junk in (spam(500), ""):
        project.write("landing/all.txt", junk)
        assert project.run().exit_status == 3
        project.gc()
        assert project.exported() == sorted(lines[:500])
    project.write("landing/all.txt", lines[100:600])
    assert project.run().exit_status == 0
    assert (project.exported(), project.status()["alerts"]) == (sorted(lines[100:600]), [])
