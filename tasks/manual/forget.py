"""Removes rows for good, keeps them out, and revokes every version that saw them."""

import os
import uuid
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from gramline.core.arrays import BoolArray, UInt64Array
from gramline.core.duck import connect, explained, identifier, literal
from gramline.core.errors import InputError, unknown
from gramline.core.threads import parallel_map
from gramline.models.roles import rows_by_value
from gramline.storage.corpus_sql import corpus_sql, models_named
from gramline.storage.edits import Edit, with_edit
from gramline.storage.ledger import Batch, Block, Change, Keying, Ledger, Part, Version
from gramline.storage.parts import PART, ROW, own_columns, read_table, write_part, write_table
from gramline.storage.report_tables import stored_tables
from gramline.storage.store import Conflict
from gramline.storage.views import View
from gramline.tasks.plan.corpora import keying_of
from gramline.tasks.plan.uses import with_groups
from gramline.tasks.publishing import publish
from gramline.tasks.row_keys import content_hashes, id_hashes
from gramline.tasks.workspace import Workspace


class Forgotten(NamedTuple):
    rows: int
    revoked: list[str]  # Versions, as `name@number`.
    copies: int  # Rows of other files that equal a forgotten file's, and stay.


def forget(
    workspace: Workspace, corpus: str, ids: Sequence[str], sources: Sequence[str], where: str | None
) -> Forgotten:
    """Rows chosen by id or condition take their exact copies along. A file takes only its own."""
    if corpus not in workspace.config.corpora:
        raise unknown("corpus", corpus, workspace.config.corpora)
    if sum(map(bool, (ids, sources, where))) != 1:
        raise InputError("Choose the rows to forget with one of --id, --source and --where.")
    with workspace.store.exclusively():
        result = _Forgetting(workspace, corpus).carry_out(ids, sources, where)
        publish(workspace)
    return result


