"""Runs one pass of a corpus's cleaners over stored parts, and stores the rows kept and dropped."""

from collections.abc import Collection, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from gramline.cleaning.chain import Chain, Measurements, with_reasons
from gramline.cleaning.contract import Context
from gramline.core.arrays import UInt64Array
from gramline.core.batches import rebatch
from gramline.core.columns import renamed_clear_of
from gramline.core.duck import connect, explained, identifier
from gramline.core.errors import GramlineError
from gramline.core.threads import parallel_map
from gramline.models import operations
from gramline.models.contract import Model
from gramline.storage.schemas import concatenate
from gramline.storage.store.aliases import Rows, with_aliases
from gramline.storage.store.ledger import CleanedPart, ForgottenRows, Ledger, Part, Version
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
from gramline.workspace.blocks import BlockFilter
from gramline.workspace.cleaned import BLOCKED, funnel_of
from gramline.workspace.conditions import models_named
from gramline.workspace.days import undated_batch_day
from gramline.workspace.items import ProjectCorpus, ProjectModel
from gramline.workspace.row_keys import content_of, first_names
from gramline.workspace.sql import bucket_sql, corpus_sql
from gramline.workspace.store import ProjectStore
from gramline.workspace.survey.notes import notes_on, write_notes
from gramline.workspace.survey.quotes import quotes_of

PIECE_BYTES = 2 << 20  # For one thread at a time.


class ModelOpener(msgspec.Struct, frozen=True):
    """Opens the version that was promoted when the cleaning was planned, or else a path."""

    store: ProjectStore
    versions: dict[str, Version]
    folder: Path

    def __call__(self, name: str) -> Model[Any]:
        if name in self.versions:
            return self.store.model(self.versions[name])
        return self.store.outside_model(self.folder / name)


def chain_for(store: ProjectStore, corpus: ProjectCorpus, versions: dict[str, Version]) -> Chain:
    opener = ModelOpener(store, versions, corpus.folder)
    return Chain(corpus.settings.clean, Context(corpus.folder, first_names(corpus.columns), opener))


class Pass(msgspec.Struct, frozen=True, kw_only=True):
    """The cleaners of one pass, and what they need for any part."""

    corpus: ProjectCorpus
    chain: Chain
    blocks: dict[str, ForgottenRows]  # Those that go by cleaned text.
    next_chain: Chain | None = None  # In the first of two passes: the cleaners of the second.
    common_lines: UInt64Array | None = None  # In the second: the lines that are boilerplate.

    @property
    def is_first(self) -> bool:
        return self.common_lines is None


class PartToClean(NamedTuple):
    view: View
    record: CleanedPart  # It says what the pass depends on, and has no results yet.


class CleaningJob(msgspec.Struct, frozen=True):
    """One worker's share of a pass."""

    cleaning: Pass
    parts: list[PartToClean]
    ledger: Ledger  # Just the records that the parts' scores need.


def clean_parts(store: ProjectStore, job: CleaningJob) -> list[CleanedPart]:
    with store.objects.in_background() as objects:
        cleaner = _PartCleaner(store, objects, job)
        # Large parts share the threads among their pieces, and small ones among themselves.
        if all(part.view.part.bytes < PIECE_BYTES for part in job.parts):
            return list(parallel_map(cleaner.clean, job.parts))
        return list(map(cleaner.clean, job.parts))


class _Segment(NamedTuple):
    """Neighbouring cleaners. If `needs_scores`, models score the rows as they reach the first."""

    chain: Chain
    needs_scores: bool


def _segments_of(cleaning: Pass) -> list[_Segment]:
    chain, corpus = cleaning.chain, cleaning.corpus
    # A corpus that is `from` another reads that one's stored scores instead.
    unstored = [] if corpus.upstream else [model.name for model in corpus.scoring_models]
    asks = [bool(models_named(unstored, cleaner.expressions())) for cleaner in chain.cleaners]
    starts = [0, *(place for place in range(1, len(asks)) if asks[place])]
    of_next_pass = cleaning.next_chain.entries if cleaning.next_chain else []
    return [
        _Segment(
            Chain(chain.entries[start:stop], chain.context, chain.entries[stop:] + of_next_pass),
            needs_scores=any(asks[start:stop]),
        )
        for start, stop in pairwise([*starts, len(asks)])
    ]


