"""Erases rows for good, keeps them out, and revokes every version that saw them."""

import dataclasses
import os
from collections.abc import Collection, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from gramline.commands.batches import find_batch
from gramline.commands.choosing import Chooser, ChosenRows, count
from gramline.core.errors import InputError, check_known, unknown
from gramline.core.progress import say
from gramline.reports.publishing import publish_everywhere, publish_unless_running
from gramline.reports.tables.stored import stored_tables
from gramline.storage.store.edits import Edit, with_edit, with_report_due
from gramline.storage.store.ledger import (
    Batch,
    Change,
    CleanedPart,
    ForgottenRows,
    Keying,
    Ledger,
    Part,
    Version,
)
from gramline.storage.store.objects import Objects
from gramline.storage.store.parts import filtered_part, read_table, write_part
from gramline.storage.store.store import Conflict
from gramline.workspace.blocks import block_number, block_of, without_text
from gramline.workspace.cleaned import cleaned_without
from gramline.workspace.config import CorpusSettings
from gramline.workspace.intake.tables import with_batch_rows
from gramline.workspace.items import ProjectCorpus
from gramline.workspace.monitoring.pools import is_small
from gramline.workspace.row_keys import id_hashes, reject_hashes
from gramline.workspace.workspace import Workspace


class Request(NamedTuple):
    """Exactly one of these chooses the rows."""

    ids: Sequence[str]
    sources: Sequence[str]
    batches: Sequence[int]
    where: str | None


class _Totals(NamedTuple):
    rows: int
    revoked: list[str]  # Versions, as `name@number`.
    copies: int  # Rows of other files that equal a forgotten file's, and stay.
    quarantined: int  # Malformed rows whose text was erased.


class Forgotten(_Totals):
    """What was erased, or would be."""

    batches: list[tuple[Batch, int]]  # With how many of its rows each loses.
    exported: list[str]  # Files that the next run rewrites or deletes.
    block: str | None


def forget(workspace: Workspace, name: str, request: Request, dry_run: bool) -> Forgotten:
    if sum(map(bool, request)) != 1:
        raise InputError(
            "Choose the rows to forget with one of --id, --source, --batch and --where."
        )
    workspace = _with_former_corpus(workspace, name)
    store, corpus = workspace.store, workspace.corpora[name]
    name = corpus.root.name  # Rows are erased where they were ingested, and so in all its heirs.
    with nullcontext() if dry_run else store.exclusively():
        ledger = store.read()
        chooser = Chooser(workspace, ledger, corpus)
        if request.where:
            choice = chooser.by_condition(request.where)
        elif request.ids:
            choice = chooser.by_id(request.ids)
        elif request.sources:
            choice = chooser.by_sources(request.sources)
        else:
            choice = chooser.by_batches([find_batch(ledger, name, n) for n in request.batches])
        erasure = _Erasure(workspace, corpus.root, chooser, choice)
        block = None
        if not dry_run and (choice.rows or choice.rejects or choice.whole):
            ledger, block = erasure.commit(request)
            publish_everywhere(store, workspace.config)
    revoked = [version.key for version in erasure.versions_that_saw(ledger)]
    result = Forgotten(count(choice.rows), revoked, choice.copies, count(choice.rejects))
    result.batches = [(b, n) for b in chooser.batches if (n := _chosen_in(b, choice))]
    result.exported, result.block = erasure.exported_files(ledger), block
    return result


def unblock(workspace: Workspace, corpus: str, number: str | None) -> list[str]:
    """Lifts one of a corpus's blocks, or all. The next run reads their landing files again."""
    check_known("corpus", [corpus], workspace.corpora)
    corpus = workspace.corpora[corpus].root.name
    lifted: list[str] = []

    def decide(ledger: Ledger) -> Change | None:
        blocks = ledger.blocks_of(corpus)
        keys = [key for key in blocks if number in (None, block_number(key))]
        if number is not None and not keys:
            raise unknown(f"block of {corpus},", number, dict.fromkeys(map(block_number, blocks)))
        lifted[:] = dict.fromkeys(map(block_number, keys))
        change = Change(drop={"blocks": keys})
        for batch in ledger.batches_of(corpus):
            if batch.forgotten and (source := ledger.sources.get(batch.source)):
                change.put.sources[batch.source] = replace(source, reread=True)
        return with_report_due(change) if keys else None

    workspace.store.commit(decide)
    if lifted:
        publish_unless_running(workspace.store, workspace.config)
    return lifted


