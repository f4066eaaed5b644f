"""Identities of work: equal for equal inputs, so that work already done is skipped."""

import hashlib
import os
from pathlib import Path

import msgspec
import xxhash

_encode = msgspec.json.Encoder(order="deterministic").encode


def identity(*values: object) -> str:
    return xxhash.xxh3_64_hexdigest(_encode(values))


def content_identity(path: Path) -> str:
    """The identity of a file's bytes, or of all the files in a folder."""
    if path.is_dir():
        return identity({child.name: content_identity(child) for child in path.iterdir()})
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_64).hexdigest()


def random_id() -> str:
    """A new name for a file or a record, of 16 hexadecimal digits."""
    return os.urandom(8).hex()
