"""Takes an unfit champion out of service, if nothing is left to train a replacement on."""

from collections.abc import Iterator

from gramline.storage.store.ledger import Ledger, Version
from gramline.storage.store.promotions import link_current, withdrawn
from gramline.tasks.step import Done, Step, champion_of, each_model
from gramline.workspace.items import ProjectModel
from gramline.workspace.readiness import check_stored
from gramline.workspace.recipes import can_be_replaced, unfit_champion
from gramline.workspace.store import ProjectStore
from gramline.workspace.workers import Workers

CAUSE = "it saw rows that are forgotten or set aside, and cannot be trained again without them"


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
        return CAUSE

    def run(self, job: Version, snapshot: Ledger, workers: Workers) -> Done:
        return withdraw(self.store, snapshot, job)


def withdraw(store: ProjectStore, snapshot: Ledger, champion: Version) -> Done:
    name, reason = champion.model, f"Withdrawn, since {CAUSE}."
    ledger = store.commit_work(
        snapshot,
        lambda now: withdrawn(now, champion, reason) if now.current(name) == champion else None,
    )
    link_current(store.objects, ledger, name)
    decision = ledger.standings[name].decision
    assert decision
    return Done(summary=f"{champion.key}. {decision.reason}", decisions=[decision])
