"""Finds the tables of a mirror that have come back cut into other files."""

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from gramline.core.arrays import UInt64Array
from gramline.storage.landing import Arrival
from gramline.storage.store.ledger import Batch
from gramline.workspace.intake.lineages import LineageFinder
from gramline.workspace.intake.pool import RowPool, is_convincing
from gramline.workspace.intake.repeats import matched

LOST_SHARE = 0.1  # A file that comes again and has lost more of its rows may have been cut up.


class Recut(NamedTuple):
    """Old files, and the new ones that their rows have gone into. All are keys of sources."""

    old: set[str]
    pieces: set[str]


def find_recuts(
    finder: LineageFinder,
    old: Mapping[str, list[Batch]],
    arrivals: Collection[Arrival],
    drafts: Mapping[str, Batch],
) -> list[Recut]:
    """`old` has the batches of the files that go, and `drafts` the arrivals that could be read.

    A *stranger*, such as a junk or unread file, has no old rows to show where it belongs. So it
    counts as a piece of each table that has lost rows.
    """
    old_rows = {key: finder.rows_of(batches) for key, batches in old.items()}
    new_rows = {key: finder.rows_of([draft]) for key, draft in drafts.items()}
    pool, recuts, strangers = RowPool(old_rows), list[Recut](), list[Arrival]()
    for arrival in arrivals:
        rows = new_rows.get(arrival.key, np.zeros(0, np.uint64))
        if origins := _origins(pool, rows, arrival.namesake, old_rows):
            recuts = _merged(recuts, Recut(origins, {arrival.key}))
        elif not arrival.known:
            strangers.append(arrival)

    moved = {key for recut in recuts for key in recut.old}
    for recut in recuts if strangers else ():
        before = np.concatenate([old_rows[key] for key in recut.old])
        after = np.concatenate([new_rows[key] for key in recut.pieces])
        if lost := int((~matched(before, [np.sort(after)])).sum()):
            # One file that is much like the one before it may merely have been edited.
            is_edit = len(recut.old) == len(recut.pieces) == 1 and lost <= LOST_SHARE * len(before)
            piece = next(arrival for arrival in arrivals if arrival.key in recut.pieces)
            recut.pieces.update(
                stranger.key
                for stranger in strangers
                if not is_edit or stranger.namesake in moved or _are_one_set(stranger, piece)
            )
    return recuts


def _are_one_set(first: Arrival, second: Arrival) -> bool:
    """Whether two files differ in name by numbers alone, and are both new or both rewritten.

    That holds for shards, and not for a new day's file beside an earlier day's that is edited.
    """
    stems = {re.sub(r"\d+", "0", arrival.file.name) for arrival in (first, second)}
    return len(stems) == 1 and _has_new_name(first) == _has_new_name(second)


def _has_new_name(arrival: Arrival) -> bool:
    return arrival.namesake is None and arrival.known is None


def _origins(
    pool: RowPool, rows: UInt64Array, namesake: str | None, old_rows: Mapping[str, UInt64Array]
) -> set[str]:
    """The old files that a new one is a piece of."""
    keys, shared = pool.sharing(rows)
    if not is_convincing(shared, len(rows)):
        return set(pool.within(rows, share=0.5, least=1))
    if namesake is None or namesake not in old_rows:
        return set(keys)
    # Stock phrases that the file had before must not tie it to every other file.
    others, _ = pool.sharing(np.setdiff1d(rows, old_rows[namesake]))
    return {namesake, *others}


def _merged(recuts: list[Recut], new: Recut) -> list[Recut]:
    """The recuts with one more, which takes in those that it shares an old file with."""
    apart = []
    for recut in recuts:
        if recut.old.isdisjoint(new.old):
            apart.append(recut)
        else:
            new = Recut(new.old | recut.old, new.pieces | recut.pieces)
    return [*apart, new]
