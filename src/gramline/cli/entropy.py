"""`gramline entropy`: how varied and how predictable a corpus is."""

from pathlib import Path
from typing import Any

import click

from gramline.api import entropy as measures
from gramline.cli.named_models import open_used
from gramline.cli.options import (
    Command,
    column_option,
    given,
    inputs_argument,
    json_option,
    project_option,
    segmenter_option,
)
from gramline.cli.output import print_rows
from gramline.evaluation.entropy.table import ZIPF_POINTS


@click.command(cls=Command, settings=lambda context, arguments: measures.ENTROPY_SETTINGS)
@inputs_argument
@json_option
@segmenter_option
@column_option
@project_option
def entropy(
    inputs: tuple[Path, ...],
    as_json: bool,
    uses: dict[str, str],
    columns: dict[str, str],
    project: Path | None,
    **settings: Any,
) -> None:
    """Measure the entropy of the inputs' text. Each figure is exact, a bound or an estimate.

    --json also gives the points of the Zipf curve. --by COLUMN measures each value's rows apart.
    """
    used = open_used(uses)
    rows = measures.entropy(list(inputs), columns=columns, uses=used, **given(settings)).to_pylist()
    if not as_json:
        rows = [_with_whole_counts(row) for row in rows if row["metric"] != ZIPF_POINTS]
    print_rows(rows, as_json)


def _with_whole_counts(row: dict[str, Any]) -> dict[str, Any]:
    return row | {"value": int(row["value"])} if row["metric"] in ("tokens", "types") else row
