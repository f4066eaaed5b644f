"""`gramline demo`."""

from importlib.resources import files
from pathlib import Path
from shlex import quote

import click

from gramline.api.project import Project
from gramline.cli.project import print_status
from gramline.core.errors import InputError
from gramline.core.progress import say
from gramline.demo.rehearsal import rehearse_once
from gramline.flows.server import prefect_server
from gramline.workspace.config import FILE_NAME


@click.command()
@click.argument("folder", default="gramline-demo", metavar="[DIR]", type=Path)
def demo(folder: Path) -> None:
    """Make a sample project with every kind of model, and run five days of it.

    It downloads nothing. On the last day junk arrives, which raises an alert and holds a model.
    """
    settings = files("gramline.demo").joinpath("project.toml").read_bytes()
    first_sentence = settings.partition(b".")[0]  # Marks a demo, also after its file was edited.
    path = folder / FILE_NAME
    is_earlier_demo = path.is_file() and path.read_bytes().startswith(first_sentence)
    if not is_earlier_demo:
        if folder.is_file() or (folder.exists() and any(folder.iterdir())):
            raise InputError(f"{folder} is not empty. Name a new folder for the demo.")
        folder.mkdir(parents=True, exist_ok=True)
        path.write_bytes(settings)
    project = Project(path)
    rehearse_once()
    with prefect_server():
        from gramline.demo.days import DAYS, land

        # A demo that was interrupted goes on from the day that it had reached.
        reached = len(list(folder.glob("landing/docs/day-*.jsonl")))
        for day in range(max(reached, 1), DAYS + 1):
            say(f"\nDay {day} of {DAYS}")
            if day > reached or not project.status()["report"]:  # Day 1 may have landed in part.
                land(folder, day)
            project.run()
    overview = project.status()
    if overview["alerts"]:
        alert = overview["alerts"][0]
        say(
            f"\nDay {DAYS}'s file was junk, so the model trained on it was held. To recover:\n"
            f"  cd {quote(str(folder))}\n"
            f"  gramline discard {alert['corpus']} --batch {alert['batch']} && gramline run\n"
        )
    print_status(overview)
