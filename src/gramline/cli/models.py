"""Commands on one model, which need no project."""

from pathlib import Path
from typing import Any

import click

from gramline.api import models as api
from gramline.cli.named_models import open_model, open_used, reading_settings
from gramline.cli.options import (
    Command,
    column_option,
    given,
    inputs_argument,
    json_option,
    out_option,
    output_format_option,
    pairs_option,
    project_option,
)
from gramline.cli.output import print_rows
from gramline.core.progress import say
from gramline.core.settings import Settings
from gramline.models import saved
from gramline.models.loading import is_foreign
from gramline.models.registry import BUILT_IN, kind_of, kinds
from gramline.storage.readers import ReadOptions
from gramline.storage.writers import write_rows


def _apply_settings(context: click.Context, arguments: list[str]) -> list[type[Settings]]:
    if not arguments:
        return [ReadOptions]
    if is_foreign(Path(arguments[0])):
        return [kind_of("ngram").options_type, *reading_settings(context, arguments)]
    return [open_model(arguments[0]).options_type, ReadOptions]


def _train_settings(context: click.Context, arguments: list[str]) -> list[type[Settings]]:
    if not arguments:
        context.command.epilog = f"Kinds: {', '.join(kinds())}."
        return []
    # The value of an option that is not known yet may come before the kind.
    kind = next((word for word in arguments if word in BUILT_IN), arguments[0])
    return [kind_of(kind).params_type, ReadOptions]


@click.command(cls=Command, settings=_train_settings)
@click.argument("kind")
@click.argument("inputs", nargs=-1, metavar="INPUT...", type=Path)
@click.option("--out", required=True, type=Path, metavar="MODEL", help="The folder to save it in.")
@pairs_option("--use", "uses", "ROLE=MODEL", "Build on another model.")
@click.option("--dev", multiple=True, type=Path, metavar="FILE", help="Rows to tune on.")
@column_option
@project_option
def train(
    kind: str,
    inputs: tuple[Path, ...],
    out: Path,
    uses: dict[str, str],
    dev: tuple[Path, ...],
    columns: dict[str, str],
    project: Path | None,
    **settings: Any,
) -> None:
    """Train a model on every row of the inputs. `train KIND --help` lists a kind's parameters."""
    saved.check_destination(out)
    used = open_used(uses)
    model = api.train(
        kind, list(inputs), columns=columns, uses=used, dev=list(dev) or None, **given(settings)
    )
    model.save(out)
    say(f"Saved the {kind} model in {out}.")


@click.command(cls=Command, settings=_apply_settings)
@click.argument("model")
@inputs_argument
@out_option
@output_format_option
@column_option
@project_option
def apply(
    model: str,
    inputs: tuple[Path, ...],
    out: str | None,
    output_format: str | None,
    columns: dict[str, str],
    project: Path | None,
    **settings: Any,
) -> None:
    """Add a model's results to each row, and write JSON Lines. `-` reads standard input.

    `apply MODEL --help` lists that model's options.
    """
    settings = given(settings)
    opened = open_model(model, settings)
    rows = opened.stream(list(inputs), columns, **settings)
    write_rows(rows, out, output_format, opened.main_output)


@click.command(cls=Command, settings=reading_settings)
@click.argument("model")
@inputs_argument
@json_option
@click.option("--gold", type=Path, metavar="FILE", help="Gold links for the first rows.")
@column_option
@project_option
def evaluate(
    model: str,
    inputs: tuple[Path, ...],
    as_json: bool,
    gold: Path | None,
    columns: dict[str, str],
    project: Path | None,
    **settings: Any,
) -> None:
    """Measure a model on the inputs: each metric, its 95% interval, and the rows behind it."""
    settings = given(settings)
    opened = open_model(model, settings)
    print_rows(opened.evaluate(list(inputs), columns, gold=gold, **settings).to_pylist(), as_json)


@click.command(cls=Command)
@click.argument("model")
@click.option("--format", required=True, help="One of the formats of the model's kind.")
@click.option("--out", metavar="FILE", help="Write here, compressed as the extension says.")
@click.option("--group", metavar="VALUE", help="Of a model trained with --by, the one to write.")
@project_option
def export(
    model: str, format: str, out: str | None, group: str | None, project: Path | None
) -> None:
    """Write a model in another format, such as arpa."""
    opened = open_model(model)
    (opened if group is None else opened[group]).export(format, out)


@click.command(cls=Command, settings=reading_settings)
@click.argument("model")
@inputs_argument
@out_option
@output_format_option
@column_option
@project_option
def tokenize(
    model: str,
    inputs: tuple[Path, ...],
    out: str | None,
    output_format: str | None,
    columns: dict[str, str],
    project: Path | None,
    **settings: Any,
) -> None:
    """Print each row's tokens as the model sees them, with spaces between."""
    settings = given(settings)
    rows = open_model(model, settings).stream_tokens(list(inputs), columns, **settings)
    write_rows(rows, out, output_format, "tokens", default_format="text")
