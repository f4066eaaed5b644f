"""The leading singular vectors of a matrix, by subspace iteration from a random start.

Halko, Martinsson and Tropp 2011.
"""

from typing import Any

import numpy as np

from gramline.core.arrays import Float32Array

OVERSAMPLING = 10  # Extra vectors, which make the wanted ones converge sooner.
_LEAST_EIGENVALUE = 1e-9  # Relative to the largest. Smaller ones are rounding errors.


def singular_vectors(
    matrix: Any, most: int, iterations: int, random: np.random.Generator
) -> Float32Array:
    """The right singular vectors of a dense or sparse matrix, as columns, up to its rank."""
    basis = random.standard_normal((matrix.shape[1], most + OVERSAMPLING), np.float32)
    for _ in range(iterations):
        basis = _orthonormal(matrix.T @ _orthonormal(matrix @ basis))
    return basis[:, :most]


def _orthonormal(columns: Float32Array) -> Float32Array:
    """The left singular vectors of a tall matrix, largest first."""
    tall = columns.astype(np.float64)
    values, vectors = np.linalg.eigh(tall.T @ tall)
    kept = np.flatnonzero(values > _LEAST_EIGENVALUE * values.max(initial=0))[::-1]
    return np.asarray(tall @ (vectors[:, kept] / np.sqrt(values[kept])), np.float32)
