"""Reads landing files into Parquet parts, which count only once they are committed as batches."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby, pairwise

import msgspec
import numpy as np
import pyarrow as pa

from gramline.core.errors import InputError
from gramline.core.memory import TooLarge
from gramline.core.progress import say, track
from gramline.core.threads import parallel_map
from gramline.storage import landing, readers
from gramline.storage.landing import Arrival
from gramline.storage.locations import is_url
from gramline.storage.schemas import concatenate, in_sizes
from gramline.storage.store.ledger import ForgottenRows, Ledger
from gramline.storage.store.objects import Objects
from gramline.storage.store.packs import SMALL_BYTES
from gramline.storage.store.parts import NEAR_PART_ROWS, PART_BYTES, PART_ROWS, RESERVED, write_part
from gramline.workspace.blocks import BlockFilter
from gramline.workspace.intake.deliveries import (
    Delivery,
    Span,
    delete_parts,
    identified,
    undated_day,
)
from gramline.workspace.intake.rows import BadRows, as_rejects, blank_lines, with_keys
from gramline.workspace.intake.small_files import read_together
from gramline.workspace.intake.unfinished import CUT_SHORT, looks_cut_off, may_be_unfinished
from gramline.workspace.items import ProjectCorpus
from gramline.workspace.row_keys import check_spoilt_features, content_of
from gramline.workspace.store import ProjectStore
from gramline.workspace.workers import Workers

WAVE_BYTES = 1 << 30  # For each worker.
WAVE_FILES = 500
MANY_FILES = 16  # So many small files are read together.


class Load(msgspec.Struct, frozen=True):
    """One worker's share of reading."""

    corpus: ProjectCorpus
    blocks: list[ForgottenRows]
    spans: list[Span]


def in_waves(arrivals: list[Arrival], workers: int) -> Iterator[list[Arrival]]:
    """Files in groups that are committed together, so that a crash loses little."""
    wave, size = [], 0
    for arrival in arrivals:
        wave.append(arrival)
        size += arrival.file.size - arrival.start
        if size >= WAVE_BYTES * workers or len(wave) >= WAVE_FILES * workers:
            yield wave
            wave, size = [], 0
    if wave:
        yield wave


def read_wave(
    workers: Workers, ledger: Ledger, corpus: ProjectCorpus, wave: list[Arrival]
) -> tuple[list[Delivery], dict[str, str]]:
    """The files that were read whole, and why each of the others was refused."""
    blocks = list(ledger.blocks_of(corpus.name).values())
    loads = [Load(corpus, blocks, spans) for spans in _shares(corpus, wave, workers.count)]
    pieces = (piece for result in workers.map(read_load, loads) for piece in result)
    deliveries, refusals = [], {}
    for _, (delivery, *later) in groupby(pieces, lambda piece: piece.arrival.key):
        for piece in later:
            delivery.add(piece)
        file, is_partial = delivery.arrival.file, delivery.arrival.is_partial
        may_grow = is_partial or (delivery.complete is not None and not delivery.refusal)
        if not landing.held_still(file, delivery.digest if may_grow else None):
            say(f"{file.name} changed while it was being read, and waits for the next run.")
        elif may_be_unfinished(file, corpus) and not is_partial and looks_cut_off(delivery):
            say(f"{file.name} looks unfinished, and waits for the rest.")
        elif delivery.refusal:
            refusals[file.name] = delivery.refusal
        else:
            deliveries.append(delivery)
            continue
        delete_parts(workers.store.objects, [delivery])
    return deliveries, refusals


