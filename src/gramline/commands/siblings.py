"""Other corpora that have read the same files as one, and so hold the rows that it forgets."""

import dataclasses
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from gramline.commands.choosing import Chooser, ChosenRows, Request, count_chosen
from gramline.commands.forms import Masks, StoredForm, either, without
from gramline.core.errors import InputError
from gramline.core.progress import quantity
from gramline.storage.store.ledger import Batch, Ledger
from gramline.workspace.config import CorpusSettings
from gramline.workspace.intake.places import places_of
from gramline.workspace.workspace import Workspace


def former_corpora(workspace: Workspace, ledger: Ledger) -> set[str]:
    """The rows of a corpus that has been renamed or removed stay in the store until forgotten."""
    return _with_rows(ledger) - workspace.corpora.keys()


def _with_rows(ledger: Ledger) -> set[str]:
    return {batch.corpus for batch in ledger.batches.values() if batch.parts or batch.rejects}


def with_corpora(workspace: Workspace, ledger: Ledger, names: Iterable[str]) -> Workspace:
    """A workspace in which those of the names that are former corpora are corpora again."""
    config = workspace.config
    for name in set(names) - workspace.corpora.keys():
        roles = {role: c for b in ledger.batches_of(name) for role, c in b.roles.items()}
        corpora = config.corpora | {name: CorpusSettings(columns=dict(roles))}
        extras = {**config.extras, f"corpora.{name}": dict[str, Any]()}
        config = dataclasses.replace(config, corpora=corpora, extras=extras)
    return workspace if config is workspace.config else Workspace(config)


def siblings_of(workspace: Workspace, ledger: Ledger, name: str) -> list[str]:
    """Of a corpus that ingests. Former corpora count too."""
    own = ledger.batches_of(name)
    return [
        other
        for other in sorted(_with_rows(ledger) - {name})
        if _of_same_files(workspace, ledger, ledger.batches_of(other), own)
    ]


def _of_same_files(
    workspace: Workspace, ledger: Ledger, batches: list[Batch], others: list[Batch]
) -> list[Batch]:
    """Those of the batches that came from a file that any of the others came from."""
    folder = workspace.config.path.parent
    places = {place for other in others for place in places_of(folder, ledger, other)}
    return [batch for batch in batches if places & places_of(folder, ledger, batch)]


def same_rows_in(
    sibling: Chooser, chooser: Chooser, request: Request, choice: ChosenRows
) -> ChosenRows:
    """The sibling's rows that are the chosen ones, whichever columns it takes as its input.

    It raises InputError if erasing just those might leave some of what the request means, or take
    rows that it does not.
    """
    workspace, ledger = chooser.workspace, chooser.ledger
    if request.sources:
        named = chooser.batches_from(request.sources)
        return sibling.by_files(_of_same_files(workspace, ledger, sibling.batches, named))
    theirs = _of_same_files(workspace, ledger, sibling.batches, chooser.batches)
    ours = _of_same_files(workspace, ledger, chooser.batches, sibling.batches)
    parts = [part.id for batch in ours for part in (*batch.parts, *batch.rejects)]
    is_affected = any(part in choice.rows or part in choice.rejects for part in parts)
    if is_affected and _readings(ledger, ours) != _readings(ledger, theirs):
        raise _in_doubt(sibling, chooser, "with other options, so its rows are not the same")

    theirs = sibling.with_other_deliveries(theirs)
    shared_parts = [part.id for batch in theirs for part in batch.parts]
    raw = chooser.corpus.raw  # The sibling's rows are hashed as the chosen ones are.
    form = StoredForm(workspace, ledger, raw, raw.whole_parts(sibling.batches))
    rows = form.rows_with(choice.hashes, shared_parts)
    if request.batches:
        same = sibling.by_batches([], rows)
    else:
        # Its copies are those of its own input, such as all the rows with the same title.
        same, matching = sibling.with_copies(rows), Masks()
        with suppress(InputError):  # It lacks a column that the request names.
            matching = sibling.choose(request).rows
        matching = {part: matching[part] for part in shared_parts if part in matching}
        meant = form.rows_with(choice.hashes, list(same.rows))
        if more := count_chosen(without(either(matching, same.rows), meant)):
            raise _in_doubt(sibling, chooser, f"and {quantity(more, 'more row')} would match")
    if not is_affected:
        return same
    # A quarantined row has no columns to compare. It stays only if the other corpus spares it too.
    spared = chooser.hashes_of_rejects(without(chooser.quarantined(ours), choice.rejects))
    return same._replace(rejects=sibling.quarantined_except(theirs, spared))


def _readings(ledger: Ledger, batches: list[Batch]) -> set[str]:
    records = (ledger.sources.get(batch.source) for batch in batches)
    return {record.reading for record in records if record}


def _in_doubt(sibling: Chooser, chooser: Chooser, how: str) -> InputError:
    ours, theirs = chooser.corpus.name, sibling.corpus.name
    return InputError(
        f"The corpus {theirs} has read the same files as {ours}, {how}. Nothing was erased.\n"
        f"Use `gramline forget {ours} --only` and `gramline forget {theirs} --only`, each with "
        "the options that choose its rows."
    )
