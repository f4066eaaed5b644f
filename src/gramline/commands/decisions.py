"""Promoting, rolling back, keeping the champion, and acknowledging alerts."""

import time
from collections.abc import Callable, Collection, Sequence

from msgspec.structs import replace

from gramline.core.errors import InputError, check_known
from gramline.reports.publishing import publish_unless_running
from gramline.storage.store.edits import with_report_due
from gramline.storage.store.ledger import (
    Batch,
    Change,
    Decision,
    Ledger,
    MonitorResult,
    Version,
)
from gramline.storage.store.promotions import decided, is_unfit, kept, link_current, open_hold
from gramline.workspace.store import find_version
from gramline.workspace.workspace import Workspace


def promote(workspace: Workspace, reference: str) -> Decision:
    """Promotes `name@version`, or a model's latest version, and accepts the alerts behind it."""

    def decide(ledger: Ledger) -> Change:
        latest = len(ledger.versions_of(reference))
        wanted = f"{reference}@{latest}" if latest else reference
        version = _usable(ledger, find_version(ledger, workspace.models, wanted))
        decision = _decision(ledger, version, "Promoted by hand.")
        return _accepting_alerts(ledger, version, decided(ledger, decision))

    return _carry_out(workspace, reference, decide)


def rollback(workspace: Workspace, reference: str) -> Decision:
    """Goes back to `name@version`, or to the version that was promoted before the current one."""

    def decide(ledger: Ledger) -> Change:
        name = reference.partition("@")[0]
        find_version(ledger, workspace.models, name)
        earlier = ledger.promotion_state(name).promoted[-2:-1]
        if "@" not in reference and not earlier:
            raise InputError(f"{name} has no earlier promoted version to go back to.")
        wanted = reference if "@" in reference else f"{name}@{earlier[0]}"
        version = _usable(ledger, find_version(ledger, workspace.models, wanted))
        decision = _decision(ledger, version, "Rolled back by hand.")
        change = decided(ledger, replace(decision, action="rollback"))
        return _accepting_alerts(ledger, version, change)

    return _carry_out(workspace, reference, decide)


def keep(workspace: Workspace, names: Sequence[str]) -> list[Decision]:
    """Settles each model's hold or withdrawal in favour of the version in service."""
    check_known("model", names, workspace.models)
    decisions = [decision for name in dict.fromkeys(names) if (decision := _keep(workspace, name))]
    if decisions:
        publish_unless_running(workspace.store, workspace.config)
    return decisions


def _keep(workspace: Workspace, name: str) -> Decision | None:
    change = None

    def decide(ledger: Ledger) -> Change | None:
        nonlocal change
        if ledger.current(name) is None:
            raise InputError(f"{name} has no version in service to keep. See `gramline status`.")
        last = ledger.promotion_state(name).decision
        is_open = open_hold(ledger, name) or (last and last.action == "withdraw")
        change = kept(ledger, name, "Declined by hand.") if is_open else None
        return change

    ledger = workspace.store.commit(decide)
    return ledger.promotion_states[name].decision if change else None


def acknowledge(
    workspace: Workspace, name: str | None, numbers: Collection[int]
) -> list[MonitorResult]:
    """Accepts the open alerts of a monitor or corpus, of some batches, or all of them.

    A file that is cut short is accepted too, and is returned as an alert of its corpus.
    """
    accepted: list[MonitorResult] = []

    def decide(ledger: Ledger) -> Change | None:
        alerts = ledger.open_alerts()
        names = [*workspace.monitors, *workspace.corpora, *(alert.monitor for alert in alerts)]
        check_known("monitor or corpus", filter(None, [name]), names)
        for number in numbers:
            if str(number) not in ledger.batches:
                raise InputError(f"There is no batch {number}. `gramline status` lists the alerts.")
        root = workspace.corpora[name].root.name if name and name in workspace.corpora else None

        def is_meant(monitor: str, batch: int) -> bool:
            is_named = name in (None, monitor) or root == ledger.batches[str(batch)].corpus
            return is_named and (not numbers or batch in numbers)

        batches = [alert.batch for alert in alerts if is_meant(alert.monitor, alert.batch)]
        put = Ledger(monitor_results=ledger.with_status("open", "acknowledged", batches))
        accepted[:] = put.monitor_results.values()
        for key, batch in ledger.cut_short().items():
            if is_meant(batch.corpus, batch.number):
                put.sources[key] = replace(ledger.sources[key], cut_short_from=None)
                accepted.append(_as_accepted_alert(batch))
        return with_report_due(Change(put)) if accepted else None

    workspace.store.commit(decide)
    if accepted:
        publish_unless_running(workspace.store, workspace.config)
    return accepted


def _as_accepted_alert(cut_short: Batch) -> MonitorResult:
    return MonitorResult(
        monitor=cut_short.corpus,
        batch=cut_short.number,
        settings="",
        excess={},
        status="acknowledged",
        summary=f"{cut_short.name} is cut short",
    )


def _accepting_alerts(ledger: Ledger, version: Version, change: Change) -> Change:
    """A person who chooses a version accepts the batches that it was trained on."""
    batches = [a.batch for a in ledger.open_alerts() if is_unfit(ledger, version, [a.batch])]
    change.put.monitor_results = ledger.with_status("open", "acknowledged", batches)
    return change


def _usable(ledger: Ledger, version: Version) -> Version:
    if version.revoked:
        raise InputError(f"{version.key} is revoked, since it saw rows that have been forgotten.")
    for batch in ledger.batches.values():
        if batch.discarded and is_unfit(ledger, version, [batch.number]):
            raise InputError(
                f"{version.key} saw batch {batch.number}, which is discarded. To use it, first "
                f"`gramline restore {batch.corpus} --batch {batch.number}`."
            )
    if version.folder is None:
        raise InputError(f"{version.key} has been freed by gc. `keep` sets how many versions stay.")
    if version == ledger.current(version.model):
        raise InputError(f"{version.key} is the promoted version already.")
    return version


def _decision(ledger: Ledger, version: Version, reason: str) -> Decision:
    champion = getattr(ledger.current(version.model), "number", None)
    return Decision(version.model, time.time(), champion, version.number, "promote", reason)


def _carry_out(
    workspace: Workspace, reference: str, decide: Callable[[Ledger], Change]
) -> Decision:
    name, ledger = reference.partition("@")[0], workspace.store.commit(decide)
    link_current(workspace.store.objects, ledger, name)
    publish_unless_running(workspace.store, workspace.config)
    decision = ledger.promotion_states[name].decision
    assert decision
    return decision