def _with_former_corpus(workspace: Workspace, name: str) -> Workspace:
    """The rows of a corpus that has been renamed or removed stay in the store until forgotten."""
    config, batches = workspace.config, workspace.store.read().batches.values()
    former = {b.corpus for b in batches if b.parts or b.rejects} - config.corpora.keys()
    check_known("corpus", [name], [*config.corpora, *former])
    for other in sorted(former - {name}):
        say(f"The store also holds the former corpus {other}. Forget the rows there too.")
    for other in _on_the_same_files(workspace, name, batches):
        say(f"The corpus {other} has read the same files. Forget the rows there too.")
    if name not in former:
        return workspace
    columns = {role: names for b in batches if b.corpus == name for role, names in b.roles.items()}
    corpora = config.corpora | {name: CorpusSettings(columns=dict(columns))}
    extras = {**config.extras, f"corpora.{name}": dict[str, Any]()}
    return Workspace(dataclasses.replace(config, corpora=corpora, extras=extras))


def _on_the_same_files(workspace: Workspace, name: str, batches: Collection[Batch]) -> list[str]:
    root = workspace.corpora[name].root.name if name in workspace.corpora else name
    files = {batch.name for batch in batches if batch.corpus == root}
    others = {batch.corpus for batch in batches if batch.name in files and batch.parts}
    return sorted(others & workspace.corpora.keys() - {root})


def _chosen_in(batch: Batch, choice: ChosenRows) -> int:
    return count({part.id: choice.rows[part.id] for part in batch.parts if part.id in choice.rows})


