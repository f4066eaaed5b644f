"""The `funnel` table: the fates of each batch's rows, in a corpus and in its exports."""

from collections import defaultdict

from gramline.reports.tables.fates import (
    DEDUPLICATE,
    FORGET,
    KEPT,
    NOT_EXPORTED,
    SET_ASIDE,
    Fate,
    summed,
)
from gramline.reports.tables.stretches import Stretch
from gramline.storage.store.ledger import Batch
from gramline.workspace.config import CorpusSettings, ExportSettings, as_list

FUNNEL_COLUMNS = ("corpus", "batch", "export", "position", "stage", "reason", "rows", "bytes")
FunnelRow = tuple[str, int, str | None, int, str, str | None, int, int]


def corpus_rows(
    name: str, settings: CorpusSettings, by_batch: list[tuple[Batch, list[Fate]]]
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


def export_rows(
    name: str, export: ExportSettings, stretch: Stretch, by_batch: list[tuple[Batch, list[Fate]]]
) -> list[FunnelRow]:
    """A batch's rows add up to those that its corpus keeps, and any duplicates that stand in."""
    conditions = [f"not {condition}" for condition in as_list(export.where)]
    order = [SET_ASIDE, NOT_EXPORTED, *conditions, "over the budget", None]
    positions = {reason: order.index(reason) for reason in order}
    offered = {b.number: fate for b, fates in by_batch for fate in fates if fate.stage == KEPT}
    written, rows = _written(name, stretch), list[FunnelRow]()
    for number in sorted({*offered, *written}):
        kept = offered.get(number) or Fate(KEPT, None, 0, 0)
        waiting = SET_ASIDE if number in stretch.alerted else NOT_EXPORTED
        counts = written.get(number) or [(waiting, kept.rows)]
        fates = [Fate("export", why, n, n * kept.bytes // max(kept.rows, 1)) for why, n in counts]
        for fate in summed(fates):
            position = positions.get(fate.reason, positions["over the budget"])
            rows.append((export.corpus, number, name, position, *fate))
    return rows


def _written(name: str, stretch: Stretch) -> dict[int, list[tuple[str | None, int]]]:
    """By batch, its rows in the export's files and those dropped for each reason."""
    counts: dict[int, list[tuple[str | None, int]]] = defaultdict(list)
    for record in (record for record in stretch.exported if record.export == name):
        for number in filter(record.batches.__contains__, stretch.numbers):
            dropped = record.reasons.get(number, {})
            counts[number] += [(None, record.batches[number]), *dropped.items()]
    return counts
