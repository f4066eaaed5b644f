"""The gate: a challenger is promoted only if it is shown to be no worse on the same rows.

It fails closed. Only a first version, an unfit champion trained again as it was, a change that the
user made, or a model that just holds its rows goes in without a comparison.
"""

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from gramline.core.batches import Spool
from gramline.core.errors import InputError
from gramline.core.identity import identity
from gramline.core.memory import TooLarge
from gramline.evaluation.names import in_a_sentence
from gramline.models import operations
from gramline.models.contract import Model, Worse
from gramline.models.metrics import Estimate, Metric, Tally
from gramline.storage.store.ledger import (
    Decision,
    Ledger,
    PromotionState,
    Version,
    in_ranges,
    ranges_of,
)
from gramline.storage.store.parts import BATCH
from gramline.storage.store.promotions import differ_in_settings, is_unfit
from gramline.storage.store.views import ids_of
from gramline.workspace.advice import for_project
from gramline.workspace.datasets import training_rows
from gramline.workspace.items import ProjectCorpus, ProjectModel
from gramline.workspace.recipes import Recipe, fit_rows_of
from gramline.workspace.redaction import without_row_text
from gramline.workspace.store import ProjectStore

# Once a window has moved on, each version does better on its own rows. The challenger may lose this
# many times as much on the other's rows as the other loses on the challenger's.
HOME_ADVANTAGE = 2
NAMED_BATCHES = 5  # In a message.


