"""Tells what has become of a corpus's files: new, grown, rewritten, renamed, touched or gone."""

import re
import time
import uuid
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
import xxhash
from msgspec.structs import replace

from gramline.core.errors import InputError
from gramline.storage.locations import is_url, open_file
from gramline.storage.readers import Source
from gramline.storage.readers.listing import matches
from gramline.storage.store import ledger

HEAD_BYTES = 64


class Arrival(msgspec.Struct, frozen=True):
    """A file with rows to read, from byte `start` on."""

    file: Source
    key: str  # Of its record.
    why: str
    known: ledger.Source | None = None  # The record that it continues, or whose rows it replaces.
    start: int = 0


class Survey(msgspec.Struct, frozen=True):
    arrivals: list[Arrival]
    updated: dict[str, ledger.Source]  # Records that change with no row changing.
    gone: list[str]  # Records whose content is in no file now.


def sides_of(file: Source) -> tuple[Source, ...]:
    return file.sides or (file,)


def sizes_of(file: Source) -> list[int]:
    return [side.size for side in sides_of(file)]


def changed_at(file: Source) -> float:
    """An object store's listing gives no time, so its files arrive when they are first seen."""
    if is_url(file.location):
        return time.time()
    return max(int(side.stamp) for side in sides_of(file)) / 1e9


def digest_of(file: Source, sizes: Sequence[int]) -> str:
    hasher = xxhash.xxh3_128()
    for side, size in zip(sides_of(file), sizes, strict=False):
        with open_file(side.location, side.size) as stream:
            while size and (piece := stream.read(min(size, 4 << 20))):
                hasher.update(piece)
                size -= len(piece)
    return hasher.hexdigest()


def head_of(file: Source) -> str:
    return digest_of(file, [HEAD_BYTES])[:16]


def held_still(file: Source, digest: str | None) -> bool:
    """Whether what was listed is still there. With the `digest` it had, it may have grown since."""
    now = [found for side in sides_of(file) for found in matches(side.location, Path())]
    if [(s.size, s.stamp) for s in now] == [(s.size, s.stamp) for s in sides_of(file)]:
        return True
    with suppress(OSError, InputError):
        return digest == digest_of(file, sizes_of(file))
    return False


def survey(files: Iterable[Source], records: Mapping[str, ledger.Source], reading: str) -> Survey:
    """Opens only the files whose size or stamp has changed."""
    by_name = {record.name: key for key, record in records.items() if not record.replaced}
    unclaimed, changed = dict(records), []
    for file in sorted((file for file in files if file.size), key=_order):
        record = records.get(by_name.get(file.name, ""))
        listed = sizes_of(file), file.stamp, reading
        if record and (record.sizes, record.stamp, record.reading) == listed:
            del unclaimed[by_name[file.name]]
        else:
            changed.append(file)

    claims = {}
    for file in changed:
        if (key := by_name.get(file.name)) and _begins_with(file, records[key]):
            claims[file.name] = key
            del unclaimed[key]
    # Content may have moved to another name, and grown on the way, as a rotated log does.
    by_head = defaultdict(list)
    for key, record in unclaimed.items():
        by_head[record.head].append(key)
    for file in changed if unclaimed else ():
        with suppress(OSError, InputError):  # Reading it will say what is wrong.
            for key in by_head.get(head_of(file), ()) if file.name not in claims else ():
                if key in unclaimed and _begins_with(file, records[key]):
                    claims[file.name] = key
                    del unclaimed[key]
                    break

    found = Survey([], {}, list(unclaimed))
    for file in changed:
        own = by_name.get(file.name)
        if own in unclaimed:
            found.updated[own] = replace(records[own], replaced=True)
        if file.name not in claims:
            why = "was rewritten" if own else "is new"
            found.arrivals.append(Arrival(file, uuid.uuid4().hex[-16:], why))
            continue
        key = claims[file.name]
        record = records[key]
        if record.reading != reading:
            found.arrivals.append(Arrival(file, key, "is to be read another way", record))
        elif sizes_of(file) != record.sizes:
            found.arrivals.append(Arrival(file, key, "has grown", record, record.complete or 0))
        else:
            found.updated[key] = replace(record, name=file.name, stamp=file.stamp, replaced=False)
    return found


def _begins_with(file: Source, record: ledger.Source) -> bool:
    sizes = sizes_of(file)
    if len(sizes) != len(record.sizes) or any(map(int.__lt__, sizes, record.sizes)):
        return False
    with suppress(OSError, InputError):
        return digest_of(file, record.sizes) == record.digest
    return False


def _order(file: Source) -> tuple[int, list[str]]:
    """By day, and then by name with numbers in their order, so that a copy sorts alike."""
    day = 0 if is_url(file.location) else int(changed_at(file) // 86400)
    return day, [
        piece.zfill(24) if piece.isdigit() else piece for piece in re.split(r"(\d+)", file.name)
    ]
