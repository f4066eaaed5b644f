"""Takes damaged files out of the ledger, so that a run makes again what can be made again.

Only rows, and what keeps forgotten rows out, are rebuilt here. The rest is the steps' usual work,
under their usual checks: a champion that has lost its files is replaced as an unfit one is.
"""

from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress

import numpy as np
from msgspec.structs import replace

from gramline.commands.quotes import without_quotes
from gramline.commands.verify import Verification, describe_files, records_naming, verify
from gramline.core.errors import InputError
from gramline.core.progress import quantity
from gramline.reports.publishing import publish
from gramline.storage.store.edits import with_edit, with_report_due
from gramline.storage.store.ledger import Batch, Change, Ledger, Part, Repeats
from gramline.storage.store.packs import file_of
from gramline.storage.store.parts import user_columns
from gramline.storage.store.store import Conflict
from gramline.workspace import row_keys
from gramline.workspace.blocks import write_block
from gramline.workspace.counts import update_counts
from gramline.workspace.datasets import counting_for
from gramline.workspace.intake.recovery import Recovery
from gramline.workspace.intake.tables import with_batch_rows
from gramline.workspace.readiness import Waiting
from gramline.workspace.recipes import next_recipe
from gramline.workspace.workers import Workers
from gramline.workspace.workspace import Workspace

# The report tables that a step fills anew, with the names of its entries in `Ledger.done`.
_REDONE_TABLES = {
    "metrics": "metrics",
    "pictures": "pictures",
    "entropy": "entropy",
    "comparisons": "compared",
} | dict.fromkeys(
    ["thresholds", "distributions", "examples", "tallies", "histograms", "buckets"], "survey"
)
_TABLES_OF_BATCHES = ("rejects", "days")


def mend(workspace: Workspace) -> Verification:
    """Follow it with a run, and then with `recount`."""
    store = workspace.store
    with store.exclusively():
        found = verify(store)
        if any(not damage.file.startswith("data/") for damage in found.damaged):
            store.compact(wholly=True)
        files = {damage.file for damage in found.damaged if damage.file.startswith("data/")}
        files -= {file for file in files if _put_back_from_cache(workspace, file)}
        if files:
            snapshot = store.read()
            mending = _Mending(workspace, snapshot, files)
            change = mending.change()

            def decide(ledger: Ledger) -> Change:
                if ledger != snapshot:
                    raise Conflict("The store changed while it was being repaired. Repair again.")
                return change

            store.commit(decide)
            found.lost.extend(mending.lost)
        if store.read() != Ledger():
            publish(store, workspace.config)  # The feeds and `current/` have no checksums.
    return found


def recount(workspace: Workspace) -> None:
    """A run counts only for a new version, but SQL shows the counts of the present one too."""
    store = workspace.store
    with store.exclusively():
        for model in workspace.models.values():
            with suppress(InputError, Waiting):
                ledger = store.read()
                recipe = next_recipe(store, ledger, model)
                if counting := counting_for(store, recipe):
                    update_counts(
                        Workers(store), ledger, counting, recipe.views, bool(model.window)
                    )


def _put_back_from_cache(workspace: Workspace, key: str) -> bool:
    objects = workspace.store.objects
    if objects.fault_in(key, objects.home / key):
        return False
    if objects.is_remote:
        objects.copy_in(key, objects.home / key)
    with objects.original(key) as path:
        return not objects.fault_in(key, path)


