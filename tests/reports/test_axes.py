from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gramline.reports.page import wording
from gramline.reports.page.axes import MOST_TICKS, Axis

SUFFIXES = {"k": "e3", "M": "e6", "B": "e9", "T": "e12", ",": "", "−": "-"}


def labels(scale, *values):
    return [text for _, text in Axis(scale, np.array(values, float), 0.03).ticks()]


@given(
    st.sampled_from(["linear", "integer", "log"]),
    st.lists(st.floats(-1e30, 1e30) | st.sampled_from([np.nan, np.inf]), max_size=4),
)
def test_labels_are_few_and_distinct_and_say_where_they_stand(scale, values):
    axis = Axis(scale, np.array(values, float), 0.03)
    ticks = axis.ticks()
    assert len({text for _, text in ticks}) == len(ticks) <= MOST_TICKS
    for place, text in ticks:
        said = float(text.translate(str.maketrans(SUFFIXES)))
        assert -1e-6 <= place <= 1 + 1e-6
        assert axis.place(np.array([said]))[0] == pytest.approx(place, abs=0.01)


def test_labels_are_round():
    assert labels("linear", 0, 0.31) == ["0", "0.1", "0.2", "0.3"]
    assert labels("linear", 0, 1.6e6) == ["0", "500k", "1M", "1.5M"]
    assert labels("log", 1, 1e4) == ["1", "10", "100", "1k", "10k"]
    assert labels("version", 1, 2) == ["v1", "v2"]
    assert labels("linear", 1, 1) == ["0.90", "0.95", "1.00"]
    year = [datetime(2026, 1, 1, tzinfo=UTC), datetime(2026, 12, 1, tzinfo=UTC)]
    assert labels("time", *(t.timestamp() for t in year)) == ["2026", "Apr", "Jul", "Oct"]


def test_figures_read_well():
    numbers = [wording.number(x) for x in (2.0, -0.012345, 999.96, 12345.6, np.inf, None)]
    assert numbers == ["2", "−0.01235", "1000", "12,346", "∞", "–"]
    assert [wording.size(n) for n in (0, 999, 999_999, 1_500_000)] == [
        "0 B",
        "999 B",
        "1 MB",
        "1.5 MB",
    ]
    assert [wording.duration(s) for s in (0.25, 59.7, 3700)] == ["0.25 s", "1 min 0 s", "1 h 1 min"]
    assert [wording.percent(x) for x in (0, 0.0123, 0.5, 1)] == ["0%", "1.2%", "50%", "100%"]
