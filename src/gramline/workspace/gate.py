"""The gate: a challenger is promoted only if it is shown to be no worse on the same rows.

It fails closed. Only a first version, a replacement for an unfit champion, a change that the user
made, or a model that just holds its rows goes in without a comparison.
"""

import time
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from gramline.core.batches import Spool
from gramline.core.errors import InputError
from gramline.core.identity import identity
from gramline.models import operations
from gramline.models.contract import Model, Worse
from gramline.models.metrics import Estimate, Metric
from gramline.storage.store.ledger import (
    Decision,
    Ledger,
    PromotionState,
    Version,
    in_ranges,
    ranges_of,
)
from gramline.storage.store.parts import BATCH
from gramline.storage.store.promotions import is_unfit
from gramline.storage.store.views import ids_of
from gramline.workspace.datasets import training_rows
from gramline.workspace.items import ProjectCorpus, ProjectModel
from gramline.workspace.recipes import Recipe
from gramline.workspace.redaction import without_row_text
from gramline.workspace.store import ProjectStore

_SETTINGS = ("kind", "parameters", "columns", "sides")  # The inputs that only a user changes.


def comparison_id(ledger: Ledger, model: ProjectModel, version: Version) -> str | None:
    """The identity of what the gate must decide about a version, or None if it has.

    The champion is left out, so that a run never overturns what a person has decided.
    """
    state, champion = ledger.promotion_state(model.name), ledger.current(model.name)
    is_vacant = champion is None or is_unfit(ledger, champion, ledger.set_aside())
    if version.number in state.promoted[-1:] or (
        version.number in state.withdrawn and not is_vacant
    ):
        return None
    corpora = filter(None, [model.pinned, *model.evaluated_on])
    rows = [view_id for corpus in corpora for view_id in ids_of(corpus.views(ledger))]
    alerts = [alert.batch for alert in ledger.open_alerts() if version.saw(alert.batch)]
    wanted = identity(version.number, model.spec.gate, rows, alerts, is_vacant)
    return None if wanted == state.judged else wanted


def main_metric(measured: Iterable[Metric], chosen: str | None) -> Metric | None:
    return next((metric for metric in measured if chosen in (None, metric.name)), None)


class _Trial(NamedTuple):
    """A set of rows that a challenger must hold its own on."""

    title: str
    corpus: ProjectCorpus
    rows: Iterable[pa.RecordBatch]
    is_required: bool = False


class _Result(NamedTuple):
    difference: Estimate
    loss: float  # How much worse the challenger is, as a share of the other's value.
    is_worse: bool
    reason: str


class _Incomparable(Exception):
    """The two have no rows, or no metric, in common."""


