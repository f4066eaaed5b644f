"""Removes rows for good, keeps them out, and revokes every version that saw them."""

import dataclasses
import os
import re
import uuid
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from gramline.core.arrays import BoolArray, UInt64Array
from gramline.core.config import Corpus
from gramline.core.errors import InputError, check_known
from gramline.core.progress import say
from gramline.storage.edits import Edit, with_edit
from gramline.storage.ledger import Batch, Block, Change, Keying, Ledger, Part, Version
from gramline.storage.objects import Objects
from gramline.storage.parts import PART, ROW, read_table, write_part, write_table
from gramline.storage.report_tables import stored_tables
from gramline.storage.store import Conflict
from gramline.tasks.manual.choosing import Choice, Chooser
from gramline.tasks.publishing import publish
from gramline.tasks.row_keys import id_hashes
from gramline.tasks.workspace import Workspace


class Forgotten(NamedTuple):
    rows: int
    revoked: list[str]  # Versions, as `name@number`.
    copies: int  # Rows of other files that equal a forgotten file's, and stay.


def forget(
    workspace: Workspace, corpus: str, ids: Sequence[str], sources: Sequence[str], where: str | None
) -> Forgotten:
    config = workspace.config
    former = {
        b.corpus for b in workspace.store.read().batches.values() if b.parts
    } - config.corpora.keys()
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
        # An id is kept out even if it has not arrived yet.
        revoked = (
            _remove(workspace, corpus, chooser, choice, ids)
            if choice.rows or choice.whole or ids
            else []
        )
        publish(workspace)
    rows = sum(int(mask.sum()) for mask in choice.rows.values())
    return Forgotten(rows, [version.key for version in revoked], choice.copies)


def _remove(
    workspace: Workspace, corpus: str, chooser: Chooser, choice: Choice, ids: Sequence[str]
) -> list[Version]:
    objects = workspace.objects
    batches = [
        new for old in chooser.batches if (new := _without(objects, old, choice, ids)) != old
    ]
    touched = _batches_with(chooser.batches, choice)
    named = id_hashes(pa.record_batch({"id": pa.array(ids, pa.string())}), Keying({}))
    blocks = {
        uuid.uuid4().hex[-16:]: Block(corpus, chooser.keying, by_id, _write_hashes(objects, hashes))
        for by_id, hashes in ((False, choice.hashes), (True, named))
        if len(hashes)
    }
    revoked: list[Version] = []

    def decide(ledger: Ledger) -> Change:
        if [
            batch for batch in ledger.batches.values() if batch.corpus == corpus
        ] != chooser.batches:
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


def _without(objects: Objects, batch: Batch, choice: Choice, ids: Sequence[str]) -> Batch:
    """The batch less the chosen rows, which now count as rejected."""

    def less(part: Part, gone: BoolArray | None) -> list[Part]:
        if gone is None or not gone.any():
            return [part]
        table = read_table(objects, part.file).drop_columns([PART, ROW]).filter(~gone)
        return [write_part(objects, table, part.tail)] if len(table) else []

    def naming_ids(part: Part) -> BoolArray:
        """A malformed row has no columns, so it goes if an id stands anywhere in it."""
        raw = read_table(objects, part.file, ["raw"])["raw"].fill_null("")
        pattern = rf"(^|\W)({'|'.join(map(re.escape, ids))})(\W|$)".replace("\\ ", " ")
        return np.asarray(pc.match_substring_regex(raw, pattern))

    if batch.number in choice.whole:
        parts, rejects = [], []
    else:
        parts = [kept for part in batch.parts for kept in less(part, choice.rows.get(part.id))]
        rejects = [kept for p in batch.rejects for kept in less(p, naming_ids(p) if ids else None)]
    gone = sum(p.rows for p in (*batch.parts, *batch.rejects)) - sum(
        p.rows for p in (*parts, *rejects)
    )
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
            "rejects": [{"batch": rejecting}],
            "totals": [{"batch": [batch.number for batch in batches]}],
            "metrics": [own | {"slice": slices}],
        },
        blank={
            "buckets": [("example", own)],
            "runs": [("error", {})],
            "versions": [("notes", {"model": v.model, "version": v.number}) for v in revoked],
        },
    )
