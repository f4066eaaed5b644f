"""Reads many small files into packs. Hashing and writing each alone would take most of the time.

It takes only plain cases. A file with a bad row, an unfinished line or any other fault is left to
be read alone, which gives the same parts and says what is wrong.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from gramline.core.arrays import offsets_of
from gramline.core.errors import InputError
from gramline.core.identity import random_id
from gramline.storage import landing
from gramline.storage.formats import partitions_of
from gramline.storage.readers.files import batches_in
from gramline.storage.readers.offsets import complete_size_in
from gramline.storage.readers.reading import Reading
from gramline.storage.schemas import concatenate, in_sizes
from gramline.storage.store.aliases import column_at
from gramline.storage.store.ledger import Part
from gramline.storage.store.objects import Objects
from gramline.storage.store.packs import PACK_BYTES, SMALL_BYTES
from gramline.storage.store.parts import PART, RESERVED, ROW, described, shape_of, write_packs
from gramline.workspace.blocks import BlockFilter
from gramline.workspace.days import date_column
from gramline.workspace.intake.deliveries import Delivery, Span, undated_day
from gramline.workspace.intake.rows import blank_lines, with_keys
from gramline.workspace.items import ProjectCorpus


class _File(NamedTuple):
    delivery: Delivery
    rows: pa.RecordBatch


def read_together(
    objects: Objects, corpus: ProjectCorpus, block_filter: BlockFilter, spans: Iterable[Span]
) -> Iterator[Delivery]:
    """What the plain files among the spans gave, in no order. Each span ends with its file."""
    alike: dict[object, list[_File]] = defaultdict(list)
    size = 0
    for span in spans:
        if file := _read(corpus, block_filter, span):
            schema, folders = file.rows.schema, partitions_of(span.arrival.file.name)
            alike[(*schema.names, *schema.types, *folders)].append(file)
            size += file.rows.get_total_buffer_size()
        if size >= PACK_BYTES:
            yield from _store(objects, corpus, alike.values())
            alike, size = defaultdict(list), 0
    yield from _store(objects, corpus, alike.values())


def _read(corpus: ProjectCorpus, block_filter: BlockFilter, span: Span) -> _File | None:
    """None unless the file is a plain case."""
    file, rejects = span.arrival.file, list[pa.Table]()
    if span.start >= span.stop:
        return None
    wanted = frozenset(corpus.string_columns)
    with (
        suppress(InputError, OSError),
        Reading(file, corpus.reading, wanted, span.start, span.stop, rejects.append) as reading,
    ):
        head, digest = landing.head_and_digest_of(file)
        complete = complete_size_in(reading, span.start)
        if complete not in (None, span.stop):
            return None
        # A compressed file may turn out large, and is then read no further.
        groups = list(islice(in_sizes(batches_in(reading), SMALL_BYTES), 2))
        if len(groups) != 1 or rejects:
            return None
        read = groups[0][0] if len(groups[0]) == 1 else _joined(groups[0])
        if len(rows := block_filter(read)):
            delivery = Delivery(span.arrival, head=head, digest=digest, complete=complete)
            delivery.forgotten = len(read) - len(rows)
            return _File(delivery, rows)
    return None


def _joined(batches: list[pa.RecordBatch]) -> pa.RecordBatch:
    return concatenate(batches).combine_chunks().to_batches()[0]


def _store(
    objects: Objects, corpus: ProjectCorpus, groups: Iterable[list[_File]]
) -> list[Delivery]:
    deliveries, tables = [], []
    for files in groups:
        can_join = _is_keyed_by_row(corpus, files[0].rows)
        for some in [files] if can_join else [[file] for file in files]:
            with suppress(InputError):
                for delivery, table in _parts(corpus, some):
                    deliveries.append(delivery)
                    tables.append(table)
    keys = write_packs(objects, "rows", tables, [delivery.parts[0].id for delivery in deliveries])
    for delivery, key in zip(deliveries, keys, strict=True):
        delivery.parts = [replace(delivery.parts[0], file=key)]
    return deliveries


def _is_keyed_by_row(corpus: ProjectCorpus, rows: pa.RecordBatch) -> bool:
    """Whether no row's hashes or day depend on its neighbours, as a guess at its input would."""

    def has(role: str) -> bool:
        return column_at(rows, corpus.keying.columns.get(role, [role])[0]) is not None

    dates = date_column(corpus.settings)
    if "features" in corpus.keying.columns or (dates and column_at(rows, dates) is not None):
        return False
    return has("text") or (has("source") and has("target"))


def _parts(corpus: ProjectCorpus, files: list[_File]) -> Iterator[tuple[Delivery, pa.Table]]:
    """Each file that has rows and no bad one, with its part, which has only an id as yet."""
    first = files[0].delivery.arrival.file
    rows = _joined([file.rows for file in files])
    owners = np.repeat(np.arange(len(files), dtype=np.int32), [len(file.rows) for file in files])
    if (blank := blank_lines(rows, first.name)) is not None:
        rows, owners = rows.filter(~blank), owners[~blank]
    if not len(rows):
        return
    keyed, bad_rows = with_keys(rows, corpus, undated_day(corpus, first), {})
    faulty = {owner for bad in bad_rows for owner in np.unique(owners[bad.rows]).tolist()}

    table, ids = pa.Table.from_batches([keyed]), [random_id() for _ in files]
    shape, starts = shape_of(table), offsets_of(np.bincount(owners, minlength=len(files)))
    columns = {name: None for name in table.column_names if name not in RESERVED}
    placed = table.append_column(PART, pa.DictionaryArray.from_arrays(owners, ids))
    placed = placed.append_column(ROW, pa.array(np.arange(len(table)) - starts[owners]))
    for owner, (start, stop) in enumerate(pairwise(starts.tolist())):
        if start < stop and owner not in faulty:
            delivery, its_rows = files[owner].delivery, table.slice(start, stop - start)
            part = described(Part(ids[owner], stop - start, its_rows.nbytes, shape), its_rows)
            delivery.parts, delivery.columns = [part], columns
            yield delivery, placed.slice(start, stop - start)
