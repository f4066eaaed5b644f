"""The landing files of a corpus, and which of them have rows to read."""

import os
import re
from functools import lru_cache

from gramline.core.errors import InputError
from gramline.storage import landing
from gramline.storage.formats import NAMES_REMEMBERED
from gramline.storage.readers import Source, find_sources
from gramline.storage.readers.listing import matches
from gramline.storage.store.ledger import Ledger
from gramline.workspace.config import as_list
from gramline.workspace.days import day_in_path
from gramline.workspace.intake.unfinished import finished_part, is_being_copied
from gramline.workspace.items import ProjectCorpus


def landing_files(corpus: ProjectCorpus) -> list[Source]:
    """In order of date and name. A broad pattern never takes in the project's own files."""
    patterns = as_list(corpus.settings.paths)
    files = find_sources(patterns, corpus.reading, corpus.folder, corpus.string_columns)
    excluded = tuple(
        _normal(place) + ("/" if place.endswith("/") else "") for place in corpus.excluded
    )
    files = [
        f for f in files if not f.is_pipe and not f"{_normal(f.location)}/".startswith(excluded)
    ]
    return sorted(files, key=lambda file: _order(file.name))


def _normal(place: str) -> str:
    return os.path.normpath(place).replace(os.sep, "/")


@lru_cache(NAMES_REMEMBERED)
def _order(name: str) -> str:
    """Numbers in a name sort by their value, so that day9 comes before day10."""
    pieces = [p.zfill(24) if p.isdigit() else p for p in re.split(r"(\d+)", name)]
    return "\0".join([f"{day_in_path(name) or 0:06}", *pieces])


def inventory_of(ledger: Ledger, corpus: ProjectCorpus) -> landing.Inventory:
    files = landing_files(corpus)
    records = ledger.sources_of(corpus.name)
    result = landing.take_inventory(files, records, corpus.reading_identity)
    replaces_rows = corpus.settings.mirror and bool(result.gone)
    if replaces_rows:
        _check_still_mounted(ledger, corpus, set(result.gone), bool(files))
    ready, unfinished = [], []
    for arrival in result.arrivals:
        # In a mirror, the start of a file must not take the place of a whole one.
        part = finished_part(arrival, corpus, all_or_nothing=replaces_rows and not arrival.known)
        if part and not is_being_copied(part, files, records.values()):
            ready.append(part)
        else:
            unfinished.append(arrival)
    # A file's old content stays until its new content is in.
    waiting = {arrival.file.name for arrival in unfinished}
    updated = {key: record for key, record in result.updated.items() if record.name not in waiting}
    gone = [key for key in result.gone if records[key].name not in waiting]
    if replaces_rows and any(not arrival.known for arrival in unfinished):
        gone = result.gone if ready else []  # The ready files may be pieces of any of them.
    return landing.Inventory(arrivals=ready, updated=updated, gone=gone, unfinished=unfinished)


def _check_still_mounted(
    ledger: Ledger, corpus: ProjectCorpus, gone: set[str], has_files: bool
) -> None:
    """A place with no files at all is far more often a lost mount than a wish to empty a corpus."""
    batches = [batch for batch in ledger.batches_of(corpus.name) if not batch.retired]
    names = [ledger.sources[batch.source].name for batch in batches if batch.source in gone]
    patterns = as_list(corpus.settings.paths)
    empty = [pattern for pattern in patterns if not (has_files and matches(pattern, corpus.folder))]
    for pattern in empty if names else ():
        fixed_start = _normal(os.path.expanduser(re.split(r"[*?[]", pattern)[0]) or ".")  # noqa: PTH111
        if len(empty) == len(patterns) or any(fixed_start in _normal(name) for name in names):
            raise InputError(
                f"{pattern} is missing or has no files, so the mirror is left as it was. If its "
                "rows should go, take it out of `paths`, or use `gramline discard`."
            )
