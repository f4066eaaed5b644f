"""Writes the report tables and the page."""

from gramline.reports import publishing
from gramline.storage.store.ledger import Ledger
from gramline.tasks.step import EVERYTHING, Done, Step, the_project
from gramline.workspace.workers import Workers
from gramline.workspace.workspace import Workspace


class Report(Step[Workspace, None]):
    name = target_name = "report"
    concludes = True
    targets = staticmethod(the_project)

    def reads(self) -> list[str]:
        return [EVERYTHING]

    def due(self, ledger: Ledger) -> list[None]:
        return [None] if publishing.report_due(self.target.config, ledger) else []

    def why(self, job: None) -> str:
        return "its tables changed"

    def run(self, job: None, snapshot: Ledger, workers: Workers) -> Done:
        publishing.publish(self.store, self.target.config)
        return Done()
