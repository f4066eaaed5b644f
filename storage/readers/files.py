"""The rows of a source, whatever its format."""

from collections.abc import Collection, Iterable, Iterator
from pkgutil import resolve_name

import pyarrow as pa

from gramline.core.batches import BATCH_BYTES
from gramline.core.progress import say
from gramline.storage.formats import format_of
from gramline.storage.readers.columnar import IMAGES, image_row
from gramline.storage.readers.listing import Source
from gramline.storage.readers.options import ReadOptions
from gramline.storage.readers.reading import OnReject, Reading
from gramline.storage.readers.text import pair_separator

_MOST_ROWS_NAMED = 3  # Further bad rows are only counted.
# Each is imported when a file needs it, so that small commands start fast.
_READERS = {
    "text": "text:read_text",
    "parallel": "text:read_parallel",
    "csv": "delimited:read_delimited",
    "tsv": "delimited:read_delimited",
    "jsonl": "json_rows:read_json",
    "json": "json_rows:read_json",
    "parquet": "columnar:read_columnar",
    "arrow": "columnar:read_columnar",
    "image": "columnar:read_image",
    "font": "columnar:read_image",
    "tmx": "tmx:read_tmx",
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
    skipped = _SkippedRows(source.name)
    with Reading(source, options, text_columns, start, stop, on_reject or skipped.add) as reading:
        reader = resolve_name(f"{__package__}.{_READERS[reader_of(reading)]}")
        for batch in reader(reading):
            yield batch.replace_schema_metadata({"source": source.name})
    skipped.close()


def reader_of(reading: Reading) -> str:
    if reading.source.sides:
        return "parallel"
    if reading.format == "text" and pair_separator(reading) == "\t":
        return "tsv"
    return reading.format


class _SkippedRows:
    """Tells the user of skipped rows."""

    def __init__(self, name: str) -> None:
        self._name, self._count = name, 0

    def add(self, rows: pa.Table) -> None:
        for row in rows[: max(_MOST_ROWS_NAMED - self._count, 0)].to_pylist():
            say(f"Skipped {self._name}, line {row['line']}: {row['reason']}.")
        self._count += len(rows)

    def close(self) -> None:
        if self._count > _MOST_ROWS_NAMED:
            say(f"Skipped {self._count:,} bad rows of {self._name} in all.")


def is_image(source: Source) -> bool:
    return format_of(source.name) in ("image", "font")


def read_many(
    sources: Iterable[Source], options: ReadOptions, text_columns: Collection[str]
) -> Iterator[pa.RecordBatch]:
    """Whole sources in turn. Images, which are a row each, share batches."""
    images: list[dict[str, bytes | str | None]] = []
    size = 0
    for source in sources:
        shares_batch = options.input_format == "auto" and is_image(source)
        if images and (size >= BATCH_BYTES or not shares_batch):
            yield _image_batch(images)
            images, size = [], 0
        if shares_batch:
            with Reading(source, options, ()) as reading:
                images.append(image_row(reading))
            size += source.size
        else:
            yield from read(source, options, text_columns)
    if images:
        yield _image_batch(images)


def _image_batch(rows: list[dict[str, bytes | str | None]]) -> pa.RecordBatch:
    name = str(rows[0]["path"]) + (" and the files after it" if len(rows) > 1 else "")
    return pa.RecordBatch.from_pylist(rows, IMAGES.with_metadata({"source": name}))
