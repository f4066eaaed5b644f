"""What the overview concludes, and what it tells people to run."""

import shlex
from datetime import UTC, datetime, timedelta

import pytest

from gramline.reports.page import overview
from gramline.reports.state import Inputs, ProjectState
from gramline.reports.tables.records import Row

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)


def steps(*descriptions):
    """Each is "run flow step status", a minute after the one before."""
    return [
        dict(zip(("run", "flow", "step", "status"), text.split(), strict=True))
        | {"started": NOON + timedelta(minutes=i), "seconds": 1.0}
        for i, text in enumerate(descriptions)
    ]


@pytest.mark.parametrize(
    ("runs", "headline"),
    [
        ([], "Nothing has run yet"),
        (["1 update train done"], "All is well"),
        (["1 update ingest refused", "1 update train failed"], "2 steps failed"),
        (["1 update train failed", "1 update train done"], "All is well"),
        (["1 update train failed", "2 update export done"], "All is well"),
        (["1 update train failed", "2 arrivals ingest done"], "1 step failed"),
        (["1 arrivals ingest failed", "2 arrivals ingest done"], "All is well"),
    ],
)
def test_a_failure_stands_until_it_is_made_good(tables_of, runs, headline):
    assert overview.headline(ProjectState(tables_of(runs=steps(*runs)))).text == headline


@pytest.mark.parametrize(
    ("statuses", "headline"),
    [
        (["promoted", "held"], "1 model is held"),
        (["superseded", "held", "promoted"], "All is well"),
        (["promoted", "rolled back"], "All is well"),
        (["retired"], "All is well"),
        (["revoked"], "1 model has no version in use"),
    ],
)
def test_only_the_newest_version_can_wait_for_a_decision(tables_of, statuses, headline):
    versions = [{"model": "lm", "version": i, "status": s} for i, s in enumerate(statuses, 1)]
    assert overview.headline(ProjectState(tables_of(versions=versions))).text == headline


def test_commands_survive_the_shell(generate):
    def name(word):
        return f"{word} it's $HOME; *"

    findings = overview.findings(ProjectState(generate(days=3, name=name)))
    commands = [shlex.split(c) for f in findings for remedy in f.remedies for c in remedy.commands]
    assert [words[1:] for words in commands] == [
        ["run"],
        ["acknowledge", name("crawl"), "--batch", "3"],
        ["run"],
        ["discard", name("crawl"), "--batch", "3"],
        ["run"],
        ["promote", name("model-0") + "@3"],
    ]


def test_changes_are_those_of_the_last_run_alone(history):
    changes = list(overview.changes(ProjectState(history)))
    assert [(change.tag, change.subject) for change in changes] == [
        ("rejects", "crawl"),
        ("held", "model-0"),
        ("promoted", "model-1"),
        ("promoted", "model-2"),
    ]
    assert "from 1 file" in changes[0].text
    assert "worse than v7" in changes[1].text
    assert "better than v7" in changes[2].text


def test_many_routine_promotions_share_a_line(generate):
    _, held, promoted = overview.changes(ProjectState(generate(days=2, models=7)))
    assert (held.subject, promoted.subject, promoted.text) == ("model-0", "6 models", "6 better")


def test_lineage_has_the_batches_in_a_versions_ranges():
    inputs = Inputs.of(Row(inputs='{"batches": [[7, 7], [2, 4]]}'))
    assert [batch for batch in range(10) if inputs.has(batch)] == [2, 3, 4, 7]
