"""Marks the rows that repeat an earlier row."""

from gramline.cleaning.duplicates import find_duplicates
from gramline.storage.store.edits import with_plain_rows
from gramline.storage.store.ledger import Change, Ledger
from gramline.tasks.plan.corpora import scopes, unused_marks
from gramline.tasks.step import commit, step
from gramline.workspace.workspace import Workspace


@step
def deduplicate(workspace: Workspace, corpus: str) -> int:
    """Marks the whole corpus and each model's window of it, and gives the rows looked at."""
    seen = workspace.store.read()
    near = workspace.config.corpora[corpus].dedup == "near"
    change, rows = Change(), 0
    for window in scopes(workspace, corpus):
        # Windows often cover the same batches, which the marks found so far then serve.
        views = workspace.views(change.applied_to(seen), corpus, window)
        if unmarked := [view for view in views if view.marks is None]:
            change.put.marks |= find_duplicates(workspace.objects, views, near)
            rows += sum(view.part.rows for view in unmarked)
    with_plain_rows(change, {})

    def decide(ledger: Ledger) -> Change:
        change.drop["marks"] = unused_marks(workspace, ledger)
        return change

    commit(workspace, seen, decide)
    return rows
