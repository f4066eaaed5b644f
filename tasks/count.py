"""Counts the n-grams that a model's next version will ask for, or that a corpus keeps for SQL."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from gramline.core.errors import InputError
from gramline.models.contract import Model
from gramline.models.text.tokenizer import TextParams, Tokenizer
from gramline.storage.store.ledger import Change, Ledger
from gramline.storage.store.parts import EVERY_ROW
from gramline.storage.store.views import View, counted
from gramline.tasks.step import Done, Step, counts_of, each_model, inputs_of, rows_of
from gramline.workspace.count_folders import Counting
from gramline.workspace.counts import update_counts
from gramline.workspace.datasets import counting_for
from gramline.workspace.items import ProjectCorpus, ProjectModel
from gramline.workspace.readiness import Waiting, check_ready
from gramline.workspace.recipes import next_recipe
from gramline.workspace.workers import Workers
from gramline.workspace.workspace import Workspace

Job = tuple[Counting, list[View]]

_WHY = "some of its rows have not been counted"


class CountCorpus(Step[ProjectCorpus, Job]):
    """Every split, under the default tokeniser."""

    name = "count"
    on_arrival = False

    @staticmethod
    def targets(workspace: Workspace) -> Iterable[ProjectCorpus]:
        return [corpus for corpus in workspace.corpora.values() if corpus.settings.counts]

    def reads(self) -> list[str]:
        return [rows_of(self.target)]

    def due(self, ledger: Ledger) -> Iterator[Job]:
        corpus, order = self.target, self.target.settings.counts
        views = corpus.views(ledger)
        if column := corpus.column_for("text", (view.batch for view in views)):
            tokenizer = Tokenizer(TextParams())
            counting = Counting(corpus.name, tokenizer, order, {"text": [column]}, EVERY_ROW)
            is_recorded = ledger.done.get(f"ngrams:{corpus.name}") == counting.spec
            if not is_recorded or counted(ledger, counting.spec, views)[1]:
                check_ready(ledger, corpus, views)
                yield counting, views

    def why(self, job: Job) -> str:
        return _WHY

    def run(self, job: Job, snapshot: Ledger, workers: Workers) -> Done:
        rows = update_counts(workers, snapshot, *job, windowed=False)
        done = {f"ngrams:{self.target.name}": job[0].spec}
        self.store.commit_work(snapshot, Change(Ledger(done=done)))
        return Done(rows=rows)


class Count(Step[ProjectModel, Job]):
    name = "count"
    on_arrival = False
    targets = staticmethod(each_model)

    def reads(self) -> list[str]:
        counts = self.target.kind.counting.__func__ is not Model.counting.__func__  # type: ignore[attr-defined]
        return inputs_of(self.target) if counts else []

    def changes(self) -> str:
        return counts_of(self.target)

    def due(self, ledger: Ledger) -> Iterator[Job]:
        with suppress(InputError, Waiting):  # The next step says why there is nothing to train.
            recipe = next_recipe(self.store, ledger, self.target)
            counting = None if recipe.version(ledger) else counting_for(self.store, recipe)
            if counting and counted(ledger, counting.spec, recipe.views)[1]:
                yield counting, recipe.views

    def why(self, job: Job) -> str:
        return _WHY

    def run(self, job: Job, snapshot: Ledger, workers: Workers) -> Done:
        return Done(rows=update_counts(workers, snapshot, *job, windowed=bool(self.target.window)))
