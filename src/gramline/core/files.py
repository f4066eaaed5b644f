"""Local files: atomic replacement, scratch folders and the cache folder."""

import os
import shutil
import tempfile
import time
import uuid
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

# A younger scratch folder may belong to a process in another container, which we cannot see.
_ABANDONED_SECONDS = 3600


def cache_folder(name: str) -> Path:
    """Where things that can be made again are kept: GRAMLINE_CACHE, or the user's cache."""
    if root := os.environ.get("GRAMLINE_CACHE"):
        return Path(root, name)
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(home, "gramline", name)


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
    old = draft.with_name(draft.name + ".old")
    try:
        yield draft
        if draft.is_dir() and path.is_dir():
            path.rename(old)
        draft.replace(path)
    finally:
        remove(draft)
        remove(old)


class Scratch:
    """A temporary folder under TMPDIR, removed when this object is dropped or closed."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix=f"gramline-{os.getpid()}-"))
        self.close = weakref.finalize(self, remove, self.folder)

    def path(self, suffix: str = "") -> Path:
        """A path in the folder that nothing else uses."""
        return self.folder / (uuid.uuid4().hex + suffix)


def sweep_scratch() -> None:
    """Removes the scratch folders that killed processes left behind."""
    for folder in Path(tempfile.gettempdir()).glob("gramline-[0-9]*-*"):
        with suppress(OSError, ValueError):
            if os.name == "posix" and time.time() - folder.stat().st_mtime > _ABANDONED_SECONDS:
                try:
                    os.kill(int(folder.name.split("-")[1]), 0)  # Only asks whether it exists.
                except ProcessLookupError:
                    remove(folder)
