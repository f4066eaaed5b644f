"""Choosing the form, the weighting and the smoothing on held-out rows."""

from itertools import chain, product, starmap
from typing import NamedTuple

import numpy as np

from gramline.core.arrays import Array, Float32Array, Float64Array, Int64Array
from gramline.core.threads import parallel_map
from gramline.models.naive_bayes.calibration import Calibration, Trial
from gramline.models.naive_bayes.corpus import HeldOut, Sums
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

    def as_row(self) -> list[str | float | None]:
        return [self.form, self.weighting, self.smoothing, self.accuracy, self.log_loss]

    @property
    def cost(self) -> float:
        return _LOSS_WEIGHT * (self.log_loss or 0) - (self.accuracy or 0)


def needs_tuning(params: NaiveBayesParams) -> bool:
    return params.calibrate or "auto" in (params.form, params.weighting, params.smoothing)


class Fold:
    """Some held-out rows, and what the other rows say about their n-grams."""

    def __init__(self, cells: Cells, held: HeldOut, rows: Int64Array, idf: Float32Array) -> None:
        # The n-grams of the other rows, and of these.
        trained, used = np.zeros((2, len(idf)), np.bool_)
        bags = held.bags.take(rows)
        trained[cells.words] = used[bags.words] = True
        used &= trained
        ids = np.where(used, np.cumsum(used) - 1, UNKNOWN).astype(np.int32)
        bags, kept = bags.renumbered(ids), np.flatnonzero(used[cells.words])
        # A row with no known n-gram gets the prior from every candidate.
        scored = np.flatnonzero(np.diff(bags.offsets))
        self.labels = held.labels[rows[scored]]
        self._bags = bags._replace(offsets=np.append(0, bags.offsets[scored + 1]))
        self._idf, self._all_cells, self._features = idf[used], cells, int(trained.sum())
        self._cells = Cells(ids[cells.words[kept]], cells.labels[kept], cells.sums.take(kept, 1))

    def scores(
        self, form: str, weighting: str, smoothings: Float64Array, labels: int
    ) -> tuple[Array, Float64Array]:
        """The scores as [smoothing, label, row], and each row's size."""
        column, cells = WEIGHTINGS.index(weighting), self._cells
        totals = np.bincount(self._all_cells.labels, self._all_cells.sums[column], labels)
        margins = Margins(totals, self._features)
        table = estimate(cells, cells.sums[column], margins, len(self._idf), form, smoothings)
        scores, sizes = table.scores(self._bags, weigh(self._bags, weighting, self._idf))
        return scores.T, sizes


def tune(
    sums: Sums, held: HeldOut, idf: Float32Array, log_prior: Float64Array, params: NaiveBayesParams
) -> tuple[list[Choice], int]:
    """The finalists, best first, and the rows that judged them. Too few rows give no finalist."""

    def make_fold(number: int) -> Fold:
        return Fold(sums.cells(number), held, np.flatnonzero(held.folds == number), idf)

    folds = [fold for fold in parallel_map(make_fold, np.unique(held.folds)) if len(fold.labels)]
    rows = sum(len(fold.labels) for fold in folds)
    if rows < FEWEST_ROWS:
        return [], rows
    labels = np.concatenate([fold.labels for fold in folds])
    smoothings = SMOOTHINGS if params.smoothing == "auto" else (params.smoothing,)

    def screen(variant: tuple[str, str]) -> list[tuple[Choice, Trial]]:
        """Measures a form and a weighting at every smoothing, with only a rough calibration."""
        form, weighting = variant
        lanes = np.resize(smoothings, len(SMOOTHINGS))
        scored = [fold.scores(form, weighting, lanes, len(log_prior)) for fold in folds]
        sizes = np.concatenate([fold_sizes for _, fold_sizes in scored])
        candidates = []
        for lane, smoothing in enumerate(smoothings):
            scores = np.concatenate([fold_scores[lane] for fold_scores, _ in scored], axis=1)
            trial = Trial(np.ascontiguousarray(scores), sizes, labels, log_prior)
            rough = trial.first_guess() if params.calibrate else Calibration.raw(form)
            candidates.append((Choice(*variant, smoothing, rough, *trial.measure(rough)), trial))
        return candidates

    def calibrated(choice: Choice, trial: Trial) -> Choice:
        calibration = trial.calibrate() if params.calibrate else choice.calibration
        accuracy, log_loss = trial.measure(calibration)
        return choice._replace(calibration=calibration, accuracy=accuracy, log_loss=log_loss)

    forms = FORMS if params.form == "auto" else (params.form,)
    weightings = WEIGHTINGS if params.weighting == "auto" else (params.weighting,)
    screened = chain.from_iterable(parallel_map(screen, product(forms, weightings)))
    best = sorted(screened, key=lambda candidate: candidate[0].cost)[:_FINALISTS]
    return sorted(starmap(calibrated, best), key=lambda choice: choice.cost), rows
