"""Parquet and Arrow files, and images and fonts."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import PurePosixPath
from typing import Any, BinaryIO

import pyarrow as pa

from gramline.core.batches import BATCH_BYTES
from gramline.core.files import Scratch
from gramline.core.memory import check_fits, spare_memory
from gramline.storage.readers.reading import Reading
from gramline.storage.readers.streams import open_source

_IMAGES = pa.schema({"image": pa.binary(), "label": pa.string(), "path": pa.string()})
_PAGE_BYTES, _PAGE_COPIES = 1 << 20, 3
_SMALL_GROUP_ROWS, _SAMPLE_ROWS = 4096, 16


def slices(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    """The batch in slices of a few MB, without Arrow's view types, which few functions accept."""
    schema = pa.schema([field.with_type(_without_view_types(field.type)) for field in batch.schema])
    yield from _halves(batch if schema.types == batch.schema.types else batch.cast(schema))


def _halves(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    # Only a dictionary's indices count, since slicing does not make its values smaller.
    size = sum(getattr(column, "indices", column).nbytes for column in batch.columns)
    if len(batch) < 2 or size <= 2 * BATCH_BYTES:
        yield batch
    else:
        yield from _halves(batch[: len(batch) // 2])
        yield from _halves(batch[len(batch) // 2 :])


def _without_view_types(dtype: pa.DataType) -> pa.DataType:
    if pa.types.is_struct(dtype):
        return pa.struct([field.with_type(_without_view_types(field.type)) for field in dtype])
    if pa.types.is_list(dtype) or pa.types.is_large_list(dtype):
        items = _without_view_types(dtype.value_type)
        return dtype if items == dtype.value_type else pa.large_list(items)
    if pa.types.is_dictionary(dtype):
        return pa.dictionary(dtype.index_type, _without_view_types(dtype.value_type), dtype.ordered)
    if dtype == pa.string_view():
        return pa.large_string()
    return pa.large_binary() if dtype == pa.binary_view() else dtype


def empty_batch(schema: pa.Schema) -> pa.RecordBatch:
    return pa.RecordBatch.from_pylist([], schema)


def parquet_batches(file: BinaryIO) -> Iterator[pa.RecordBatch]:
    from pyarrow import parquet

    reader = parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
    if not reader.metadata.num_rows:
        yield empty_batch(reader.schema_arrow)
    for group in range(reader.num_row_groups):
        # A dictionary can make long values look small, so the first rows are measured too.
        metadata = reader.metadata.row_group(group)
        _check_pages_fit(metadata)
        rows = BATCH_BYTES * metadata.num_rows // max(metadata.total_byte_size, 1)
        if metadata.num_rows > _SMALL_GROUP_ROWS:
            first = next(reader.iter_batches(_SAMPLE_ROWS, [group], use_threads=False))
            rows = min(rows, 2 * BATCH_BYTES * len(first) // max(first.nbytes, 1))
        yield from reader.iter_batches(max(rows, 1), [group], use_threads=False)


def _check_pages_fit(group: Any) -> None:
    """A page of every column is held at once: as it is stored, unpacked and decoded."""
    if _PAGE_COPIES * group.total_byte_size <= spare_memory():
        return
    sizes = (group.column(i).total_uncompressed_size for i in range(group.num_columns))
    needed = _PAGE_COPIES * sum(min(size, _PAGE_BYTES) for size in sizes)
    what = f"The Parquet pages of {group.num_columns:,} columns"
    check_fits(needed, what, "write the file with smaller row groups")


def arrow_batches(file: BinaryIO) -> Iterator[pa.RecordBatch]:
    is_file = file.read(6) == b"ARROW1"
    file.seek(0)
    reader = pa.ipc.open_file(file) if is_file else pa.ipc.open_stream(file)
    batches = map(reader.get_batch, range(reader.num_record_batches)) if is_file else iter(reader)
    yield next(batches, empty_batch(reader.schema))
    yield from batches


def read_columnar(reading: Reading) -> Iterator[pa.RecordBatch]:
    source = reading.source
    read = parquet_batches if reading.format == "parquet" else arrow_batches
    with ExitStack() as stack:
        if source.is_pipe or reading.compression:  # These formats need a seekable file.
            scratch = stack.enter_context(closing(Scratch()))
            file: BinaryIO = stack.enter_context(scratch.path().open("w+b"))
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


def read_image(reading: Reading) -> Iterator[pa.RecordBatch]:
    """An image's label is the name of its folder. A font has none."""
    source = reading.source
    has_label = reading.format == "image" and not source.is_pipe
    label = PurePosixPath(source.location).parent.name.removeprefix("label=") if has_label else None
    yield pa.record_batch([[reading.content()], [label], [source.name]], _IMAGES)
