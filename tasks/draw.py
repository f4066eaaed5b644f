"""Has a promoted version draw its pictures for the report."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice

import msgspec
import pyarrow as pa

from gramline.core.identity import identity
from gramline.models import operations
from gramline.models.dataset import Dataset
from gramline.storage.store.edits import with_rows
from gramline.storage.store.ledger import Change, Ledger, Version
from gramline.storage.store.parts import PART_BYTES
from gramline.storage.store.views import spread_over
from gramline.tasks.step import Done, Step, champion_of
from gramline.workspace.items import ProjectModel
from gramline.workspace.readiness import fit_champion
from gramline.workspace.workers import Workers
from gramline.workspace.workspace import Workspace

SAMPLE_ROWS = 2000
LEAST_HELD_OUT = 20
MOST_VIEWS, MOST_BATCHES = 100, 8
FEW_HELD_OUT = " Few rows are held out, so this also draws on those that the model was trained on."


class Draw(Step[ProjectModel, tuple[Version, str]]):
    name = "draw"
    on_arrival = False

    @staticmethod
    def targets(workspace: Workspace) -> Iterable[ProjectModel]:
        return workspace.models.values()

    def reads(self) -> list[str]:
        return [champion_of(self.target.name)]

    def due(self, ledger: Ledger) -> Iterator[tuple[Version, str]]:
        if version := fit_champion(ledger, self.target.name):
            wanted = identity(version.number, ledger.forget_requests)
            if ledger.done.get(f"pictures:{version.model}") != wanted:
                yield version, wanted

    def why(self, job: tuple[Version, str]) -> str:
        return "the promoted version has no pictures"

    def run(self, job: tuple[Version, str], snapshot: Ledger, workers: Workers) -> Done:
        version, wanted = job
        sample, caveat = self._sample(snapshot, version, held_out=True), ""
        if self.target.corpus and (sample is None or len(sample) < LEAST_HELD_OUT):
            sample, caveat = self._sample(snapshot, version, held_out=False), FEW_HELD_OUT
        name, rows = version.model, []
        for position, picture in enumerate(
            self.store.model(version).pictures(sample) if sample else ()
        ):
            if caveat:
                picture.title = _without_held_out(picture.title)
                picture.caption = _without_held_out(picture.caption) + caveat
            place = {"model": name, "version": version.number, "position": position}
            rows.append(place | {"picture": msgspec.json.encode(picture).decode()})
        change = Change(Ledger(done={f"pictures:{name}": wanted}))
        with_rows(self.store.objects, change, {"pictures": rows}, {"pictures": [{"model": name}]})
        self.store.commit_work(snapshot, change)
        return Done()

    def _sample(self, ledger: Ledger, version: Version, held_out: bool) -> pa.RecordBatch | None:
        target, store = self.target, self.store
        if (corpus := target.corpus or next(iter(target.evaluated_on), None)) is None:
            return None
        views = corpus.trusted_views(ledger)
        views = [view for view in views if version.saw(view.batch.number)] or views
        views = spread_over(views, 2 * PART_BYTES)[-MOST_VIEWS:]
        rows = store.held_out(views, version) if held_out and target.corpus else store.rows(views)
        model, columns = store.model(version), target.serving_columns(corpus)
        bound = [
            operations.bind_for(model, b, columns, gold=True) for b in islice(rows, MOST_BATCHES)
        ]
        alike = [batch for batch in bound if batch.schema == bound[0].schema]
        return Dataset(lambda: alike, {}).sample(SAMPLE_ROWS) if alike else None


def _without_held_out(text: str) -> str:
    """Kinds call the rows of their pictures held-out, which is untrue of training rows."""
    return re.sub(r"Held-out (\w)", lambda match: match[1].upper(), text.replace("held-out ", ""))
