"""A delivery counts once: a file that comes again stores only the rows that it has not brought.

The batches of a file, under all the names and forms that it has come in, are its *lineage*. A batch
keeps the hashes of the rows that it left out, so that it can take them over if the batch that
holds them is discarded.
"""

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import pairwise

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from gramline.core.arrays import BoolArray, Int64Array, UInt64Array, among, offsets_of
from gramline.core.threads import parallel_map
from gramline.storage.store.ledger import Batch, Part, Repeats
from gramline.storage.store.objects import Objects
from gramline.storage.store.parts import filtered_part, read_table, write_part, write_table
from gramline.workspace.intake.sameness import PartFile, files_of, hashes_of, shared_columns
from gramline.workspace.row_keys import reject_hashes

_NONE = np.zeros(0, np.uint64)
_Hashes = dict[tuple[str, ...], UInt64Array]  # Of the same rows, by the columns that were hashed.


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


def matched(values: UInt64Array, ordered: Iterable[UInt64Array]) -> BoolArray:
    """Which values have a partner in some sorted arrays, if each there can be taken once."""
    return np.asarray(_ranks(values) < counts_in(values, ordered))


class RowComparer:
    """Batches up to `last_old` do not change while it is used, so it sorts their hashes once."""

    def __init__(self, objects: Objects, last_old: int = 0) -> None:
        self._objects, self._last_old = objects, last_old
        self._sorted, self._rehashing = cache(self._sort), cache(self._old_and_new_hashes)

    def _hashes(self, files: Iterable[PartFile], columns: Sequence[str]) -> UInt64Array:
        hashes = parallel_map(lambda file: hashes_of(self._objects, file, columns), files)
        return np.concatenate([_NONE, *hashes])

    def _sort(self, files: tuple[PartFile, ...], columns: tuple[str, ...]) -> UInt64Array:
        return np.sort(self._hashes(files, columns))

    def _left_out(self, repeats: Repeats) -> _Hashes:
        if repeats.file is None:
            return dict.fromkeys(map(tuple, repeats.columns), _NONE)
        arrays = (column.to_numpy() for column in read_table(self._objects, repeats.file).columns)
        return dict(zip(map(tuple, repeats.columns), arrays, strict=True))

    def _repeats(self, hashes: _Hashes) -> Repeats:
        table = pa.table({str(number): array for number, array in enumerate(hashes.values())})
        file = write_table(self._objects, "repeats", table) if len(table) else None
        return Repeats(len(table), file, [list(columns) for columns in hashes])

    def settled(self, batch: Batch, earlier: Sequence[Batch]) -> tuple[Batch, list[Batch]]:
        """The batch with just the rows that the `earlier` ones of its lineage do not account for.

        A discarded batch accounts for its rows only if all of them have come again, since the file
        has then not been corrected. Such batches are given too.
        """
        shared = {other.number: shared_columns(batch, other) for other in earlier if other.columns}
        widest_first = sorted(set(shared.values()), key=lambda names: (-len(names), names)) or [()]
        repeats = batch.repeats or Repeats(0, None, [list(columns) for columns in widest_first])
        delivered = {
            columns: np.concatenate([left_out, self._hashes(files_of([batch]), columns)])
            for columns, left_out in self._left_out(repeats).items()
        }
        earlier = [other for other in earlier if other.parts and shared[other.number] in delivered]
        is_new, lost = np.ones(repeats.rows + batch.rows, np.bool_), 0
        uncorrected: list[Batch] = []
        for columns, hashes in delivered.items():
            alike = [other for other in earlier if shared[other.number] == columns]
            present = [other for other in alike if not other.discarded]
            lost += sum(other.rows for other in present) - self._strike(
                hashes, is_new, present, columns
            )
            again = [o for o in alike if o.discarded and self._has_all(hashes, o, columns)]
            self._strike(hashes, is_new, again, columns)
            uncorrected += again

        parts = self._filtered(batch.parts, is_new[repeats.rows :])
        missing = np.flatnonzero(is_new[: repeats.rows])
        for other in (other for other in earlier if other.discarded and other not in uncorrected):
            for part in files_of([other]) if len(missing) else ():
                held = hashes_of(self._objects, part, shared[other.number])
                wanted = delivered[shared[other.number]][missing]
                if (taken := matched(held, [np.sort(wanted)])).any():
                    parts.append(self._copied(part.file, taken))
                    missing = missing[~matched(wanted, [np.sort(held)])]
        if batch.repeats and parts == batch.parts:
            return batch, uncorrected
        is_new[missing] = False
        repeats = self._repeats({columns: rows[~is_new] for columns, rows in delivered.items()})
        lost = batch.lost if batch.repeats else lost
        return replace(batch, parts=parts, repeats=repeats, lost=lost), uncorrected

    def _strike(
        self, hashes: UInt64Array, is_new: BoolArray, batches: list[Batch], columns: tuple[str, ...]
    ) -> int:
        """Clears `is_new` for the rows that some batches hold, and counts those."""
        if not batches:
            return 0
        groups = [[batch for batch in batches if batch.number <= self._last_old]]
        groups += [[batch] for batch in batches if batch.number > self._last_old]
        held = [self._sorted(files_of(group), columns) for group in groups]
        known = np.flatnonzero(is_new)[matched(hashes[is_new], held)]
        is_new[known] = False
        return len(known)

    def _has_all(self, hashes: UInt64Array, batch: Batch, columns: tuple[str, ...]) -> bool:
        rows = self._sorted(files_of([batch], tails=False) or files_of([batch]), columns)
        return bool(counts_in(rows, [np.sort(hashes)]).all())

    def held_by(self, batches: Sequence[Batch], others: Iterable[Batch]) -> dict[str, BoolArray]:
        """For each part of the `others`, which of its rows were also in the batches' deliveries."""
        left_out = [self._left_out(batch.repeats) for batch in batches if batch.repeats]
        shapes = {tuple(batch.columns): batch for batch in batches if batch.columns}

        @cache
        def delivered(columns: tuple[str, ...]) -> UInt64Array:
            repeated = [hashes.get(columns, _NONE) for hashes in left_out]
            return np.sort(np.concatenate([self._hashes(files_of(batches), columns), *repeated]))

        masks = {}
        for other in others:
            for part, file in zip(other.parts, files_of([other]), strict=True):
                masks[part.id] = np.zeros(part.rows, np.bool_)
                for columns in {shared_columns(batch, other) for batch in shapes.values()}:
                    hashes = hashes_of(self._objects, file, columns)
                    masks[part.id] |= counts_in(hashes, [delivered(columns)]) > 0
        return masks

    def rehashed(self, repeats: Repeats, changes: tuple[tuple[PartFile, PartFile], ...]) -> Repeats:
        """The same rows, once parts that hold them have been keyed anew: each old with its new."""
        left_out = self._left_out(repeats)
        for columns, hashes in left_out.items():
            old, new = self._rehashing(changes, columns)
            places = np.minimum(np.searchsorted(old, hashes), len(old) - 1)
            left_out[columns] = np.where(among(hashes, old), new[places], hashes)
        return self._repeats(left_out)

    def _old_and_new_hashes(
        self, changes: tuple[tuple[PartFile, PartFile], ...], columns: tuple[str, ...]
    ) -> tuple[UInt64Array, UInt64Array]:
        old, new = (self._hashes(files, columns) for files in zip(*changes, strict=True))
        order = np.argsort(old)
        return old[order], new[order]

    def parts_between(self, batch: Batch, start: int, stop: int) -> list[Part]:
        """Copies of some of a batch's rows, by their positions."""
        keep = np.zeros(batch.rows, np.bool_)
        keep[start:stop] = True
        return [self._copied(p.file, rows) for p, rows in _by_part(batch.parts, keep) if rows.any()]

    def _filtered(self, parts: list[Part], keep: BoolArray) -> list[Part]:
        return [
            kept
            for part, rows in _by_part(parts, keep)
            for kept in filtered_part(self._objects, part, rows)
        ]

    def _copied(self, file: str, rows: BoolArray) -> Part:
        return write_part(self._objects, read_table(self._objects, file).filter(rows))

    def without_known_rejects(self, batch: Batch, earlier: Sequence[Batch]) -> Batch:
        """A malformed row that comes again is not counted again either."""

        def hashes(parts: Iterable[Part]) -> UInt64Array:
            tables = (read_table(self._objects, part.file) for part in parts)
            return np.concatenate([_NONE, *map(reject_hashes, tables)])

        known = [part for other in earlier if not other.discarded for part in other.rejects]
        if not known or not batch.rejects:
            return batch
        is_new = ~matched(hashes(batch.rejects), [np.sort(hashes(known))])
        return replace(batch, rejects=self._filtered(batch.rejects, is_new))


def _by_part(parts: list[Part], mask: BoolArray) -> list[tuple[Part, BoolArray]]:
    bounds = pairwise(offsets_of(np.array([part.rows for part in parts], np.int64)))
    return [(part, mask[start:stop]) for part, (start, stop) in zip(parts, bounds, strict=True)]
