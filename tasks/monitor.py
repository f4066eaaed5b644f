"""Compares each new batch with the earlier batches of its corpus, before anything uses it."""

from collections.abc import Iterator

from gramline.storage.store.edits import with_rows
from gramline.storage.store.ledger import Batch, Change, Ledger
from gramline.tasks.step import Done, Step, each_monitor, rows_of
from gramline.workspace.items import ProjectMonitor
from gramline.workspace.monitoring.inspection import Inspection, settings_identity
from gramline.workspace.monitoring.pools import fill_a_pool
from gramline.workspace.readiness import check_stored, monitor_results
from gramline.workspace.workers import Workers


class Monitor(Step[ProjectMonitor, list[Batch]]):
    name = "monitor"
    targets = staticmethod(each_monitor)

    def reads(self) -> list[str]:
        return [rows_of(self.target.corpus)]

    def changes(self) -> str:
        return rows_of(self.target.corpus)  # An alert sets rows aside.

    def due(self, ledger: Ledger) -> Iterator[list[Batch]]:
        """An open alert is never judged again: only a person closes it."""
        monitor = self.target
        check_stored(ledger, monitor.corpus)
        wanted = settings_identity(ledger, monitor)
        batches = monitor.corpus.present_batches(ledger)
        results = monitor_results(ledger, monitor.name, batches)
        inherited = set() if all(results) else self._seen_by_former_monitors(ledger)
        new = []
        outdated = []  # Judged under other settings.
        awaiting = []  # Too small to be judged alone.
        for batch, result in zip(batches, results, strict=True):
            if result is None and batch.number not in inherited:
                new.append(batch)
            elif result is None or (result.settings not in wanted and result.status != "open"):
                outdated.append(batch)
            elif result.awaits_pool:
                awaiting.append(batch)
        if fill_a_pool(awaiting + new):
            new = sorted(awaiting + new, key=lambda batch: batch.number)
        # The outdated batches go first, since new ones are compared with them.
        yield from filter(None, [outdated, new])

    def _seen_by_former_monitors(self, ledger: Ledger) -> set[int]:
        """A monitor that has left the project may be this one under its old name."""
        results, current = ledger.monitor_results.values(), self.target.project_monitors
        return {result.batch for result in results if result.monitor not in current}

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
                    "batch": [row["batch"] for row in totals],
                }
            ]
        change = with_rows(
            self.store.objects, Change(Ledger(monitor_results=results)), inspection.rows, replaced
        )
        self.store.commit_work(snapshot, change)
        were_open = {alert.batch for alert in snapshot.open_alerts() if alert.monitor == name}
        alerts = [
            result
            for result in results.values()
            if result.status == "open" and result.batch not in were_open
        ]
        return Done(rows=sum(batch.rows for batch in job), alerts=alerts)
