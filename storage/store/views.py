"""A view is a stored part less the rows that do not count: duplicates, and those too old."""

from collections.abc import Collection, Iterable, Mapping
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from gramline.core.memo import each, remembered
from gramline.storage.store.ledger import Batch, Counts, DuplicateRows, Ledger, Part
from gramline.storage.store.packs import file_of

_PART_BITS, _ROW_BITS = 17, 24
_id_of, _part_id_of = attrgetter("id"), attrgetter("part.id")
DUPLICATES_REVISION = 2  # Raised when stored duplicates must be looked for again.


class View(NamedTuple):
    batch: Batch
    part: Part
    chain: str = ""  # The key of its duplicates' record: they depend on every part before it.
    duplicate_rows: DuplicateRows | None = None  # None until duplicates have been looked for.
    first_day: int | None = None  # If a window starts within the part.
    moves: str | None = None  # The corpus's file of rows that follow a near copy's split.
    # For a column that models read, the columns of this batch that stand for it.
    aliases: Mapping[str, list[str]] = {}

    @property
    def id(self) -> str:
        """Equal for views of the same rows."""
        window = "" if self.first_day is None else f":{self.first_day}"
        return f"{self.part.id}:{self.duplicate_rows.digest if self.duplicate_rows else ''}{window}"

    @property
    def first_place(self) -> int:
        """Added to a row's number in the part, it sorts the rows in the corpus's order."""
        return (self.batch.number << _PART_BITS | self.batch.parts.index(self.part)) << _ROW_BITS

    @property
    def duplicates(self) -> int:
        return self.duplicate_rows.count if self.duplicate_rows else 0


def lack_duplicates(views: Iterable[View]) -> list[View]:
    """The views whose duplicates have yet to be looked for."""
    return _lack_duplicates(list(views)).copy()


@remembered
def _lack_duplicates(views: list[View]) -> list[View]:
    return [
        view
        for view in views
        if view.duplicate_rows is None or view.duplicate_rows.revision < DUPLICATES_REVISION
    ]


def ids_of(views: Iterable[View]) -> list[str]:
    return each(_id_of, list(views))


def part_ids_of(views: Iterable[View]) -> list[str]:
    return each(_part_id_of, list(views))


def rows_in(views: Iterable[View]) -> int:
    """How many rows their parts have, duplicates included."""
    return sum(view.part.rows for view in views)


def in_shares(
    views: list[View], workers: int, most_bytes: int, most: int = 500
) -> list[list[View]]:
    """The views in one group for each worker, or in more if the groups would be too large."""
    share = sum(view.part.bytes for view in views) // workers + 1
    return in_groups(views, min(share, most_bytes), most)


def in_groups(views: Iterable[View], size: int, most: int = 500) -> list[list[View]]:
    """Neighbouring views, in groups of about `size` bytes: one task's worth of work."""
    groups: list[list[View]] = []
    filled = size
    for view in views:
        if filled + view.part.bytes // 2 >= size or len(groups[-1]) >= most:
            groups.append([])
            filled = 0
        groups[-1].append(view)
        filled += view.part.bytes
    return groups


def by_pack(views: Iterable[View]) -> list[list[View]]:
    """Neighbouring views in groups, one for each stored file."""
    return [list(group) for _, group in groupby(views, lambda view: file_of(view.part.file))]


def counted(
    ledger: Ledger, spec: str, views: Iterable[View]
) -> tuple[dict[str, Counts], list[View]]:
    """The stored counts of these views and no others, once each, and the views left over."""
    views = list(views)
    missing = dict(zip(ids_of(views), views, strict=True))
    records = {}
    for key, counts in sorted(ledger.counts.items(), key=lambda item: -item[1].bytes):
        if counts.spec == spec and all(view in missing for view in counts.views):
            records[key] = counts
            for view in counts.views:
                del missing[view]
    return records, list(missing.values())


def rows_counted(records: Collection[Counts]) -> int | None:
    """None if one of the records does not say."""
    known = [counts.rows for counts in records if counts.rows is not None]
    return sum(known) if len(known) == len(records) else None


def spread_over(views: list[View], size: int) -> list[View]:
    """About `size` bytes of the views, from all along them and always with the latest."""
    stride = sum(view.part.bytes for view in views) // size + 1
    return views[(len(views) - 1) % stride :: stride]
