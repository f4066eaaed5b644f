"""Writes an export's files into the store, from where they are all delivered at once."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.columns import renamed_clear_of
from gramline.core.threads import parallel_map
from gramline.storage.formats import format_of
from gramline.storage.store.aliases import column_at, with_aliases
from gramline.storage.store.ledger import Ledger
from gramline.storage.store.objects import Objects
from gramline.storage.store.parts import PART_BYTES, read_table, user_columns
from gramline.storage.store.views import View, in_groups, in_shares
from gramline.storage.writers import write_rows
from gramline.workspace.exports.choice import Choice, RowChooser
from gramline.workspace.exports.files import DueFiles, ExportFile
from gramline.workspace.items import ProjectExport
from gramline.workspace.sql import shapes_of
from gramline.workspace.store import ProjectStore
from gramline.workspace.workers import Workers

GROUP_BYTES = 8 * PART_BYTES


class Share(msgspec.Struct, frozen=True):
    """One worker's share of an export's files. `ledger` has just the records that they need."""

    export: ProjectExport
    ledger: Ledger
    choice: Choice
    files: list[ExportFile]


class Written(msgspec.Struct, frozen=True):
    file: ExportFile
    key: str  # Where it waits in the store.
    kept: dict[int, int]  # By batch. The rows of a file of dropped rows do not count.


class _JudgedPart(NamedTuple):
    view: View
    rows: pa.Table
    reasons: pa.Table


def write_files(
    workers: Workers, ledger: Ledger, export: ProjectExport, due: DueFiles
) -> list[Written]:
    views = _views_of(due.to_write)
    choice = RowChooser(workers.store.objects, ledger, export).settle(due.views, views)
    groups = [[file] for file in due.to_write if len(file.views) > 1]
    by_part = _by_part(file for file in due.to_write if len(file.views) == 1)
    for some in in_shares(
        [files[0].views[0] for files in by_part.values()], workers.count, GROUP_BYTES
    ):
        groups.append([file for view in some for file in by_part[view.part.id]])
    versions = [version for model in export.models if (version := ledger.current(model.name))]
    shapes = shapes_of(ledger, export.corpus.name).values()

    def records_for(files: list[ExportFile]) -> Ledger:
        keys = [
            f"{version.key}:{view.part.id}" for version in versions for view in _views_of(files)
        ]
        return Ledger(
            batches={str(batch.number): batch for batch, _ in shapes},
            versions={version.key: version for version in versions},
            standings={version.model: ledger.standings[version.model] for version in versions},
            cuts={v.key: ledger.cuts[v.key] for v in versions if v.key in ledger.cuts},
            scores={key: ledger.scores[key] for key in keys},
        )

    shares = [Share(export, records_for(files), choice, files) for files in groups]
    return [written for result in workers.map(write_share, shares) for written in result]


def _views_of(files: Iterable[ExportFile]) -> list[View]:
    return list({view.part.id: view for file in files for view in file.views}.values())


def _by_part(files: Iterable[ExportFile]) -> dict[str, list[ExportFile]]:
    """Files that hold one part each: its kept rows, and perhaps its dropped rows."""
    by_part = defaultdict(list)
    for file in files:
        by_part[file.views[0].part.id].append(file)
    return by_part


def write_share(store: ProjectStore, share: Share) -> list[Written]:
    # A header in another letter case is the same column, spelt as the corpus first had it.
    batches = reversed(share.ledger.batches.values())
    spellings = {name.lower(): name for batch in batches for name in batch.columns}
    chooser = RowChooser(store.objects, share.ledger, share.export)
    groups = in_groups(_views_of(share.files), GROUP_BYTES)
    judged = (pair for group in groups for pair in chooser.reasons(share.choice, group))

    def read(pair: tuple[View, pa.Table]) -> _JudgedPart:
        view, reasons = pair
        rows = user_columns(read_table(store.objects, view.part.file))
        names = [spellings.get(name.lower(), name) for name in rows.column_names]
        return _JudgedPart(
            view, rows.rename_columns(names) if len(set(names)) == len(names) else rows, reasons
        )

    with store.objects.in_background() as objects:
        if len(share.files[0].views) > 1:
            return [_write(objects, share.export, share.files[0], parallel_map(read, judged))]
        by_part = _by_part(share.files)

        def write_part(pair: tuple[View, pa.Table]) -> list[Written]:
            part = read(pair)
            return [
                _write(objects, share.export, file, [part]) for file in by_part[part.view.part.id]
            ]

        return [written for some in parallel_map(write_part, judged) for written in some]


def _write(
    objects: Objects, export: ProjectExport, file: ExportFile, parts: Iterable[_JudgedPart]
) -> Written:
    kept: Counter[int] = Counter()

    def batches() -> Iterator[pa.RecordBatch]:
        for view, rows, reasons in parts:
            added = reasons if file.dropped else reasons.drop_columns("reason")
            names = renamed_clear_of(rows.column_names, added.column_names)
            table = pa.table([*rows.columns, *added.columns], [*names, *added.column_names])
            table = table.filter(np.asarray(reasons["reason"].is_valid()) == file.dropped)
            kept[view.batch.number] += 0 if file.dropped else len(table)
            if format_of(file.location) == "text":
                table = _as_lines(with_aliases(table, view.aliases), export)
            yield from table.to_batches() or [pa.RecordBatch.from_pylist([], table.schema)]

    suffix = "".join(PurePosixPath(file.location).suffixes[-2:])
    with objects.adding("exports", suffix) as (key, path):
        write_rows(batches(), path)
    return Written(file, key, dict(kept))


def _as_lines(table: pa.Table, export: ProjectExport) -> pa.Table:
    """A corpus's text, or a bitext's `source ||| target` lines."""
    for roles in (["text"], ["source", "target"]):
        columns = [column_at(table, export.corpus.columns.get(role, [role])[0]) for role in roles]
        sides = [column.cast(pa.string()).fill_null("") for column in columns if column is not None]
        if len(sides) == len(roles):
            return pa.table({"text": pc.binary_join_element_wise(*sides, " ||| ")})
    return table
