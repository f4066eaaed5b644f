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
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

from gramline.core.errors import GramlineError, InputError
from gramline.core.progress import say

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


class _Service(NamedTuple):
    prefix: str  # The start of the names of its environment variables.
    credentials: tuple[str, ...]  # Each names variables that are together enough to sign in.
    anonymous: str  # The variable that turns signing off.
    remedy: str  # The variables that messages tell the user to set.


_S3 = _Service(
    "AWS_",
    (
        "AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY",
        "AWS_WEB_IDENTITY_TOKEN_FILE AWS_ROLE_ARN",
        "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
        "AWS_CONTAINER_CREDENTIALS_FULL_URI AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
    ),
    "AWS_SKIP_SIGNATURE",
    "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
)
_GOOGLE = _Service(
    "GOOGLE_",
    ("GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_SERVICE_ACCOUNT", "GOOGLE_SERVICE_ACCOUNT_KEY"),
    "GOOGLE_SKIP_SIGNATURE",
    "GOOGLE_APPLICATION_CREDENTIALS",
)
_AZURE = _Service(
    "AZURE_",
    (
        "AZURE_STORAGE_ACCOUNT_KEY",
        "AZURE_STORAGE_SAS_KEY",
        "AZURE_STORAGE_TOKEN",
        "AZURE_CLIENT_ID AZURE_TENANT_ID AZURE_CLIENT_SECRET",
        "AZURE_CLIENT_ID AZURE_TENANT_ID AZURE_FEDERATED_TOKEN_FILE",
    ),
    "AZURE_SKIP_SIGNATURE",
    "AZURE_STORAGE_ACCOUNT_NAME and AZURE_STORAGE_ACCOUNT_KEY",
)
_SERVICES = {"s3": _S3, "gs": _GOOGLE, "az": _AZURE}


def normalized(location: Location) -> str:
    """The location as text. `Path` turns the `//` of a URL into `/`, which this undoes."""
    return re.sub(r"^(s3|gs|az|https?):/(?!/)", r"\1://", os.fspath(location))


def is_url(location: Location) -> bool:
    return bool(re.match(r"[a-z][a-z0-9]+://", normalized(location)))


def open_location(location: Location) -> "ObjectStore":
    """The object store whose keys are relative to a URL, or to a folder, which it creates."""
    if not is_url(location):
        from obstore.store import LocalStore

        return LocalStore(Path(location).absolute(), mkdir=True)
    url = normalized(location).rstrip("/")
    scheme, _, rest = url.partition("://")
    if "@" in rest.partition("/")[0]:
        raise InputError(f"Put credentials in the environment, not in the {scheme}:// URL.")
    if scheme not in _SERVICES:
        raise InputError(f"Cannot open {scheme}:// URLs. Use a path, or s3://, gs:// or az://.")
    service = _SERVICES[scheme]
    _check_credentials(url, service)
    settings = frozenset(item for item in os.environ.items() if item[0].startswith(service.prefix))
    with explained(url):
        return _connect(url, settings)


def _check_credentials(url: str, service: _Service) -> None:
    """A client without credentials asks the cloud's metadata address, which hangs off the cloud."""
    opt_outs = (service.anonymous, "GRAMLINE_INSTANCE_CREDENTIALS")
    if any(os.environ.get(name, "").lower() in ("1", "true") for name in opt_outs):
        return
    if not any(all(map(os.environ.get, names.split())) for names in service.credentials):
        raise InputError(
            f"{url}: no credentials. Set {service.remedy}; or {service.anonymous}=true for public "
            "data; or GRAMLINE_INSTANCE_CREDENTIALS=1 to use this cloud machine's own role."
        )


@lru_cache(maxsize=64)
def _connect(url: str, settings: frozenset[tuple[str, str]]) -> "ObjectStore":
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
    """obstore drops a whole page of keys if one has `//`, so the listing goes around such keys."""
    from obstore.exceptions import InvalidPathError

    with suppress(InvalidPathError):
        return list(store.list(prefix or None, chunk_size=1000).collect())
    try:
        level = store.list_with_delimiter(prefix or None)
    except InvalidPathError:  # The second slash comes right after this folder's.
        _note_double_slash(bucket + prefix)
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
        raise _explain(normalized(location), error) from None


def _explain(place: str, error: Exception) -> GramlineError:
    service, text = _SERVICES.get(place.partition("://")[0]), str(error)
    summary = text.partition("\n")[0]
    if service is None:
        return GramlineError(f"{place}: {summary}")
    text = f"{type(error).__name__} {text}"
    if re.search("NoSuchBucket|ContainerNotFound|bucket does not exist", text):
        return InputError(f"{place}: the bucket does not exist. Create it, or correct the URL.")
    # The server's name for the fault, such as SlowDown, is the only safe part of its reply.
    code = re.search(r'(?:<Code>|"reason": ?")(\w+)', text)
    cause = f" ({code[1]})" if code else ""
    if re.search("Expired|InvalidToken|TokenRefreshRequired", cause):
        return InputError(
            f"{place}: the credentials have expired or are not valid{cause}. Renew them."
        )
    if re.search("PermissionDenied|Unauthenticated|403 Forbidden|401 Unauthorized", text):
        return InputError(
            f"{place}: access was refused{cause}. Check {service.remedy}, and their rights."
        )
    if re.search("NotFoundError|404 Not Found", text):
        return InputError(f"{place} does not exist.")
    if re.search("redirect|AuthorizationHeaderMalformed", text):
        return InputError(f"{place}: the bucket is in another region. Set AWS_REGION.")
    if "error sending request" in text:
        endpoint = "AWS_ENDPOINT_URL" if service is _S3 else f"{service.prefix}ENDPOINT"
        return GramlineError(
            f"{place}: the server did not answer, even after retries. "
            f"Check the network and {endpoint}."
        )
    # Remove secrets: a URL's query holds the signature, and a reply's body can echo the key.
    summary = re.sub(r"\?\S+|<.*|(?<=://)[^/\s]+@", "", summary)
    for name, value in os.environ.items():
        if len(value) > 3 and re.match(service.prefix + ".*(KEY|SECRET|TOKEN)", name):
            summary = summary.replace(value, "***")
    return GramlineError(f"{place}: {summary.rstrip(': ')}{cause}")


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
        self._position = (0, self._position, self._size)[whence] + offset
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
