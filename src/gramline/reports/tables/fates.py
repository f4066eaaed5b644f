"""What became of each batch's rows, from the ledger alone."""

from collections import defaultdict
from typing import NamedTuple

from gramline.core.memo import each
from gramline.storage.store.ledger import Batch, CleanedPart, Ledger
from gramline.storage.store.views import View
from gramline.workspace.batches import (
    Corpora,
    Selection,
    passes_over,
    present_batches,
    trusted_batches,
    views_of,
)

KEPT, DEDUPLICATE, FORGET = "kept", "deduplicate", "forget"
SET_ASIDE, NOT_EXPORTED = "set aside", "not exported yet"
OUR_STAGES = ("ingest", "clean", DEDUPLICATE, "discard", FORGET, KEPT)  # The others are cleaners.


class Fate(NamedTuple):
    stage: str
    reason: str | None
    rows: int
    bytes: int


def _share(view: View, stage: str, reason: str | None, rows: int) -> Fate:
    return Fate(stage, reason, rows, view.part.bytes * rows // view.part.rows)


def _by_batch(
    ledger: Ledger, batches: list[Batch], corpora: Corpora, name: str
) -> dict[int, list[View]]:
    views = defaultdict(list)
    for view in views_of(ledger, Selection(batches), corpora[name]):
        views[view.batch.number].append(view)
    return views


def fates_by_batch(ledger: Ledger, corpora: Corpora, name: str) -> list[tuple[Batch, list[Fate]]]:
    """A batch's fates add up to the rows read. Each stage and reason is there once."""
    settings, present = corpora[name], present_batches(ledger, corpora, name)
    discarded = [b for b in ledger.batches_of(name) if b.discarded and not b.retired]
    batches = sorted(present + discarded, key=lambda batch: batch.number)
    raws = [ledger.batches[str(batch.number)] for batch in batches]
    if settings.upstream:
        trusted = trusted_batches(ledger, corpora, settings.upstream)
        by_number = _by_batch(ledger, trusted, corpora, settings.upstream)
        inputs = [by_number[batch.number] for batch in batches]
    else:
        inputs = each(_whole_parts, raws)
    passes: list[list[list[CleanedPart]]] = [[]] * len(batches)
    if settings.is_cleaned:
        passes = [[passes_over(ledger, name, view.part) for view in read] for read in inputs]
    by_number = _by_batch(ledger, present, corpora, name)
    outputs = [by_number[batch.number] for batch in batches]
    return each(_fates, batches, raws, inputs, passes, outputs, shared=(not settings.upstream,))


def _whole_parts(batch: Batch) -> list[View]:
    return [View(batch, part) for part in batch.parts]


def _fates(
    is_ingested: bool,
    batch: Batch,
    raw: Batch,
    inputs: list[View],
    passes: list[list[CleanedPart]],
    outputs: list[View],
) -> tuple[Batch, list[Fate]]:
    """`passes` has an entry for each input, unless the corpus has no cleaners."""
    fates = []
    if is_ingested:
        fates += [Fate("ingest", "bad row", part.rows, part.bytes) for part in raw.rejects]
        fates.append(Fate(FORGET, "forgotten", raw.forgotten, 0))
    for place, view in enumerate(inputs):
        rows = view.part.rows - view.duplicates
        if batch.discarded:
            fates.append(_share(view, "discard", "discarded", rows))
        elif passes and passes[place]:
            drops = (drop for record in passes[place] for drop in record.funnel)
            fates += [Fate(drop[0].partition(":")[0], *drop) for drop in drops]
        elif passes:
            fates.append(_share(view, "clean", "not cleaned yet", rows))
    for view in outputs:
        fates.append(_share(view, DEDUPLICATE, "duplicate", view.duplicates))
        fates.append(_share(view, KEPT, None, view.part.rows - view.duplicates))
    return batch, summed(fates)


def summed(fates: list[Fate]) -> list[Fate]:
    sums: dict[tuple[str, str | None], tuple[int, int]] = {}
    for stage, reason, rows, size in fates:
        before = sums.get((stage, reason), (0, 0))
        sums[stage, reason] = before[0] + rows, before[1] + size
    return [Fate(*key, rows, size) for key, (rows, size) in sums.items() if rows]