class _Erasure:
    def __init__(
        self, workspace: Workspace, corpus: ProjectCorpus, chooser: Chooser, choice: ChosenRows
    ) -> None:
        self._workspace, self._corpus, self._chooser, self._choice = (
            workspace,
            corpus,
            chooser,
            choice,
        )
        self._touched = set()
        for batch in chooser.batches:
            if _chosen_in(batch, choice):
                self._touched.add(batch.number)
                # The batch before it had the start of its first row, as an unfinished last line.
                first_part = choice.rows.get(batch.parts[0].id)
                if batch.continues and first_part is not None and first_part[0]:
                    self._touched.add(batch.continues)
        self._names = {b.name for b in chooser.batches if b.number in self._touched}

    def versions_that_saw(self, ledger: Ledger) -> list[Version]:
        """As batches, or in a file that a parameter names. Their dependants come after them."""

        def place(name: str) -> Path:
            return Path(os.path.realpath(self._workspace.config.locate(name)))

        files = set(map(place, self._names))
        files |= {folder for file in files for folder in file.parents}
        tainted: dict[str, Version] = {}
        for key, version in ledger.versions.items():
            read_file = not files.isdisjoint(map(place, version.files))
            if (
                read_file
                or any(map(version.saw, self._touched))
                or tainted.keys() & version.uses.values()
            ):
                tainted[key] = version
        return [version for version in tainted.values() if not version.revoked]

    def _parts_hit(self, ledger: Ledger) -> set[str]:
        """Those with a chosen row, and what cleaners have made of them."""
        records = (r for r in ledger.cleaned.values() if r.raw_part in self._choice.rows)
        return {*self._choice.rows, *(record.kept.id for record in records if record.kept)}

    def exported_files(self, ledger: Ledger) -> list[str]:
        """A file whose parts have since been rewritten is known only by its batches."""
        parts = {part.id for batch in self._chooser.batches for part in batch.parts}
        parts |= {record.kept.id for record in ledger.cleaned.values() if record.kept}
        hit = self._parts_hit(ledger)
        return [
            key
            for key, record in ledger.exported.items()
            if not hit.isdisjoint(record.parts)
            or (
                self._touched & record.batches.keys()
                and not (record.size and parts >= set(record.parts))
            )
        ]

    def commit(self, request: Request) -> tuple[Ledger, str]:
        """Gives the ledger as it was before, and the number of the new block."""
        store, name, old = self._workspace.store, self._corpus.name, self._chooser.batches
        remains = {
            part.id: filtered_part(store.objects, part, ~self._choice.rows[part.id])
            for batch in old
            for part in batch.parts
            if part.id in self._choice.rows
        }
        changed = [
            new
            for batch in old
            if (new := _without(store.objects, batch, self._choice, remains)) != batch
        ]
        blocks, before = self._blocks(request), store.read()

        def decide(ledger: Ledger) -> Change:
            nonlocal before
            if ledger.batches_of(name) != old:
                raise Conflict(f"Another machine changed {name} meanwhile. Forget again.")
            before, number = ledger, ledger.counters.get("forgets", 0) + 1
            revoked = self.versions_that_saw(ledger)
            put = Ledger(
                batches={str(batch.number): batch for batch in changed},
                cleaned=self._cleaned(ledger, remains),
                blocks={f"{number}-{what}": block for what, block in blocks.items()},
                versions={version.key: replace(version, revoked=True) for version in revoked},
                exported={
                    k: replace(ledger.exported[k], forgotten=True)
                    for k in self.exported_files(ledger)
                },
                monitor_results=ledger.with_status(
                    "open", "forgotten", [b.number for b in changed if not b.parts]
                ),
                counters={"forgets": number},
            )
            change = Change(put, self._derived(ledger))
            with_batch_rows(store.objects, change, {batch.number for batch in changed})
            return with_edit(store.objects, change, self._unquoting(ledger, changed, revoked))

        number = store.commit(decide).counters["forgets"]
        return before, str(number)

    def _cleaned(self, ledger: Ledger, remains: dict[str, list[Part]]) -> dict[str, CleanedPart]:
        objects = self._workspace.store.objects
        records: dict[str, CleanedPart] = {}
        for old, parts in remains.items():
            for new in parts:
                records |= cleaned_without(objects, ledger, old, new, self._choice.rows[old])
        return records

    def _blocks(self, request: Request) -> dict[str, ForgottenRows]:
        objects, corpus, choice = self._workspace.store.objects, self._corpus, self._choice
        hashes = [choice.hashes] + [
            reject_hashes(read_table(objects, part.file))[choice.rejects[part.id]]
            for batch in self._chooser.batches
            for part in batch.rejects
            if part.id in choice.rejects
        ]
        near, similarity, blocks = choice.contents, corpus.similarity, {}
        if len(content := np.concatenate(hashes)):
            raw_near = () if corpus.chain else near
            blocks["rows"] = block_of(
                objects, corpus.name, corpus.raw.keying, content, False, raw_near, similarity
            )
        if corpus.chain and near:  # The same text may come again in another page.
            content = np.concatenate([each.hashes() for each in near])
            blocks["cleaned"] = block_of(
                objects, corpus.name, corpus.keying, content, False, near, similarity
            )
        if request.ids:
            ids = id_hashes(pa.record_batch({"id": pa.array(request.ids, pa.string())}), Keying({}))
            blocks["ids"] = block_of(objects, corpus.name, corpus.keying, ids, by_id=True)
        return blocks

    def _derived(self, ledger: Ledger) -> dict[str, list[str]]:
        """All that was made from the parts that are replaced."""
        cleaned = [k for k, r in ledger.cleaned.items() if r.raw_part in self._choice.rows]
        parts = self._parts_hit(ledger)
        return {
            "scores": [key for key, scores in ledger.scores.items() if scores.part in parts],
            "sketches": [
                key for key, r in ledger.sketches.items() if not parts.isdisjoint(r.parts)
            ],
            "cleaned": cleaned,
            "counts": [
                key
                for key, counts in ledger.counts.items()
                if any(view.partition(":")[0] in parts for view in counts.views)
            ],
        }

    def _unquoting(self, ledger: Ledger, batches: list[Batch], revoked: list[Version]) -> Edit:
        """Clears from the report tables whatever might quote the corpus."""
        heirs = [name for name, c in self._workspace.corpora.items() if c.root is self._corpus]
        of_corpus: dict[str, Any] = {"corpus": heirs}
        metrics = stored_tables(self._workspace.store.objects, ledger, ["metrics"])[0]["metrics"]
        slices = [
            s for s in metrics["slice"].unique().to_pylist() if s != "all" and s[:5] != "file="
        ]
        # A batch's n-grams are its own words, or else earlier batches' words that it lacks.
        of_others = {"batch_share": 0.0}
        quoting = set(self._touched)
        if any(is_small(b) for b in self._chooser.batches if b.number in self._touched):
            quoting |= {b.number for b in self._chooser.batches if is_small(b)}  # Judged together.
        # A corpus that has left the project may have been made from this one.
        tables = stored_tables(self._workspace.store.objects, ledger, ["examples", "tallies"])[0]
        quoted = {name for table in tables.values() for name in table["corpus"].to_pylist()}
        surveyed = {"corpus": [*heirs, *sorted(quoted - self._workspace.corpora.keys())]}
        # In format 1, a monitor compared its corpus with the words of its model's.
        monitors = [
            m.name
            for m in self._workspace.monitors.values()
            if m.model and m.model.spec.corpus in heirs
        ]
        return Edit(
            drop={
                "pictures": self._pictures_that_may_quote(ledger, heirs, revoked),
                "moved": [
                    {"batch": sorted(quoting)},
                    of_corpus | of_others,
                    {"monitor": monitors} | of_others,
                ],
                "totals": [{"batch": [batch.number for batch in batches]}],
                "metrics": [of_corpus | {"slice": slices}],
                "examples": [surveyed],
                "tallies": [surveyed],
            },
            blank={
                "buckets": [("example", surveyed)],
                "runs": [("error", {})],
                "versions": [("notes", {"model": v.model, "version": v.number}) for v in revoked],
            },
        )

    def _pictures_that_may_quote(
        self, ledger: Ledger, heirs: list[str], revoked: list[Version]
    ) -> list[dict[str, Any]]:
        """A version is drawn on rows that it saw, or on any if its corpus has none of those."""
        patterns = [{"model": version.model, "version": version.number} for version in revoked]
        for name in ledger.promotion_states:
            model = self._workspace.models.get(name)
            corpus = model and (model.corpus or next(iter(model.evaluated_on), None))
            if corpus and corpus.name not in heirs:
                continue
            batches = corpus.trusted_batches(ledger) if corpus else []
            present = [batch.number for batch in batches if batch.parts]
            adrift = [v.number for v in ledger.versions_of(name) if not any(map(v.saw, present))]
            patterns.append({"model": name, "version": adrift})
        return patterns


def _without(
    objects: Objects, batch: Batch, choice: ChosenRows, remains: dict[str, list[Part]]
) -> Batch:
    """The batch less the chosen rows. `remains` is what is left of each part that had some."""

    def less(part: Part) -> list[Part]:
        if batch.number in choice.whole:
            return []
        if part.id in remains:
            return remains[part.id]
        if part.id in choice.rejects:
            table = without_text(read_table(objects, part.file), choice.rejects[part.id])
            return [write_part(objects, table, part.tail)]
        return [part]

    after = replace(
        batch,
        parts=[kept for part in batch.parts for kept in less(part)],
        rejects=[kept for part in batch.rejects for kept in less(part)],
    )
    gone = batch.rows + batch.rejected_rows - after.rows - after.rejected_rows
    return replace(after, forgotten=batch.forgotten + gone)
