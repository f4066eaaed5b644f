"""Which of a corpus's batches count, and their views. It needs only the ledger and the settings.

Lists are copied on their way into and out of a `remembered` function, which keeps them.
"""

import math
import time
from collections.abc import Collection, Iterable, Mapping
from itertools import compress
from typing import Any, NamedTuple

from msgspec.structs import replace

from gramline.core.identity import identity
from gramline.core.memo import chained, each, remembered
from gramline.storage.store.ledger import Batch, CleanedPart, DuplicateRows, Ledger, Part, in_ranges
from gramline.storage.store.views import DUPLICATES_REVISION, View
from gramline.workspace.config import CorpusSettings, Window, cleaner_name
from gramline.workspace.days import DAY_SECONDS, batch_time, typical_day, undated_time


class Selection(NamedTuple):
    """Some batches, oldest first, less any rows from before a time."""

    batches: list[Batch]
    since: float | None = None


Corpora = Mapping[str, CorpusSettings]


def root_of(corpora: Corpora, name: str) -> str:
    """The corpus that ingested a corpus's rows. One `from` it shares its batches' numbers."""
    while upstream := corpora[name].upstream:
        name = upstream
    return name


def masks_of(corpora: Iterable[CorpusSettings]) -> list[str | dict[str, Any]]:
    """Their `mask` cleaners."""
    return [entry for corpus in corpora for entry in corpus.clean if cleaner_name(entry) == "mask"]


def masks_over(corpora: Corpora, name: str) -> list[str | dict[str, Any]]:
    """The `mask` cleaners of all corpora that have the same ingested rows as this one."""
    root = root_of(corpora, name)
    return masks_of(corpora[other] for other in corpora if root_of(corpora, other) == root)


def present_batches(ledger: Ledger, corpora: Corpora, name: str) -> list[Batch]:
    """The corpus as it stands, with any batches that are under an alert."""
    if corpora[name].upstream:
        return trusted_batches(ledger, corpora, name)
    batches = _without(ledger.discarded(), ledger.batches_of(name)).copy()
    return as_cleaned(ledger, corpora, name, batches)


def trusted_batches(ledger: Ledger, corpora: Corpora, name: str) -> list[Batch]:
    """The batches that exports, promoted models and other corpora may hold."""
    batches = _without(ledger.set_aside(), ledger.batches_of(root_of(corpora, name))).copy()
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
    return _passes(ledger.cleaned, corpus, f"{corpus}:{part.id}")


def _passes(records: Mapping[str, CleanedPart], corpus: str, key: str) -> list[CleanedPart]:
    first = records.get(key)
    if first is None or not (first.lines and first.kept):
        return [first] if first else []
    second = records.get(f"{corpus}:{first.kept.id}")
    return [first, second] if second else []


def as_cleaned(ledger: Ledger, corpora: Corpora, name: str, raw: list[Batch]) -> list[Batch]:
    """Ingested batches, with the parts and columns that a corpus's cleaners have made of them."""
    settings = corpora[name]
    if not settings.is_cleaned:
        return raw
    batches = as_cleaned(ledger, corpora, settings.upstream, raw) if settings.upstream else raw
    return _as_cleaned(name, batches.copy(), ledger.cleaned).copy()


@remembered
def _as_cleaned(name: str, batches: list[Batch], records: dict[str, CleanedPart]) -> list[Batch]:
    last_passes = [
        [passes[-1] for key in keys if (passes := _passes(records, name, key))]
        for keys in each(_cleaned_keys, batches, shared=(name,))
    ]
    return each(_cleaned_batch, batches, last_passes, shared=(name,))


def _cleaned_keys(name: str, batch: Batch) -> list[str]:
    return [f"{name}:{part.id}" for part in batch.parts]


def _cleaned_batch(name: str, batch: Batch, records: list[CleanedPart]) -> Batch:
    parts = [record.kept for record in records if record.kept]
    columns = list(dict.fromkeys(column for record in records for column in record.columns))
    return replace(batch, corpus=name, parts=parts, columns=columns)


