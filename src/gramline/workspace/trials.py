"""Measures a challenger and a rival on the same rows, for the gate to decide by.

The rival is the champion or the baseline. A *trial* is one set of rows that neither trained on.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gramline.core.batches import Spool
from gramline.core.errors import InputError
from gramline.core.memory import TooLarge
from gramline.core.progress import quantity
from gramline.evaluation.comparison import lossy_differences
from gramline.evaluation.names import in_a_sentence
from gramline.models import operations
from gramline.models.contract import Worse
from gramline.models.metrics import Estimate, Metric, Tally
from gramline.storage.store.ledger import Ledger, Version, in_ranges
from gramline.storage.store.parts import BATCH
from gramline.workspace.datasets import training_rows
from gramline.workspace.items import ProjectCorpus
from gramline.workspace.recipes import Recipe, fit_rows_of
from gramline.workspace.store import ProjectStore

# Once a window has moved on, each version does better on its own rows. The challenger may lose this
# many times as much on the rival's rows as the rival loses on the challenger's.
HOME_ADVANTAGE = 2


class Incomparable(Exception):
    """The two have no rows, no metric or no columns in common."""


class Trial(NamedTuple):
    title: str  # For messages, such as "the held-out rows".
    corpus: ProjectCorpus
    rows: Iterable[pa.RecordBatch]
    is_required: bool = False  # If it gives no result, the challenger is held.
    allowance: float = 0  # A loss that does not count, as a share of the rival's value.


class TrialResult(NamedTuple):
    difference: Estimate  # The challenger's value less the rival's.
    loss: float  # How much worse the challenger is, as a share of the rival's value.
    lead: float  # How much worse the rival is, as a share of the challenger's value.
    is_worse: bool
    reason: str


def main_metric(measured: Iterable[Metric], chosen: str | None) -> Metric | None:
    """The metric named `chosen`, or the first if none is."""
    return next((metric for metric in measured if chosen in (None, metric.name)), None)


def suspect_batches(ledger: Ledger, recipe: Recipe) -> list[int]:
    """Those of a recipe's batches that made an earlier version worse."""
    suspects = ledger.promotion_state(recipe.model.name).suspect_batches
    return [number for number in recipe.batch_numbers() if in_ranges(number, suspects)]


