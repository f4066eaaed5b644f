"""A delivery counts once: a file that comes again stores only the rows that it has not brought.

The batches of a file, under all the names and forms that it has come in, are its *lineage*. A batch
keeps the hashes of the rows that it left out, so that it can take them over if the batch that
holds them is discarded.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from gramline.core.arrays import BoolArray, Int64Array, UInt64Array, offsets_of
from gramline.core.threads import parallel_map
from gramline.kernels.hashing import hash_pieces
from gramline.models.common.row_hashes import row_bytes
from gramline.storage.cells import as_text
from gramline.storage.store.aliases import column_at
from gramline.storage.store.ledger import Batch, Part, Repeats
from gramline.storage.store.objects import Objects
from gramline.storage.store.parts import CONTENT, filtered_part, read_table, write_part, write_table
from gramline.workspace.row_keys import reject_hashes

_NONE = np.zeros(0, np.uint64)


def counts_in(values: UInt64Array, ordered: Iterable[UInt64Array]) -> Int64Array:
    """How often each value is in some sorted arrays."""
    counts = np.zeros(len(values), np.int64)
    for array in ordered:
        counts += np.searchsorted(array, values, "right") - np.searchsorted(array, values)
    return counts


def _ranks(values: UInt64Array) -> Int64Array:
    """For each value, how many equal ones come before it."""
    order = np.argsort(values, kind="stable")
    ranks = np.empty(len(values), np.int64)
    ranks[order] = np.arange(len(values)) - np.searchsorted(values[order], values[order])
    return ranks


class RowComparer:
    """Batches up to `last_old` do not change while it is used, so it sorts their hashes once."""

    def __init__(self, objects: Objects, last_old: int = 0) -> None:
        self._objects, self._last_old = objects, last_old
        self._sorted = lru_cache(maxsize=64)(self._sort)

    def _hashes(self, file: str, columns: Sequence[str]) -> UInt64Array:
        """Of each row's content and `columns`. The number 1 equals 1.0, as dumps differ in that."""
        table = read_table(self._objects, file, {CONTENT, *columns})
        hashes: UInt64Array = table[CONTENT].to_numpy().copy()
        for name in columns:
            column = column_at(table, name)
            if column is None:
                column = pa.nulls(len(table), pa.string())
            text = (
                column.cast(pa.string()) if pa.types.is_floating(column.type) else as_text(column)
            )
            hash_pieces(*row_bytes(text), hashes)
        return hashes

    def _all_hashes(self, files: Iterable[str], columns: Sequence[str]) -> UInt64Array:
        return np.concatenate([_NONE, *parallel_map(lambda f: self._hashes(f, columns), files)])

    def _sort(self, files: tuple[str, ...], columns: tuple[str, ...]) -> UInt64Array:
        return np.sort(self._all_hashes(files, columns))

    def settled(self, batch: Batch, earlier: Sequence[Batch]) -> tuple[Batch, list[Batch]]:
        """The batch with just the rows that the `earlier` ones of its lineage do not account for.

        A discarded batch accounts for its rows only if all of them have come again, since the file
        has then not been corrected. Such batches are given too.
        """
        earlier = [other for other in earlier if other.parts]
        columns = tuple(batch.repeats.columns if batch.repeats else _shared_columns(batch, earlier))
        stored = self._all_hashes((part.file for part in batch.parts), columns)
        left_out = _NONE
        if batch.repeats and batch.repeats.file:
            left_out = read_table(self._objects, batch.repeats.file)[0].to_numpy()
        delivered = np.concatenate([left_out, stored])
        ordered = np.sort(delivered)

        def sorted_hashes(batches: Iterable[Batch], tails: bool = True) -> UInt64Array:
            files = (p.file for other in batches for p in other.parts if tails or not p.tail)
            return self._sorted(tuple(files), columns)

        present = [other for other in earlier if not other.discarded]
        brought = [sorted_hashes(other for other in present if other.number <= self._last_old)]
        brought += [sorted_hashes([other]) for other in present if other.number > self._last_old]
        lost = sum(map(len, brought)) - int(
            (_ranks(delivered) < counts_in(delivered, brought)).sum()
        )
        corrected: list[Batch] = []
        uncorrected: list[Batch] = []
        for other in (other for other in earlier if other.discarded):
            rows = sorted_hashes([other], tails=False)
            rows = rows if len(rows) else sorted_hashes([other])
            (uncorrected if counts_in(rows, [ordered]).all() else corrected).append(other)
        brought += [sorted_hashes([other]) for other in uncorrected]

        wanted = _ranks(delivered) >= counts_in(delivered, brought)
        parts = self._filtered(batch.parts, wanted[len(left_out) :])
        missing = np.sort(left_out[wanted[: len(left_out)]])
        for part in (part for other in corrected for part in other.parts if len(missing)):
            hashes = self._hashes(part.file, columns)
            taken = _ranks(hashes) < counts_in(hashes, [missing])
            if taken.any():
                parts.append(self._copied(part, taken))
                missing = missing[_ranks(missing) >= counts_in(missing, [np.sort(hashes[taken])])]
        repeated = np.sort(np.concatenate([delivered[~wanted], missing]))
        if batch.repeats and np.array_equal(repeated, np.sort(left_out)):
            return batch, uncorrected
        file = None
        if len(repeated):
            file = write_table(self._objects, "repeats", pa.table({"hash": repeated}))
        repeats = Repeats(len(repeated), file, list(columns))
        lost = batch.lost if batch.repeats else lost
        return replace(batch, parts=parts, repeats=repeats, lost=lost), uncorrected

    def _filtered(self, parts: list[Part], keep: BoolArray) -> list[Part]:
        bounds = pairwise(offsets_of(np.array([part.rows for part in parts], np.int64)))
        return [
            kept
            for part, (start, stop) in zip(parts, bounds, strict=True)
            for kept in filtered_part(self._objects, part, keep[start:stop])
        ]

    def _copied(self, part: Part, rows: BoolArray) -> Part:
        return write_part(self._objects, read_table(self._objects, part.file).filter(rows))

    def without_known_rejects(self, batch: Batch, earlier: Sequence[Batch]) -> Batch:
        """A malformed row that comes again is not counted again either."""

        def hashes(parts: Iterable[Part]) -> UInt64Array:
            tables = (read_table(self._objects, part.file) for part in parts)
            return np.concatenate([_NONE, *map(reject_hashes, tables)])

        known = [part for other in earlier if not other.discarded for part in other.rejects]
        if not known or not batch.rejects:
            return batch
        rejects = hashes(batch.rejects)
        is_new = _ranks(rejects) >= counts_in(rejects, [np.sort(hashes(known))])
        return replace(batch, rejects=self._filtered(batch.rejects, is_new))


def _shared_columns(batch: Batch, earlier: Sequence[Batch]) -> list[str]:
    """A column that a later dump adds does not make its rows new."""
    names = [{name.strip().lower() for name in other.columns} for other in (batch, *earlier)]
    return sorted(set.intersection(*names))
