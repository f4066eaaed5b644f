"""Which files of an export are missing, out of date or no longer wanted."""

from pathlib import Path, PurePosixPath

import msgspec

from gramline.core.errors import InputError
from gramline.core.identity import identity
from gramline.storage.formats import format_of
from gramline.storage.store.ledger import Exported, Ledger
from gramline.storage.store.views import View, ids_of
from gramline.storage.writers.delivery import sizes_at
from gramline.workspace.conditions import files_identity, reads_clock
from gramline.workspace.config import as_list, locate
from gramline.workspace.items import ProjectExport
from gramline.workspace.readiness import check_ready, check_scored


class ExportFile(msgspec.Struct, frozen=True):
    location: str
    dropped: bool  # Whether it takes the rows that are not kept.
    views: list[View]
    identity: str


class DueFiles(msgspec.Struct, frozen=True):
    views: list[View]  # All that the export takes rows from.
    to_write: list[ExportFile]
    obsolete: list[str]


def owned_files(ledger: Ledger, export: ProjectExport) -> dict[str, Exported]:
    records = ledger.exported.items()
    return {locate(export.corpus.folder, k): r for k, r in records if r.export == export.name}


def record_key(folder: Path, location: str) -> str:
    """Relative to the project where it can be, so that the project can be moved."""
    return location.removeprefix(f"{folder}/")


def is_in_place(export: ProjectExport, location: str) -> bool:
    """A file in a place that the export has left behind is the user's now."""
    places = filter(None, (export.settings.to, export.settings.dropped))
    folders = {locate(export.corpus.folder, place).rstrip("/") for place in places}
    return location in folders or location.rpartition("/")[0] in folders


def due_files(ledger: Ledger, export: ProjectExport) -> DueFiles | None:
    settings, views = export.settings, export.corpus.trusted_views(ledger)
    check_ready(ledger, export.corpus, views)
    if views:
        check_scored(ledger, export.models, export.corpus, views, with_buckets=True)
    made_from, wanted = _settings_identity(ledger, export, views), []
    for place, dropped in ((settings.to, False), (settings.dropped, True)):
        layout = (
            _layout(locate(export.corpus.folder, place), settings.format, views) if place else {}
        )
        for location, its_views in layout.items():
            # Whether a duplicate is kept depends on what the filter makes of the rows before it.
            chains = [view.chain for view in its_views if view.duplicates and settings.where]
            file_identity = identity(made_from, dropped, ids_of(its_views), chains)
            wanted.append(ExportFile(location, dropped, its_views, file_identity))

    owned, sizes = owned_files(ledger, export), sizes_at({file.location for file in wanted})
    to_write = []
    for file in wanted:
        record, size = owned.get(file.location), sizes.get(file.location)
        if (
            record
            and (record.identity, record.size) == (file.identity, size)
            and not record.forgotten
        ):
            continue
        if size is not None and (record is None or record.size not in (None, size)):
            cause = "has been changed by someone else" if record else "was not written by it"
            raise InputError(f"{file.location} {cause}. Move it away, or export to another place.")
        to_write.append(file)
    unwanted = owned.keys() - {file.location for file in wanted}
    obsolete = sorted(location for location in unwanted if is_in_place(export, location))
    return DueFiles(views, to_write, obsolete) if to_write or obsolete else None


def _settings_identity(ledger: Ledger, export: ProjectExport, views: list[View]) -> str:
    """Of all that a file depends on, besides its own rows."""
    settings, corpus = export.settings, export.corpus
    expressions = [*as_list(settings.where), settings.rank]
    expressions += [model.bucket_group for model in export.models]
    made_from: list[object] = [settings.where, settings.scores, settings.share, settings.tokens]
    made_from += [corpus.settings.columns, corpus.settings.split, corpus.settings.date]
    made_from += [
        files_identity(expressions, corpus.folder),
        reads_clock(expressions) and export.opened,
    ]
    for model in export.models:
        if version := ledger.current(model.name):
            made_from += [version.key, model.score_identity(corpus), ledger.cuts.get(version.key)]
    if "_split" in " ".join(filter(None, expressions)).lower():
        made_from.append(ledger.moves.get(corpus.name))
    if settings.rank:  # A budget makes each row's fate depend on all the others.
        made_from += [settings.rank, ids_of(views)]
    return identity(made_from)


def _layout(location: str, extension: str, views: list[View]) -> dict[str, list[View]]:
    """One file with every row, or a file for each part, whose name never changes."""
    if format_of(PurePosixPath(location).name):
        return {location: views} if views else {}
    extension = {"text": "txt"}.get(extension, extension).lstrip(".")
    if format_of(f"part.{extension}") not in ("parquet", "arrow", "jsonl", "csv", "tsv", "text"):
        raise InputError(f'format is "{extension}". Use parquet, arrow, jsonl, csv, tsv or txt.')

    def name(view: View) -> str:
        return f"part-{view.batch.number:06}-{view.batch.parts.index(view.part):04}.{extension}"

    return {f"{location.rstrip('/')}/{name(view)}": [view] for view in views}
