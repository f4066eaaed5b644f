"""Trains a model's next version."""

import json
import time

from gramline.core.progress import say
from gramline.models import operations, saved
from gramline.models.dataset import Host
from gramline.storage.store.edits import with_rows
from gramline.storage.store.ledger import Change, Ledger, Version, ranges_of
from gramline.storage.store.parts import rows_within
from gramline.storage.store.views import counted, rows_counted
from gramline.tasks.plan.training import Recipe, version_for
from gramline.tasks.plan.uses import in_service
from gramline.tasks.step import commit, step
from gramline.workspace.datasets import training_rows, used_by
from gramline.workspace.workspace import Workspace


@step
def train(
    workspace: Workspace, seen: Ledger, recipe: Recipe, counts: str, host: Host | None
) -> int:
    """Commits the version, and gives its number of rows. `counts` is the spec of those stored."""
    name, start = recipe.name, time.perf_counter()
    spec, params = workspace.config.models[name], workspace.params(name)
    data = training_rows(workspace, recipe, host)
    model = operations.train(workspace.kind(name), data, params, used_by(workspace, recipe))
    if (current := in_service(seen, name)) and current.kind == spec.kind:
        previous = workspace.model(current)
        if type(previous) is type(model):
            model = model.succeeding(previous, data)
            model.state.columns = data.columns
    with workspace.objects.adding("models") as (key, folder):
        saved.save(model, folder)
        size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    seconds = time.perf_counter() - start
    runs, uncounted = counted(workspace.store.read(), counts, recipe.views)
    if uncounted or (rows := rows_counted(runs.values())) is None:
        share = workspace.config.corpora[spec.corpus].split.shares()[0] if spec.corpus else 0
        rows = rows_within(workspace.objects, recipe.views, (0.0, share))
    written = workspace.config.extras[f"models.{name}"]
    files = {key: written[key] for key in operations.named_files(params) if key in written}

    def decide(ledger: Ledger) -> Change | None:
        if version_for(ledger, recipe):
            return None
        version = Version(
            name,
            len(ledger.versions_of(name)) + 1,
            recipe.inputs,
            spec.kind,
            time.time(),
            ranges_of(view.batch.number for view in recipe.views),
            {role: used.key for role, used in recipe.versions.items()},
            workspace.test_share(name),
            key,
            list(files.values()),
        )
        named = {"model": name, "version": version.number}
        row = named | {
            "corpus": spec.corpus,
            "kind": spec.kind,
            "created": version.created,
            "parameters": json.dumps(params.to_dict() | files, ensure_ascii=False),
            "inputs": json.dumps({"batches": version.batches, "uses": spec.uses | version.uses}),
            "rows": rows,
            "size": size,
            "seconds": seconds,
            "notes": "\n".join(model.state.notes),
        }
        trace = [named | iteration._asdict() for iteration in model.state.trace]
        change = Change(Ledger(versions={version.key: version}, done={f"counts:{name}": counts}))
        return with_rows(workspace.objects, change, {"versions": [row], "training": trace})

    commit(workspace, seen, decide)
    for note in model.state.notes:
        say(f"{name}: {note}")
    return rows
