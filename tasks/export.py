"""Writes the rows that an SQL condition keeps, with their original columns."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import PurePosixPath

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.threads import parallel_map
from gramline.models.roles import column_of, find_column, parse_columns
from gramline.storage.formats import format_of
from gramline.storage.store.ledger import Change, Exported, Ledger
from gramline.storage.store.objects import Objects
from gramline.storage.store.parts import PART_BYTES, own_columns, read_table
from gramline.storage.store.views import View, in_groups, shapes_of
from gramline.storage.writers import write_rows
from gramline.storage.writers.delivery import deliver
from gramline.tasks.plan.exports import ExportFile, Exporting, record_key
from gramline.tasks.step import commit, step
from gramline.tasks.verdicts import budget_condition, verdicts
from gramline.workspace.config import Export
from gramline.workspace.workspace import Workspace

GROUP_BYTES = 8 * PART_BYTES


class Writing(msgspec.Struct, frozen=True):
    """One task's worth of an export's files. `ledger` has just the records that they need."""

    name: str
    models: list[str]
    ledger: Ledger
    budget: str | None  # The SQL condition of being within the share or the token budget.
    files: list[ExportFile]


class Written(msgspec.Struct, frozen=True):
    file: ExportFile
    key: str  # Where it waits in the store.
    rows: int


def writings(workspace: Workspace, ledger: Ledger, job: Exporting, workers: int) -> list[Writing]:
    budget = budget_condition(workspace, ledger, job.name, job.models) if job.files else None
    versions = [version for name in job.models if (version := ledger.current(name))]
    whole = [[file] for file in job.files if len(file.views) > 1]
    by_part: dict[str, list[ExportFile]] = {}
    for file in job.files:
        if len(file.views) == 1:
            by_part.setdefault(file.views[0].part.id, []).append(file)
    views = [files[0].views[0] for files in by_part.values()]
    size = min(sum(view.part.bytes for view in views) // workers + 1, GROUP_BYTES)
    groups = [
        [file for view in group for file in by_part[view.part.id]]
        for group in in_groups(views, size)
    ]
    shapes = shapes_of(ledger, workspace.config.exports[job.name].corpus).values()

    def needed(files: list[ExportFile]) -> Ledger:
        keys = [f"{v.key}:{view.part.id}" for v in versions for f in files for view in f.views]
        return Ledger(
            batches={str(batch.number): batch for batch, _ in shapes},
            versions={version.key: version for version in versions},
            standings={name: ledger.standings[name] for name in job.models},
            cuts={v.key: ledger.cuts[v.key] for v in versions if v.key in ledger.cuts},
            scores={key: ledger.scores[key] for key in keys},
        )

    return [Writing(job.name, job.models, needed(f), budget, f) for f in (*whole, *groups)]


@step
def write_export(workspace: Workspace, job: Writing) -> list[Written]:
    """Writes files into the store, from where `deliver_export` moves them all at once."""
    with workspace.objects.in_background() as objects:
        return _write_files(workspace, objects, job)


def _write_files(workspace: Workspace, objects: Objects, job: Writing) -> list[Written]:
    export = workspace.config.exports[job.name]
    # A header in another letter case is the same column, spelt as the corpus first had it.
    batches = reversed(job.ledger.batches.values())
    spellings = {name.lower(): name for batch in batches for name in batch.columns}

    def write(file: ExportFile, tables: Iterator[tuple[pa.Table, pa.Table]]) -> Written:
        name = PurePosixPath(file.location).name
        batches = (batch for pair in tables for batch in _rows(workspace, export, file, *pair))
        suffix = "".join(PurePosixPath(name).suffixes[-2:])
        with objects.adding("exports", suffix) as (key, path):
            rows = write_rows(batches, path)
        return Written(file, key, rows)

    def read(view: View, verdict: pa.Table) -> tuple[pa.Table, pa.Table]:
        rows = own_columns(read_table(objects, view.part.file))
        names = [spellings.get(name.lower(), name) for name in rows.column_names]
        return rows.rename_columns(names) if len(set(names)) == len(names) else rows, verdict

    views = list({view.part.id: view for file in job.files for view in file.views}.values())
    judged = (
        pair
        for group in in_groups(views, GROUP_BYTES)
        for pair in verdicts(workspace, job.ledger, job.name, job.models, job.budget, group)
    )
    if len(job.files[0].views) > 1:
        return [write(job.files[0], parallel_map(lambda pair: read(*pair), judged))]
    files = {part: list(own) for part, own in groupby(job.files, lambda f: f.views[0].part.id)}

    def write_part(pair: tuple[View, pa.Table]) -> list[Written]:
        tables = read(*pair)
        return [write(file, iter([tables])) for file in files[pair[0].part.id]]

    return [written for own in parallel_map(write_part, judged) for written in own]


def _rows(
    workspace: Workspace, export: Export, file: ExportFile, rows: pa.Table, verdict: pa.Table
) -> list[pa.RecordBatch]:
    added = verdict if file.dropped else verdict.drop_columns("reason")
    names = [f"input_{name}" if name in added.column_names else name for name in rows.column_names]
    table = pa.table([*rows.columns, *added.columns], [*names, *added.column_names])
    table = table.filter(np.asarray(verdict["reason"].is_valid()) == file.dropped)
    batches = table.to_batches() or [pa.RecordBatch.from_pylist([], table.schema)]
    if format_of(file.location) != "text":
        return batches
    columns = parse_columns(workspace.config.corpora[export.corpus].columns)
    return [_as_lines(batch, columns) for batch in batches]


def _as_lines(batch: pa.RecordBatch, columns: dict[str, list[str]]) -> pa.RecordBatch:
    """A corpus's text, or a bitext's `source ||| target` lines."""
    for roles in (["text"], ["source", "target"]):
        names = [find_column(batch.schema, columns.get(role, [role])[0]) for role in roles]
        if all(names):
            sides = [
                column_of(batch, name).cast(pa.string()).fill_null("") for name in names if name
            ]
            return pa.record_batch({"text": pc.binary_join_element_wise(*sides, " ||| ")})
    return batch


class Delivery(msgspec.Struct, frozen=True):
    job: Exporting
    written: list[Written]


@step
def deliver_export(workspace: Workspace, seen: Ledger, delivery: Delivery) -> int:
    """Claims the names first, so that after a crash the export knows the files as its own."""
    job, objects = delivery.job, workspace.objects
    keys = {
        done.file.location: record_key(workspace, done.file.location) for done in delivery.written
    }
    claims = dict.fromkeys(keys.values(), Exported(job.name))
    commit(workspace, seen, Change(Ledger(exported=claims)))
    paths = {done.file.location: objects.path(done.key) for done in delivery.written}
    records = {
        keys[done.file.location]: Exported(
            job.name,
            done.file.identity,
            paths[done.file.location].stat().st_size,
            [view.part.id for view in done.file.views],
        )
        for done in delivery.written
    }
    deliver(paths, job.obsolete)
    obsolete = [record_key(workspace, location) for location in job.obsolete]
    commit(workspace, seen, Change(Ledger(exported=records), {"exported": obsolete}))
    objects.delete(done.key for done in delivery.written)
    return sum(done.rows for done in delivery.written if not done.file.dropped)
