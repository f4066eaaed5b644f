"""`gramline decode`: a speech model's CTC output as text."""

from pathlib import Path
from typing import Any

import click
import pyarrow as pa

from gramline.api.decoding import Decoder
from gramline.api.language import language_model
from gramline.api.models import Model, take_settings
from gramline.cli.named_models import open_model, reading_settings
from gramline.cli.options import (
    Command,
    column_option,
    given,
    group_option,
    inputs_argument,
    json_option,
    out_option,
    output_format_option,
    project_option,
)
from gramline.cli.output import print_rows
from gramline.core.errors import InputError
from gramline.core.settings import Settings
from gramline.models.decoding.options import DecodeOptions
from gramline.models.roles import find_column
from gramline.storage.readers import ReadOptions
from gramline.storage.writers import write_rows


def _settings(context: click.Context, arguments: list[str]) -> list[type[Settings]]:
    return [DecodeOptions, *reading_settings(context, arguments)]


@click.command(cls=Command, settings=_settings)
@click.argument("model")
@inputs_argument
@click.option(
    "--labels",
    required=True,
    type=Path,
    metavar="FILE",
    help="The speech model's vocab.json, or its folder.",
)
@click.option(
    "--dev", multiple=True, type=Path, metavar="FILE", help="Rows to tune the weights on."
)
@click.option("--evaluate", is_flag=True, help="Print error rates against `text`, and no rows.")
@click.option("--keep-logits", is_flag=True, help="Write the logits out too.")
@group_option
@out_option
@output_format_option
@json_option
@column_option
@project_option
def decode(
    model: str,
    inputs: tuple[Path, ...],
    labels: Path,
    dev: tuple[Path, ...],
    evaluate: bool,
    keep_logits: bool,
    group: str | None,
    out: str | None,
    output_format: str | None,
    as_json: bool,
    columns: dict[str, str],
    project: Path | None,
    **settings: Any,
) -> None:
    """Add a `transcript` of each row's `logits`, by beam search under the language model MODEL.

    If rows have a reference `text`, the word error rate is reported too. With
    `--column recording=NAME`, consecutive rows that share a value there are one recording's chunks.
    """
    if evaluate and out:
        raise InputError("--evaluate writes no rows. Leave it out to get the rows and the WER.")
    settings = given(settings)
    prior = Model(language_model(open_model(model, settings), model, group))
    reading = take_settings(ReadOptions, settings).to_dict()
    decoder = Decoder(prior, labels, **settings)
    if dev:
        whole_rows = {role: name for role, name in columns.items() if role != "recording"}
        decoder.tune(list(dev), whole_rows, **reading)
    if evaluate:
        print_rows(decoder.evaluate(list(inputs), columns, **reading).to_pylist(), as_json)
        return

    def written(rows: pa.RecordBatch) -> pa.RecordBatch:
        logits = None if keep_logits else find_column(rows.schema, columns.get("logits", "logits"))
        return rows.select([i for i, name in enumerate(rows.schema.names) if name != logits])

    batches = decoder.stream(list(inputs), columns, **reading)
    write_rows(map(written, batches), out, output_format, "transcript")
