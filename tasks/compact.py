"""Packs small files together, so that a steady trickle of arrivals does not slow every read."""

from gramline.core.progress import quantity
from gramline.storage.store.ledger import Ledger
from gramline.tasks.step import Done, Step, the_project
from gramline.workspace.compaction import compact, has_loose_files
from gramline.workspace.workers import Workers
from gramline.workspace.workspace import Workspace


class Compact(Step[Workspace, None]):
    name = "compact"
    target_name = "store"
    targets = staticmethod(the_project)

    def reads(self) -> list[str]:
        return []

    def due(self, ledger: Ledger) -> list[None]:
        return [None] if has_loose_files(ledger) else []

    def why(self, job: None) -> str:
        return "it has many small files"

    def run(self, job: None, snapshot: Ledger, workers: Workers) -> Done:
        return Done(summary=f"packed {quantity(compact(self.store), 'small file')}")
