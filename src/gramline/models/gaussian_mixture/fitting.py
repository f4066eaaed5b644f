"""EM from k-means++ starts, and the choice among starts and among numbers of clusters."""

from typing import NamedTuple

import numpy as np

from gramline.core.arrays import Arrays, Float64Array
from gramline.models.common.shards import Shards
from gramline.models.common.trace import Trace
from gramline.models.gaussian_mixture import tiles
from gramline.models.gaussian_mixture.gaussians import Family, Gaussians, expect, maximize
from gramline.models.gaussian_mixture.points import add_shards, variances

LLOYD_ITERATIONS = 10
START_ITERATIONS = 40
START_TOLERANCES = (5e-4, 1e-2)
PATIENCE = 3  # Numbers of clusters in a row that BIC rejects, before the search ends.
SEARCH_WORK = 1_200_000  # Starts × rows × a cluster's parameters, for each number that is tried.
_HARD = 1e6  # Distances this many times larger make each posterior 0 or 1, as k-means needs.


class Fit(NamedTuple):
    gaussians: Gaussians
    log_likelihood: float  # In total, before the last M-step.

    @property
    def clusters(self) -> int:
        return len(self.gaussians.weights)


def run_em(
    shards: Shards,
    gaussians: Gaussians,
    family: Family,
    trace: Trace,
    phase: str,
    iterations: int,
    tolerance: float,
) -> Fit:
    for _ in trace.iterate(phase, iterations, tolerance):
        moments = shards.sum(expect, gaussians.density)
        gaussians = maximize(moments, gaussians.means, family)
        trace.record(moments["log_likelihood"] / moments["counts"].sum())
    return Fit(gaussians, float(moments["log_likelihood"]))


class Search:
    """Short runs of EM on a sample. The winner goes on to all the rows."""

    def __init__(self, sample: Float64Array, family: Family, trace: Trace, seed: int) -> None:
        self._sample, self._family, self._trace, self._seed = sample, family, trace, seed
        # Gains far below what BIC charges for a cluster change no choice.
        charge = family.parameters(1) * np.log(len(sample)) / (2 * len(sample))
        self._tolerance = float(np.clip(charge / 4, *START_TOLERANCES))
        self._shards = add_shards(Shards(), sample)
        self._deviations = np.sqrt(variances(sample) + family.floors)

    def best_start(self, clusters: int, starts: range) -> Fit:
        """It has fewer clusters than were asked for if there are fewer distinct points."""
        fits = []
        for number in starts if clusters > 1 else starts[:1]:
            # Columns may be in one unit or in many, so starts take turns at assuming each.
            scales = self._deviations
            if number % 2 or self._family.form == "spherical":
                scales = np.full_like(scales, scales.max())
            random = np.random.default_rng([self._seed, clusters, number])
            start = self._k_means(self._seeds(clusters, scales, random), scales)
            phase = f"{clusters} clusters, start {number + 1}"
            limits = START_ITERATIONS, self._tolerance
            fits.append(run_em(self._shards, start, self._family, self._trace, phase, *limits))
        return min(fits, key=self.bic)

    def best_count(self, most: int, restarts: int) -> tuple[Fit, list[tuple[int, float]]]:
        """The fit with the lowest BIC, and the BIC of each number of clusters that was tried.

        The numbers grow by a quarter at a time. Then those beside the best are filled in. Where
        starts are costly, only the winning number gets all of them.
        """
        scores: dict[int, float] = {}
        work = len(self._sample) * self._family.parameters(1)
        starts = range(min(restarts, max(SEARCH_WORK // work, 1)))
        best = self.best_start(1, starts)
        scores[1], clusters = self.bic(best), 1

        def attempt(clusters: int, starts: range) -> None:
            nonlocal best
            fit = self.best_start(clusters, starts)
            scores[clusters] = min(self.bic(fit), scores.get(clusters, np.inf))
            best = min(best, fit, key=self.bic)

        while clusters < most and sum(count > best.clusters for count in scores) < PATIENCE:
            clusters = min(clusters + max(clusters // 4, 1), most)
            attempt(clusters, starts)
        while untried := {max(best.clusters - 1, 1), min(best.clusters + 1, most)} - set(scores):
            attempt(min(untried), starts)
        if len(starts) < restarts and best.clusters > 1:
            attempt(best.clusters, range(len(starts), restarts))
        return best, sorted(scores.items())

    def bic(self, fit: Fit) -> float:
        """-2 log-likelihood + parameters × ln rows (Schwarz 1978).

        A cluster of a few rows can shrink onto them for any likelihood at all. Its rows are
        credited with no more density than the average cluster gives to its own.
        """
        gaussians, rows = fit.gaussians, len(self._sample)
        counts, heights = gaussians.weights * rows, gaussians.peaks - np.log(gaussians.weights)
        starved = self._family.starved(counts)
        usual = -np.log(np.sqrt(2 * np.pi) * self._deviations).sum()
        if not starved.all():
            usual = np.average(heights[~starved], weights=counts[~starved])
        unearned = (counts * np.maximum(heights - usual, 0))[starved].sum()
        penalty = self._family.parameters(len(counts)) * np.log(rows)
        return float(penalty - 2 * (fit.log_likelihood - unearned))

    def _seeds(
        self, clusters: int, scales: Float64Array, random: np.random.Generator
    ) -> Float64Array:
        """k-means++ (Arthur and Vassilvitskii 2007), taking the best of several draws each time."""
        chosen = [random.integers(len(self._sample))]
        nearest = self._distances(self._sample[chosen], scales)[0]
        while len(chosen) < clusters and nearest.any():
            ends = np.cumsum(nearest)
            draws = random.random(3 + int(2 * np.log(clusters))) * ends[-1]
            candidates = np.minimum(np.searchsorted(ends, draws, "right"), len(ends) - 1)
            after = np.minimum(self._distances(self._sample[candidates], scales), nearest)
            best = after.sum(axis=1).argmin()
            chosen.append(candidates[best])
            nearest = after[best]
        return self._sample[chosen]

    def _distances(self, centres: Float64Array, scales: Float64Array) -> Float64Array:
        """Half the squared distance, as [centre, row]."""
        factors = np.tile(1 / scales, (len(centres), 1))
        parts = []
        for shard in self._shards:
            joints = tiles.log_joints(shard["points"], centres, factors, np.zeros(len(centres)))
            parts.append(joints.transpose(1, 0, 2).reshape(len(centres), -1)[:, : shard["rows"][0]])
        return -np.concatenate(parts, axis=1)

    def _k_means(self, centres: Float64Array, scales: Float64Array) -> Gaussians:
        """Lloyd's iterations, and then the Gaussian of each cell."""
        clusters, width = centres.shape
        factors = np.tile(_HARD / scales, (clusters, 1))

        def cells(factors: Float64Array) -> Arrays:
            density = {"means": centres, "factors": factors, "peaks": np.zeros(clusters)}
            return self._shards.sum(expect, density)

        for _ in range(LLOYD_ITERATIONS):
            moments = cells(factors)
            shifts = moments["first"] / np.maximum(moments["counts"], 1)[:, None]
            centres = centres + shifts
            # The gain in the mean squared distance, as a share of that distance.
            gain = ((moments["first"] * shifts) / scales**2).sum()
            if gain <= 5e-3 * (moments["second"] / scales**2).sum():
                break
        if self._family.full:
            factors = factors[:, :, None] * np.eye(width, tiles.padded(width))
        return maximize(cells(factors), centres, self._family)
