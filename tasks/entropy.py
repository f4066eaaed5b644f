"""Measures a corpus's entropy."""

import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from gramline.core.identity import identity
from gramline.models.roles import Role
from gramline.models.text.tokenizer import TextParams, Tokenizer
from gramline.storage.store.edits import with_rows
from gramline.storage.store.ledger import Change, Counts, Ledger
from gramline.storage.store.parts import EVERY_ROW
from gramline.storage.store.views import View, counted, ids_of, spread_over
from gramline.tasks.step import Done, Step, rows_of
from gramline.workspace.count_folders import Counting
from gramline.workspace.counts import update_counts
from gramline.workspace.datasets import StoredRows
from gramline.workspace.items import ProjectCorpus
from gramline.workspace.readiness import check_ready
from gramline.workspace.workers import Workers
from gramline.workspace.workspace import Workspace

HELD_OUT_BYTES = 1 << 20
SAMPLED_BYTES = 32 * HELD_OUT_BYTES


class EntropyJob(NamedTuple):
    views: list[View]
    column: str
    identity: str


class MeasureEntropy(Step[ProjectCorpus, EntropyJob]):
    name = "entropy"
    on_arrival = False

    @staticmethod
    def targets(workspace: Workspace) -> Iterable[ProjectCorpus]:
        return [corpus for corpus in workspace.corpora.values() if corpus.settings.entropy]

    def reads(self) -> list[str]:
        return [rows_of(self.target)]

    def due(self, ledger: Ledger) -> Iterator[EntropyJob]:
        corpus, views = self.target, self.target.views(ledger)
        if column := corpus.column_for("text", (view.batch for view in views)):
            wanted = identity(ids_of(views), column)
            if ledger.done.get(f"entropy:{corpus.name}") != wanted:
                check_ready(ledger, corpus, views)
                yield EntropyJob(views, column, wanted)

    def why(self, job: EntropyJob) -> str:
        return "its rows changed"

    def run(self, job: EntropyJob, snapshot: Ledger, workers: Workers) -> Done:
        from gramline.evaluation.entropy.table import entropy_table, summed_words

        # Every corpus is counted under the default tokeniser, so that their figures compare.
        name, tokenizer, columns = self.target.name, Tokenizer(TextParams()), {"text": [job.column]}
        whole = Counting(name, tokenizer, 1, columns, EVERY_ROW)
        held_out = replace(whole, rows=(self.target.settings.split.shares()[0], 1.0))
        records, shared = self._counted_for_training(snapshot, whole, job.views)
        shared_parts = {view.part.id for view in shared}
        others = [view for view in job.views if view.part.id not in shared_parts]
        for counting, views in ((whole, others), (held_out, shared)):
            update_counts(workers, snapshot, counting, views, windowed=False)
            records += counted(self.store.read(), counting.spec, views)[0].values()
        folders = [self.store.objects.path(key) for record in records for key in record.folders]
        counts, rows, reading = summed_words(folders), [], (EVERY_ROW, (Role("text"),), columns)
        if counts.sum():
            sample = StoredRows(self.store, spread_over(job.views, SAMPLED_BYTES), *reading)
            table = entropy_table(sample, tokenizer, counts, HELD_OUT_BYTES)
            rows = [row | {"corpus": name, "measured": time.time()} for row in table.to_pylist()]
        done = {"entropy": job.identity, "words": whole.spec, "held-out-words": held_out.spec}
        change = Change(Ledger(done={f"{use}:{name}": value for use, value in done.items()}))
        with_rows(self.store.objects, change, {"entropy": rows}, {"entropy": [{"corpus": name}]})
        self.store.commit_work(snapshot, change)
        return Done(rows=sum(view.part.rows - view.duplicates for view in job.views))

    def _counted_for_training(
        self, ledger: Ledger, whole: Counting, views: list[View]
    ) -> tuple[list[Counts], list[View]]:
        """A model's n-gram counts that give the words of training rows, and the views in them.

        A window's counts are passed over, since they are soon dropped.
        """
        train = self.target.settings.split.shares()[0]
        uncounted = counted(ledger, whole.spec, views)[1]
        for model in self.target.models:
            order = getattr(model.params, "order", None)
            named = {k: names for k, names in model.columns(self.target).items() if k == "text"}
            reads_alike = named.get("text", ["text"]) == whole.columns["text"]
            if isinstance(order, int) and reads_alike and not model.window:
                spec = replace(whole, order=order, columns=named, rows=(0.0, train)).spec
                records, missing = counted(ledger, spec, uncounted)
                if records:
                    left = {view.part.id for view in missing}
                    return list(records.values()), [v for v in uncounted if v.part.id not in left]
        return [], []
