"""The `funnel` table: the fates of each batch's rows, in a corpus and in its exports."""

from collections import defaultdict
from typing import Any, TypeVar

import pyarrow as pa

from gramline.core.memo import each
from gramline.reports.tables.fates import (
    DEDUPLICATE,
    FORGET,
    KEPT,
    NOT_EXPORTED,
    SET_ASIDE,
    Fate,
    fates_by_batch,
    summed,
)
from gramline.reports.tables.schemas import TABLES
from gramline.storage.store.ledger import Batch, Ledger
from gramline.workspace.config import Config, as_list, is_in_place

T = TypeVar("T")
Counts = list[tuple[str | None, int]]  # Rows for each reason, or None for those kept.

BLOCK = 64  # Batches.


def funnel_table(ledger: Ledger, config: Config) -> pa.Table:
    """Blocks of batches that have not changed are not made again."""
    pieces, offered = [], {}
    for name, settings in config.corpora.items():
        cleaners = [e if isinstance(e, str) else e.get("kind") for e in settings.clean]
        order = ["ingest", FORGET, "discard", *cleaners, "clean", DEDUPLICATE, KEPT]
        offered[name] = fates_by_batch(ledger, config.corpora, name)
        pieces += each(_corpus_block, _blocks(offered[name]), shared=(name, order))
    alerted = {alert.batch for alert in ledger.open_alerts()}
    for name, export in config.exports.items():
        conditions = [f"not {condition}" for condition in as_list(export.where)]
        order = [SET_ASIDE, NOT_EXPORTED, *conditions, "over the budget", None]
        written = _written(ledger, config, name)
        entries = [
            (batch.number, fates, written.pop(batch.number, None), batch.number in alerted)
            for batch, fates in offered[export.corpus]
        ]
        entries += [(number, [], counts, False) for number, counts in written.items()]
        pieces += each(_export_block, _blocks(entries), shared=(export.corpus, name, order))
    return pa.Table.from_batches(pieces, TABLES["funnel"].schema).combine_chunks()


def _blocks(items: list[T]) -> list[list[T]]:
    return [items[start : start + BLOCK] for start in range(0, len(items), BLOCK)]


def _corpus_block(
    corpus: str, order: list[Any], block: list[tuple[Batch, list[Fate]]]
) -> pa.RecordBatch:
    rows = [
        {"corpus": corpus, "batch": batch.number, **fate._asdict()}
        | {"position": order.index(fate.stage if fate.stage in order else "clean")}
        for batch, fates in block
        for fate in fates
    ]
    return pa.RecordBatch.from_pylist(rows, TABLES["funnel"].schema)


def _written(ledger: Ledger, config: Config, name: str) -> dict[int, Counts]:
    """By batch, as the export's files now have them."""
    export = config.exports[name]
    counts: dict[int, Counts] = defaultdict(list)
    for key, record in ledger.exported.items():
        if record.export == name and is_in_place(config.path.parent, export, config.locate(key)):
            for number, kept in record.batches.items():
                counts[number] += [(None, kept), *record.reasons.get(number, {}).items()]
    return counts


def _export_block(
    corpus: str,
    export: str,
    order: list[Any],
    block: list[tuple[int, list[Fate], Counts | None, bool]],
) -> pa.RecordBatch:
    """A batch's rows add up to those that its corpus keeps, and any duplicates that stand in."""
    rows = []
    for number, corpus_fates, counts, is_alerted in block:
        kept = next((fate for fate in corpus_fates if fate.stage == KEPT), Fate(KEPT, None, 0, 0))
        counts = counts or [(SET_ASIDE if is_alerted else NOT_EXPORTED, kept.rows)]
        fates = [Fate("export", why, n, n * kept.bytes // max(kept.rows, 1)) for why, n in counts]
        rows += [
            {"corpus": corpus, "batch": number, "export": export, **fate._asdict()}
            | {"position": order.index(fate.reason if fate.reason in order else "over the budget")}
            for fate in summed(fates)
        ]
    return pa.RecordBatch.from_pylist(rows, TABLES["funnel"].schema)
