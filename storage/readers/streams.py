"""A source's bytes, as stored and decompressed."""

import bz2
import io
import lzma
import select
import sys
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, BinaryIO

from isal import isal_zlib

from gramline.core.batches import BATCH_BYTES
from gramline.core.errors import InputError
from gramline.storage.locations import open_file
from gramline.storage.readers.listing import Source

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

HEAD_BYTES = 1 << 16
# What damaged data raises. Data that is only cut short raises EOFError.
DAMAGE: tuple[Any, ...] = (OSError, isal_zlib.error, lzma.LZMAError, zstd.ZstdError)
_GZIP_READ_BYTES = 16 << 10  # Few, since they may grow a thousandfold.
_GZIP_HEADER_BYTES = 4 << 10  # Ample for a file name and a comment.
_GZIP_SIGNATURE = b"\x1f\x8b"
_GZIP_FORMAT = 16 + isal_zlib.MAX_WBITS
_PIPE_WAIT_SECONDS = 0.02  # How long lines from a pipe wait for others to share their batch.
_OPENERS: dict[str, Any] = {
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
    pieces, size, chunk_size = [], 0, HEAD_BYTES
    try:
        for piece in _decompressed_pieces(compression, ChunkFile(chunks)):
            pieces.append(piece)
            size += len(piece)
            if size >= chunk_size:
                yield b"".join(pieces)
                pieces, size, chunk_size = [], 0, BATCH_BYTES
    except EOFError:
        yield b"".join(pieces)
        raise
    yield b"".join(pieces)


def _decompressed_pieces(compression: str, file: ChunkFile) -> Iterator[bytes]:
    if compression == "gzip":
        return _gzip_pieces(file)
    return iter(partial(_OPENERS[compression](file).read1, HEAD_BYTES), b"")


def _gzip_pieces(file: ChunkFile) -> Iterator[bytes]:
    """A gzip file is a series of members, which zeros may follow.

    ISA-L is three times as fast as zlib, but its own reader loses the last bytes before a cut.
    """
    data = _member_start(b"", file, padding=b"")
    while data:
        member = isal_zlib.decompressobj(_GZIP_FORMAT)
        yield member.decompress(data)
        while not member.eof:
            if not (data := file.read(_GZIP_READ_BYTES)):
                raise EOFError
            yield member.decompress(data)
        data = _member_start(member.unused_data, file, padding=b"\0")


def _member_start(data: bytes, file: ChunkFile, padding: bytes) -> bytes:
    """Reads on from `data` until it holds a header, which ISA-L misreads if it comes in pieces."""
    data = data.lstrip(padding)
    while len(data) < _GZIP_HEADER_BYTES and (more := file.read(_GZIP_READ_BYTES)):
        data = (data + more).lstrip(padding)
    if not _GZIP_SIGNATURE.startswith(data[:2]):  # ISA-L would take a few stray bytes for a cut.
        raise OSError("some or all of it is not gzip")
    return data
