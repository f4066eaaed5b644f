"""The most probable topics and mixtures, by EM with momentum.

The objective is Σ log p(token) + α Σ log θ + η Σ log φ, for each token. A step with momentum that
would lower it is taken again without, so it never falls.
"""

from typing import NamedTuple

import numpy as np

from gramline.core.arrays import Arrays, Float32Array, Float64Array, frozen
from gramline.core.spill import Spill
from gramline.core.threads import parallel_map
from gramline.kernels import kernel
from gramline.models.common.shards import Shards
from gramline.models.text.bags import Bags
from gramline.models.topics.expectation import Work, ahead, in_lanes, sweep, table_for
from gramline.models.topics.params import TopicsParams

_MOMENTUM = 0.9


class Counts(NamedTuple):
    """Expected tokens for each topic, after the last step and the one before it."""

    now: Float32Array
    before: Float32Array


class Fit:
    def __init__(self, shards: Shards, counts: Float32Array, params: TopicsParams) -> None:
        """`counts` has a row for each word and a column for each topic, to start from."""
        self._shards, self._params = shards, params
        self._tokens = sum(int(shard["counts"].sum()) for shard in shards)
        self._words = Counts(counts, counts.copy())
        self._phi = table_for(*counts.shape)
        space, topics = Spill(1 / 8), counts.shape[1]
        self._documents = [_no_counts(space, len(own["offsets"]) - 1, topics) for own in shards]
        self._run = 0  # Steps since the momentum was last dropped.
        self.objective = -np.inf

    @property
    def counts(self) -> Float32Array:
        return self._words.now

    @property
    def mixtures(self) -> list[Float32Array]:
        """For each shard, its documents' expected tokens in each topic."""
        return [own.now for own in self._documents]

    def settle(self, steps: int) -> None:
        """Brings the mixtures into line with the topics, which stay as they are."""
        for _ in range(steps):
            self._try(0.0)
            self._documents = [Counts(*own[::-1]) for own in self._documents]

    def step(self) -> None:
        momentum = min(_MOMENTUM, max(self._run - 1, 0) / (self._run + 2))
        objective = self._try(momentum)
        if objective < self.objective and momentum:
            self._run, objective = 0, self._try(0.0)
        if objective >= self.objective:  # Otherwise only rounding is left.
            self.objective, self._run = objective, self._run + 1
            self._words = Counts(*self._words[::-1])
            self._documents = [Counts(*own[::-1]) for own in self._documents]

    def _try(self, momentum: float) -> float:
        """The objective at the counts carried on by `momentum`. The next counts go to `before`."""
        params, topics, phi = self._params, self.counts.shape[1], self._phi
        log_phis = _normalize(*self._words, momentum, params.eta, np.zeros(topics), phi)

        def expect(job: tuple[Arrays, Counts]) -> tuple[float, Float32Array]:
            bags = Bags(**job[0])
            work = Work.of(bags, phi, learning=True)
            log_thetas = sweep(bags, frozen(in_lanes(phi)), *job[1], momentum, params.alpha, work)
            logs = np.log(work.chances, out=work.chances)
            np.multiply(logs, bags.counts, out=logs, dtype=np.float32)
            objective = params.alpha * log_thetas + logs.sum(dtype=np.float64)
            return objective, work.pulls.reshape(phi.shape)

        results = parallel_map(expect, zip(self._shards, self._documents, strict=True))
        objective, pulls = next(results)
        for own, own_pulls in results:
            objective += own
            pulls += own_pulls
        np.multiply(pulls[:, :topics], phi[:, :topics], out=self._words.before)
        return float(objective + params.eta * log_phis) / self._tokens


def _no_counts(space: Spill, documents: int, topics: int) -> Counts:
    return Counts(*space.zeros(2 * documents * topics, np.float32).reshape(2, documents, topics))


@kernel
def _normalize(
    now: Float32Array,
    before: Float32Array,
    momentum: float,
    eta: float,
    totals: Float64Array,
    phi: Float32Array,
) -> float:
    """The M-step for the topics. Gives Σ log φ."""
    for word in range(len(now)):
        for k in range(totals.size):
            phi[word, k] = ahead(now[word, k], before[word, k], momentum) + eta
            totals[k] += phi[word, k]
    logs, products = 0.0, np.ones(totals.size)
    for word in range(len(now)):
        for k in range(totals.size):
            phi[word, k] /= totals[k]
            products[k] *= phi[word, k]
        if word % 16 == 15 or word == len(now) - 1:  # Sixteen factors cannot underflow.
            for k in range(totals.size):
                logs, products[k] = logs + np.log(products[k]), 1.0
    return logs
