"""Writes an export's files into the store, from where they are all delivered at once."""

import hashlib
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import UInt64Array
from gramline.core.columns import renamed_clear_of
from gramline.core.files import Scratch
from gramline.core.limits import parse_size
from gramline.core.threads import parallel_map
from gramline.storage.formats import format_of
from gramline.storage.schemas import conform
from gramline.storage.store.aliases import column_at
from gramline.storage.store.ledger import Batch, Exported, Ledger, Part
from gramline.storage.store.objects import Objects
from gramline.storage.store.parts import (
    CONTENT,
    PART_BYTES,
    as_models_read,
    read_table,
    write_table,
)
from gramline.storage.store.views import View, in_groups, in_shares
from gramline.storage.writers import write_rows
from gramline.workspace.config import as_list
from gramline.workspace.exports.choice import DUPLICATE, ExportChoice, RowChooser, chosen_columns
from gramline.workspace.exports.files import DueFiles, Unit, record_key, respelt
from gramline.workspace.exports.partitions import partition_folders, write_partitions
from gramline.workspace.items import ProjectExport
from gramline.workspace.sql import score_records
from gramline.workspace.store import ProjectStore
from gramline.workspace.workers import Workers

GROUP_BYTES = 8 * PART_BYTES


class Share(msgspec.Struct, frozen=True):
    """One worker's share of an export's units. `ledger` has just the records that they need."""

    export: ProjectExport
    ledger: Ledger
    examples: list[tuple[Batch, Part]]
    schema: pa.Schema
    choice: ExportChoice
    units: list[Unit]


class Written(NamedTuple):
    location: str
    key: str | None  # Where it waits in the store. None for a unit with no file.
    record: Exported


class _JudgedPart(NamedTuple):
    view: View
    rows: pa.Table
    hashes: UInt64Array
    judged: pa.Table  # Each row's reason, and the columns that come from SQL.


def write_files(
    workers: Workers, ledger: Ledger, export: ProjectExport, due: DueFiles
) -> list[Written]:
    chooser = RowChooser(workers.store.objects, ledger, export, due.examples)
    choice = chooser.settle(due.views, _views_of(due.to_write))
    # A unit of several parts is a share by itself. Units of one part are shared out by size.
    groups = [[unit] for unit in due.to_write if len(unit.views) > 1]
    by_part = _by_part(unit for unit in due.to_write if len(unit.views) == 1)
    lone_views = [units[0].views[0] for units in by_part.values()]
    for some in in_shares(lone_views, workers.count, GROUP_BYTES):
        groups.append([unit for view in some for unit in by_part[view.part.id]])
    shares = [
        Share(
            export,
            score_records(ledger, export.models, _views_of(units)),
            due.examples,
            due.schema,
            choice,
            units,
        )
        for units in groups
    ]
    return [written for result in workers.map(write_share, shares) for written in result]


def _views_of(units: Iterable[Unit]) -> list[View]:
    return list({view.part.id: view for unit in units for view in unit.views}.values())


def _by_part(units: Iterable[Unit]) -> dict[str, list[Unit]]:
    """Units of one part each: for its kept rows, and perhaps for its dropped rows."""
    by_part = defaultdict(list)
    for unit in units:
        by_part[unit.views[0].part.id].append(unit)
    return by_part


def write_share(store: ProjectStore, share: Share) -> list[Written]:
    spellings = {name.lower(): name for name in share.schema.names}
    chooser = RowChooser(store.objects, share.ledger, share.export, share.examples)
    groups = in_groups(_views_of(share.units), GROUP_BYTES)
    judged = (
        pair for group in groups for pair in chooser.judged(share.choice, group, share.schema)
    )

    def read(pair: tuple[View, pa.Table]) -> _JudgedPart:
        view, reasons = pair
        stored = read_table(store.objects, view.part.file)
        batches = respelt(as_models_read(stored, view), spellings).to_batches()
        rows = pa.Table.from_batches(
            [conform(batch, share.schema) for batch in batches], share.schema
        )
        return _JudgedPart(view, rows, stored[CONTENT].to_numpy(), reasons)

    with store.objects.in_background() as objects:
        if len(share.units[0].views) > 1:
            return _UnitWriter(objects, share.export, share.units[0]).write(
                parallel_map(read, judged)
            )
        by_part = _by_part(share.units)

        def write_part(pair: tuple[View, pa.Table]) -> list[Written]:
            part, files = read(pair), []
            for unit in by_part[part.view.part.id]:
                files += _UnitWriter(objects, share.export, unit).write([part])
            return files

        return [written for some in parallel_map(write_part, judged) for written in some]


