"""Learning a `Weighting` from held-out text, with Adam (Kingma and Ba 2015)."""

import math

import numpy as np

from gramline.core.arrays import Array, Float32Array, Float64Array, Int32Array
from gramline.kernels import kernel
from gramline.models.common.trace import Trace
from gramline.models.mixture.weighting import Evidence, Weighting

HIDDEN_UNITS = 64
_LEAST_WORD_COUNT = 10  # A rarer previous word gets no vector of its own.
_MOST_WORD_VECTORS = 500
_STEP_TOKENS = 256
_PASSES = 6
_LEARNING_RATE = 0.006
_WEIGHT_DECAY = 0.2
_MEAN_MEMORY, _SQUARE_MEMORY = 0.9, 0.99  # Adam's two betas.
_LEAST_SPREAD = 1e-6  # Adam's epsilon.


def fit(
    evidence: Evidence, probs: Float64Array, size: int, seed: int, trace: Trace, phase: str
) -> Weighting:
    """The weighting under which the words are likeliest, with a falling step size.

    `probs` has a row for each place, with each distribution's probability for its word. It starts
    from the priors, so a short text moves it only a little.
    """
    random = np.random.default_rng(seed)
    network = _untrained(evidence, size, random)
    inputs = np.ascontiguousarray(network.standardized(evidence.features))
    priors = np.ascontiguousarray(evidence.priors)
    vectors = network.vector_of_word[evidence.previous]
    scales = probs.max(axis=1, keepdims=True)
    scaled = np.maximum(probs / scales, 1e-12).astype(np.float32)
    learnt = network.word_vectors, network.hidden, network.output, network.bias
    all_moments = [np.zeros((2, array.size), np.float32) for array in learnt]
    steps_per_pass, step = -(-len(probs) // _STEP_TOKENS), 0
    for _ in trace.iterate(phase, _PASSES):
        log_likelihood = np.log(scales).sum()
        for places in np.array_split(random.permutation(len(probs)), steps_per_pass):
            batch = inputs[places], vectors[places], priors[places], scaled[places]
            gradients, batch_likelihood = _gradients(network, *batch)
            log_likelihood += batch_likelihood
            rate = _LEARNING_RATE * (1 - step / (_PASSES * steps_per_pass))
            step += 1
            for array, gradient, moments in zip(learnt, gradients, all_moments, strict=True):
                _ascend(array.ravel(), gradient.ravel(), moments, step, rate)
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
    by_word = np.zeros_like(network.word_vectors)
    _add_rows(at_units, vectors, by_word)
    gradients = [by_word, inputs.T @ at_units, units.T @ at_output, at_output.sum(axis=0)]
    return gradients, float(np.log(mixed).sum())


@kernel
def _add_rows(rows: Float32Array, places: Int32Array, sums: Float32Array) -> None:
    """`np.add.at(sums, places, rows)`, which is far slower."""
    for i in range(places.size):
        row, total = rows[i], sums[places[i]]
        for column in range(row.size):
            total[column] += row[column]


@kernel
def _ascend(
    values: Float32Array, gradient: Float32Array, moments: Float32Array, step: int, rate: float
) -> None:
    """One step of Adam. `moments` has the running means of the gradient and of its square."""
    means, squares = moments[0], moments[1]
    # The running means start from 0, and these factors make up for that.
    mean_factor, square_factor = 1 / (1 - _MEAN_MEMORY**step), 1 / (1 - _SQUARE_MEMORY**step)
    for i in range(values.size):
        means[i] += (1 - _MEAN_MEMORY) * (gradient[i] - means[i])
        squares[i] += (1 - _SQUARE_MEMORY) * (gradient[i] * gradient[i] - squares[i])
        spread = math.sqrt(squares[i] * square_factor) + _LEAST_SPREAD
        values[i] += rate * (means[i] * mean_factor / spread - _WEIGHT_DECAY * values[i])
