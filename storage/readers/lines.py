"""Bytes as lines, and as Arrow arrays of them that copy nothing."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gramline.core.arrays import Array, Int64Array, string_bytes, strings_from


class Block(NamedTuple):
    """Whole lines, each with its line break. Only LF ends one."""

    data: bytes
    offsets: Int64Array  # Where each line starts, and where the last ends.
    line: int  # The number of the first, counting from 1 where the reading starts.

    @property
    def numbers(self) -> Int64Array:
        return np.arange(self.line, self.line + len(self.offsets) - 1)

    def after(self, lines: bytes) -> "Block":
        """With some lines before it, which is quicker than finding every line break again."""
        before = block_of(lines).offsets
        offsets = np.append(before[:-1], self.offsets + len(lines))
        return Block(lines + self.data, offsets, self.line - len(before) + 1)


def positions(data: bytes, byte: bytes) -> Int64Array:
    return np.flatnonzero(np.frombuffer(data, np.uint8) == ord(byte))


def block_of(data: bytes, line: int = 1) -> Block:
    return Block(data, np.append(0, positions(data, b"\n") + 1), line)


def pieces_of(data: bytes, offsets: Array) -> pa.Array:
    """The bytes between each offset and the next, as `binary`."""
    return strings_from(np.frombuffer(data, np.uint8), offsets).view(pa.binary())


def without_line_ends(rows: pa.Array) -> pa.Array:
    """Rows that each end with LF or CRLF, as text without it."""
    data, offsets = string_bytes(rows)
    ends = offsets[1:] - 1
    ends -= data[ends - 1] == ord("\r")
    edges = np.repeat(offsets, 2)[:-1]
    edges[1::2] = ends
    return strings_from(data, edges)[::2]


def is_utf8(data: bytes | memoryview) -> bool:
    try:
        strings_from(np.frombuffer(data, np.uint8), np.array([0, len(data)])).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True
