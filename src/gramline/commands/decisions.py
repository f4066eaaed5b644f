"""Promoting, rolling back, and acknowledging alerts."""

import time
from collections.abc import Callable

from msgspec.structs import replace

from gramline.core.errors import InputError, unknown
from gramline.reports.publishing import publish_unless_running
from gramline.storage.store.edits import with_plain_rows
from gramline.storage.store.ledger import (
    Change,
    Decision,
    Ledger,
    MonitorResult,
    PromotionState,
    Version,
)
from gramline.storage.store.promotions import decided, link_current
from gramline.workspace.workspace import Workspace, find_version


def promote(workspace: Workspace, reference: str) -> Decision:
    """Promotes `name@version`, or a model's latest version, and accepts the alerts behind it."""

    def decide(ledger: Ledger) -> Change:
        latest = len(ledger.versions_of(reference))
        wanted = f"{reference}@{latest}" if latest else reference
        version = _usable(ledger, find_version(ledger, workspace.config, wanted))
        change = decided(ledger, _decision(ledger, version, "Promoted by hand."))
        change.put.watches = _acknowledged(ledger, lambda watch: version.saw(watch.batch))
        return change

    return _carry_out(workspace, reference, decide)


def rollback(workspace: Workspace, reference: str) -> Decision:
    """Goes back to `name@version`, or to the version that was promoted before the current one."""

    def decide(ledger: Ledger) -> Change:
        name = reference.partition("@")[0]
        find_version(ledger, workspace.config, name)
        earlier = ledger.standings.get(name, PromotionState()).promoted[-2:-1]
        if "@" not in reference and not earlier:
            raise InputError(f"{name} has no earlier promoted version to go back to.")
        wanted = reference if "@" in reference else f"{name}@{earlier[0]}"
        version = _usable(ledger, find_version(ledger, workspace.config, wanted))
        decision = _decision(ledger, version, "Rolled back by hand.")
        return decided(ledger, replace(decision, action="rollback"))

    return _carry_out(workspace, reference, decide)


def acknowledge(workspace: Workspace, name: str | None, batch: int | None) -> list[MonitorResult]:
    """Accepts the open alerts of a monitor or corpus, of a batch, or all of them."""
    config, accepted = workspace.config, {}
    if name is not None and name not in (*config.monitors, *config.corpora):
        raise unknown("monitor", name, config.monitors)

    def decide(ledger: Ledger) -> Change | None:
        nonlocal accepted

        def chosen(watch: MonitorResult) -> bool:
            own = (
                watch.monitor
                if name in config.monitors
                else ledger.batches[str(watch.batch)].corpus
            )
            return name in (None, own) and batch in (None, watch.batch)

        accepted = _acknowledged(ledger, chosen)
        return with_plain_rows(Change(Ledger(watches=accepted)), {}) if accepted else None

    workspace.store.commit(decide)
    if accepted:
        publish_unless_running(workspace)
    return list(accepted.values())


def _acknowledged(
    ledger: Ledger, chosen: Callable[[MonitorResult], bool]
) -> dict[str, MonitorResult]:
    return {
        key: replace(watch, status="acknowledged")
        for key, watch in ledger.watches.items()
        if watch.status == "open" and chosen(watch)
    }


def _usable(ledger: Ledger, version: Version) -> Version:
    if version.revoked:
        raise InputError(f"{version.key} is revoked, since it saw rows that have been forgotten.")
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
    link_current(workspace.objects, ledger, name)
    publish_unless_running(workspace)
    decision = ledger.standings[name].decision
    assert decision
    return decision
