"""Tells the world of an alert: a Prefect event, and the monitor's webhook."""

import msgspec

from gramline.reports.feeds import webhook
from gramline.storage.store.ledger import Change, Ledger, MonitorResult
from gramline.tasks.step import Done, Step, each_monitor
from gramline.workspace.config import from_environment
from gramline.workspace.items import ProjectMonitor
from gramline.workspace.workers import Workers

EVENT = "gramline.monitor.alert"


class Announce(Step[ProjectMonitor, MonitorResult]):
    """An alert that could not be sent is sent by the next run, for as long as it is open."""

    name = "announce"
    targets = staticmethod(each_monitor)

    @staticmethod
    def level(target: ProjectMonitor) -> None:
        return None  # The last, since an export of any level may raise an alert.

    def reads(self) -> list[str]:
        return []

    def due(self, ledger: Ledger) -> list[MonitorResult]:
        """A corpus's first monitor also sends the alerts that its exports raise."""
        name, corpus = self.target.name, self.target.corpus
        is_first = corpus is corpus.root and name == corpus.monitor_names[0]
        monitors = self.target.project_monitors
        return [
            alert
            for alert in ledger.open_alerts()
            if not alert.notified
            and ledger.batches[str(alert.batch)].corpus == corpus.root.name
            and (alert.monitor == name or (is_first and alert.monitor not in monitors))
        ]

    def why(self, job: MonitorResult) -> str:
        return f"the alert on batch {job.batch} has not been sent"

    def run(self, job: MonitorResult, snapshot: Ledger, workers: Workers) -> Done:
        from prefect.events import emit_event

        batch, settings = snapshot.batches[str(job.batch)], self.target.settings
        alert = {
            "monitor": job.monitor,
            "corpus": batch.corpus,
            "batch": batch.number,
            "source": batch.name,
            "model": settings.model,
            "summary": job.summary,
        }
        emit_event(EVENT, {"prefect.resource.id": f"gramline.monitor.{job.monitor}"}, payload=alert)
        if settings.webhook:
            text = f"Gramline alert in {batch.corpus}, {batch.name}: {job.summary}."
            webhook.post(from_environment(settings.webhook), text, alert)

        def decide(ledger: Ledger) -> Change:
            key = f"{job.monitor}:{job.batch}"
            sent = msgspec.structs.replace(ledger.monitor_results[key], notified=True)
            return Change(Ledger(monitor_results={key: sent}))

        self.store.commit(decide)
        return Done()
