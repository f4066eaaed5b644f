"""The files that a path, folder or glob names, on disk or in an object store."""

import os
import re
import stat
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from gramline.core.errors import InputError
from gramline.storage.locations import Location, explained, is_url, normalized, open_object

# Hidden files, and what editors, downloads, file managers and Spark leave beside data.
_NOT_DATA = re.compile(
    r"(^|/)(\.|~\$|__MACOSX/|__pycache__/|_temporary/)"
    r"|(~|\.(tmp|temp|part|partial|filepart|crdownload|swp|bak|lock|crc)|\._COPYING_)$"
    r"|(^|/)(#.*#|_SUCCESS|_(common_)?metadata|Thumbs\.db|desktop\.ini)$",
    re.IGNORECASE,
)
_DOCUMENTATION = re.compile(r"(^|/)(README|LICEN[CS]E)(\.\w+)?$")
_WILDCARD = re.compile(r"[*?]|\[.+\]")


class Source(NamedTuple):
    """A file as it was listed, or a pair of parallel files."""

    name: str
    location: str
    size: int = 0
    stamp: str = ""  # Changes when the file does.
    sides: tuple["Source", ...] = ()  # Source and target; only one while its partner is missing.
    is_pipe: bool = False


STANDARD_INPUT = Source("standard input", "-", is_pipe=True)


def matches(pattern: Location, base: Path) -> list[Source]:
    """In order of name. A file that is named outright is never skipped."""
    text = normalized(pattern)
    if text == "-":
        return [STANDARD_INPUT]
    remote = is_url(text)
    if not remote:
        text = Path(os.path.expanduser(text)).as_posix()  # noqa: PTH111
    is_literal = not _WILDCARD.search(text) if remote else os.path.exists(base / text)  # noqa: PTH110
    if is_literal:
        if source := _remote_file(text) if remote else _local_file(text, base):
            return [source]
        folder, glob = text.rstrip("/") + "/", None
    elif wild := _WILDCARD.search(text):
        split = text.rfind("/", 0, wild.start()) + 1
        folder, glob = text[:split], text[split:]
    else:
        return []
    folder = folder.removeprefix("./")
    regex = re.compile(_regex_of(glob or "**"), re.DOTALL)
    listed = _remote_files(folder) if remote else _local_files(folder, base, glob or "**")
    return sorted(
        source
        for source in listed
        if regex.fullmatch(relative := source.name[len(folder) :])
        and not _NOT_DATA.search(relative)
        and not (_DOCUMENTATION.search(relative) and (glob or "*").endswith("*"))
    )


def _regex_of(glob: str) -> str:
    """`**` crosses folders, and `*`, `?` and `[...]` do not."""
    wild = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}

    def translate(match: re.Match[str]) -> str:
        if match[1] is None:
            return wild.get(match[0]) or re.escape(match[0])
        members = re.escape(match[2]).replace(r"\-", "-")
        return f"[^/{members}]" if match[1] else f"[{members}]"

    expression = re.sub(r"\*\*/?|\[(!?)([^]/]+)\]|.", translate, glob, flags=re.DOTALL)
    try:
        re.compile(expression)
    except re.error:
        raise InputError(f'The pattern "{glob}" has a bad range between [ and ].') from None
    return expression


def _local_source(name: str, path: str, status: os.stat_result) -> Source:
    name = os.fsencode(name).decode(errors="backslashreplace")
    pipe = not stat.S_ISREG(status.st_mode)
    return Source(name, path, status.st_size, str(status.st_mtime_ns), is_pipe=pipe)


def _local_file(name: str, base: Path) -> Source | None:
    path = (base / name).absolute()
    return None if path.is_dir() else _local_source(name, str(path), path.stat())


def _local_files(
    folder: str, base: Path, glob: str, ancestors: frozenset[Path] = frozenset()
) -> Iterator[Source]:
    path = (base / folder).absolute()
    # A link may lead back to a folder that holds it.
    if not path.is_dir() or path.resolve() in ancestors:
        return
    ancestors |= {path.resolve()}
    step, _, rest = glob.partition("/")
    try:
        entries = list(os.scandir(path))
    except OSError as error:
        raise InputError(f"Cannot list {folder or '.'}: {error.strerror}.") from None
    for entry in entries:
        if entry.is_file():
            with suppress(FileNotFoundError):  # Files come and go in a landing folder.
                yield _local_source(folder + entry.name, entry.path, entry.stat())
        elif entry.is_dir() and not _NOT_DATA.search(entry.name + "/"):
            if "**" in step:
                yield from _local_files(f"{folder}{entry.name}/", base, "**", ancestors)
            elif rest and re.fullmatch(_regex_of(step), entry.name):
                yield from _local_files(f"{folder}{entry.name}/", base, rest, ancestors)


def _remote_source(url: str, listed: Mapping[str, Any]) -> Source:
    return Source(url, url, listed["size"], stamp=(listed["e_tag"] or "").strip('"'))


def _remote_file(url: str) -> Source | None:
    store, key = open_object(url)
    if key and not key.endswith("/"):
        with explained(url), suppress(FileNotFoundError):
            return _remote_source(url, store.head(key))
    return None


def _remote_files(folder: str) -> Iterator[Source]:
    store, prefix = open_object(folder)
    bucket = folder.removesuffix(prefix)
    with explained(folder):
        listed = store.list(prefix or None, chunk_size=1000).collect()
    # Web consoles create an empty object for each folder.
    return (_remote_source(bucket + item["path"], item) for item in listed if item["size"])
