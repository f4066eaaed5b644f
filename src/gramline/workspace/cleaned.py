"""Runs a corpus's cleaners over stored parts, and stores the rows that they keep and drop."""

from collections.abc import Collection, Iterable, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from gramline.cleaning.chain import REASON, Chain, Measurements, with_reasons
from gramline.cleaning.contract import Context
from gramline.core.arrays import BoolArray, UInt64Array
from gramline.core.batches import rebatch
from gramline.core.columns import renamed_clear_of
from gramline.core.duck import connect, explained, identifier
from gramline.core.errors import GramlineError
from gramline.core.threads import parallel_map
from gramline.models import operations
from gramline.models.contract import Model
from gramline.storage.schemas import concatenate
from gramline.storage.store.aliases import Rows, with_aliases
from gramline.storage.store.ledger import Batch, CleanedPart, ForgottenRows, Ledger, Part, Version
from gramline.storage.store.objects import Objects
from gramline.storage.store.parts import (
    BANDS,
    BATCH,
    CHECK,
    CONTENT,
    DAY,
    KEY,
    RAW_ROW,
    RESERVED,
    SOURCE,
    as_models_read,
    duplicate_rows,
    read_table,
    write_part,
    write_table,
)
from gramline.storage.store.views import View
from gramline.workspace.batches import passes_over
from gramline.workspace.blocks import BlockFilter
from gramline.workspace.conditions import models_named
from gramline.workspace.days import undated_batch_day
from gramline.workspace.items import ProjectCorpus, ProjectModel
from gramline.workspace.row_keys import content_of, first_names
from gramline.workspace.sql import bucket_sql, corpus_sql
from gramline.workspace.store import ProjectStore
from gramline.workspace.survey.notes import notes_on, write_notes
from gramline.workspace.survey.quotes import quotes_of

PIECE_BYTES = 2 << 20  # For one thread at a time.
BLOCKED = "forget: forgotten"  # The reason of rows whose cleaned text a block keeps out.


def dropped_views(ledger: Ledger, corpus: ProjectCorpus, batches: Iterable[Batch]) -> list[View]:
    """The rows that a corpus's own cleaners dropped from some batches."""
    numbers, views = {batch.number for batch in batches}, []
    for batch in (corpus.upstream or corpus.raw).all_batches(ledger) if corpus.chain else ():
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

    def less(part: Part | None) -> tuple[Part | None, pa.Table]:
        if part is None:
            return None, pa.table({})
        table = read_table(objects, part.file)
        table = table.filter(~erased[table[RAW_ROW].to_numpy()])
        renumbered = pa.array(new_rows[table[RAW_ROW].to_numpy()])
        table = table.set_column(table.column_names.index(RAW_ROW), RAW_ROW, renumbered)
        return write_part(objects, table, part.tail) if len(table) else None, table

    made = {key: record for key, record in ledger.cleaned.items() if record.raw_part == old}
    records, inputs = {}, [(old, new.id)]
    for old_input, new_input in inputs:  # It grows: one pass's rows are the input of the next.
        for key, record in made.items():
            corpus, _, input_part = key.rpartition(":")
            if input_part == old_input:
                (kept, _), (dropped, dropped_rows) = less(record.kept), less(record.dropped)
                blocked = [entry for entry in record.funnel if entry[0] == BLOCKED]
                records[f"{corpus}:{new_input}"] = replace(
                    record,
                    settings="",
                    raw_part=new.id,
                    kept=kept,
                    dropped=dropped,
                    funnel=_funnel(dropped_rows) + blocked,
                    notes=None,
                )
                if record.kept and kept:
                    inputs.append((record.kept.id, kept.id))
    return records


class ModelOpener(msgspec.Struct, frozen=True):
    """Opens the version that was promoted when the cleaning was planned, or else a path."""

    store: ProjectStore
    versions: dict[str, Version]
    folder: Path

    def __call__(self, name: str) -> Model[Any]:
        if name in self.versions:
            return self.store.model(self.versions[name])
        return self.store.outside_model(self.folder / name)


class Pass(msgspec.Struct, frozen=True):
    """One worker's share of a pass. `ledger` has just the records that scores need."""

    corpus: ProjectCorpus
    ledger: Ledger
    chain: Chain
    is_first: bool
    observer: Chain | None  # The second pass's cleaners, if there is one to come.
    blocks: dict[str, ForgottenRows]
    common: UInt64Array | None
    views: list[tuple[View, CleanedPart]]  # Each with the start of its record.


def chain_for(store: ProjectStore, corpus: ProjectCorpus, versions: dict[str, Version]) -> Chain:
    opener = ModelOpener(store, versions, corpus.folder)
    return Chain(corpus.settings.clean, Context(corpus.folder, first_names(corpus.columns), opener))


def clean_views(store: ProjectStore, job: Pass) -> list[CleanedPart]:
    with store.objects.in_background() as objects:
        cleaner = _PartCleaner(store, objects, job)
        # Large parts share the threads among their pieces, and small ones among themselves.
        are_small = all(view.part.bytes < PIECE_BYTES for view, _ in job.views)
        return list(
            (parallel_map if are_small else map)(lambda pair: cleaner.clean(*pair), job.views)
        )


