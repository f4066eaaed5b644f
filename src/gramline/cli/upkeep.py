"""Commands by which a person overrules the gate, and removes data."""

from pathlib import Path

import click

from gramline.api.project import Project
from gramline.cli.options import project_option
from gramline.core.progress import say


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
@click.argument("monitor", required=False)
@click.option("--batch", type=int, help="Only the alert on this batch.")
@project_option
def acknowledge(monitor: str | None, batch: int | None, project: Path | None) -> None:
    """Accept open alerts, so that the next run can promote models trained on those batches."""
    accepted = Project(project).acknowledge(monitor, batch)
    for watch in accepted:
        say(f"Acknowledged the alert of {watch.monitor} on batch {watch.batch}.")
    if not accepted:
        say("No such alert is open.")


@click.command()
@click.argument("corpus")
@click.option("--id", "ids", multiple=True, metavar="ID", help="The rows with this id.")
@click.option("--source", "sources", multiple=True, metavar="FILE", help="The rows of this file.")
@click.option("--where", metavar="CONDITION", help="The rows that an SQL condition holds for.")
@project_option
def forget(
    corpus: str,
    ids: tuple[str, ...],
    sources: tuple[str, ...],
    where: str | None,
    project: Path | None,
) -> None:
    """Remove rows, keep them from being ingested again, and revoke the versions that saw them."""
    rows, revoked, copies, quarantined = Project(project).forget(corpus, ids, sources, where)
    say(f"Forgot {rows:,} row{'s' * (rows != 1)} of {corpus}.")
    if quarantined:
        say(f"Erased the text of {quarantined:,} quarantined row{'s' * (quarantined != 1)}.")
    if copies:
        say(f"{copies:,} rows of other files have the same text, and stay.")
    if revoked:
        say(f"Revoked {', '.join(revoked)}.")
    if rows or quarantined:
        say(
            "`gramline run` now updates models and exports, and `gramline gc` erases the old files."
        )


@click.command()
@project_option
def gc(project: Path | None) -> None:
    """Free what no kept version needs. It waits for a running flow."""
    versions, files, size = Project(project).gc()
    freed = f", among them {', '.join(versions)}" if versions else ""
    say(f"Freed {size / 2**20:,.1f} MB in {files:,} files{freed}.")
