"""Choosing the form, the weighting and the smoothing on held-out rows."""

from itertools import product
from typing import NamedTuple

import numpy as np

from gramline.core.arrays import Array, Float32Array, Float64Array, Int64Array
from gramline.core.threads import parallel_map
from gramline.models.naive_bayes.calibration import Calibration, Trial
from gramline.models.naive_bayes.corpus import HeldOut, Sums, tidy
from gramline.models.naive_bayes.features import WEIGHTINGS, weigh
from gramline.models.naive_bayes.params import NaiveBayesParams
from gramline.models.naive_bayes.table import FORMS, Cells, Margins, estimate
from gramline.models.text.vocabulary import UNKNOWN

SMOOTHINGS = (0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)  # One for each lane.
FEWEST_ROWS = 20
_LOSS_WEIGHT = 0.05  # Accuracy decides, and log loss settles what is close.
_FINALISTS = 6


class Choice(NamedTuple):
    form: str
    weighting: str
    smoothing: float
    calibration: Calibration
    accuracy: float | None = None  # On the held-out rows.
    log_loss: float | None = None

    @classmethod
    def untuned(cls, params: NaiveBayesParams) -> "Choice":
        """What the user set, and otherwise the textbook model."""
        form = FORMS[0] if params.form == "auto" else params.form
        weighting = WEIGHTINGS[0] if params.weighting == "auto" else params.weighting
        smoothing = 1.0 if params.smoothing == "auto" else params.smoothing
        return cls(form, weighting, smoothing, Calibration.raw(form))

    @property
    def cost(self) -> float:
        return _LOSS_WEIGHT * (self.log_loss or 0) - (self.accuracy or 0)


def needs_tuning(params: NaiveBayesParams) -> bool:
    return params.calibrate or "auto" in (params.form, params.weighting, params.smoothing)


class Fold:
    """Some held-out rows, and what the other rows say about their n-grams."""

    def __init__(self, cells: Cells, held: HeldOut, rows: Int64Array, idf: Float32Array) -> None:
        seen, used = np.zeros((2, len(idf)), np.bool_)
        bags = held.bags.take(rows)
        seen[cells.words] = used[bags.words] = True
        used &= seen
        ids = np.where(used, np.cumsum(used) - 1, UNKNOWN).astype(np.int32)
        bags, kept = bags.renumbered(ids), np.flatnonzero(used[cells.words])
        # A row with no known n-gram gets the prior from every candidate.
        scored = np.flatnonzero(np.diff(bags.offsets))
        self.labels = held.labels[rows[scored]]
        self._bags = bags._replace(offsets=np.append(0, bags.offsets[scored + 1]))
        self._idf, self._all, self._features = idf[used], cells, int(seen.sum())
        self._cells = Cells(ids[cells.words[kept]], cells.labels[kept], cells.sums.take(kept, 1))

    def scores(
        self, form: str, weighting: str, smoothings: Float64Array, labels: int
    ) -> tuple[Array, Float64Array]:
        """By smoothing, label and row; and each row's size."""
        which, cells = WEIGHTINGS.index(weighting), self._cells
        totals = np.bincount(self._all.labels, self._all.sums[which], labels)
        margins = Margins(totals, self._features)
        table = estimate(cells, cells.sums[which], margins, len(self._idf), form, smoothings)
        scores, sizes = table.scores(self._bags, weigh(self._bags, weighting, self._idf))
        return scores.T, sizes


def tune(
    sums: Sums, held: HeldOut, idf: Float32Array, log_prior: Float64Array, params: NaiveBayesParams
) -> tuple[list[Choice], int]:
    """The finalists, best first, and the rows that judged them. Too few rows give no finalist."""

    def fold(number: int) -> Fold:
        return Fold(sums.cells(number), held, np.flatnonzero(held.folds == number), idf)

    folds = [own for own in parallel_map(fold, np.unique(held.folds)) if len(own.labels)]
    tidy()
    rows = sum(len(own.labels) for own in folds)
    if rows < FEWEST_ROWS:
        return [], rows
    labels = np.concatenate([own.labels for own in folds])
    smoothings = SMOOTHINGS if params.smoothing == "auto" else (params.smoothing,)

    def heat(variant: tuple[str, str]) -> list[tuple[Choice, Trial]]:
        lanes = np.resize(smoothings, len(SMOOTHINGS))
        parts = [own.scores(*variant, lanes, len(log_prior)) for own in folds]
        sizes = np.concatenate([part[1] for part in parts])
        entrants = []
        for lane, smoothing in enumerate(smoothings):
            scores = np.ascontiguousarray(np.concatenate([part[0][lane] for part in parts], 1))
            trial = Trial(scores, sizes, labels, log_prior)
            rule = trial.first_guess() if params.calibrate else Calibration.raw(variant[0])
            entrants.append((Choice(*variant, smoothing, rule, *trial.measure(rule)), trial))
        return entrants

    def final(entrant: tuple[Choice, Trial]) -> Choice:
        choice, trial = entrant
        rule = trial.calibrate() if params.calibrate else choice.calibration
        return Choice(*choice[:3], rule, *trial.measure(rule))

    forms = FORMS if params.form == "auto" else (params.form,)
    weightings = WEIGHTINGS if params.weighting == "auto" else (params.weighting,)
    entrants = [own for some in parallel_map(heat, product(forms, weightings)) for own in some]
    entrants.sort(key=lambda entrant: entrant[0].cost)
    return sorted(map(final, entrants[:_FINALISTS]), key=lambda choice: choice.cost), rows
