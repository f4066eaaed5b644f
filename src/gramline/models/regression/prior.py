"""The Gaussian prior on the coefficients, and its choice by the evidence."""

import numpy as np

from gramline.core.arrays import Float64Array
from gramline.models.regression.doubles import eliminate
from gramline.models.regression.params import RegressionParams
from gramline.models.regression.sums import Sums


def penalties_of(sums: Sums, params: RegressionParams) -> tuple[float, Float64Array]:
    """λ, and what the prior adds to each term's sum of squares."""
    first, size = int(sums.terms.intercept), len(sums.terms)
    matrix = sums.products.beside_identity()
    if first:
        eliminate(*matrix, 0)
    scatter = matrix.high[first:, first : size + 1]
    variances = np.diagonal(scatter)[:-1] / sums.rows
    units = np.where(variances > 0, variances, 1) if params.standardize else np.ones(size - first)
    prior = params.prior
    if isinstance(prior, str):
        roots = np.sqrt([*units, 1.0])
        prior = _best_prior(scatter / np.outer(roots, roots), sums.rows - first)
    return prior, np.concatenate([np.zeros(first), prior * units])


def _best_prior(scatter: Float64Array, freedom: int) -> float:
    """The λ with the highest evidence (MacKay 1992), to within 1%.

    2 ln p(y | λ) = -Σ ln(1 + eᵢ/λ) - freedom × ln(y'y - Σ zᵢ² / (eᵢ + λ)) + a constant, where Φ'Φ
    has the eigenvalues e, and z is Φ'y along its eigenvectors.
    """
    values, vectors = np.linalg.eigh(scatter[:-1, :-1])
    values, z = np.maximum(values, 0), vectors.T @ scatter[:-1, -1]
    priors = (values[-1] or 1.0) * np.logspace(-14, 6, 2400)
    residual = scatter[-1, -1] - (z**2 / (values + priors[:, None])).sum(axis=1)
    residual = np.maximum(residual, max(1e-14 * scatter[-1, -1], 1e-300))
    evidence = -np.log1p(values / priors[:, None]).sum(axis=1) - freedom * np.log(residual)
    return float(priors[evidence.argmax()])
