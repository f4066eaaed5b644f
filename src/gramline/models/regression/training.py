"""From rows to coefficients and their uncertainty.

The noise variance σ² has the prior 1/σ², and the intercept a flat one. Each other coefficient has
the prior N(0, σ²/λ). With λ = 0 the posterior mean is the least-squares estimate, and its
intervals are the classical ones.
"""

import numpy as np

from gramline.core.arrays import BoolArray
from gramline.core.errors import InputError
from gramline.models.common.features import Gaps, some_of
from gramline.models.contract import State
from gramline.models.dataset import Dataset
from gramline.models.regression.doubles import Doubles, eliminate
from gramline.models.regression.params import USUAL_LEVEL, RegressionParams
from gramline.models.regression.prior import penalties_of
from gramline.models.regression.sums import Sums, accumulate, categories_of
from gramline.models.regression.terms import Basis

SUM_ERROR = 1e-25  # A generous bound on the relative error of a sum of squares.
INPUT_ERROR = 1e-15  # And on that of a value in a file.
FAR_FROM_ZERO = 1e-6  # Targets are, if their variance is less than this share of their mean square.
# A term is named in a collinearity if its part passes this share of the whole, and so many errors.
LEAST_PART, LEAST_PART_ERRORS = 1e-8, 1e4
NEARLY_COLLINEAR = 1e-9  # The share of a term's variance that the others leave unexplained.


def train(data: Dataset, params: RegressionParams) -> State:
    """`weights` and `whitener` are for the terms φ in the saved basis; the rest is in users' units.

    A new target is weights · φ + noise √(1 + |whitener φ|²) t, with `freedom` degrees for t.
    """
    gaps, categories = Gaps(), categories_of(data, params)
    sums = accumulate(data, params, categories, gaps)
    try:
        state = _solve(sums, params, gaps.notes + categories.notes)
    except OverflowError:
        raise InputError(
            f"At degree {params.degree} the terms or their coefficients are too large for a "
            "float. Rescale the features, or lower the degree."
        ) from None
    state.meta["categories"] = categories.values
    return state


def t_quantile(freedom: int, level: float) -> float:
    """Half the width of the central interval that holds `level` of Student's t."""
    from scipy.special import stdtrit

    return float(stdtrit(freedom, (1 + level) / 2)) if freedom else 0.0


def _solve(sums: Sums, params: RegressionParams, notes: list[str]) -> State:
    """Elimination turns [A | I] into [D L' | L⁻¹], where A = L D L'.

    The target is A's last column, so the last pivot is the residual sum of squares, and the last
    row of L⁻¹ is (-weights, 1).
    """
    size, plain = len(sums.terms), Basis.plain(len(sums.terms.features))
    # r2 sums the targets about `origin`, since their variance loses its digits far from zero.
    target_squares = sums.products.high[-1, -1]
    far_from_zero = sums.rows * sums.target_mean**2 > (1 - FAR_FROM_ZERO) * target_squares
    bayesian = params.bayesian
    sums = sums.moved(plain) if bayesian and not params.standardize else sums.centred()
    if not np.isfinite(sums.products.high).all():
        raise OverflowError
    prior, penalties = penalties_of(sums, params) if bayesian else (0.0, np.zeros(size))
    matrix = sums.products.plus(Doubles.of(np.diag([*penalties, 0.0]))).beside_identity()
    if params.prior == "auto":
        notes.append(f"The evidence chose the prior {prior:.3g}.")
    kept = _eliminate_terms(matrix, sums, bayesian, notes)
    freedom = sums.rows - int(sums.terms.intercept if bayesian else kept.sum())
    if not freedom:
        notes.append("No rows are left to measure the noise, so there are no intervals.")

    pivots = np.diagonal(matrix.high)
    noise = float(np.sqrt(max(pivots[size], 0) / freedom)) if freedom else np.nan
    roots = np.where(kept, np.abs(pivots[:size]), np.inf)[:, None] ** 0.5
    inverse = matrix.rearranged(lambda array: array[:, size + 1 :])
    to_plain = sums.terms.conversion(sums.basis, plain)
    plain_inverse = to_plain.transposed().times(inverse.transposed()).high.T
    std_errors = noise * np.hypot.reduce(plain_inverse[:size, :size] / roots, axis=0, initial=0)
    if not np.isfinite(plain_inverse).all():
        raise OverflowError
    arrays = sums.basis._asdict() | {
        "weights": -inverse.high[size, :size],
        "whitener": inverse.high[:size, :size] / roots,
        "estimates": 0.0 - plain_inverse[size, :size],  # Negation would turn 0 into -0.
        "std_errors": np.where(kept, std_errors, np.nan),
    }
    meta = {
        "names": sums.terms.numeric,
        "rows": sums.rows,
        "noise": noise if freedom else None,
        "freedom": freedom,
        "prior": prior,
        "origin": sums.target_mean if far_from_zero else 0.0,
        "usual_reach": t_quantile(freedom, USUAL_LEVEL),  # Saves `apply` from importing SciPy.
    }
    return State(arrays, meta, notes=notes)


def _eliminate_terms(matrix: Doubles, sums: Sums, bayesian: bool, notes: list[str]) -> BoolArray:
    """Gives which terms were kept. A pivot is what the earlier terms leave unexplained of a term.

    A product that adds nothing, such as the square of a 0/1 column, is left out. So is such a 0/1
    column, like the last of a full set of indicators, which becomes their baseline. Any other
    column is the user's to remove, since that changes what the other coefficients mean.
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
    collinear: list[str] = []
    nearly: list[str] = []
    for k in range(size):
        pivot, squared_weights = matrix.high[k, k], matrix.high[k, size + 1 : -1] ** 2
        kept[k] = pivot > squared_weights @ errors
        if kept[k]:
            eliminate(*matrix, k)
        if k < linear.stop and not (kept[k] and pivot > NEARLY_COLLINEAR * squares[k]):
            negligible = LEAST_PART * squares[k] + LEAST_PART_ERRORS * errors[k]
            involved = np.flatnonzero(squared_weights[:k] * squares[:k] > negligible)
            listed = ", ".join(f'"{names[j]}"' for j in involved if terms.products[j])
            relation = f"a linear combination of {listed}" if listed else "constant"
            if kept[k]:
                nearly.append(f'"{names[k]}" is nearly {relation}')
            elif not (terms.products[k] and sums.binary[terms.products[k][0]]):
                collinear.append(f'"{names[k]}" is {relation}')
    if collinear:
        raise InputError(
            f"Some columns are collinear, so their coefficients are not determined: "
            f"{some_of(collinear, '; ')}. Leave out the first column of each, or "
            + ("raise prior." if bayesian else 'set prior to "auto".')
        )
    if nearly:
        notes.append(
            f"Nearly collinear columns have unsteady coefficients: {some_of(nearly, '; ')}."
        )
    if dropped := [f'"{names[k]}"' for k in np.flatnonzero(~kept)]:
        notes.append(f"Collinear with earlier terms, and so left out: {some_of(dropped)}.")
    return kept
