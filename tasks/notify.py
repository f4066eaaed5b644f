"""Tells the project's webhook of each new finding, once."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec

from gramline.core.identity import identity
from gramline.core.progress import quantity
from gramline.reports import publishing
from gramline.reports.feeds import webhook
from gramline.reports.health.findings import KINDS, Finding, Health
from gramline.reports.health.reading import read_health
from gramline.storage.store.ledger import Change, Ledger
from gramline.tasks.step import EVERYTHING, Done, Step
from gramline.workspace.config import Config, from_environment
from gramline.workspace.workers import Workers
from gramline.workspace.workspace import Workspace

_SENT = "notified:"  # Starts the keys in `done` of the findings that have been sent.


class News(NamedTuple):
    health: Health
    new: dict[str, Finding]  # By key.
    passed: list[str]  # The keys of sent findings that are over. They are sent again if they recur.


class Notify(Step[Config, News]):  # type: ignore[type-var]
    """What could not be sent is sent by the next run, for as long as it is true."""

    name = "notify"
    target_name = "webhook"
    concludes = True

    @staticmethod
    def targets(workspace: Workspace) -> Iterable[Config]:
        return [workspace.config] if workspace.config.top.report.webhook else []

    def reads(self) -> list[str]:
        return [EVERYTHING]

    def due(self, ledger: Ledger) -> Iterator[News]:
        config = self.target
        health = read_health(self.store, config)
        current = {
            _SENT + identity(finding.id): finding
            for finding in health.findings
            if KINDS[finding.kind].is_sent and finding.step != self.name
        }
        sent = {key: step for key, step in ledger.done.items() if key.startswith(_SENT)}
        # While a feed is behind, its failure is not over, though this run has yet to record it.
        is_behind = publishing.report_due(config, ledger) or publishing.database_due(config, ledger)
        unsettled = ("report", "publish") if is_behind else ()
        passed = [key for key in sent.keys() - current.keys() if sent[key] not in unsettled]
        new = {key: finding for key, finding in current.items() if key not in sent}
        if new or passed:
            yield News(health, new, passed)

    def why(self, job: News) -> str:
        if job.new:
            return f"it has not been told of {quantity(len(job.new), 'finding')}"
        return "a finding that it was told of has passed"

    def run(self, job: News, snapshot: Ledger, workers: Workers) -> Done:
        settings, health = self.target.top.report, job.health
        if findings := [webhook.shareable(f, settings.corpus_text) for f in job.new.values()]:
            fields = {
                "project": health.project,
                "headline": health.headline,
                "exit_status": health.exit_status,
                "findings": msgspec.to_builtins(findings),
            }
            url = from_environment(settings.webhook or "")
            webhook.post(url, webhook.text_of(health, findings), fields, settings.webhook_format)
        sent = {key: finding.step or "" for key, finding in job.new.items()}
        self.store.commit(lambda ledger: Change(Ledger(done=sent), {"done": job.passed}))
        return Done(summary=f"sent {quantity(len(sent), 'finding')}" if sent else "")
