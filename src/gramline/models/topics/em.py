"""The most probable topics and mixtures, by EM with momentum.

The objective is Σ log p(token) + α Σ log θ + η Σ log φ, divided by the number of tokens. A step
with momentum that would lower it is taken again without, so it never falls.
"""

from math import prod
from typing import NamedTuple

import numpy as np

from gramline.core.arrays import Arrays, Float32Array, frozen
from gramline.core.spill import Spill
from gramline.core.threads import parallel_map
from gramline.kernels import kernel
from gramline.models.common.shards import Shards
from gramline.models.text.bags import Bags
from gramline.models.topics.expectation import Buffers, extrapolate, in_lanes, sweep, table_for
from gramline.models.topics.params import TopicsParams

_MOST_MOMENTUM = 0.9
_FACTORS_PER_LOG = 16  # A product of this many probabilities cannot underflow.


class Counts(NamedTuple):
    """Expected tokens for each topic, after the last step and the one before it."""

    now: Float32Array
    before: Float32Array

    def swapped(self) -> "Counts":
        return Counts(self.before, self.now)


class EmFit:
    def __init__(self, shards: Shards, counts: Float32Array, params: TopicsParams) -> None:
        """`counts` has a row for each word and a column for each topic, to start from."""
        self._shards, self._params = shards, params
        self._tokens = sum(int(shard["counts"].sum()) for shard in shards)
        self._words = Counts(counts, counts.copy())
        self._phi = table_for(*counts.shape)
        spill, topics = Spill(1 / 8), counts.shape[1]
        shapes = [(2, len(shard["offsets"]) - 1, topics) for shard in shards]
        self._documents = [
            Counts(*spill.zeros(prod(shape), np.float32).reshape(shape)) for shape in shapes
        ]
        self._streak = 0  # Steps since the momentum was last dropped.
        self.objective = -np.inf

    @property
    def counts(self) -> Float32Array:
        return self._words.now

    @property
    def mixtures(self) -> list[Float32Array]:
        """For each shard, its documents' expected tokens in each topic."""
        return [counts.now for counts in self._documents]

    def settle(self, steps: int) -> None:
        """Brings the mixtures into line with the topics, which stay as they are."""
        for _ in range(steps):
            self._try_step(0.0)
            self._documents = [counts.swapped() for counts in self._documents]

    def step(self) -> None:
        momentum = min(_MOST_MOMENTUM, max(self._streak - 1, 0) / (self._streak + 2))
        objective = self._try_step(momentum)
        if objective < self.objective and momentum:
            self._streak, objective = 0, self._try_step(0.0)
        if objective >= self.objective:  # Otherwise only rounding is left.
            self.objective, self._streak = objective, self._streak + 1
            self._words = self._words.swapped()
            self._documents = [counts.swapped() for counts in self._documents]

    def _try_step(self, momentum: float) -> float:
        """The objective at the counts carried on by `momentum`. The next counts go to `before`."""
        params, topics, phi = self._params, self.counts.shape[1], self._phi
        log_phis = _normalize(self._words, momentum, params.eta, phi)

        def expect(job: tuple[Arrays, Counts]) -> tuple[float, Float32Array]:
            shard, counts = job
            bags = Bags(**shard)
            buffers = Buffers.of(bags, phi, learning=True)
            log_thetas = sweep(
                bags, frozen(in_lanes(phi)), *counts, momentum, params.alpha, buffers
            )
            logs = np.log(buffers.probabilities, out=buffers.probabilities)
            np.multiply(logs, bags.counts, out=logs, dtype=np.float32)
            objective = params.alpha * log_thetas + logs.sum(dtype=np.float64)
            return objective, buffers.phi_gradient.reshape(phi.shape)

        results = parallel_map(expect, zip(self._shards, self._documents, strict=True))
        objective, phi_gradient = next(results)
        for shard_objective, shard_gradient in results:
            objective += shard_objective
            phi_gradient += shard_gradient
        np.multiply(phi_gradient[:, :topics], phi[:, :topics], out=self._words.before)
        return float(objective + params.eta * log_phis) / self._tokens


@kernel
def _normalize(counts: Counts, momentum: float, eta: float, phi: Float32Array) -> float:
    """The M-step for the topics. Gives Σ log φ."""
    now, before = counts
    totals = np.zeros(now.shape[1])
    for word in range(len(now)):
        for k in range(totals.size):
            phi[word, k] = extrapolate(now[word, k], before[word, k], momentum) + eta
            totals[k] += phi[word, k]
    logs, products = 0.0, np.ones(totals.size)
    for word in range(len(now)):
        for k in range(totals.size):
            phi[word, k] /= totals[k]
            products[k] *= phi[word, k]
        if (word + 1) % _FACTORS_PER_LOG == 0 or word == len(now) - 1:
            for k in range(totals.size):
                logs, products[k] = logs + np.log(products[k]), 1.0
    return logs
