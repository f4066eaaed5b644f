"""What became of each batch's rows, from the ledger alone."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from gramline.reports.tables.stretches import Stretch
from gramline.storage.store.ledger import Batch, CleanedPart
from gramline.storage.store.views import View
from gramline.workspace.config import CorpusSettings

KEPT, DEDUPLICATE, FORGET = "kept", "deduplicate", "forget"
SET_ASIDE, NOT_EXPORTED, OVER_BUDGET = "set aside", "not exported yet", "over the budget"
OUR_STAGES = ("ingest", "clean", DEDUPLICATE, "discard", FORGET, KEPT)  # The others are cleaners.


class Fate(NamedTuple):
    """Some rows that ended at one stage, for one reason."""

    stage: str
    reason: str | None  # None for rows that are kept.
    rows: int
    bytes: int


def _fate_in(view: View, stage: str, reason: str | None, rows: int) -> Fate:
    """Of some of a view's rows, which are taken to be of its mean size."""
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
    present = {batch.number for batch in stretch.present}
    # Those that are discarded, or wait for a piece of their table that is.
    absent = [b for b in stretch.ingested if not b.retired and b.number not in present]
    for batch in sorted(stretch.present + absent, key=lambda batch: batch.number):
        before_cleaning, fates = inputs.get(batch.number, []), []
        if raw := ingested.get(batch.number):
            fates += [Fate("ingest", "bad row", part.rows, part.bytes) for part in raw.rejects]
            if raw.forgotten:
                fates.append(Fate(FORGET, "forgotten", raw.forgotten, 0))
            if settings.is_cleaned or batch.number not in present:
                before_cleaning = [View(raw, part) for part in raw.parts]
        for view in before_cleaning:
            rows = view.part.rows - view.duplicates
            if batch.discarded:
                fates.append(_fate_in(view, "discard", "discarded", rows))
            elif batch.number not in present:
                fates.append(_fate_in(view, KEPT, None, rows))
            elif passes := stretch.passes.get(view.part.id):
                fates += _dropped_in(passes)
            else:
                fates.append(_fate_in(view, "clean", "not cleaned yet", rows))
        for view in outputs.get(batch.number, ()):
            duplicates = view.duplicates
            fates.append(_fate_in(view, DEDUPLICATE, "duplicate", duplicates))
            fates.append(_fate_in(view, KEPT, None, view.part.rows - duplicates))
        yield batch, summed(fates)


def _dropped_in(passes: list[CleanedPart]) -> Iterator[Fate]:
    """A cleaner's reason starts with its name, as in "language: de"."""
    for record in passes:
        for reason, rows, size in record.funnel:
            yield Fate(reason.partition(":")[0], reason, rows, size)


def summed(fates: list[Fate]) -> list[Fate]:
    """One fate for each stage and reason that has any rows."""
    if len({(fate.stage, fate.reason) for fate in fates}) == len(fates):  # As for most batches.
        return [fate for fate in fates if fate.rows]
    sums: dict[tuple[str, str | None], tuple[int, int]] = {}
    for stage, reason, rows, size in fates:
        before = sums.get((stage, reason), (0, 0))
        sums[stage, reason] = before[0] + rows, before[1] + size
    return [Fate(*key, rows, size) for key, (rows, size) in sums.items() if rows]
