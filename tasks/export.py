"""Writes the trusted rows that an SQL condition keeps, with their original columns."""

import time
from collections.abc import Iterable, Iterator

import msgspec
import numpy as np
from msgspec.structs import replace

from gramline.core.arrays import UInt64Array
from gramline.core.progress import quantity
from gramline.storage.store.edits import with_plain_rows
from gramline.storage.store.ledger import Change, Exported, Ledger, MonitorResult
from gramline.storage.store.parts import read_table
from gramline.storage.writers import write_bytes
from gramline.storage.writers.delivery import deliver, sizes_at
from gramline.tasks.step import Done, Step, rows_of, scores_of
from gramline.workspace.config import locate
from gramline.workspace.export_places import manifest_location
from gramline.workspace.exports.alerts import alerts_on_new_batches
from gramline.workspace.exports.files import (
    DueFiles,
    check_replaceable,
    due_files,
    manifest_identity,
    owned_files,
    record_key,
)
from gramline.workspace.exports.manifest import manifest_of
from gramline.workspace.exports.writing import Written, write_files
from gramline.workspace.intake.repeats import matched
from gramline.workspace.items import ProjectExport
from gramline.workspace.workers import Workers
from gramline.workspace.workspace import Workspace


class Export(Step[ProjectExport, DueFiles]):
    name = "export"

    @staticmethod
    def targets(workspace: Workspace) -> Iterable[ProjectExport]:
        return workspace.exports.values()

    def reads(self) -> list[str]:
        return [rows_of(self.target.corpus), *map(scores_of, self.target.models)]

    def due(self, ledger: Ledger) -> Iterator[DueFiles]:
        if files := due_files(self.store.objects, ledger, self.target):
            yield files

    def why(self, job: DueFiles) -> str:
        files = max(len(job.to_write), len(job.replaced), 1)
        return f"{quantity(files, 'file')} of it must change"

    def run(self, job: DueFiles, snapshot: Ledger, workers: Workers) -> Done:
        written = write_files(workers, snapshot, self.target, job)
        joined, left = self._turnover(snapshot, written, job.replaced)
        after = self._deliver(snapshot, written, job.replaced)
        total = self._describe(after, joined, left)
        rows = sum(file.record.rows for file in written if not file.record.is_dropped)
        summary = f"to {self.target.settings.to}, which has {total:,}: {joined:,} joined"
        summary += "" if left is None else f" and {left:,} left"
        if written and not rows:
            summary += ". The filter kept nothing new" if total else ". The filter kept nothing"
        return Done(rows=rows, summary=summary, alerts=self._raise_alerts(snapshot, after, job))

    def _turnover(
        self, snapshot: Ledger, written: list[Written], replaced: list[str]
    ) -> tuple[int, int | None]:
        """How many rows join the export, and how many leave it. A row is known by its content.

        The second is None if a file of format 1 is replaced, since those have no hashes.
        """

        def hashes(records: Iterable[Exported]) -> UInt64Array:
            files = [record.hashes for record in records if record.hashes]
            arrays = (read_table(self.store.objects, file)[0].to_numpy() for file in files)
            return np.sort(np.concatenate([np.zeros(0, np.uint64), *arrays]))

        owned = owned_files(snapshot, self.target)
        before = [owned[location] for location in replaced]
        old, new = hashes(before), hashes(file.record for file in written)
        staying = int(matched(new, [old]).sum()) if len(old) else 0
        left = len(old) - staying if all(record.unit for record in before) else None
        return len(new) - staying, left

    def _deliver(self, snapshot: Ledger, written: list[Written], replaced: list[str]) -> Ledger:
        """Claims the names first, so that after a crash the export knows the files as its own."""
        export, objects, folder = self.target, self.store.objects, self.target.corpus.folder
        paths = {file.location: objects.path(file.key) for file in written if file.key}
        owned = owned_files(snapshot, export)
        if export.settings.partition_by or export.settings.max_file_size:
            check_replaceable(list(paths), owned, sizes_at(paths))
        records = {record_key(folder, file.location): file.record for file in written}
        claims = {}
        for key, record in records.items():
            # Until it is delivered, the file may hold its old rows or its new ones.
            old = snapshot.exported.get(key, record)
            claims[key] = replace(old, identity="", size=None, batches=record.batches | old.batches)
        self.store.commit_work(snapshot, Change(Ledger(exported=claims)))
        obsolete = [location for location in replaced if location not in paths]
        root = locate(folder, export.settings.to) if export.settings.partition_by else None
        deliver(paths, obsolete, root)
        gone = [record_key(folder, location) for location in obsolete]
        after = self.store.commit_work(
            snapshot, Change(Ledger(exported=records), {"exported": gone})
        )
        objects.delete(file.key for file in written if file.key)
        return after

    def _describe(self, ledger: Ledger, joined: int, left: int | None) -> int:
        """Writes the manifest and the row of the `exports` table, and gives the export's rows."""
        export, manifest = self.target, manifest_of(ledger, self.target)
        location = manifest_location(export.corpus.folder, export.settings.to)
        write_bytes([msgspec.json.format(msgspec.json.encode(manifest)), b"\n"], location)
        row = {"export": export.name, "corpus": export.corpus.name, "written": time.time()}
        row |= {"rows": manifest["rows"], "joined": joined, "left": left}
        row |= {
            "files": len(manifest["files"]),
            "bytes": sum(f["bytes"] or 0 for f in manifest["files"]),
        }
        done = {f"manifest:{export.name}": manifest_identity(export, owned_files(ledger, export))}
        self.store.commit_work(
            ledger, with_plain_rows(Change(Ledger(done=done)), {"exports": [row]})
        )
        return int(manifest["rows"])

    def _raise_alerts(self, before: Ledger, after: Ledger, job: DueFiles) -> list[MonitorResult]:
        change = alerts_on_new_batches(self.target, job.views, before, after)
        if change is None:
            return []
        self.store.commit_work(before, change)
        return list(change.put.monitor_results.values())
