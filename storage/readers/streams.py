"""A source's bytes, as stored and decompressed."""

import bz2
import gzip
import io
import lzma
import select
import sys
import time
import zlib
from collections.abc import Generator, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any, BinaryIO

from gramline.core.batches import BATCH_BYTES
from gramline.core.errors import InputError
from gramline.storage.locations import open_file
from gramline.storage.readers.listing import Source

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

HEAD_BYTES = 1 << 16
DAMAGE = (OSError, zlib.error, lzma.LZMAError, zstd.ZstdError)  # Data cut short is an EOFError.
_PIPE_WAIT_SECONDS = 0.02  # How long lines from a pipe wait for others to share their batch.
_OPENERS: dict[str, Any] = {
    "gzip": gzip.open,
    "bz2": bz2.open,
    "xz": lzma.open,
    # Public dumps are made with `zstd --long=31`, a window that is refused by default.
    "zstd": lambda file: zstd.open(file, options={zstd.DecompressionParameter.window_log_max: 31}),
}


def open_source(source: Source) -> AbstractContextManager[BinaryIO]:
    if source.location == "-":
        return nullcontext(sys.stdin.buffer)
    try:
        return open_file(source.location, source.size)
    except OSError as error:
        raise InputError(f"Cannot read {source.name}: {error.strerror}.") from None


def stored_chunks(source: Source, start: int, stop: int | None) -> Generator[bytes]:
    """The bytes as stored. The first chunk is small, since it may be all that is needed."""
    with open_source(source) as file:
        if source.is_pipe:
            yield from iter(lambda: _read_available(file), b"")
            return
        file.seek(start)
        remaining, size = sys.maxsize if stop is None else stop - start, HEAD_BYTES
        while remaining > 0 and (chunk := file.read(min(size, remaining))):
            yield chunk
            remaining, size = remaining - len(chunk), BATCH_BYTES


def _read_available(pipe: Any) -> bytes:
    """Waits for some bytes, and takes those that follow at once."""
    pieces = [pipe.read1(BATCH_BYTES)]
    size, deadline = len(pieces[0]), time.monotonic() + _PIPE_WAIT_SECONDS
    while pieces[-1] and size < BATCH_BYTES and _is_ready(pipe, deadline - time.monotonic()):
        pieces.append(pipe.read1(BATCH_BYTES))
        size += len(pieces[-1])
    return b"".join(pieces)


def _is_ready(pipe: Any, seconds: float) -> bool:
    try:
        return seconds > 0 and not pipe.isatty() and bool(select.select([pipe], [], [], seconds)[0])
    except OSError:  # It has no file descriptor, or this is Windows.
        return False


class ChunkFile(io.RawIOBase):
    """Chunks as a file."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks, self._rest, self._position = filter(None, chunks), memoryview(b""), 0

    def read(self, size: int = -1) -> bytes:
        rest = self._rest or memoryview(next(self._chunks, b""))
        self._rest, self._position = rest[size:], self._position + len(rest[:size])
        return bytes(rest[:size])

    def tell(self) -> int:
        return self._position


def decompressed(compression: str, chunks: Iterable[bytes]) -> Iterator[bytes]:
    """If the data is cut short, all that it has comes before the EOFError."""
    file, pieces, size, chunk_size = _OPENERS[compression](ChunkFile(chunks)), [], 0, HEAD_BYTES
    try:
        while piece := file.read1(chunk_size - size):
            pieces.append(piece)
            if (size := size + len(piece)) == chunk_size:
                yield b"".join(pieces)
                pieces, size, chunk_size = [], 0, BATCH_BYTES
    except EOFError:
        yield b"".join(pieces)
        raise
    yield b"".join(pieces)
