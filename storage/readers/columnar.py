"""Parquet and Arrow files, and images and fonts."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import PurePosixPath
from typing import BinaryIO

import pyarrow as pa

from gramline.core.batches import BATCH_BYTES
from gramline.core.files import Scratch
from gramline.storage.formats import compression_of
from gramline.storage.readers.reading import Reading
from gramline.storage.readers.streams import open_source

IMAGES = pa.schema({"image": pa.binary(), "label": pa.string(), "path": pa.string()})


def slices(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    """The batch in pieces of a few MB, with view types made plain, which more functions take."""
    if any(_plain(kind) != kind for kind in batch.schema.types):
        batch = batch.cast(
            pa.schema([field.with_type(_plain(field.type)) for field in batch.schema])
        )
    yield from _halves(batch)


def _halves(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    # Every slice is charged for the whole of a dictionary.
    size = sum(getattr(column, "indices", column).nbytes for column in batch.columns)
    if len(batch) < 2 or size <= 2 * BATCH_BYTES:
        yield batch
    else:
        yield from _halves(batch[: len(batch) // 2])
        yield from _halves(batch[len(batch) // 2 :])


def _plain(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_plain(field.type)) for field in kind])
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        items = _plain(kind.value_type)
        return kind if items == kind.value_type else pa.large_list(items)
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, _plain(kind.value_type), kind.ordered)
    views = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    return next((plain for view, plain in views.items() if kind == view), kind)


def empty_batch(schema: pa.Schema) -> pa.RecordBatch:
    return pa.RecordBatch.from_pylist([], schema)


def parquet_batches(file: BinaryIO) -> Iterator[pa.RecordBatch]:
    from pyarrow import parquet

    reader = parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
    if not reader.metadata.num_rows:
        yield empty_batch(reader.schema_arrow)
    for group in range(reader.num_row_groups):
        # A dictionary can make long values look small, so the first rows are measured too.
        about = reader.metadata.row_group(group)
        rows = BATCH_BYTES * about.num_rows // max(about.total_byte_size, 1)
        if about.num_rows > 4096:
            first = next(reader.iter_batches(16, [group], use_threads=False))
            rows = min(rows, 2 * BATCH_BYTES * len(first) // max(first.nbytes, 1))
        yield from reader.iter_batches(max(rows, 1), [group], use_threads=False)


def arrow_batches(file: BinaryIO) -> Iterator[pa.RecordBatch]:
    is_file = file.read(6) == b"ARROW1"
    file.seek(0)
    reader = pa.ipc.open_file(file) if is_file else pa.ipc.open_stream(file)
    batches = map(reader.get_batch, range(reader.num_record_batches)) if is_file else iter(reader)
    yield next(batches, empty_batch(reader.schema))
    yield from batches


def read_columnar(reading: Reading) -> Iterator[pa.RecordBatch]:
    source, read = reading.source, parquet_batches if reading.format == "parquet" else arrow_batches
    with ExitStack() as stack:
        if source.is_pipe or compression_of(source.name):
            file: BinaryIO = stack.enter_context(
                stack.enter_context(closing(Scratch())).path().open("w+b")
            )
            file.writelines(reading.raw_chunks())
            file.seek(0)
        else:
            file = stack.enter_context(open_source(source))
        try:
            for batch in read(file):
                batch.validate(full=True)
                yield from slices(batch)
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            cause = str(error).partition("\n")[0].rstrip(". ")
            problem = f"it is cut short, damaged or not {reading.format.title()} ({cause})"
            raise reading.error(None, problem) from None


def image_row(reading: Reading) -> dict[str, bytes | str | None]:
    """An image's label is the name of its folder. A font has none."""
    data = bytearray()
    for chunk in reading.raw_chunks():
        data += chunk
        reading.check_size(None, len(data))
    folder = PurePosixPath(reading.source.location).parent.name
    label = None if reading.format == "font" or reading.source.is_pipe else folder
    return {"image": bytes(data), "label": label, "path": reading.source.name}


def read_image(reading: Reading) -> Iterator[pa.RecordBatch]:
    yield pa.RecordBatch.from_pylist([image_row(reading)], IMAGES)
