"""The command line. A command's module is imported only when that command runs."""

import gc
import os
import signal
import sys
from pkgutil import resolve_name

import click

from gramline.core.errors import GramlineError

# For each command, its module and what it does.
COMMANDS = {
    "train": ("models", "Train a model on files."),
    "apply": ("models", "Add a model's results to each row."),
    "evaluate": ("models", "Measure a model, with 95% intervals."),
    "export": ("models", "Write a model in another format."),
    "tokenize": ("models", "Show the tokens that a model sees."),
    "complete": ("complete", "Suggest the next words, or sample text."),
    "entropy": ("entropy", "Estimate a corpus's entropy, with bounds."),
    "select": ("select", "Keep the rows most like a domain, to a share or a budget."),
    "decode": ("decode", "Turn a speech model's CTC output into text, under a language model."),
    "prune": ("prune", "Make a language model smaller."),
    "clean": ("clean", "Turn raw rows into training text."),
    "ngrams": ("ngrams", "List the commonest n-grams, or compare two sources."),
    "search": ("search", "Find a phrase in an index."),
    "compare": ("compare", "Compare two models on the same rows."),
    "compile": ("compile", "Compile kernels now, on every core, and not on first use."),
    "demo": ("demo", "Make a sample project and run it."),
    "init": ("project", "Write a commented gramline.toml."),
    "run": ("project", "Do whatever is out of date in a project."),
    "status": ("project", "Say whether all is well, and show corpora and versions."),
    "sql": ("project", "Query corpora, counts, scores and report tables."),
    "report": ("project", "Rebuild and open the HTML report."),
    "serve": ("project", "Run the schedule and watch the landing folders."),
    "promote": ("upkeep", "Promote a version by hand."),
    "rollback": ("upkeep", "Go back to an earlier version."),
    "keep": ("upkeep", "Keep the version in service, and close a hold."),
    "acknowledge": ("upkeep", "Accept open alerts."),
    "discard": ("upkeep", "Set a batch aside, such as a day of junk."),
    "restore": ("upkeep", "Bring a discarded batch back."),
    "forget": ("upkeep", "Erase rows, and revoke the versions that saw them."),
    "unblock": ("upkeep", "Let forgotten rows in again."),
    "gc": ("upkeep", "Free what no kept version needs."),
    "verify": ("store", "Check every stored file, and repair the store."),
    "backup": ("store", "Copy the store, also during a run."),
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = resolve_name(f"gramline.cli.{COMMANDS[cmd_name][0]}:{cmd_name}")
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="gramline")
def gramline() -> None:
    """Corpora in; language, alignment and other Bayesian models and their reports out.

    Exit status: 0 done, 1 failed, 2 wrong usage, configuration or input, 3 something waits for a
    person, such as an alert or a held model.
    """


def main() -> None:
    # Unwinding, instead of dying at once, removes drafts and scratch folders.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    # BLAS threads spin while they wait, and take cores from Gramline's threads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects and no garbage, and the work itself is in arrays.
    gc.set_threshold(100_000)
    try:
        gramline(prog_name="gramline")
    except GramlineError as error:
        click.echo(str(error), err=True)
        sys.exit(error.exit_status)
    except (OSError, MemoryError) as error:
        click.echo(str(error) or "Out of memory.", err=True)
        sys.exit(1)
    finally:
        gc.freeze()  # Or the collector walks all of Numba once more on the way out.
