"""The files that hold the ledger: manifests, the bases that replace old ones, and a checkpoint."""

import re
import uuid
from collections.abc import Iterable
from typing import TypeVar

import msgspec
import xxhash

from gramline.core.errors import InputError
from gramline.storage.store.ledger import Change, Ledger
from gramline.storage.store.objects import Damaged, Objects

FORMAT = 2  # Format 1 lacks some fields and tables, which have defaults.
CHECKPOINT = "checkpoint.json"
T = TypeVar("T")

# A change names the tables that it drops from, and some are stored under other names.
_STORED_NAMES = {table.name: table.encode_name for table in msgspec.structs.fields(Ledger)}
_TABLE_NAMES = {stored: name for name, stored in _STORED_NAMES.items()}


class _Envelope(msgspec.Struct):
    format: int
    number: int
    writer: str
    checksum: str
    body: msgspec.Raw


def manifest_key(number: int) -> str:
    return f"manifests/{number:010}.json"


def base_key(last_void: int) -> str:
    """A base holds the whole ledger. Its name says that manifests up to that number are void."""
    return f"bases/{last_void:010}.json"


def numbers_in(objects: Objects, folder: str) -> list[int]:
    """Those of the `manifests` or the `bases`, in order."""
    names = (re.fullmatch(rf"{folder}/(\d+)\.json", key) for key in objects.names(folder))
    return sorted(int(name[1]) for name in names if name)


def encode(number: int, value: Change | Ledger) -> bytes:
    if isinstance(value, Change):
        value = Change(value.put, {_STORED_NAMES[name]: keys for name, keys in value.drop.items()})
    body = msgspec.json.encode(value)
    envelope = _Envelope(
        FORMAT, number, uuid.uuid4().hex, _checksum(number, body), msgspec.Raw(body)
    )
    return msgspec.json.encode(envelope)


def decode(objects: Objects, key: str, content: bytes, kind: type[T]) -> tuple[int, T]:
    try:
        envelope = msgspec.json.decode(content, type=_Envelope)
        if envelope.format > FORMAT:
            raise InputError(
                f"{objects.location} is in store format {envelope.format}, and this "
                f"Gramline reads up to format {FORMAT}. Upgrade Gramline."
            )
        if envelope.checksum != _checksum(envelope.number, bytes(envelope.body)):
            raise beyond_repair(objects, key, "its checksum does not match")
        if kind is Change and key != manifest_key(envelope.number):
            raise beyond_repair(objects, key, f"it holds manifest {envelope.number}")
        value = msgspec.json.decode(envelope.body, type=kind)
        if isinstance(value, Change):
            value.drop = {_TABLE_NAMES.get(name, name): keys for name, keys in value.drop.items()}
        return envelope.number, value
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise beyond_repair(objects, key, str(error)) from None


def beyond_repair(objects: Objects, key: str, cause: str) -> Damaged:
    """Going on without a commit could undo a `forget`, a discard or a rollback."""
    return Damaged(f"{objects.url(key)} is damaged: {cause}. Restore the store from a backup.")


def _checksum(number: int, body: bytes) -> str:
    return xxhash.xxh3_64_hexdigest(body, number % 2**64)


def combined(changes: Iterable[Change]) -> Change:
    """One change that does what they do in turn, so that the ledger is copied only once."""
    whole = Change()
    for change in changes:
        for name, keys in change.drop.items():
            whole.drop.setdefault(name, []).extend(keys)
            for key in keys:
                getattr(whole.put, name, {}).pop(key, None)
        for name in Ledger.__struct_fields__:
            if records := getattr(change.put, name):
                getattr(whole.put, name).update(records)
    return whole
