"""The `funnel` table: the fates of each batch's rows, in a corpus and in its exports."""

from collections import defaultdict

from gramline.reports.tables.fates import (
    DEDUPLICATE,
    FORGET,
    KEPT,
    NOT_EXPORTED,
    OVER_BUDGET,
    SET_ASIDE,
    Fate,
    summed,
)
from gramline.reports.tables.stretches import Stretch
from gramline.storage.store.ledger import Batch
from gramline.workspace.conditions import FAILED
from gramline.workspace.config import CorpusSettings, ExportSettings, as_list, cleaner_name

FUNNEL_COLUMNS = ("corpus", "batch", "export", "position", "stage", "reason", "rows", "bytes")
FunnelRow = tuple[str, int, str | None, int, str, str | None, int, int]


def corpus_rows(
    name: str, settings: CorpusSettings, by_batch: list[tuple[Batch, list[Fate]]]
) -> list[FunnelRow]:
    """A corpus's own rows in the `funnel` table."""
    cleaners = map(cleaner_name, settings.clean)
    order = ["ingest", FORGET, "discard", *cleaners, "clean", DEDUPLICATE, KEPT]
    positions = {stage: order.index(stage) for stage in order}
    return [
        (name, batch.number, None, positions.get(fate.stage, positions["clean"]), *fate)
        for batch, fates in by_batch
        for fate in fates
    ]


def export_rows(
    name: str, export: ExportSettings, stretch: Stretch, by_batch: list[tuple[Batch, list[Fate]]]
) -> list[FunnelRow]:
    """An export's rows in the `funnel` table.

    For each batch they add up to the rows that the corpus keeps, plus any duplicates that the
    export takes in place of their originals.
    """
    conditions = [FAILED + condition for condition in as_list(export.where)]
    order = [SET_ASIDE, NOT_EXPORTED, *conditions, OVER_BUDGET, None]
    positions = {reason: order.index(reason) for reason in order}
    offered = {b.number: fate for b, fates in by_batch for fate in fates if fate.stage == KEPT}
    written, rows = _written(name, stretch), list[FunnelRow]()
    for number in sorted({*offered, *written}):
        kept = offered.get(number) or Fate(KEPT, None, 0, 0)
        waiting = SET_ASIDE if number in stretch.waiting else NOT_EXPORTED
        counts = written.get(number) or [(waiting, kept.rows)]
        fates = [Fate("export", why, n, n * kept.bytes // max(kept.rows, 1)) for why, n in counts]
        for fate in summed(fates):
            position = positions.get(fate.reason, positions[OVER_BUDGET])
            rows.append((export.corpus, number, name, position, *fate))
    return rows


def _written(name: str, stretch: Stretch) -> dict[int, list[tuple[str | None, int]]]:
    """By batch, its rows in the export's files and those dropped for each reason."""
    counts: dict[int, list[tuple[str | None, int]]] = defaultdict(list)
    for record in stretch.exported:
        if record.export != name:
            continue
        for number in stretch.numbers:
            if number in record.batches:
                dropped = record.reasons.get(number, {})
                counts[number] += [(None, record.batches[number]), *dropped.items()]
    return counts
