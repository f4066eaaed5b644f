"""The targets and labels that models learn from a corpus, as a monitor sees them."""

import pyarrow as pa
import pyarrow.compute as pc

from gramline.models.roles import are_booleans, are_numbers
from gramline.storage.cells import as_text
from gramline.storage.store.aliases import column_at
from gramline.workspace.items import ProjectCorpus


def answers_in(rows: pa.RecordBatch, corpus: ProjectCorpus) -> dict[str, pa.Array]:
    """Named `target:COLUMN` or `label:COLUMN`. Rows that are only scored need no answers."""
    answers = {}
    for model in corpus.models:
        for role in model.kind.roles:
            name = model.columns(corpus).get(role.name, [role.name])[0]
            if role.gold and (column := column_at(rows, name)) is not None:
                if role.type == "number":
                    answers[f"target:{name}"] = _as_numbers(as_text(column))
                elif role.type == "label":
                    answers[f"label:{name}"] = as_text(column)
    return answers


def _as_numbers(cells: pa.Array) -> pa.Array:
    """A cell that is no number counts as missing."""
    if are_booleans(cells):
        return cells.cast(pa.bool_()).cast(pa.float64())
    return pc.if_else(are_numbers(cells), cells, None).cast(pa.float64())