class Trials:
    """One challenger against one rival. `tolerance` is the share that it may lose in a trial."""

    def __init__(
        self,
        store: ProjectStore,
        ledger: Ledger,
        recipe: Recipe,
        *,
        challenger: Version,
        rival: Version,
        tolerance: float,
    ) -> None:
        self._store, self._ledger, self._recipe, self._model = store, ledger, recipe, recipe.model
        self._challenger, self._rival, self._tolerance = challenger, rival, tolerance
        self._rival_is_champion = rival == ledger.current(rival.model)
        self._rival_name = "the champion" if self._rival_is_champion else f"version {rival.number}"
        self._ours, self._theirs = store.model(challenger), store.model(rival)

    def results(self) -> list[TrialResult]:
        """At least one. It raises Worse or Incomparable if the two cannot be measured alike."""
        self._make_comparable()
        results = self._results_of(self._usual_trials())
        results += self._results_of(self._trial_before_window(results))
        if not results:  # Corpora that the user measures on serve where nothing else does.
            results = self._results_of(map(self._trial_on_whole, self._model.evaluated_on))
        if not results:
            raise Incomparable(
                "no rows are held out from both. Give the corpus a larger test share, pin a corpus "
                "with gate.corpus, or promote this version"
            )
        return results

    def _make_comparable(self) -> None:
        if changed := lossy_differences(self._ours, self._theirs):
            raise Worse(
                f"{', '.join(changed)} changed, so the two see different text and cannot be "
                "compared. Promote this version if that is intended."
            )
        if type(self._ours) is type(self._theirs):
            rows = training_rows(self._store, self._recipe)
            self._ours, self._theirs = self._ours.contenders(self._theirs, rows)
        if not set(self._ours.metrics) & set(self._theirs.metrics):
            raise Incomparable("the two have no metric in common")

    def _differ_in(self, name: str) -> bool:
        return self._challenger.inputs[name] != self._rival.inputs[name]

    def _held_out_corpus(self) -> ProjectCorpus | None:
        """None once rows have changed splits, since the rival trained on some that are held out."""
        return None if self._differ_in("sides") else self._model.corpus

    # Choosing the rows

    def _usual_trials(self) -> Iterator[Trial]:
        if corpus := self._held_out_corpus():
            views, batches = self._recipe.views, self._recipe.batch_numbers()
            held_out = Spool(self._store.held_out(views, self._challenger, self._rival))
            yield Trial("the held-out rows", corpus, held_out)
            # A flood of junk also fills the held-out split, so the rival's batches count apart.
            older = [number for number in batches if self._rival.saw(number)]
            if 0 < len(older) < len(batches):
                rows = (batch.filter(np.isin(batch[BATCH], older)) for batch in held_out)
                yield Trial("the older held-out rows", corpus, Spool(rows))
        if self._model.pinned:
            yield self._trial_on_whole(self._model.pinned)._replace(is_required=True)

    def _trial_before_window(self, earlier: list[TrialResult]) -> Iterator[Trial]:
        """The rival's own held-out rows, if the challenger has none of its batches."""
        corpus = self._held_out_corpus()
        if corpus is None or any(map(self._rival.saw, self._recipe.batch_numbers())):
            return
        views = corpus.views(self._ledger, fit_rows_of(self._ledger, self._rival, corpus))
        rows = Spool(self._store.held_out(views, self._challenger, self._rival))
        lead = 0.0
        if earlier and not suspect_batches(self._ledger, self._recipe):
            lead = max(earlier[0].lead, 0)
        if lead and self._only_guesses(corpus):
            lead = 0  # Random answers would also give it a lead, though it has learnt nothing.
        title = "the held-out rows that have left the window"
        yield Trial(title, corpus, rows, allowance=HOME_ADVANTAGE * lead)

    def _trial_on_whole(self, corpus: ProjectCorpus) -> Trial:
        rows = Spool(self._store.rows(corpus.views(self._ledger)))
        return Trial(f"the corpus {corpus.name}", corpus, rows)

    def _only_guesses(self, corpus: ProjectCorpus) -> bool:
        """Whether a challenger that predicts answers does as well when given the wrong inputs."""
        ours, columns = self._ours, self._model.columns(corpus)
        if not any(role.gold and not role.optional for role in ours.input_roles()):
            return False
        rows = Spool(self._store.held_out(self._recipe.views, self._challenger))
        real, shuffled = operations.evaluate(ours, rows, columns), Tally(ours.metrics)
        for batch in filter(len, rows):
            shuffled.add(operations.statistics(ours, batch, columns, shuffle_inputs=True))
        metric = main_metric(real.measured, self._model.spec.gate.metric)
        if metric is None:
            return False
        gain = real.minus(shuffled, metric)
        return not (gain.low > 0 if metric.higher_is_better else gain.high < 0)

    # Measuring

    def _results_of(self, trials: Iterable[Trial]) -> list[TrialResult]:
        return [result for trial in trials if (result := self._result_of(trial))]

    def _result_of(self, trial: Trial) -> TrialResult | None:
        """None if its rows give no value of the gate's metric."""
        gate = self._model.spec.gate
        ours, theirs = self._measure_both(trial)
        metric = main_metric(theirs.measured, gate.metric)
        if metric is None or metric not in self._ours.metrics:
            if trial.is_required:
                raise Worse(f"It cannot be compared on {trial.title}, which has no usable rows.")
            return None
        our_rows, their_rows = ours.counted[metric.name], theirs.counted[metric.name]
        if our_rows < (1 - gate.tolerance) * their_rows:
            raise Worse(
                f"On {trial.title}, it scores {quantity(our_rows, 'row')} and "
                f"{self._rival_name} {their_rows:,}."
            )
        return self._judged(trial, metric, ours, theirs)

    def _measure_both(self, trial: Trial) -> tuple[Tally, Tally]:
        ours = None
        try:
            ours = operations.evaluate(self._ours, trial.rows, self._model.columns(trial.corpus))
            return ours, self._measure_rival(trial)
        except TooLarge:
            raise
        except InputError as error:
            if trial.is_required:
                cause = str(error).splitlines()[0]
                raise Worse(f"It cannot be compared on {trial.title}: {cause}") from None
            if ours is not None and self._rival_reads_otherwise():
                raise Incomparable("the two read different columns") from None
            raise

    def _measure_rival(self, trial: Trial) -> Tally:
        """If other features have been chosen since, it keeps its own while the rows have them."""
        if self._differ_in("columns"):
            columns = self._model.serving_columns(trial.corpus)
            with suppress(InputError):
                return operations.evaluate(self._theirs, trial.rows, columns)
        return operations.evaluate(self._theirs, trial.rows, self._model.columns(trial.corpus))

    def _rival_reads_otherwise(self) -> bool:
        """Whether a change of kind or columns explains that the rival cannot read the rows."""
        if self._ours.kind != self._theirs.kind:
            return True
        return self._differ_in("columns") and self._ours.state.columns != self._theirs.state.columns

    def _judged(self, trial: Trial, metric: Metric, ours: Tally, theirs: Tally) -> TrialResult:
        """It is worse if it loses more than the tolerance, and more than chance explains."""
        difference, name = ours.minus(theirs, metric), in_a_sentence(metric.name)
        before, after = float(metric.of(theirs.totals)), float(metric.of(ours.totals))
        sign = -1 if metric.higher_is_better else 1  # Makes a change for the worse positive.
        if np.isnan(after) or (sign * after == np.inf and after != before):
            raise Worse(f"On {trial.title}, {name} is {after}.")
        worse_by = sign * difference.value
        allowed = trial.allowance * abs(before) if trial.allowance else 0  # `before` may be inf.
        beyond_tolerance = worse_by > allowed + self._tolerance * abs(before)
        beyond_chance = min(sign * difference.low, sign * difference.high) > allowed
        if beyond_tolerance and beyond_chance:
            whole_tolerance = self._model.spec.gate.tolerance
            finding = f"is worse by more than the tolerance of {whole_tolerance:.2%}"
            if not self._rival_is_champion or self._tolerance < whole_tolerance:
                finding += f", with the losses since {self._rival_name} added up"
        elif beyond_tolerance:
            finding = "is worse by no more than chance explains"
        else:
            finding = "is better" if worse_by < 0 else "is within the tolerance"
        return TrialResult(
            difference=difference,
            loss=_share(worse_by, before) - trial.allowance,
            lead=_share(-worse_by, after),
            is_worse=beyond_tolerance and beyond_chance,
            reason=f"On {trial.title}, {name} {finding}: {after:.5g} against {before:.5g}.",
        )


def _share(amount: float, whole: float) -> float:
    """Always finite, also where `whole` is 0 or infinite."""
    return float(np.nan_to_num(amount / max(abs(whole), 1e-300)))
