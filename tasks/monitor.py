"""Compares each new batch with the earlier batches of its corpus, before anything uses it."""

from collections.abc import Iterable, Iterator

from gramline.storage.store.edits import with_rows
from gramline.storage.store.ledger import Batch, Change, Ledger
from gramline.tasks.step import Done, Step, rows_of
from gramline.workspace.items import ProjectMonitor
from gramline.workspace.monitoring.inspection import Inspection, settings_identity
from gramline.workspace.monitoring.pools import fill_a_pool
from gramline.workspace.readiness import check_stored, monitor_results
from gramline.workspace.workers import Workers
from gramline.workspace.workspace import Workspace


class Monitor(Step[ProjectMonitor, list[Batch]]):
    name = "monitor"

    @staticmethod
    def targets(workspace: Workspace) -> Iterable[ProjectMonitor]:
        return workspace.monitors.values()

    def reads(self) -> list[str]:
        return [rows_of(self.target.corpus)]

    def changes(self) -> str:
        return rows_of(self.target.corpus)  # An alert sets rows aside.

    def due(self, ledger: Ledger) -> Iterator[list[Batch]]:
        """An open alert is never judged again: only a person closes it."""
        monitor = self.target
        check_stored(ledger, monitor.corpus)
        wanted = settings_identity(ledger, monitor)
        new, outdated, awaiting = [], [], []
        batches = monitor.corpus.present_batches(ledger)
        results = monitor_results(ledger, monitor.name, batches)
        # A monitor that has left the project may be this one under its old name.
        inherited = {
            result.batch
            for result in (() if all(results) else ledger.monitor_results.values())
            if result.monitor not in monitor.project_monitors
        }
        for batch, result in zip(batches, results, strict=True):
            if result is None and batch.number not in inherited:
                new.append(batch)
            elif result is None or (result.settings not in wanted and result.status != "open"):
                outdated.append(batch)
            elif result.awaits_pool:
                awaiting.append(batch)
        if fill_a_pool(awaiting + new):
            new = sorted(awaiting + new, key=lambda batch: batch.number)
        # New batches are a job of their own, so that the outdated ones are their history.
        yield from filter(None, [outdated, new])

    def why(self, job: list[Batch]) -> str:
        return f"{self.target.corpus.name} has batches that it has not seen"

    def run(self, job: list[Batch], snapshot: Ledger, workers: Workers) -> Done:
        name, inspection = self.target.name, Inspection(self.store, snapshot, self.target, job)
        results = {f"{name}:{result.batch}": result for result in inspection.results()}
        earlier = {"monitor": name, "batch": [batch.number for batch in job]}
        replaced = {"drift": [earlier], "moved": [earlier]}
        if totals := inspection.rows["totals"]:
            replaced["totals"] = [
                {
                    "model": totals[0]["model"],
                    "corpus": self.target.corpus.name,
                    "batch": [t["batch"] for t in totals],
                }
            ]
        change = with_rows(
            self.store.objects, Change(Ledger(monitor_results=results)), inspection.rows, replaced
        )
        self.store.commit_work(snapshot, change)
        were_open = {alert.batch for alert in snapshot.open_alerts() if alert.monitor == name}
        alerts = [r for r in results.values() if r.status == "open" and r.batch not in were_open]
        return Done(rows=sum(batch.rows for batch in job), alerts=alerts)