def _shares(corpus: ProjectCorpus, wave: list[Arrival], workers: int) -> list[list[Span]]:
    """A wave in about equal shares for the workers, with big files cut at the ends of rows."""
    total = sum(arrival.file.size - arrival.start for arrival in wave)
    size = max(total // workers + 1, SMALL_BYTES)
    shares: list[list[Span]] = [[]]
    filled = 0
    for arrival in wave:
        file, cuts = arrival.file, [arrival.start, arrival.file.size]
        if workers > 1 and cuts[1] - cuts[0] > size:
            with suppress(InputError, OSError):  # Reading it will say what is wrong.
                cuts = readers.cut(file, corpus.reading, corpus.string_columns, size, arrival.start)
        for start, stop in pairwise(cuts):
            if filled + (stop - start) // 2 > size and shares[-1]:
                shares.append([])
                filled = 0
            shares[-1].append(Span(arrival, start, stop))
            filled += stop - start
    return shares


def read_load(store: ProjectStore, load: Load) -> list[Delivery]:
    all_small = all(span.stop - span.start < SMALL_BYTES for span in load.spans)
    # Files in an object store are read on threads instead, since most of their time is waiting.
    small = [
        span
        for span in load.spans
        if (span.start, span.stop) == (span.arrival.start, span.arrival.file.size)
        and span.stop - span.start < SMALL_BYTES
        and not is_url(span.arrival.file.location)
    ]
    label = f"Ingesting {load.corpus.name}"
    block_filter = BlockFilter(store.objects, load.blocks, load.corpus.keying)
    with store.objects.in_background() as objects:
        together = {}
        if len(small) >= MANY_FILES:
            spans = track(small, label, lambda span: 1, "file")
            deliveries = read_together(objects, load.corpus, block_filter, spans)
            together = {delivery.arrival.key: delivery for delivery in deliveries}

        def read(span: Span) -> Delivery:
            return _SpanReader(objects, load.corpus, block_filter, span).read()

        alone = [span for span in load.spans if span.arrival.key not in together]
        pieces = (parallel_map if all_small else map)(read, alone)
        rest = iter(list(track(pieces, label, lambda piece: 1, "file")))
    return [together.get(span.arrival.key) or next(rest) for span in load.spans]


class _SpanReader:
    def __init__(
        self, objects: Objects, corpus: ProjectCorpus, block_filter: BlockFilter, span: Span
    ) -> None:
        self._objects = objects
        self._corpus = corpus
        self._block_filter = block_filter
        self._span = span
        self._file = span.arrival.file
        self._undated_day = undated_day(corpus, self._file)
        self._delivery = Delivery(span.arrival)
        self._rejects: list[pa.Table] = []
        self._no_column: InputError | None = None

    def read(self) -> Delivery:
        span, file, delivery = self._span, self._file, self._delivery
        try:
            delivery = self._delivery = identified(self._corpus, span)
            finished = span.stop if delivery.complete is None else delivery.complete
            if span.start < finished:
                self._read_range(span.start, finished, tail=False)
            if finished < span.stop:
                self._read_range(finished, span.stop, tail=True)
            if self._no_column and not span.start and not delivery.parts:
                raise self._no_column
        except TooLarge:
            raise  # With more memory, the next run reads the file.
        except InputError as error:
            delivery.refusal = str(error)
        except (FileNotFoundError, PermissionError) as error:
            if error.filename not in [side.location for side in landing.sides_of(file)]:
                raise
            delivery.refusal = f"{file.name}: {error.strerror}."
        return delivery

    def _read_range(self, start: int, stop: int, tail: bool) -> None:
        file, corpus = self._file, self._corpus

        def reject(rows: pa.Table) -> None:
            self._rejects.append(self._block_filter.screened(rows))
            if sum(table.nbytes for table in self._rejects) >= PART_BYTES:
                self._write_rejects(tail)

        def reject_malformed(rows: pa.Table) -> None:
            # A malformed last line with no line break is the only sign in a plain file of lines.
            self._delivery.is_cut_short |= tail or CUT_SHORT in str(rows["reason"][-1])
            reject(rows)

        end = stop if self._delivery.complete is not None or stop < file.size else None
        options = corpus.reading, corpus.string_columns
        batches = readers.read(file, *options, start, end, reject_malformed)
        rows = NEAR_PART_ROWS if corpus.similarity else PART_ROWS
        groups = in_sizes(track(batches, f"Reading {file.name}", len), PART_BYTES, rows)
        for piece, rejects in parallel_map(lambda group: self._write(group, tail), groups):
            self._delivery.add(piece)
            for table in rejects:
                reject(table)
        self._write_rejects(tail)

    def _write_rejects(self, tail: bool) -> None:
        if self._rejects:
            table, self._rejects = pa.concat_tables(self._rejects), []
            self._delivery.rejects.append(write_part(self._objects, table, tail))

    def _write(self, batches: list[pa.RecordBatch], tail: bool) -> tuple[Delivery, list[pa.Table]]:
        """One part, and the rows that cannot go in it."""
        piece, rejects, kept = Delivery(self._span.arrival), [], []
        # Joined first, so that a column which some of the batches lack is null in those.
        filled = filter(len, (_without_blank_lines(batch, self._file.name) for batch in batches))
        for read in (
            concatenate(filled).replace_schema_metadata({"source": self._file.name}).to_batches()
        ):
            batch = self._block_filter(read)
            piece.forgotten += len(read) - len(batch)
            keyed, bad_rows = self._keyed(batch)
            good = np.ones(len(batch), np.bool_)
            for bad in bad_rows:
                self._check_allowed(batch, bad)
                rejects.append(as_rejects(batch, bad._replace(rows=bad.rows & good)))
                good &= ~bad.rows
            piece.without_input += int((~good).sum())
            kept.append(keyed if good.all() else keyed.filter(good))
        if len(table := concatenate(filter(len, kept))):
            piece.parts.append(write_part(self._objects, table, tail))
            piece.columns = {name: None for name in table.column_names if name not in RESERVED}
        return piece, rejects

    def _keyed(self, batch: pa.RecordBatch) -> tuple[pa.RecordBatch, list[BadRows]]:
        """Under quarantine, a stretch of a file that lacks the input column is all bad rows."""
        if self._corpus.reading.bad_rows == "quarantine":
            try:
                content_of(batch[:0], self._corpus.keying)
            except InputError as error:
                check_spoilt_features(batch, self._corpus.keying)
                self._no_column = error
                reason = str(error).removeprefix(f"{self._file.name}: ").partition(". It has")[0]
                return batch, [BadRows(np.ones(len(batch), np.bool_), reason, is_malformed=True)]
        return with_keys(batch, self._corpus, self._undated_day, {})

    def _check_allowed(self, batch: pa.RecordBatch, bad: BadRows) -> None:
        if bad.is_malformed and self._corpus.reading.bad_rows == "refuse":
            example = as_rejects(batch, bad)["raw"][0].as_py()[:120]
            raise InputError(
                f"{self._file.name} has bad rows: {bad.reason}.\nThe first is {example}\n"
                'To keep the other rows, set bad_rows = "quarantine".'
            )


def _without_blank_lines(batch: pa.RecordBatch, file: str) -> pa.RecordBatch:
    blank = blank_lines(batch, file)
    return batch if blank is None else batch.filter(~blank)
