"""Finds the rows of damaged parts again, in landing files that still have what they delivered.

A file is read anew, through the blocks that keep forgotten rows out. Every row that a whole part of
its lineage holds is struck off. What is *spare* is then the damaged parts' rows, in their order. A
part is rebuilt only if the numbers of rows, or the hashes that its record keeps, bear that out: a
row in the wrong batch could leave a discarded one, or enter a version that never met the gate.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Container, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from gramline.core.arrays import Int64Array, UInt64Array, offsets_of
from gramline.storage import landing
from gramline.storage.landing import Arrival
from gramline.storage.schemas import concatenate
from gramline.storage.store.ledger import Batch, Ledger, Part, SourceRecord
from gramline.storage.store.objects import Objects
from gramline.storage.store.packs import file_of
from gramline.storage.store.parts import KEY, RESERVED, read_table, sample_of, write_part
from gramline.workspace.blocks import without_text
from gramline.workspace.intake.arrivals import landing_files
from gramline.workspace.intake.deliveries import Delivery
from gramline.workspace.intake.lineages import batches_by_lineage, lineage_of
from gramline.workspace.intake.reading import read_wave
from gramline.workspace.intake.repeats import matched
from gramline.workspace.intake.sameness import Bases, files_of, hashes_of
from gramline.workspace.items import ProjectCorpus
from gramline.workspace.row_keys import reject_hashes
from gramline.workspace.store import ProjectStore
from gramline.workspace.workers import Workers

MOST_STARTS = 64  # Places where a part's first row may be.
_NONE = np.zeros(0, np.uint64)


class _Rows:
    """Some parts, read as one table."""

    def __init__(self, objects: Objects, parts: list[Part]) -> None:
        self._starts = offsets_of(np.array([part.rows for part in parts], np.int64))
        self._table = lru_cache(2)(lambda place: read_table(objects, parts[place].file))
        keys = (read_table(objects, part.file, [KEY]) for part in parts)
        self.keys = np.concatenate([_NONE, *(t[KEY].to_numpy() for t in keys if t.num_columns)])

    def tables(self, rows: Int64Array) -> Iterator[pa.Table]:
        owners = np.searchsorted(self._starts, rows, "right") - 1
        for place in np.unique(owners).tolist():
            yield self._table(place).take(rows[owners == place] - self._starts[place])

    def take(self, rows: Int64Array) -> pa.Table:
        return concatenate(batch for table in self.tables(rows) for batch in table.to_batches())


class Recovery:
    def __init__(
        self,
        store: ProjectStore,
        ledger: Ledger,
        corpus: ProjectCorpus,
        is_damaged: Callable[[Part], bool],
        lost_blocks: Collection[str],
    ) -> None:
        self.corpus, self._store, self._is_damaged = corpus, store, is_damaged
        self._lacks_blocks = bool(lost_blocks)
        self._has_blocks = bool(ledger.blocks_of(corpus.name))
        blocks = {key: block for key, block in ledger.blocks.items() if key not in lost_blocks}
        self._ledger = replace(ledger, blocks=blocks)
        self._lineages = batches_by_lineage(ledger, corpus.name)
        self._sources: dict[str, list[str]] = defaultdict(list)  # By lineage, the oldest first.
        for key in ledger.sources_of(corpus.name):
            self._sources[lineage_of(ledger.sources, key)].append(key)
        self._present = self._present_files()

    def _present_files(self) -> dict[str, Arrival]:
        """By the key of its record, each file that still begins with all that was read of it."""
        records, files = self._ledger.sources_of(self.corpus.name), landing_files(self.corpus)
        inventory = landing.take_inventory(files, records, self.corpus.reading_identity)
        names = {key: record.name for key, record in (records | inventory.updated).items()}
        names |= {arrival.key: arrival.file.name for arrival in inventory.arrivals if arrival.known}
        by_name, present = {file.name: file for file in files}, {}
        for key in records.keys() - set(inventory.gone):
            file, record = by_name[names[key]], records[key]
            if record.complete is not None and not file.sides:  # Leave out what came later.
                file = file._replace(size=record.sizes[0])
            present[key] = Arrival(file, key, "is reread", record)
        return present

    @contextmanager
    def _read(self, source: str) -> Iterator[Delivery]:
        arrival = self._present[source]
        deliveries, _ = read_wave(Workers(self._store), self._ledger, self.corpus, [arrival])
        delivery = deliveries[0] if deliveries else Delivery(arrival)
        try:
            yield delivery
        finally:
            parts = (*delivery.parts, *delivery.rejects)
            self._store.objects.delete({file_of(part.file) for part in parts})

    def _has_damage(self, batch: Batch) -> bool:
        return any(map(self._is_damaged, (*batch.parts, *batch.rejects)))

    def rebuilt_parts(self) -> dict[str, Part]:
        """By the id of each damaged part that could be rebuilt."""
        rebuilt: dict[str, Part] = {}
        for name, lineage in self._lineages.items():
            # The rows of a file that has been replaced may be in the one that came in its place.
            latest = [key for key in self._sources[name] if key in self._present][-1:]
            by_source = defaultdict(list)
            for batch in filter(self._has_damage, lineage if latest else ()):
                by_source[batch.source if batch.source in self._present else latest[0]].append(
                    batch
                )
            for source, batches in by_source.items():
                with self._read(source) as delivery:
                    rebuilt |= self._rows(delivery, lineage, batches)
                    rebuilt |= self._rejects(delivery, lineage, batches)
        return rebuilt

    def _spare(self, found: UInt64Array, held: Sequence[UInt64Array | None]) -> Int64Array:
        """The places of the rows that no whole part has. `held` is None for a damaged part.

        Of equal rows, the parts before the first damaged one have the first, and others the last.
        """
        first = next((place for place, hashes in enumerate(held) if hashes is None), len(held))
        before, after = (
            np.sort(np.concatenate([_NONE, *(hashes for hashes in some if hashes is not None)]))
            for some in (held[:first], held[first:])
        )
        backwards = np.flatnonzero(~matched(found, [before]))[::-1]
        return backwards[~matched(found[backwards], [after])][::-1]

    def _spare_rows(self, delivery: Delivery, lineage: list[Batch]) -> Int64Array:
        objects, draft = self._store.objects, replace(lineage[-1], parts=delivery.parts)
        whole_files = [
            [
                None if self._is_damaged(part) else file
                for part, file in zip(batch.parts, files_of([batch]), strict=True)
            ]
            for batch in lineage
        ]
        compared = [list(filter(None, files)) for files in whole_files if any(files)]
        basis = Bases(objects).shared_by(files_of([draft]), *compared)
        found = [hashes_of(objects, file, basis) for file in files_of([draft])]
        held = [
            hashes_of(objects, file, basis) if file else None
            for files in whole_files
            for file in files
        ]
        return self._spare(np.concatenate([_NONE, *found]), held)

    def _rows(
        self, delivery: Delivery, lineage: list[Batch], batches: list[Batch]
    ) -> dict[str, Part]:
        damaged = [(b, part) for b in batches for part in b.parts if self._is_damaged(part)]
        if not damaged:
            return {}
        rows = _Rows(self._store.objects, delivery.parts)
        spare = self._spare_rows(delivery, lineage)
        excess = len(spare) - sum(part.rows for _, part in damaged)
        may_be_forgotten = self._lacks_blocks or any(batch.forgotten for batch in batches)
        if excess < 0 or (excess and may_be_forgotten):
            return {}
        # Another dump of the same rows may have them in another order.
        is_own_file = all(batch.source == delivery.arrival.key for batch in batches)
        is_all_damage = len(batches) == sum(map(self._has_damage, lineage))
        is_certain = not excess and is_all_damage and (is_own_file or len(batches) == 1)
        rebuilt, keys, end = {}, rows.keys[spare], 0
        for batch, part in damaged:
            start = end if is_certain else _start_of(part, keys, end)
            if start is not None:
                end = start + part.rows
                table = rows.take(spare[start:end])
                names = [name for name in table.column_names if name in (*batch.columns, *RESERVED)]
                rebuilt[part.id] = write_part(self._store.objects, table.select(names), part.tail)
        return rebuilt

    def _rejects(
        self, delivery: Delivery, lineage: list[Batch], batches: list[Batch]
    ) -> dict[str, Part]:
        objects = self._store.objects
        if not (damaged := [p for batch in batches for p in batch.rejects if self._is_damaged(p)]):
            return {}

        def hashes(part: Part) -> UInt64Array:
            return reject_hashes(read_table(objects, part.file))

        parts = [part for batch in lineage for part in batch.rejects]
        held = [None if self._is_damaged(part) else hashes(part) for part in parts]
        spare = self._spare(np.concatenate([_NONE, *map(hashes, delivery.rejects)]), held)
        if len(spare) != sum(part.rows for part in damaged):
            return {}
        rows, rebuilt = _Rows(objects, delivery.rejects), {}
        for part in damaged:
            table, spare = rows.take(spare[: part.rows]), spare[part.rows :]
            # Nothing says whether `forget` had erased their text.
            table = without_text(table, np.full(len(table), self._has_blocks))
            rebuilt[part.id] = write_part(objects, table, part.tail)
        return rebuilt

    def to_read_again(self, rebuilt: Container[str]) -> dict[str, SourceRecord]:
        """The records of files that may yet bring lost rows, as a new batch for monitors to judge.

        Not if any of the lost rows were set aside, or nothing would keep forgotten rows out.
        """
        records, set_aside = {}, self._ledger.set_aside()
        for name, lineage in self._lineages.items():
            losers = {
                batch.number
                for batch in lineage
                if any(self._is_damaged(part) and part.id not in rebuilt for part in batch.parts)
            }
            is_exposed = self._lacks_blocks and any(batch.forgotten for batch in lineage)
            if losers and losers.isdisjoint(set_aside) and not is_exposed:
                for key in self._sources[name]:
                    records[key] = replace(self._ledger.sources[key], reread=True)
        return records

    def forgotten_rows(self) -> Iterator[pa.Table]:
        """Those that the files still have, and no whole block keeps out."""
        for name, lineage in self._lineages.items():
            if any(batch.forgotten for batch in lineage) and not any(
                map(self._has_damage, lineage)
            ):
                for source in (key for key in self._sources[name] if key in self._present):
                    with self._read(source) as delivery:
                        rows = _Rows(self._store.objects, delivery.parts)
                        yield from rows.tables(self._spare_rows(delivery, lineage))


def _start_of(part: Part, keys: UInt64Array, earliest: int) -> int | None:
    """Where a stretch of the keys has the part's sample, which holds that of its first row."""
    sampled = np.flatnonzero(np.isin(keys[earliest:].astype(np.uint32), part.sample))
    for start in (earliest + sampled[:MOST_STARTS]).tolist():
        stretch = keys[start : start + part.rows]
        if len(stretch) == part.rows and sample_of(stretch) == part.sample:
            return int(start)
    return None
