"""What became of each batch's rows, from the ledger alone."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from gramline.reports.tables.stretches import Stretch
from gramline.storage.store.ledger import Batch
from gramline.storage.store.views import View
from gramline.workspace.config import CorpusSettings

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


def _by_batch(views: list[View]) -> dict[int, list[View]]:
    by_batch = defaultdict(list)
    for view in views:
        by_batch[view.batch.number].append(view)
    return by_batch


def fates_by_batch(
    settings: CorpusSettings, stretch: Stretch
) -> Iterator[tuple[Batch, list[Fate]]]:
    """A batch's fates add up to the rows read. Each stage and reason is there once."""
    outputs, inputs = _by_batch(stretch.outputs), _by_batch(stretch.inputs)
    ingested = {batch.number: batch for batch in stretch.ingested}
    discarded = [batch for batch in stretch.ingested if batch.discarded and not batch.retired]
    for batch in sorted(stretch.present + discarded, key=lambda batch: batch.number):
        read, fates = inputs.get(batch.number, []), []
        if raw := ingested.get(batch.number):
            fates += [Fate("ingest", "bad row", part.rows, part.bytes) for part in raw.rejects]
            fates += [Fate(FORGET, "forgotten", raw.forgotten, 0)] if raw.forgotten else []
            if settings.is_cleaned or batch.discarded:
                read = [View(raw, part) for part in raw.parts]
        for view in read:
            rows = view.part.rows - view.duplicates
            if batch.discarded:
                fates.append(_share(view, "discard", "discarded", rows))
            elif passes := stretch.passes.get(view.part.id):
                drops = (drop for record in passes for drop in record.funnel)
                fates += [Fate(drop[0].partition(":")[0], *drop) for drop in drops]
            else:
                fates.append(_share(view, "clean", "not cleaned yet", rows))
        for view in outputs.get(batch.number, ()):
            fates.append(_share(view, DEDUPLICATE, "duplicate", duplicates := view.duplicates))
            fates.append(_share(view, KEPT, None, view.part.rows - duplicates))
        yield batch, summed(fates)


def summed(fates: list[Fate]) -> list[Fate]:
    if len({fate[:2] for fate in fates}) == len(fates):
        return [fate for fate in fates if fate.rows]
    sums: dict[tuple[str, str | None], tuple[int, int]] = {}
    for stage, reason, rows, size in fates:
        before = sums.get((stage, reason), (0, 0))
        sums[stage, reason] = before[0] + rows, before[1] + size
    return [Fate(*key, rows, size) for key, (rows, size) in sums.items() if rows]
