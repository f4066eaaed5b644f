"""Frees what no kept version needs."""

import errno
from collections.abc import Container
from contextlib import suppress
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from gramline.core.errors import GramlineError, InputError
from gramline.core.progress import say
from gramline.reports.publishing import database_due, publish, publish_to_database, report_due
from gramline.storage.store.edits import with_report_due
from gramline.storage.store.ledger import Batch, Change, Ledger
from gramline.storage.store.objects import Objects
from gramline.storage.store.parts import KEY, read_table, write_table
from gramline.storage.store.views import View, counted
from gramline.workspace.compaction import compact
from gramline.workspace.intake.succession import successors_of
from gramline.workspace.recipes import selections_in_use
from gramline.workspace.store import ProjectStore
from gramline.workspace.workspace import Workspace

_NO_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Freed(NamedTuple):
    versions: list[str]
    files: int
    bytes: int


def collect(workspace: Workspace, wait: bool = True, automatic: bool = False) -> Freed:
    """Drops the records that nothing needs, and then deletes the files that no record names.

    With nothing to free, it writes nothing. Without `wait`, it leaves what a run is in the way of.
    If it is `automatic`, it also keeps what a person may yet bring back: the rows that a discard
    would return to the corpus, and the versions of a model whose section has left the settings.
    """
    store = workspace.store
    before = store.read()
    if not before.counters and not before.versions:
        return Freed([], 0, 0)
    deleted: dict[str, int] = {}
    try:
        _collect(workspace, wait, automatic, deleted)
    except OSError as error:
        if error.errno not in _NO_SPACE or store.objects.is_remote:
            raise
        _free_first(workspace, automatic, deleted)
        try:
            _collect(workspace, wait, automatic, deleted)
        except OSError as error:
            if error.errno not in _NO_SPACE:
                raise
            say("The disk is still too full for gc to finish. Make more room, and use it again.")
    after = store.read()
    freed = [key for key, v in before.versions.items() if v.folder != after.versions[key].folder]
    return Freed(freed, len(deleted), sum(deleted.values()))


def _collect(workspace: Workspace, wait: bool, automatic: bool, deleted: dict[str, int]) -> None:
    store, objects = workspace.store, workspace.store.objects
    with store.exclusively(wait) as is_alone:
        if not is_alone:
            return
        before = store.read()
        store.commit(lambda ledger: _unneeded(workspace, ledger, automatic))
        _trim_sketches(store)
        compact(store)
        _publish_changes(workspace, before)
        objects.delete(_drafts(objects))
    if (swept := store.sweep(wait)) is None:
        return
    deleted |= swept
    # Only now, or a `gc` that was cut short would end the reminder while the text is still there.
    if _erased(store.read(), forgets := before.forget_requests):
        with store.exclusively(wait) as is_alone:
            before = store.read()
            store.commit(lambda ledger: _erased(ledger, forgets))
            if is_alone:
                _publish_changes(workspace, before)
        deleted |= store.sweep(wait) or {}  # The report tables that this has replaced.
    store.compact()


def _publish_changes(workspace: Workspace, before: Ledger) -> None:
    store, config = workspace.store, workspace.config
    if report_due(config, store.read()):
        publish(store, config)
        if not database_due(config, before) and database_due(config, store.read()):
            with suppress(GramlineError):  # The next run tries again, and reports it.
                publish_to_database(store, config)


def _erased(ledger: Ledger, forgets: int) -> Change | None:
    """Notes that no file is left with the rows that so many requests forgot."""
    if forgets <= ledger.counters.get("collected_forgets", 0):
        return None
    return with_report_due(Change(Ledger(counters={"collected_forgets": forgets})))


def _drafts(objects: Objects) -> list[str]:
    """What a killed writer left of a file that it was replacing. Only a folder has those."""
    folders = () if objects.is_remote else ("reports", "current", "bases")
    return [key for folder in folders for key in objects.names(folder) if "/." in key]


def _free_first(workspace: Workspace, automatic: bool, deleted: dict[str, int]) -> None:
    """On a full disk even a commit cannot be written, so some files go before it.

    If this is cut short, records name files that nothing needs, and the next `gc` drops them.
    """
    store, objects = workspace.store, workspace.store.objects

    def delete_all_but(ledger: Ledger) -> None:
        needed = set(ledger.files())
        garbage = {key: size for key, size in objects.units().items() if key not in needed}
        objects.delete([*garbage, *_drafts(objects)])
        deleted.update(garbage)

    def commit() -> None:
        store.commit(lambda ledger: _unneeded(workspace, ledger, automatic))
        delete_all_but(store.read())

    with store.exclusively():
        delete_all_but(store.read())
        try:
            commit()
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):  # Or deleting would not help.
                raise
            if change := _unneeded(workspace, store.read(), automatic):
                delete_all_but(change.applied_to(store.read()))
            commit()


