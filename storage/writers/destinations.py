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
from gramline.storage.locations import (
    Location,
    attributes_of,
    explained,
    is_url,
    open_object,
    upload_part_bytes,
)

_STANDARD_OUTPUT = ("-", "/dev/stdout")


def is_stream(name: str) -> bool:
    """Whether it is standard output, a pipe or a device, which cannot be replaced."""
    return name in _STANDARD_OUTPUT or Path(name).is_fifo() or Path(name).is_char_device()


@contextmanager
def drafting(destination: Location) -> Iterator[Path]:
    """A local path whose file becomes `destination` if the block succeeds."""
    if is_url(destination):
        store, key = open_object(destination)
        with closing(Scratch()) as scratch:
            draft = scratch.path()
            yield draft
            with explained(destination):
                part_bytes = upload_part_bytes(draft.stat().st_size)
                store.put(key, draft, chunk_size=part_bytes, attributes=attributes_of(key))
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
    name = "-" if destination is None else os.fspath(destination)
    if name in _STANDARD_OUTPUT:
        sys.stdout.flush()
        _write_to_pipe(pieces, getattr(sys.stdout, "buffer", None) or _TextOnlyOutput())
    elif is_stream(name):
        with Path(name).open("wb") as pipe:
            _write_to_pipe(pieces, pipe)
    else:
        with (
            drafting(name) as draft,
            draft.open("wb") as raw,
            _compressing(raw, compression_of(name)) as file,
        ):
            for piece in pieces:
                file.write(piece)


class _TextOnlyOutput:
    """Writes bytes to a standard output that takes only text, as a notebook's does."""

    def write(self, piece: bytes | memoryview) -> None:
        sys.stdout.write(str(piece, "utf-8"))

    def flush(self) -> None:
        sys.stdout.flush()


def _write_to_pipe(pieces: Iterable[bytes | memoryview], pipe: Any) -> None:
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
        from isal import igzip

        return igzip.IGzipFile("", "wb", compresslevel=2, fileobj=file, mtime=0)  # type: ignore[no-untyped-call]
    if compression == "xz":
        import lzma

        return lzma.LZMAFile(file, "wb", preset=1)
    return pa.CompressedOutputStream(file, compression) if compression else file
