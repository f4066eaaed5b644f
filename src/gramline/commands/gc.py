"""Frees what no kept version needs."""

import time
from collections import Counter
from collections.abc import Container
from typing import NamedTuple

from msgspec.structs import replace

from gramline.core.errors import InputError
from gramline.core.progress import say
from gramline.reports.publishing import publish
from gramline.storage.store.edits import with_report_due
from gramline.storage.store.ledger import Change, Ledger
from gramline.storage.store.objects import unit_of
from gramline.storage.store.views import View, counted
from gramline.workspace.compaction import compact
from gramline.workspace.recipes import selections_in_use
from gramline.workspace.workspace import Workspace


class Freed(NamedTuple):
    versions: list[str]
    files: int
    bytes: int


def collect(workspace: Workspace) -> Freed:
    """Deletes only files that were there before the last running flow ended, and have no record."""
    store, objects = workspace.store, workspace.store.objects
    if not store.read().counters and not store.read().versions:
        return Freed([], 0, 0)
    with store.exclusively():
        before = store.read()
        after = store.commit(lambda ledger: _unneeded(workspace, ledger))
        compact(store)
        publish(store, workspace.config)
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


def _check_replaced(workspace: Workspace, ledger: Ledger) -> None:
    """After `forget`, `gc` would take a model out of service, and leave the rows in exports."""
    champions = filter(None, map(ledger.current, workspace.models))
    waiting = [champion.key for champion in champions if champion.revoked and champion.folder]
    waiting += [key for key, record in ledger.exported.items() if record.forgotten]
    if waiting:
        raise InputError(
            f"Use `gramline run` first, and then `gramline gc`. {', '.join(waiting[:3])} may hold "
            "forgotten rows and must be replaced before the old files go. Nothing was freed."
        )


def _kept_versions(workspace: Workspace, ledger: Ledger) -> set[str]:
    kept = {used for model in workspace.models.values() for used in model.used_models.values()}
    for name in {version.model for version in ledger.versions.values()}:
        keep = workspace.models[name].spec.keep if name in workspace.models else 0
        newest = [version.number for version in ledger.versions_of(name)][-max(keep, 1) :]
        state = ledger.promotion_state(name)
        promoted = state.promoted[-2 if keep else -1 :]
        kept |= {f"{name}@{number}" for number in (*newest, *promoted, state.baseline)}
    return {key for key, v in ledger.versions.items() if key in kept and v.folder and not v.revoked}


def _cleaned_in_use(workspace: Workspace, ledger: Ledger, emptied: Container[str]) -> set[str]:
    """The keys of what each corpus's cleaners have made of its input as that is now."""
    keys = set()
    for name, corpus in workspace.corpora.items():
        batches = (corpus.upstream or corpus.raw).all_batches(ledger) if corpus.chain else []
        for part in (p for b in batches if str(b.number) not in emptied for p in b.parts):
            keys.add(f"{name}:{part.id}")
            if (first := ledger.cleaned.get(f"{name}:{part.id}")) and first.kept:
                keys.add(f"{name}:{first.kept.id}")
    return keys & ledger.cleaned.keys()


def _unneeded(workspace: Workspace, ledger: Ledger) -> Change:
    _check_replaced(workspace, ledger)
    kept, set_aside = _kept_versions(workspace, ledger), ledger.set_aside()
    change = Change(Ledger(counters={"collections": ledger.counters.get("collections", 0) + 1}))
    for key, version in ledger.versions.items():
        if version.folder and key not in kept:
            change.put.versions[key] = replace(version, folder=None)
    for key, batch in ledger.batches.items():
        is_needed = not batch.retired or batch.gave_way_to(set_aside)
        is_needed = is_needed or any(ledger.versions[version].saw(batch.number) for version in kept)
        if not is_needed and (batch.parts or batch.rejects):
            change.put.batches[key] = replace(batch, parts=[], rejects=[], repeats=None)

    counts: set[str] = set()
    views: list[View] = []
    for name, corpus in workspace.corpora.items():
        specs = [ledger.done.get(f"{use}:{name}", "") for use in ("words", "ngrams")]
        specs += [ledger.done.get(f"counts:{model.name}", "") for model in corpus.models]
        for selection in selections_in_use(ledger, corpus):
            selected = corpus.views(ledger, selection)
            views += selected
            counts.update(key for spec in specs for key in counted(ledger, spec, selected)[0])
    parts = {view.part.id for view in views}
    stored = {part.id for batch in ledger.batches.values() for part in batch.parts}
    cleaned = _cleaned_in_use(workspace, ledger, change.put.batches)
    stored |= {part.id for key in cleaned if (part := ledger.cleaned[key].kept)}
    change.drop = {
        "cleaned": list(ledger.cleaned.keys() - cleaned),
        "counts": list(ledger.counts.keys() - counts),
        "marks": list(ledger.marks.keys() - {view.chain for view in views}),
        # A sketch of a part that has been rewritten may be of rows that were forgotten later.
        "sketches": [
            key for key, record in ledger.sketches.items() if not stored >= set(record.parts)
        ],
        "scores": [
            k for k, s in ledger.scores.items() if s.version not in kept or s.part not in parts
        ],
        "cuts": list(ledger.cuts.keys() - kept),
        "done": [
            k for k in ledger.done if k.startswith("metrics:") and k.split(":")[1] not in kept
        ],
    }
    return with_report_due(change)