class Gate:
    """Judges one challenger."""

    def __init__(
        self, store: ProjectStore, ledger: Ledger, recipe: Recipe, challenger: Version
    ) -> None:
        self._store, self._ledger, self._recipe, self._challenger = (
            store,
            ledger,
            recipe,
            challenger,
        )
        self._model = recipe.model
        self._champion = ledger.current(challenger.model)
        self._state = ledger.promotion_state(challenger.model)
        self._batches = sorted({view.batch.number for view in recipe.views})

    def judge(self) -> tuple[Decision, PromotionState]:
        """The decision, and what the gate must remember of it."""
        champion, state = self._champion, self._state
        if objection := self._objection():
            return self._decision("hold", objection), state
        if self._model.kind.holds_rows:
            reason = "Ungated, since it holds its rows and learns nothing from them."
            return self._decision("promote", reason), PromotionState()
        if replaced := self._recipe.replaces:
            cause = f"it is version {replaced.number} less the rows that are forgotten or set aside"
            carried = state.carried_loss + state.loss
            state = replace(state, baseline=self._challenger.number, loss=0, carried_loss=carried)
            return self._decision("promote", f"Ungated, since {cause}."), state
        if champion is None:
            return self._ungated("it is the first version" + " in service" * bool(state.decision))
        try:
            return self._compared(champion)
        except Worse as error:
            return self._decision("hold", str(error)), state
        except (InputError, _Incomparable) as error:
            cause = str(error).splitlines()[0].rstrip(".")
            if any(champion.inputs[key] != self._challenger.inputs[key] for key in _SETTINGS):
                return self._ungated(f"its settings were changed, and {cause}")
            return self._decision(
                "hold", f"It cannot be compared with the champion: {cause}."
            ), state

    def _objection(self) -> str | None:
        """What holds a version however well it measures."""
        ledger, challenger = self._ledger, self._challenger
        if alerts := [alert for alert in ledger.open_alerts() if challenger.saw(alert.batch)]:
            files = dict.fromkeys(ledger.batches[str(alert.batch)].name for alert in alerts)
            return (
                f"It was trained on {', '.join(files)}, under an open alert. Discard that batch, "
                "acknowledge the alert, or promote this version."
            )
        if is_unfit(ledger, challenger, ledger.set_aside()):
            return "It uses a version that saw rows which are set aside."
        for number in [] if self._recipe.replaces else self._state.withdrawn:
            other = ledger.versions[f"{challenger.model}@{number}"]
            same_settings = all(other.inputs[key] == challenger.inputs[key] for key in _SETTINGS)
            if other.revoked and same_settings and other.batches == challenger.batches:
                return f"It is version {number} less the forgotten rows, and that was rolled back."
        return None

    def _decision(self, action: Any, reason: str, result: _Result | None = None) -> Decision:
        decision = Decision(
            model=self._challenger.model,
            decided=time.time(),
            champion=self._champion.number if self._champion else None,
            challenger=self._challenger.number,
            action=action,
            reason=without_row_text(reason),  # Manifests are kept for ever.
        )
        if result is None:
            return decision
        metric, difference, low, high, _ = result.difference
        return replace(
            decision, gated=True, metric=metric, difference=difference, low=low, high=high
        )

    def _ungated(self, cause: str) -> tuple[Decision, PromotionState]:
        if any(in_ranges(batch, self._state.suspect_batches) for batch in self._batches):
            reason = "It cannot be compared, and has batches that made an earlier version worse."
            return self._decision("hold", reason), self._state
        state = PromotionState(baseline=self._challenger.number)
        return self._decision("promote", f"Ungated, since {cause}."), state

    def _compared(self, champion: Version) -> tuple[Decision, PromotionState]:
        """Small losses cannot add up, since the challenger also meets the baseline."""
        state, tolerance = self._state, self._model.spec.gate.tolerance
        baseline = self._ledger.versions.get(f"{champion.model}@{state.baseline}", champion)
        if baseline.folder is None or is_unfit(self._ledger, baseline, self._ledger.set_aside()):
            baseline = champion
        left = max(tolerance - state.carried_loss, 0)
        results = self._against(champion, left if baseline == champion else tolerance)
        on_baseline = results
        if baseline != champion and not any(result.is_worse for result in results):
            on_baseline = self._against(baseline, left)
        if worse := next((result for result in (*results, *on_baseline) if result.is_worse), None):
            new = [batch for batch in self._batches if not champion.saw(batch)]
            state = replace(state, suspect_batches=ranges_of(new))
            return self._decision("hold", worse.reason, worse), state
        loss = max(result.loss for result in on_baseline)
        state = replace(state, baseline=baseline.number, loss=loss, suspect_batches=[])
        if loss <= 0:
            state = PromotionState(baseline=self._challenger.number)
        return self._decision("promote", results[0].reason, results[0]), state

    def _against(self, rival: Version, tolerance: float) -> list[_Result]:
        ours, theirs = self._store.model(self._challenger), self._store.model(rival)
        lossy = [{k: v for k, v in m.params.lossy().items() if v} for m in (ours, theirs)]
        if changed := sorted({key for key, _ in lossy[0].items() ^ lossy[1].items()}):
            raise Worse(
                f"{', '.join(changed)} changed, so the two see different text and cannot be "
                "compared. Promote this version if that is intended."
            )
        if type(ours) is type(theirs):
            ours, theirs = ours.contenders(theirs, training_rows(self._store, self._recipe))
        if not set(ours.metrics) & set(theirs.metrics):
            raise _Incomparable("the two have no metric in common")

        def results_of(trials: Iterable[_Trial]) -> list[_Result]:
            results = (self._on(trial, ours, theirs, rival, tolerance) for trial in trials)
            return list(filter(None, results))

        # Corpora that the user measures on serve where nothing else does.
        results = results_of(self._trials(rival)) or results_of(
            self._whole(corpus, False) for corpus in self._model.evaluated_on
        )
        if not results:
            raise _Incomparable(
                "no rows are held out from both. Give the corpus a larger test share, pin a corpus "
                "with gate.corpus, or promote this version"
            )
        return results

    def _trials(self, rival: Version) -> Iterator[_Trial]:
        """A flood of junk also fills the held-out split, so the rival's older rows count apart."""
        corpus, challenger = self._model.corpus, self._challenger
        # Once rows have changed sides, the rival has trained on those that are now held out.
        if corpus and challenger.inputs["sides"] == rival.inputs["sides"]:
            held_out = Spool(self._store.held_out(self._recipe.views, challenger, rival))
            yield _Trial("the held-out rows", corpus, held_out)
            older = [number for number in self._batches if rival.saw(number)]
            if 0 < len(older) < len(self._batches):
                rows = (batch.filter(np.isin(batch[BATCH], older)) for batch in held_out)
                yield _Trial("the older held-out rows", corpus, Spool(rows))
        if self._model.pinned:
            yield self._whole(self._model.pinned, True)

    def _whole(self, corpus: ProjectCorpus, is_required: bool) -> _Trial:
        rows = Spool(self._store.rows(corpus.views(self._ledger)))
        return _Trial(f"the corpus {corpus.name}", corpus, rows, is_required)

    def _on(
        self, trial: _Trial, ours: Model[Any], theirs: Model[Any], rival: Version, tolerance: float
    ) -> _Result | None:
        columns, gate = self._model.columns(trial.corpus), self._model.spec.gate
        try:
            new, old = (operations.evaluate(model, trial.rows, columns) for model in (ours, theirs))
        except InputError as error:
            if trial.is_required:
                cause = str(error).splitlines()[0]
                raise Worse(f"It cannot be compared on {trial.title}: {cause}") from None
            raise
        metric = main_metric(old.measured, gate.metric)
        if metric is None or metric not in ours.metrics:
            if trial.is_required:
                raise Worse(f"It cannot be compared on {trial.title}, which has no usable rows.")
            return None
        other = "the champion" if rival == self._champion else f"version {rival.number}"
        scored = new.counted[metric.name], old.counted[metric.name]
        if scored[0] < (1 - gate.tolerance) * scored[1]:
            raise Worse(
                f"On {trial.title}, it scores {scored[0]:,} rows and {other} {scored[1]:,}."
            )
        difference = new.minus(old, metric)
        sign = -1 if metric.higher_is_better else 1
        before, after = float(metric.of(old.totals)), float(metric.of(new.totals))
        if np.isnan(after) or (np.isinf(after) and after != before and sign * after > 0):
            raise Worse(f"On {trial.title}, its {metric.name} is {after}.")
        beyond_tolerance = sign * difference.value > tolerance * abs(before)
        beyond_chance = min(sign * difference.low, sign * difference.high) > 0
        if beyond_tolerance and beyond_chance:
            finding = f"is worse by more than the tolerance of {gate.tolerance:.2%}"
            if rival != self._champion or tolerance < gate.tolerance:
                finding += f", with the losses since {other} added up"
        elif beyond_tolerance:
            finding = "is worse by no more than chance explains"
        else:
            finding = "is better" if sign * difference.value < 0 else "is within the tolerance"
        return _Result(
            difference=difference,
            loss=float(np.nan_to_num(sign * difference.value / max(abs(before), 1e-300))),
            is_worse=beyond_tolerance and beyond_chance,
            reason=f"On {trial.title}, {metric.name} {finding}: {after:.5g} against {before:.5g}.",
        )