class _UnitWriter:
    def __init__(self, objects: Objects, export: ProjectExport, unit: Unit) -> None:
        self._objects, self._export, self._unit = objects, export, unit
        self._kept: Counter[int] = Counter({view.batch.number: 0 for view in unit.views})
        self._reasons: dict[int, Counter[str]] = defaultdict(Counter)
        self._hashes = [np.zeros(0, np.uint64)]
        # The dropped rows may go to one named file, while the kept rows are cut into many.
        is_one_file = unit.dropped and format_of(export.settings.dropped or "")
        self._partition_by = [] if is_one_file else as_list(export.settings.partition_by)
        size = export.settings.max_file_size
        self._most_bytes = parse_size(size) if size and not is_one_file else None

    def write(self, parts: Iterable[_JudgedPart]) -> list[Written]:
        unit, tables = self._unit, map(self._table, parts)
        suffix = "".join(PurePosixPath(unit.location).suffixes[-2:])
        files: list[tuple[str, str | None, Exported]] = []
        if self._partition_by or self._most_bytes:
            with closing(Scratch()) as scratch:
                for file in write_partitions(tables, unit.location, self._most_bytes, scratch):
                    with self._objects.adding("exports", suffix) as new:
                        shutil.move(file.path, new.path)
                    files.append((file.location, new.key, self._record(new.path, file.rows)))
        else:
            with self._objects.adding("exports", suffix) as new:
                batches = (batch for table, _ in tables for batch in _batches(table))
                rows = write_rows(batches, new.path)
            files.append((unit.location, new.key, self._record(new.path, rows)))

        replace = msgspec.structs.replace
        written = [
            Written(location, stored, replace(record, unit_files=len(files)))
            for location, stored, record in files or [(unit.location, None, self._record(None, 0))]
        ]
        if not unit.dropped:
            hashes = write_table(
                self._objects, "exported", pa.table({"hash": np.concatenate(self._hashes)})
            )
            reasons = {number: dict(counts) for number, counts in self._reasons.items()}
            first = replace(
                written[0].record, batches=dict(self._kept), reasons=reasons, hashes=hashes
            )
            written[0] = written[0]._replace(record=first)
        return written

    def _record(self, path: Path | None, rows: int) -> Exported:
        unit, digest = self._unit, ""
        if path:
            with path.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
        return Exported(
            export=self._export.name,
            identity=unit.identity,
            size=path.stat().st_size if path else None,
            parts=[view.part.id for view in unit.views],
            batches=dict.fromkeys(self._kept, 0),
            rows=rows,
            sha256=digest,
            unit=record_key(self._export.corpus.folder, unit.location),
            is_dropped=unit.dropped,
        )

    def _table(self, part: _JudgedPart) -> tuple[pa.Table, pa.Array | None]:
        """The part's rows as they are written, and their folders."""
        settings, unit, (view, rows, hashes, judged) = self._export.settings, self._unit, part
        reasons = judged["reason"]
        chosen = np.asarray(reasons.is_valid()) == unit.dropped
        self._kept[view.batch.number] += int(chosen.sum())
        self._hashes.append(hashes[chosen])
        for entry in reasons.drop_null().value_counts().to_pylist():
            if entry["values"] != DUPLICATE:
                self._reasons[view.batch.number][entry["values"]] += entry["counts"]
        if not chosen.all():
            rows, judged = rows.filter(chosen), judged.filter(chosen)

        def column(source: str) -> pa.Array | pa.ChunkedArray:
            return (
                judged[f"={source}"]
                if f"={source}" in judged.column_names
                else column_at(rows, source)
            )

        sources = chosen_columns(settings)
        folders = None
        if self._partition_by:
            values = {
                name.rpartition(".")[2]: column(sources.get(name, name))
                for name in self._partition_by
            }
            folders = partition_folders(pa.table(values))
        table = (
            pa.table({name: column(source) for name, source in sources.items()})
            if sources
            else rows
        )
        in_folders = {name.lower() for name in self._partition_by}
        table = table.select(
            [name for name in table.column_names if name.lower() not in in_folders]
        )
        added = [n for n in judged.column_names if n[0] != "=" and (unit.dropped or n != "reason")]
        names = [*renamed_clear_of(table.column_names, added), *added]
        table = pa.table([*table.columns, *judged.select(added).columns], names)
        return self._as_lines(table) if format_of(unit.location) == "text" else table, folders

    def _as_lines(self, table: pa.Table) -> pa.Table:
        """A corpus's text, or a bitext's `source ||| target` lines."""
        mapped = {} if self._export.settings.columns else self._export.corpus.columns
        for roles in (["text"], ["source", "target"]):
            columns = [column_at(table, mapped.get(role, [role])[0]) for role in roles]
            sides = [
                column.cast(pa.string()).fill_null("") for column in columns if column is not None
            ]
            if len(sides) == len(roles):
                return pa.table({"text": pc.binary_join_element_wise(*sides, " ||| ")})
        return table


def _batches(table: pa.Table) -> Iterator[pa.RecordBatch]:
    """At least one, so that a file with no rows still has its columns."""
    yield from table.to_batches() or [pa.RecordBatch.from_pylist([], table.schema)]
