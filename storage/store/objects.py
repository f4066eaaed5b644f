"""Where a store's bytes live: a folder here, or an object store in `remote_objects`."""

import os
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from copy import copy
from pathlib import Path
from typing import Self

from gramline.core.files import remove, replacing

WAITING_THREADS = 8


class Objects(ABC):
    """Keys are paths with forward slashes. What a call has written survives a power cut."""

    location: str
    home: Path  # A folder on this machine: the store itself, or its cache.
    _keep_later: Callable[[str], None] | None = None

    @abstractmethod
    def get(self, key: str) -> bytes | None: ...

    @abstractmethod
    def create(self, key: str, content: bytes) -> bool:
        """Writes `key` unless it exists, and says whether it did."""

    @abstractmethod
    def put(self, key: str, content: bytes) -> None:
        """Replaces `key` atomically."""

    @abstractmethod
    def list(self, prefix: str) -> dict[str, int]:
        """The size of every file under a folder."""

    @abstractmethod
    def delete(self, keys: Iterable[str]) -> None: ...

    @abstractmethod
    def path(self, key: str) -> Path:
        """A file or folder under `data/` on this machine. Only a file's name has an extension."""

    @abstractmethod
    def _keep(self, key: str) -> None:
        """Makes what was written at `home / key` part of the store."""

    @abstractmethod
    def _keep_names(self, keys: Iterable[str]) -> None:
        """Makes sure that what was kept can be found under these keys."""

    @abstractmethod
    def link(self, name: str, key: str | None) -> None:
        """Points `name` at a folder, where the store can, or removes it."""

    @abstractmethod
    def trim_cache(self, needed: Collection[str]) -> None:
        """Drops this machine's copies of files that are no longer `needed`."""

    @contextmanager
    def adding(self, group: str, suffix: str = "") -> Iterator[tuple[str, Path]]:
        """A new key and a path to write its file or folder at. Only a commit makes it count."""
        key = f"data/{group}/{uuid.uuid4().hex[-16:]}{suffix}"
        path = self.home / key
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield key, path
            if self._keep_later:
                self._keep_later(key)
            else:
                self._keep(key)
                self._keep_names([key])
        except BaseException:
            remove(path)
            raise

    @contextmanager
    def in_background(self) -> Iterator[Self]:
        """A copy of these objects whose `adding` does not wait. The end of the block does.

        A disk syncs several files at once in little more time than one, and a server likewise.
        """
        kept: dict[str, Future[None]] = {}
        with ThreadPoolExecutor(WAITING_THREADS, "gramline-keep") as pool:

            def keep_later(key: str) -> None:
                kept[key] = pool.submit(copy_context().run, self._keep, key)

            background = copy(self)
            background._keep_later = keep_later
            yield background
        for future in kept.values():
            future.result()
        self._keep_names(kept)

    def url(self, key: str) -> str:
        return f"{self.location.rstrip('/')}/{key}"


class FolderObjects(Objects):
    """obstore's local store does not fsync, so a folder is written directly."""

    def __init__(self, folder: str) -> None:
        self.location = folder
        self.home = Path(folder)

    def get(self, key: str) -> bytes | None:
        try:
            return (self.home / key).read_bytes()
        except FileNotFoundError:
            return None

    def create(self, key: str, content: bytes) -> bool:
        path = self.home / key
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{uuid.uuid4().hex}")
        try:
            draft.write_bytes(content)
            _sync(draft)
            path.hardlink_to(draft)
        except FileExistsError:
            return False
        finally:
            remove(draft)
        _sync(path.parent)
        return True

    def put(self, key: str, content: bytes) -> None:
        with replacing(self.home / key) as draft:
            draft.write_bytes(content)
            _sync(draft)

    def list(self, prefix: str) -> dict[str, int]:
        return {
            path.relative_to(self.home).as_posix(): path.lstat().st_size
            for path in (self.home / prefix).rglob("*")
            if not path.is_dir()
        }

    def delete(self, keys: Iterable[str]) -> None:
        for key in keys:
            remove(self.home / key)

    def path(self, key: str) -> Path:
        return self.home / key

    def _keep(self, key: str) -> None:
        path = self.home / key
        for written in (*(() if path.suffix else path.rglob("*")), path):
            _sync(written)

    def _keep_names(self, keys: Iterable[str]) -> None:
        for folder in {key.rpartition("/")[0] for key in keys}:
            _sync(self.home / folder)

    def link(self, name: str, key: str | None) -> None:
        path = self.home / name
        if key is None:
            remove(path)
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{uuid.uuid4().hex}")
        draft.symlink_to(os.path.relpath(self.home / key, path.parent))
        if not path.is_symlink():  # A copy of the store may have turned the link into a folder.
            remove(path)
        draft.replace(path)

    def trim_cache(self, needed: Collection[str]) -> None:
        """A folder has no cache."""


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def unit_of(key: str) -> str:
    """The file or folder that `adding` made, for any key inside it."""
    return "/".join(key.split("/")[:3])
