"""Which files of an export are missing, out of date or no longer wanted.

Files are planned in *units*: the rows of some parts, which are written together. A unit is one
file, unless `partition_by` or `max_file_size` cuts it into several.
"""

import math
from bisect import bisect_right
from collections import defaultdict
from itertools import repeat
from operator import attrgetter
from pathlib import Path, PurePosixPath

import msgspec
import pyarrow as pa

from gramline.core.errors import InputError
from gramline.core.identity import identity
from gramline.core.limits import parse_size
from gramline.core.memo import each
from gramline.storage.formats import format_of
from gramline.storage.schemas import unified
from gramline.storage.store.aliases import with_aliases
from gramline.storage.store.ledger import Batch, Exported, Ledger, Part
from gramline.storage.store.objects import Objects
from gramline.storage.store.packs import SMALL_BYTES
from gramline.storage.store.parts import PART_BYTES, read_schema, user_columns
from gramline.storage.store.views import View, ids_of, in_groups
from gramline.storage.writers.delivery import sizes_at
from gramline.workspace.conditions import FAILED, expressions_of, files_identity, reads_clock
from gramline.workspace.config import locate
from gramline.workspace.export_places import is_in_place, manifest_location
from gramline.workspace.items import ProjectExport
from gramline.workspace.readiness import check_ready, check_scored
from gramline.workspace.sql import examples_of

FILES_IN_UNIT = 4  # Rows shrink by filtering and compression, so a unit has this many files' worth.
BLOCK_BATCHES = (1024, 32)  # Small parts are joined in blocks of 32 batches, and later of 1,024.


class Unit(msgspec.Struct, frozen=True):
    location: str  # Of its file, if it has just one.
    dropped: bool  # Whether it takes the rows that are not kept.
    views: list[View]
    identity: str


class DueFiles(msgspec.Struct, frozen=True):
    views: list[View]  # All that the export takes rows from.
    examples: list[tuple[Batch, Part]]
    schema: pa.Schema  # Of the user's columns, which all its files share.
    to_write: list[Unit]
    replaced: list[str]  # The files that those units have now, and those of no unit.


def owned_files(ledger: Ledger, export: ProjectExport) -> dict[str, Exported]:
    """By location. A file in a place that the export has left behind is the user's now."""
    folder = export.corpus.folder
    owned = {locate(folder, k): r for k, r in ledger.exported.items() if r.export == export.name}
    return {place: r for place, r in owned.items() if is_in_place(folder, export.settings, place)}


def record_key(folder: Path, location: str) -> str:
    """Relative to the project where it can be, so that the project can be moved."""
    return location.removeprefix(f"{folder}/")


def due_files(objects: Objects, ledger: Ledger, export: ProjectExport) -> DueFiles | None:
    settings = export.settings
    folder = export.corpus.folder
    views = export.corpus.trusted_views(ledger)
    check_ready(ledger, export.corpus, views)
    if views:
        check_scored(ledger, export.models, export.corpus, views, with_buckets=True)
    examples = examples_of(export.corpus.trusted_batches(ledger))
    schema = _schema(objects, export, examples)
    made_from = identity(_settings_identity(ledger, export, views), str(schema))
    units: list[Unit] = []
    for place, dropped in ((settings.to, False), (settings.dropped, True)):
        layout = _layout(export, place, views) if place else {}
        shared = made_from, dropped, bool(settings.where)
        identities = each(_unit_identity, list(layout.values()), shared=shared)
        units += map(Unit, layout, repeat(dropped), layout.values(), identities)

    owned, by_unit = owned_files(ledger, export), defaultdict(list)
    for location, record in owned.items():
        by_unit[locate(folder, record.unit) if record.unit else location].append(location)
    manifest = manifest_location(folder, settings.to)
    sizes = sizes_at({*owned, *(unit.location for unit in units), manifest})
    to_write: list[Unit] = []
    replaced: list[str] = []
    for unit in units:
        files = {location: owned[location] for location in by_unit.pop(unit.location, [])}
        if not files or not all(
            (r.identity, r.size, max(r.unit_files, 1))
            == (unit.identity, sizes.get(location), len(files))
            and not r.forgotten
            for location, r in files.items()
        ):
            to_write.append(unit)
            replaced += files
            check_replaceable([unit.location, *files], owned, sizes)
    replaced += [location for locations in by_unit.values() for location in locations]
    is_described = ledger.done.get(f"manifest:{export.name}") == manifest_identity(export, owned)
    if to_write or replaced or (views and not (is_described and manifest in sizes)):
        return DueFiles(views, examples, schema, to_write, replaced)
    return None


def _unit_identity(made_from: str, dropped: bool, is_filtered: bool, views: list[View]) -> str:
    # Whether a duplicate is kept depends on what the filter makes of the rows before it.
    chains = [view.chain for view in views if view.duplicates] if is_filtered else []
    return identity(made_from, dropped, [view.id for view in views], chains)


