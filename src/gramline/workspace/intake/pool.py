"""The rows of several files in one sorted array, to ask which of them a new file has rows of."""

from collections.abc import Mapping

import numpy as np

from gramline.core.arrays import Int64Array, UInt64Array, joined_ranges
from gramline.workspace.intake.repeats import counts_in

CONVINCING_ROWS = 20  # Two files may share fewer distinct rows by chance.


def is_convincing(shared: int, rows: int) -> bool:
    """Whether it is no chance that so many distinct rows of a file are in another."""
    return shared >= CONVINCING_ROWS or 2 * shared > rows


class RowPool:
    """It counts distinct rows, since stock phrases are in every file."""

    def __init__(self, rows: Mapping[str, UInt64Array]) -> None:
        """`rows` has hashes under the names of their lineages or files."""
        self._names = list(rows)
        self._sizes = np.array([len(hashes) for hashes in rows.values()])
        distinct = [np.unique(hashes) for hashes in rows.values()]
        owners = np.repeat(np.arange(len(rows)), [len(hashes) for hashes in distinct])
        order = np.argsort(hashes := np.concatenate(distinct))
        self._hashes, self._owners = hashes[order], owners[order]

    def _places(self, rows: UInt64Array) -> Int64Array:
        """Every position in the pool that holds one of the rows."""
        rows = np.unique(rows)
        starts, counts = np.searchsorted(self._hashes, rows), counts_in(rows, [self._hashes])
        return joined_ranges(starts, counts)

    def sharing(self, rows: UInt64Array) -> tuple[list[str], int]:
        """The names that have any of the rows, and how many of the rows they have."""
        places = self._places(rows)
        names = [self._names[owner] for owner in np.unique(self._owners[places])]
        return names, len(np.unique(self._hashes[places]))

    def within(self, rows: UInt64Array, share: float, least: int) -> list[str]:
        """The names that have over a share of their rows, and `least` in all, among `rows`."""
        places = self._places(rows)
        owners = self._owners[places]
        inside = np.bincount(owners, minlength=len(self._names)) > share * self._sizes
        shared = len(np.unique(self._hashes[places[inside[owners]]]))
        if shared < least or shared <= share * self._sizes[inside].sum():
            return []
        return [self._names[owner] for owner in np.flatnonzero(inside)]
