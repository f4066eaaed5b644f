"""Which of a corpus's batches count, and their views. It needs only the ledger and the settings."""

import math
import time
from collections.abc import Collection
from typing import NamedTuple

from gramline.core.identity import identity
from gramline.storage.store.ledger import Batch, DuplicateRows, Ledger
from gramline.storage.store.views import DUPLICATES_REVISION, View
from gramline.workspace.config import Corpus, Window
from gramline.workspace.days import DAY_SECONDS, batch_time, undated_time


class Selection(NamedTuple):
    """Some batches, oldest first, less any rows from before a time."""

    batches: list[Batch]
    since: float | None = None


def present_batches(ledger: Ledger, corpus: str) -> list[Batch]:
    """The corpus as it stands, with any batches that are under an alert."""
    batches = ledger.batches_of(corpus)
    return _without(batches, {batch.number for batch in batches if batch.discarded})


def trusted_batches(ledger: Ledger, corpus: str) -> list[Batch]:
    """The batches that exports and promoted models may hold."""
    return _without(ledger.batches_of(corpus), ledger.set_aside())


def _without(batches: list[Batch], left_out: Collection[int]) -> list[Batch]:
    """A file's old content stands in for new content that is left out."""
    current = {batch.number for batch in batches if not batch.retired}
    return [
        batch
        for batch in batches
        if batch.number not in left_out
        and (not batch.retired or (batch.replaced_by in left_out and batch.replaced_by in current))
    ]


def within(window: Window | None, batches: list[Batch], settings: Corpus) -> Selection:
    since = None
    if window and window.days:
        since = time.time() - window.days * DAY_SECONDS
        batches = [batch for batch in batches if _reaches(batch_time(settings, batch), since)]
    if window and window.batches:
        filled = [batch for batch in batches if batch.parts]
        filled.sort(key=lambda batch: (batch_time(settings, batch) // DAY_SECONDS, batch.number))
        batches = sorted(filled[-window.batches :], key=lambda batch: batch.number)
    return Selection(batches, since)


def _first_day(since: float) -> int:
    """A date stands for the start of its day, but today is in every window."""
    return min(math.ceil(since / DAY_SECONDS), int(time.time() // DAY_SECONDS))


def _reaches(moment: float, since: float) -> bool:
    is_date = moment % DAY_SECONDS == 0
    return moment >= (_first_day(since) * DAY_SECONDS if is_date else since)


def views_of(ledger: Ledger, selection: Selection, settings: Corpus) -> list[View]:
    """Duplicates are those within the selection, so a window never loses a row to its past."""
    views = []
    chain: str = settings.dedup
    for batch in selection.batches:
        for part in batch.parts:
            first_day = None
            if selection.since is not None:
                last = part.days[1] * DAY_SECONDS if part.days else undated_time(settings, batch)
                if not _reaches(last, selection.since):
                    continue
                if part.days and part.days[0] < _first_day(selection.since):
                    first_day = _first_day(selection.since)
            marks: DuplicateRows | None = DuplicateRows(part.id, revision=DUPLICATES_REVISION)
            if settings.dedup != "none":
                chain = identity(chain, part.id, *([] if first_day is None else [first_day]))
                marks = ledger.marks.get(chain)
            views.append(View(batch, part, chain, marks, first_day, ledger.moves.get(batch.corpus)))
    return views
