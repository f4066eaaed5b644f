"""The `funnel` table: the fates of each batch's rows, in a corpus and in its exports."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from gramline.reports.tables.stretches import Stretch
from gramline.storage.store.ledger import Batch
from gramline.storage.store.views import View
from gramline.workspace.config import Corpus, Export, as_list

FUNNEL_COLUMNS = ("corpus", "batch", "export", "position", "stage", "reason", "rows", "bytes")
FunnelRow = tuple[str, int, str | None, int, str, str | None, int, int]

T = TypeVar("T")
Counts = list[tuple[str | None, int]]  # Rows for each reason, or None for those kept.

BLOCK = 64  # Batches.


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


def fates_by_batch(settings: Corpus, stretch: Stretch) -> Iterator[tuple[Batch, list[Fate]]]:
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
        yield batch, _summed(fates)


def _summed(fates: list[Fate]) -> list[Fate]:
    if len({fate[:2] for fate in fates}) == len(fates):
        return [fate for fate in fates if fate.rows]
    sums: dict[tuple[str, str | None], tuple[int, int]] = {}
    for stage, reason, rows, size in fates:
        before = sums.get((stage, reason), (0, 0))
        sums[stage, reason] = before[0] + rows, before[1] + size
    return [Fate(*key, rows, size) for key, (rows, size) in sums.items() if rows]


def corpus_rows(
    name: str, settings: Corpus, by_batch: list[tuple[Batch, list[Fate]]]
) -> list[FunnelRow]:
    """A corpus's own rows in the `funnel` table."""
    cleaners = [e if isinstance(e, str) else e.get("kind") for e in settings.clean]
    order = ["ingest", FORGET, "discard", *cleaners, "clean", DEDUPLICATE, KEPT]
    positions = {stage: order.index(stage) for stage in order}
    return [
        (name, batch.number, None, positions.get(fate.stage, positions["clean"]), *fate)
        for batch, fates in by_batch
        for fate in fates
    ]


def export_rows(name: str, export: Export, stretch: Stretch) -> list[FunnelRow]:
    """An export's rows in the `funnel` table."""
    conditions = [f"not {condition}" for condition in as_list(export.where)]
    order = [SET_ASIDE, NOT_EXPORTED, "duplicate", *conditions, "over the budget", None]
    positions = {reason: order.index(reason) for reason in order}
    others = positions["over the budget"]
    return [
        (export.corpus, number, name, positions.get(fate.reason, others), *fate)
        for number, fates in _export_fates(name, stretch).items()
        for fate in _summed(fates)
    ]


def _export_fates(name: str, stretch: Stretch) -> dict[int, list[Fate]]:
    """By batch. They add up to the rows that the cleaners kept, once the export is up to date."""
    offered = {
        batch.number: (rows, sum([part.bytes for part in batch.parts]))
        for batch in stretch.present
        if (rows := batch.rows)
    }
    fates: dict[int, list[Fate]] = defaultdict(list)
    for record in (record for record in stretch.exported if record.export == name):
        for number in filter(record.batches.__contains__, stretch.numbers):
            rows, size = offered.get(number, (1, 0))
            counts = [(None, record.batches[number]), *record.reasons.get(number, {}).items()]
            fates[number] += [Fate("export", why, n, int(n * (size / rows))) for why, n in counts]
    for number in sorted(offered.keys() - fates.keys()):
        reason = SET_ASIDE if number in stretch.alerted else NOT_EXPORTED
        fates[number].append(Fate("export", reason, *offered[number]))
    return fates
