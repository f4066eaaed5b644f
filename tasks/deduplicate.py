"""Finds the rows that repeat an earlier row."""

from collections.abc import Iterable, Iterator
from functools import partial

from gramline.storage.store.edits import with_report_due
from gramline.storage.store.ledger import Change, Ledger
from gramline.storage.store.views import lack_duplicates, part_ids_of, rows_in
from gramline.tasks.step import Done, Step, rows_of
from gramline.workspace.batches import Selection
from gramline.workspace.items import ProjectCorpus
from gramline.workspace.readiness import check_stored
from gramline.workspace.recipes import selections_in_use
from gramline.workspace.rivals import with_rivals
from gramline.workspace.row_keys import texts_in
from gramline.workspace.workers import Workers
from gramline.workspace.workspace import Workspace


class Deduplicate(Step[ProjectCorpus, list[Selection]]):
    """Duplicates are looked for within the corpus, its trusted batches, and each model's rows."""

    name = "deduplicate"

    @staticmethod
    def targets(workspace: Workspace) -> Iterable[ProjectCorpus]:
        return [corpus for corpus in workspace.corpora.values() if corpus.settings.dedup != "none"]

    def reads(self) -> list[str]:
        return [rows_of(self.target)]

    def changes(self) -> str:
        return rows_of(self.target)

    def due(self, ledger: Ledger) -> Iterator[list[Selection]]:
        corpus = self.target
        selections: list[Selection] = []
        for selection in selections_in_use(ledger, corpus):
            if selection not in selections:
                selections.append(selection)
        if any(lack_duplicates(corpus.views(ledger, selection)) for selection in selections):
            check_stored(ledger, corpus)
            yield selections

    def why(self, job: list[Selection]) -> str:
        return "its rows or its window changed"

    def run(self, job: list[Selection], snapshot: Ledger, workers: Workers) -> Done:
        from gramline.cleaning.duplicates import Nearness, find_duplicates

        corpus, change, rows = self.target, Change(), 0
        chains_in_use: set[str] = set()
        texts = partial(texts_in, self.store.objects, corpus.keying)
        near = Nearness(corpus.similarity, texts) if corpus.similarity else None
        for selection in job:
            # Selections often start with the same batches, whose records are then made only once.
            views = corpus.views(change.applied_to(snapshot), selection)
            chains_in_use.update([view.chain for view in views])
            if new := lack_duplicates(views):
                rivals = with_rivals(self.store.objects, views, bool(near))
                change.put.duplicate_rows |= find_duplicates(self.store.objects, rivals, near)
                rows += rows_in(new)
        change.drop["duplicate_rows"] = self._unused_records(snapshot, chains_in_use)
        self.store.commit_work(snapshot, with_report_due(change))
        return Done(rows=rows)

    def _unused_records(self, ledger: Ledger, chains_in_use: set[str]) -> list[str]:
        """The keys of this corpus's records of duplicates that no selection needs any more."""
        unused = ledger.duplicate_rows.keys() - chains_in_use
        if not unused:
            return []
        corpus = self.target
        parts = set(part_ids_of(corpus.whole_parts(corpus.all_batches(ledger))))
        return sorted(key for key in unused if ledger.duplicate_rows[key].part in parts)
