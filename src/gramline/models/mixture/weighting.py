"""Weights that depend on the context, from a network with one hidden layer (Neubig and Dyer 2016).

The network never sees the word that is predicted, so the mixture is still a distribution.
"""

from typing import NamedTuple, Self

import numpy as np

from gramline.core.arrays import Array, Arrays, Float32Array, Float64Array, Int32Array, Int64Array
from gramline.models.common.row_cache import Questions, earlier
from gramline.models.common.trace import Trace
from gramline.models.text.sentences import UNK

HIDDEN_UNITS = 64
_LEAST_WORD_COUNT = 10  # A rarer previous word gets no vector of its own.
_MOST_WORD_VECTORS = 500
_STEP_TOKENS = 256
_PASSES = 6
_LEARNING_RATE = 0.006
_WEIGHT_DECAY = 0.2
_MOST_DEVIATIONS = 4  # A feature that is further from its mean than this is cut off.
_LEAST_FIRST_WEIGHT = 1e-4
_PLACES_AT_ONCE = 1 << 12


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
        weights = priors * np.exp(np.clip(units @ self.output + self.bias, -30, 30))
        return units, weights / weights.sum(axis=1, keepdims=True)


def fit(
    evidence: Evidence, probs: Float64Array, size: int, seed: int, trace: Trace, phase: str
) -> Weighting:
    """The weighting under which the words are likeliest, by Adam with a falling step size.

    `probs` has a row for each place, with each distribution's probability for its word. It starts
    from the priors, so a short text moves it only a little.
    """
    random = np.random.default_rng(seed)
    network = _untrained(evidence, size, random)
    inputs = network.standardized(evidence.features)
    vectors = network.vector_of_word[evidence.previous]
    scales = probs.max(axis=1, keepdims=True)
    scaled = np.maximum(probs / scales, 1e-12).astype(np.float32)
    learnt = network.word_vectors, network.hidden, network.output, network.bias
    momenta, squares = ([np.zeros_like(array) for array in learnt] for _ in range(2))
    steps_per_pass, step = -(-len(probs) // _STEP_TOKENS), 0
    for _ in trace.iterate(phase, _PASSES):
        log_likelihood = np.log(scales).sum()
        for places in np.array_split(random.permutation(len(probs)), steps_per_pass):
            batch = inputs[places], vectors[places], evidence.priors[places], scaled[places]
            gradients, batch_likelihood = _gradients(network, *batch)
            log_likelihood += batch_likelihood
            rate = _LEARNING_RATE * (1 - step / (_PASSES * steps_per_pass))
            step += 1
            for array, gradient, momentum, square in zip(
                learnt, gradients, momenta, squares, strict=True
            ):
                momentum += 0.1 * (gradient - momentum)
                square += 0.01 * (gradient**2 - square)
                spread = np.sqrt(square / (1 - 0.99**step)) + 1e-6
                array += rate * (momentum / (1 - 0.9**step) / spread - _WEIGHT_DECAY * array)
        trace.record(log_likelihood / len(probs))
    return network


def _untrained(evidence: Evidence, size: int, random: np.random.Generator) -> Weighting:
    counts = np.bincount(evidence.previous, minlength=size)
    common = np.argsort(-counts, kind="stable")[:_MOST_WORD_VECTORS]
    common = common[counts[common] >= _LEAST_WORD_COUNT]
    vector_of_word = np.zeros(size, np.int32)  # All other words share the first vector.
    vector_of_word[common] = 1 + np.arange(len(common))
    width, distributions = evidence.features.shape[1], evidence.priors.shape[1]
    return Weighting(
        means=evidence.features.mean(axis=0),
        deviations=np.maximum(evidence.features.std(axis=0), 0.1),
        vector_of_word=vector_of_word,
        word_vectors=np.zeros((1 + len(common), HIDDEN_UNITS), np.float32),
        hidden=random.normal(0, 0.5 / width**0.5, (width, HIDDEN_UNITS)).astype(np.float32),
        output=np.zeros((HIDDEN_UNITS, distributions), np.float32),
        bias=np.zeros(distributions, np.float32),
    )


def _gradients(
    network: Weighting, inputs: Array, vectors: Int32Array, priors: Array, probs: Array
) -> tuple[list[Array], float]:
    """The mean log-likelihood's gradient for each learnt array, and the total log-likelihood."""
    units, weights = network.forward(inputs, vectors, priors)
    joint = weights * probs
    mixed = joint.sum(axis=1, keepdims=True)
    # A distribution's score should rise by as much as its posterior exceeds its weight.
    at_output = (joint / mixed - weights) / len(inputs)
    at_units = (at_output @ network.output.T) * (1 - units**2)
    cells = (vectors[:, None] * HIDDEN_UNITS + np.arange(HIDDEN_UNITS)).ravel()
    by_word = np.bincount(cells, at_units.ravel(), network.word_vectors.size).astype(np.float32)
    gradients = [by_word.reshape(-1, HIDDEN_UNITS), inputs.T @ at_units, units.T @ at_output]
    return [*gradients, at_output.sum(axis=0)], float(np.log(mixed).sum())
