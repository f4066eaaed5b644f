"""A corpus as the parts that it now has, each with its duplicates marked."""

import time
from collections.abc import Collection, Iterable
from typing import NamedTuple

from gramline.core.identity import identity
from gramline.storage.store.ledger import Batch, Counts, DuplicateRows, Ledger, Part
from gramline.workspace.config import Corpus, Window


class View(NamedTuple):
    """A part, less its duplicates."""

    batch: Batch
    part: Part
    chain: str  # The key of its marks: they depend on every part before it.
    marks: DuplicateRows | None  # None until duplicates have been looked for.

    @property
    def id(self) -> str:
        """Equal for views of the same rows."""
        return f"{self.part.id}:{self.marks.digest if self.marks else ''}"

    @property
    def duplicates(self) -> int:
        return self.marks.count if self.marks else 0


def batches_of(ledger: Ledger, corpus: str, window: Window | None = None) -> list[Batch]:
    """The corpus's batches, oldest first."""
    batches = [b for b in ledger.batches.values() if b.corpus == corpus and not b.retired]
    batches.sort(key=lambda batch: batch.number)
    if window and window.days:
        batches = [b for b in batches if b.arrived >= time.time() - window.days * 86400]
    if window and window.batches:
        batches = [batch for batch in batches if batch.parts][-window.batches :]
    return batches


def views_of(ledger: Ledger, batches: Iterable[Batch], settings: Corpus) -> list[View]:
    """Duplicates are those among `batches` alone, so a window never loses a row to its past."""
    views = []
    chain: str = settings.dedup
    for batch in batches:
        for part in batch.parts:
            if settings.dedup == "none":
                views.append(View(batch, part, "", DuplicateRows(part.id)))
            else:
                chain = identity(chain, part.id)
                views.append(View(batch, part, chain, ledger.marks.get(chain)))
    return views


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


def counted(
    ledger: Ledger, spec: str, views: Iterable[View]
) -> tuple[dict[str, Counts], list[View]]:
    """The stored runs that count these views and no others, once each, and the views left over."""
    missing = {view.id: view for view in views}
    runs = {}
    for key, run in sorted(ledger.counts.items(), key=lambda item: -item[1].bytes):
        if run.spec == spec and all(view in missing for view in run.views):
            runs[key] = run
            for view in run.views:
                del missing[view]
    return runs, list(missing.values())


def rows_counted(runs: Collection[Counts]) -> int | None:
    """None if one of the runs does not say."""
    known = [run.rows for run in runs if run.rows is not None]
    return sum(known) if len(known) == len(runs) else None


def spread_over(views: list[View], size: int) -> list[View]:
    """About `size` bytes of the views, from all along them and always with the latest."""
    stride = sum(view.part.bytes for view in views) // size + 1
    return views[(len(views) - 1) % stride :: stride]


def shapes_of(ledger: Ledger, corpus: str) -> dict[str, tuple[Batch, Part]]:
    """The first part with each set of columns and types."""
    shapes: dict[str, tuple[Batch, Part]] = {}
    for batch in batches_of(ledger, corpus):
        for part in batch.parts:
            shapes.setdefault(part.shape, (batch, part))
    return shapes
