"""Commands that run a project and look into it."""

import sys
from importlib.resources import files
from pathlib import Path

import click
import msgspec

from gramline.api.project import Project
from gramline.cli.options import json_option, out_option, project_option
from gramline.cli.output import Row, print_json, print_rows
from gramline.core.errors import InputError
from gramline.core.progress import say
from gramline.reports.health.findings import Finding
from gramline.workspace.config import FILE_NAME

ROWS_SHOWN = 1000


@click.command()
@click.argument("folder", default=".", metavar="[DIR]", type=Path)
@click.option(
    "--template",
    type=click.Choice(["starter", "crawl"]),
    default="starter",
    show_default=True,
    help="A language model of some text, or the whole job from WARC files to shards.",
)
def init(folder: Path, template: str) -> None:
    """Write a commented gramline.toml, and a landing folder for its corpus."""
    path = folder / FILE_NAME
    if path.exists():
        raise InputError(f"{path} exists already.")
    (folder / "landing").mkdir(parents=True, exist_ok=True)
    path.write_bytes(files("gramline.cli").joinpath(f"templates/{template}.toml").read_bytes())
    say(f"Wrote {path}. Put your files in {folder / 'landing'}, and use `gramline run` there.")


@click.command()
@click.option("--dry-run", is_flag=True, help="Say what would run and why, and change nothing.")
@json_option
@project_option
def run(dry_run: bool, as_json: bool, project: Path | None) -> None:
    """Do whatever is out of date: ingest, count, train, evaluate, promote, export and report."""
    opened = Project(project)
    if dry_run:
        due = [step._asdict() for step in opened.plan()]
        print_rows(due, as_json)
        if not due:
            say("Nothing to do: everything is up to date.")
        return
    outcome = opened.run()
    if as_json:
        print_json(outcome.steps)
    if outcome.steps:
        say(f"Report: {_page_of(opened)}")
    sys.exit(outcome.exit_status)


def _page_of(project: Project) -> str:
    """Where the report is. `status` tells too, but reads the whole ledger again."""
    from gramline.reports.summary import PAGE
    from gramline.storage.store.store import Store
    from gramline.workspace.config_file import load_config

    config = load_config(project.path)
    return Store(config.store_location).objects.url(PAGE)


@click.command()
@click.option("--port", default=4200, show_default=True, help="Of the private server and its UI.")
@click.option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    help="The address that they listen on. On any other, they ask for a password.",
)
@project_option
def serve(port: int, host: str, project: Path | None) -> None:
    """Run the cron schedule and watch the landing folders, under Prefect."""
    Project(project).serve(port, host)


@click.command()
@json_option
@click.option("--format", type=click.Choice(["text", "json", "prometheus"]), default="text")
@click.option("--check", is_flag=True, help="Exit with a status other than 0 unless all is well.")
@project_option
def status(as_json: bool, format: str, check: bool, project: Path | None) -> None:
    """Say whether all is well and what to do, and show the corpora, versions and decisions."""
    if format == "prometheus":
        from gramline.reports.feeds import prometheus

        tables = Project(project).tables()
        click.echo(prometheus.render(tables), nl=False)
        exit_status = tables["health"]["exit_status"][0].as_py()
    else:
        overview = Project(project).status()
        if as_json or format == "json":
            print_json(overview)
        else:
            print_status(overview)
        exit_status = overview["health"]["exit_status"]
    if check:
        sys.exit(exit_status)


def print_status(overview: Row) -> None:
    click.secho(overview["health"]["headline"], bold=True)
    for finding in msgspec.convert(overview["health"]["findings"], list[Finding]):
        click.echo("\n".join(["", *finding.lines()]))
    click.echo()
    corpus_columns = "corpus batches rows_kept rows_waiting rows_duplicate rows_rejected bytes"
    sections = {
        "Corpora": ("corpora", corpus_columns),
        "Models": ("models", "model kind version status metric value"),
        "Last decisions": ("decisions", "model action challenger reason"),
        "Open alerts": ("alerts", "monitor batch source summary"),
    }
    if overview["blocks"]:
        sections["Blocks of forgotten rows"] = ("blocks", "corpus block created")
    for title, (key, columns) in sections.items():
        click.secho(title if overview[key] else f"{title}: none", bold=True)
        print_rows([{name: row[name] for name in columns.split()} for row in overview[key]])
        click.echo()
    click.echo(f"Report: {overview['report'] or 'none yet. Use `gramline run`.'}")


@click.command()
@click.argument("query")
@json_option
@out_option
@project_option
def sql(query: str, as_json: bool, out: str | None, project: Path | None) -> None:
    """Query corpora.NAME, its duplicates, counts and scores, and the report tables and views."""
    batches = Project(project).stream_sql(query)
    if out or as_json:
        from gramline.storage.writers import write_rows

        write_rows(batches, out, "json" if as_json else None)
        return
    rows: list[Row] = []
    for batch in batches:
        rows += batch[: ROWS_SHOWN + 1 - len(rows)].to_pylist()
        if len(rows) > ROWS_SHOWN:
            break
    print_rows(rows[:ROWS_SHOWN])
    if len(rows) > ROWS_SHOWN:
        say(f"Only the first {ROWS_SHOWN} rows are shown. Use --out or --json.")
    elif not rows:
        say("No rows.")


@click.command()
@click.option(
    "--open/--no-open", "show", default=None, help="In a browser. [default: at a terminal]"
)
@project_option
def report(show: bool | None, project: Path | None) -> None:
    """Rebuild the HTML report, and print where it is."""
    location = Project(project).report()
    click.echo(location)
    if show is None:
        show = sys.stdout.isatty()
    if show and "://" not in location:
        import webbrowser

        webbrowser.open(Path(location).as_uri())