def _trim_sketches(store: ProjectStore) -> None:
    """Takes the rows of parts that have gone out of each sketch, as they may be forgotten ones.

    One sketch is of many parts, and dropping it would make `split` due again for the others.
    """
    ledger, objects, change = store.read(), store.objects, Change(drop={"sketches": []})
    stored = {part.id: part for batch in ledger.batches.values() for part in batch.parts}
    stored |= {record.kept.id: record.kept for record in ledger.cleaned.values() if record.kept}
    for file, record in ledger.sketches.items():
        parts = [part for part in record.parts if part in stored]
        if parts == record.parts:
            continue
        change.drop["sketches"].append(file)
        if parts:
            keys = [read_table(objects, stored[part].file, [KEY]) for part in parts]
            table = read_table(objects, file)
            table = table.filter(pc.is_in(table["key"], pa.concat_tables(keys)[KEY]))
            trimmed = write_table(objects, "sketches", table)
            change.put.sketches[trimmed] = replace(record, parts=parts)
    if change.drop["sketches"]:
        store.commit_work(ledger, lambda now: change if now.sketches == ledger.sketches else None)


def awaiting_replacement(workspace: Workspace, ledger: Ledger) -> list[str]:
    """The versions in service and the exported files that may hold forgotten rows."""
    champions = filter(None, map(ledger.current, workspace.models))
    waiting = [champion.key for champion in champions if champion.revoked and champion.folder]
    return waiting + [key for key, record in ledger.exported.items() if record.forgotten]


def _check_replaced(workspace: Workspace, ledger: Ledger) -> None:
    """After `forget`, `gc` would take a model out of service, and leave the rows in exports."""
    if waiting := awaiting_replacement(workspace, ledger):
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
        # A held version may be an old one whose settings are back. A run would train it again.
        held = state.decision.challenger if state.decision and state.judged else None
        kept |= {f"{name}@{number}" for number in (*newest, *promoted, state.baseline, held)}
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


def _could_stand_in(ledger: Ledger, batch: Batch) -> bool:
    """Whether a batch that took its place is still there to be discarded."""
    return any(not ledger.batches[str(number)].retired for number in successors_of(batch))


def _unneeded(workspace: Workspace, ledger: Ledger, automatic: bool) -> Change | None:
    _check_replaced(workspace, ledger)
    kept, set_aside = _kept_versions(workspace, ledger), ledger.set_aside()
    if automatic:
        versions = [v for v in ledger.versions.values() if v.folder and not v.revoked]
        kept |= {version.key for version in versions if version.model not in workspace.models}
    change = Change()
    for key, version in ledger.versions.items():
        if version.folder and key not in kept:
            change.put.versions[key] = replace(version, folder=None)
    for key, batch in ledger.batches.items():
        is_needed = not batch.retired or batch.gave_way_to(set_aside)
        is_needed = is_needed or (automatic and _could_stand_in(ledger, batch))
        is_needed = is_needed or any(ledger.versions[version].saw(batch.number) for version in kept)
        if not is_needed and (batch.parts or batch.rejects):
            change.put.batches[key] = replace(batch, parts=[], rejects=[], repeats=None)

    counts: set[str] = set()
    views: list[View] = []
    for name, corpus in workspace.corpora.items():
        specs = [
            ledger.done.get(f"{use}:{name}", "") for use in ("words", "held-out-words", "ngrams")
        ]
        specs += [ledger.done.get(f"counts:{model.name}", "") for model in corpus.models]
        for selection in selections_in_use(ledger, corpus):
            selected = corpus.views(ledger, selection)
            views += selected
            counts.update(key for spec in specs for key in counted(ledger, spec, selected)[0])
    parts = {view.part.id for view in views}
    cleaned = _cleaned_in_use(workspace, ledger, change.put.batches)
    change.drop = {
        "cleaned": list(ledger.cleaned.keys() - cleaned),
        "counts": list(ledger.counts.keys() - counts),
        "duplicate_rows": list(ledger.duplicate_rows.keys() - {view.chain for view in views}),
        "scores": [
            k for k, s in ledger.scores.items() if s.version not in kept or s.part not in parts
        ],
        "bucket_thresholds": list(ledger.bucket_thresholds.keys() - kept),
        "done": [
            k for k in ledger.done if k.startswith("metrics:") and k.split(":")[1] not in kept
        ],
    }
    is_empty = change.put == Ledger() and not any(change.drop.values())
    return None if is_empty else with_report_due(change)
