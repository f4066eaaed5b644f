"""Erases rows for good, keeps them out, and revokes every version that saw them."""

import dataclasses
from collections.abc import Collection, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

from msgspec.structs import replace

from gramline.commands.batches import find_batch
from gramline.commands.choosing import Chooser, count_chosen
from gramline.commands.erasure import Erasure, chosen_in
from gramline.core.errors import InputError, check_known, unknown
from gramline.core.progress import say
from gramline.reports.publishing import publish_everywhere, publish_unless_running
from gramline.storage.store.edits import with_report_due
from gramline.storage.store.ledger import (
    Batch,
    Change,
    Ledger,
)
from gramline.workspace.blocks import block_number
from gramline.workspace.config import CorpusSettings
from gramline.workspace.workspace import Workspace


class Request(NamedTuple):
    """Exactly one of these chooses the rows."""

    ids: Sequence[str]
    sources: Sequence[str]
    batches: Sequence[int]
    where: str | None


class _Totals(NamedTuple):
    """The four values that a result unpacks to."""

    rows: int
    revoked: list[str]  # Versions, as `name@number`.
    copies: int  # Rows of other files that equal a forgotten file's, and stay.
    quarantined: int  # Malformed rows whose text was erased.


class Forgotten(_Totals):
    """What was erased, or would be."""

    batches: list[tuple[Batch, int]]  # With how many of its rows each loses.
    exported: list[str]  # Files that the next run rewrites or deletes.
    block: str | None

    def __repr__(self) -> str:
        batches = [(batch.number, rows) for batch, rows in self.batches]
        fields = self._asdict() | {
            "batches": batches,
            "exported": self.exported,
            "block": self.block,
        }
        return f"Forgotten({', '.join(f'{name}={value!r}' for name, value in fields.items())})"


def forget(workspace: Workspace, name: str, request: Request, dry_run: bool) -> Forgotten:
    if sum(map(bool, request)) != 1:
        raise InputError(
            "Choose the rows to forget with one of --id, --source, --batch and --where."
        )
    workspace = _with_former_corpus(workspace, name)
    store, corpus = workspace.store, workspace.corpora[name]
    name = corpus.root.name  # Rows are erased where they were ingested, and so in all its heirs.
    with nullcontext() if dry_run else store.exclusively():
        ledger = store.read()
        chooser = Chooser(workspace, ledger, corpus)
        if request.where:
            choice = chooser.by_condition(request.where)
        elif request.ids:
            choice = chooser.by_id(request.ids)
        elif request.sources:
            choice = chooser.by_sources(request.sources)
        else:
            choice = chooser.by_batches([find_batch(ledger, name, n) for n in request.batches])
        erasure = Erasure(workspace, corpus.root, chooser, choice)
        block = None
        if not dry_run and (choice.rows or choice.rejects or choice.whole):
            ledger, block = erasure.commit(request.ids)
            publish_everywhere(store, workspace.config)
    revoked = [version.key for version in erasure.versions_that_saw(ledger)]
    result = Forgotten(
        count_chosen(choice.rows), revoked, choice.copies, count_chosen(choice.rejects)
    )
    result.batches = [(b, n) for b in chooser.batches if (n := chosen_in(b, choice))]
    result.exported, result.block = erasure.exported_files(ledger), block
    return result


def unblock(workspace: Workspace, corpus: str, number: str | None) -> list[str]:
    """Lifts one of a corpus's blocks, or all. The next run reads their landing files again."""
    check_known("corpus", [corpus], workspace.corpora)
    corpus = workspace.corpora[corpus].root.name
    lifted: list[str] = []

    def decide(ledger: Ledger) -> Change | None:
        blocks = ledger.blocks_of(corpus)
        keys = [key for key in blocks if number in (None, block_number(key))]
        if number is not None and not keys:
            raise unknown(f"block of {corpus},", number, dict.fromkeys(map(block_number, blocks)))
        lifted[:] = dict.fromkeys(map(block_number, keys))
        change = Change(drop={"blocks": keys})
        for batch in ledger.batches_of(corpus):
            if batch.forgotten and (source := ledger.sources.get(batch.source)):
                change.put.sources[batch.source] = replace(source, reread=True)
        return with_report_due(change) if keys else None

    workspace.store.commit(decide)
    if lifted:
        publish_unless_running(workspace.store, workspace.config)
    return lifted


def _with_former_corpus(workspace: Workspace, name: str) -> Workspace:
    """The rows of a corpus that has been renamed or removed stay in the store until forgotten."""
    config, batches = workspace.config, workspace.store.read().batches.values()
    former = {b.corpus for b in batches if b.parts or b.rejects} - config.corpora.keys()
    check_known("corpus", [name], [*config.corpora, *former])
    for other in sorted(former - {name}):
        say(f"The store also holds the former corpus {other}. Forget the rows there too.")
    for other in _on_the_same_files(workspace, name, batches):
        say(f"The corpus {other} has read the same files. Forget the rows there too.")
    if name not in former:
        return workspace
    columns = {role: names for b in batches if b.corpus == name for role, names in b.roles.items()}
    corpora = config.corpora | {name: CorpusSettings(columns=dict(columns))}
    extras = {**config.extras, f"corpora.{name}": dict[str, Any]()}
    return Workspace(dataclasses.replace(config, corpora=corpora, extras=extras))


def _on_the_same_files(workspace: Workspace, name: str, batches: Collection[Batch]) -> list[str]:
    root = workspace.corpora[name].root.name if name in workspace.corpora else name
    files = {batch.name for batch in batches if batch.corpus == root}
    others = {batch.corpus for batch in batches if batch.name in files and batch.parts}
    return sorted(others & workspace.corpora.keys() - {root})
