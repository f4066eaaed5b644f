"""`gramline ngrams`: the commonest n-grams of a source, or what differs from another."""

from pathlib import Path
from typing import Any

import click

from gramline.api import ngrams as api
from gramline.api.sources import name_or_path, project_names
from gramline.cli.named_models import open_used
from gramline.cli.options import (
    Command,
    column_option,
    given,
    json_option,
    project_option,
    segmenter_option,
)
from gramline.cli.output import print_rows
from gramline.core.progress import say


@click.command(cls=Command, settings=lambda context, arguments: api.NGRAM_SETTINGS)
@click.argument("sources", nargs=-1, required=True, metavar="SOURCE...")
@click.option("--against", multiple=True, metavar="SOURCE", help="Compare with this source.")
@click.option("--where", metavar="CONDITION", help="Count the rows for which this SQL holds.")
@click.option(
    "--against-where",
    metavar="CONDITION",
    help="The same for the other side, which is SOURCE itself unless --against is given.",
)
@json_option
@segmenter_option
@column_option
@project_option
def ngrams(
    sources: tuple[str, ...],
    against: tuple[str, ...],
    where: str | None,
    against_where: str | None,
    as_json: bool,
    uses: dict[str, str],
    columns: dict[str, str],
    project: Path | None,
    **settings: Any,
) -> None:
    """List the commonest n-grams, or the most over- and under-used beside another source.

    A SOURCE is a file, a folder or a pattern. In a project it may be a corpus, or a model, which
    stands for the rows in its window and its tokeniser. --by COLUMN lists each value's apart.
    """
    names = project_names(project)
    table = api.ngrams(
        [name_or_path(source, names) for source in sources],
        against=[name_or_path(source, names) for source in against] or None,
        where=where,
        against_where=against_where,
        columns=columns,
        uses=open_used(uses),
        project=project,
        **given(settings),
    )
    print_rows(table.to_pylist(), as_json)
    if not len(table):
        if against or against_where:
            say("The two sides do not differ.")
        elif where:
            say("No row meets the condition and has a line with so many tokens.")
        else:
            say("No line has so many tokens.")
