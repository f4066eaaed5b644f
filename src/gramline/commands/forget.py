"""Removes rows for good, keeps them out, and revokes every version that saw them."""

import dataclasses
import os
import uuid
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from gramline.commands.choosing import Choice, Chooser
from gramline.core.arrays import UInt64Array
from gramline.core.errors import InputError, check_known
from gramline.core.progress import say
from gramline.reports.publishing import publish
from gramline.reports.tables.stored import stored_tables
from gramline.storage.store.edits import Edit, with_edit
from gramline.storage.store.ledger import (
    Batch,
    Change,
    ForgottenRows,
    Keying,
    Ledger,
    Part,
    Version,
)
from gramline.storage.store.objects import Objects
from gramline.storage.store.parts import PART, ROW, read_table, write_part, write_table
from gramline.storage.store.store import Conflict
from gramline.workspace.config import Corpus
from gramline.workspace.row_keys import id_hashes, reject_hashes, without_text
from gramline.workspace.workspace import Workspace


class Forgotten(NamedTuple):
    rows: int
    revoked: list[str]  # Versions, as `name@number`.
    copies: int  # Rows of other files that equal a forgotten file's, and stay.
    quarantined: int  # Malformed rows whose text was erased.


def forget(
    workspace: Workspace, corpus: str, ids: Sequence[str], sources: Sequence[str], where: str | None
) -> Forgotten:
    config = workspace.config
    stored = {b.corpus for b in workspace.store.read().batches.values() if b.parts or b.rejects}
    former = stored - config.corpora.keys()
    check_known("corpus", [corpus], [*config.corpora, *former])
    for name in sorted(former - {corpus}):
        say(f"The store also holds the former corpus {name}. Forget the rows there too.")
    if sum(map(bool, (ids, sources, where))) != 1:
        raise InputError("Choose the rows to forget with one of --id, --source and --where.")
    corpora = {corpus: Corpus(paths=[])} | config.corpora
    with workspace.store.exclusively():
        chooser = Chooser(
            Workspace(dataclasses.replace(config, corpora=corpora)), workspace.store.read(), corpus
        )
        if sources:
            choice = chooser.by_source(sources)
        else:
            choice = chooser.by_condition(where) if where else chooser.by_id(ids)
        revoked = []
        # An id is kept out even if it has not arrived yet.
        if choice.rows or choice.rejects or choice.whole or ids:
            revoked = _remove(workspace, corpus, chooser, choice, ids)
        publish(workspace)
    rows, quarantined = (
        sum(int(mask.sum()) for mask in masks.values()) for masks in (choice.rows, choice.rejects)
    )
    return Forgotten(rows, [version.key for version in revoked], choice.copies, quarantined)


def _remove(
    workspace: Workspace, corpus: str, chooser: Chooser, choice: Choice, ids: Sequence[str]
) -> list[Version]:
    objects = workspace.objects
    batches = [new for old in chooser.batches if (new := _without(objects, old, choice)) != old]
    malformed = [
        reject_hashes(read_table(objects, part.file))[choice.rejects[part.id]]
        for batch in chooser.batches
        for part in batch.rejects
        if part.id in choice.rejects
    ]
    content = np.concatenate([choice.hashes, *malformed])
    touched = _batches_with(chooser.batches, choice)
    named = id_hashes(pa.record_batch({"id": pa.array(ids, pa.string())}), Keying({}))
    blocks = {
        uuid.uuid4().hex[-16:]: ForgottenRows(
            corpus, chooser.keying, by_id, _write_hashes(objects, hashes)
        )
        for by_id, hashes in ((False, content), (True, named))
        if len(hashes)
    }
    revoked: list[Version] = []

    def decide(ledger: Ledger) -> Change:
        if [b for b in ledger.batches.values() if b.corpus == corpus] != chooser.batches:
            raise Conflict(f"Another machine changed {corpus} meanwhile. Forget again.")
        revoked[:] = _versions_that_saw(workspace, ledger, touched)
        change = _dropping_derived(ledger, batches, choice.rows.keys())
        change.put.blocks = blocks
        change.put.versions = {version.key: replace(version, revoked=True) for version in revoked}
        change.put.counters = {"forgets": ledger.counters.get("forgets", 0) + 1}
        return with_edit(objects, change, _unquoting(workspace, ledger, corpus, batches, revoked))

    workspace.store.commit(decide)
    return revoked


