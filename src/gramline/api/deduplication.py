"""Drops duplicates without a project, by running a project's search over a scratch store."""

from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

import numpy as np
import pyarrow as pa

from gramline.cleaning.chain import with_reasons
from gramline.cleaning.contract import reasons_from
from gramline.cleaning.duplicates import Nearness, find_originals
from gramline.core.arrays import Array
from gramline.core.batches import Spool
from gramline.core.files import Scratch
from gramline.core.threads import parallel_map
from gramline.models.roles import Columns
from gramline.storage.schemas import concatenate, in_sizes
from gramline.storage.store.ledger import Batch, Keying, Part
from gramline.storage.store.objects import FolderObjects
from gramline.storage.store.parts import NEAR_PART_ROWS, PART_BYTES, read_table, write_part
from gramline.storage.store.views import View
from gramline.workspace.row_keys import content_of

_TEXT_COLUMNS = ["source", "target"]  # In a scratch part. A row that is no pair has the first only.
_REASONS = ["dedup: exact duplicate", "dedup: near-duplicate"]


def deduplicated(
    batches: Spool,
    columns: Columns,
    similarity: float | None,
    on_dropped: Callable[[pa.RecordBatch], None],
) -> Iterator[pa.RecordBatch]:
    """Keeps the first of each group of duplicates. With no `similarity`, they must be exact."""
    is_duplicate, similarities = _find_duplicates(batches, Keying(columns), similarity)
    start = 0
    for batch in batches:
        stop = start + len(batch)
        repeats = is_duplicate[start:stop]
        alike = similarities[start:stop][repeats].astype(np.float64).round(3)
        reasons = reasons_from(np.where(alike < 1, 2, 1), _REASONS)
        on_dropped(with_reasons(batch.filter(repeats), reasons, pa.array(alike)))
        yield batch.filter(~repeats)
        start = stop


def _find_duplicates(
    batches: Spool, keying: Keying, similarity: float | None
) -> tuple[Array, Array]:
    """For each row, whether it is a duplicate, and how similar it is to its original."""
    with closing(Scratch()) as scratch:
        objects = FolderObjects(str(scratch.folder))

        def keyed(batch: pa.RecordBatch) -> pa.RecordBatch:
            content = content_of(batch, keying)
            texts = dict(zip(_TEXT_COLUMNS, content.texts, strict=False)) if similarity else {}
            return pa.record_batch(content.key_columns(similarity) | texts)

        def stored(group: list[pa.RecordBatch]) -> Part:
            return write_part(objects, concatenate(map(keyed, group)))

        def texts_in(view: View, rows: Any) -> list[pa.Array]:
            table = read_table(objects, view.part.file, _TEXT_COLUMNS).take(rows)
            return [column.combine_chunks() for column in table.columns]

        parts = list(parallel_map(stored, in_sizes(batches, PART_BYTES // 4, NEAR_PART_ROWS // 2)))
        if not parts:
            return np.zeros(0, np.bool_), np.zeros(0, np.float32)
        record = _batch_of(parts)
        near = Nearness(similarity, texts_in) if similarity else None
        _, distances, similarities = find_originals(objects, [View(record, p) for p in parts], near)
    return distances > 0, similarities


def _batch_of(parts: list[Part]) -> Batch:
    """A view must belong to a batch. This one came from no file."""
    return Batch(
        number=1,
        corpus="",
        source="",
        name="",
        modified=0,
        ingested=0,
        bytes=0,
        columns=[],
        keyed="",
        parts=parts,
    )
