"""Commands that check, repair and copy a project's store."""

from pathlib import Path

import click

from gramline.api.project import Project
from gramline.cli.options import project_option
from gramline.core.errors import GramlineError
from gramline.core.progress import quantity, say


@click.command()
@click.option("--repair", is_flag=True, help="Rebuild what can be rebuilt, and name the rest.")
@project_option
def verify(repair: bool, project: Path | None) -> None:
    """Check every stored file against its checksum.

    A repair reads lost rows from their landing files again, and then runs the project, which makes
    counts, scores and models from the rows.
    """
    files, damaged, lost = Project(project).verify(repair)
    if not damaged:
        say(f"Checked {quantity(files, 'file')}, and none is damaged.")
    elif repair:
        caveat = ", less what is named as lost above" if lost else ""
        say(f"The store is whole again{caveat}.")
    else:
        found = quantity(len(damaged), "damaged file")
        raise GramlineError(f"Found {found} among {files:,}. Use `gramline verify --repair`.")


@click.command()
@click.argument("destination")
@project_option
def backup(destination: str, project: Path | None) -> None:
    """Copy the store to a folder or an object store's URL, also during a run.

    A later backup to the same place copies only what is new, and deletes what the store has freed.
    To restore it, copy it to the store's place.
    """
    files, copied = Project(project).backup(destination)
    say(f"{destination} has the store's {quantity(files, 'file')}, of which {copied:,} are new.")
