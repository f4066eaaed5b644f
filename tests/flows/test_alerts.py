"""Every corpus that feeds a model or an export is watched, and an odd batch waits for a person."""

import pytest
from projects import CORPUS, EXPORT, MODEL, REGRESSION, plane, spam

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
    assert "gramline discard main --batch 2" in outcome.decisions[0].reason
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
        outcome = project.run()
    assert [(alert.batch, "keeps none" in alert.summary) for alert in outcome.alerts] == [(3, True)]
    assert "Version 3 leaves service, since it saw batch 3" in outcome.decisions[1].reason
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


@pytest.mark.parametrize("name", ["main", "renamed"])
def test_editing_a_monitor_closes_no_alert_and_lets_no_junk_in(project, lines, name):
    project.configure(CORPUS + EXPORT).write("landing/a.txt", lines[:300])
    project.write("landing/b.txt", [line[::-1] for line in lines[:300]])
    project.run()
    project.write("landing/c.txt", spam(300))
    project.run()
    project.write("landing/d.txt", spam(600)[300:])
    monitor = f'[monitors.{name}]\ncorpus = "main"\nthresholds = {{ rejected_share = 0.1 }}'
    project.configure(CORPUS + EXPORT + monitor).run()
    assert {alert["batch"] for alert in project.status()["alerts"]} == {3, 4}
    assert project.values("SELECT DISTINCT batch FROM drift WHERE alert ORDER BY 1") == [3, 4]
    assert (len(project.exported()), project.plan()) == (600, [])


def test_small_files_are_judged_together(exporting, lines):
    for number in range(4):
        exporting.write(f"landing/good{number}.txt", lines[600 + 8 * number :][:8])
    assert exporting.run().alerts == []
    for numbers, alerted in [([0], []), ([1, 2], [6, 7, 8]), ([3, 4, 5, 6], [9, 10, 11, 12])]:
        for number in numbers:
            exporting.write(f"landing/junk{number}.txt", spam(60)[8 * number :][:8])
        assert [alert.batch for alert in exporting.run().alerts] == alerted
    assert (exporting.exported(), exporting.plan()) == (sorted(lines[:632]), [])


def test_a_models_targets_are_watched(project):
    project.configure(CORPUS + REGRESSION).write("landing/1.jsonl", plane(1))
    project.run()
    project.write("landing/2.jsonl", plane(2))
    project.write("landing/3.jsonl", [row | {"target": None} for row in plane(3)])
    project.write("landing/4.jsonl", [row | {"target": row["target"] * 1000} for row in plane(4)])
    missing, wild = project.run().alerts
    assert (missing.batch, "missing_values" in missing.summary) == (3, True)
    assert (wild.batch, "wild_values" in wild.summary) == (4, True)


def test_a_models_labels_are_watched(project, lines):
    model = '[models.lm]\nkind = "naive-bayes"\ncorpus = "main"\ncolumns = { label = "size" }'
    rows = [{"text": text, "size": "long" if len(text) > 80 else "short"} for text in lines[:600]]
    project.configure(CORPUS + model).write("landing/1.jsonl", rows[:400])
    project.run()
    project.write("landing/2.jsonl", [row | {"size": "unknown"} for row in rows[400:]])
    (alert,) = project.run().alerts
    assert "new_label" in alert.summary


def test_a_table_without_numbers_is_told_to_name_its_features(project):
    rows = [{"town": "ab"[n % 2], "new": n % 3 == 0, "target": n % 5} for n in range(60)]
    project.configure(CORPUS + REGRESSION).write("landing/1.jsonl", rows)
    with pytest.raises(gramline.InputError, match=r"columns = \{ features = "):
        project.run()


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
    assert project.did() == ["promote lm", "survey main", "compare lm", "draw lm"]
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
