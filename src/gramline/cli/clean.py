"""`gramline clean`: raw rows to training text, with no project."""

import tomllib
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
import pyarrow as pa
import pyarrow.compute as pc

from gramline.api.cleaning import DEFAULT_SIMILARITY, stream
from gramline.cleaning.chain import REASON, Chain
from gramline.cleaning.contract import Context
from gramline.cleaning.registry import CLEANERS, Entry
from gramline.cli.named_models import open_model
from gramline.cli.options import (
    Command,
    column_option,
    given,
    inputs_argument,
    out_option,
    output_format_option,
    project_option,
)
from gramline.core.batches import Spool
from gramline.core.errors import InputError
from gramline.core.progress import quantity, say
from gramline.models.roles import parse_columns
from gramline.storage.formats import refuse_unsupported
from gramline.storage.readers import ReadOptions
from gramline.storage.writers import write_rows
from gramline.storage.writers.destinations import drafting, is_stream


@click.command(cls=Command, settings=lambda context, arguments: [ReadOptions])
@inputs_argument
@click.option(
    "--with",
    "cleaners",
    multiple=True,
    metavar="CLEANER",
    help='A name, or a table such as \'{ kind = "language", keep = ["en"] }\'. Repeat it for '
    f"each cleaner, in order. The names: {', '.join(CLEANERS)}.",
)
@click.option(
    "--dedup",
    type=click.Choice(["none", "exact", "near"]),
    default="none",
    show_default=True,
    help="Drop duplicates of the cleaned rows.",
)
@click.option(
    "--similarity",
    default=DEFAULT_SIMILARITY,
    show_default=True,
    help="Share of word shingles that makes a near-duplicate.",
)
@out_option
@click.option("--dropped", metavar="FILE", help="Write the other rows here, each with a reason.")
@output_format_option
@column_option
@project_option
def clean(
    inputs: tuple[Path, ...],
    cleaners: tuple[str, ...],
    dedup: str,
    similarity: float,
    out: str | None,
    dropped: str | None,
    output_format: str | None,
    columns: dict[str, str],
    project: Path | None,
    **settings: Any,
) -> None:
    """Run cleaners over each row, and write the rows that they keep."""
    if not cleaners and dedup == "none":
        raise InputError(f"Name a cleaner with --with. Choose from: {', '.join(CLEANERS)}.")
    if dropped and Path(dropped).resolve() == Path(out or "-").resolve():
        raise InputError(f"Kept and dropped rows cannot both go to {dropped}. Name two files.")
    models: dict[str, Any] = {}  # It is filled once the chain has said which models it needs.
    context = Context(Path.cwd(), parse_columns(columns), models.__getitem__)
    chain = Chain(map(_parse_cleaner, cleaners), context)
    models.update({name: open_model(name).inner for name in chain.models})
    reading = ReadOptions.parse(given(settings), "option")
    text_column = columns.get("text", "text")
    reasons: Counter[str] = Counter()
    dropped_rows = Spool()

    def on_dropped(batch: pa.RecordBatch) -> None:
        counts = pc.value_counts(batch.column(REASON)).to_pylist()
        reasons.update({count["values"]: count["counts"] for count in counts})
        if dropped:
            dropped_rows.add(batch)

    if dropped:
        _check_writable(dropped)
    rows = stream(list(inputs), chain, reading, on_dropped, dedup=dedup, similarity=similarity)
    kept = write_rows(rows, out, output_format, text_column)
    if dropped:
        write_rows(dropped_rows, dropped, text_column=text_column)
    say(f"Kept {kept:,} of {quantity(kept + reasons.total(), 'row')}.")
    for reason, count in reasons.most_common():
        say(f"{count:>10,}  {reason}")


def _check_writable(destination: str) -> None:
    """Dropped rows are written last, so a wrong destination would show only after all the work."""
    refuse_unsupported(destination)
    if not is_stream(destination):
        with suppress(InterruptedError), drafting(destination):
            raise InterruptedError  # Discards the draft, so the destination stays as it is.


def _parse_cleaner(text: str) -> Entry:
    if not text.lstrip().startswith("{"):
        return text
    try:
        table: Entry = tomllib.loads(f"cleaner = {text}")["cleaner"]
    except tomllib.TOMLDecodeError:
        raise InputError(
            f"--with {text} is not a TOML table on one line. "
            'Write it like \'{ kind = "language", keep = ["en"] }\'.'
        ) from None
    return table
