"""The report rows that follow from a batch's files: its rejects, and the days of its rows."""

from collections import Counter
from collections.abc import Collection
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from gramline.storage.store.edits import Edit, with_edit
from gramline.storage.store.ledger import Batch, Change
from gramline.storage.store.objects import Objects
from gramline.storage.store.parts import DAY, read_table
from gramline.workspace.days import DAY_SECONDS

REJECTS_REPORTED = 100
REJECT_CHARACTERS = 300


def with_batch_rows(objects: Objects, change: Change, old: Collection[int]) -> Change:
    """Adds the rows of each batch that the change puts, in place of those of the `old` ones."""
    batches = [batch for batch in change.put.batches.values() if not batch.retired]
    rows = {
        "rejects": [row for batch in batches for row in _rejects(objects, batch)],
        "days": [row for batch in batches for row in _days(objects, batch)],
    }
    replaced = [batch.number for batch in change.put.batches.values() if batch.number in old]
    drop = {table: [{"batch": replaced}] for table in rows} if replaced else {}
    return with_edit(objects, change, Edit(add=rows, drop=drop))


def _rejects(objects: Objects, batch: Batch) -> list[dict[str, Any]]:
    if not batch.rejects:
        return []
    tables = [read_table(objects, part.file) for part in batch.rejects[:2]]
    table = pa.concat_tables(tables)[:REJECTS_REPORTED]
    text = pc.utf8_slice_codeunits(table["raw"], 0, REJECT_CHARACTERS)
    place = {"corpus": batch.corpus, "batch": batch.number, "source": batch.name}
    return [
        place | row
        for row in table.select(["line", "reason"]).append_column("text", text).to_pylist()
    ]


def _days(objects: Objects, batch: Batch) -> list[dict[str, Any]]:
    rows_by_day: Counter[int] = Counter()
    for part in batch.parts:
        if part.days and part.days[0] == part.days[1]:
            rows_by_day[part.days[0]] += part.rows
        elif part.days:
            counted = read_table(objects, part.file, [DAY])[DAY].value_counts().to_pylist()
            rows_by_day.update({entry["values"]: entry["counts"] for entry in counted})
    place = {"corpus": batch.corpus, "batch": batch.number}
    return [place | {"day": day * DAY_SECONDS, "rows": rows} for day, rows in rows_by_day.items()]
