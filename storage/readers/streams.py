"""A source's bytes: decompressed, and in UTF-8."""

import bz2
import codecs
import gzip
import io
import lzma
import select
import sys
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from gramline.core.arrays import ByteArray, frozen
from gramline.core.batches import BATCH_BYTES
from gramline.core.errors import InputError
from gramline.kernels import kernel
from gramline.kernels.intrinsics import bytes_between, count_ones
from gramline.storage.formats import compression_of
from gramline.storage.locations import open_file
from gramline.storage.readers.listing import Source

HEAD_BYTES = 1 << 16
_NEWLINE = ord("\n")
_PIPE_WAIT_SECONDS = 0.02  # How long lines from a pipe wait for others to share their batch.
_MAGIC = {
    b"\x1f\x8b": "gzip",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\xfd7zXZ\0": "xz",
    b"BZh91AY&SY": "bz2",
}

# Bytes that cannot be decoded become a lone surrogate, so their row is later rejected as not UTF-8.
codecs.register_error("gramline", lambda error: ("\udcff", error.end))


class DamagedError(Exception):
    """Compressed data is cut short or corrupt. What came before the damage is good."""


def open_source(source: Source) -> AbstractContextManager[BinaryIO]:
    if source.location == "-":
        return nullcontext(sys.stdin.buffer)
    try:
        return open_file(source.location, source.size)
    except OSError as error:
        raise InputError(f"Cannot read {source.name}: {error.strerror}.") from None


def stored_chunks(source: Source, start: int = 0, stop: int | None = None) -> Iterator[bytes]:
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


class _ChunkFile(io.RawIOBase):
    """Chunks as a file."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks, self._rest = iter(chunks), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(rest))
        buffer[:size], self._rest = rest[:size], rest[size:]
        return size


def compression_in(name: str, first: bytes) -> str | None:
    by_content = (compression for magic, compression in _MAGIC.items() if first.startswith(magic))
    return next(by_content, compression_of(name))


def decompressed(compression: str, chunks: Iterable[bytes]) -> Iterator[bytes]:
    file: Any = _ChunkFile(chunks)
    if compression == "zstd":
        read = pa.CompressedInputStream(file, "zstd").read
    else:
        modules: dict[str, Any] = {"gzip": gzip, "bz2": bz2, "xz": lzma}
        read = modules[compression].open(file).read1
    # A read that fails loses its good data too, so reads are small.
    pieces: list[bytes] = []
    size, chunk_size = 0, HEAD_BYTES
    try:
        while piece := read(HEAD_BYTES):
            pieces.append(piece)
            size += len(piece)
            if size >= chunk_size:
                yield b"".join(pieces)
                pieces, size, chunk_size = [], 0, BATCH_BYTES
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        yield b"".join(pieces)
        raise DamagedError(f"the {compression} data is cut short or damaged ({error})") from None
    yield b"".join(pieces)


def count_lines(data: bytes) -> int:
    """The line breaks, counted many times as fast as `bytes.count` does it."""
    return _count_breaks(frozen(np.frombuffer(data, np.uint8)))


@kernel
def _count_breaks(data: ByteArray) -> int:
    count, whole = 0, data.size - data.size % 64
    for at in range(0, whole, 64):
        count += int(np.int64(count_ones(bytes_between(data, at, _NEWLINE, _NEWLINE))))
    for at in range(whole, data.size):
        count += data[at] == _NEWLINE
    return count


def transcoded(chunks: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    for text in codecs.iterdecode(chunks, encoding, "gramline"):
        yield text.encode(errors="surrogatepass")
