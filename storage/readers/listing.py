"""The files that a path, folder or glob names, on disk or in an object store."""

import os
import re
import stat
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from gramline.core.errors import InputError
from gramline.storage.formats import NAMES_REMEMBERED
from gramline.storage.locations import (
    Location,
    find_object,
    is_url,
    list_objects,
    normalized,
    open_file,
)

# Hidden files, and what editors, downloads, file managers, Spark and exports leave beside data.
_NOT_DATA = re.compile(
    r"(^|/)(\.|~\$|__MACOSX/|__pycache__/|_temporary/|_committed_|_started_)"
    r"|(~|\.(tmp|temp|part|partial|filepart|crdownload|swp|bak|lock|crc)|\._COPYING_)$"
    r"|(^|/)(#.*#|_SUCCESS|_(common_)?metadata|_manifest(\.json)?|Thumbs\.db|desktop\.ini)$",
    re.IGNORECASE,
)
_TABLE_LOG = re.compile(r"(^|/)(_delta_log/\d{20}\.|metadata/(v\d+|\d+-[\w-]+)\.metadata\.json$)")
_DOCUMENTATION = re.compile(r"(^|/)(README|LICEN[CS]E)(\.\w+)?$")
_MANIFEST_START = re.compile(rb'\{\s+"export": ".*",\s+"rows": \d+,\s+"files": ')
_WILDCARD = re.compile(r"[*?]|\[.+\]")


class Source(NamedTuple):
    """A file as it was listed, or a pair of parallel files."""

    name: str
    location: str
    size: int = 0
    stamp: str = ""  # Changes when the file does, and may at other times.
    sides: tuple["Source", ...] = ()  # Source and target; only one while its partner is missing.
    is_pipe: bool = False
    modified: float = 0.0  # In seconds since 1970.


def matches(pattern: Location, base: Path) -> list[Source]:
    """In order of name. A file that is named outright is never skipped, nor read as a glob."""
    text = normalized(pattern)
    if text == "-":
        return [Source("standard input", "-", is_pipe=True)]
    if not (remote := is_url(text)):
        text = Path(os.path.expanduser(text)).as_posix()  # noqa: PTH111
    path = (base / text).absolute()
    if not (remote and "*" in text) and (
        file := refreshed(Source(text, text if remote else str(path)))
    ):
        return [file]
    if (wild := _WILDCARD.search(text)) and (remote or not os.path.isdir(path)):  # noqa: PTH112
        split = text.rfind("/", 0, wild.start()) + 1
        folder, glob = text[:split], text[split:]
    else:
        folder, glob = text.rstrip("/") + "/", "**"
    folder, regex = folder.removeprefix("./"), _regex_of(glob)
    ends_wild = glob.endswith("*")
    files = sorted(
        source
        for source in (_remote_files(folder) if remote else _local_files(folder, base, glob))
        if _is_data(source.name[len(folder) :], regex, ends_wild) and not _is_manifest(source)
    )
    suspects = [f.name for f in files if "_delta_log/" in f.name or "metadata/" in f.name]
    if log := next(filter(_TABLE_LOG.search, suspects), None):
        raise InputError(
            f"{log} belongs to a Delta or Iceberg table, whose files also hold rows that were "
            "deleted or replaced. Write the table's current rows to Parquet, and read that."
        )
    return files


@lru_cache(NAMES_REMEMBERED)
def _is_data(relative: str, regex: str, ends_wild: bool) -> bool:
    if _NOT_DATA.search(relative) or (ends_wild and _DOCUMENTATION.search(relative)):
        return False
    return bool(re.fullmatch(regex, relative, re.DOTALL))


def _is_manifest(file: Source) -> bool:
    """Whether it describes one of Gramline's exports. Other people's data has such names too."""
    if file.name.endswith(".manifest.json"):
        with suppress(OSError, InputError), open_file(file.location, file.size) as stream:
            return bool(_MANIFEST_START.match(stream.read(1024)))
    return False


def refreshed(source: Source) -> Source | None:
    """The file or pair as it is now, or None if it has gone."""
    if source.sides:
        sides = list(filter(None, map(refreshed, source.sides)))
        return pair_of(sides) if len(sides) == len(source.sides) else None
    if is_url(source.location):
        listed = find_object(source.location)
        return _remote_source(source.location, listed) if listed else None
    with suppress(OSError, ValueError):
        if not stat.S_ISDIR((status := os.stat(source.location)).st_mode):  # noqa: PTH116
            return _local_source(source.name, source.location, status)
    return None


def pair_of(sides: list[Source]) -> Source:
    return Source(
        name=" + ".join(side.name for side in sides),
        location=" + ".join(side.location for side in sides),
        size=sum(side.size for side in sides),
        stamp=" + ".join(side.stamp for side in sides),
        sides=tuple(sides),
        is_pipe=any(side.is_pipe for side in sides),
        modified=max(side.modified for side in sides),
    )


def _regex_of(glob: str) -> str:
    """`**` crosses folders, and `*`, `?` and `[...]` do not."""
    wild = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}

    def translate(match: re.Match[str]) -> str:
        if match[1] is None:
            return wild.get(match[0]) or re.escape(match[0])
        members = re.escape(match[2]).replace(r"\-", "-")
        return f"[^/{members}]" if match[1] else f"[{members}]"

    try:
        return re.compile(re.sub(r"(?s)\*\*/?|\[(!?)([^]/]+)\]|.", translate, glob)).pattern
    except re.error:
        raise InputError(f'The pattern "{glob}" has a bad range between [ and ].') from None


def _local_source(name: str, path: str, status: os.stat_result) -> Source:
    if not name.isascii():
        name = os.fsencode(name).decode(errors="backslashreplace")
    # Programs can put the mtime back after they write, as `cp -p` does, but not the ctime.
    stamp, is_pipe = f"{status.st_mtime_ns}-{status.st_ctime_ns}", not stat.S_ISREG(status.st_mode)
    return Source(name, path, status.st_size, stamp, (), is_pipe, status.st_mtime)


def _local_files(
    folder: str, base: Path, glob: str, ancestors: frozenset[Path] = frozenset()
) -> Iterator[Source]:
    path = (base / folder).absolute()
    # A link may lead back to a folder that holds it.
    if not os.path.isdir(path) or path.resolve() in ancestors:  # noqa: PTH112
        return
    ancestors |= {path.resolve()}
    step, _, rest = glob.partition("/")
    try:
        entries = list(os.scandir(path))
    except OSError as error:
        raise InputError(f"Cannot list {folder or '.'}: {error.strerror}.") from None
    for entry in entries:
        if entry.is_file():
            try:
                status = entry.stat()
            except FileNotFoundError:  # Files come and go in a landing folder.
                continue
            yield _local_source(folder + entry.name, entry.path, status)
        elif entry.is_dir() and not _NOT_DATA.search(entry.name + "/"):
            if "**" in step:
                yield from _local_files(f"{folder}{entry.name}/", base, "**", ancestors)
            elif rest and re.fullmatch(_regex_of(step), entry.name):
                yield from _local_files(f"{folder}{entry.name}/", base, rest, ancestors)


def _remote_source(url: str, listed: Mapping[str, Any]) -> Source:
    stamp, modified = (listed["e_tag"] or "").strip('"'), listed["last_modified"].timestamp()
    return Source(url, url, listed["size"], stamp, modified=modified)


def _remote_files(folder: str) -> Iterator[Source]:
    # Web consoles create an empty object for each folder.
    return (_remote_source(url, item) for url, item in list_objects(folder).items() if item["size"])
