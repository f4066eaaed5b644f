"""The rows of a source, whatever its format."""

import re
from collections.abc import Collection, Iterable, Iterator
from itertools import groupby
from pkgutil import resolve_name

import pyarrow as pa

from gramline.core.batches import BATCH_BYTES, source_of
from gramline.core.columns import renamed_clear_of
from gramline.storage.formats import format_of, partitions_of
from gramline.storage.readers.listing import Source
from gramline.storage.readers.options import ReadOptions
from gramline.storage.readers.reading import OnReject, Reading, say_once
from gramline.storage.readers.text import pair_separator
from gramline.storage.schemas import concatenate, in_sizes

_MOST_ROWS_NAMED = 3  # Further bad rows are only counted.
# Each is imported when a file needs it, so that small commands start fast.
_READERS = {
    "text": "text:read_text",
    "parallel": "parallel:read_parallel",
    "tmx": "tmx:read_tmx",
    "warc": "web:read_warc",
    "html": "web:read_html",
    **dict.fromkeys(["csv", "tsv"], "delimited:read_delimited"),
    **dict.fromkeys(["json", "jsonl"], "json_rows:read_json"),
    **dict.fromkeys(["parquet", "arrow"], "columnar:read_columnar"),
    **dict.fromkeys(["image", "font"], "columnar:read_image"),
}


def read(
    source: Source,
    options: ReadOptions,
    text_columns: Collection[str],
    start: int = 0,
    stop: int | None = None,
    on_reject: OnReject | None = None,
) -> Iterator[pa.RecordBatch]:
    """The rows from byte `start` to byte `stop`, which must be ends of rows: see `offsets`.

    A source with no rows gives an empty batch. With `bad_rows = "quarantine"`, bad rows go to
    `on_reject` as tables of `line`, `reason` and `raw`, or else are skipped with a note.
    """
    skipped = 0

    def skip(rows: pa.Table) -> None:
        nonlocal skipped
        for row in rows[: max(_MOST_ROWS_NAMED - skipped, 0)].to_pylist():
            say_once(source, f"Skipped {source.name}, line {row['line']}: {row['reason']}.")
        skipped += len(rows)

    with Reading(
        source, options, frozenset(text_columns), start, stop, on_reject or skip
    ) as reading:
        yield from batches_in(reading)
    if skipped > _MOST_ROWS_NAMED:
        say_once(source, f"Skipped {skipped:,} bad rows of {source.name} in all.")


def batches_in(reading: Reading) -> Iterator[pa.RecordBatch]:
    reader = resolve_name(f"{__package__}.{_READERS[reader_of(reading)]}")
    for batch in filled(reader(reading)):
        batch = _with_partitions(reading, _with_pair_names(reading, batch))
        yield batch.replace_schema_metadata({"source": reading.source.name})


def reader_of(reading: Reading) -> str:
    is_table = reading.format == "text" and pair_separator(reading) == "\t"
    return "tsv" if is_table else reading.format


def filled(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """The batches that have rows. If none has, the first comes, to say what the columns are."""
    empty, has_rows = list[pa.RecordBatch](), False
    for batch in batches:
        if len(batch):
            has_rows = True
            yield batch
        elif not empty:
            empty.append(batch)
    if not has_rows:
        yield from empty


def _with_pair_names(reading: Reading, batch: pa.RecordBatch) -> pa.RecordBatch:
    """Columns that are named for the two languages are the pair, unless others are."""
    languages = [language.lower() for language in reading.options.language_pair or ()]
    roles = dict(zip(languages, ("source", "target"), strict=False))
    if not (roles and reading.wants_pairs and reading.wanted.isdisjoint(languages)):
        return batch
    present = set(map(str.lower, batch.schema.names))
    if roles.keys() - present or {"source", "target"} <= present:
        return batch
    names = renamed_clear_of(batch.schema.names, roles.values())
    return batch.rename_columns([roles.get(name.lower(), name) for name in names])


def _with_partitions(reading: Reading, batch: pa.RecordBatch) -> pa.RecordBatch:
    """Adds a column for each `key=value` folder above the file, unless the file has its own."""
    first, *other = (partitions_of(side.name) for side in reading.source.sides or [reading.source])
    for key, text in first.items():
        is_new = key.lower() not in map(str.lower, batch.schema.names)
        if is_new and all(side.get(key) == text for side in other):
            column = pa.repeat(pa.scalar(text, None if text is None else pa.string()), len(batch))
            if (
                re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text or "")
                and key.lower() not in reading.wanted
            ):
                column = column.cast(pa.int64())
            batch = batch.append_column(key, column)
    return batch


def read_many(
    sources: Iterable[Source], options: ReadOptions, text_columns: Collection[str]
) -> Iterator[pa.RecordBatch]:
    """Whole sources in turn. Images and pages, which are a row each, share batches."""
    for format, group in groupby(sources, lambda source: format_of(source.name)):
        batches = (batch for source in group for batch in read(source, options, text_columns))
        if format not in ("image", "font", "html"):
            yield from batches
            continue
        for rows in in_sizes(batches, BATCH_BYTES):
            name = f"{source_of(rows[0])}{' and the files after it' if rows[1:] else ''}"
            table = concatenate(rows).combine_chunks()
            yield from table.replace_schema_metadata({"source": name}).to_batches()
