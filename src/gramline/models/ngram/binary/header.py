"""The start of a binary file, and a cursor that walks through the sections after it."""

import struct
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gramline.core.arrays import ByteArray
from gramline.core.errors import InputError
from gramline.models.common.language.trie import MOST_ORDER

SIGNATURE = b"mmap lm "
_PREAMBLE = b"mmap lm http://kheafield.com/code "
_VERSION = b"format version 5\n"
# Known numbers follow the version, to show the byte order and the sizes of the types.
_START = (_PREAMBLE + _VERSION).ljust(56, b"\0") + struct.pack(
    "<3f3IQ", 0, 1, -0.5, 1, 2**32 - 1, 0, 1
)
# The order, buckets for each entry, the structure, whether words end the file, and a version.
_FIELDS = struct.Struct("<B3xfiB3xI")
PROBING, PROBING_WITH_RESTS, TRIE, QUANTIZED_TRIE, ARRAY_TRIE, QUANTIZED_ARRAY_TRIE = range(6)


def is_binary(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(SIGNATURE)) == SIGNATURE


def damaged(name: str, problem: str) -> InputError:
    return InputError(f"{name} is damaged: {problem}. Copy it again, or run build_binary again.")


@dataclass
class Cursor:
    """Reads a file's sections in turn. Nothing that it gives lies outside the file."""

    name: str
    data: ByteArray
    at: int = 0

    def skip(self, size: int, section: str) -> int:
        """Passes over a section, and gives where it starts."""
        start, self.at = self.at, self.at + size
        if self.at > len(self.data):
            problem = f"it ends at byte {len(self.data):,}, inside {section}, so it was cut short"
            raise damaged(self.name, problem)
        return start

    def take(self, size: int, section: str) -> ByteArray:
        return self.data[self.skip(size, section) : self.at]

    def expect(self, condition: bool | np.bool_, problem: str) -> None:
        if not condition:
            raise damaged(self.name, problem)


@dataclass
class Header:
    counts: list[int]  # Of the n-grams of each length.
    structure: int
    buckets_per_entry: float
    has_words: bool

    @property
    def is_probing(self) -> bool:
        return self.structure < TRIE


def read_header(cursor: Cursor) -> Header:
    _check_version(cursor)
    if cursor.take(len(_START), "its header").tobytes() != _START:
        raise InputError(
            f"{cursor.name} is damaged, or was built on a big-endian or an old 32-bit machine. "
            "Run build_binary again, or use the ARPA file."
        )
    fields = _FIELDS.unpack(cursor.take(_FIELDS.size, "its header").tobytes())
    order, buckets_per_entry, structure, has_words, version = fields
    cursor.expect(2 <= order <= MOST_ORDER, f"its order is {order}, not from 2 to {MOST_ORDER}")
    counts = cursor.take(8 * order, "its header").view("<u8").tolist()
    cursor.skip(-cursor.at % 8, "its header")
    header = Header(counts, structure, buckets_per_entry, bool(has_words))
    is_known = 0 <= structure <= QUANTIZED_ARRAY_TRIE and version == (not header.is_probing)
    cursor.expect(is_known, f"it names the structure {structure}, version {version}")
    cursor.expect(0 < counts[0] < 2**31 - 3, f"it announces {counts[0]:,} words")
    return header


def _check_version(cursor: Cursor) -> None:
    line, ended, _ = cursor.data[len(_PREAMBLE) : 56].tobytes().partition(b"\n")
    if line == b"incomplete":
        raise InputError(f"{cursor.name} is incomplete: build_binary did not finish. Run it again.")
    number = line.removeprefix(b"format version ")
    if ended and number.isdigit() and line + ended != _VERSION:
        raise InputError(
            f"{cursor.name} is in version {int(number)} of KenLM's binary format, and only version "
            "5 can be read. Run a newer build_binary, or use the ARPA file."
        )