def _write_hashes(objects: Objects, hashes: UInt64Array) -> str:
    return write_table(objects, "blocks", pa.table({"hash": np.unique(hashes)}))


def _without(objects: Objects, batch: Batch, choice: Choice) -> Batch:
    """The batch less the chosen rows, which now count as rejected."""

    def less(part: Part) -> list[Part]:
        if part.id not in choice.rows and part.id not in choice.rejects:
            return [part]
        table = read_table(objects, part.file).drop_columns([PART, ROW])
        if part.id in choice.rows:
            table = table.filter(~choice.rows[part.id])
        else:
            table = without_text(table, choice.rejects[part.id])
        return [write_part(objects, table, part.tail)] if len(table) else []

    parts, rejects = (
        [kept for part in own if batch.number not in choice.whole for kept in less(part)]
        for own in (batch.parts, batch.rejects)
    )
    before, after = (*batch.parts, *batch.rejects), (*parts, *rejects)
    gone = sum(part.rows for part in before) - sum(part.rows for part in after)
    return replace(batch, parts=parts, rejects=rejects, forgotten=batch.forgotten + gone)


def _batches_with(batches: list[Batch], choice: Choice) -> set[int]:
    """The batches that have a chosen row, or had the start of one as their unfinished last line."""
    numbers = set()
    for batch in batches:
        masks = [choice.rows.get(part.id) for part in batch.parts]
        if any(mask is not None for mask in masks):
            numbers.add(batch.number)
            if batch.continues and masks[0] is not None and masks[0][0]:
                numbers.add(batch.continues)
    return numbers


def _versions_that_saw(workspace: Workspace, ledger: Ledger, batches: set[int]) -> list[Version]:
    """As batches, or in a file that a parameter names. Their dependants always come after them."""

    def place(name: str) -> Path:
        return Path(os.path.realpath(workspace.config.locate(name)))

    sources = {place(ledger.batches[str(number)].name) for number in batches}
    sources |= {folder for source in sources for folder in source.parents}
    tainted: dict[str, Version] = {}
    for key, version in ledger.versions.items():
        read = sources & set(map(place, version.files))
        if read or any(map(version.saw, batches)) or tainted.keys() & version.uses.values():
            tainted[key] = version
    return [version for version in tainted.values() if not version.revoked]


def _dropping_derived(ledger: Ledger, batches: list[Batch], parts: Collection[str]) -> Change:
    """Puts the changed batches, and drops the counts and scores of their old parts."""
    change = Change(Ledger(batches={str(batch.number): batch for batch in batches}))
    change.drop = {
        "scores": [key for key, scores in ledger.scores.items() if scores.part in parts],
        "counts": [
            key
            for key, run in ledger.counts.items()
            if any(view.partition(":")[0] in parts for view in run.views)
        ],
    }
    emptied = {batch.number for batch in batches if not batch.parts}
    for key, watch in ledger.watches.items():
        if watch.status == "open" and watch.batch in emptied:
            change.put.watches[key] = replace(watch, status="forgotten")
    return change


def _unquoting(
    workspace: Workspace, ledger: Ledger, corpus: str, batches: list[Batch], revoked: list[Version]
) -> Edit:
    """Clears from the report tables whatever might quote the corpus."""
    config, own = workspace.config, {"corpus": corpus}
    unrelated = {n for n, m in config.monitors.items() if config.models[m.model].corpus != corpus}
    monitors = sorted({watch.monitor for watch in ledger.watches.values()} - unrelated)
    metrics = stored_tables(workspace.objects, ledger, ["metrics"])[0]["metrics"]
    slices = [s for s in metrics["slice"].unique().to_pylist() if s != "all" and s[:5] != "file="]
    rejecting = [b.number for b in batches if b.rejects != ledger.batches[str(b.number)].rejects]
    return Edit(
        drop={
            "pictures": [{}],
            "moved": [own, {"monitor": monitors}],
            "rejects": [{"batch": [batch.number for batch in batches if not batch.rejects]}],
            "totals": [{"batch": [batch.number for batch in batches]}],
            "metrics": [own | {"slice": slices}],
        },
        blank={
            "buckets": [("example", own)],
            "rejects": [("text", {"batch": rejecting})],
            "runs": [("error", {})],
            "versions": [("notes", {"model": v.model, "version": v.number}) for v in revoked],
        },
    )