class _Mending:
    """Builds the one commit after which no record names a damaged file."""

    def __init__(self, workspace: Workspace, ledger: Ledger, files: Collection[str]) -> None:
        self._workspace, self._ledger, self._files = workspace, ledger, files
        self._objects = workspace.store.objects
        self._hit: dict[str, list[str]] = defaultdict(list)  # The records' keys, by table.
        for table, key, _ in records_naming(ledger, files):
            self._hit[table].append(key)
        self._change = Change(drop={table: list(keys) for table, keys in self._hit.items()})
        self.lost: list[str] = []

    def change(self) -> Change:
        """Every record with a damaged file is dropped, except as these put it back."""
        self._mend_rows()
        self._mend_versions()
        self._mend_moves()
        self._mend_report()
        ledger, change = self._ledger, self._change
        for key in self._hit["exported"]:
            change.put.exported[key] = replace(ledger.exported[key], hashes=None, identity="")
        self._drop("done", {f"clean:{key.rpartition(':')[0]}" for key in self._hit["cleaned"]})
        for table, keys in change.drop.items():  # A record that is put again keeps its place.
            change.drop[table] = [key for key in keys if key not in getattr(change.put, table)]
        return with_report_due(change)

    def _drop(self, table: str, keys: Collection[str]) -> None:
        self._change.drop.setdefault(table, []).extend(keys)

    def _is_damaged(self, part: Part) -> bool:
        return file_of(part.file) in self._files

    def _mend_rows(self) -> None:
        ledger, put = self._ledger, self._change.put
        batches = [ledger.batches[key] for key in self._hit["batches"]]
        blocks = {key: ledger.blocks[key] for key in self._hit["blocks"]}
        for name in sorted({b.corpus for b in batches} | {b.corpus for b in blocks.values()}):
            corpus, rebuilt = self._workspace.corpora.get(name), {}
            lost_blocks = [key for key, block in blocks.items() if block.corpus == name]
            if corpus and not corpus.upstream:
                recovery = Recovery(
                    self._workspace.store, ledger, corpus.raw, self._is_damaged, lost_blocks
                )
                rebuilt = recovery.rebuilt_parts()
                put.sources |= recovery.to_read_again(rebuilt)
                self._mend_blocks(recovery, lost_blocks)
            for batch in (batch for batch in batches if batch.corpus == name):
                put.batches[str(batch.number)] = self._mended(batch, rebuilt)
        self.lost += [
            f"{describe_files('blocks', key, block)}, whose rows are no longer kept out"
            for key, block in blocks.items()
            if key not in put.blocks
        ]

    def _mended(self, batch: Batch, rebuilt: dict[str, Part]) -> Batch:
        place = f"batch {batch.number} of {batch.corpus} ({batch.name})"

        def remaining(parts: list[Part], noun: str) -> list[Part]:
            kept = [rebuilt.get(part.id) if self._is_damaged(part) else part for part in parts]
            if rows := sum(old.rows for old, new in zip(parts, kept, strict=True) if not new):
                self.lost.append(f"{quantity(rows, noun)} of {place}")
                if batch.source in self._change.put.sources:
                    self.lost[-1] += ", except any that its file has when a run next reads it"
            return list(filter(None, kept))

        repeats = batch.repeats
        if repeats and repeats.file in self._files:
            repeats = Repeats(0, None, repeats.columns)
            self.lost.append(f"the list of the rows that {place} had in common with earlier ones")
        parts = remaining(batch.parts, "row")
        rejects = remaining(batch.rejects, "quarantined row")
        # Rows without a date were given today's, which `rekey` puts right.
        keyed = "" if any(part.days and part.id in rebuilt for part in batch.parts) else batch.keyed
        return replace(batch, parts=parts, rejects=rejects, repeats=repeats, keyed=keyed)

    def _mend_blocks(self, recovery: Recovery, keys: list[str]) -> None:
        """The rows that landing files have brought and the store lacks are the forgotten ones."""
        corpus = recovery.corpus
        keys = [key for key in keys if not self._ledger.blocks[key].by_id]
        if not (keys := [key for key in keys if not key.endswith("-cleaned")]):
            return
        tables = map(user_columns, recovery.forgotten_rows())
        contents = [row_keys.content_of(b, corpus.keying) for t in tables for b in t.to_batches()]
        for key in keys if contents else ():
            old = self._ledger.blocks[key]
            hashes = np.concatenate([content.hashes() for content in contents])
            block = write_block(
                self._objects,
                old.corpus,
                corpus.keying,
                hashes,
                near=contents,
                similarity=old.similarity,
            )
            self._change.put.blocks[key] = replace(block, created=old.created)
            self.lost.append(
                f"of {describe_files('blocks', key, old)}, any rows whose file has gone"
            )

    def _mend_versions(self) -> None:
        ledger, put = self._ledger, self._change.put
        for key in self._hit["versions"]:
            version = ledger.versions[key]
            put.versions[key] = replace(version, folder=None)
            state = ledger.promotion_state(version.model)
            if version == ledger.current(version.model) and version.model in self._workspace.models:
                continue
            self.lost.append(f"the model {key}, which was not in service")
            if state.baseline == version.number and state.promoted:
                # What the champion has lost on the baseline still counts against later versions.
                carried = state.carried_loss + state.loss
                put.promotion_states[version.model] = replace(
                    state, baseline=state.promoted[-1], loss=0, carried_loss=carried
                )

    def _mend_moves(self) -> None:
        """`split` then finds all of a corpus's near copies at once, and they are counted again."""
        ledger = self._ledger
        for name in self._hit["moves"]:
            self._change.put.done[f"moves lost:{name}"] = ""
            self._drop("sketches", [key for key, r in ledger.sketches.items() if r.corpus == name])
            self._drop("counts", [key for key, r in ledger.counts.items() if r.corpus == name])

    def _mend_report(self) -> None:
        ledger, change, tables = self._ledger, self._change, set(self._hit["tables"])
        histories = tables - {*_REDONE_TABLES, *_TABLES_OF_BATCHES, "totals"}
        self.lost += [f"the past rows of the report table {name}" for name in sorted(histories)]
        if self._hit["pending"]:
            self.lost.append("some of the last run's rows in the report tables")
            tables |= {*_REDONE_TABLES, *_TABLES_OF_BATCHES}
            if ledger.forget_requests:
                # A lost edit may have been the one that took forgotten text out of the tables.
                with_edit(self._objects, change, without_quotes({}))
        redone = tuple(f"{entry}:" for name, entry in _REDONE_TABLES.items() if name in tables)
        self._drop("done", [key for key in ledger.done if key.startswith(redone)])
        if "totals" in tables:
            self._drop("scores", ledger.scores)
        batches = change.put.batches
        if tables.intersection(_TABLES_OF_BATCHES):
            batches = ledger.batches | batches
        rows = Change(Ledger(batches=batches))
        if batches:
            with_batch_rows(self._objects, rows, {batch.number for batch in batches.values()})
        change.put.pending |= rows.put.pending
