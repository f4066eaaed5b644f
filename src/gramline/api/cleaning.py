"""Cleaning without a project."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from typing import Any, Literal, overload

import pyarrow as pa

from gramline.api.models import ColumnNames
from gramline.cleaning.chain import Chain
from gramline.cleaning.contract import ROLES, Context
from gramline.cleaning.registry import Entry
from gramline.core.batches import Spool
from gramline.core.errors import InputError, check_known
from gramline.core.files import Scratch
from gramline.core.limits import limited
from gramline.core.progress import track
from gramline.core.threads import parallel_map
from gramline.models.roles import Role, check_roles, parse_columns, text_columns
from gramline.storage.readers import Input, ReadOptions
from gramline.storage.schemas import concatenate

Dedup = Literal["none", "exact", "near"]
Cleaners = Iterable[Entry | Callable[..., Any]] | Entry
Batches = Iterator[pa.RecordBatch]
DEFAULT_SIMILARITY = 0.8
_ROLES = (*ROLES, Role("source"), Role("target"))


@overload
def clean(
    data: Any, cleaners: Cleaners, *, return_dropped: Literal[True], **options: Any
) -> tuple[pa.Table, pa.Table]: ...
@overload
def clean(data: Any, cleaners: Cleaners, **options: Any) -> pa.Table: ...
def clean(
    data: Any,
    cleaners: Cleaners,
    *,
    dedup: Dedup = "none",
    similarity: float = DEFAULT_SIMILARITY,
    return_dropped: bool = False,
    columns: ColumnNames = None,
    threads: int | None = None,
    memory: str | int | None = None,
    **options: Any,
) -> pa.Table | tuple[pa.Table, pa.Table]:
    """The rows that the cleaners keep, and with `return_dropped` also the others, with a `reason`.

    A cleaner is a name, a dict of `kind` and settings, or a function from a batch to a batch.
    `data` is as for `Model.apply`, and `options` say how files are read.
    """
    listed = [cleaners] if isinstance(cleaners, str | Mapping) or callable(cleaners) else cleaners
    entries = [{"kind": "python", "function": each} if callable(each) else each for each in listed]
    chain = Chain(entries, Context(columns=parse_columns(columns)))
    dropped: list[pa.RecordBatch] = []
    on_dropped = dropped.append if return_dropped else lambda batch: None
    with limited(threads, memory):
        reading = ReadOptions.parse(options, "option")
        kept = concatenate(stream(data, chain, reading, on_dropped, dedup, similarity))
    return (kept, concatenate(dropped)) if return_dropped else kept


def stream(
    data: Any,
    chain: Chain,
    reading: ReadOptions,
    on_dropped: Callable[[pa.RecordBatch], None],
    dedup: str = "none",
    similarity: float = DEFAULT_SIMILARITY,
) -> Batches:
    """The kept rows, batch by batch, in bounded memory. The others go to `on_dropped`."""
    columns = chain.context.columns
    check_roles(columns, _ROLES)
    check_known("kind of deduplication", [dedup], ["none", "exact", "near"])
    if not 0.5 <= similarity < 1:
        raise InputError(f"similarity is {similarity}, but must be at least 0.5 and under 1.")
    rows = Input(data, reading, text_columns(ROLES, columns), once=True)
    batches = track(rows, "Cleaning", len)
    if chain.input_role == "html" and _is_strings(data):
        batches = (batch.rename_columns(["html"]) for batch in batches)

    def kept_by(some: Chain, batches: Iterable[pa.RecordBatch], common: Any = None) -> Batches:
        for cleaned in parallel_map(lambda batch: some.clean(batch, common), batches):
            on_dropped(cleaned.dropped)
            yield cleaned.kept

    def kept() -> Batches:
        before, after = chain.split()
        if not after.needs_corpus:
            return kept_by(chain, batches)
        halfway = Spool(kept_by(before, batches))
        return kept_by(after, halfway, after.common(parallel_map(after.observe, halfway)))

    if dedup == "none":
        return kept()
    return _deduplicated(Spool(kept()), chain, similarity if dedup == "near" else None, on_dropped)


def _is_strings(data: Any) -> bool:
    """Whether it is a list of texts, whose column has no name."""
    return isinstance(data, list | tuple) and bool(data) and isinstance(data[0], str)


def _deduplicated(
    batches: Spool,
    chain: Chain,
    similarity: float | None,
    on_dropped: Callable[[pa.RecordBatch], None],
) -> Batches:
    """Keeps the first of each group of duplicates, as a project does, through a scratch store."""
    import numpy as np

    from gramline.cleaning.chain import with_reasons
    from gramline.cleaning.contract import reasons_from
    from gramline.cleaning.duplicates import Nearness, find_originals
    from gramline.storage.schemas import in_sizes
    from gramline.storage.store.ledger import Batch, Keying, Part
    from gramline.storage.store.objects import FolderObjects
    from gramline.storage.store.parts import NEAR_PART_ROWS, PART_BYTES, read_table, write_part
    from gramline.storage.store.views import View
    from gramline.workspace.row_keys import content_of

    keying = Keying(chain.context.columns)
    with closing(Scratch()) as scratch:
        objects = FolderObjects(str(scratch.folder))

        def keyed(batch: pa.RecordBatch) -> pa.RecordBatch:
            content = content_of(batch, keying)
            texts = dict(zip(("source", "target"), content.texts, strict=False))
            return pa.record_batch(content.key_columns(similarity) | (texts if similarity else {}))

        def stored(group: list[pa.RecordBatch]) -> Part:
            return write_part(objects, concatenate(map(keyed, group)))

        def texts_in(view: View, rows: Any) -> list[pa.Array]:
            table = read_table(objects, view.part.file, ["source", "target"]).take(rows)
            return [column.combine_chunks() for column in table.columns]

        parts = list(parallel_map(stored, in_sizes(batches, PART_BYTES // 4, NEAR_PART_ROWS // 2)))
        blank = {"corpus": "", "source": "", "name": "", "keyed": "", "modified": 0, "ingested": 0}
        record = Batch(number=1, bytes=0, columns=[], parts=parts, **blank)  # type: ignore[arg-type]
        near = Nearness(similarity, texts_in) if similarity else None
        distances, similarities = np.zeros(0, np.int64), np.zeros(0, np.float32)
        if parts:
            views = [View(record, part) for part in parts]
            _, distances, similarities = find_originals(objects, views, near)

    start = 0
    for batch in batches:
        rows = slice(start, start := start + len(batch))
        repeats = distances[rows] > 0
        alike = similarities[rows][repeats].astype(np.float64).round(3)
        reasons = reasons_from(1 + (alike < 1), ["dedup: exact duplicate", "dedup: near-duplicate"])
        on_dropped(with_reasons(batch.filter(repeats), reasons, pa.array(alike)))
        yield batch.filter(~repeats)
