"""Moving finished files to where users asked for them, on disk or in an object store."""

import ctypes
import os
import shutil
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Set
from contextlib import ExitStack, contextmanager, suppress
from itertools import filterfalse
from pathlib import Path

from gramline.core.files import remove
from gramline.storage.locations import explained, is_url, open_object
from gramline.storage.writers.destinations import drafting

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2  # Linux's values.


def sizes_at(locations: Collection[str]) -> dict[str, int]:
    """The size of each file that exists, with one listing for each folder of an object store."""
    sizes: dict[str, int] = {}
    for folder in {location.rpartition("/")[0] for location in locations if is_url(location)}:
        store, prefix = open_object(folder)
        with explained(folder):
            listed = store.list_with_delimiter(prefix or None)["objects"]
        sizes |= {f"{folder}/{item['path'].rpartition('/')[2]}": item["size"] for item in listed}
    for location in filterfalse(is_url, locations):
        with suppress(OSError):
            sizes[location] = os.lstat(location).st_size
    return sizes


def deliver(files: Mapping[str, Path], obsolete: Collection[str]) -> None:
    """Moves each file to its location and deletes `obsolete`, a folder at a time where possible.

    Every file is drafted before any takes its place, so a failure changes nothing.
    """
    folders: dict[str, dict[str, Path | None]] = defaultdict(dict)
    for location, path in {**dict.fromkeys(obsolete), **files}.items():
        folder, _, name = location.rpartition("/")
        folders[folder][name] = path
    with ExitStack() as drafts:
        for folder, changes in folders.items():
            if len(changes) > 1 and _is_replaceable(folder):
                drafts.enter_context(_replacing_folder(Path(folder).resolve(), changes))
                continue
            for name, path in changes.items():
                drafts.enter_context(_replacing_file(f"{folder}/{name}", path))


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


def _is_replaceable(folder: str) -> bool:
    """Whether it is new, or is the user's, holds only files and is in a writable folder."""
    if is_url(folder):
        return False
    path = Path(folder or "/").resolve()
    if not path.exists():
        nearest = next(parent for parent in path.parents if parent.exists())
        return nearest.is_dir() and os.access(nearest, os.W_OK)
    return (
        path.is_dir()
        and path.stat().st_uid == os.getuid()
        and not path.is_mount()
        and not Path.cwd().is_relative_to(path)
        and os.access(path, os.W_OK)
        and os.access(path.parent, os.W_OK)
        and not any(entry.is_dir() for entry in path.iterdir())
    )


@contextmanager
def _replacing_folder(folder: Path, changes: Mapping[str, Path | None]) -> Iterator[None]:
    """Drafts a folder of the new files and of links to those that stay, and swaps the two."""
    draft = folder.with_name(f".{folder.name}.gramline-draft")
    remove(draft)  # A killed run may have left it.
    draft.mkdir(parents=True)
    try:
        for name, path in changes.items():
            if path:
                shutil.move(path, draft / name)
        yield
        if not folder.exists():
            draft.rename(folder)
        elif not _swap_folders(folder, draft, changes.keys()):
            for name, path in changes.items():
                if path:
                    (draft / name).replace(folder / name)
                else:
                    remove(folder / name)
    finally:
        remove(draft)


def _swap_folders(folder: Path, draft: Path, changed: Set[str]) -> bool:
    """Swaps the two atomically with Linux's renameat2. False where the system cannot."""
    staying = {entry.name for entry in folder.iterdir()} - changed
    try:
        exchange = ctypes.CDLL(None).renameat2
        for name in staying:
            os.link(folder / name, draft / name, follow_symlinks=False)
        os.chown(draft, -1, folder.stat().st_gid)
        shutil.copystat(folder, draft)
    except (AttributeError, OSError):
        return False
    os.utime(draft)
    if exchange(_AT_FDCWD, bytes(draft), _AT_FDCWD, bytes(folder), _RENAME_EXCHANGE):
        return False
    for entry in draft.iterdir():
        if entry.name not in staying and entry.name not in changed:  # Added during the swap.
            entry.rename(folder / entry.name)
    return True
