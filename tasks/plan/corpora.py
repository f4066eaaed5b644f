"""What a corpus needs: files to read, rows to hash, duplicates to mark, entropy to measure."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from gramline.cleaning import minhash
from gramline.core.identity import identity
from gramline.models.roles import Role, parse_columns, text_columns
from gramline.storage import landing
from gramline.storage.formats import format_of
from gramline.storage.readers import Source, find_sources
from gramline.storage.store.ledger import Batch, Change, Keying, Ledger
from gramline.storage.store.views import View, batches_of
from gramline.workspace.config import Window, as_list
from gramline.workspace.workspace import Workspace


def keying_of(workspace: Workspace, corpus: str) -> Keying:
    """A model's own columns count only as a last resort, or adding one would move every row."""
    config, readers = workspace.config, workspace.readers_of(corpus)
    columns = parse_columns(config.corpora[corpus].columns)
    roles = [(name, role.name) for name in readers for role in workspace.kind(name).roles]
    wanted = {role for _, role in roles}
    # An aligner that is wrongly pointed at plain text must not change what other models read.
    plain = any(r == "text" and r not in workspace.columns(name, corpus) for name, r in roles)
    pairs = "source" in columns or ("source" in wanted and not plain)
    fallback: dict[str, list[str]] = {}
    for name in readers:
        fallback = workspace.columns(name, corpus) | fallback
    return Keying(columns, pairs, "features" in wanted or not readers, fallback)


def keyed_identity(workspace: Workspace, corpus: str) -> str:
    settings = workspace.config.corpora[corpus]
    near = settings.dedup == "near" and (settings.similarity, minhash.REVISION)
    return identity(keying_of(workspace, corpus), near)


def strings_of(workspace: Workspace, corpus: str) -> set[str]:
    """The columns that readers leave as text. They also tell a reader to look for pairs."""
    keying, readers = keying_of(workspace, corpus), workspace.readers_of(corpus)
    roles = [Role("source"), Role("target")] if keying.pairs else [Role("text")]
    for name in readers:
        roles += [r for r in workspace.kind(name).roles if not keying.pairs or r.name != "text"]
    return text_columns(roles, keying.columns, *(workspace.columns(n, corpus) for n in readers))


def text_column(workspace: Workspace, ledger: Ledger, corpus: str) -> str | None:
    """The column with the corpus's text, if it has one."""
    keying = keying_of(workspace, corpus)
    names = {name.lower() for batch in batches_of(ledger, corpus) for name in batch.columns}
    for name in (*keying.columns.get("text", ["text"]), *keying.fallback.get("text", ())):
        if names & {name.lower(), name.lower().partition(".")[0]}:
            return name
    return None


def reading_identity(workspace: Workspace, corpus: str) -> str:
    """Of the settings that change which rows a file has, less those that only let more through."""
    reading = workspace.reading(corpus)
    own = {
        name: value
        for name, setting in reading.describe().items()
        if (value := getattr(reading, name)) != setting.default
        and name not in ("bad_rows", "max_row_size")
    }
    return identity(own, keying_of(workspace, corpus).pairs)


def landing_files(workspace: Workspace, corpus: str) -> list[Source]:
    """A broad pattern never takes in the project's own settings, store or exports."""
    config = workspace.config
    patterns = as_list(config.corpora[corpus].paths)
    found = find_sources(
        patterns, workspace.reading(corpus), config.path.parent, strings_of(workspace, corpus)
    )
    own = [f"{_plain(place)}/" for place in (str(config.path), workspace.objects.location)]
    for export in config.exports.values():
        for place in filter(None, (export.to, export.dropped) if export.corpus == corpus else ()):
            own.append(_plain(config.locate(place)) + ("/" if format_of(place) else "/part-"))
    return [
        file
        for file in found
        if not file.is_pipe and not f"{_plain(file.location)}/".startswith(tuple(own))
    ]


def _plain(place: str) -> str:
    return Path(os.path.normpath(place)).as_posix()


def survey(workspace: Workspace, ledger: Ledger, corpus: str) -> landing.Survey:
    records = {key: record for key, record in ledger.sources.items() if record.corpus == corpus}
    found = landing.survey(
        landing_files(workspace, corpus), records, reading_identity(workspace, corpus)
    )
    if not workspace.config.corpora[corpus].mirror:
        found.gone.clear()
    return found


def note_touched(workspace: Workspace, ledger: Ledger, found: landing.Survey) -> None:
    """Records renames and new stamps, so that those files are not hashed again."""
    same = {key: record for key, record in found.updated.items() if not record.replaced}
    if same and not found.arrivals:
        workspace.store.commit(
            lambda now: Change(Ledger(sources=same)) if now.sources == ledger.sources else None
        )


def to_rekey(workspace: Workspace, ledger: Ledger, corpus: str) -> list[Batch]:
    keyed = keyed_identity(workspace, corpus)
    return [batch for batch in batches_of(ledger, corpus) if batch.keyed != keyed]


def scopes(workspace: Workspace, corpus: str) -> list[Window | None]:
    """What duplicates are marked within: the whole corpus, and each model's window of it."""
    models = [name for name, spec in workspace.config.models.items() if spec.corpus == corpus]
    return list(dict.fromkeys([None, *map(workspace.window, models)]))


def views_in_use(workspace: Workspace, ledger: Ledger, corpora: Iterable[str]) -> Iterator[View]:
    """The views of every scope of the corpora."""
    for corpus in corpora:
        for window in scopes(workspace, corpus):
            yield from workspace.views(ledger, corpus, window)


def unmarked(workspace: Workspace, ledger: Ledger, corpus: str) -> bool:
    return any(view.marks is None for view in views_in_use(workspace, ledger, [corpus]))


def unused_marks(workspace: Workspace, ledger: Ledger) -> list[str]:
    views = views_in_use(workspace, ledger, workspace.config.corpora)
    return list(ledger.marks.keys() - {view.chain for view in views})


def entropy_identity(workspace: Workspace, ledger: Ledger, corpus: str) -> str | None:
    """The identity of the corpus's entropy figures, or None if they need no work."""
    settings, views = workspace.config.corpora[corpus], workspace.views(ledger, corpus)
    column = text_column(workspace, ledger, corpus)
    if not settings.entropy or column is None:
        return None
    wanted = identity([view.id for view in views], column)
    return None if ledger.done.get(f"entropy:{corpus}") == wanted else wanted
