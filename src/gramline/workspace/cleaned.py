"""The records of cleaned parts: the rows that they dropped, and what `forget` leaves of them."""

from collections import deque
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from gramline.cleaning.chain import REASON
from gramline.core.arrays import BoolArray
from gramline.storage.store.ledger import Batch, CleanedPart, Ledger, Part
from gramline.storage.store.objects import Objects
from gramline.storage.store.parts import (
    RAW_ROW,
    read_table,
    write_part,
)
from gramline.storage.store.views import View
from gramline.workspace.batches import passes_over
from gramline.workspace.items import ProjectCorpus

BLOCKED = "forget: forgotten"  # The reason of rows whose cleaned text a block keeps out.


def dropped_views(ledger: Ledger, corpus: ProjectCorpus, batches: Iterable[Batch]) -> list[View]:
    """The rows that a corpus's own cleaners dropped from some batches."""
    if corpus.chain is None:
        return []
    numbers, views = {batch.number for batch in batches}, []
    for batch in (corpus.upstream or corpus.raw).all_batches(ledger):
        if batch.number not in numbers:
            continue
        records = [r for part in batch.parts for r in passes_over(ledger, corpus.name, part)]
        parts = [record.dropped for record in records if record.dropped]
        columns = [*batch.columns, *(name for record in records for name in record.columns)]
        views += corpus.whole_parts([replace(batch, parts=parts, columns=columns)])
    return views


def cleaned_without(
    objects: Objects, ledger: Ledger, old: str, new: Part, erased: BoolArray
) -> dict[str, CleanedPart]:
    """The records of the ingested part `old`, for the part `new` that has lost the `erased` rows.

    They stand in until the next run cleans `new`, so that SQL and `forget` still find its rows.
    """
    new_rows = np.cumsum(~erased) - 1

    def remaining(part: Part | None) -> tuple[Part | None, pa.Table]:
        """The part without the erased rows, if it has any others, and those others."""
        if part is None:
            return None, pa.table({})
        table = read_table(objects, part.file)
        table = table.filter(~erased[table[RAW_ROW].to_numpy()])
        renumbered = pa.array(new_rows[table[RAW_ROW].to_numpy()])
        table = table.set_column(table.column_names.index(RAW_ROW), RAW_ROW, renumbered)
        return write_part(objects, table, part.tail) if len(table) else None, table

    old_records = {key: record for key, record in ledger.cleaned.items() if record.raw_part == old}
    records = {}
    inputs = deque([(old, new.id)])  # The old and new id of each part that some pass has read.
    while inputs:
        old_input, new_input = inputs.popleft()
        for key, record in old_records.items():
            corpus, _, input_part = key.rpartition(":")
            if input_part != old_input:
                continue
            kept, _ = remaining(record.kept)
            dropped, dropped_rows = remaining(record.dropped)
            blocked = [entry for entry in record.funnel if entry[0] == BLOCKED]
            records[f"{corpus}:{new_input}"] = replace(
                record,
                settings="",  # No settings match, so the next run cleans it again.
                raw_part=new.id,
                kept=kept,
                dropped=dropped,
                funnel=funnel_of(dropped_rows) + blocked,
                notes=None,
            )
            if record.kept and kept:
                inputs.append((record.kept.id, kept.id))
    return records


def funnel_of(dropped: pa.Table) -> list[tuple[str, int, int]]:
    """Each reason, with its rows and their bytes."""
    reasons = dropped[REASON].unique().to_pylist() if len(dropped) else []
    groups = {reason: dropped.filter(pc.equal(dropped[REASON], reason)) for reason in reasons}
    return [(reason, len(rows), rows.nbytes) for reason, rows in groups.items()]
