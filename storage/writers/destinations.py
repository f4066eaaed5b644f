"""Where bytes go: a file that appears whole or not at all, an object store, or a pipe."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa

from gramline.core.errors import InputError
from gramline.core.files import Scratch, replacing
from gramline.storage.formats import compression_of
from gramline.storage.locations import Location, explained, is_url, open_object


def is_stream(destination: Location | None) -> bool:
    """Whether it is standard output, a pipe or a device, which cannot be replaced."""
    if destination is None or os.fspath(destination) in ("-", "/dev/stdout"):
        return True
    path = Path(destination)
    return path.is_fifo() or path.is_char_device()


@contextmanager
def drafting(destination: Location) -> Iterator[Path]:
    """A local path whose file becomes `destination` if the block succeeds."""
    if is_url(destination):
        store, key = open_object(destination)
        with closing(Scratch()) as scratch:
            draft = scratch.path()
            yield draft
            with explained(destination):
                store.put(key, draft)
        return
    path = Path(destination).resolve()
    if path.is_dir():
        raise InputError(f"{destination} is a folder. Name a file to write.")
    nearest = next(folder for folder in path.parents if folder.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"Cannot write {destination}: {nearest} is not a writable folder.")
    with replacing(path) as draft:
        yield draft


def write_bytes(pieces: Iterable[bytes | memoryview], destination: Location | None) -> None:
    """Writes atomically, compressed as the extension says. None and `-` are standard output."""
    if destination is None or os.fspath(destination) in ("-", "/dev/stdout"):
        sys.stdout.flush()
        _pour(pieces, getattr(sys.stdout, "buffer", None) or _Notebook())
    elif is_stream(destination):
        with Path(destination).open("wb") as pipe:
            _pour(pieces, pipe)
    else:
        with (
            drafting(destination) as draft,
            draft.open("wb") as raw,
            _compressing(raw, compression_of(os.fspath(destination))) as file,
        ):
            for piece in pieces:
                file.write(piece)


class _Notebook:
    """A standard output that takes only text."""

    def write(self, piece: bytes | memoryview) -> None:
        sys.stdout.write(str(piece, "utf-8"))

    def flush(self) -> None:
        sys.stdout.flush()


def _pour(pieces: Iterable[bytes | memoryview], pipe: Any) -> None:
    try:
        for piece in pieces:
            pipe.write(piece)
            pipe.flush()
    except BrokenPipeError:
        # The reader has all that it wants. What is still buffered must not fail again at exit.
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), pipe.fileno())


def _compressing(file: BinaryIO, compression: str | None) -> Any:
    if compression == "gzip":
        import gzip

        return gzip.GzipFile("", "wb", compresslevel=3, fileobj=file, mtime=0)
    if compression == "xz":
        import lzma

        return lzma.LZMAFile(file, "wb", preset=1)
    return pa.CompressedOutputStream(file, compression) if compression else file
