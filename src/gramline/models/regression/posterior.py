"""From sums of products to coefficients and their uncertainty.

The noise variance σ² has the prior 1/σ², and the intercept a flat one. Each other coefficient has
the prior N(0, σ²/λ). With λ = 0 the posterior mean is the least-squares estimate, and its
intervals are the classical ones.
"""

from typing import NamedTuple

import numpy as np

from gramline.core.arrays import Arrays, BoolArray, Float64Array
from gramline.core.errors import InputError
from gramline.models.regression.doubles import Doubles, eliminate
from gramline.models.regression.params import RegressionParams
from gramline.models.regression.sums import Sums
from gramline.models.regression.terms import Basis

SUM_ERROR = 1e-25  # Of a sum of squares, relative to its size, with room to spare.
INPUT_ERROR = 1e-15  # Of a value in a file, likewise.
NEARLY_COLLINEAR = 1e-9  # Of a term's variance, the share that the others leave unexplained.


class Posterior(NamedTuple):
    """`weights` and `whitener` are for terms φ in `basis`; the rest is in the user's units.

    A new target is weights · φ + noise √(1 + |whitener φ|²) t, with `freedom` degrees for t.
    """

    basis: Basis
    weights: Float64Array
    whitener: Float64Array
    estimates: Float64Array
    std_errors: Float64Array
    noise: float
    freedom: int
    prior: float
    notes: list[str]

    @property
    def arrays(self) -> Arrays:
        names = "weights", "whitener", "estimates", "std_errors"
        return self.basis._asdict() | {name: getattr(self, name) for name in names}


def solve(sums: Sums, params: RegressionParams) -> Posterior:
    """Elimination turns [A | I] into [D L' | L⁻¹], where A = L D L'.

    The target is A's last column, so the last pivot is the residual sum of squares, and the last
    row of L⁻¹ is (-weights, 1).
    """
    size, plain = len(sums.terms), Basis.plain(len(sums.terms.features))
    bayesian = params.prior not in ("none", 0)
    sums = sums.moved(plain) if bayesian and not params.standardize else sums.centred()
    if not np.isfinite(sums.products.high).all():
        raise OverflowError
    prior, penalties = _penalties(sums, params) if bayesian else (0.0, np.zeros(size))
    matrix = _beside_identity(sums.products.plus(Doubles.of(np.diag([*penalties, 0.0]))))
    notes = [f"The evidence chose the prior {prior:.3g}."] * (params.prior == "auto")
    kept = _eliminate_terms(matrix, sums, bayesian, notes)
    freedom = sums.rows - int(sums.terms.intercept if bayesian else kept.sum())
    if not freedom:
        notes.append("No rows are left to measure the noise, so there are no intervals.")

    pivots = np.diagonal(matrix.high)
    noise = float(np.sqrt(max(pivots[size], 0) / freedom)) if freedom else np.nan
    roots = np.where(kept, np.abs(pivots[:size]), np.inf)[:, None] ** 0.5
    inverse = matrix.changed(lambda part: part[:, size + 1 :])
    users = sums.terms.conversion(sums.basis, plain).transposed().times(inverse.transposed()).high.T
    std_errors = noise * np.hypot.reduce(users[:size, :size] / roots, axis=0, initial=0)
    if not np.isfinite(users).all():
        raise OverflowError
    return Posterior(
        sums.basis,
        -inverse.high[size, :size],
        inverse.high[:size, :size] / roots,
        0.0 - users[size, :size],
        np.where(kept, std_errors, np.nan),
        noise,
        freedom,
        prior,
        notes,
    )


def _beside_identity(square: Doubles) -> Doubles:
    identity = Doubles.of(np.eye(len(square.high)))
    return Doubles(np.hstack([square.high, identity.high]), np.hstack([square.low, identity.low]))


