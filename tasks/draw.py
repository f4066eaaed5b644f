"""Has a promoted version draw its pictures for the report."""

from itertools import islice
from typing import Any

import msgspec
import pyarrow as pa

from gramline.models import operations
from gramline.models.contract import Model
from gramline.models.dataset import Dataset
from gramline.storage.store.edits import with_rows
from gramline.storage.store.ledger import Change, Ledger, Version
from gramline.storage.store.parts import PART_BYTES
from gramline.storage.store.views import spread_over
from gramline.tasks.step import commit, step
from gramline.workspace.config import as_list
from gramline.workspace.workspace import Workspace

SAMPLE_ROWS = 2000
LEAST_HELD_OUT = 20


@step
def draw(workspace: Workspace, seen: Ledger, version: Version, identity: str) -> None:
    """Commits the pictures in place of those of the version before."""
    name, model = version.model, workspace.model(version)
    sample, caveat = _sample(workspace, seen, version, model, held_out=True), ""
    if sample is None or len(sample) < LEAST_HELD_OUT:
        sample = _sample(workspace, seen, version, model, held_out=False)
        caveat = (
            " Few rows are held out, so this also draws on those that the model was trained on."
        )
    rows = []
    for position, picture in enumerate(model.pictures(sample) if sample else ()):
        picture.caption += caveat if workspace.config.models[name].corpus else ""
        encoded = msgspec.json.encode(picture).decode()
        rows.append(
            {"model": name, "version": version.number, "position": position, "picture": encoded}
        )
    change = Change(Ledger(done={f"pictures:{name}": identity}))
    with_rows(workspace.objects, change, {"pictures": rows}, {"pictures": [{"model": name}]})
    commit(workspace, seen, change)


def _sample(
    workspace: Workspace, ledger: Ledger, version: Version, model: Model[Any], held_out: bool
) -> pa.RecordBatch | None:
    spec = workspace.config.models[version.model]
    if (corpus := spec.corpus or next(iter(as_list(spec.evaluate_on)), None)) is None:
        return None
    views = workspace.training_views(ledger, version.model) or workspace.views(ledger, corpus)
    views = spread_over(views, 2 * PART_BYTES)[-100:]
    rows = workspace.held_out(views, version) if held_out and spec.corpus else workspace.rows(views)
    columns = workspace.columns(version.model, corpus)
    bound = [operations.bind_for(model, batch, columns, gold=True) for batch in islice(rows, 8)]
    alike = [batch for batch in bound if batch.schema == bound[0].schema]
    return Dataset(lambda: alike, {}).sample(SAMPLE_ROWS) if alike else None
