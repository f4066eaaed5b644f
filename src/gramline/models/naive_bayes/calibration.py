"""From scores to calibrated probabilities: of the rows given 0.8, about 80% are right.

Naive Bayes counts related words as independent evidence, and the more so the longer the row.
So logit = temperature × size^power × score + trust × log prior, fitted to held-out rows.
"""

from typing import NamedTuple

import numpy as np

from gramline.core.arrays import Array, Float64Array, Int64Array

# The precision of a Gaussian prior on each coefficient, which steadies a fit to few rows.
_PRECISION = np.array([0.01, 2.0, 2.0])
_MOST_STEPS = 30
_LEAST_GAIN = 0.05  # In nats over all rows. The fit stops when a step promises less.
_FIRST_SPAN = 10  # In nats: how far apart a row's logits are before fitting, on average.
_LEAST_LOGIT = -60  # Any lower would give denormal numbers, which are slow.


class Calibration(NamedTuple):
    log_temperature: float = 0.0
    power: float = 0.0
    trust: float = 1.0  # The weight of the prior.
    # A row's size is clipped to the range that was fitted, and divided by its geometric middle.
    smallest: float = 1.0
    largest: float = 1.0

    @classmethod
    def raw(cls, form: str) -> "Calibration":
        """The textbook rule, in which the complement form has no prior."""
        return cls(trust=float(form == "multinomial"))

    def log_sizes(self, sizes: Float64Array) -> Float64Array:
        middle = np.sqrt(self.smallest * self.largest)
        return np.asarray(np.log(np.clip(sizes, self.smallest, self.largest) / middle))

    def scales(self, sizes: Float64Array) -> Float64Array:
        return np.exp(self.log_temperature + self.power * self.log_sizes(sizes))

    def logits(self, scores: Array, sizes: Float64Array, log_prior: Float64Array) -> Float64Array:
        """A row with no known n-gram gets the prior unchanged."""
        trust = np.where(sizes > 0, self.trust, 1)
        return np.asarray(self.scales(sizes)[:, None] * scores + trust[:, None] * log_prior)


class Trial(NamedTuple):
    """Held-out rows as one candidate model scores them."""

    scores: Array  # [label, row], since NumPy is slow along a short last axis.
    sizes: Float64Array
    labels: Int64Array
    log_prior: Float64Array

    def measure(self, calibration: Calibration) -> tuple[float, float]:
        """The accuracy and the log loss."""
        logits = self._logits(calibration)[1]
        true_logits = self._at_true_label(logits)
        accuracy = np.mean((true_logits == 0) / (logits == 0).sum(0))  # A tie is a guess.
        return float(accuracy), float(np.mean(np.log(np.exp(logits).sum(0)) - true_logits))

    def first_guess(self) -> Calibration:
        smallest, largest = np.quantile(self.sizes, [0.01, 0.99]).tolist()
        span = float(np.ptp(self.scores, axis=0).mean())
        log_temperature = float(np.log(_FIRST_SPAN / max(span, 1e-6)))
        return Calibration(log_temperature, smallest=smallest, largest=largest)

    def calibrate(self) -> Calibration:
        """Gauss-Newton steps, halved until the loss falls."""
        best = self.first_guess()
        origin, step, least_loss = np.array(best[:3]), np.zeros(3), np.inf
        for _ in range(_MOST_STEPS):
            coefficients = np.array(best[:3]) + step
            tried = Calibration._make([*coefficients.tolist(), best.smallest, best.largest])
            offset = coefficients - origin
            loss, gradient, curvature = self._loss_and_derivatives(tried)
            loss += _PRECISION @ offset**2 / 2
            if loss > least_loss:
                step /= 2
                continue
            best, least_loss = tried, loss
            gradient += _PRECISION * offset
            step = -np.linalg.solve(curvature + np.diag(_PRECISION), gradient)
            if -gradient @ step < _LEAST_GAIN:
                break
            step /= max(1, np.abs(step).max())
        return best

    def _logits(self, calibration: Calibration) -> tuple[Array, Array]:
        evidence = self.scores * calibration.scales(self.sizes).astype(np.float32)
        logits = evidence + (calibration.trust * self.log_prior).astype(np.float32)[:, None]
        logits -= logits.max(0)
        return evidence, logits

    def _at_true_label(self, values: Array) -> Array:
        return np.asarray(values[self.labels, np.arange(len(self.labels))])

    def _target_mean(self, values: Array) -> Array:
        """The mean under a target that doubts each label by 1 / (rows + 2), as Platt's does.

        Otherwise rows that are all classified right would drive the temperature to infinity.
        """
        doubt = 1 / (len(self.labels) + 2)
        return np.asarray((1 - doubt) * self._at_true_label(values) + doubt * values.mean(0))

    def _loss_and_derivatives(
        self, calibration: Calibration
    ) -> tuple[float, Float64Array, Float64Array]:
        """The loss, its gradient in the three coefficients, and their Fisher information."""
        evidence, logits = self._logits(calibration)
        prior = np.broadcast_to(self.log_prior.astype(np.float32)[:, None], logits.shape)
        probabilities = np.exp(np.maximum(logits, _LEAST_LOGIT))
        total = probabilities.sum(0)
        probabilities /= total
        evidence, prior = (term - (probabilities * term).sum(0) for term in (evidence, prior))
        evidence_variance, covariance, prior_variance = (
            np.einsum("lr,lr,lr->r", probabilities, *pair).astype(np.float64)
            for pair in ((evidence, evidence), (evidence, prior), (prior, prior))
        )
        slopes = np.stack([np.ones(len(total)), calibration.log_sizes(self.sizes)])
        gradient = -np.append(
            (slopes * self._target_mean(evidence)).sum(1), self._target_mean(prior).sum()
        )
        curvature = np.empty((3, 3))
        curvature[:2, :2] = np.einsum("ir,jr,r->ij", slopes, slopes, evidence_variance)
        mixed = (slopes * covariance).sum(1)
        curvature[2] = curvature[:, 2] = np.append(mixed, prior_variance.sum())
        loss = (np.log(total) - self._target_mean(logits)).sum(dtype=float)
        return float(loss), gradient, curvature
