"""Deletes the exported files that hold rows which they must not, and that no export has rewritten.

Forgotten rows go from every place that an export has ever written to. Rows that are set aside go
from an export that has failed, or that waits for a model.
"""

from collections.abc import Iterator

from gramline.core.progress import quantity, say
from gramline.storage.store.ledger import Change, Exported, Ledger
from gramline.storage.writers.delivery import deliver, sizes_at
from gramline.tasks.step import Done, Step, the_project
from gramline.workspace.export_places import is_in_place
from gramline.workspace.workers import Workers
from gramline.workspace.workspace import Workspace


class Retract(Step[Workspace, list[str]]):
    name = "retract"
    target_name = "exports"
    targets = staticmethod(the_project)

    def reads(self) -> list[str]:
        return []

    def due(self, ledger: Ledger) -> Iterator[list[str]]:
        set_aside = ledger.set_aside()
        keys = [
            key
            for key, record in ledger.exported.items()
            if record.forgotten
            or (not set_aside.isdisjoint(record.batches) and self._is_current(key, record))
        ]
        if keys:
            yield keys

    def _is_current(self, key: str, record: Exported) -> bool:
        """Whether the file's export still exists, and still writes to where the file is."""
        export = self.target.exports.get(record.export)
        if export is None:
            return False
        return is_in_place(export.corpus.folder, export.settings, self.target.config.locate(key))

    def why(self, job: list[str]) -> str:
        return f"{quantity(len(job), 'file')} may hold rows that are forgotten or set aside"

    def run(self, job: list[str], snapshot: Ledger, workers: Workers) -> Done:
        locations = {key: self.target.config.locate(key) for key in job}
        sizes = sizes_at(list(locations.values()))
        ours = []  # The files that are still as the export wrote them.
        for key, location in locations.items():
            if location in sizes and snapshot.exported[key].size in (None, sizes[location]):
                ours.append(location)
            elif location in sizes:
                say(f"{key} has been changed by someone else, so it stays. Check it yourself.")
        deliver({}, ours)  # It writes nothing, and deletes these.
        self.store.commit_work(snapshot, Change(drop={"exported": job}))
        return Done(summary=f"deleted {quantity(len(ours), 'file')}")
