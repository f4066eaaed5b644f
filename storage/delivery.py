"""Moving finished files to where users asked for them, on disk or in an object store."""

import os
import shutil
from collections.abc import Collection, Mapping
from contextlib import ExitStack, suppress
from itertools import filterfalse
from pathlib import Path

from gramline.storage.locations import explained, is_url, open_object
from gramline.storage.writers.destinations import drafting


def sizes_at(locations: Collection[str]) -> dict[str, int]:
    """The size of each file that exists, with one listing for each folder of an object store."""
    sizes: dict[str, int] = {}
    for folder in {location.rpartition("/")[0] for location in locations if is_url(location)}:
        store, prefix = open_object(folder)
        with explained(folder):
            listed = store.list_with_delimiter(prefix or None)["objects"]
        sizes |= {f"{folder}/{found['path'].rpartition('/')[2]}": found["size"] for found in listed}
    for location in filterfalse(is_url, locations):
        with suppress(OSError):
            sizes[location] = os.lstat(location).st_size
    return sizes


def deliver(files: Mapping[str, Path], obsolete: Collection[str]) -> None:
    """Every file is drafted before any takes its place, so a failure changes nothing."""
    with ExitStack() as drafts:
        for location, path in files.items():
            draft = drafts.enter_context(drafting(location))
            shutil.move(path, draft)
    for location in obsolete:
        if is_url(location):
            store, key = open_object(location)
            with explained(location), suppress(FileNotFoundError):
                store.delete(key)
        else:
            Path(location).unlink(missing_ok=True)
