"""Metrics from statistics that add up over rows, with bootstrap intervals."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from gramline.core.arrays import Array, Arrays, Float64Array
from gramline.kernels import vector_kernel
from gramline.kernels.hashing import mix

BLOCKS = 2048
REPLICATES = 1000
_TAIL_SHARE = 0.025  # On each side of a 95% interval.


class Metric(NamedTuple):
    """`formula` takes the totals of `statistics`, in that order, as arrays of equal shape."""

    name: str
    meaning: str  # In plain words, for the report and the reference.
    higher_is_better: bool
    statistics: tuple[str, ...]
    formula: Callable[..., Array] = np.divide

    def of(self, totals: Mapping[str, Array]) -> Array:
        """Its value, given the totals of its statistics."""
        with np.errstate(all="ignore"):
            return np.asarray(self.formula(*(totals[name] for name in self.statistics)))


class Estimate(NamedTuple):
    """A value with its 95% interval, over `n` rows."""

    metric: str
    value: float
    low: float
    high: float
    n: int


class Tally:
    """Sums of each row's statistics, in constant memory.

    Row i adds to block i mod 2048, and the bootstrap draws blocks. Up to 2048 rows that is the
    ordinary bootstrap. Two tallies of the same rows share their draws, which pairs them.
    """

    def __init__(self, metrics: Iterable[Metric]) -> None:
        self._metrics = tuple(metrics)
        self._sums: dict[str, Float64Array] = {}
        self.counted = dict.fromkeys((metric.name for metric in self._metrics), 0)
        self.rows = 0

    def add(self, statistics: Arrays) -> None:
        """Takes the statistics of the next rows, as `evaluate` gives them."""
        rows = len(next(iter(statistics.values()), ()))
        blocks = (self.rows + np.arange(rows)) % BLOCKS
        self.rows += rows
        for name, values in statistics.items():
            sums = self._sums.setdefault(name, np.zeros(BLOCKS))
            # Rows are added one by one, so that rounding does not depend on how they were cut.
            np.add.at(sums, blocks, np.asarray(values, np.float64))
        for metric in self._metrics:
            if all(name in statistics for name in metric.statistics):
                counted = np.logical_or.reduce([statistics[n] != 0 for n in metric.statistics])
                self.counted[metric.name] += int(counted.sum())

    @property
    def totals(self) -> Arrays:
        """The sum of each statistic over all rows so far."""
        return {name: np.asarray(sums.sum()) for name, sums in self._sums.items()}

    @property
    def measured(self) -> list[Metric]:
        """The metrics that these rows give a value for, the gate's first."""
        totals = self.totals
        return [m for m in self._metrics if self.counted[m.name] and not np.isnan(m.of(totals))]

    def estimates(self) -> list[Estimate]:
        """Each measured metric, with its 95% bootstrap interval."""
        totals, replicates = self.totals, self._replicates()
        return [
            self._estimate(metric, metric.of(totals), metric.of(replicates))
            for metric in self.measured
        ]

    def minus(self, other: "Tally", metric: Metric) -> Estimate:
        """This tally's metric less that of another on the same rows, by paired bootstrap."""
        with np.errstate(invalid="ignore"):
            value = metric.of(self.totals) - metric.of(other.totals)
            draws = metric.of(self._replicates()) - metric.of(other._replicates())
        return self._estimate(metric, value, draws)

    def _replicates(self) -> Arrays:
        used = max(min(self.rows, BLOCKS), 1)
        sums = np.array([by_block[:used] for by_block in self._sums.values()]).reshape(-1, used)
        replicates = np.empty((len(sums), REPLICATES))
        _resample(sums, replicates)
        return dict(zip(self._sums, replicates, strict=True))

    def _estimate(self, metric: Metric, value: Array, draws: Array) -> Estimate:
        draws = np.sort(draws[np.isfinite(draws)])
        tail = int(_TAIL_SHARE * len(draws))
        low, high = (draws[tail], draws[-1 - tail]) if len(draws) else (value, value)
        return Estimate(
            metric.name, float(value), float(low), float(high), self.counted[metric.name]
        )


@vector_kernel
def _resample(sums: Float64Array, replicates: Float64Array) -> None:
    """Each statistic's total over blocks drawn with replacement, once for each replicate."""
    blocks = sums.shape[1]
    drawn = np.zeros(blocks)
    for replicate in range(replicates.shape[1]):
        for draw in range(blocks):
            uniform = mix(replicate * blocks + draw + 1) >> np.uint64(32)
            drawn[uniform * np.uint64(blocks) >> np.uint64(32)] += 1
        for statistic in range(len(sums)):
            by_block, total = sums[statistic], 0.0
            for block in range(blocks):
                total += drawn[block] * by_block[block]
            replicates[statistic, replicate] = total
        for block in range(blocks):
            drawn[block] = 0
