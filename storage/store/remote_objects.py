"""A store's bytes in S3, Google Cloud Storage or Azure, with a cache on this machine."""

import threading
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from obstore.exceptions import AlreadyExistsError, PreconditionError

from gramline.core.errors import InputError
from gramline.core.files import Scratch, remove, replacing, writable_cache_folder
from gramline.core.identity import identity
from gramline.core.threads import parallel_map
from gramline.storage.locations import (
    attributes_of,
    explained,
    listed,
    open_location,
    upload_part_bytes,
)
from gramline.storage.store.checksums import MISSING, files_in
from gramline.storage.store.objects import Objects

if TYPE_CHECKING:
    from obstore import ObjectMeta

_PROBE = "put-if-absent.txt"
CACHE_BYTES = 20 << 30
RANGE_BYTES = 32 << 20


class RemoteObjects(Objects):
    """Files under `data/` never change, so a cached copy is never out of date."""

    is_remote = True
    request_bytes = 256 << 10

    def __init__(self, url: str) -> None:
        super().__init__(url, writable_cache_folder("stores") / identity(url.rstrip("/")))
        self._store = open_location(url)
        self._is_probed = False
        self._fetching_again = threading.Lock()

    def get(self, key: str) -> bytes | None:
        with explained(self.location):
            try:
                return bytes(self._store.get(key).bytes())
            except FileNotFoundError as error:
                if "NoSuchBucket" in str(error) or "ContainerNotFound" in str(error):
                    raise
                return None

    def create(self, key: str, content: bytes) -> bool:
        with explained(self.location), suppress(AlreadyExistsError, PreconditionError):
            self._store.put(key, content, mode="create", use_multipart=False)
            return True
        return False

    def check_writable(self) -> None:
        """A server that ignores the condition would let one commit overwrite another."""
        # A sound server refuses the second request, or both if the probe is there already.
        if not self._is_probed and self.create(_PROBE, b"") and self.create(_PROBE, b""):
            self.delete([_PROBE])
            raise InputError(
                f"{self.location} cannot hold a store: the server overwrites an object when asked "
                "to create it only if it is absent (If-None-Match), so commits could be lost. "
                "Upgrade the server, or keep the store elsewhere."
            )
        self._is_probed = True

    def put(self, key: str, content: bytes) -> None:
        self.check_writable()
        with explained(self.location):
            self._store.put(key, content, attributes=attributes_of(key))

    def _listed(self, folder: str) -> "Sequence[ObjectMeta]":
        with explained(self.location):
            return listed(self._store, self.url(""), folder and f"{folder}/")

    def list(self, prefix: str) -> dict[str, int]:
        return {entry["path"]: entry["size"] for entry in self._listed(prefix)}

    def names(self, folder: str) -> Collection[str]:
        return self.list(folder)

    def times(self, folder: str) -> dict[str, float]:
        return {entry["path"]: entry["last_modified"].timestamp() for entry in self._listed(folder)}

    def units(self) -> dict[str, int]:
        sizes: Counter[str] = Counter()
        for key, size in self.list("data").items():
            names = key.split("/")
            if len(names) >= 3:  # As in `data/GROUP/NAME`, or in a file below that.
                is_hidden = names[-1].startswith(".")
                sizes["/".join(names[:3])] += 0 if is_hidden else size
        return dict(sizes)

    def delete(self, keys: Iterable[str]) -> None:
        files: list[str] = []
        for key in keys:
            remove(self.home / key)
            inside = {} if Path(key).suffix else self.list(key)  # Only a folder has no extension.
            files += inside or [key]
        with explained(self.location):
            try:
                if files:
                    self._store.delete(files)
            except FileNotFoundError:  # Azure and Google stop at a key that has gone already.
                for file in files:
                    with suppress(FileNotFoundError):
                        self._store.delete(file)

    def unchecked_path(self, key: str) -> Path:
        if not (self.home / key).exists():
            self._fetch(key, replace=False)
        return self.home / key

    def _fetch_again(self, key: str, fault: str) -> str | None:
        with self._fetching_again:
            if self.fault_in(key, self.home / key) is None:  # Another thread has fetched it.
                return None
            self._fetch(key, replace=True)
            if still := self.fault_in(key, self.home / key):
                remove(self.home / key)
            return still

    def _fetch(self, key: str, replace: bool) -> None:
        path = self.home / key
        with suppress(FileExistsError), replacing(path) as draft:
            if not self._download(key, draft):
                raise self.damaged(key, MISSING)
            if path.exists() and not replace:  # Another process has it, and may be reading it.
                raise FileExistsError

    @contextmanager
    def original(self, key: str) -> Iterator[Path]:
        with closing(Scratch()) as scratch:
            path = scratch.path(Path(key).suffix)
            self._download(key, path)
            yield path

    def _download(self, key: str, to: Path) -> bool:
        """Says whether there is such a file or folder."""

        def fetch(item: tuple[str, int]) -> None:
            name, size = item
            path = to / name.removeprefix(f"{key}/")
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as file:
                for start in range(0, size, RANGE_BYTES):
                    end = min(start + RANGE_BYTES, size)
                    file.write(self._store.get_range(name, start=start, end=end))

        if Path(key).suffix:
            if (content := self.get(key)) is not None:
                to.write_bytes(content)
            return content is not None
        with explained(self.url(key)), suppress(FileNotFoundError):
            sizes = self.list(key)
            list(parallel_map(fetch, sizes.items()))
            return bool(sizes)
        return False

    def copy_in(self, key: str, source: Path) -> None:
        def send(path: Path) -> None:
            name = key if path == source else f"{key}/{path.relative_to(source).as_posix()}"
            size = path.stat().st_size
            self._store.put(
                name,
                path,
                use_multipart=size > 2 * RANGE_BYTES,
                chunk_size=max(RANGE_BYTES, upload_part_bytes(size)),
                max_concurrency=2,
            )

        self.check_writable()
        with explained(self.location):
            list(parallel_map(send, files_in(source)))

    def _keep(self, key: str) -> None:
        self.copy_in(key, self.home / key)

    def _keep_names(self, keys: Iterable[str]) -> None:
        """An object is listed as soon as it is put."""

    def link(self, name: str, key: str | None) -> None:
        """Object stores have no links."""

    def trim_cache(self, needed: Collection[str]) -> None:
        held = 0
        for path in sorted(self.home.glob("data/*/*"), key=lambda path: -path.stat().st_mtime):
            if wanted := path.relative_to(self.home).as_posix() in needed:
                held += sum(file.stat().st_size for file in (path, *path.rglob("*")))
            if not wanted or held > CACHE_BYTES:
                remove(path)
