"""Which of a corpus's batches count, and their views. It needs only the ledger and the settings."""

import math
import time
from collections.abc import Collection, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from gramline.core.identity import identity
from gramline.storage.store.ledger import Batch, CleanedPart, DuplicateRows, Ledger, Part, in_ranges
from gramline.storage.store.views import DUPLICATES_REVISION, View
from gramline.workspace.config import Corpus, Window
from gramline.workspace.days import DAY_SECONDS, batch_time, typical_day, undated_time


class Selection(NamedTuple):
    """Some batches, oldest first, less any rows from before a time."""

    batches: list[Batch]
    since: float | None = None


Corpora = Mapping[str, Corpus]


def root_of(corpora: Corpora, name: str) -> str:
    """The corpus that ingested a corpus's rows. One `from` it shares its batches' numbers."""
    while upstream := corpora[name].upstream:
        name = upstream
    return name


def present_batches(ledger: Ledger, corpora: Corpora, name: str) -> list[Batch]:
    """The corpus as it stands, with any batches that are under an alert."""
    if corpora[name].upstream:
        return trusted_batches(ledger, corpora, name)
    batches = ledger.batches_of(name)
    batches = _without(batches, {batch.number for batch in batches if batch.discarded})
    return as_cleaned(ledger, corpora, name, batches)


def trusted_batches(ledger: Ledger, corpora: Corpora, name: str) -> list[Batch]:
    """The batches that exports, promoted models and other corpora may hold."""
    batches = _without(ledger.batches_of(root_of(corpora, name)), ledger.set_aside())
    return as_cleaned(ledger, corpora, name, batches)


def kept_batches(ledger: Ledger, corpora: Corpora, name: str) -> list[Batch]:
    """The batches that are in the corpus, or may come back into it."""
    batches = ledger.batches_of(root_of(corpora, name))
    batches = [
        batch for batch in batches if not batch.retired or (batch.replaced_by and batch.parts)
    ]
    return as_cleaned(ledger, corpora, name, batches)


def passes_over(ledger: Ledger, corpus: str, part: Part) -> list[CleanedPart]:
    """What a corpus's cleaners made of a part, pass by pass. Empty if they have yet to finish."""
    first = ledger.cleaned.get(f"{corpus}:{part.id}")
    if first is None or not (first.lines and first.kept):
        return [first] if first else []
    second = ledger.cleaned.get(f"{corpus}:{first.kept.id}")
    return [first, second] if second else []


def as_cleaned(ledger: Ledger, corpora: Corpora, name: str, raw: list[Batch]) -> list[Batch]:
    """Ingested batches, with the parts and columns that a corpus's cleaners have made of them."""
    settings = corpora[name]
    if not settings.is_cleaned:
        return raw
    batches = []
    for batch in as_cleaned(ledger, corpora, settings.upstream, raw) if settings.upstream else raw:
        last = [passes[-1] for part in batch.parts if (passes := passes_over(ledger, name, part))]
        parts = [record.kept for record in last if record.kept]
        columns = list(dict.fromkeys(column for record in last for column in record.columns))
        batches.append(replace(batch, corpus=name, parts=parts, columns=columns))
    return batches


def _without(batches: list[Batch], left_out: Collection[int]) -> list[Batch]:
    """A file's old content stands in for new content that is left out."""
    awaited = [b.number for b in batches if not b.retired and b.number in left_out]
    standing_in = {b.number: b for b in batches if b.retired and b.gave_way_to(awaited)}
    waiting = {
        span for b in standing_in.values() if b.is_recut and b.parts for span in b.successors
    }
    return [
        batch
        for batch in batches
        if batch.number not in left_out
        and (not batch.retired or batch.number in standing_in)
        and not (waiting and in_ranges(batch.number, waiting))
    ]


def within(window: Window | None, batches: list[Batch], settings: Corpus) -> Selection:
    since = None
    if window and window.days:
        since = time.time() - window.days * DAY_SECONDS
        batches = [batch for batch in batches if _reaches(batch_time(settings, batch), since)]
    if window and window.batches:
        filled = [batch for batch in batches if batch.parts]
        filled.sort(key=lambda batch: (typical_day(settings, batch), batch.number))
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
