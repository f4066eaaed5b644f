"""Tells what has become of a corpus's files: new, grown, rewritten, renamed, touched or gone."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal

import msgspec
import xxhash
from msgspec.structs import replace

from gramline.core.errors import InputError
from gramline.core.identity import random_id
from gramline.storage.locations import open_file
from gramline.storage.readers import Source
from gramline.storage.readers.listing import refreshed
from gramline.storage.store import ledger

HEAD_BYTES = 64
_HEAD_DIGITS = 16
_PIECE_BYTES = 4 << 20


class Arrival(msgspec.Struct, frozen=True):
    """A file with rows to read, from byte `start` on."""

    file: Source
    key: str  # Of its record.
    why: Literal["is new", "was rewritten", "has grown", "is to be read another way", "is reread"]
    known: ledger.SourceRecord | None = None  # Its record, if it begins with the bytes read before.
    start: int = 0
    namesake: str | None = None  # The key of the record whose name it has taken.
    is_partial: bool = False  # The file goes on past `file.size`, which is the end of a row.


class Inventory(msgspec.Struct, frozen=True):
    """How a corpus's files differ from their records."""

    arrivals: list[Arrival]
    updated: dict[str, ledger.SourceRecord]  # Records that change with no row changing.
    gone: list[str]  # Records whose content is in no file now.
    unfinished: list[Arrival] = []  # Files that are still being written, and cannot be read yet.


def sides_of(file: Source) -> tuple[Source, ...]:
    return file.sides or (file,)


def sizes_of(file: Source) -> list[int]:
    return [side.size for side in file.sides] if file.sides else [file.size]


def digest_of(file: Source, sizes: Sequence[int]) -> str:
    hasher = xxhash.xxh3_128()
    for side, size in zip(sides_of(file), sizes, strict=False):
        with open_file(side.location, side.size) as stream:
            while size and (piece := stream.read(min(size, _PIECE_BYTES))):
                hasher.update(piece)
                size -= len(piece)
    return hasher.hexdigest()


def head_of(file: Source) -> str:
    return digest_of(file, [HEAD_BYTES])[:_HEAD_DIGITS]


def head_and_digest_of(file: Source) -> tuple[str, str]:
    """A small file is opened only once for both."""
    if file.sides or not HEAD_BYTES <= file.size <= _PIECE_BYTES:
        return head_of(file), digest_of(file, sizes_of(file))
    with open_file(file.location, file.size) as stream:
        content = stream.read(file.size)
    head, digest = map(xxhash.xxh3_128_hexdigest, (content[:HEAD_BYTES], content))
    return head[:_HEAD_DIGITS], digest


def held_still(file: Source, digest: str | None) -> bool:
    """Whether what was listed is still there. With the `digest` it had, it may have grown since."""
    now = refreshed(file)
    if now and (sizes_of(now), now.stamp) == (sizes_of(file), file.stamp):
        return True
    with suppress(OSError, InputError):
        return digest == digest_of(file, sizes_of(file))
    return False


def compare_listing(
    files: Iterable[Source], records: Mapping[str, ledger.SourceRecord], reading: str
) -> tuple[list[Source], dict[str, ledger.SourceRecord]]:
    """The files that are not as recorded, and the records that no file is as. It opens no file."""
    key_by_name, unclaimed, changed = _keys_by_name(records), dict(records), []
    for file in files:
        record = records.get(key_by_name.get(file.name, ""))
        listed = sizes_of(file), file.stamp, reading
        if record and not record.reread and (record.sizes, record.stamp, record.reading) == listed:
            del unclaimed[key_by_name[file.name]]
        else:
            changed.append(file)
    return changed, unclaimed


def _keys_by_name(records: Mapping[str, ledger.SourceRecord]) -> dict[str, str]:
    return {record.name: key for key, record in records.items() if not record.replaced}


def take_inventory(
    files: Iterable[Source], records: Mapping[str, ledger.SourceRecord], reading: str
) -> Inventory:
    """Compares files with their records. It opens only those whose size or stamp has changed."""
    changed, unclaimed = compare_listing(files, records, reading)
    key_by_name = _keys_by_name(records) if changed else {}
    claims = _claims(changed, key_by_name, unclaimed)
    for key in claims.values():
        del unclaimed[key]

    result = Inventory([], {}, list(unclaimed))
    for file in changed:
        namesake = key_by_name.get(file.name)
        if namesake in unclaimed:
            result.updated[namesake] = replace(records[namesake], replaced=True)
        else:
            namesake = None  # Its content has moved to another name, as a rotated log's does.
        if file.name not in claims:
            why: Any = "was rewritten" if file.name in key_by_name else "is new"
            result.arrivals.append(Arrival(file, random_id(), why, namesake=namesake))
            continue
        key = claims[file.name]
        record = records[key]
        if record.reading != reading:
            result.arrivals.append(Arrival(file, key, "is to be read another way", record))
        elif record.reread:
            result.arrivals.append(Arrival(file, key, "is reread", record))
        elif sizes_of(file) != record.sizes:
            start = 0 if record.compare_whole or record.replaced else record.complete or 0
            result.arrivals.append(Arrival(file, key, "has grown", record, start, namesake))
        else:
            result.updated[key] = replace(
                record,
                name=file.name,
                stamp=file.stamp,
                replaced=False,
                # The file has been other content meanwhile, whose rows may be appended next.
                compare_whole=record.compare_whole or record.replaced,
            )
    return result


def _claims(
    files: list[Source], key_by_name: Mapping[str, str], records: Mapping[str, ledger.SourceRecord]
) -> dict[str, str]:
    """For each file that begins with the bytes of one of the records, that record's key."""
    claims = {}
    for file in files:
        key = key_by_name.get(file.name, "")
        if key in records and _begins_with(file, records[key]):
            claims[file.name] = key
    # Content may have moved to another name, and grown on the way.
    claimed, keys_by_head = set(claims.values()), defaultdict(list)
    for key, record in records.items():
        if key not in claimed and any(record.sizes):
            keys_by_head[record.head].append(key)
    for file in files if keys_by_head else ():
        with suppress(OSError, InputError):  # Reading it will say what is wrong.
            candidates = [] if file.name in claims else keys_by_head.get(head_of(file), [])
            if match := next((k for k in candidates if _begins_with(file, records[k])), None):
                claims[file.name] = match
                candidates.remove(match)
    return claims


def _begins_with(file: Source, record: ledger.SourceRecord) -> bool:
    sizes = sizes_of(file)
    if len(sizes) != len(record.sizes) or any(map(int.__lt__, sizes, record.sizes)):
        return False
    with suppress(OSError, InputError):
        return digest_of(file, record.sizes) == record.digest
    return False
