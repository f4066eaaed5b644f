"""Cleaning without a project."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Literal, overload

import pyarrow as pa

from gramline.api.models import ColumnNames
from gramline.cleaning.chain import Chain
from gramline.cleaning.contract import ROLES, Context
from gramline.cleaning.registry import Entry
from gramline.core.batches import Spool
from gramline.core.errors import InputError, check_known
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
    entries = [
        {"kind": "python", "function": cleaner} if callable(cleaner) else cleaner
        for cleaner in listed
    ]
    chain = Chain(entries, Context(columns=parse_columns(columns)))
    dropped: list[pa.RecordBatch] = []
    on_dropped = dropped.append if return_dropped else lambda batch: None
    with limited(threads, memory):
        reading = ReadOptions.parse(options, "option")
        kept = concatenate(
            stream(data, chain, reading, on_dropped, dedup=dedup, similarity=similarity)
        )
    return (kept, concatenate(dropped)) if return_dropped else kept


def stream(
    data: Any,
    chain: Chain,
    reading: ReadOptions,
    on_dropped: Callable[[pa.RecordBatch], None],
    *,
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

    def kept_by(cleaners: Chain, batches: Iterable[pa.RecordBatch], common: Any = None) -> Batches:
        for cleaned in parallel_map(lambda batch: cleaners.clean(batch, common), batches):
            on_dropped(cleaned.dropped)
            yield cleaned.kept

    def kept() -> Batches:
        before, after = chain.split()
        if not after.needs_corpus:
            return kept_by(chain, batches)
        # `boilerplate` must see every row before it can tell which lines are common.
        halfway = Spool(kept_by(before, batches))
        common_lines = after.common(parallel_map(after.observe, halfway))
        return kept_by(after, halfway, common_lines)

    if dedup == "none":
        return kept()
    from gramline.api.deduplication import deduplicated

    return deduplicated(Spool(kept()), columns, similarity if dedup == "near" else None, on_dropped)


def _is_strings(data: Any) -> bool:
    """Whether it is a list of texts, whose column has no name."""
    return isinstance(data, list | tuple) and bool(data) and isinstance(data[0], str)
