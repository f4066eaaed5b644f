"""Takes an unfit champion out of service, if nothing is left to train a replacement on."""

from collections.abc import Iterator

from msgspec.structs import replace

from gramline.storage.store.ledger import Change, Ledger, Version
from gramline.storage.store.promotions import link_current, withdrawn
from gramline.tasks.step import Done, Step, champion_of, each_model
from gramline.workspace.items import ProjectModel
from gramline.workspace.readiness import check_stored
from gramline.workspace.recipes import can_be_replaced, unfit_champion
from gramline.workspace.store import ProjectStore
from gramline.workspace.workers import Workers


class Withdraw(Step[ProjectModel, Version]):
    name = "withdraw"
    on_arrival = False
    targets = staticmethod(each_model)

    def reads(self) -> list[str]:
        return []

    def changes(self) -> str:
        return champion_of(self.target.name)

    def due(self, ledger: Ledger) -> Iterator[Version]:
        champion = unfit_champion(ledger, self.target)
        if champion and self.target.corpus:
            check_stored(ledger, self.target.corpus)
        if champion and not can_be_replaced(ledger, self.target, champion):
            yield champion

    def why(self, job: Version) -> str:
        return _cause(job).rstrip(".")

    def run(self, job: Version, snapshot: Ledger, workers: Workers) -> Done:
        return withdraw(self.store, snapshot, job)


def _cause(champion: Version, held_for: str | None = None) -> str:
    is_lost = champion.folder is None and not champion.revoked
    fault = "it was damaged" if is_lost else "it saw rows that are forgotten or set aside"
    if held_for:
        return f"{fault}, and its replacement has other settings and is held. {held_for}"
    return f"{fault}, and cannot be trained again{'' if is_lost else ' without them'}."


def withdraw(
    store: ProjectStore, snapshot: Ledger, champion: Version, held_for: str | None = None
) -> Done:
    """`held_for` is the gate's reason, if it has held the champion's replacement."""
    name, reason = champion.model, f"Withdrawn, since {_cause(champion, held_for)}"

    def decide(ledger: Ledger) -> Change | None:
        if ledger.current(name) != champion:
            return None
        change = withdrawn(ledger, champion, reason)
        states = change.put.promotion_states
        states[name] = replace(states[name], trusted_settings=champion.number if held_for else None)
        return change

    ledger = store.commit_work(snapshot, decide)
    link_current(store.objects, ledger, name)
    decision = ledger.promotion_states[name].decision
    assert decision
    return Done(summary=f"{champion.key}. {decision.reason}", decisions=[decision])
