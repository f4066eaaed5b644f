import numpy as np
import pytest

from gramline.models.metrics import Metric, Tally

MEAN = Metric("mean", "The mean.", True, ("sum", "rows"))


def tally(values, pieces=3):
    found = Tally([MEAN])
    for piece in np.array_split(values, pieces):
        found.add({"sum": piece, "rows": np.ones(len(piece))})
    return found


def test_estimates_are_the_same_to_the_last_bit_however_the_rows_were_cut():
    values = np.random.default_rng(0).normal(0, 1, 50_000)
    assert tally(values, pieces=1).estimates() == tally(values, pieces=7).estimates()


@pytest.mark.parametrize("rows", [400, 50_000])
def test_the_interval_of_a_mean_is_the_normal_one(rows):
    values = np.random.default_rng(0).normal(5, 2, rows)
    ((_, value, low, high, n),) = tally(values).estimates()
    assert (value, n) == (pytest.approx(values.mean()), rows)
    assert high - low == pytest.approx(2 * 1.96 * values.std() / np.sqrt(rows), rel=0.12)


def test_pairing_finds_a_difference_far_below_the_rows_spread():
    random = np.random.default_rng(0)
    first = random.normal(0, 10, 500)
    second = first + random.normal(0.1, 0.1, 500)
    difference = tally(second).minus(tally(first), MEAN)
    assert 0.08 < difference.low < difference.value < difference.high < 0.12
