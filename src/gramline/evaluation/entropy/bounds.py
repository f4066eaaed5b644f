"""Bounds on perplexity. Each is widened past rounding error, so it holds as it is printed."""

import math
from typing import NamedTuple

import numpy as np

from gramline.evaluation.entropy.spectrum import Spectrum, renyi

_SLACK = 1e-12


class Interval(NamedTuple):
    lower: float
    upper: float


def _outward(lower: float, upper: float) -> Interval:
    return Interval(lower * (1 - _SLACK), upper * (1 + _SLACK))


def hill_bounds(spectrum: Spectrum, above: float, below: float) -> Interval:
    """Hill numbers fall as the order rises, and perplexity is the one of order 1."""
    return _outward(math.exp(renyi(spectrum, above)), math.exp(renyi(spectrum, below)))


def top_bounds(spectrum: Spectrum, size: int) -> Interval:
    """From the probabilities of the `size` commonest words and the number of the others.

    The rest of the mass has least entropy in lumps as large as the last known probability, and
    most when it is spread evenly. For one word these are the Feder-Merhav and Fano bounds.
    """
    top, total = spectrum.top(size), spectrum.tokens
    head = float(top.words @ (top.counts / total * np.log(total / top.counts)))
    rest, last = total - top.tokens, int(top.counts[-1])

    def spread(count: int, words: float) -> float:
        """The entropy that `count` tokens add when `words` words share them equally."""
        return count / total * math.log(words * total / count) if count else 0.0

    lumps, remainder = divmod(rest, last)
    least = head + spread(lumps * last, lumps) + spread(remainder, 1)
    return _outward(math.exp(least), math.exp(head + spread(rest, spectrum.types - top.types)))


def compound_bounds(entropy: float, n: int) -> Interval:
    """(1 + H/n)^n ≤ e^H ≤ (1 + H/n)^(n + H/2), for H in nats."""
    step = math.log1p(entropy / n)
    return _outward(math.exp(n * step), math.exp((n + entropy / 2) * step))


def published_bounds(entropy: float, n: int) -> Interval:
    """H < 2^H ≤ (1 + H/n)^(n + H), for H in nats."""
    return _outward(entropy, math.exp((n + entropy) * math.log1p(entropy / n)))
