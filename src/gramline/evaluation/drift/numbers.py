"""What is usual for columns of numbers, and how a batch compares."""

import math

import numpy as np
import pyarrow as pa

from gramline.core.arrays import BoolArray, Float64Array, Int64Array
from gramline.evaluation.drift.measures import Measure, Moved
from gramline.evaluation.drift.shares import Allowance, UsualShares
from gramline.models.roles import feature_matrix

TAIL = 0.02  # The usual range leaves out this share of the values at each end.
MANY_VALUES = 40  # With this many distinct values, a fence is two ranges out. With more, nearer.
SMALL = 0.1  # The usual small values are this share of those that are not 0.
SHRUNK = 4  # A value is also wild if it is this many times nearer to 0 than the usual small ones.
TRENDING = 0.9  # A column that rises, or falls, in this share of its steps has no usual range.
STUCK_ROWS = 20  # A history is cut into blocks of this many rows, to look for repeated values.
FEW_VALUES = 0.25  # A column is not stuck on a value if this share of nearby rows usually agree.


class UsualNumbers:
    def __init__(self, history: pa.Array, batch_offsets: Int64Array) -> None:
        values = _matrix(history)
        ordered = np.sort(values, axis=0)
        low, high = _quantiles(ordered, TAIL, 1 - TAIL)
        sizes = np.sort(np.where(values == 0, np.nan, np.abs(values)), axis=0)
        (small,) = _quantiles(sizes, SMALL)
        has_range = (high > low) & ~_trending(values)
        # A fence with few distinct values behind it stands further out.
        distinct = 1 + (ordered[1:] > ordered[:-1]).sum(axis=0)
        ranges = 1 + MANY_VALUES / distinct
        with np.errstate(over="ignore"):
            self._low = np.where(has_range, low - ranges * (high - low), -np.inf)
            self._high = np.where(has_range, high + ranges * (high - low), np.inf)
        self._small = np.where(has_range, small / (SHRUNK * ranges), 0)
        stuck = _stuck(values, STUCK_ROWS)
        self._can_stick = stuck.mean(axis=0) < FEW_VALUES
        # Among many columns, one or another repeats a value by chance.
        wider = Allowance(rise=0.25, standard_errors=3 + np.log(values.shape[1]) / 4)
        self._shares = {
            name: UsualShares(odd, batch_offsets, wider if name == "stuck_values" else Allowance())
            for name, odd in self._odd_cells(values, stuck).items()
        }

    def measure(self, numbers: pa.Array) -> list[Measure]:
        values = _matrix(numbers)
        odd_cells = self._odd_cells(values, _stuck(values, len(values)))
        return [self._shares[name].worst(name, odd) for name, odd in odd_cells.items()]

    def moved(self, numbers: pa.Array, most: int) -> list[Moved]:
        return []

    def _odd_cells(self, values: Float64Array, stuck: BoolArray) -> dict[str, BoolArray]:
        shrunk = (np.abs(values) < self._small) & (values != 0)
        return {
            "missing_values": np.isnan(values),
            "wild_values": (values < self._low) | (values > self._high) | shrunk,
            "stuck_values": stuck & self._can_stick,
        }


def _matrix(numbers: pa.Array) -> Float64Array:
    """Whatever is not a finite number is NaN."""
    if pa.types.is_fixed_size_list(numbers.type):
        values, present = feature_matrix(numbers)
        return np.where(np.isfinite(values) & present[:, None], values, np.nan)
    values = numbers.to_numpy(zero_copy_only=False)[:, None]
    return np.where(np.isfinite(values), values, np.nan)


def _quantiles(ordered: Float64Array, *levels: float) -> Float64Array:
    """Of each sorted column, without its NaNs. `nanquantile` would loop over them in Python."""
    last = np.maximum(np.isfinite(ordered).sum(axis=0) - 1, 0)
    places = np.rint(np.outer(levels, last)).astype(int)
    return np.take_along_axis(ordered, places, axis=0)


def _trending(values: Float64Array) -> BoolArray:
    """Which columns move one way, like a time or a serial number."""
    lag = max(len(values) // 4, 1)
    later, earlier = values[lag:], values[:-lag]
    rises, falls = (later > earlier).sum(axis=0), (later < earlier).sum(axis=0)
    return np.asarray(np.maximum(rises, falls) >= TRENDING * (rises + falls))


def _stuck(values: Float64Array, block_rows: int) -> BoolArray:
    """Which cells hold the commonest value of their column, in each block of rows."""
    rows, width = values.shape
    blocks = np.full((math.ceil(rows / block_rows), block_rows, width), np.nan)
    blocks.reshape(-1, width)[:rows] = values
    ordered = np.sort(blocks, axis=1)
    places = np.arange(block_rows)[:, None]
    starts_run = ordered != np.roll(ordered, 1, axis=1)
    # For each sorted cell, how many before it have the same value.
    repeats = places - np.maximum.accumulate(places * starts_run, axis=1)
    commonest = np.take_along_axis(ordered, repeats.argmax(axis=1, keepdims=True), axis=1)
    stuck = (blocks == commonest) & (repeats.max(axis=1, keepdims=True) >= 2)
    return np.asarray(stuck.reshape(-1, width)[:rows])
