"""Counts the n-grams that a model's next version will ask for."""

from collections.abc import Iterator
from contextlib import suppress

from gramline.core.errors import InputError
from gramline.models.contract import Model
from gramline.storage.store.ledger import Ledger
from gramline.storage.store.views import View, counted
from gramline.tasks.step import Done, Step, each_model, inputs_of
from gramline.workspace.count_folders import Counting
from gramline.workspace.counts import update_counts
from gramline.workspace.datasets import counting_for
from gramline.workspace.items import ProjectModel
from gramline.workspace.readiness import Waiting
from gramline.workspace.recipes import next_recipe
from gramline.workspace.workers import Workers

Job = tuple[Counting, list[View]]


class Count(Step[ProjectModel, Job]):
    name = "count"
    on_arrival = False
    targets = staticmethod(each_model)

    def reads(self) -> list[str]:
        counts = self.target.kind.counting.__func__ is not Model.counting.__func__  # type: ignore[attr-defined]
        return inputs_of(self.target) if counts else []

    def changes(self) -> str:
        return f"the counts of {self.target.name}"

    def due(self, ledger: Ledger) -> Iterator[Job]:
        with suppress(InputError, Waiting):  # The next step says why there is nothing to train.
            recipe = next_recipe(self.store, ledger, self.target)
            counting = None if recipe.version(ledger) else counting_for(self.store, recipe)
            if counting and counted(ledger, counting.spec, recipe.views)[1]:
                yield counting, recipe.views

    def why(self, job: Job) -> str:
        return "some of its rows have not been counted"

    def run(self, job: Job, snapshot: Ledger, workers: Workers) -> Done:
        return Done(rows=update_counts(workers, snapshot, *job, windowed=bool(self.target.window)))
