"""Stores a promoted version's scores beside the rows, so a new threshold needs no rescoring."""

from functools import partial

import msgspec
import numpy as np
import pyarrow as pa

from gramline.core.threads import parallel_map
from gramline.models import operations
from gramline.storage.store.edits import with_rows
from gramline.storage.store.ledger import Change, Ledger, Scores, Version
from gramline.storage.store.objects import Objects
from gramline.storage.store.parts import (
    duplicate_rows,
    own_columns,
    read_table,
    with_positions,
    write_table,
)
from gramline.storage.store.views import View
from gramline.tasks.plan.uses import score_settings
from gramline.tasks.step import commit, step
from gramline.workspace.workspace import Workspace


class Scoring(msgspec.Struct, frozen=True):
    version: Version
    corpus: str
    views: list[View]


@step
def score(workspace: Workspace, job: Scoring) -> list[Scores]:
    """Duplicates are scored too, since one comes back when its first copy goes."""
    name = job.version.model
    model, columns = workspace.model(job.version), workspace.columns(name, job.corpus)
    options = model.options_type.parse(workspace.config.models[name].options)
    settings = score_settings(workspace, name, job.corpus)

    def add(batch: pa.RecordBatch) -> pa.RecordBatch:
        return operations.added_columns(model, batch, columns, options)

    def score_part(objects: Objects, view: View) -> Scores:
        rows = own_columns(read_table(objects, view.part.file))
        rows = rows.replace_schema_metadata({"source": view.batch.name})
        pieces = operations.pieces(model, rows.to_batches())
        table = pa.Table.from_batches((parallel_map if len(job.views) == 1 else map)(add, pieces))
        totals = _totals(table.filter(~duplicate_rows(objects, view)))
        key = write_table(objects, "scores", with_positions(table, view.part.id))
        return Scores(job.version.key, view.part.id, settings, key, totals)

    with workspace.objects.in_background() as objects:
        return list(parallel_map(partial(score_part, objects), job.views))


def _totals(scores: pa.Table) -> tuple[float, float] | None:
    if not {"log10_prob", "tokens", "perplexity"} <= set(scores.column_names):
        return None
    log10, tokens = (np.nansum(scores[name].to_numpy()) for name in ("log10_prob", "tokens"))
    return float(log10), float(tokens)


def keep_scores(workspace: Workspace, seen: Ledger, job: Scoring, found: list[Scores]) -> None:
    """Commits scores, and the totals of each batch that they complete."""
    version = job.version

    def decide(ledger: Ledger) -> Change:
        change = Change(Ledger(scores={f"{s.version}:{s.part}": s for s in found}))
        # The version before stays scored, so that a rollback is instant.
        kept = {f"{version.model}@{n}" for n in ledger.standings[version.model].promoted[-2:]}
        change.drop["scores"] = [
            key
            for key, scores in ledger.scores.items()
            if scores.version.startswith(f"{version.model}@") and scores.version not in kept
        ]
        after, rows = change.applied_to(ledger), []
        for batch in {view.batch.number: view.batch for view in job.views}.values():
            totals = [
                s.totals
                for part in batch.parts
                if (s := after.scores_of(version, part)) and s.totals
            ]
            if len(totals) == len(batch.parts):
                log10, tokens = map(sum, zip(*totals, strict=True))
                place = {"model": version.model, "version": version.number, "corpus": job.corpus}
                rows.append(place | {"batch": batch.number, "log10_prob": log10, "tokens": tokens})
        replaced = [{"model": version.model, "batch": [row["batch"] for row in rows]}]
        return with_rows(workspace.objects, change, {"totals": rows}, {"totals": replaced})

    commit(workspace, seen, decide)
