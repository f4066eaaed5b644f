"""Has the gate promote or hold a model's newest version."""

from collections.abc import Iterator
from typing import NamedTuple

from gramline.storage.store.ledger import Change, Ledger, Version
from gramline.storage.store.promotions import decided, kept, link_current, open_hold
from gramline.storage.store.store import Conflict
from gramline.tasks.step import Done, Step, champion_of, each_model, metrics_of, versions_of
from gramline.tasks.withdraw import withdraw
from gramline.workspace.gate import Gate, comparison_id
from gramline.workspace.items import ProjectModel
from gramline.workspace.recipes import Recipe, next_recipe
from gramline.workspace.workers import Workers


class Challenge(NamedTuple):
    recipe: Recipe
    version: Version
    # None if `version` is the champion itself. The job is then to close the hold on another one.
    comparison_id: str | None


class Promote(Step[ProjectModel, Challenge]):
    name = "promote"
    on_arrival = False
    targets = staticmethod(each_model)

    def reads(self) -> list[str]:
        return [versions_of(self.target), metrics_of(self.target)]

    def changes(self) -> str:
        return champion_of(self.target.name)

    def due(self, ledger: Ledger) -> Iterator[Challenge]:
        recipe = next_recipe(self.store, ledger, self.target)
        if (version := recipe.version(ledger)) is None:
            return
        if wanted := comparison_id(ledger, self.target, version):
            yield Challenge(recipe, version, wanted)
        elif version == ledger.current(version.model) and open_hold(ledger, version.model):
            yield Challenge(recipe, version, None)

    def why(self, job: Challenge) -> str:
        if job.comparison_id is None:
            return "the held version is no longer wanted"
        return f"the gate has not decided on {job.version.key}"

    def run(self, job: Challenge, snapshot: Ledger, workers: Workers) -> Done:
        name = self.target.name
        if job.comparison_id is None:
            return self._close_hold(snapshot)
        decision, state = Gate(self.store, snapshot, job.recipe, job.version).judge()
        is_held = decision.action == "hold"
        if is_held and job.recipe.replaces:
            return withdraw(self.store, snapshot, job.recipe.replaces, decision.reason)

        def decide(ledger: Ledger) -> Change:
            if _was_decided_on(name, snapshot, ledger) or newly_set_aside(snapshot, ledger):
                raise Conflict("A person or another run decided something meanwhile. Run again.")
            return decided(ledger, decision, job.comparison_id, state)

        link_current(self.store.objects, self.store.commit_work(snapshot, decide), name)
        return Done(
            summary=f"{'HELD' if is_held else 'promoted'} {job.version.key}. {decision.reason}",
            decisions=[decision],
            again=job.recipe.is_interim and not is_held,
        )

    def _close_hold(self, snapshot: Ledger) -> Done:
        name, reason = self.target.name, "The settings and rows are those of the champion again."

        def decide(ledger: Ledger) -> Change | None:
            if _was_decided_on(name, snapshot, ledger):
                return None
            # Clearing `judged` has the gate judge the held version anew, if it is wanted again.
            return kept(ledger, name, reason, judged="")

        self.store.commit_work(snapshot, decide)
        return Done(summary=reason)


def _was_decided_on(model: str, earlier: Ledger, later: Ledger) -> bool:
    return later.promotion_state(model) != earlier.promotion_state(model)


def newly_set_aside(earlier: Ledger, later: Ledger) -> set[int]:
    """The batches that `earlier` has, and that were set aside after it."""
    return {n for n in later.set_aside() - earlier.set_aside() if str(n) in earlier.batches}
