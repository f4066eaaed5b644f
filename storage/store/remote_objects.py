"""A store's bytes in S3, Google Cloud Storage or Azure, with a cache on this machine."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from obstore.exceptions import AlreadyExistsError, PreconditionError

from gramline.core.files import remove, replacing, writable_cache_folder
from gramline.core.identity import identity
from gramline.core.threads import parallel_map
from gramline.storage.locations import explained, open_location
from gramline.storage.store.objects import Objects

CACHE_BYTES = 20 << 30
RANGE_BYTES = 32 << 20


class RemoteObjects(Objects):
    """Files under `data/` never change, so a cached copy is never out of date."""

    def __init__(self, url: str) -> None:
        self.location = url
        self.home = writable_cache_folder("stores") / identity(url.rstrip("/"))
        self._store = open_location(url)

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

    def put(self, key: str, content: bytes) -> None:
        with explained(self.location):
            self._store.put(key, content)

    def list(self, prefix: str) -> dict[str, int]:
        with explained(self.location):
            listed = self._store.list(prefix, chunk_size=1000).collect()
        return {entry["path"]: entry["size"] for entry in listed}

    def delete(self, keys: Iterable[str]) -> None:
        files = []
        for key in keys:
            remove(self.home / key)
            files += [key] if Path(key).suffix else [*self.list(key)] or [key]
        if files:
            with explained(self.location), suppress(FileNotFoundError):
                self._store.delete(files)

    def path(self, key: str) -> Path:
        path = self.home / key
        if not path.exists():
            with explained(self.url(key)), suppress(FileExistsError), replacing(path) as draft:
                if path.suffix:
                    draft.write_bytes(self._store.get(key).bytes())
                else:
                    self._fetch_folder(key, draft)
                    if path.exists():  # Another process has fetched it, and may be reading it.
                        raise FileExistsError
        return path

    def _fetch_folder(self, key: str, folder: Path) -> None:
        def fetch(item: tuple[str, int]) -> None:
            name, size = item
            path = folder / name.removeprefix(f"{key}/")
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as file:
                for start in range(0, size, RANGE_BYTES):
                    end = min(start + RANGE_BYTES, size)
                    file.write(self._store.get_range(name, start=start, end=end))

        if not list(parallel_map(fetch, self.list(key).items())):
            raise FileNotFoundError(key)

    def _keep(self, key: str) -> None:
        def send(path: Path) -> None:
            name = path.relative_to(self.home).as_posix()
            large = path.stat().st_size > 2 * RANGE_BYTES
            self._store.put(
                name, path, use_multipart=large, chunk_size=RANGE_BYTES, max_concurrency=2
            )

        root = self.home / key
        with explained(self.location):
            list(parallel_map(send, [path for path in (root, *root.rglob("*")) if path.is_file()]))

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
