"""EM from k-means++ starts, and the choice among starts and among numbers of clusters."""

from typing import NamedTuple

import numpy as np

from gramline.core.arrays import Arrays, Float64Array
from gramline.models.common.features import padded
from gramline.models.common.gaussians import tiles
from gramline.models.common.gaussians.mixture import Family, Gaussians, expect, maximize
from gramline.models.common.gaussians.points import add_shards, filled, variances
from gramline.models.common.shards import Shards
from gramline.models.common.trace import Trace

LLOYD_ITERATIONS = 10
LLOYD_TOLERANCE = 5e-3  # The least gain that is worth another, as a share of the squared distances.
START_ITERATIONS = 40
START_TOLERANCES = (5e-4, 1e-2)  # The least and the most.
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
        moments = shards.sum(expect, gaussians.density._asdict())
        gaussians = maximize(moments, gaussians.means, family)
        trace.record(moments["log_likelihood"] / moments["counts"].sum())
    return Fit(gaussians, float(moments["log_likelihood"]))


class Search:
    """Short fits to a sample, which choose where EM on all the rows will start."""

    def __init__(self, sample: Float64Array, family: Family, trace: Trace, seed: int) -> None:
        self._sample, self._family, self._trace, self._seed = sample, family, trace, seed
        # Gains far below what BIC charges for a cluster change no choice.
        cluster_penalty = family.parameters(1) * np.log(len(sample)) / (2 * len(sample))
        self._tolerance = float(np.clip(cluster_penalty / 4, *START_TOLERANCES))
        self._shards = add_shards(Shards(), sample)
        self._filled = filled(sample)  # Any of these rows can be a cluster's centre.
        self._deviations = np.sqrt(variances(sample) + family.floors)

    def best_start(self, clusters: int, starts: range) -> Fit:
        """The fit with the lowest BIC. It has no more clusters than there are distinct points."""
        fits = []
        for number in starts if clusters > 1 else starts[:1]:
            # Columns may be in one unit or in many, so starts take turns at assuming each.
            scales = self._deviations
            if number % 2 or self._family.form == "spherical":
                scales = np.full_like(scales, scales.max())
            random = np.random.default_rng([self._seed, clusters, number])
            start = self._k_means(self._seeds(clusters, scales, random), scales)
            phase = f"{clusters} clusters, start {number + 1}"
            stopping = START_ITERATIONS, self._tolerance
            fits.append(run_em(self._shards, start, self._family, self._trace, phase, *stopping))
        return min(fits, key=self.bic)

    def best_count(self, most: int, restarts: int) -> tuple[Fit, list[tuple[int, float]]]:
        """The fit with the lowest BIC, and the BIC of each number of clusters that was tried.

        The numbers grow by a quarter at a time. Then those beside the best are filled in. Where
        starts are costly, only the winning number gets all of them.
        """
        bics: dict[int, float] = {}
        work = len(self._sample) * self._family.parameters(1)
        starts = range(min(restarts, max(SEARCH_WORK // work, 1)))
        best = self.best_start(1, starts)
        bics[1], clusters = self.bic(best), 1

        def attempt(clusters: int, starts: range) -> None:
            nonlocal best
            fit = self.best_start(clusters, starts)
            bics[clusters] = min(self.bic(fit), bics.get(clusters, np.inf))
            best = min(best, fit, key=self.bic)

        while clusters < most and sum(count > best.clusters for count in bics) < PATIENCE:
            clusters = min(clusters + max(clusters // 4, 1), most)
            attempt(clusters, starts)
        while untried := {max(best.clusters - 1, 1), min(best.clusters + 1, most)} - set(bics):
            attempt(min(untried), starts)
        if len(starts) < restarts and best.clusters > 1:
            attempt(best.clusters, range(len(starts), restarts))
        return best, sorted(bics.items())

    def bic(self, fit: Fit) -> float:
        """-2 log-likelihood + parameters × ln rows (Schwarz 1978).

        A cluster of a few rows can shrink onto them and reach any likelihood at all. So its rows
        are credited with no higher a peak density than the average cluster has.
        """
        gaussians, rows = fit.gaussians, len(self._sample)
        counts, heights = gaussians.weights * rows, gaussians.peaks - np.log(gaussians.weights)
        undersized = self._family.undersized(counts)
        if undersized.all():
            usual_height = -np.log(np.sqrt(2 * np.pi) * self._deviations).sum()
        else:
            usual_height = np.average(heights[~undersized], weights=counts[~undersized])
        excess = (counts * np.maximum(heights - usual_height, 0))[undersized].sum()
        penalty = self._family.parameters(len(counts)) * np.log(rows)
        return float(penalty - 2 * (fit.log_likelihood - excess))

    def _seeds(
        self, clusters: int, scales: Float64Array, random: np.random.Generator
    ) -> Float64Array:
        """k-means++ (Arthur and Vassilvitskii 2007), taking the best of several draws each time."""
        chosen = [random.integers(len(self._sample))]
        nearest = self._distances(self._filled[chosen], scales)[0]
        while len(chosen) < clusters and nearest.any():
            cumulative = np.cumsum(nearest)
            draws = random.random(3 + int(2 * np.log(clusters))) * cumulative[-1]
            candidates = np.searchsorted(cumulative, draws, "right").clip(max=len(nearest) - 1)
            after = np.minimum(self._distances(self._filled[candidates], scales), nearest)
            best = after.sum(axis=1).argmin()
            chosen.append(candidates[best])
            nearest = after[best]
        return self._filled[chosen]

    def _distances(self, centres: Float64Array, scales: Float64Array) -> Float64Array:
        """Half the squared distance in the columns that a row has, as [centre, row]."""
        if self._filled is not self._sample:
            offsets = ((self._sample - centre) / scales for centre in centres)
            return np.array([np.nansum(offset**2, axis=1) / 2 for offset in offsets])
        factors = np.tile(1 / scales, (len(centres), 1))
        density = tiles.Density(centres, factors, peaks=np.zeros(len(centres)))
        by_shard = []
        for shard in self._shards:
            joints = tiles.log_joints(shard["points"], density).transpose(1, 0, 2)
            by_shard.append(joints.reshape(len(centres), -1)[:, : shard["rows"][0]])
        return -np.concatenate(by_shard, axis=1)

    def _k_means(self, centres: Float64Array, scales: Float64Array) -> Gaussians:
        """Lloyd's iterations, and then the Gaussian of each cell."""
        clusters, width = centres.shape
        factors = np.tile(_HARD / scales, (clusters, 1))

        def cell_moments(factors: Float64Array) -> Arrays:
            density = tiles.Density(centres, factors, peaks=np.zeros(clusters))
            return self._shards.sum(expect, density._asdict())

        for _ in range(LLOYD_ITERATIONS):
            moments = cell_moments(factors)
            shifts = moments["first"] / np.maximum(moments["counts"], 1)[:, None]
            centres = centres + shifts
            gain = ((moments["first"] * shifts) / scales**2).sum()
            if gain <= LLOYD_TOLERANCE * (moments["second"] / scales**2).sum():
                break
        if self._family.full:
            factors = factors[:, :, None] * np.eye(width, padded(width))
        return maximize(cell_moments(factors), centres, self._family)
