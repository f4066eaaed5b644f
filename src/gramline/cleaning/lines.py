"""The lines of a batch's texts, as one Arrow array."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import (
    Array,
    BoolArray,
    Float64Array,
    Int64Array,
    UInt64Array,
    lists_from,
    offsets_of,
    owners_of,
    string_bytes,
)
from gramline.kernels.hashing import hash_pieces


class Lines(NamedTuple):
    texts: pa.Array
    rows: Int64Array  # The row that each line is in.
    row_count: int

    @classmethod
    def of(cls, texts: pa.Array) -> Self:
        """A null text has one empty line."""
        split = pc.split_pattern(texts.fill_null(""), "\n")
        return cls(split.flatten(), owners_of(split.offsets.to_numpy()), len(texts))

    def filter(self, chosen: BoolArray) -> Self:
        return self._replace(texts=self.texts.filter(chosen), rows=self.rows[chosen])

    def per_row(self, values: Array | None = None) -> Float64Array:
        """For each row, the sum of its lines' values, or the number of its lines."""
        return np.bincount(self.rows, values, self.row_count).astype(np.float64)

    def joined(self) -> pa.Array:
        return pc.binary_join(lists_from(self.texts, offsets_of(self.per_row().astype(int))), "\n")


def hash_strings(strings: pa.Array) -> UInt64Array:
    hashes = np.zeros(len(strings), np.uint64)
    hash_pieces(*string_bytes(strings), hashes)
    return hashes


def repeats(hashes: UInt64Array, rows: Int64Array) -> BoolArray:
    """Which items have the hash of an earlier item of their row."""
    repeated = np.ones(len(hashes), np.bool_)
    repeated[np.unique(hashes + rows.astype(np.uint64), return_index=True)[1]] = False
    return repeated


def rewrite(
    strings: pa.Array, pattern: str, change: Callable[[pa.Array], pa.Array | list[str]]
) -> pa.Array:
    """Changes the strings that a pattern matches. RE2 finds them fast, so `change` can be slow."""
    found = pc.match_substring_regex(strings, pattern).fill_null(False)
    if not found.true_count:
        return strings
    return pc.replace_with_mask(
        strings, found, pa.array(change(strings.filter(found)), strings.type)
    )


def rewrite_lines(texts: pa.Array, pattern: str, change: Callable[[str], str]) -> pa.Array:
    """Changes each line that a pattern matches."""

    def in_texts(found: pa.Array) -> pa.Array:
        lines = Lines.of(found)
        changed = rewrite(lines.texts, pattern, lambda some: list(map(change, some.to_pylist())))
        return lines._replace(texts=changed).joined()

    return rewrite(texts, pattern, in_texts)
