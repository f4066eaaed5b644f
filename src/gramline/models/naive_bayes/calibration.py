"""From scores to probabilities that mean what they say.

Naive Bayes counts related words as independent evidence, and the more so the longer the row.
So logit = temperature × size^power × score + trust × log prior, fitted to held-out rows.
"""

from typing import NamedTuple

import numpy as np

from gramline.core.arrays import Array, Float64Array, Int64Array

# The precision of a Gaussian prior on each coefficient, which steadies a fit to few rows.
_PRECISION = np.array([0.01, 2.0, 2.0])
_STEPS = 30


class Calibration(NamedTuple):
    log_temperature: float = 0.0
    power: float = 0.0
    trust: float = 1.0
    # Sizes are held to the range that was fitted, and measured against its middle.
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
        """A row with no known n-gram has the prior."""
        trust = np.where(sizes > 0, self.trust, 1)
        return np.asarray(self.scales(sizes)[:, None] * scores + trust[:, None] * log_prior)


class Trial(NamedTuple):
    """Held-out rows under one candidate. Labels run down, since NumPy is slow on short rows."""

    scores: Array
    sizes: Float64Array
    labels: Int64Array
    log_prior: Float64Array

    def measure(self, calibration: Calibration) -> tuple[float, float]:
        """The accuracy and the log loss."""
        logits = self._logits(calibration)[1]
        own = self._own(logits)
        accuracy = np.mean((own == 0) / (logits == 0).sum(0))  # A tie is a guess.
        return float(accuracy), float(np.mean(np.log(np.exp(logits).sum(0)) - own))

    def first_guess(self) -> Calibration:
        """Logits that span about ten nats."""
        guess = Calibration(0.0, 0.0, 1.0, *map(float, np.quantile(self.sizes, [0.01, 0.99])))
        span = float(np.ptp(self.scores, axis=0).mean())
        return guess._replace(log_temperature=float(np.log(10 / max(span, 1e-6))))

    def calibrate(self) -> Calibration:
        """Gauss-Newton steps, halved until the loss falls."""
        best = self.first_guess()
        origin, step, least = np.array(best[:3]), np.zeros(3), np.inf
        for _ in range(_STEPS):
            tried = Calibration._make([*(np.array(best[:3]) + step).tolist(), *best[3:]])
            away = np.array(tried[:3]) - origin
            loss, gradient, curvature = self._expand(tried)
            loss += _PRECISION @ away**2 / 2
            if loss > least:
                step /= 2
                continue
            best, least = tried, loss
            gradient += _PRECISION * away
            step = -np.linalg.solve(curvature + np.diag(_PRECISION), gradient)
            if -gradient @ step < 0.05:
                break
            step /= max(1, np.abs(step).max())
        return best

    def _logits(self, calibration: Calibration) -> tuple[Array, Array]:
        evidence = self.scores * calibration.scales(self.sizes).astype(np.float32)
        logits = evidence + (calibration.trust * self.log_prior).astype(np.float32)[:, None]
        logits -= logits.max(0)
        return evidence, logits

    def _own(self, values: Array) -> Array:
        return np.asarray(values[self.labels, np.arange(len(self.labels))])

    def _target(self, values: Array) -> Array:
        """The mean under a target that doubts each label by 1 / (rows + 2), as Platt's does.

        Otherwise rows that are all classified right would drive the temperature to infinity.
        """
        doubt = 1 / (len(self.labels) + 2)
        return np.asarray((1 - doubt) * self._own(values) + doubt * values.mean(0))

    def _expand(self, calibration: Calibration) -> tuple[float, Float64Array, Float64Array]:
        """The loss, its gradient in the three coefficients, and their Fisher information."""
        evidence, logits = self._logits(calibration)
        prior = np.broadcast_to(self.log_prior.astype(np.float32)[:, None], logits.shape)
        chances = np.exp(np.maximum(logits, -60))  # Denormal numbers would be slow.
        total = chances.sum(0)
        chances /= total
        evidence, prior = (part - (chances * part).sum(0) for part in (evidence, prior))
        spread, shared, own = (
            np.einsum("lr,lr,lr->r", chances, *pair).astype(np.float64)
            for pair in ((evidence, evidence), (evidence, prior), (prior, prior))
        )
        slopes = np.stack([np.ones(len(total)), calibration.log_sizes(self.sizes)])
        gradient = -np.append((slopes * self._target(evidence)).sum(1), self._target(prior).sum())
        curvature = np.empty((3, 3))
        curvature[:2, :2] = np.einsum("ir,jr,r->ij", slopes, slopes, spread)
        curvature[2] = curvature[:, 2] = np.append((slopes * shared).sum(1), own.sum())
        return float((np.log(total) - self._target(logits)).sum(dtype=float)), gradient, curvature
