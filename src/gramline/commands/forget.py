"""Erases rows for good, keeps them out, and revokes every version that saw them."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import NamedTuple

from msgspec.structs import replace

from gramline.commands.choosing import Chooser, ChosenRows, Request, count_chosen
from gramline.commands.erasure import Erasure
from gramline.commands.siblings import former_corpora, same_rows_in, siblings_of, with_corpora
from gramline.core.errors import InputError, check_known, unknown
from gramline.core.progress import say
from gramline.reports.publishing import publish_everywhere, publish_unless_running
from gramline.storage.store.edits import with_report_due
from gramline.storage.store.ledger import Batch, Change, Ledger
from gramline.workspace.blocks import block_number
from gramline.workspace.workspace import Workspace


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
    elsewhere: dict[str, "Forgotten"]  # The same, in each other corpus that read the same files.

    def __repr__(self) -> str:
        fields = self._asdict() | {
            "batches": [(batch.number, rows) for batch, rows in self.batches],
            "elsewhere": self.elsewhere,
            "exported": self.exported,
            "block": self.block,
        }
        return f"Forgotten({', '.join(f'{name}={value!r}' for name, value in fields.items())})"


def forget(
    workspace: Workspace, name: str, request: Request, dry_run: bool, only: bool
) -> Forgotten:
    """Unless it is `only` for that corpus, the rows also leave any that read the same files."""
    if sum(map(bool, request)) != 1:
        raise InputError(
            "Choose the rows to forget with one of --id, --source, --batch and --where."
        )
    store, config = workspace.store, workspace.config
    with nullcontext() if dry_run else store.exclusively():
        ledger = store.read()
        former = former_corpora(workspace, ledger)
        check_known("corpus", [name], [*workspace.corpora, *former])
        root = name if name in former else workspace.corpora[name].root.name
        siblings = [] if only else siblings_of(workspace, ledger, root)
        for other in sorted(former - {name, *siblings}):
            say(f"The store also holds the former corpus {other}, which is left as it is.")
        workspace = with_corpora(workspace, ledger, [name, *siblings])

        chooser, *others = (
            Chooser(workspace, ledger, workspace.corpora[each]) for each in (name, *siblings)
        )
        choice = chooser.choose(request)
        # All is chosen before any is erased. The named corpus goes last, so that a request which
        # is cut short still finds the rows when it is made again.
        choices = [(other, same_rows_in(other, chooser, request, choice)) for other in others]
        elsewhere = {
            other.corpus.name: _erase(other, same, _ids_for(other, chooser, request), dry_run)
            for other, same in choices
            if not same.is_empty
        }
        result = _erase(chooser, choice, request.ids, dry_run)
        result.elsewhere = elsewhere
        if not dry_run and (result.block or elsewhere):
            publish_everywhere(store, config)
    return result


def _ids_for(sibling: Chooser, chooser: Chooser, request: Request) -> Sequence[str]:
    """The ids that a sibling is to keep out. In another column they would be other rows'."""
    has_same_ids = sibling.corpus.columns.get("id") == chooser.corpus.root.columns.get("id")
    return request.ids if has_same_ids else ()


def _erase(chooser: Chooser, choice: ChosenRows, ids: Sequence[str], dry_run: bool) -> Forgotten:
    erasure, ledger, block = Erasure(chooser, choice), chooser.ledger, None
    if not dry_run and not choice.is_empty:
        ledger, block = erasure.commit(ids)
    result = Forgotten(
        rows=count_chosen(choice.rows),
        revoked=[version.key for version in erasure.versions_that_saw(ledger)],
        copies=choice.copies,
        quarantined=count_chosen(choice.rejects),
    )
    result.batches, result.exported = erasure.losses, erasure.exported_files(ledger)
    result.block, result.elsewhere = block, {}
    return result


def unblock(workspace: Workspace, corpus: str, number: str | None) -> list[str]:
    """Lifts one of a corpus's blocks, or all. The next run reads their landing files again."""
    with_blocks = [block.corpus for block in workspace.store.read().blocks.values()]
    check_known("corpus", [corpus], dict.fromkeys([*workspace.corpora, *with_blocks]))
    if corpus in workspace.corpora:  # Or it is a former one, whose blocks new corpora would take.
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
