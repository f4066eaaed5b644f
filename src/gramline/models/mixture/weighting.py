"""Weights that depend on the context, from a network with one hidden layer (Neubig and Dyer 2016).

The network never sees the word that is predicted, so the mixture is still a distribution.
"""

from typing import NamedTuple, Self

import numpy as np

from gramline.core.arrays import Array, Arrays, Float32Array, Float64Array, Int32Array, Int64Array
from gramline.models.common.row_cache import Questions, earlier
from gramline.models.text.sentences import UNK

_MOST_DEVIATIONS = 4  # A feature that is further from its mean than this is cut off.
_LEAST_FIRST_WEIGHT = 1e-4
_MOST_LOG_FACTOR = 30  # The network changes a prior by no more than exp of this, either way.
_PLACES_AT_ONCE = 1 << 10


class Evidence(NamedTuple):
    """What is known at each place in a text, before its word. Each array has a row for a place."""

    features: Float32Array
    previous: Int32Array  # The id of the word before.
    priors: Float32Array  # For each distribution, a first guess at its weight. 0 rules it out.

    @classmethod
    def of(cls, questions: Questions, features: list[Array], priors: list[Array]) -> Self:
        """From arrays with a column for each place."""
        previous = earlier(questions.ids, questions.lines, 1, UNK)
        return cls(np.vstack(features, dtype="f4").T, previous, np.vstack(priors, dtype="f4").T)

    def take(self, places: Array | slice) -> "Evidence":
        return Evidence(self.features[places], self.previous[places], self.priors[places])


class Weighting(NamedTuple):
    means: Float32Array
    deviations: Float32Array
    vector_of_word: Int32Array
    # The rest is learnt.
    word_vectors: Float32Array
    hidden: Float32Array
    output: Float32Array
    bias: Float32Array

    @classmethod
    def from_arrays(cls, arrays: Arrays, name: str) -> Self:
        return cls(*(arrays[f"{name}_{field}"] for field in cls._fields))

    def to_arrays(self, name: str) -> Arrays:
        return {f"{name}_{field}": array for field, array in self._asdict().items()}

    def mix(self, evidence: Evidence, probs: Float64Array, places: Int64Array) -> Float64Array:
        """`probs` has a row for each distribution, and a column for a word at each of `places`."""
        return np.asarray(np.einsum("qd,dq->q", self.weights(evidence)[places], probs))

    def weights(self, evidence: Evidence) -> Float64Array:
        """A row for each place, which sums to 1. The first distribution always has a share."""
        weights = np.empty(evidence.priors.shape)
        for start in range(0, len(weights), _PLACES_AT_ONCE):
            places = slice(start, start + _PLACES_AT_ONCE)
            features, previous, priors = evidence.take(places)
            # Single precision would round differently for different sizes of batch.
            inputs = self.standardized(features).astype(np.float64)
            _, weights[places] = self.forward(inputs, self.vector_of_word[previous], priors)
        weights *= 1 - _LEAST_FIRST_WEIGHT
        weights[:, 0] += _LEAST_FIRST_WEIGHT
        return weights

    def standardized(self, features: Float32Array) -> Float32Array:
        return np.clip(
            (features - self.means) / self.deviations, -_MOST_DEVIATIONS, _MOST_DEVIATIONS
        )

    def forward(self, inputs: Array, vectors: Int32Array, priors: Array) -> tuple[Array, Array]:
        """The hidden units and the weights."""
        units = np.tanh(inputs @ self.hidden + self.word_vectors[vectors])
        log_factors = np.clip(units @ self.output + self.bias, -_MOST_LOG_FACTOR, _MOST_LOG_FACTOR)
        weights = priors * np.exp(log_factors)
        return units, weights / weights.sum(axis=1, keepdims=True)
