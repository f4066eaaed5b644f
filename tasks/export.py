"""Writes the trusted rows that an SQL condition keeps, with their original columns."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator

from gramline.core.progress import quantity
from gramline.storage.store.edits import with_plain_rows
from gramline.storage.store.ledger import Change, Exported, Ledger, MonitorResult
from gramline.storage.writers.delivery import deliver
from gramline.tasks.step import Done, Step, rows_of, scores_of
from gramline.workspace.exports.files import (
    DueFiles,
    due_files,
    is_in_place,
    owned_files,
    record_key,
)
from gramline.workspace.exports.writing import Written, write_files
from gramline.workspace.items import ProjectExport
from gramline.workspace.workers import Workers
from gramline.workspace.workspace import Workspace

RECENT_BATCHES = 5
UNLIKELY = 1e-3


class Export(Step[ProjectExport, DueFiles]):
    name = "export"

    @staticmethod
    def targets(workspace: Workspace) -> Iterable[ProjectExport]:
        return workspace.exports.values()

    def reads(self) -> list[str]:
        return [rows_of(self.target.corpus), *map(scores_of, self.target.models)]

    def due(self, ledger: Ledger) -> Iterator[DueFiles]:
        if files := due_files(ledger, self.target):
            yield files

    def why(self, job: DueFiles) -> str:
        return f"{quantity(len(job.to_write) + len(job.obsolete), 'file')} of it must change"

    def run(self, job: DueFiles, snapshot: Ledger, workers: Workers) -> Done:
        written = write_files(workers, snapshot, self.target, job)
        after = self._deliver(snapshot, written, job.obsolete)
        rows = sum(count for file in written for count in file.kept.values())
        summary = f"to {self.target.settings.to}"
        if written and not rows:
            summary += ". The filter kept nothing" + " new" * any(self._kept(after).values())
        return Done(rows=rows, summary=summary, alerts=self._alerts(snapshot, after, job))

    def _deliver(self, snapshot: Ledger, written: list[Written], obsolete: list[str]) -> Ledger:
        """Claims the names first, so that after a crash the export knows the files as its own."""
        export, objects, folder = self.target, self.store.objects, self.target.corpus.folder
        paths, claims, records = {}, {}, {}
        for file, stored, kept in ((each.file, each.key, each.kept) for each in written):
            key, parts = record_key(folder, file.location), [view.part.id for view in file.views]
            path = paths[file.location] = objects.path(stored)
            # Until it is delivered, the file may hold its old rows or its new ones.
            old = snapshot.exported.get(key, Exported(export.name))
            claims[key] = Exported(
                export.name, batches=old.batches | kept, parts=old.parts, forgotten=old.forgotten
            )
            records[key] = Exported(export.name, file.identity, path.stat().st_size, parts, kept)
        self.store.commit_work(snapshot, Change(Ledger(exported=claims)))
        deliver(paths, obsolete)
        gone = [record_key(folder, location) for location in obsolete]
        after = self.store.commit_work(
            snapshot, Change(Ledger(exported=records), {"exported": gone})
        )
        objects.delete(each.key for each in written)
        return after

    def _kept(self, ledger: Ledger) -> Counter[int]:
        """How many rows of each batch the export holds."""
        kept: Counter[int] = Counter()
        for location, record in owned_files(ledger, self.target).items():
            if is_in_place(self.target, location):
                kept.update(record.batches)
        return kept

    def _alerts(self, before: Ledger, after: Ledger, job: DueFiles) -> list[MonitorResult]:
        """Raises an alert on a new batch that empties the export, or should have added to it."""
        export, old, new = self.target, self._kept(before), self._kept(after)
        offered: Counter[int] = Counter()
        for view in job.views:
            offered[view.batch.number] += view.part.rows - view.duplicates
        recent = [number for number in offered if number in old and offered[number]][
            -RECENT_BATCHES:
        ]
        usual = 0.0
        if recent and all(new[number] for number in recent) and not export.settings.rank:
            usual = sum(new[number] for number in recent) / sum(
                offered[number] for number in recent
            )
        had_rows = any(
            old[n] and after.batches[str(n)].parts for n in old.keys() - after.set_aside()
        )
        is_emptied = had_rows and not any(new.values())
        monitor, change, rows = f"exports.{export.name}", Change(), []
        for number, count in offered.items() if export.corpus.monitor_names else ():
            is_unlikely = not new[number] and (1 - min(usual, 0.5)) ** count < UNLIKELY
            key = f"{monitor}:{number}"
            if number not in old and key not in after.watches and (is_emptied or is_unlikely):
                summary = f"the export {export.name} keeps none of its rows"
                change.put.watches[key] = MonitorResult(monitor, number, "", {}, "open", summary)
                batch = after.batches[str(number)]
                rows.append(
                    {
                        "monitor": monitor,
                        "corpus": batch.corpus,
                        "batch": number,
                        "source": batch.name,
                    }
                    | {"measure": "exported_share", "value": 0.0, "reference": usual}
                    | {"threshold": 0.0, "alert": True, "measured": time.time()}
                )
        if rows:
            self.store.commit_work(before, with_plain_rows(change, {"drift": rows}))
        return list(change.put.watches.values())
