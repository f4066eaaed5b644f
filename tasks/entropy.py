"""Measures a corpus's entropy."""

import time

from gramline.evaluation.entropy.table import entropy_table
from gramline.models.counting import ngram_ids
from gramline.models.roles import Role
from gramline.models.text.sentences import BOS, EOS
from gramline.models.text.tokenizer import TextParams, Tokenizer
from gramline.storage.store.edits import with_rows
from gramline.storage.store.ledger import Change, Ledger
from gramline.storage.store.parts import EVERY_ROW
from gramline.storage.store.views import spread_over
from gramline.tasks.plan.corpora import text_column
from gramline.tasks.step import commit, step
from gramline.workspace.datasets import Counting, StoredRows
from gramline.workspace.workspace import Workspace

HELD_OUT_BYTES = 1 << 20


def word_counting(workspace: Workspace, ledger: Ledger, corpus: str) -> Counting:
    """Every corpus is counted under the default tokeniser, so that their figures compare."""
    columns = {"text": [text_column(workspace, ledger, corpus) or "text"]}
    return Counting(corpus, Tokenizer(TextParams()), 1, columns, EVERY_ROW)


@step
def measure_entropy(workspace: Workspace, seen: Ledger, corpus: str, identity: str) -> int:
    how, views = word_counting(workspace, seen, corpus), workspace.views(seen, corpus)
    reading = EVERY_ROW, (Role("text"),), how.columns
    words = ngram_ids(StoredRows(workspace, views, *reading).counts(how.tokenizer, 1), 1)
    counts = words.counts[(words.ids[:, 0] != BOS) & (words.ids[:, 0] != EOS)]
    rows = []
    if counts.sum():
        sample = StoredRows(workspace, spread_over(views, 32 * HELD_OUT_BYTES), *reading)
        table = entropy_table(sample, how.tokenizer, counts, HELD_OUT_BYTES)
        place = {"corpus": corpus, "measured": time.time()}
        rows = [row | place for row in table.to_pylist()]
    change = Change(Ledger(done={f"entropy:{corpus}": identity, f"words:{corpus}": how.spec}))
    with_rows(workspace.objects, change, {"entropy": rows}, {"entropy": [{"corpus": corpus}]})
    commit(workspace, seen, change)
    return sum(view.part.rows - view.duplicates for view in views)
