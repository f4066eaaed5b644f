"""What promoted models still have to do: monitor, score and cut buckets."""

from gramline.core.duck import identifier
from gramline.core.identity import identity
from gramline.storage.store.ledger import Batch, Ledger, Version
from gramline.storage.store.views import View, batches_of
from gramline.workspace.sql import models_named
from gramline.workspace.workspace import Workspace


def in_service(ledger: Ledger, name: str) -> Version | None:
    """The promoted version, unless it saw rows that have been forgotten."""
    version = ledger.current(name)
    return None if version is None or version.revoked else version


def monitor_settings(workspace: Workspace, name: str) -> str:
    monitor = workspace.config.monitors[name]
    return identity(monitor.model, monitor.thresholds)


def unwatched(workspace: Workspace, ledger: Ledger, name: str) -> list[Batch]:
    monitor, settings = workspace.config.monitors[name], monitor_settings(workspace, name)
    if ledger.current(monitor.model) is None:
        return []
    return [
        batch
        for batch in batches_of(ledger, monitor.corpus)
        if batch.parts
        and getattr(ledger.watches.get(f"{name}:{batch.number}"), "settings", None) != settings
    ]


def unsent(workspace: Workspace, ledger: Ledger) -> list[str]:
    """The keys of the open alerts that have not been announced."""
    return [
        key
        for key, watch in ledger.watches.items()
        if watch.status == "open"
        and not watch.notified
        and watch.monitor in workspace.config.monitors
    ]


def score_settings(workspace: Workspace, name: str, corpus: str) -> str:
    return identity(workspace.config.models[name].options, workspace.columns(name, corpus))


def unscored(workspace: Workspace, ledger: Ledger, name: str, corpus: str) -> list[View]:
    if (version := in_service(ledger, name)) is None:
        return []
    settings = score_settings(workspace, name, corpus)
    return [
        view
        for view in workspace.views(ledger, corpus)
        if getattr(ledger.scores_of(version, view.part), "settings", None) != settings
    ]


def fully_scored(workspace: Workspace, ledger: Ledger, names: list[str], corpus: str) -> bool:
    return all(
        in_service(ledger, name) and not unscored(workspace, ledger, name, corpus) for name in names
    )


def bucket_corpus(workspace: Workspace, name: str) -> str:
    spec = workspace.config.models[name]
    return (spec.buckets and spec.buckets.on) or spec.corpus or ""


def bucket_group(workspace: Workspace, name: str) -> str | None:
    """The SQL expression that buckets are cut by."""
    spec = workspace.config.models[name]
    by = (spec.buckets and spec.buckets.by) or workspace.params(name).by
    if by is None or models_named(workspace.config, [by]):
        return by
    path = [name, by] if by in spec.uses else by.split(".")
    return ".".join(map(identifier, path))


def with_groups(workspace: Workspace, names: list[str]) -> list[str]:
    """Some models, and those whose scores their buckets are cut by."""
    groups = [bucket_group(workspace, n) for n in names if workspace.config.models[n].buckets]
    return list(dict.fromkeys([*names, *models_named(workspace.config, groups)]))


def cuts_identity(workspace: Workspace, ledger: Ledger, name: str) -> str | None:
    """The identity of the promoted version's cuts, or None if it has them or cannot have yet."""
    buckets, version = workspace.config.models[name].buckets, in_service(ledger, name)
    if buckets is None or version is None:
        return None
    corpus = bucket_corpus(workspace, name)
    wanted = identity(buckets, score_settings(workspace, name, corpus))
    if getattr(ledger.cuts.get(version.key), "settings", None) == wanted:
        return None
    ready = fully_scored(workspace, ledger, with_groups(workspace, [name]), corpus)
    return wanted if ready and workspace.views(ledger, corpus) else None
