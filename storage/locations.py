"""Places that hold files: local paths, and object stores named by URL."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cache, lru_cache
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from gramline.core.errors import InputError
from gramline.core.progress import say
from gramline.storage.services import SERVICES, check_credentials, plain_error

if TYPE_CHECKING:
    from obstore import ObjectMeta
    from obstore.store import ObjectStore, RetryConfig

Location = str | os.PathLike[str]

# Long enough to outlast a server's restart, and short enough to report a wrong address soon.
_RETRIES: "RetryConfig" = {
    "max_retries": 30,
    "retry_timeout": timedelta(seconds=12),
    "backoff": {
        "init_backoff": timedelta(milliseconds=100),
        "max_backoff": timedelta(seconds=2),
        "base": 2,
    },
}
_CONTENT_TYPES = {
    "html": "text/html; charset=utf-8",
    "json": "application/json",
    "parquet": "application/vnd.apache.parquet",
}


def normalized(location: Location) -> str:
    """The location as text. `Path` turns the `//` of a URL into `/`, which this undoes."""
    return re.sub(r"^(s3|gs|az|https?):/(?!/)", r"\1://", os.fspath(location))


def is_url(location: Location) -> bool:
    has_scheme = ":/" in os.fspath(location)  # It spares most paths the two patterns.
    return has_scheme and bool(re.match(r"[a-z][a-z0-9]+://", normalized(location)))


def open_location(location: Location) -> "ObjectStore":
    """The object store whose keys are relative to a URL, or to a folder, which it creates."""
    if not is_url(location):
        from obstore.store import LocalStore

        return LocalStore(Path(location).absolute(), mkdir=True)
    url = normalized(location).rstrip("/")
    scheme, _, rest = url.partition("://")
    if "@" in rest.partition("/")[0]:
        raise InputError(f"Put credentials in the environment, not in the {scheme}:// URL.")
    if scheme not in SERVICES:
        raise InputError(f"Cannot open {scheme}:// URLs. Use a path, or s3://, gs:// or az://.")
    service = SERVICES[scheme]
    check_credentials(url, service)
    settings = frozenset(item for item in os.environ.items() if item[0].startswith(service.prefix))
    with explained(url):
        return _connect(url, settings)


@lru_cache(maxsize=64)
def _connect(url: str, settings: frozenset[tuple[str, str]]) -> "ObjectStore":
    """obstore reads the environment itself. With `settings`, a change there gives a new client."""
    from obstore.store import AzureStore, GCSStore, S3Store

    scheme, _, rest = url.partition("://")
    bucket, _, prefix = rest.partition("/")
    uses_http = any("ENDPOINT" in name and value.startswith("http://") for name, value in settings)
    client = {"allow_http": uses_http, "connect_timeout": "4s", "timeout": "300s"}
    store: Any = {"s3": S3Store, "gs": GCSStore, "az": AzureStore}[scheme]
    opened: ObjectStore = store(
        bucket, prefix=prefix or None, client_options=client, retry_config=_RETRIES
    )
    return opened


def open_object(url: Location) -> "tuple[ObjectStore, str]":
    """The bucket that a URL names, and the key in it."""
    scheme, _, rest = normalized(url).partition("://")
    bucket, _, key = rest.partition("/")
    return open_location(f"{scheme}://{bucket}"), key


def find_object(url: str) -> "ObjectMeta | None":
    store, key = open_object(url)
    if key and not key.endswith("/"):
        with explained(url), suppress(FileNotFoundError):
            return store.head(key)
    return None


def list_objects(folder: str) -> "dict[str, ObjectMeta]":
    """Every object below a folder's URL, by its URL."""
    store, prefix = open_object(folder.rstrip("/") + "/")
    bucket = normalized(folder).rstrip("/").removesuffix(prefix.rstrip("/")).rstrip("/") + "/"
    with explained(folder):
        return {bucket + item["path"]: item for item in listed(store, bucket, prefix)}


def listed(store: "ObjectStore", bucket: str, prefix: str) -> "list[ObjectMeta]":
    """obstore drops a whole page of keys if one has `//`, so the listing goes around such keys.

    `bucket` is the URL that the keys are relative to.
    """
    from obstore.exceptions import InvalidPathError

    with suppress(InvalidPathError):
        return list(store.list(prefix or None, chunk_size=1000).collect())
    try:
        level = store.list_with_delimiter(prefix or None)
    except InvalidPathError:  # The second slash comes right after this folder's.
        _note_double_slash(bucket + prefix)
        # "0" is the character after "/", so this starts past all such keys.
        return list(store.list(prefix, offset=prefix + "0", chunk_size=1000).collect())
    below = [listed(store, bucket, f"{name}/") for name in level["common_prefixes"]]
    return list(chain(level["objects"], *below))


@cache
def _note_double_slash(folder: str) -> None:
    say(
        f"Note: keys that start with {folder}/ cannot be read. They are left out, and so is any "
        f'name in {folder} that sorts no later than "0", such as "(1).txt". Rename them without //.'
    )


@contextmanager
def explained(location: Location) -> Iterator[None]:
    """Turns obstore's errors, which quote whole requests and replies, into short messages."""
    from obstore.exceptions import BaseError

    try:
        yield
    except (BaseError, FileNotFoundError) as error:
        raise plain_error(normalized(location), error) from None


def upload_part_bytes(size: int) -> int:
    """S3 takes at most 10,000 parts in one upload, each of at least 5 MiB."""
    return max(5 << 20, size // 10_000 + 1)


def attributes_of(key: str) -> dict[str, str]:
    """A browser shows a page from a bucket only if the object says what it is."""
    kind = _CONTENT_TYPES.get(key.rpartition(".")[2])
    return {"Content-Type": kind} if kind else {}


def open_file(location: Location, size: int | None = None) -> BinaryIO:
    """A file to read and seek in. A known `size` saves a request to an object store."""
    if is_url(location):
        return io.BufferedReader(_RemoteFile(normalized(location), size), 1 << 18)
    return open(location, "rb")  # noqa: PTH123  Making a Path is slower than the open.


class _RemoteFile(io.RawIOBase):
    """An object as a file. Each read is a separate request, so that it can be retried."""

    def __init__(self, url: str, size: int | None) -> None:
        self._url, self._position = url, 0
        self._store, self._key = open_object(url)
        with explained(url):
            self._size = self._store.head(self._key)["size"] if size is None else size

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}
        self._position = origins[whence] + offset
        return self._position

    def readall(self) -> bytes:
        return self.read(max(self._size - self._position, 0)) or b""

    def readinto(self, buffer: Any) -> int:
        length = min(len(buffer), self._size - self._position)
        if length <= 0:
            return 0
        with explained(self._url):
            data = memoryview(self._store.get_range(self._key, start=self._position, length=length))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