class _Piece(NamedTuple):
    kept: pa.RecordBatch
    dropped: list[pa.RecordBatch]
    lines: pa.Table | None
    forgotten: int
    measurements: list[Measurements]  # Their rows are numbered as in the ingested part.


class _PartCleaner:
    def __init__(self, store: ProjectStore, objects: Objects, job: Pass) -> None:
        self._store, self._objects, self._job, self._corpus = store, objects, job, job.corpus
        self._scored = [model.name for model in job.corpus.scoring_models]
        self._block_filter = BlockFilter(objects, job.blocks.values())
        # Without stored scores, a model scores the rows as they reach the cleaner that asks.
        chain, self._segments = job.chain, []
        asking = [bool(models_named(self._scored, c.expressions())) for c in chain.cleaners]
        cuts = [0, *(i for i, asks in enumerate(asking) if i and asks and not job.corpus.upstream)]
        for start, stop in pairwise([*cuts, len(asking)]):
            later = chain.entries[stop:] + (job.observer.entries if job.observer else [])
            segment = Chain(chain.entries[start:stop], chain.context, later)
            self._segments.append((segment, any(asking[start:stop]) and not job.corpus.upstream))

    def clean(self, view: View, record: CleanedPart) -> CleanedPart:
        stored = read_table(self._objects, view.part.file)
        carried = self._carried(view, stored)
        rows = as_models_read(stored, view)
        if self._job.is_first and self._corpus.upstream and self._scored:
            rows = _with_columns(rows, self._stored_scores(view))
        origins = {BATCH: view.batch.number, SOURCE: view.batch.name}
        rows = _with_columns(
            rows, {name: pa.repeat(value, len(rows)) for name, value in origins.items()}
        )
        rows = rows.append_column(DAY, carried[DAY].cast(pa.date32()))
        numbers = np.flatnonzero(~duplicate_rows(self._objects, view))
        batches = list(
            rebatch(
                rows.take(numbers).to_batches() if view.duplicates else rows.to_batches(),
                PIECE_BYTES,
            )
        )
        starts = np.cumsum([0, *map(len, batches)])

        def clean_piece(index: int) -> _Piece:
            return self._piece(
                view, batches[index], carried.take(numbers[starts[index] : starts[index + 1]])
            )

        try:
            pieces = list(parallel_map(clean_piece, range(len(batches))))
        except GramlineError as error:
            raise type(error)(f"batch {view.batch.number}, {view.batch.name}: {error}") from None
        kept = concatenate(piece.kept for piece in pieces)
        dropped = concatenate(batch for piece in pieces for batch in piece.dropped if len(batch))
        funnel = _funnel(dropped)
        if forgotten := sum(piece.forgotten for piece in pieces):
            funnel.append((BLOCKED, forgotten, 0))
        lines = [piece.lines for piece in pieces if piece.lines is not None]
        return replace(
            record,
            kept=self._written(kept, view),
            dropped=self._written(dropped, view),
            columns=[name for name in kept.column_names if name not in RESERVED],
            funnel=funnel,
            lines=write_table(self._objects, "lines", pa.concat_tables(lines)) if lines else None,
            blocks=list(self._job.blocks) if forgotten else [],
            notes=self._notes(view, pieces, kept, dropped),
        )

    def _notes(
        self, view: View, pieces: list[_Piece], kept: pa.Table, dropped: pa.Table
    ) -> str | None:
        """The file of what the report may show of this pass."""
        measurements = [each for piece in pieces for each in piece.measurements]
        if not len(dropped) and not any(f.measured or f.removed_lines for f in measurements):
            return None
        notes = notes_on(measurements, dropped, RAW_ROW)
        wanted, columns = notes.rows_to_quote(), self._job.chain.context.columns
        for table in (table for table in (kept, dropped) if len(table)):
            chosen = table.filter(np.isin(table[RAW_ROW].to_numpy(), wanted))
            named = with_aliases(chosen, self._corpus.aliases(view.batch))
            quotes = quotes_of(named, columns, view.batch.number, table is dropped)
            notes.quotes.update(zip(chosen[RAW_ROW].to_pylist(), quotes, strict=True))
        return write_notes(self._objects, notes)

    def _written(self, table: pa.Table, view: View) -> Part | None:
        if not len(table):
            return None
        return write_part(
            self._objects, table if view.part.days else table.drop_columns(DAY), view.part.tail
        )

    def _carried(self, view: View, stored: pa.Table) -> pa.RecordBatch:
        """What a row keeps whatever its cleaners do: its key, its day and its raw row."""
        undated = undated_batch_day(self._corpus.settings, view.batch)
        defaults = {RAW_ROW: np.arange(len(stored)), DAY: np.full(len(stored), undated, np.int32)}
        names = [name for name in (KEY, RAW_ROW, DAY) if name in stored.column_names]
        return pa.record_batch(defaults | {name: stored[name].to_numpy() for name in names})

    def _stored_scores(self, view: View) -> dict[str, pa.Array]:
        upstream, models = self._corpus.upstream, self._corpus.scoring_models
        assert upstream
        with connect() as connection, explained(f"corpora.{self._corpus.name}"):
            rows = corpus_sql(
                connection, self._objects, self._job.ledger, upstream, [view], models, []
            )
            query = f"SELECT {', '.join(map(identifier, self._scored))} FROM ({rows}) ORDER BY _row"
            return dict(
                zip(self._scored, connection.sql(query).to_arrow_table().columns, strict=True)
            )

    def _with_scores(self, batch: pa.RecordBatch, model: ProjectModel) -> pa.RecordBatch:
        version = self._job.ledger.current(model.name)
        assert version
        columns = model.columns(self._corpus)
        scores = operations.added_columns(self._store.model(version), batch, columns, model.options)
        batch = _with_columns(batch, {model.name: scores.to_struct_array()})
        if thresholds := self._job.ledger.bucket_thresholds.get(version.key):
            bucket = bucket_sql(model, version, replace(thresholds, trained_overall=None))
            with connect() as connection, explained(f"corpora.{self._corpus.name}"):
                connection.register("rows", pa.table(batch))
                query = (
                    f"SELECT struct_insert({identifier(model.name)}, bucket := {bucket}) FROM rows"
                )
                scored = connection.sql(query).to_arrow_table()[0].combine_chunks()
            batch = batch.set_column(batch.num_columns - 1, model.name, scored)
        return batch

    def _piece(self, view: View, batch: pa.RecordBatch, carried: pa.RecordBatch) -> _Piece:
        job, dropped, measurements = self._job, [], []
        shown = [BATCH, SOURCE, DAY, *self._scored]  # Cleaners see these, but they are not stored.
        for segment, needs_scores in self._segments:
            for model in reversed(self._corpus.scoring_models) if needs_scores else ():
                batch = self._with_scores(_without(batch, [model.name]), model)
            result = segment.clean(batch, job.common)
            raw_rows = carried[RAW_ROW].to_numpy()
            measurements += [
                each._replace(rows=raw_rows[each.rows]) for each in result.measurements
            ]
            dropped.append(
                _unkeyed(_without(result.dropped, shown), carried.take(result.dropped_rows))
            )
            batch, carried = result.kept, carried.take(result.kept_rows)
        if job.observer:
            staying = self._scored if self._corpus.upstream else []  # For the second pass.
            kept = _without(batch, [name for name in shown if name not in staying])
            return _Piece(
                _unkeyed(kept, carried), dropped, job.observer.observe(kept), 0, measurements
            )

        batch = _without(batch, shown).replace_schema_metadata({"source": "the cleaned rows"})
        allowed = self._block_filter.allows(batch) if len(batch) else np.zeros(0, np.bool_)
        batch, carried = batch.filter(allowed), carried.filter(allowed)
        forgotten = len(allowed) - len(batch)
        if not len(batch):
            return _Piece(_unkeyed(batch, carried), dropped, None, forgotten, measurements)
        content = content_of(
            with_aliases(batch, self._corpus.aliases(view.batch)), self._corpus.keying
        )
        keys, lacking = content.key_columns(self._corpus.similarity), content.lacking
        kept = _with_columns(batch, {**_columns_of(carried), CHECK: keys.pop(KEY), **keys})
        if lacking.any():
            reasons = pa.repeat("clean: no input is left", int(lacking.sum()))
            dropped.append(
                _unkeyed(with_reasons(batch.filter(lacking), reasons), carried.filter(lacking))
            )
        return _Piece(kept.filter(~lacking), dropped, None, forgotten, measurements)


