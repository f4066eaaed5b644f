"""What the overview says has changed."""

import numpy as np

from gramline.reports.page import overview
from gramline.reports.state import Inputs, ProjectState
from gramline.reports.tables.records import Row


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
    assert np.flatnonzero(inputs.has(np.arange(10))).tolist() == [2, 3, 4, 7]
