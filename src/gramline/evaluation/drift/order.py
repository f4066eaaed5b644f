"""Whether words stand in a natural order, in single rows and in a whole batch."""

import numpy as np

from gramline.core.arrays import Array, BoolArray
from gramline.evaluation.drift.signals import Signals, median

# A row is out of order below this share of the way from a shuffled row's order to a usual row's.
DISORDERED = 0.4
LEAST_ORDER = 0.15  # With less between those two, the history shows no order.
POOR_FIT = 0.18  # Neighbours clash if they fit by less than this share of the row's `strength`.
MANY_GAPS = 8000  # A history with fewer knows little but its own subject.
LEAST_GAPS, MOST_GAPS_PER_WORD = 6, 1.5  # In a row of prose.
LEAST_PAIRS = 30  # Known pairs, for a batch's word order to be measured.


class UsualOrder:
    def __init__(self, history: Signals) -> None:
        prose = _is_prose(history)
        near, far = history.fit_near[prose], history.fit_far[prose]
        usual, shuffled = median(_order(near, far)), median(_order(far, far))
        self._least_order = -np.inf
        if usual - shuffled > LEAST_ORDER:
            self._least_order = shuffled + DISORDERED * (usual - shuffled)
        gaps = int(history.gaps.sum())
        self._trust = gaps / (gaps + MANY_GAPS)
        # Among several languages, the words of a row fit each other in any order.
        self._free_fit = max(median(far), 0) * self._trust

    def disordered(self, rows: Signals) -> BoolArray:
        """A row on a new subject can show little order too, but its words do not clash."""
        unordered = _order(rows.fit_near, rows.fit_far) < self._least_order
        clashing = rows.fit_near < self._trust * (self._free_fit + POOR_FIT * rows.strength)
        return np.asarray(_is_prose(rows) & unordered & clashing)


def word_order(rows: Signals) -> tuple[float, float] | None:
    """How many times as often neighbours are a known pair as distant words, and its error."""
    near, far = int(rows.known_near.sum()), int(rows.known_far.sum())
    if min(near, far) < LEAST_PAIRS:
        return None
    return near / far, near / far * (1 / near + 1 / far) ** 0.5


def _is_prose(rows: Signals) -> BoolArray:
    """Only rows of several words, and not largely of numbers, show an order."""
    return np.asarray((rows.gaps >= LEAST_GAPS) & (rows.gaps <= MOST_GAPS_PER_WORD * rows.words))


def _order(fit_near: Array, fit_far: Array) -> Array:
    """Distant words show how a row's words fit in any order, but noisily, so they count half."""
    return np.asarray(fit_near - fit_far / 2)