def _columns_of(batch: pa.RecordBatch) -> dict[str, pa.Array]:
    return dict(zip(batch.schema.names, batch.columns, strict=True))


def _without(batch: pa.RecordBatch, names: Collection[str]) -> pa.RecordBatch:
    return batch.select([name for name in batch.schema.names if name not in names])


def _with_columns(rows: Rows, columns: Mapping[str, Any]) -> Rows:
    rows = rows.rename_columns(renamed_clear_of(rows.schema.names, columns))
    for name, column in columns.items():
        rows = rows.append_column(
            name, pa.array(column) if isinstance(column, np.ndarray) else column
        )
    return rows


def _unkeyed(batch: pa.RecordBatch, carried: pa.RecordBatch) -> pa.RecordBatch:
    """Rows that are not looked at for duplicates, with the columns that every part has."""
    zeros, no_bands = np.zeros(len(batch), np.uint64), pa.nulls(len(batch), pa.list_(pa.uint64()))
    return _with_columns(
        batch, {**_columns_of(carried), CHECK: zeros, CONTENT: zeros, BANDS: no_bands}
    )


def _funnel(dropped: pa.Table) -> list[tuple[str, int, int]]:
    reasons = dropped[REASON].unique().to_pylist() if len(dropped) else []
    groups = {reason: dropped.filter(pc.equal(dropped[REASON], reason)) for reason in reasons}
    return [(reason, len(rows), rows.nbytes) for reason, rows in groups.items()]
