"""Estimates in nats of the source's entropy, which the words of a sample understate."""

import numpy as np
from numpy.typing import ArrayLike

from gramline.core.arrays import Float64Array
from gramline.evaluation.entropy.spectrum import Spectrum, shannon


def coverage(spectrum: Spectrum) -> float:
    """The chance that the next word has been seen (Good 1953), kept above 0."""
    return 1 - min(spectrum.words_with_count(1), spectrum.tokens - 1) / spectrum.tokens


def miller_madow(spectrum: Spectrum) -> float:
    return shannon(spectrum) + (spectrum.types - 1) / (2 * spectrum.tokens)


def chao_shen(spectrum: Spectrum) -> float:
    """Probabilities shrunk by the coverage, with each term divided by its chance of being seen."""
    p = coverage(spectrum) * spectrum.probabilities
    with np.errstate(divide="ignore"):
        p_observed = -np.expm1(spectrum.tokens * np.log1p(-p))
    return float(spectrum.words @ (p * np.log(1 / p) / p_observed))


def chao_wang_jost(spectrum: Spectrum) -> float:
    """The unbiased part, and then the tail that words seen once and twice predict."""
    n, once, twice = spectrum.tokens, spectrum.words_with_count(1), spectrum.words_with_count(2)
    unbiased = spectrum.words @ (spectrum.probabilities * (_digamma(n) - _digamma(spectrum.counts)))
    if not once:
        return float(unbiased)
    a = 2 * twice / ((n - 1) * once + 2 * twice) if twice else 2 / ((n - 1) * (once - 1) + 2)
    return float(unbiased + once / n * _tail(a, n))


def _digamma(counts: ArrayLike) -> Float64Array:
    """ψ(x) = ψ(x + 32) - Σ 1/(x + i), where the asymptotic series is exact to rounding.

    Importing SciPy for this would take as long as all the rest of a small table.
    """
    x = np.asarray(counts, np.float64)
    y = x + 32
    series = np.log(y) - 0.5 / y - np.polyval([-1 / 240, 1 / 252, -1 / 120, 1 / 12, 0], y**-2)
    return np.asarray(series - (1 / np.add.outer(x, np.arange(32))).sum(axis=-1))


def _tail(a: float, n: int) -> float:
    """The sum over r ≥ n of z^(r-n+1) / r, for z = 1 - a.

    The usual form takes n terms and cancels badly. This one is z ∫ e^(-nt) / (1 - z e^(-t)) dt,
    by the trapezium rule in ln(nt).
    """
    step = 0.125
    t = np.exp(np.arange(-80, 4, step)) / n
    return float((1 - a) * step * np.sum(t * np.exp(-n * t) / (a - (1 - a) * np.expm1(-t))))
