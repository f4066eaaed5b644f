"""Moving finished files to where users asked for them, on disk or in an object store."""

import ctypes
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Set
from contextlib import ExitStack, contextmanager, suppress
from itertools import filterfalse
from pathlib import Path

from gramline.core.files import remove
from gramline.storage.formats import PARTITION
from gramline.storage.locations import explained, find_object, is_url, list_objects, open_object
from gramline.storage.writers.destinations import drafting

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2  # Linux's values.


def sizes_at(locations: Collection[str]) -> dict[str, int]:
    """The size of each file that exists, with one listing for each export to an object store."""
    sizes: dict[str, int] = {}
    for folder, wanted in _by_export(filter(is_url, locations)).items():
        if len(wanted) > 1:
            sizes |= {url: item["size"] for url, item in list_objects(folder).items()}
        elif item := find_object(wanted[0]):
            sizes[wanted[0]] = item["size"]
    for location in filterfalse(is_url, locations):
        with suppress(OSError):
            sizes[location] = os.lstat(location).st_size
    return {location: sizes[location] for location in locations if location in sizes}


def _by_export(locations: Iterable[str]) -> dict[str, list[str]]:
    """The files by their folder, or by the one above their `key=value` folders."""
    groups = defaultdict(list)
    for location in locations:
        groups[re.sub(f"(/{PARTITION.pattern})*/[^/]*$", "", location)].append(location)
    return groups


def deliver(files: Mapping[str, Path], obsolete: Collection[str], root: str | None = None) -> None:
    """Moves each file to its location and deletes `obsolete`, a folder at a time where possible.

    `root` changes together with its `key=value` subfolders, which go when they are left empty.
    Every file is drafted before any takes its place, so a failure changes nothing.
    """
    root = root and root.rstrip("/")
    folders: dict[str, dict[str, Path | None]] = defaultdict(dict)
    for location, path in {**dict.fromkeys(obsolete), **files}.items():
        folder = root if root and location.startswith(f"{root}/") else location.rpartition("/")[0]
        folders[folder][location.removeprefix(f"{folder}/")] = path
    with ExitStack() as drafts:
        for folder, changes in folders.items():
            if len(changes) > 1 and _is_replaceable(folder, with_partitions=folder == root):
                drafts.enter_context(_replacing_folder(Path(folder).resolve(), changes))
                continue
            for name, path in changes.items():
                drafts.enter_context(_replacing_file(f"{folder}/{name}", path))
    if root and not is_url(root):
        _remove_emptied(Path(root), folders[root])


def _remove_emptied(root: Path, names: Iterable[str]) -> None:
    subfolders = {folder for name in names for folder in Path(name).parents[:-1]}
    for folder in sorted(subfolders, reverse=True):  # Each comes before the one that holds it.
        with suppress(OSError):
            (root / folder).rmdir()


@contextmanager
def _replacing_file(location: str, path: Path | None) -> Iterator[None]:
    if path:
        with drafting(location) as draft:
            shutil.move(path, draft)
            yield
        return
    yield
    if is_url(location):
        store, key = open_object(location)
        with explained(location), suppress(FileNotFoundError):
            store.delete(key)
    else:
        Path(location).unlink(missing_ok=True)


def _is_replaceable(folder: str, with_partitions: bool) -> bool:
    """Whether another folder can be put in its place.

    One that exists must be the user's own, and hold no folder but the export's partitions.
    """
    if is_url(folder):
        return False
    path = Path(folder or "/").resolve()
    if not path.exists():
        nearest = next(parent for parent in path.parents if parent.exists())
        return nearest.is_dir() and os.access(nearest, os.W_OK)
    if not path.is_dir():
        return False
    subfolders = [entry for entry in path.iterdir() if entry.is_dir()]
    return (
        path.stat().st_uid == os.getuid()
        and not path.is_mount()
        and not Path.cwd().is_relative_to(path)
        and os.access(path, os.W_OK)
        and os.access(path.parent, os.W_OK)
        and all(with_partitions and _is_replaceable_partition(entry) for entry in subfolders)
    )


def _is_replaceable_partition(folder: Path) -> bool:
    is_partition = bool(PARTITION.fullmatch(folder.name)) and not folder.is_symlink()
    return is_partition and _is_replaceable(str(folder), with_partitions=True)


@contextmanager
def _replacing_folder(folder: Path, changes: Mapping[str, Path | None]) -> Iterator[None]:
    """Drafts a folder of the new files and of links to those that stay, and swaps the two."""
    draft = folder.with_name(f".{folder.name}.gramline-draft")
    remove(draft)  # A killed run may have left it.
    draft.mkdir(parents=True)
    try:
        for name, path in changes.items():
            if path:
                shutil.move(path, _with_parents(draft / name))
        yield
        if not folder.exists():
            draft.rename(folder)
        elif not _swap_folders(folder, draft, changes.keys()):
            for name, path in changes.items():
                if path:
                    (draft / name).replace(_with_parents(folder / name))
                else:
                    remove(folder / name)
    finally:
        remove(draft)


def _with_parents(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _files_below(folder: Path) -> set[str]:
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


def _swap_folders(folder: Path, draft: Path, changed: Set[str]) -> bool:
    """Swaps the two atomically with Linux's renameat2. False where the system cannot."""
    staying = _files_below(folder) - changed
    try:
        exchange = ctypes.CDLL(None).renameat2
        for name in staying:
            os.link(folder / name, _with_parents(draft / name), follow_symlinks=False)
        for new in filter(Path.is_dir, [draft, *draft.rglob("*")]):
            if (old := folder / new.relative_to(draft)).exists():
                os.chown(new, -1, old.stat().st_gid)
                shutil.copystat(old, new)
                os.utime(new)
    except (AttributeError, OSError):
        return False
    if exchange(_AT_FDCWD, bytes(draft), _AT_FDCWD, bytes(folder), _RENAME_EXCHANGE):
        return False
    for name in _files_below(draft) - staying - changed:  # Added during the swap.
        (draft / name).rename(_with_parents(folder / name))
    return True
