"""Commands by which a person overrules the gate, sets batches aside and erases rows."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from gramline.api.project import Project
from gramline.cli.options import project_option
from gramline.core.progress import quantity, say

if TYPE_CHECKING:
    from gramline.commands.forget import Forgotten

BATCHES_SHOWN = 10


@click.command()
@click.argument("model", metavar="MODEL[@VERSION]")
@project_option
def promote(model: str, project: Path | None) -> None:
    """Promote a model's latest version, or the one named, whatever the gate said."""
    decision = Project(project).promote(model)
    say(f"Promoted {decision.model}@{decision.challenger}.")


@click.command()
@click.argument("model", metavar="MODEL[@VERSION]")
@project_option
def rollback(model: str, project: Path | None) -> None:
    """Go back to the version promoted before, or to the one named. No run undoes this."""
    decision = Project(project).rollback(model)
    say(f"Rolled {decision.model} back from version {decision.champion} to {decision.challenger}.")


@click.command()
@click.argument("models", metavar="MODEL...", nargs=-1, required=True)
@project_option
def keep(models: tuple[str, ...], project: Path | None) -> None:
    """Keep the version in service, and close the hold on its challenger. It deletes nothing."""
    decisions = Project(project).keep(*models)
    for decision in decisions:
        say(f"Kept {decision.model}@{decision.champion}, and not version {decision.challenger}.")
    if not decisions:
        say("No version is held.")


@click.command()
@click.argument("monitor", required=False)
@click.option("--batch", type=int, multiple=True, help="Only the alert on this batch.")
@project_option
def acknowledge(monitor: str | None, batch: tuple[int, ...], project: Path | None) -> None:
    """Accept open alerts, so that the next run exports those batches and promotes their models.

    MONITOR may also be the name of a corpus. A file that is cut short is accepted in the same way.
    """
    accepted = Project(project).acknowledge(monitor, batch)
    for alert in accepted:
        say(f"Acknowledged the alert of {alert.monitor} on batch {alert.batch}.")
    say("`gramline run` now updates models and exports." if accepted else "No such alert is open.")


_batch_option = click.option(
    "--batch", type=int, required=True, multiple=True, help="The batch's number."
)


@click.command()
@click.argument("corpus")
@_batch_option
@project_option
def discard(corpus: str, batch: tuple[int, ...], project: Path | None) -> None:
    """Set a batch aside. It loses nothing, and a corrected delivery of its file is welcome."""
    for aside in Project(project).discard(corpus, batch):
        say(f"Set aside batch {aside.number}: {quantity(aside.rows, 'row')} of {aside.name}.")
    say("`gramline run` now updates models and exports. `gramline restore` undoes this.")


@click.command()
@click.argument("corpus")
@_batch_option
@project_option
def restore(corpus: str, batch: tuple[int, ...], project: Path | None) -> None:
    """Bring a discarded batch back, and accept any alert that it had."""
    for back in Project(project).restore(corpus, batch):
        say(f"Restored batch {back.number}: {quantity(back.rows, 'row')} of {back.name}.")
    say("`gramline run` now updates models and exports.")


@click.command()
@click.argument("corpus")
@click.option("--id", "ids", multiple=True, metavar="ID", help="The rows with this id.")
@click.option("--source", "sources", multiple=True, metavar="FILE", help="The rows of this file.")
@click.option("--batch", "batches", multiple=True, type=int, help="The rows of this batch.")
@click.option("--where", metavar="CONDITION", help="The rows that an SQL condition holds for.")
@click.option("--only", is_flag=True, help="Leave other corpora that have read the same files.")
@click.option("--dry-run", is_flag=True, help="Say what would be erased, and change nothing.")
@project_option
def forget(
    corpus: str,
    ids: tuple[str, ...],
    sources: tuple[str, ...],
    batches: tuple[int, ...],
    where: str | None,
    only: bool,
    dry_run: bool,
    project: Path | None,
) -> None:
    """Erase rows for good, keep them out, and revoke the versions that saw them.

    This is for text that must not be kept. For junk, use `gramline discard`.
    """
    result = Project(project).forget(
        corpus, id=ids, source=sources, where=where, batch=batches, dry_run=dry_run, only=only
    )
    _say_forgotten(corpus, result, dry_run)
    for other, same_rows in result.elsewhere.items():
        say(f"The corpus {other} has read the same files.")
        _say_forgotten(other, same_rows, dry_run)
    if not dry_run and (result.block or result.elsewhere):
        say("To finish the erasure, use `gramline run` and then `gramline gc`.")


def _say_forgotten(corpus: str, result: "Forgotten", dry_run: bool) -> None:
    if not result.rows and not result.quarantined:
        say(f"No row of {corpus} matches, so nothing is erased.")
        return
    say(f"{'Would forget' if dry_run else 'Forgot'} {quantity(result.rows, 'row')} of {corpus}.")
    for batch, rows in result.batches[:BATCHES_SHOWN]:
        say(f"  {rows:,} of the {batch.rows:,} in batch {batch.number}, {batch.name}")
    if others := [rows for _, rows in result.batches[BATCHES_SHOWN:]]:
        say(f"  {sum(others):,} in {quantity(len(others), 'other batch', 'other batches')}")
    if result.quarantined:
        quarantined = quantity(result.quarantined, "quarantined row")
        say(f"{'Would erase' if dry_run else 'Erased'} the text of {quarantined}.")
    if result.copies:
        say(f"Other batches keep {quantity(result.copies, 'row')} with the same text.")
    if result.revoked:
        say(f"{'Would revoke' if dry_run else 'Revoked'} {', '.join(result.revoked)}.")
    if result.exported:
        files = quantity(len(result.exported), "exported file")
        say(f"The next run {'would' if dry_run else 'will'} rewrite or delete {files}.")
    if not dry_run:
        say(f"They are kept out until `gramline unblock {corpus} --block {result.block}`.")


@click.command()
@click.argument("corpus")
@click.option("--block", help="Only this block. `gramline status` lists them.")
@project_option
def unblock(corpus: str, block: str | None, project: Path | None) -> None:
    """Let forgotten rows in again. The next run reads those that landing files still have."""
    lifted = Project(project).unblock(corpus, block)
    say(f"Lifted {quantity(len(lifted), 'block')} of {corpus}.")


@click.command()
@project_option
def gc(project: Path | None) -> None:
    """Free what no kept version needs. It waits for a running flow."""
    versions, files, size = Project(project).gc()
    freed = f", among them {', '.join(versions)}" if versions else ""
    say(f"Freed {size / 2**20:,.1f} MB in {quantity(files, 'file')}{freed}.")