def _eliminate_terms(matrix: Doubles, sums: Sums, bayesian: bool, notes: list[str]) -> BoolArray:
    """Which terms were kept. A pivot is what is left of a term beside those before it.

    A product that adds nothing, such as the square of a 0/1 column, is left out. A column that
    adds nothing is the user's to remove, since that changes what the other coefficients mean.
    """
    terms, size = sums.terms, len(sums.terms)
    if sums.rows < size and not bayesian:
        raise InputError(
            f"{size:,} terms need at least as many rows, but there are {sums.rows:,}. "
            'Use fewer features or a lower degree, or set prior to "auto".'
        )
    squares, names = np.diagonal(matrix.high)[:size].copy(), terms.names
    linear = slice(int(terms.intercept), terms.intercept + len(terms.features))
    errors = SUM_ERROR * squares
    if not bayesian:
        errors[linear] += sums.rows * (INPUT_ERROR * sums.basis.centres / sums.basis.scales) ** 2
    kept = np.ones(size, np.bool_)
    faults: list[str] = []
    close: list[str] = []
    for k in range(size):
        pivot, shares = matrix.high[k, k], matrix.high[k, size + 1 : -1] ** 2
        kept[k] = pivot > shares @ errors
        if kept[k]:
            eliminate(*matrix, k)
        if k < linear.stop and not (kept[k] and pivot > NEARLY_COLLINEAR * squares[k]):
            parts = np.flatnonzero(shares[:k] * squares[:k] > 1e-8 * squares[k] + 1e4 * errors[k])
            listed = ", ".join(f'"{names[j]}"' for j in parts if terms.products[j])
            relation = f"a linear combination of {listed}" if listed else "constant"
            if kept[k]:
                close.append(f'"{names[k]}" is nearly {relation}')
            else:
                faults.append(f'"{names[k]}" is {relation}')
    if faults:
        raise InputError(
            f"Some columns are collinear, so their coefficients are not determined: "
            f"{_some(faults, '; ')}. Leave out the first column of each, or "
            + ("raise prior." if bayesian else 'set prior to "auto".')
        )
    if close:
        notes.append(f"Nearly collinear columns have unsteady coefficients: {_some(close, '; ')}.")
    if dropped := [f'"{names[k]}"' for k in np.flatnonzero(~kept)]:
        notes.append(f"Collinear with earlier terms, and so left out: {_some(dropped, ', ')}.")
    return kept


def _some(items: list[str], separator: str) -> str:
    return separator.join(items[:8] + [f"and {len(items) - 8} more"] * (len(items) > 8))


def _penalties(sums: Sums, params: RegressionParams) -> tuple[float, Float64Array]:
    """λ, and what the prior adds to each term's sum of squares."""
    first, size = int(sums.terms.intercept), len(sums.terms)
    matrix = _beside_identity(sums.products)
    if first:
        eliminate(*matrix, 0)
    spread = matrix.high[first:, first : size + 1]
    variances = np.diagonal(spread)[:-1] / sums.rows
    units = np.where(variances > 0, variances, 1) if params.standardize else np.ones(size - first)
    prior = params.prior
    if isinstance(prior, str):
        roots = np.sqrt([*units, 1.0])
        prior = _best_prior(spread / np.outer(roots, roots), sums.rows - first)
    return prior, np.concatenate([np.zeros(first), prior * units])


def _best_prior(spread: Float64Array, freedom: int) -> float:
    """The λ with the highest evidence (MacKay 1992), to within 1%.

    2 ln p(y | λ) = -Σ ln(1 + eᵢ/λ) - freedom × ln(y'y - Σ zᵢ² / (eᵢ + λ)) + a constant, where Φ'Φ
    has the eigenvalues e, and z is Φ'y along its eigenvectors.
    """
    values, vectors = np.linalg.eigh(spread[:-1, :-1])
    values, along = np.maximum(values, 0), vectors.T @ spread[:-1, -1]
    priors = (values[-1] or 1.0) * np.logspace(-14, 6, 2400)
    left = spread[-1, -1] - (along**2 / (values + priors[:, None])).sum(axis=1)
    left = np.maximum(left, max(1e-14 * spread[-1, -1], 1e-300))
    evidence = -np.log1p(values / priors[:, None]).sum(axis=1) - freedom * np.log(left)
    return float(priors[evidence.argmax()])