class _Forgetting:
    def __init__(self, workspace: Workspace, corpus: str) -> None:
        self._workspace, self._objects, self._corpus = workspace, workspace.objects, corpus
        self._ledger = workspace.store.read()
        self._keying = keying_of(workspace, corpus)
        self._batches = [batch for batch in self._ledger.batches.values() if batch.corpus == corpus]
        self._parts = {part.id: part for batch in self._batches for part in batch.parts}

    def carry_out(self, ids: Sequence[str], sources: Sequence[str], where: str | None) -> Forgotten:
        whole = self._batches_from(sources)
        if sources:
            chosen = {p.id: np.ones(p.rows, np.bool_) for batch in whole for p in batch.parts}
        else:
            chosen = self._matching(where or self._id_condition(ids))
        hashes, copies = self._with_copies(chosen, take_them=not sources)
        blocks = [self._block(hashes, by_id=False)] if len(hashes) else []
        if ids:
            named = pa.record_batch({"id": pa.array(ids, pa.string())})
            blocks.append(self._block(id_hashes(named, Keying({})), by_id=True))
        if not chosen and not blocks and not whole:
            return Forgotten(0, [], 0)

        rewritten = dict(zip(chosen, parallel_map(self._without, chosen.items()), strict=True))
        batches, seen_in = {}, set()
        for batch in self._batches:
            rejects = [] if batch in whole else self._rejects_without(batch.rejects, ids)
            if (
                batch in whole
                or rejects != batch.rejects
                or any(p.id in chosen for p in batch.parts)
            ):
                parts = [kept for part in batch.parts if (kept := rewritten.get(part.id, part))]
                gone = _rows([*batch.parts, *batch.rejects]) - _rows([*parts, *rejects])
                batches[str(batch.number)] = replace(
                    batch, parts=parts, rejects=rejects, forgotten=batch.forgotten + gone
                )
                seen_in |= {batch.number} if parts != batch.parts else set()
                if batch.continues and batch.parts and chosen.get(batch.parts[0].id, [False])[0]:
                    seen_in.add(batch.continues)

        revoked: list[Version] = []

        def decide(ledger: Ledger) -> Change:
            if [b for b in ledger.batches.values() if b.corpus == self._corpus] != self._batches:
                raise Conflict(f"Another machine changed {self._corpus} meanwhile. Forget again.")
            revoked[:] = _versions_that_saw(ledger, seen_in)
            change = self._change(ledger, batches, chosen.keys() | set(), revoked)
            change.put.blocks = {uuid.uuid4().hex[-16:]: block for block in blocks}
            return change

        self._workspace.store.commit(decide)
        rows = sum(int(mask.sum()) for mask in chosen.values())
        return Forgotten(rows, [version.key for version in revoked], copies)

    def _batches_from(self, sources: Sequence[str]) -> list[Batch]:
        """A file may be named as the corpus lists it, from the current folder, or by a glob."""
        config = self._workspace.config
        found: dict[int, Batch] = {}

        def names(batch: Batch) -> set[str]:
            record = self._ledger.sources.get(batch.source)
            return {*batch.name.split(" + "), batch.name, record.name if record else batch.name}

        for source in sources:
            places = {os.path.realpath(source), os.path.realpath(config.locate(source))}
            own = [
                batch
                for batch in self._batches
                if any(
                    n == source or os.path.realpath(config.locate(n)) in places
                    for n in names(batch)
                )
            ]
            own = own or [b for b in self._batches if any(fnmatchcase(n, source) for n in names(b))]
            if not own:
                own = [b for b in self._batches if Path(b.name).name == source]
                if len(alike := sorted({batch.name for batch in own})) > 1:
                    raise InputError(
                        f'"{source}" could be {" or ".join(alike[:3])}. Name its folder.'
                    )
            if not own:
                raise unknown(
                    f"file of {self._corpus},", source, [b.name for b in self._batches][-50:]
                )
            found |= {batch.number: batch for batch in own}
        return list(found.values())

    def _id_condition(self, ids: Sequence[str]) -> str:
        name = self._keying.columns.get("id", ["id"])[0]
        known = {column.lower() for batch in self._batches for column in batch.columns}
        path = [name] if name.lower() in known else name.split(".")
        if known and path[0].lower() not in known:
            raise InputError(
                f'{self._corpus} has no column "{name}". '
                'Name its ids with columns = { id = "NAME" }.'
            )
        return f"{'.'.join(map(identifier, path))}::VARCHAR IN ({', '.join(map(literal, ids))})"

    def _matching(self, condition: str) -> dict[str, BoolArray]:
        workspace, ledger = self._workspace, self._ledger
        marked = {view.part.id: view for view in workspace.views(ledger, self._corpus)}
        views = [marked.get(p.id, View(b, p, "", None)) for b in self._batches for p in b.parts]
        if not views:
            return {}
        models = with_groups(workspace, models_named(workspace.config, [condition]))
        with connect() as connection, explained("--where"):
            rows = corpus_sql(
                connection, self._objects, ledger, workspace.config, self._corpus, views, models
            )
            found = connection.sql(
                f"SELECT _part, _row FROM ({rows}) WHERE ({condition}\n)"
            ).to_arrow_table()
        masks, numbers = {}, found[ROW].to_numpy()
        for part, own in rows_by_value(found[PART].combine_chunks()):
            masks[part] = np.zeros(self._parts[part].rows, np.bool_)
            masks[part][numbers[own]] = True
        return masks

    def _hashes(self, part: str) -> UInt64Array:
        """Zeros for rows that lack the columns that the corpus now names."""
        table = own_columns(read_table(self._objects, self._parts[part].file))
        try:
            return np.concatenate([content_hashes(b, self._keying) for b in table.to_batches()])
        except InputError:
            return np.zeros(len(table), np.uint64)

    def _with_copies(
        self, chosen: dict[str, BoolArray], take_them: bool
    ) -> tuple[UInt64Array, int]:
        """The hashes to block, and how many copies stay. Copies that go are added to `chosen`."""
        found = parallel_map(lambda part: self._hashes(part)[chosen[part]], list(chosen))
        hashes = np.setdiff1d(
            np.concatenate([np.zeros(0, np.uint64), *found]), np.zeros(1, np.uint64)
        )
        staying, copies = [hashes[:0]], 0
        parts = [part for part in self._parts if len(hashes) and (take_them or part not in chosen)]
        for part, own in zip(parts, parallel_map(self._hashes, parts), strict=True):
            same = hashes[np.minimum(np.searchsorted(hashes, own), len(hashes) - 1)] == own
            if take_them and same.any():
                chosen[part] = same | chosen.get(part, False)
            elif not take_them:
                staying.append(own[same])
                copies += int(same.sum())
        return np.setdiff1d(hashes, np.concatenate(staying)), copies

    def _block(self, hashes: UInt64Array, by_id: bool) -> Block:
        file = write_table(self._objects, "blocks", pa.table({"hash": np.unique(hashes)}))
        return Block(self._corpus, self._keying, by_id, file)

    def _without(self, chosen: tuple[str, BoolArray]) -> Part | None:
        return self._rewritten(self._parts[chosen[0]], chosen[1])

    def _rewritten(self, part: Part, gone: BoolArray) -> Part | None:
        if gone.all() or not gone.any():
            return None if gone.all() else part
        table = read_table(self._objects, part.file).drop_columns([PART, ROW])
        return write_part(self._objects, table.filter(~gone), part.tail)

    def _rejects_without(self, rejects: list[Part], ids: Sequence[str]) -> list[Part]:
        """A malformed row has no columns, so it goes if an id stands anywhere in it."""
        kept = []
        for part in rejects if ids else ():
            raw = read_table(self._objects, part.file, ["raw"])["raw"].fill_null("")
            gone = np.logical_or.reduce([pc.match_substring(raw, own).to_numpy() for own in ids])
            kept.append(self._rewritten(part, gone))
        return [part for part in kept if part] if ids else rejects

    def _change(
        self, ledger: Ledger, batches: dict[str, Batch], parts: set[str], revoked: list[Version]
    ) -> Change:
        """Also drops all that was made from the rows, and blanks what might quote them."""
        alerts = {
            k: w
            for k, w in ledger.watches.items()
            if w.status == "open" and str(w.batch) in batches
        }
        change = Change(
            Ledger(
                batches=batches,
                versions={version.key: replace(version, revoked=True) for version in revoked},
                watches={
                    key: replace(watch, status="forgotten")
                    for key, watch in alerts.items()
                    if not batches[str(watch.batch)].parts
                },
                counters={"forgets": ledger.counters.get("forgets", 0) + 1},
            ),
            {
                "watches": list(alerts),  # What is left of a batch is measured again.
                "scores": [key for key, scores in ledger.scores.items() if scores.part in parts],
                "counts": [
                    key
                    for key, run in ledger.counts.items()
                    if any(view.partition(":")[0] in parts for view in run.views)
                ],
            },
        )
        own = {"corpus": self._corpus}
        stored = stored_tables(self._objects, ledger, ["metrics"])[0]["metrics"]
        slices = [
            s
            for s in stored["slice"].unique().to_pylist()
            if s != "all" and not s.startswith("file=")
        ]
        numbers = [batch.number for batch in batches.values()]
        edit = Edit(
            drop={
                "pictures": [{}],
                "moved": [own, {"monitor": self._monitors_with_reference(ledger)}],
                "rejects": [{"batch": numbers}],
                "totals": [{"batch": numbers}],
                "metrics": [own | {"slice": slices}],
            },
            blank={
                "buckets": [("example", own)],
                "runs": [("error", {})],
                "versions": [("notes", {"model": v.model, "version": v.number}) for v in revoked],
            },
        )
        return with_edit(self._objects, change, edit)

    def _monitors_with_reference(self, ledger: Ledger) -> list[str]:
        """The monitors that may have this corpus as their reference."""
        config = self._workspace.config
        others = {
            n for n, m in config.monitors.items() if config.models[m.model].corpus != self._corpus
        }
        return sorted({watch.monitor for watch in ledger.watches.values()} - others)


def _rows(parts: list[Part]) -> int:
    return sum(part.rows for part in parts)


def _versions_that_saw(ledger: Ledger, batches: set[int]) -> list[Version]:
    """With their dependants, which were always trained after them."""
    tainted: dict[str, Version] = {}
    for key, version in ledger.versions.items():
        if any(map(version.saw, batches)) or tainted.keys() & version.uses.values():
            tainted[key] = version
    return [version for version in tainted.values() if not version.revoked]