def manifest_identity(export: ProjectExport, owned: dict[str, Exported]) -> str:
    folder = export.corpus.folder
    return identity(
        sorted((record_key(folder, location), r.identity) for location, r in owned.items())
    )


def check_replaceable(
    locations: list[str], owned: dict[str, Exported], sizes: dict[str, int]
) -> None:
    for location in locations:
        record, size = owned.get(location), sizes.get(location)
        if size is not None and (record is None or record.size not in (None, size)):
            cause = "has been changed by someone else" if record else "was not written by it"
            raise InputError(f"{location} {cause}. Move it away, or export to another place.")


def _schema(
    objects: Objects, export: ProjectExport, examples: list[tuple[Batch, Part]]
) -> pa.Schema:
    """A header in another letter case is the same column, spelt as the corpus first had it."""
    schemas = []
    spellings: dict[str, str] = {}
    for batch, part in examples:
        table = user_columns(read_schema(objects, part.file).empty_table())
        table = with_aliases(table, export.corpus.aliases(batch))
        spellings = {name.lower(): name for name in table.column_names} | spellings
        schemas.append(respelt(table, spellings).schema)
    return unified(schemas)


def respelt(table: pa.Table, spellings: dict[str, str]) -> pa.Table:
    names = [spellings.get(name.lower(), name) for name in table.column_names]
    return table.rename_columns(names) if len(set(names)) == len(names) else table


def _settings_identity(ledger: Ledger, export: ProjectExport, views: list[View]) -> str:
    """Of all that a file depends on, besides its own rows."""
    settings, corpus = export.settings, export.corpus
    expressions = [*expressions_of(settings), *(model.bucket_group for model in export.models)]
    made_from: list[object] = [msgspec.structs.replace(settings, to="", dropped=None)]
    made_from += [corpus.settings.columns, corpus.settings.split, corpus.settings.date]
    made_from += [
        files_identity(expressions, corpus.folder),
        reads_clock(expressions) and export.opened,
    ]
    for model in export.models:
        if version := ledger.current(model.name):
            made_from += [
                version.key,
                model.score_identity(corpus),
                ledger.bucket_thresholds.get(version.key),
            ]
    if settings.where:  # The words of the reasons are in the files' records, and in `dropped`.
        made_from.append(FAILED)
    if "_split" in str(settings).lower():
        made_from.append(ledger.moves.get(corpus.name))
    if settings.rank:  # A budget makes each row's fate depend on all the others.
        made_from.append(ids_of(views))
    return identity(made_from)


def _layout(export: ProjectExport, place: str, views: list[View]) -> dict[str, list[View]]:
    """One file with every row, or units that are named after their first parts."""
    settings, location = export.settings, locate(export.corpus.folder, place)
    if format_of(PurePosixPath(location).name):
        return {location: views} if views else {}
    extension = {"text": "txt"}.get(settings.format, settings.format).lstrip(".")
    if format_of(f"part.{extension}") not in ("parquet", "arrow", "jsonl", "csv", "tsv", "text"):
        raise InputError(f'format is "{extension}". Use parquet, arrow, jsonl, csv, tsv or txt.')

    def name(view: View) -> str:
        return f"part-{view.batch.number:06}-{view.batch.parts.index(view.part):04}.{extension}"

    if settings.max_file_size:
        groups = in_groups(views, FILES_IN_UNIT * parse_size(settings.max_file_size), len(views))
    else:
        groups = _small_parts_joined(views)
    return {f"{location.rstrip('/')}/{name(group[0])}": group for group in groups}


def _small_parts_joined(views: list[View]) -> list[list[View]]:
    """A group for each part, but small neighbours share one once their block of batches is past.

    Blocks go by the batches' numbers, so the files do not depend on when the runs were.
    """
    blocks: list[list[View]] = []
    start, number_of = 0, attrgetter("batch.number")
    for size in BLOCK_BATCHES if views else ():
        past = (number_of(views[-1]) - 1) // size * size  # The last number in a block that is past.
        while start < len(views) and number_of(views[start]) <= past:
            last = math.ceil(number_of(views[start]) / size) * size
            stop = bisect_right(views, last, start, key=number_of)
            blocks.append(views[start:stop])
            start = stop
    joined = [group for groups in each(_joined_in_block, blocks) for group in groups]
    return joined + [[view] for view in views[start:]]


def _joined_in_block(views: list[View]) -> list[list[View]]:
    groups: list[list[View]] = []
    filled = PART_BYTES
    for view in views:
        size = view.part.bytes if view.part.bytes < SMALL_BYTES else PART_BYTES
        if filled + size > PART_BYTES:
            groups.append([])
            filled = 0
        groups[-1].append(view)
        filled += size
    return groups