class _Piece(NamedTuple):
    """What became of some neighbouring rows of a part."""

    kept: pa.RecordBatch
    dropped: list[pa.RecordBatch]
    measurements: list[Measurements]  # Their rows are numbered as in the ingested part.
    lines: pa.Table | None = None  # In the first of two passes: the hashes of the kept lines.
    forgotten: int = 0


class _PartCleaner:
    """Beside each batch of rows travels `carried`: their keys, days and numbers as ingested."""

    def __init__(self, store: ProjectStore, objects: Objects, job: CleaningJob) -> None:
        self._store, self._objects, self._ledger = store, objects, job.ledger
        self._pass, self._corpus = job.cleaning, job.cleaning.corpus
        self._score_columns = [model.name for model in self._corpus.scoring_models]
        # Cleaners see these columns, but they are not stored.
        self._lent_columns = [BATCH, SOURCE, DAY, *self._score_columns]
        self._block_filter = BlockFilter(objects, job.cleaning.blocks.values())
        self._segments = _segments_of(job.cleaning)

    def clean(self, part: PartToClean) -> CleanedPart:
        view = part.view
        pieces = self._pieces(view)
        kept = concatenate(piece.kept for piece in pieces)
        dropped = concatenate(batch for piece in pieces for batch in piece.dropped if len(batch))
        funnel = funnel_of(dropped)
        if forgotten := sum(piece.forgotten for piece in pieces):
            funnel.append((BLOCKED, forgotten, 0))
        lines = [piece.lines for piece in pieces if piece.lines is not None]
        return replace(
            part.record,
            kept=self._written(kept, view),
            dropped=self._written(dropped, view),
            columns=[name for name in kept.column_names if name not in RESERVED],
            funnel=funnel,
            lines=write_table(self._objects, "lines", pa.concat_tables(lines)) if lines else None,
            blocks=list(self._pass.blocks) if forgotten else [],
            notes=self._notes(view, pieces, kept, dropped),
        )

    # Reading a part

    def _pieces(self, view: View) -> list[_Piece]:
        stored = read_table(self._objects, view.part.file)
        carried = self._carried(view, stored)
        rows = as_models_read(stored, view)
        if self._pass.is_first and self._corpus.upstream and self._score_columns:
            rows = _with_columns(rows, self._stored_scores(view))
        origins = {
            BATCH: pa.repeat(view.batch.number, len(rows)),
            SOURCE: pa.repeat(view.batch.name, len(rows)),
        }
        rows = _with_columns(rows, origins).append_column(DAY, carried[DAY].cast(pa.date32()))
        if view.duplicates:
            originals = np.flatnonzero(~duplicate_rows(self._objects, view))
            rows, carried = rows.take(originals), carried.take(originals)
        batches = list(rebatch(rows.to_batches(), PIECE_BYTES))
        starts = np.cumsum([0, *map(len, batches)]).tolist()

        def clean_piece(index: int) -> _Piece:
            return self._piece(view, batches[index], carried[starts[index] : starts[index + 1]])

        try:
            return list(parallel_map(clean_piece, range(len(batches))))
        except GramlineError as error:
            raise type(error)(f"batch {view.batch.number}, {view.batch.name}: {error}") from None

    def _carried(self, view: View, stored: pa.Table) -> pa.RecordBatch:
        undated = undated_batch_day(self._corpus.settings, view.batch)
        defaults = {RAW_ROW: np.arange(len(stored)), DAY: np.full(len(stored), undated, np.int32)}
        names = [name for name in (KEY, RAW_ROW, DAY) if name in stored.column_names]
        return pa.record_batch(defaults | {name: stored[name].to_numpy() for name in names})

    def _stored_scores(self, view: View) -> dict[str, pa.Array]:
        upstream, models = self._corpus.upstream, self._corpus.scoring_models
        assert upstream
        columns = ", ".join(map(identifier, self._score_columns))
        with connect() as connection, explained(f"corpora.{self._corpus.name}"):
            rows = corpus_sql(
                connection, self._objects, self._ledger, upstream, [view], models, examples=[]
            )
            scores = connection.sql(f"SELECT {columns} FROM ({rows}) ORDER BY _row")
            return dict(zip(self._score_columns, scores.to_arrow_table().columns, strict=True))

    # Cleaning a piece

    def _piece(self, view: View, batch: pa.RecordBatch, carried: pa.RecordBatch) -> _Piece:
        dropped, measurements = [], []
        for segment in self._segments:
            if segment.needs_scores:
                # A model's buckets may be cut by the scores of one that is later in the list.
                for model in reversed(self._corpus.scoring_models):
                    batch = self._with_scores(_without(batch, [model.name]), model)
            result = segment.chain.clean(batch, self._pass.common_lines)
            raw_rows = carried[RAW_ROW].to_numpy()
            measurements += [m._replace(rows=raw_rows[m.rows]) for m in result.measurements]
            rows = _without(result.dropped, self._lent_columns)
            dropped.append(_unkeyed(rows, carried.take(result.dropped_rows)))
            batch, carried = result.kept, carried.take(result.kept_rows)

        if next_chain := self._pass.next_chain:
            # Stored scores stay with the rows, since the second pass cannot look them up.
            staying = self._score_columns if self._corpus.upstream else []
            batch = _without(batch, [name for name in self._lent_columns if name not in staying])
            lines = next_chain.observe(batch)
            return _Piece(_unkeyed(batch, carried), dropped, measurements, lines=lines)

        batch = _without(batch, self._lent_columns)
        batch = batch.replace_schema_metadata({"source": "the cleaned rows"})  # For errors.
        allowed = self._block_filter.allows(batch) if len(batch) else np.zeros(0, np.bool_)
        kept, emptied = self._keyed(view, batch.filter(allowed), carried.filter(allowed))
        return _Piece(kept, dropped + emptied, measurements, forgotten=int((~allowed).sum()))

    def _with_scores(self, batch: pa.RecordBatch, model: ProjectModel) -> pa.RecordBatch:
        version = self._ledger.current(model.name)
        assert version
        columns = model.columns(self._corpus)
        scores = operations.added_columns(self._store.model(version), batch, columns, model.options)
        batch = _with_columns(batch, {model.name: scores.to_struct_array()})
        if thresholds := self._ledger.bucket_thresholds.get(version.key):
            bucket = bucket_sql(model, version, replace(thresholds, trained_overall=None))
            query = f"SELECT struct_insert({identifier(model.name)}, bucket := {bucket}) FROM rows"
            with connect() as connection, explained(f"corpora.{self._corpus.name}"):
                connection.register("rows", pa.table(batch))
                scored = connection.sql(query).to_arrow_table()[0].combine_chunks()
            batch = batch.set_column(batch.num_columns - 1, model.name, scored)
        return batch

    def _keyed(
        self, view: View, batch: pa.RecordBatch, carried: pa.RecordBatch
    ) -> tuple[pa.RecordBatch, list[pa.RecordBatch]]:
        """Fully cleaned rows with the hashes of their new text, and any that have no text left."""
        if not len(batch):
            return _unkeyed(batch, carried), []
        named = with_aliases(batch, self._corpus.aliases(view.batch))
        content = content_of(named, self._corpus.keying)
        keys, lacking = content.key_columns(self._corpus.similarity), content.lacking
        # A row keeps the key that it was ingested with, so the key of its new text goes in CHECK.
        keyed = _with_columns(batch, {**_columns_of(carried), CHECK: keys.pop(KEY), **keys})
        emptied = []
        if lacking.any():
            reasons = pa.repeat("clean: no input is left", int(lacking.sum()))
            rows = with_reasons(batch.filter(lacking), reasons)
            emptied.append(_unkeyed(rows, carried.filter(lacking)))
        return keyed.filter(~lacking), emptied

    # Storing the results

    def _written(self, table: pa.Table, view: View) -> Part | None:
        if not len(table):
            return None
        if not view.part.days:
            table = table.drop_columns(DAY)
        return write_part(self._objects, table, view.part.tail)

    def _notes(
        self, view: View, pieces: list[_Piece], kept: pa.Table, dropped: pa.Table
    ) -> str | None:
        """The file of what the report may show of this pass."""
        measurements = [measured for piece in pieces for measured in piece.measurements]
        if not len(dropped) and not any(m.measured or m.removed_lines for m in measurements):
            return None
        notes = notes_on(measurements, dropped, RAW_ROW)
        wanted, columns = notes.rows_to_quote(), self._pass.chain.context.columns
        for table in filter(len, (kept, dropped)):
            chosen = table.filter(np.isin(table[RAW_ROW].to_numpy(), wanted))
            named = with_aliases(chosen, self._corpus.aliases(view.batch))
            quotes = quotes_of(named, columns, view.batch.number, dropped=table is dropped)
            notes.quotes.update(zip(chosen[RAW_ROW].to_pylist(), quotes, strict=True))
        return write_notes(self._objects, notes)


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
