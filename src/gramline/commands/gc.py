"""Frees what no kept version needs."""

import time
from collections import Counter
from typing import NamedTuple

from msgspec.structs import replace

from gramline.core.progress import say
from gramline.reports.publishing import publish
from gramline.storage.store.edits import with_plain_rows
from gramline.storage.store.ledger import Change, Ledger, PromotionState
from gramline.storage.store.objects import unit_of
from gramline.storage.store.views import counted
from gramline.tasks.plan.corpora import unused_marks, views_in_use
from gramline.workspace.workspace import Workspace


class Freed(NamedTuple):
    versions: list[str]
    files: int
    bytes: int


def collect(workspace: Workspace) -> Freed:
    """Deletes only files that were there before the last running flow ended, and have no record."""
    store, objects = workspace.store, workspace.objects
    if not store.read().counters and not store.read().versions:
        return Freed([], 0, 0)
    with store.exclusively():
        before = store.read()
        after = store.commit(lambda ledger: _unneeded(workspace, ledger))
        publish(workspace)
        listed = objects.list("data")
        drafts = [key for top in ("reports", "current") for key in objects.list(top) if "/." in key]
        if store.busy_elsewhere():
            say("Waiting for a run on another machine to finish.")
            while store.busy_elsewhere():
                time.sleep(1)
        needed = set(store.read().files())
        garbage: Counter[str] = Counter()
        for key, size in listed.items():
            if unit_of(key) not in needed:
                garbage[unit_of(key)] += size
        objects.delete([*garbage, *drafts])
        objects.trim_cache(needed)
    freed = [
        key for key, old in before.versions.items() if old.folder != after.versions[key].folder
    ]
    return Freed(freed, len(garbage), garbage.total())


def _kept_versions(workspace: Workspace, ledger: Ledger) -> set[str]:
    config = workspace.config
    kept = {used for name in config.models for used in workspace.used_models(name).values()}
    for name in {version.model for version in ledger.versions.values()}:
        keep = config.models[name].keep if name in config.models else 0
        newest = [version.number for version in ledger.versions_of(name)][-max(keep, 1) :]
        promoted = ledger.standings.get(name, PromotionState()).promoted[-2 if keep else -1 :]
        kept |= {f"{name}@{number}" for number in (*newest, *promoted)}
    return {key for key, v in ledger.versions.items() if key in kept and v.folder and not v.revoked}


def _unneeded(workspace: Workspace, ledger: Ledger) -> Change:
    config, kept = workspace.config, _kept_versions(workspace, ledger)
    change = Change()
    for key, version in ledger.versions.items():
        if version.folder and key not in kept:
            change.put.versions[key] = replace(version, folder=None)
    for key, batch in ledger.batches.items():
        held = batch.retired and (batch.parts or batch.rejects)
        if held and not any(ledger.versions[version].saw(batch.number) for version in kept):
            change.put.batches[key] = replace(batch, parts=[], rejects=[])

    runs: set[str] = set()
    for name in config.models:
        spec = ledger.done.get(f"counts:{name}", "")
        runs.update(counted(ledger, spec, workspace.training_views(ledger, name))[0])
    for corpus in config.corpora:
        spec = ledger.done.get(f"words:{corpus}", "")
        runs.update(counted(ledger, spec, workspace.views(ledger, corpus))[0])
    parts = {view.part.id for view in views_in_use(workspace, ledger, config.corpora)}
    change.drop = {
        "counts": list(ledger.counts.keys() - runs),
        "marks": unused_marks(workspace, ledger),
        "scores": [
            k for k, s in ledger.scores.items() if s.version not in kept or s.part not in parts
        ],
        "cuts": list(ledger.cuts.keys() - kept),
        "done": [
            k for k in ledger.done if k.startswith("metrics:") and k.split(":")[1] not in kept
        ],
    }
    return with_plain_rows(change, {})
