"""The `batches` table: the fates of each batch's rows, added up."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from gramline.reports.tables.fates import DEDUPLICATE, FORGET, KEPT, OUR_STAGES, Fate
from gramline.reports.tables.stretches import Stretch
from gramline.storage.store.ledger import Batch
from gramline.workspace.config import CorpusSettings
from gramline.workspace.days import batch_time


def batch_rows(
    name: str,
    settings: CorpusSettings,
    stretch: Stretch,
    by_batch: Iterable[tuple[Batch, list[Fate]]],
) -> list[dict[str, Any]]:
    rows, is_ingested = [], settings.upstream is None
    for batch, fates in by_batch:
        by_stage: Counter[str] = Counter()
        for fate in fates:
            by_stage[fate.stage] += fate.rows
        read = by_stage.total()
        rows.append(
            {
                "corpus": name,
                "batch": batch.number,
                "source": batch.name,
                "arrived": batch_time(settings, batch),
                "ingested": batch.ingested,
                "rows_read": read,
                "rows_kept": by_stage[KEPT],
                "rows_duplicate": by_stage[DEDUPLICATE],
                "rows_rejected": read - by_stage[KEPT] - by_stage[DEDUPLICATE],
                "bytes": batch.bytes if is_ingested else 0,
                "status": _status(batch, stretch),
                "forgotten": by_stage[FORGET],
                "repeated": batch.repeats.rows if batch.repeats and is_ingested else 0,
                "lost": batch.lost if is_ingested else 0,
                "dropped": sum(fate.rows for fate in fates if fate.stage not in OUR_STAGES),
            }
        )
    return rows


def _status(batch: Batch, stretch: Stretch) -> str:
    if batch.discarded:
        return "discarded"
    return "waiting" if batch.number in stretch.waiting else "accepted"
