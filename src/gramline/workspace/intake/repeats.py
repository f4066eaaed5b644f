"""A delivery counts once: a file that comes again stores only the rows that it has not brought.

The batches of a file, under all the names and forms that it has come in, are its *lineage*. A batch
keeps the hashes of the rows that it left out, so that it can take them over if the batch that
holds them is discarded.
"""

from collections import defaultdict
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
from gramline.workspace.intake.sameness import Bases, Basis, PartFile, files_of, hashes_of
from gramline.workspace.row_keys import reject_hashes

_NONE = np.zeros(0, np.uint64)
_Hashes = dict[Basis, UInt64Array]  # Of the same rows, on each basis.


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
        self._objects, self._last_old, self._bases = objects, last_old, Bases(objects)
        self._sorted, self._rehashing = cache(self._sort), cache(self._old_and_new_hashes)

    def _hashes(self, files: Iterable[PartFile], basis: Basis) -> UInt64Array:
        hashes = parallel_map(lambda file: hashes_of(self._objects, file, basis), files)
        return np.concatenate([_NONE, *hashes])

    def _sort(self, files: tuple[PartFile, ...], basis: Basis) -> UInt64Array:
        return np.sort(self._hashes(files, basis))

    def _left_out(self, repeats: Repeats) -> _Hashes:
        if repeats.file is None:
            return dict.fromkeys(map(tuple, repeats.columns), _NONE)
        arrays = (column.to_numpy() for column in read_table(self._objects, repeats.file).columns)
        return dict(zip(map(tuple, repeats.columns), arrays, strict=True))

    def _repeats(self, hashes: _Hashes) -> Repeats:
        table = pa.table({str(number): array for number, array in enumerate(hashes.values())})
        file = write_table(self._objects, "repeats", table) if len(table) else None
        return Repeats(len(table), file, [list(basis) for basis in hashes])

    def settled(self, batch: Batch, earlier: Sequence[Batch]) -> tuple[Batch, list[Batch]]:
        """The batch with just the rows that the `earlier` ones of its lineage do not account for.

        A discarded batch accounts for its rows only if all of them have come again, since the file
        has then not been corrected. Such batches are given too.
        """
        repeats = batch.repeats or self._no_repeats(batch, earlier)
        # The rows that the batch has left out so far come first, and then those that it holds.
        delivered = {
            basis: np.concatenate([left_out, self._hashes(files_of([batch]), basis)])
            for basis, left_out in self._left_out(repeats).items()
        }
        present = [other for other in earlier if not other.discarded]
        discarded = [other for other in earlier if other.discarded and other.parts]
        uncorrected = [other for other in discarded if self._has_all(delivered, other)]
        corrected = [other for other in discarded if other not in uncorrected]

        is_new = np.ones(repeats.rows + batch.rows, np.bool_)
        self._strike(delivered, is_new, present)
        lost = sum(other.rows for other in present) - int((~is_new).sum())
        self._strike(delivered, is_new, uncorrected)

        parts = filtered_parts(self._objects, batch.parts, is_new[repeats.rows :])
        wanted = np.flatnonzero(is_new[: repeats.rows])
        taken_over, not_found = self._take_over(delivered, wanted, corrected)
        parts += taken_over
        if batch.repeats and parts == batch.parts:
            return batch, uncorrected
        is_new[not_found] = False
        repeats = self._repeats({basis: rows[~is_new] for basis, rows in delivered.items()})
        lost = batch.lost if batch.repeats else lost
        return replace(batch, parts=parts, repeats=repeats, lost=lost), uncorrected

    def _no_repeats(self, batch: Batch, earlier: Sequence[Batch]) -> Repeats:
        """A list with no rows yet, and each basis that the batch shares with an earlier one."""
        files = files_of([batch])
        distinct = {tuple(part.shape for part in other.parts): other for other in earlier}
        others = [files_of([other]) for other in distinct.values() if other.parts]
        bases = {self._bases.shared_by(files, other) for other in others}
        widest_first = sorted(bases, key=lambda basis: (-len(basis), basis)) or [()]
        return Repeats(0, None, [list(basis) for basis in widest_first])

    def _by_basis(
        self, files: Sequence[PartFile], delivered: _Hashes
    ) -> dict[Basis, tuple[PartFile, ...]]:
        """Each part goes by its own columns, since it may have been taken over from another."""
        examples = {file.shape: file for file in files}
        best = {shape: self._bases.best_for(file, delivered) for shape, file in examples.items()}
        groups = defaultdict(list)
        for file in files:
            groups[best[file.shape]].append(file)
        return {basis: tuple(group) for basis, group in groups.items()}

    def _strike(self, delivered: _Hashes, is_new: BoolArray, batches: list[Batch]) -> None:
        """Clears `is_new` for the rows that some batches hold."""
        groups = [[batch for batch in batches if batch.number <= self._last_old]]
        groups += [[batch] for batch in batches if batch.number > self._last_old]
        held = defaultdict(list)
        for group in groups:
            for basis, files in self._by_basis(files_of(group), delivered).items():
                held[basis].append(self._sorted(files, basis))
        for basis, hashes in delivered.items():
            if basis in held:
                is_new[is_new] = ~matched(hashes[is_new], held[basis])

    def _has_all(self, delivered: _Hashes, batch: Batch) -> bool:
        finished = files_of([batch], tails=False) or files_of([batch])
        return all(
            counts_in(self._sorted(files, basis), [np.sort(delivered[basis])]).all()
            for basis, files in self._by_basis(finished, delivered).items()
        )

    def _take_over(
        self, delivered: _Hashes, wanted: Int64Array, holders: list[Batch]
    ) -> tuple[list[Part], Int64Array]:
        """Copies of the delivered rows at some places, and the places that no holder has."""
        parts = []
        for file in files_of(holders):
            if not len(wanted):
                break
            basis = self._bases.best_for(file, delivered)
            held, hashes = hashes_of(self._objects, file, basis), delivered[basis][wanted]
            if (taken := matched(held, [np.sort(hashes)])).any():
                parts.append(self._copied(file.file, taken))
                wanted = wanted[~matched(hashes, [np.sort(held)])]
        return parts, wanted

    def held_by(self, batches: Sequence[Batch], others: Sequence[Batch]) -> dict[str, BoolArray]:
        """For each part of the `others`, which of its rows were also in the batches' deliveries."""
        left_out = [self._left_out(batch.repeats) for batch in batches if batch.repeats]
        by_shape = defaultdict(list)
        for file in files_of(batches):
            by_shape[file.shape].append(file)

        @cache
        def delivered(shape: str) -> dict[Basis, UInt64Array]:
            """Their sorted hashes, on each basis that suits the parts of some shape."""
            example, hashes = examples[shape], defaultdict(list)
            for files in by_shape.values():
                basis = self._bases.shared_by(files, [example])
                hashes[basis].append(self._sorted(tuple(files), basis))
            for repeated in left_out:
                basis = self._bases.best_for(example, repeated)
                hashes[basis].append(repeated[basis])
            return {basis: np.sort(np.concatenate(some)) for basis, some in hashes.items()}

        masks, examples = {}, {file.shape: file for file in files_of(others)}
        for other in others:
            for part, file in zip(other.parts, files_of([other]), strict=True):
                masks[part.id] = np.zeros(part.rows, np.bool_)
                for basis, hashes in delivered(file.shape).items():
                    masks[part.id] |= counts_in(hashes_of(self._objects, file, basis), [hashes]) > 0
        return masks

    def rehashed(self, repeats: Repeats, changes: tuple[tuple[PartFile, PartFile], ...]) -> Repeats:
        """The same rows, once parts that hold them have been keyed anew: each old with its new."""
        left_out = self._left_out(repeats)
        for basis, hashes in left_out.items():
            old, new = self._rehashing(changes, basis)
            places = np.minimum(np.searchsorted(old, hashes), len(old) - 1)
            left_out[basis] = np.where(among(hashes, old), new[places], hashes)
        return self._repeats(left_out)

    def _old_and_new_hashes(
        self, changes: tuple[tuple[PartFile, PartFile], ...], basis: Basis
    ) -> tuple[UInt64Array, UInt64Array]:
        old, new = (self._hashes(files, basis) for files in zip(*changes, strict=True))
        order = np.argsort(old)
        return old[order], new[order]

    def parts_between(self, batch: Batch, start: int, stop: int) -> list[Part]:
        """Copies of some of a batch's rows, by their positions."""
        keep = np.zeros(batch.rows, np.bool_)
        keep[start:stop] = True
        return [self._copied(p.file, rows) for p, rows in _by_part(batch.parts, keep) if rows.any()]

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
        return replace(batch, rejects=filtered_parts(self._objects, batch.rejects, is_new))


def filtered_parts(objects: Objects, parts: list[Part], keep: BoolArray) -> list[Part]:
    """`keep` has an entry for each row of all the parts."""
    by_part = _by_part(parts, keep)
    return [kept for part, rows in by_part for kept in filtered_part(objects, part, rows)]


def _by_part(parts: list[Part], mask: BoolArray) -> list[tuple[Part, BoolArray]]:
    bounds = pairwise(offsets_of(np.array([part.rows for part in parts], np.int64)))
    return [(part, mask[start:stop]) for part, (start, stop) in zip(parts, bounds, strict=True)]
