"""Local files: atomic replacement, scratch folders and the cache folder."""

import errno
import glob
import os
import shutil
import stat
import tempfile
import time
import uuid
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

from gramline.core.machine import is_in_ram

T = TypeVar("T")

# A younger scratch folder may belong to a process in another container, which we cannot see.
_ABANDONED_SECONDS = 3600
_SWAP_SECONDS = 5  # A folder that is missing for longer was left so by a writer that was killed.


def cache_folder(name: str) -> Path:
    """Where things that can be made again are kept: GRAMLINE_CACHE, or the user's cache."""
    if root := os.environ.get("GRAMLINE_CACHE"):
        return Path(root, name)
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(home, "gramline", name)


def writable_cache_folder(name: str) -> Path:
    """`cache_folder`, or if that cannot be written, a stand-in among the temporary files."""
    if made_writable(folder := cache_folder(name)) or os.name != "posix":
        return folder
    root = scratch_root() / f"gramline-cache-{os.getuid()}"
    root.mkdir(0o700, exist_ok=True)
    # It holds rows and machine code, and another user could have made it first.
    status = root.lstat()
    if status.st_uid != os.getuid() or not stat.S_ISDIR(status.st_mode) or status.st_mode & 0o077:
        raise PermissionError(
            f"{folder} cannot be written, and {root} is not a folder of yours alone. "
            "Set GRAMLINE_CACHE to a folder that you can write."
        )
    return root / name


def made_writable(folder: Path) -> bool:
    """Makes the folder if it can, and says whether files can be put in it."""
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return os.access(folder, os.W_OK)


def remove(path: Path) -> None:
    """Removes a file or a folder, if it exists."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A hidden path beside `path`, whose file or folder takes its place if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex[:12]}.{path.name}")
    try:
        yield draft
        if draft.is_dir():
            _swap_in(draft, path)
        else:
            draft.replace(path)
    finally:
        remove(draft)


def _swap_in(draft: Path, path: Path) -> None:
    """A folder cannot be renamed over a full one, so `path` is missing for a moment."""
    displaced = []  # Other writers may take the path meanwhile, so there can be several.
    try:
        while True:
            try:
                draft.replace(path)
                break
            except OSError as error:
                is_taken = error.errno in (errno.ENOTEMPTY, errno.EEXIST)
                if not (is_taken or (os.name == "nt" and path.is_dir())):
                    raise
            displaced.append(path.with_name(f".{uuid.uuid4().hex[:12]}.{path.name}.old"))
            with suppress(FileNotFoundError):  # Another writer has just moved it.
                path.rename(displaced[-1])
    finally:
        for old in reversed(displaced):
            if draft.exists():  # It failed, so the old folder goes back.
                with suppress(OSError):
                    old.rename(path)
            remove(old)


def read_steadily(folder: Path, read: Callable[[], T]) -> T:
    """Calls `read`, and again if someone was `replacing` the folder meanwhile."""
    while True:
        before = _version_of(folder)
        try:
            result = read()
        except Exception:
            if _version_of(folder) == before:
                raise
        else:
            if _version_of(folder) == before:
                return result


def _version_of(folder: Path) -> tuple[int, int] | None:
    """A value that changes when the folder is replaced, or None if there is no folder.

    If the folder is missing because it is being swapped, this waits for the new one.
    """
    deadline, is_swapping = time.monotonic() + _SWAP_SECONDS, True
    while True:
        with suppress(FileNotFoundError, NotADirectoryError):
            status = folder.stat()
            return status.st_ino, status.st_ctime_ns
        if not is_swapping or time.monotonic() > deadline:
            return None
        # The swap may have just ended, so even without a displaced folder it looks once more.
        is_swapping = any(folder.parent.glob(f".*.{glob.escape(folder.name)}.old"))
        time.sleep(0.001)


def scratch_root() -> Path:
    """The temporary folder, unless that is in RAM, where a spill would free nothing."""
    return _on_disk(Path(tempfile.gettempdir()))


@cache
def _on_disk(usual: Path) -> Path:
    choices = (usual, Path("/var/tmp"), cache_folder("scratch"))
    return next((path for path in choices if not is_in_ram(path) and made_writable(path)), usual)


class Scratch:
    """A temporary folder, removed when this object is dropped or closed."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix=f"gramline-{os.getpid()}-", dir=scratch_root()))
        self.close = weakref.finalize(self, remove, self.folder)

    def path(self, suffix: str = "") -> Path:
        """A path in the folder that nothing else uses."""
        return self.folder / (uuid.uuid4().hex + suffix)


def sweep_scratch() -> None:
    """Removes the scratch folders that killed processes left behind."""
    for folder in scratch_root().glob("gramline-[0-9]*-*"):
        with suppress(OSError, ValueError):
            if os.name == "posix" and time.time() - folder.stat().st_mtime > _ABANDONED_SECONDS:
                try:
                    os.kill(int(folder.name.split("-")[1]), 0)  # Only asks whether it exists.
                except ProcessLookupError:
                    remove(folder)
