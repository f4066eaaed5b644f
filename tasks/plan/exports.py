"""Which files of an export are missing, out of date or no longer wanted."""

from pathlib import PurePosixPath

import msgspec

from gramline.core.errors import InputError
from gramline.core.identity import identity
from gramline.storage.formats import format_of
from gramline.storage.store.ledger import Ledger
from gramline.storage.store.views import View
from gramline.storage.writers.delivery import sizes_at
from gramline.tasks.plan.uses import fully_scored, in_service, score_settings, with_groups
from gramline.workspace.config import as_list
from gramline.workspace.sql import models_named
from gramline.workspace.workspace import Workspace


class ExportFile(msgspec.Struct, frozen=True):
    location: str
    dropped: bool  # Whether it takes the rows that are not kept.
    views: list[View]
    identity: str


class Exporting(msgspec.Struct, frozen=True):
    name: str
    models: list[str]
    files: list[ExportFile]  # To write.
    obsolete: list[str]  # To delete.


def _models(workspace: Workspace, name: str) -> list[str]:
    export = workspace.config.exports[name]
    return with_groups(
        workspace, models_named(workspace.config, [*as_list(export.where), export.rank])
    )


def awaited(workspace: Workspace, ledger: Ledger, name: str) -> str | None:
    """A model that the export needs, and that has no version in service."""
    return next(
        (model for model in _models(workspace, name) if not in_service(ledger, model)), None
    )


def exporting(workspace: Workspace, ledger: Ledger, name: str) -> Exporting | None:
    """None if it is up to date, or while scores that it needs are missing."""
    config, export = workspace.config, workspace.config.exports[name]
    models, views = _models(workspace, name), workspace.views(ledger, export.corpus)
    owned = {config.locate(key): r for key, r in ledger.exported.items() if r.export == name}
    if awaited(workspace, ledger, name):
        # Nothing can be written, but files that may hold forgotten rows must not stay.
        live = {view.part.id for view in views}
        stale = sorted(place for place, record in owned.items() if not live >= set(record.parts))
        return Exporting(name, [], [], stale) if stale else None
    if not fully_scored(workspace, ledger, models, export.corpus):
        return None
    made_from: list[object] = [
        export.where,
        export.scores,
        export.rank,
        export.share,
        export.tokens,
    ]
    for model in models:
        version = ledger.current(model)
        assert version
        cuts = ledger.cuts.get(version.key)
        if config.models[model].buckets and not cuts:
            return None
        made_from += [version.key, score_settings(workspace, model, export.corpus), cuts]
    made_from += [config.corpora[export.corpus].columns, config.corpora[export.corpus].split]
    # A budget makes each row's fate depend on all the others.
    if export.rank:
        made_from.append([view.id for view in views])
    settings = identity(made_from)

    wanted = []
    for place, dropped in ((export.to, False), (export.dropped, True)):
        for location, own in _layout(config.locate(place), export.format, views) if place else ():
            wanted.append(
                ExportFile(location, dropped, own, identity(settings, dropped, [v.id for v in own]))
            )
    sizes = sizes_at({file.location for file in wanted})
    due = []
    for file in wanted:
        record, size = owned.get(file.location), sizes.get(file.location)
        if record and (record.identity, record.size) == (file.identity, size):
            continue
        if size is not None and (record is None or record.size not in (None, size)):
            cause = "has been changed by someone else" if record else "was not written by it"
            raise InputError(f"{file.location} {cause}. Move it away, or export to another place.")
        due.append(file)
    # Files in a place that the export has left behind are the user's now.
    folders = {config.locate(place).rstrip("/") for place in (export.to, export.dropped) if place}
    obsolete = [
        location
        for location in owned.keys() - {file.location for file in wanted}
        if location in folders or location.rpartition("/")[0] in folders
    ]
    return Exporting(name, models, due, sorted(obsolete)) if due or obsolete else None


def _layout(location: str, extension: str, views: list[View]) -> list[tuple[str, list[View]]]:
    """One file with every row, or a file for each part, whose name never changes."""
    if format_of(PurePosixPath(location).name):
        return [(location, views)] if views else []
    extension = {"text": "txt"}.get(extension, extension).lstrip(".")
    if format_of(f"part.{extension}") not in ("parquet", "arrow", "jsonl", "csv", "tsv", "text"):
        raise InputError(f'format is "{extension}". Use parquet, arrow, jsonl, csv, tsv or txt.')
    folder = location.rstrip("/")
    return [
        (f"{folder}/part-{v.batch.number:06}-{v.batch.parts.index(v.part):04}.{extension}", [v])
        for v in views
    ]


def record_key(workspace: Workspace, location: str) -> str:
    """Relative to the project where it can be, so that the project can be moved."""
    return location.removeprefix(f"{workspace.config.path.parent}/")
