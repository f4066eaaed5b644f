"""Where a store's bytes live: a folder here, or an object store in `remote_objects`."""

import os
import shutil
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import copy_context
from copy import copy
from pathlib import Path
from typing import Self

from gramline.core.errors import GramlineError
from gramline.core.files import remove, replacing
from gramline.core.identity import random_id
from gramline.storage.store.checksums import fault_in, files_in, sealed_name

WAITING_THREADS = 8
_TRUSTED_SECONDS = 600  # A file that seems unchanged is checked again within this time.
_MOST_REMEMBERED = 200_000


class Damaged(GramlineError):
    """A stored file is missing, or is not what was written."""


class NewFile:
    key: str  # It holds the checksum, so it is known only once the file is written.

    def __init__(self, id: str, path: Path) -> None:
        self.id, self.path = id, path


class Objects(ABC):
    """Keys are paths with forward slashes. What a call has written survives a power cut."""

    is_remote: bool
    request_bytes: int  # The cost of one more request, as the bytes that could be read meanwhile.
    _keep_later: Callable[[str], None] | None = None

    def __init__(self, location: str, home: Path) -> None:
        self.location = location
        self.home = home  # A folder on this machine: the store itself, or its cache.
        # A model of format 1 is checked by loading it, which a project's store knows how to do.
        self.is_whole_model: Callable[[Path], bool] = Path.is_dir
        self._checked: dict[str, tuple[int, ...] | None] = {}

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
    def names(self, folder: str) -> Collection[str]:
        """The keys in a folder that holds only files."""

    @abstractmethod
    def times(self, folder: str) -> dict[str, float]:
        """When each file in such a folder was written, by the store's own clock."""

    @abstractmethod
    def units(self) -> dict[str, int]:
        """The size of every file and folder that `adding` has made."""

    @abstractmethod
    def delete(self, keys: Iterable[str]) -> None: ...

    @abstractmethod
    def unchecked_path(self, key: str) -> Path:
        """`path`, for a reader that checks every byte itself."""

    @abstractmethod
    def original(self, key: str) -> AbstractContextManager[Path]:
        """The store's own bytes, unchecked and never from a cache. The path may not exist."""

    @abstractmethod
    def copy_in(self, key: str, source: Path) -> None:
        """Stores a file or folder under the key that it already has."""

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

    def check_writable(self) -> None:  # noqa: B027  Only an object store can fail it.
        """Raises if `create` cannot be relied on."""

    def path(self, key: str) -> Path:
        """A file or folder under `data/` on this machine, once it has passed its checksum.

        Only a file's name has an extension.
        """
        path = self.unchecked_path(key)
        if (state := _state_of(path)) is None or self._checked.get(key) != state:
            if (fault := self.fault_in(key, path)) and (fault := self._fetch_again(key, fault)):
                raise self.damaged(key, fault)
            self._note_checked(key)
        return path

    def fault_in(self, key: str, path: Path) -> str | None:
        return fault_in(key, path, self.is_whole_model)

    def _note_checked(self, key: str) -> None:
        if len(self._checked) >= _MOST_REMEMBERED:
            self._checked.clear()
        self._checked[key] = _state_of(self.home / key)

    def _fetch_again(self, key: str, fault: str) -> str | None:
        """What is still wrong once a damaged copy has been replaced, if it was only a copy."""
        return fault

    def damaged(self, key: str, cause: str) -> Damaged:
        return Damaged(f"{self.url(key)} is damaged: {cause}. Use `gramline verify --repair`.")

    @contextmanager
    def adding(self, group: str, suffix: str = "") -> Iterator[NewFile]:
        """A file or folder to write. It has a key after the block, and counts once committed."""
        id = random_id()
        new = NewFile(id, self.home / f"data/{group}/{id}{suffix}")
        new.path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield new
            key = new.key = f"data/{group}/{sealed_name(id, suffix, new.path)}"
            new.path = new.path.rename(self.home / key)
            self._note_checked(key)
            if self._keep_later:
                self._keep_later(key)
            else:
                self._keep(key)
                self._keep_names([key])
        except BaseException:
            remove(new.path)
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

    is_remote = False
    request_bytes = 8 << 10

    def __init__(self, folder: str) -> None:
        super().__init__(folder, Path(folder))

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
        _sync(draft.parent)

    def list(self, prefix: str) -> dict[str, int]:
        return {
            path.relative_to(self.home).as_posix(): path.lstat().st_size
            for path in (self.home / prefix).rglob("*")
            if not path.is_dir()
        }

    def names(self, folder: str) -> Collection[str]:
        return [f"{folder}/{entry.name}" for entry in _entries(f"{self.home}/{folder}")]

    def times(self, folder: str) -> dict[str, float]:
        return {key: (self.home / key).stat().st_mtime for key in self.names(folder)}

    def units(self) -> dict[str, int]:
        sizes = {}
        for group in _entries(f"{self.home}/data"):
            for entry in _entries(group.path):
                with suppress(FileNotFoundError):  # A writer has renamed or deleted it.
                    files = files_in(Path(entry)) if entry.is_dir() else [entry]
                    size = sum(file.stat().st_size for file in files)
                    sizes[f"data/{group.name}/{entry.name}"] = size
        return sizes

    def delete(self, keys: Iterable[str]) -> None:
        for key in keys:
            remove(self.home / key)

    def unchecked_path(self, key: str) -> Path:
        return self.home / key

    def original(self, key: str) -> AbstractContextManager[Path]:
        return nullcontext(self.home / key)

    def copy_in(self, key: str, source: Path) -> None:
        with replacing(self.home / key) as draft:
            (shutil.copytree if source.is_dir() else shutil.copyfile)(source, draft)
        self._keep(key)
        self._keep_names([key])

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


def _entries(folder: str) -> "list[os.DirEntry[str]]":
    try:
        return list(os.scandir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return []


def _state_of(path: Path) -> tuple[int, ...] | None:
    """A value that changes when the file is written, and when it is due for another check."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    period = int(time.monotonic() // _TRUSTED_SECONDS)
    return status.st_ino, status.st_size, status.st_ctime_ns, period


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
