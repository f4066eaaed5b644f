"""Reads landing files into Parquet parts. Each file is taken whole or not at all."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import field

from gramline.core.errors import InputError
from gramline.core.progress import track
from gramline.core.threads import parallel_map
from gramline.storage import landing, readers
from gramline.storage.landing import Arrival
from gramline.storage.readers import ReadOptions
from gramline.storage.schemas import concatenate, in_sizes
from gramline.storage.store.ledger import ForgottenRows, Keying, Ledger, Part
from gramline.storage.store.objects import Objects
from gramline.storage.store.parts import PART_BYTES, RESERVED, write_part
from gramline.tasks.plan.corpora import keying_of, strings_of
from gramline.tasks.step import step
from gramline.workspace.config import Corpus
from gramline.workspace.row_keys import Blocklist, with_keys
from gramline.workspace.workspace import Workspace

LOAD_BYTES = 1 << 30
LOAD_FILES = 500


class Span(msgspec.Struct, frozen=True):
    """Some of a file's bytes, from one end of a row to another."""

    arrival: Arrival
    start: int
    stop: int


class Load(msgspec.Struct, frozen=True):
    """One task's worth of reading."""

    corpus: str
    reading: ReadOptions
    strings: set[str]
    keying: Keying
    blocks: list[ForgottenRows]
    spans: list[Span]


class Piece(msgspec.Struct):
    """What a span gave."""

    span: Span
    parts: list[Part] = field(default_factory=list)
    rejects: list[Part] = field(default_factory=list)
    columns: dict[str, None] = field(default_factory=dict)
    forgotten: int = 0
    refusal: str | None = None
    # About the whole file, from the span that ends it.
    head: str = ""
    digest: str = ""
    complete: int | None = None


def waves(arrivals: list[Arrival], workers: int) -> Iterator[list[Arrival]]:
    """Files in groups that are committed together, so that a crash loses little."""
    wave, size = [], 0
    for arrival in arrivals:
        wave.append(arrival)
        size += arrival.file.size - arrival.start
        if size >= LOAD_BYTES * workers or len(wave) >= LOAD_FILES * workers:
            yield wave
            wave, size = [], 0
    if wave:
        yield wave


def loads(
    workspace: Workspace, ledger: Ledger, corpus: str, wave: list[Arrival], workers: int
) -> list[Load]:
    """A wave in about equal shares for the workers, with big files cut at the ends of rows."""
    reading, strings = workspace.reading(corpus), strings_of(workspace, corpus)
    total = sum(arrival.file.size - arrival.start for arrival in wave)
    share = max(total // workers + 1, 1 << 20)
    groups: list[list[Span]] = [[]]
    filled = 0
    for arrival in wave:
        cuts = [arrival.start, arrival.file.size]
        if workers > 1 and cuts[1] - cuts[0] > share:
            with suppress(InputError, OSError):  # Reading it will say what is wrong.
                cuts = readers.cut(arrival.file, reading, strings, share, arrival.start)
        for start, stop in pairwise(cuts):
            if filled + (stop - start) // 2 > share and groups[-1]:
                groups.append([])
                filled = 0
            groups[-1].append(Span(arrival, start, stop))
            filled += stop - start
    blocks = [block for block in ledger.blocks.values() if block.corpus == corpus]
    keying = keying_of(workspace, corpus)
    return [Load(corpus, reading, strings, keying, blocks, spans) for spans in groups]


@step
def ingest(workspace: Workspace, load: Load) -> list[Piece]:
    """Writes parts, which count only once `tasks.admit` has committed them."""
    small = all(span.stop - span.start < 1 << 20 for span in load.spans)
    with workspace.objects.in_background() as objects:
        reader = _Reader(objects, workspace.config.corpora[load.corpus], load)
        pieces = (parallel_map if small else map)(reader.read, load.spans)
        return list(track(pieces, f"Ingesting {load.corpus}", lambda piece: 1, "files"))


class _Reader:
    def __init__(self, objects: Objects, settings: Corpus, load: Load) -> None:
        self._objects, self._settings, self._load = objects, settings, load
        self._unforgotten = Blocklist(self._objects, load.blocks)

    def read(self, span: Span) -> Piece:
        piece, file, load = Piece(span), span.arrival.file, self._load
        try:
            if span.stop == file.size:
                piece.head = landing.head_of(file)
                piece.digest = landing.digest_of(file, landing.sizes_of(file))
                piece.complete = readers.complete_size(file, load.reading, load.strings, span.start)
            finished = span.stop if piece.complete is None else piece.complete
            if span.start < finished:
                self._read_range(piece, span.start, finished, tail=False)
            if finished < span.stop:
                self._read_range(piece, finished, span.stop, tail=True)
        except InputError as error:
            piece.refusal = str(error)
        except (FileNotFoundError, PermissionError) as error:
            if error.filename not in [side.location for side in landing.sides_of(file)]:
                raise
            piece.refusal = f"{file.name}: {error.strerror}."
        return piece

    def _read_range(self, piece: Piece, start: int, stop: int, tail: bool) -> None:
        load, file = self._load, piece.span.arrival.file
        rejects: list[pa.Table] = []

        def keep_rejects(least_bytes: int) -> None:
            if rejects and sum(table.nbytes for table in rejects) >= least_bytes:
                piece.rejects.append(write_part(self._objects, pa.concat_tables(rejects), tail))
                rejects.clear()

        def reject(rows: pa.Table) -> None:
            rejects.append(self._unforgotten.screened(rows))
            keep_rejects(PART_BYTES)

        def write(batches: list[pa.RecordBatch]) -> tuple[Part | None, list[str], int]:
            filled = [own for own in map(_without_blank_lines, batches) if len(own)]
            kept = [self._unforgotten(batch) for batch in filled]
            table = concatenate(with_keys(batch, load.keying, self._settings) for batch in kept)
            part = write_part(self._objects, table, tail) if len(table) else None
            return part, table.column_names, sum(map(len, filled)) - len(table)

        end = stop if piece.complete is not None or stop < file.size else None
        batches = readers.read(file, load.reading, load.strings, start, end, reject)
        groups = in_sizes(track(batches, f"Reading {file.name}", len), PART_BYTES)
        for part, columns, forgotten in parallel_map(write, groups):
            piece.parts += [part] if part else []
            piece.columns |= {name: None for name in columns if name not in RESERVED}
            piece.forgotten += forgotten
        keep_rejects(0)


def _without_blank_lines(batch: pa.RecordBatch) -> pa.RecordBatch:
    if batch.num_columns != 1 or batch[0].type != pa.string():
        return batch
    text = batch[0]
    blank = pc.or_(pc.invert(pc.binary_length(text).cast(pa.bool_())), pc.utf8_is_space(text))
    if not blank.true_count and not blank.null_count:
        return batch
    return batch.filter(pc.invert(blank))
