"""The one commit by which chosen rows, and all that was made from them, leave the store."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from gramline.commands.choosing import Chooser, ChosenRows
from gramline.commands.quotes import rows_that_may_quote, without_quotes
from gramline.storage.store.edits import Edit, with_edit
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
from gramline.workspace.blocks import without_text, write_block
from gramline.workspace.cleaned import cleaned_without
from gramline.workspace.intake.tables import with_batch_rows
from gramline.workspace.row_keys import id_hashes, reject_hashes


class Erasure:
    """Rows are erased where they were ingested, and so in every corpus that is `from` there."""

    def __init__(self, chooser: Chooser, choice: ChosenRows) -> None:
        self._workspace, self._corpus = chooser.workspace, chooser.corpus.root
        self._batches, self._choice = chooser.batches, choice
        self.losses: list[tuple[Batch, int]] = []  # Each batch that loses rows, and how many.
        self._touched: set[int] = set()
        for batch in self._batches:
            masks = [choice.rows[part.id] for part in batch.parts if part.id in choice.rows]
            if rows := sum(int(mask.sum()) for mask in masks):
                self.losses.append((batch, rows))
                self._touched.add(batch.number)
                # The batch before it had the start of its first row, as an unfinished last line.
                first_part = choice.rows.get(batch.parts[0].id)
                if batch.continues and first_part is not None and first_part[0]:
                    self._touched.add(batch.continues)

    def versions_that_saw(self, ledger: Ledger) -> list[Version]:
        """As batches, or in a file that a parameter names. Their dependants come after them."""

        def place(name: str) -> Path:
            return Path(os.path.realpath(self._workspace.config.locate(name)))

        files = {place(batch.name) for batch in self._batches if batch.number in self._touched}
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
        parts = {part.id for batch in self._batches for part in batch.parts}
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

    def commit(self, ids: Sequence[str]) -> tuple[Ledger, str]:
        """Gives the ledger as it was before, and the number of the new block."""
        store, name, old = self._workspace.store, self._corpus.name, self._batches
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
        blocks, before = self._blocks(ids), store.read()

        def decide(ledger: Ledger) -> Change:
            nonlocal before
            if ledger.batches_of(name) != old:
                raise Conflict(f"Another machine changed {name} meanwhile. Forget again.")
            before, number = ledger, ledger.forget_requests + 1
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
            return with_edit(store.objects, change, self._report_edit(ledger, changed, revoked))

        number = store.commit(decide).forget_requests
        return before, str(number)

    def _cleaned(self, ledger: Ledger, remains: dict[str, list[Part]]) -> dict[str, CleanedPart]:
        objects = self._workspace.store.objects
        records: dict[str, CleanedPart] = {}
        for old, parts in remains.items():
            for new in parts:
                records |= cleaned_without(objects, ledger, old, new, self._choice.rows[old])
        return records

    def _blocks(self, ids: Sequence[str]) -> dict[str, ForgottenRows]:
        objects, corpus, choice = self._workspace.store.objects, self._corpus, self._choice
        hashes = [choice.hashes] + [
            reject_hashes(read_table(objects, part.file))[choice.rejects[part.id]]
            for batch in self._batches
            for part in batch.rejects
            if part.id in choice.rejects
        ]
        near, similarity, blocks = choice.contents, corpus.similarity, {}
        if len(content := np.concatenate(hashes)):
            raw_near = () if corpus.chain else near
            blocks["rows"] = write_block(
                objects,
                corpus.name,
                corpus.raw.keying,
                content,
                near=raw_near,
                similarity=similarity,
            )
        if corpus.chain and near:  # The same text may come again in another page.
            content = np.concatenate([each.hashes() for each in near])
            blocks["cleaned"] = write_block(
                objects, corpus.name, corpus.keying, content, near=near, similarity=similarity
            )
        if ids:
            hashed = id_hashes(pa.record_batch({"id": pa.array(ids, pa.string())}), Keying({}))
            blocks["ids"] = write_block(objects, corpus.name, corpus.keying, hashed, by_id=True)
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

    def _report_edit(self, ledger: Ledger, changed: list[Batch], revoked: list[Version]) -> Edit:
        quoting = rows_that_may_quote(self._workspace, ledger, self._corpus, self._touched, revoked)
        edit = without_quotes(quoting)
        edit.drop["totals"] = [{"batch": [batch.number for batch in changed]}]
        return edit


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
