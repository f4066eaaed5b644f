"""Measures a corpus's entropy."""

import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gramline.core.identity import identity
from gramline.models.roles import Role
from gramline.models.text.tokenizer import TextParams, Tokenizer
from gramline.storage.store.edits import with_rows
from gramline.storage.store.ledger import Change, Ledger
from gramline.storage.store.parts import EVERY_ROW
from gramline.storage.store.views import View, ids_of, spread_over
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


class Measuring(NamedTuple):
    views: list[View]
    column: str
    identity: str


class MeasureEntropy(Step[ProjectCorpus, Measuring]):
    name = "entropy"
    on_arrival = False

    @staticmethod
    def targets(workspace: Workspace) -> Iterable[ProjectCorpus]:
        return [corpus for corpus in workspace.corpora.values() if corpus.settings.entropy]

    def reads(self) -> list[str]:
        return [rows_of(self.target)]

    def due(self, ledger: Ledger) -> Iterator[Measuring]:
        corpus, views = self.target, self.target.views(ledger)
        if column := corpus.column_for("text", (view.batch for view in views)):
            wanted = identity(ids_of(views), column)
            if ledger.done.get(f"entropy:{corpus.name}") != wanted:
                check_ready(ledger, corpus, views)
                yield Measuring(views, column, wanted)

    def why(self, job: Measuring) -> str:
        return "its rows changed"

    def run(self, job: Measuring, snapshot: Ledger, workers: Workers) -> Done:
        from gramline.evaluation.entropy.table import entropy_table, word_counts

        # Every corpus is counted under the default tokeniser, so that their figures compare.
        name, tokenizer, columns = self.target.name, Tokenizer(TextParams()), {"text": [job.column]}
        counting = Counting(name, tokenizer, 1, columns, EVERY_ROW)
        update_counts(workers, snapshot, counting, job.views, windowed=False)
        reading = EVERY_ROW, (Role("text"),), columns
        counts, rows = word_counts(StoredRows(self.store, job.views, *reading), tokenizer), []
        if counts.sum():
            sample = StoredRows(self.store, spread_over(job.views, SAMPLED_BYTES), *reading)
            table = entropy_table(sample, tokenizer, counts, HELD_OUT_BYTES)
            rows = [row | {"corpus": name, "measured": time.time()} for row in table.to_pylist()]
        change = Change(
            Ledger(done={f"entropy:{name}": job.identity, f"words:{name}": counting.spec})
        )
        with_rows(self.store.objects, change, {"entropy": rows}, {"entropy": [{"corpus": name}]})
        self.store.commit_work(snapshot, change)
        return Done(rows=sum(view.part.rows - view.duplicates for view in job.views))
