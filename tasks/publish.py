"""Copies the report tables to PostgreSQL."""

from collections.abc import Iterable

from gramline.reports import publishing
from gramline.storage.store.ledger import Ledger
from gramline.tasks.step import EVERYTHING, Done, Step
from gramline.workspace.workers import Workers
from gramline.workspace.workspace import Workspace


class Publish(Step[Workspace, None]):
    name = "publish"
    target_name = "postgres"
    concludes = True

    @staticmethod
    def targets(workspace: Workspace) -> Iterable[Workspace]:
        return [workspace] if workspace.config.top.report.postgres else []

    def reads(self) -> list[str]:
        return [EVERYTHING]

    def due(self, ledger: Ledger) -> list[None]:
        return [None] if publishing.database_due(self.target.config, ledger) else []

    def why(self, job: None) -> str:
        return "the database is behind"

    def run(self, job: None, snapshot: Ledger, workers: Workers) -> Done:
        publishing.publish_to_database(self.store, self.target.config)
        return Done()
