"""`gramline select`: the rows that a selector scores best."""

from pathlib import Path
from typing import Any

import click

from gramline.cli.named_models import open_model, reading_settings
from gramline.cli.options import (
    Command,
    column_option,
    given,
    inputs_argument,
    out_option,
    output_format_option,
    project_option,
)
from gramline.core.errors import InputError
from gramline.models.selector import selection
from gramline.storage.writers import write_rows


@click.command(cls=Command, settings=reading_settings)
@click.argument("model")
@inputs_argument
@click.option("--share", type=float, help="Keep this share of the rows, from 0 to 1.")
@click.option("--tokens", type=int, help="Keep as many rows as fit into this many tokens.")
@out_option
@output_format_option
@column_option
@project_option
def select(
    model: str,
    inputs: tuple[Path, ...],
    share: float | None,
    tokens: int | None,
    out: str | None,
    output_format: str | None,
    columns: dict[str, str],
    project: Path | None,
    **settings: Any,
) -> None:
    """Write the rows most like a selector's domain, in their order and with their scores."""
    settings = given(settings)
    opened = open_model(model, settings)
    if opened.inner.main_output != "score" or opened.inner.ranking != ("score", "low"):
        raise InputError(f"{model} is of the kind {opened.inner.kind}, but must be a selector.")
    rows = selection.select(opened.stream(list(inputs), columns, **settings), share, tokens)
    write_rows(rows, out, output_format, columns.get("text", "text"))