@remembered
def _without(left_out: Collection[int], batches: list[Batch]) -> list[Batch]:
    """The batches that are neither retired nor `left_out`, and those that stand in for the latter.

    If a file's new content is left out, the retired batch with its old content comes back.
    """
    standing_in = _stand_ins(left_out, batches)
    waiting = _overlapping(standing_in.values())
    return [
        batch
        for batch in batches
        if batch.number not in left_out
        and (not batch.retired or batch.number in standing_in)
        and not (waiting and in_ranges(batch.number, waiting))
    ]


def _stand_ins(left_out: Collection[int], batches: list[Batch]) -> dict[int, Batch]:
    absent = [b.number for b in batches if not b.retired and b.number in left_out]
    return {b.number: b for b in batches if b.retired and b.gave_way_to(absent)}


def _overlapping(stand_ins: Iterable[Batch]) -> set[tuple[int, int]]:
    """The ranges of successors that must wait, since they hold a stand-in's rows too."""
    return {span for b in stand_ins if b.is_recut and b.parts for span in b.successors}


def stalled_pieces(left_out: Collection[int], batches: list[Batch]) -> list[Batch]:
    """The pieces of a mirror's tables that are cut anew, and have a piece that is `left_out`."""
    waiting = _overlapping(_stand_ins(left_out, batches).values()) if left_out else ()
    return [b for b in batches if not b.retired and in_ranges(b.number, waiting)] if waiting else []


def within(window: Window | None, batches: list[Batch], settings: CorpusSettings) -> Selection:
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
    """The first day in a window. A day is in it if its start is, and today always is."""
    return min(math.ceil(since / DAY_SECONDS), int(time.time() // DAY_SECONDS))


def _reaches(moment: float, since: float) -> bool:
    """Whether a time is in the window that starts at `since`. Midnight stands for a whole day."""
    is_date = moment % DAY_SECONDS == 0
    return moment >= (_first_day(since) * DAY_SECONDS if is_date else since)


def views_of(ledger: Ledger, selection: Selection, settings: CorpusSettings) -> list[View]:
    """Duplicates are those within the selection, so a window never loses a row to its past."""
    batches, parts = _parts_of(selection.batches.copy())
    first_days: list[int | None] = [None] * len(parts)
    if (since := selection.since) is not None:
        first_day = _first_day(since)
        reaching = [
            _reaches(part.days[1] * DAY_SECONDS if part.days else undated_time(settings, b), since)
            for b, part in zip(batches, parts, strict=True)
        ]
        batches, parts = list(compress(batches, reaching)), list(compress(parts, reaching))
        first_days = [first_day if p.days and p.days[0] < first_day else None for p in parts]
    moves = ledger.moves.get(batches[0].corpus) if batches else None
    return _views(settings.dedup, moves, batches, parts, first_days, ledger.duplicate_rows).copy()


@remembered
def _parts_of(batches: list[Batch]) -> tuple[list[Batch], list[Part]]:
    """Each part's batch, and the parts."""
    return [b for b in batches for _ in b.parts], [part for b in batches for part in b.parts]


@remembered
def _views(
    dedup: str,
    moves: str | None,
    batches: list[Batch],
    parts: list[Part],
    first_days: list[int | None],
    duplicates: dict[str, DuplicateRows],
) -> list[View]:
    """A view's chain is the identity of its part and all before it, which its duplicates go by."""
    if dedup == "none":
        chains, records = [dedup] * len(parts), each(_no_duplicates, parts)
    else:
        chains = chained(_next_chain, dedup, parts, first_days)
        records = list(map(duplicates.get, chains))
    return each(_view, batches, parts, chains, records, first_days, shared=(moves,))


def _no_duplicates(part: Part) -> DuplicateRows | None:
    return DuplicateRows(part.id, revision=DUPLICATES_REVISION)


def _next_chain(chain: str, part: Part, first_day: int | None) -> str:
    return identity(chain, part.id) if first_day is None else identity(chain, part.id, first_day)


def _view(
    moves: str | None,
    batch: Batch,
    part: Part,
    chain: str,
    duplicate_rows: DuplicateRows | None,
    first_day: int | None,
) -> View:
    return View(batch, part, chain, duplicate_rows, first_day, moves)
