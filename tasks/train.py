"""Trains a model's next version."""

import json
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gramline.core.errors import InputError
from gramline.core.memory import TooLarge
from gramline.core.progress import say
from gramline.models import operations, saved
from gramline.models.contract import Model
from gramline.models.roles import parse_columns
from gramline.storage.store.edits import with_rows
from gramline.storage.store.ledger import Change, Ledger, Version, ranges_of
from gramline.storage.store.parts import EVERY_ROW, rows_within
from gramline.storage.store.views import counted, rows_counted
from gramline.tasks.step import Done, Step, counts_of, each_model, inputs_of, versions_of
from gramline.tasks.withdraw import withdraw
from gramline.workspace.advice import for_project
from gramline.workspace.datasets import counting_for, training_rows, used_by
from gramline.workspace.items import ProjectModel
from gramline.workspace.readiness import fit_champion
from gramline.workspace.recipes import Recipe, next_recipe, preparation_of
from gramline.workspace.shards import sharding_for, update_shards
from gramline.workspace.workers import Workers

_CHANGES = {
    "kind": "its kind or its code changed",
    "parameters": "its parameters changed",
    "columns": "its columns or split changed",
    "rows": "its rows changed",
    "uses": "a model that it uses changed",
}


class Train(Step[ProjectModel, Recipe]):
    name = "train"
    on_arrival = False
    targets = staticmethod(each_model)

    def reads(self) -> list[str]:
        return [*inputs_of(self.target), counts_of(self.target)]

    def changes(self) -> str:
        return versions_of(self.target)

    def due(self, ledger: Ledger) -> Iterator[Recipe]:
        recipe = next_recipe(self.store, ledger, self.target)
        if recipe.version(ledger) is None:
            yield recipe

    def why(self, job: Recipe) -> str:
        if job.replaces and not (job.replaces.folder or job.replaces.revoked):
            return f"{job.replaces.key} was damaged"
        if job.replaces:
            return f"{job.replaces.key} saw rows that are forgotten or set aside"
        if not (versions := self.store.read().versions_of(self.target.name)):
            return "it has no version yet"
        last = versions[-1]
        changes = [text for key, text in _CHANGES.items() if last.inputs[key] != job.inputs[key]]
        return ", and ".join(changes) or f"{last.key} was revoked or freed"

    def run(self, job: Recipe, snapshot: Ledger, workers: Workers) -> Done:
        model, objects, start = job.model, self.store.objects, time.perf_counter()
        sharding, shards = sharding_for(self.store, job), []
        try:
            if sharding:
                shards = update_shards(
                    workers, snapshot, sharding, job.views, windowed=bool(model.window)
                )
            trained = sharding.holder if sharding else self._trained(job, snapshot, workers)
        except InputError as error:
            if job.replaces is None:
                raise
            withdrawal = withdraw(self.store, snapshot, job.replaces)
            if isinstance(error, TooLarge):
                raise  # A person can mend this, so the run must say it.
            return withdrawal  # Too few of its rows are left.
        with objects.adding("models") as new:
            saved.save(trained, new.path, [Path(shard).name for shard in shards])
        size = self._size(new.path, shards)
        seconds = time.perf_counter() - start
        counting = sharding or counting_for(self.store, job)
        counts_spec = counting.spec if counting else ""  # Which stored counts or shards it uses.
        rows = self._rows(job, snapshot, counts_spec)

        def decide(ledger: Ledger) -> Change | None:
            if job.version(ledger):  # Another run has trained it meanwhile.
                return None
            version = Version(
                model=model.name,
                number=len(ledger.versions_of(model.name)) + 1,
                inputs=job.inputs,
                kind=model.spec.kind,
                created=time.time(),
                batches=ranges_of(view.batch.number for view in job.views),
                uses={role: used.key for role, used in job.used_versions.items()},
                test_share=0 if model.kind.holds_rows else model.shares[2],
                folder=new.key,
                files=list(model.written_files.values()),
                since=job.since,
                shared=shards,
                columns=parse_columns(model.spec.columns),
                shares=model.shares if model.corpus else None,
                preparation=preparation_of(model),
            )
            place = {"model": model.name, "version": version.number}
            parameters = model.params.to_dict() | model.written_files
            row = place | {
                "corpus": model.spec.corpus,
                "kind": model.spec.kind,
                "created": version.created,
                "parameters": json.dumps(parameters, ensure_ascii=False),
                "inputs": json.dumps(
                    {"batches": version.batches, "uses": model.spec.uses | version.uses}
                ),
                "rows": rows,
                "size": size,
                "seconds": seconds,
                "notes": "\n".join(map(for_project, trained.state.notes)),
            }
            trace = [place | iteration._asdict() for iteration in trained.state.trace]
            records = Ledger(
                versions={version.key: version}, done={f"counts:{model.name}": counts_spec}
            )
            return with_rows(objects, Change(records), {"versions": [row], "training": trace})

        self.store.commit_work(snapshot, decide)
        for note in trained.state.notes:
            say(f"{model.name}: {for_project(note)}")
        return Done(rows=rows)

    def _size(self, folder: Path, shards: list[str]) -> int:
        """The bytes of a saved model, with those of the shards that it shares."""
        size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
        return size + sum(sum(self.store.objects.list(shard).values()) for shard in shards)

    def _rows(self, recipe: Recipe, snapshot: Ledger, counts_spec: str) -> int:
        """How many rows a version is made from. They are read only if no record says."""
        model, views, objects = recipe.model, recipe.views, self.store.objects
        if model.kind.holds_rows:
            cut = [view for view in views if view.first_day is not None]
            whole = (view.part.rows - view.duplicates for view in views if view.first_day is None)
            return sum(whole) + rows_within(objects, cut, EVERY_ROW)
        records, uncounted = counted(snapshot, counts_spec, views)
        if uncounted or (rows := rows_counted(records.values())) is None:
            return rows_within(objects, views, (0.0, model.shares[0]))
        return rows

    def _trained(self, recipe: Recipe, snapshot: Ledger, workers: Workers) -> Model[Any]:
        model, data = recipe.model, training_rows(self.store, recipe, workers.host)
        trained = operations.train(model.kind, data, model.params, used_by(self.store, recipe))
        if (champion := fit_champion(snapshot, model.name)) and champion.kind == model.spec.kind:
            previous = self.store.model(champion)
            if type(previous) is type(trained):
                trained = trained.succeeding(previous, data)
                trained.state.columns = data.columns
        return trained
