"""The distribution of the observed words, and its entropies in nats."""

import math
from typing import NamedTuple, Self

import numpy as np

from gramline.core.arrays import Array, Float64Array, Int64Array


class Spectrum(NamedTuple):
    """Counts of counts, which are all that any figure needs: `words[i]` occur `counts[i]` times."""

    counts: Int64Array  # Distinct, and falling.
    words: Int64Array

    @classmethod
    def of(cls, counts: Array) -> Self:
        distinct, words = np.unique(counts[counts > 0].astype(np.int64), return_counts=True)
        return cls(distinct[::-1], words[::-1])

    @property
    def tokens(self) -> int:
        return int(self.counts @ self.words)

    @property
    def types(self) -> int:
        return int(self.words.sum())

    @property
    def probabilities(self) -> Float64Array:
        return self.counts / self.tokens

    def words_with_count(self, count: int) -> int:
        return int(self.words[self.counts == count].sum())

    def top(self, size: int) -> "Spectrum":
        """The commonest words."""
        words = np.diff(np.minimum(np.cumsum(self.words), size), prepend=0)
        return Spectrum(self.counts[words > 0], words[words > 0])

    def count_at(self, ranks: Int64Array) -> Int64Array:
        """The count of the word at each rank, from 1."""
        return self.counts[np.searchsorted(np.cumsum(self.words), ranks)]


def shannon(spectrum: Spectrum) -> float:
    p = spectrum.probabilities
    return float(spectrum.words @ (p * np.log(1 / p)))


def renyi(spectrum: Spectrum, alpha: float) -> float:
    """ln(Σ p^α) / (1 - α), with its limits at 1 and infinity. Its exponential is a Hill number."""
    p = spectrum.probabilities
    if alpha == 1:
        return shannon(spectrum)
    if alpha == math.inf:
        return math.log(1 / p[0])
    if abs(alpha - 1) < 0.25:
        # Σ p^α is nearly 1 here, so summing its difference from 1 keeps the precision.
        excess = spectrum.words @ (p * np.expm1((alpha - 1) * np.log(p)))
        return math.log1p(excess) / (1 - alpha) + 0.0
    # With the largest term taken out, no power underflows to nothing.
    rest = math.log(spectrum.words @ (p / p[0]) ** alpha)
    return (alpha * math.log(p[0]) + rest) / (1 - alpha) + 0.0  # Adding 0.0 turns -0.0 into 0.0.


def z_entropy(spectrum: Spectrum, alpha: float, a: float, b: float) -> float:
    """G(ln Σ p^α) / (1 - α) for G(t) = (e^(at) - e^(bt)) / (a - b) (Tempesta 2016).

    It is Tsallis's entropy at a = 1 and b = 0, and Rényi's where both are 0.
    """
    entropy = renyi(spectrum, alpha)
    if alpha == 1 or a == b == 0:
        return entropy
    t = (1 - alpha) * entropy
    with np.errstate(over="ignore"):
        return float((np.expm1(a * t) - np.expm1(b * t)) / (a - b) / (1 - alpha)) + 0.0


def tsallis(spectrum: Spectrum, alpha: float) -> float:
    """(Σ p^α - 1) / (1 - α)."""
    return z_entropy(spectrum, alpha, 1, 0)
