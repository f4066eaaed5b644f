"""The gate: a challenger is promoted only if it is shown to be no worse on the same rows.

It fails closed. Only a first version, an unfit champion trained again as it was, a change that the
user made, or a model that just holds its rows goes in without a comparison. `trials.py` measures,
and this decides.
"""

import time
from typing import Literal

from msgspec.structs import replace

from gramline.core.errors import InputError
from gramline.core.identity import identity
from gramline.core.memory import TooLarge
from gramline.models.contract import Worse
from gramline.storage.store.ledger import Decision, Ledger, PromotionState, Version, ranges_of
from gramline.storage.store.promotions import differ_in_settings, is_unfit
from gramline.storage.store.views import ids_of
from gramline.workspace.advice import for_project
from gramline.workspace.items import ProjectModel
from gramline.workspace.recipes import Recipe
from gramline.workspace.redaction import without_row_text
from gramline.workspace.store import ProjectStore
from gramline.workspace.trials import Incomparable, TrialResult, Trials, suspect_batches

NAMED_BATCHES = 5  # In a message.

Judgement = tuple[Decision, PromotionState]  # A decision, and what the gate must remember of it.


def comparison_id(ledger: Ledger, model: ProjectModel, version: Version) -> str | None:
    """The identity of what the gate must decide about a version. None if nothing is to be decided.

    The champion is left out, so that a run never overturns what a person has decided.
    """
    state, champion = ledger.promotion_state(model.name), ledger.current(model.name)
    needs_champion = champion is None or is_unfit(ledger, champion, ledger.set_aside())
    if champion and champion.number == version.number:
        return None
    if version.number in state.rolled_back and not needs_champion:
        return None
    corpora = filter(None, [model.pinned, *model.evaluated_on])
    rows = [view_id for corpus in corpora for view_id in ids_of(corpus.views(ledger))]
    alerts = [alert.batch for alert in ledger.open_alerts() if version.saw(alert.batch)]
    wanted = identity(version.number, model.spec.gate, rows, alerts, needs_champion)
    return None if wanted == state.judged else wanted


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

    def judge(self) -> Judgement:
        if hold := self._held_for_alert() or self._held_for_its_origin():
            return hold
        if self._model.kind.holds_rows:
            reason = "Ungated, since it holds its rows and learns nothing from them."
            return self._decision("promote", reason), PromotionState()
        if (replaced := self._recipe.replaces) and self._recipe.has_settings_of(replaced):
            return self._as_replacement(replaced)
        if self._champion is None:
            return self._without_champion()
        try:
            return self._compared(self._champion)
        except Worse as error:
            return self._held(str(error))
        except (InputError, Incomparable) as error:
            # A hold for want of memory would outlast its cause, so the step fails and is tried
            # again. But an unfit champion must not serve meanwhile, and a hold withdraws it.
            if isinstance(error, TooLarge) and not self._recipe.replaces:
                raise
            cause = str(error).splitlines()[0].rstrip(".")
            is_changed = differ_in_settings(self._champion, self._challenger)
            if is_changed and isinstance(error, Incomparable):
                return self._ungated(f"its settings were changed, and {cause.partition('. ')[0]}")
            return self._held(f"It cannot be compared with the champion: {cause}.")

    def _held_for_alert(self) -> Judgement | None:
        ledger = self._ledger
        alerted = sorted({a.batch for a in ledger.open_alerts() if self._challenger.saw(a.batch)})
        if not alerted:
            return None
        which = f"{ledger.batches[str(alerted[0])].corpus} --batch {alerted[0]}"
        decision, state = self._held(
            f"It was trained on {self._named(alerted)}, under an open alert. Use `gramline "
            f"discard {which}` or `gramline acknowledge {which}`, or promote this version."
        )
        return replace(decision, for_alert=True), state

    def _held_for_its_origin(self) -> Judgement | None:
        """However well it measures, it must not be unfit, nor undo a person's rollback."""
        ledger, challenger = self._ledger, self._challenger
        if is_unfit(ledger, challenger, ledger.set_aside()):
            return self._held("It uses a version that saw rows which are set aside.")
        if self._recipe.replaces:
            return None
        for number in self._state.rolled_back:
            other = ledger.versions[f"{challenger.model}@{number}"]
            if differ_in_settings(other, challenger) or other.batches != challenger.batches:
                continue
            if other.revoked:
                return self._held(
                    f"It is version {number} less the forgotten rows, and that was rolled back."
                )
            is_remade = self._recipe.has_settings_of(other) and other.uses == challenger.uses
            if is_remade and other.key != challenger.key:  # As after a repair.
                return self._held(
                    f"It is version {number} trained again, and that was rolled back."
                )
        return None

    def _as_replacement(self, replaced: Version) -> Judgement:
        state, number, set_aside = self._state, replaced.number, self._ledger.set_aside()
        if is_unfit(self._ledger, replaced, set_aside):
            cause = f"it is version {number} less the rows that are forgotten or set aside"
        else:
            cause = f"it is version {number}, which was damaged, trained again"
        reason = f"Ungated, since {cause}."
        if batches := sorted(filter(replaced.saw, set_aside)):
            reason += f" Version {number} leaves service, since it saw {self._named(batches)}."
        carried = state.carried_loss + state.loss
        state = replace(state, baseline=self._challenger.number, loss=0, carried_loss=carried)
        return self._decision("promote", reason), state

    def _without_champion(self) -> Judgement:
        state = self._state
        trusted = self._ledger.versions.get(f"{self._model.name}@{state.trusted_settings}")
        if trusted and not self._recipe.has_settings_of(trusted):
            return self._held(
                f"Its settings are not those of version {trusted.number}, which was withdrawn. "
                "Put those back, or promote this version."
            )
        first = "the first version in service" if state.decision else "the first version"
        return self._ungated(f"it is {first}")

    def _ungated(self, cause: str) -> Judgement:
        if suspects := suspect_batches(self._ledger, self._recipe):
            return self._held(
                "It cannot be compared, and has batches that made an earlier version worse: "
                f"{self._named(suspects)}."
            )
        state = PromotionState(baseline=self._challenger.number)
        return self._decision("promote", f"Ungated, since {cause}."), state

    def _compared(self, champion: Version) -> Judgement:
        """Small losses cannot add up, since the challenger also meets the baseline."""
        state, tolerance = self._state, self._model.spec.gate.tolerance
        baseline = self._ledger.versions.get(f"{champion.model}@{state.baseline}", champion)
        if baseline.folder is None or is_unfit(self._ledger, baseline, self._ledger.set_aside()):
            baseline = champion
        unspent_tolerance = max(tolerance - state.carried_loss, 0)
        on_champion = self._against(
            champion, unspent_tolerance if baseline == champion else tolerance
        )
        on_baseline = on_champion
        if baseline != champion and not any(result.is_worse for result in on_champion):
            on_baseline = self._against(baseline, unspent_tolerance)
        for result in (*on_champion, *on_baseline):
            if result.is_worse:
                return self._held_as_worse(champion, result)
        loss = max(result.loss for result in on_baseline)
        if loss <= 0:
            state = PromotionState(baseline=self._challenger.number)
        else:
            state = replace(state, baseline=baseline.number, loss=loss, suspect_batches=[])
        return self._decision("promote", on_champion[0].reason, on_champion[0]), state

    def _against(self, rival: Version, tolerance: float) -> list[TrialResult]:
        return Trials(
            self._store,
            self._ledger,
            self._recipe,
            challenger=self._challenger,
            rival=rival,
            tolerance=tolerance,
        ).results()

    def _held_as_worse(self, champion: Version, result: TrialResult) -> Judgement:
        """The batches that it adds to the champion's become suspects."""
        new = [number for number in self._recipe.batch_numbers() if not champion.saw(number)]
        reason = f"{result.reason} It adds {self._named(new)}." if new else result.reason
        if differ_in_settings(champion, self._challenger):
            reason += " Its settings have changed."
        state = replace(self._state, suspect_batches=ranges_of(new))
        return self._decision("hold", reason, result), state

    def _held(self, reason: str) -> Judgement:
        return self._decision("hold", reason), self._state

    def _decision(
        self, action: Literal["promote", "hold"], reason: str, result: TrialResult | None = None
    ) -> Decision:
        decision = Decision(
            model=self._challenger.model,
            decided=time.time(),
            champion=self._champion.number if self._champion else None,
            challenger=self._challenger.number,
            action=action,
            reason=without_row_text(for_project(reason)),  # Manifests are kept for ever.
            for_alert=False,
        )
        if result is None:
            return decision
        metric, difference, low, high, _ = result.difference
        return replace(
            decision, gated=True, metric=metric, difference=difference, low=low, high=high
        )

    def _named(self, numbers: list[int]) -> str:
        """Batches as `discard` wants them, with their files."""
        batches = [self._ledger.batches[str(number)] for number in numbers[:NAMED_BATCHES]]
        names = ", ".join(f"batch {b.number} of {b.corpus} ({b.name})" for b in batches)
        others = len(numbers) - len(batches)
        return f"{names} and {others} more" if others else names