def comparison_id(ledger: Ledger, model: ProjectModel, version: Version) -> str | None:
    """The identity of what the gate must decide about a version, or None if it has.

    The champion is left out, so that a run never overturns what a person has decided.
    """
    state, champion = ledger.promotion_state(model.name), ledger.current(model.name)
    is_vacant = champion is None or is_unfit(ledger, champion, ledger.set_aside())
    if version.number in state.promoted[-1:] or (
        version.number in state.rolled_back and not is_vacant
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
    allowance: float = 0  # A loss that does not count, as a share of the other's value.


class _Result(NamedTuple):
    difference: Estimate
    loss: float  # How much worse the challenger is, as a share of the other's value.
    lead: float  # How much worse the other is, as a share of the challenger's value.
    is_worse: bool
    reason: str


class _Incomparable(Exception):
    """The two have no rows, no metric or no columns in common."""


def _share(amount: float, whole: float) -> float:
    return float(np.nan_to_num(amount / max(abs(whole), 1e-300)))


class Gate:
    """Judges one challenger."""

    def __init__(
        self, store: ProjectStore, ledger: Ledger, recipe: Recipe, challenger: Version
    ) -> None:
        self._store = store
        self._ledger = ledger
        self._recipe = recipe
        self._challenger = challenger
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
        if (replaced := self._recipe.replaces) and self._recipe.has_settings_of(replaced):
            return self._replacing(replaced)
        if champion is None:
            return self._first()
        try:
            return self._compared(champion)
        except Worse as error:
            return self._decision("hold", str(error)), state
        except (InputError, _Incomparable) as error:
            cause = str(error).splitlines()[0].rstrip(".")
            is_changed = differ_in_settings(champion, self._challenger)
            if is_changed and isinstance(error, _Incomparable):
                return self._ungated(f"its settings were changed, and {cause.partition('. ')[0]}")
            reason = f"It cannot be compared with the champion: {cause}."
            return self._decision("hold", reason), state

    def _replacing(self, replaced: Version) -> tuple[Decision, PromotionState]:
        state, number = self._state, replaced.number
        reason = (
            f"Ungated, since it is version {number} less the rows that are forgotten or set aside."
        )
        if not is_unfit(self._ledger, replaced, self._ledger.set_aside()):
            reason = f"Ungated, since it is version {number}, which was damaged, trained again."
        if batches := sorted(filter(replaced.saw, self._ledger.set_aside())):
            reason += f" Version {number} leaves service, since it saw {self._named(batches)}."
        carried = state.carried_loss + state.loss
        state = replace(state, baseline=self._challenger.number, loss=0, carried_loss=carried)
        return self._decision("promote", reason), state

    def _first(self) -> tuple[Decision, PromotionState]:
        """The decision while no version is in service."""
        state = self._state
        trusted = self._ledger.versions.get(f"{self._model.name}@{state.trusted_settings}")
        if trusted and not self._recipe.has_settings_of(trusted):
            reason = (
                f"Its settings are not those of version {trusted.number}, which was withdrawn. "
                "Put those back, or promote this version."
            )
            return self._decision("hold", reason), state
        first = "the first version in service" if state.decision else "the first version"
        return self._ungated(f"it is {first}")

    def _named(self, numbers: list[int]) -> str:
        """Batches as `discard` wants them, with their files."""
        batches = [self._ledger.batches[str(number)] for number in numbers[:NAMED_BATCHES]]
        names = ", ".join(f"batch {b.number} of {b.corpus} ({b.name})" for b in batches)
        others = len(numbers) - len(batches)
        return f"{names} and {others} more" if others else names

    def _suspect_batches(self) -> list[int]:
        return [batch for batch in self._batches if in_ranges(batch, self._state.suspect_batches)]

    def _objection(self) -> str | None:
        """What holds a version however well it measures."""
        ledger, challenger = self._ledger, self._challenger
        if alerted := sorted({a.batch for a in ledger.open_alerts() if challenger.saw(a.batch)}):
            which = f"{ledger.batches[str(alerted[0])].corpus} --batch {alerted[0]}"
            return (
                f"It was trained on {self._named(alerted)}, under an open alert. Use `gramline "
                f"discard {which}` or `gramline acknowledge {which}`, or promote this version."
            )
        if is_unfit(ledger, challenger, ledger.set_aside()):
            return "It uses a version that saw rows which are set aside."
        for number in [] if self._recipe.replaces else self._state.rolled_back:
            other = ledger.versions[f"{challenger.model}@{number}"]
            if differ_in_settings(other, challenger) or other.batches != challenger.batches:
                continue
            if other.revoked:
                return f"It is version {number} less the forgotten rows, and that was rolled back."
            is_remade = self._recipe.has_settings_of(other) and other.uses == challenger.uses
            if is_remade and other.key != challenger.key:  # As after a repair.
                return f"It is version {number} trained again, and that was rolled back."
        return None

    def _decision(self, action: Any, reason: str, result: _Result | None = None) -> Decision:
        decision = Decision(
            model=self._challenger.model,
            decided=time.time(),
            champion=self._champion.number if self._champion else None,
            challenger=self._challenger.number,
            action=action,
            reason=without_row_text(for_project(reason)),  # Manifests are kept for ever.
        )
        if result is None:
            return decision
        metric, difference, low, high, _ = result.difference
        return replace(
            decision, gated=True, metric=metric, difference=difference, low=low, high=high
        )

    def _ungated(self, cause: str) -> tuple[Decision, PromotionState]:
        if suspects := self._suspect_batches():
            reason = (
                "It cannot be compared, and has batches that made an earlier version worse: "
                f"{self._named(suspects)}."
            )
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
            reason = f"{worse.reason} It adds {self._named(new)}." if new else worse.reason
            if differ_in_settings(champion, self._challenger):
                reason += " Its settings have changed."
            return self._decision("hold", reason, worse), state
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

        results = results_of(self._trials(rival))
        results += results_of(self._past_window(ours, rival, results))
        # Corpora that the user measures on serve where nothing else does.
        results = results or results_of(
            self._whole(corpus, is_required=False) for corpus in self._model.evaluated_on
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
            yield self._whole(self._model.pinned, is_required=True)

    def _past_window(
        self, ours: Model[Any], rival: Version, results: list[_Result]
    ) -> Iterator[_Trial]:
        """The rival's own held-out rows, if the challenger has none of its batches."""
        corpus, challenger = self._model.corpus, self._challenger
        if corpus is None or challenger.inputs["sides"] != rival.inputs["sides"]:
            return
        if any(map(rival.saw, self._batches)):
            return
        views = corpus.views(self._ledger, fit_rows_of(self._ledger, rival, corpus))
        rows = Spool(self._store.held_out(views, challenger, rival))
        lead = max(results[0].lead, 0) if results and not self._suspect_batches() else 0
        if lead and self._only_guesses(ours, corpus):
            lead = 0  # Answers that fit no input also put the rival behind.
        title = "the held-out rows that have left the window"
        yield _Trial(title, corpus, rows, allowance=HOME_ADVANTAGE * lead)

    def _only_guesses(self, ours: Model[Any], corpus: ProjectCorpus) -> bool:
        """Whether a model that predicts answers does as well when it is given the wrong inputs."""
        challenger, columns = self._challenger, self._model.columns(corpus)
        if not any(role.gold and not role.optional for role in ours.input_roles()):
            return False
        rows = Spool(self._store.held_out(self._recipe.views, challenger, challenger))
        real, shuffled = operations.evaluate(ours, rows, columns), Tally(ours.metrics)
        for batch in filter(len, rows):
            shuffled.add(operations.statistics(ours, batch, columns, shuffle_inputs=True))
        metric = main_metric(real.measured, self._model.spec.gate.metric)
        if metric is None:
            return False
        gain = real.minus(shuffled, metric)
        return not (gain.low > 0 if metric.higher_is_better else gain.high < 0)

    def _measure_rival(self, theirs: Model[Any], rival: Version, trial: _Trial) -> Tally:
        """If other features have been chosen since, it keeps its own while the rows have them."""
        if self._challenger.inputs["columns"] != rival.inputs["columns"]:
            columns = self._model.serving_columns(trial.corpus)
            with suppress(InputError):
                return operations.evaluate(theirs, trial.rows, columns)
        return operations.evaluate(theirs, trial.rows, self._model.columns(trial.corpus))

    def _reads_otherwise(self, ours: Model[Any], theirs: Model[Any], rival: Version) -> bool:
        """Whether a change of kind or columns explains that the rival cannot read the rows."""
        is_remapped = self._challenger.inputs["columns"] != rival.inputs["columns"]
        return ours.kind != theirs.kind or (
            is_remapped and ours.state.columns != theirs.state.columns
        )

    def _whole(self, corpus: ProjectCorpus, is_required: bool) -> _Trial:
        rows = Spool(self._store.rows(corpus.views(self._ledger)))
        return _Trial(f"the corpus {corpus.name}", corpus, rows, is_required)

    def _on(
        self, trial: _Trial, ours: Model[Any], theirs: Model[Any], rival: Version, tolerance: float
    ) -> _Result | None:
        columns, gate = self._model.columns(trial.corpus), self._model.spec.gate
        new = None
        try:
            new = operations.evaluate(ours, trial.rows, columns)
            old = self._measure_rival(theirs, rival, trial)
        except TooLarge:
            raise
        except InputError as error:
            cause = str(error).splitlines()[0]
            if trial.is_required:
                raise Worse(f"It cannot be compared on {trial.title}: {cause}") from None
            if new is not None and self._reads_otherwise(ours, theirs, rival):
                raise _Incomparable("the two read different columns") from None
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
        difference, name = new.minus(old, metric), in_a_sentence(metric.name)
        sign = -1 if metric.higher_is_better else 1
        before, after = float(metric.of(old.totals)), float(metric.of(new.totals))
        if np.isnan(after) or (np.isinf(after) and after != before and sign * after > 0):
            raise Worse(f"On {trial.title}, {name} is {after}.")
        allowed = trial.allowance * abs(before) if trial.allowance else 0
        beyond_tolerance = sign * difference.value > allowed + tolerance * abs(before)
        beyond_chance = min(sign * difference.low, sign * difference.high) > allowed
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
            loss=_share(sign * difference.value, before) - trial.allowance,
            lead=_share(-sign * difference.value, after),
            is_worse=beyond_tolerance and beyond_chance,
            reason=f"On {trial.title}, {name} {finding}: {after:.5g} against {before:.5g}.",
        )
