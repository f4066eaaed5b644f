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
_PATIENCE = 0.02  # Seconds for which lines from a pipe wait for others to share their batch.
_MAGIC = {
    b"\x1f\x8b": "gzip",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\xfd7zXZ\0": "xz",
    b"BZh91AY&SY": "bz2",
}

# A lone surrogate is not UTF-8, so the row that holds it is reported as any other bad row is.
codecs.register_error("gramline", lambda error: ("\udcff", error.end))


class DamagedError(Exception):
    """Compressed data stops making sense. What came before it is good."""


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
            yield from iter(lambda: _arrived(file), b"")
            return
        file.seek(start)
        left, size = sys.maxsize if stop is None else stop - start, HEAD_BYTES
        while left > 0 and (chunk := file.read(min(size, left))):
            yield chunk
            left, size = left - len(chunk), BATCH_BYTES


def _arrived(pipe: Any) -> bytes:
    """Waits for some bytes, and takes those that follow at once."""
    pieces = [pipe.read1(BATCH_BYTES)]
    size, deadline = len(pieces[0]), time.monotonic() + _PATIENCE
    while pieces[-1] and size < BATCH_BYTES and _is_ready(pipe, deadline - time.monotonic()):
        pieces.append(pipe.read1(BATCH_BYTES))
        size += len(pieces[-1])
    return b"".join(pieces)


def _is_ready(pipe: Any, seconds: float) -> bool:
    try:
        return seconds > 0 and not pipe.isatty() and bool(select.select([pipe], [], [], seconds)[0])
    except OSError:  # It has no file descriptor, or this is Windows.
        return False


class _Joined(io.RawIOBase):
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
    by_content = (kind for magic, kind in _MAGIC.items() if first.startswith(magic))
    return next(by_content, compression_of(name))


def decompressed(compression: str, chunks: Iterable[bytes]) -> Iterator[bytes]:
    file: Any = _Joined(chunks)
    if compression == "zstd":
        read = pa.CompressedInputStream(file, "zstd").read
    else:
        modules: dict[str, Any] = {"gzip": gzip, "bz2": bz2, "xz": lzma}
        read = modules[compression].open(file).read1
    # Small reads, so that little good data goes down with a read that fails.
    pieces: list[bytes] = []
    size, enough = 0, HEAD_BYTES
    try:
        while piece := read(HEAD_BYTES):
            pieces.append(piece)
            size += len(piece)
            if size >= enough:
                yield b"".join(pieces)
                pieces, size, enough = [], 0, BATCH_BYTES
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
        count += int(np.int64(count_ones(bytes_between(data, at, 10, 10))))
    for at in range(whole, data.size):
        count += data[at] == 10
    return count


def transcoded(chunks: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    for text in codecs.iterdecode(chunks, encoding, "gramline"):
        yield text.encode(errors="surrogatepass")
