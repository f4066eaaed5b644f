"""Deletes the exported files that hold rows which they must not, and that no export has rewritten.

Forgotten rows go from every place that an export has ever written to. Rows that are set aside go
from an export that has failed, or that waits for a model.
"""

from collections.abc import Iterator

from gramline.core.progress import quantity, say
from gramline.storage.store.ledger import Change, Ledger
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
        set_aside, exports, keys = ledger.set_aside(), self.target.exports, []
        for key, record in ledger.exported.items():
            export = exports.get(record.export)
            if record.forgotten or (
                export
                and not set_aside.isdisjoint(record.batches)
                and is_in_place(
                    export.corpus.folder, export.settings, self.target.config.locate(key)
                )
            ):
                keys.append(key)
        if keys:
            yield keys

    def why(self, job: list[str]) -> str:
        return f"{quantity(len(job), 'file')} may hold rows that are forgotten or set aside"

    def run(self, job: list[str], snapshot: Ledger, workers: Workers) -> Done:
        locations = {key: self.target.config.locate(key) for key in job}
        sizes, ours = sizes_at(list(locations.values())), []
        for key, location in locations.items():
            if location in sizes and snapshot.exported[key].size in (None, sizes[location]):
                ours.append(location)
            elif location in sizes:
                say(f"{key} has been changed by someone else, so it stays. Check it yourself.")
        deliver({}, ours)
        self.store.commit_work(snapshot, Change(drop={"exported": job}))
        return Done(summary=f"deleted {quantity(len(ours), 'file')}")
