"""A stored file's name holds its size and checksum, so every record that names it vouches for it.

A file is `ID.SIZE-CHECKSUM.EXTENSION` and a folder `ID-SIZE-CHECKSUM`, in hexadecimal. Names of
format 1 have neither. Those files are checked by the checksums and repetitions inside them.
"""

import errno
import json
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import xxhash

from gramline.core.files import cache_folder

_SEAL = re.compile(r"[.-]([0-9a-f]+)-([0-9a-f]{16})(\.[^/]*)?$")
_PIECE_BYTES = 1 << 20
MISSING = "it is missing"
_FAILS = "it fails its own checksums"


def files_in(path: Path) -> list[Path]:
    """The file itself, or a folder's files. Hidden ones are other programs' litter."""
    if not path.is_dir():
        return [path]
    walk = os.walk(path, onerror=_raise)
    return sorted(Path(top, name) for top, _, names in walk for name in names if name[0] != ".")


def _raise(error: OSError) -> None:
    raise error


def _size_and_checksum(path: Path) -> tuple[int, str]:
    size, hasher = 0, xxhash.xxh3_64()
    for file in files_in(path):
        with file.open("rb", buffering=0) as stream:
            while piece := stream.read(_PIECE_BYTES):
                hasher.update(piece)
                size += len(piece)
        if file != path:
            hasher.update(f"{file.relative_to(path).as_posix()} {size}".encode())
    return size, hasher.hexdigest()


def sealed_name(id: str, suffix: str, path: Path) -> str:
    """The name to store a file or folder under. Its *seal* is the size and the checksum."""
    size, checksum = _size_and_checksum(path)
    return f"{id}{'.' if suffix else '-'}{size:x}-{checksum}{suffix}"


def sealed_size(key: str) -> int | None:
    """None for a key of format 1."""
    seal = _SEAL.search(key)
    return int(seal[1], 16) if seal else None


def size_fault(key: str, size: int | None) -> str | None:
    """What a listing shows to be wrong with a file or folder. `size` is None if it is not there."""
    if size is None:
        return MISSING
    expected = sealed_size(key)
    return None if expected in (None, size) else f"it has {size:,} bytes, and not {expected:,}"


def fault_in(key: str, path: Path, is_whole_model: Callable[[Path], bool]) -> str | None:
    """What is wrong with the file or folder at `path`, if it is not what was stored as `key`.

    A want of rights, memory or file handles says nothing about a file, so those are raised.
    """
    try:
        if seal := _SEAL.search(key):
            size, checksum = _size_and_checksum(path)
            mismatch = None if checksum == seal[2] else "its checksum does not match"
            return size_fault(key, size) or mismatch
        return _unsealed_fault(key, path, is_whole_model)
    except FileNotFoundError:
        return MISSING
    except OSError as error:
        if error.errno not in (errno.EIO, errno.EBADMSG):
            raise
        return "the disk cannot read it"


def _unsealed_fault(key: str, path: Path, is_whole_model: Callable[[Path], bool]) -> str | None:
    """Checks a file or folder of format 1 by what is inside it."""
    path.stat()  # It raises if nothing is there.
    if not (files := files_in(path)):
        return MISSING
    if key.startswith("data/models/"):
        return None if is_whole_model(path) else _FAILS
    tables = [file for file in files if file.suffix == ".parquet"]
    if key.startswith("data/counts/"):  # A sorted run is two files.
        runs = {file.parent for file in tables}
        if len(tables) != 2 * len(runs):
            return "one of its files is missing"
    if key.endswith(".json"):
        try:
            json.loads(path.read_bytes())
        except ValueError:
            return "it is not JSON"
    return None if all(map(_is_whole_parquet, tables)) else _FAILS


def _is_whole_parquet(path: Path) -> bool:
    """Reading every page is slow, so this machine remembers the checksum of a file that passed."""
    size, checksum = _size_and_checksum(path)
    marker = cache_folder("checked") / f"{size:x}-{checksum}"
    if os.path.exists(marker):  # noqa: PTH110  It never raises.
        return True
    from gramline.storage.store.parquet_checks import is_consistent

    if is_whole := is_consistent(path):
        with suppress(OSError):
            marker.parent.mkdir(parents=True, exist_ok=True)
            marker.touch()
    return is_whole
