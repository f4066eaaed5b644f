"""Turns a wave of files that were read into the commit that makes them batches.

Each file joins its lineages (`placement.py`) and is stored less the rows that those have
(`repeats.py`). In a mirror it is stored whole, and the old rows leave (`mirror.py`).
"""

import time
from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from msgspec.structs import replace

from gramline.storage import landing
from gramline.storage.landing import Arrival, Inventory
from gramline.storage.store.ledger import Batch, Change, Ledger, Part, SourceRecord
from gramline.storage.store.objects import Objects
from gramline.workspace.intake.deliveries import Delivery, delete_parts
from gramline.workspace.intake.lineages import LineageFinder, rows_delivered
from gramline.workspace.intake.mirror import Mirror
from gramline.workspace.intake.placement import Placement
from gramline.workspace.intake.records import CorpusRecords
from gramline.workspace.intake.repeats import RowComparer
from gramline.workspace.intake.succession import Succession
from gramline.workspace.intake.tables import with_batch_rows
from gramline.workspace.intake.unfinished import cut_short_from
from gramline.workspace.items import ProjectCorpus
from gramline.workspace.row_keys import roles_in


class Admitted(NamedTuple):
    change: Change | None
    batches: list[Batch]  # The new ones.
    waiting: set[str]  # The names of the inventory's files that have yet to be admitted.
    postponed: list[str]  # Those that were read, but wait for the other pieces of their table.


class Admission:
    """Builds one commit, for one wave of an inventory's files."""

    def __init__(
        self, objects: Objects, ledger: Ledger, corpus: ProjectCorpus, inventory: Inventory
    ) -> None:
        self._objects, self._corpus, self._inventory = objects, corpus, inventory
        self._gone = set(inventory.gone)
        self._records = records = CorpusRecords(ledger, corpus.name)
        self._succession = Succession(records)
        self._finder = LineageFinder(objects, records.lineages, records.sources, records.stored)
        self._comparer = RowComparer(objects, records.last_old_number)

    def admit(self, deliveries: list[Delivery], waiting: set[str]) -> Admitted:
        """`waiting` names the files that no earlier wave has admitted."""
        records, objects, inventory = self._records, self._objects, self._inventory
        drafts = {delivery.arrival.key: self._draft(delivery) for delivery in deliveries}
        mirror, postponed = None, []
        if self._corpus.settings.mirror:
            mirror = Mirror(objects, records, self._succession, self._finder, inventory, drafts)
            postponed = [d for d in deliveries if d.arrival.key in mirror.postponed]
            deliveries = [d for d in deliveries if d.arrival.key not in mirror.postponed]
            delete_parts(objects, postponed)
        self._add_all(deliveries, drafts, mirror)
        waiting = waiting - {delivery.arrival.file.name for delivery in deliveries}
        self._note_names_and_stamps(waiting)
        if mirror:
            mirror.follow_files(waiting)
        else:
            self._count_losses()

        change, names = records.change, [delivery.arrival.file.name for delivery in postponed]
        if not change.put.sources and not change.put.batches and not change.drop["sources"]:
            return Admitted(None, [], waiting, names)
        with_batch_rows(objects, change, range(records.last_old_number + 1))
        return Admitted(change, list(records.new.values()), waiting, names)

    def _draft(self, delivery: Delivery) -> Batch:
        """A batch with all the rows that were read, and no number yet."""
        file, columns = delivery.arrival.file, list(delivery.columns)
        return Batch(
            number=0,
            corpus=self._corpus.name,
            source=delivery.arrival.key,
            name=file.name,
            modified=file.modified,
            ingested=time.time(),
            bytes=file.size - delivery.arrival.start,
            columns=columns,
            keyed=self._corpus.keyed_identity,
            parts=delivery.parts,
            rejects=delivery.rejects,
            forgotten=delivery.forgotten,
            roles=roles_in(columns, self._corpus.keying),
            without_input=delivery.without_input,
        )

    def _add_all(
        self, deliveries: list[Delivery], drafts: dict[str, Batch], mirror: Mirror | None
    ) -> None:
        records = self._records
        wave = [(delivery.arrival, drafts[delivery.arrival.key]) for delivery in deliveries]
        placement = Placement(records, self._finder, self._corpus.settings, self._inventory, wave)
        for delivery, (arrival, draft) in zip(deliveries, wave, strict=True):
            # Appended rows can repeat only other files' rows, and never the file's own.
            absorbed = [
                batch
                for lineage in (placement.by_rows(arrival) if arrival.start else ())
                for batch in records.lineages[lineage]
                if batch.source != arrival.key
            ]
            lineages = placement.lineages(arrival, draft)
            lineage = records.merge(lineages or [arrival.key])
            records.put_source(arrival.key, self._source_record(delivery, lineage))
            batch = self._settled(delivery, draft, absorbed)
            # A blank line or a rotated log is no delivery, and must raise no alert.
            is_fresh_log = arrival.why == "was rewritten" and not (
                mirror.expects_rows_in(arrival) if mirror else lineages
            )
            may_be_empty = arrival.why in ("has grown", "is reread") or is_fresh_log
            if draft.parts or draft.rejects or draft.forgotten or not may_be_empty:
                self._add(batch, lineage)

    def _source_record(self, delivery: Delivery, lineage: str) -> SourceRecord:
        file = delivery.arrival.file
        return SourceRecord(
            corpus=self._corpus.name,
            name=file.name,
            sizes=landing.sizes_of(file),
            stamp=file.stamp,
            head=delivery.head,
            digest=delivery.digest,
            complete=delivery.complete,
            reading=self._corpus.reading_identity,
            lineage="" if lineage == delivery.arrival.key else lineage,
            # Compressed data that broke off cannot be read on from there.
            compare_whole=delivery.is_cut_short and delivery.complete == file.size,
            cut_short_from=cut_short_from(delivery),
        )

    def _add(self, batch: Batch, lineage: str) -> None:
        records = self._records
        if batch.parts:  # The alerts on a file that was empty have been answered.
            records.close_alerts([b.number for b in records.lineages[lineage] if not b.parts])
        records.put_batch(batch)
        self._finder.note(lineage, [batch])

    def _settled(self, delivery: Delivery, draft: Batch, absorbed: list[Batch]) -> Batch:
        """The batch as it is to be stored, with its number and without repeats."""
        records, arrival = self._records, delivery.arrival
        batch = replace(draft, number=records.next_number)
        if arrival.why == "has grown":
            batch = replace(batch, continues=self._drop_tail(arrival.key))
        earlier = self._earlier(arrival)
        if not (compared := absorbed if arrival.start else earlier):
            return batch
        batch = self._less_repeats(delivery, batch, compared) or self._in_place_of(batch, compared)
        # Whether rows that are appended next may be ones that the lineage has already.
        may_repeat = (
            batch.lost
            or _has_tail(batch.parts) != _has_tail(draft.parts)
            or any(other.discarded for other in earlier)
        )
        if may_repeat and delivery.complete is not None:
            record = replace(records.sources[arrival.key], compare_whole=True)
            records.put_source(arrival.key, record)
        return batch

    def _earlier(self, arrival: Arrival) -> list[Batch]:
        """The batches whose rows a file may bring again."""
        if self._corpus.settings.mirror and arrival.known:
            return self._records.batches_of(arrival.key)  # Other files take their rows along.
        return list(self._records.lineages[self._records.lineage_of(arrival.key)])

    def _drop_tail(self, source: str) -> int | None:
        """Takes away a file's unfinished last line, which has been read again. Gives its batch."""
        batches = self._records.batches_of(source)
        batch = next((b for b in reversed(batches) if _has_tail([*b.parts, *b.rejects])), None)
        if batch is None or batch.discarded:
            return None
        parts = [part for part in batch.parts if not part.tail]
        rejects = [part for part in batch.rejects if not part.tail]
        self._records.put_batch(replace(batch, parts=parts, rejects=rejects))
        return batch.number

    def _less_repeats(self, delivery: Delivery, batch: Batch, earlier: list[Batch]) -> Batch | None:
        """The rows that the file has not brought before. None if it replaces its old rows."""
        arrival = delivery.arrival
        is_mirrored_anew = self._corpus.settings.mirror and not arrival.known
        if is_mirrored_anew or arrival.why == "is to be read another way":
            return None
        settled, uncorrected = self._comparer.settled(batch, earlier)
        if arrival.why == "is reread" and self._put_back(settled, earlier, uncorrected):
            settled, _ = self._comparer.settled(batch, self._earlier(arrival))
        if arrival.why == "has grown" and delivery.complete is None and settled.lost:
            return None  # A last paragraph that has grown is no second row beside its shorter self.
        return self._comparer.without_known_rejects(settled, earlier)

    def _in_place_of(self, batch: Batch, earlier: list[Batch]) -> Batch:
        """Retires a file's old batches, except discarded ones whose rows have all come again."""
        uncorrected: list[Batch] = []
        if discarded := [other for other in earlier if other.discarded]:
            batch, uncorrected = self._comparer.settled(batch, discarded)
        for other in uncorrected:
            self._records.put_batch(replace(other, source=batch.source))
        # `Mirror` decides what takes the place of a mirror's files that have gone.
        gone = () if self._corpus.settings.mirror else self._gone
        replaced = [b for b in earlier if b.source == batch.source or b.source in gone]
        self._succession.retire([b for b in replaced if b not in uncorrected], [batch.number])
        return batch

    def _put_back(self, batch: Batch, earlier: list[Batch], uncorrected: list[Batch]) -> bool:
        """Returns unblocked rows to the batches that they were in, where those are set aside.

        Nothing records which forgotten row was whose. But a file that has only grown has them in
        the order of its batches, and a row that is in doubt stays aside. Gives whether any moved.
        """
        is_in_order = not any(other.repeats for other in earlier)
        forgotten_so_far = returned_until = 0  # Both are positions among the batch's rows.
        for other in earlier:
            # Each row that is still blocked may have been an earlier one.
            earliest = forgotten_so_far - batch.forgotten if is_in_order else 0
            forgotten_so_far += other.forgotten
            is_in_file = other.source == batch.source or other in uncorrected or not other.discarded
            if other.forgotten and other.number in self._records.set_aside and is_in_file:
                start = max(earliest, returned_until)
                if parts := self._comparer.parts_between(batch, start, forgotten_so_far):
                    forgotten = max(other.forgotten - sum(part.rows for part in parts), 0)
                    parts = [*other.parts, *parts]
                    self._records.put_batch(replace(other, parts=parts, forgotten=forgotten))
                    returned_until = forgotten_so_far
        return returned_until > 0

    def _note_names_and_stamps(self, waiting: Collection[str]) -> None:
        """A file's old content stays on record until its new content is in, under whatever name."""
        records = self._records
        for key, record in self._inventory.updated.items():
            if key in records.sources and record.name not in waiting:
                records.put_source(key, replace(record, lineage=records.sources[key].lineage))

    def _count_losses(self) -> None:
        """A row that is in another file of the lineage is not lost. The last file tells of any."""
        records, by_lineage = self._records, defaultdict(list)
        for batch in records.new.values():
            by_lineage[records.lineage_of(batch.source)].append(batch)
        for lineage, batches in by_lineage.items():
            *others, last = batches
            for batch in others:
                if batch.lost:
                    records.put_batch(replace(batch, lost=0))
            if last.lost:
                elsewhere = rows_delivered(
                    batch
                    for batch in records.lineages[lineage]
                    if batch.source != last.source and batch.source not in self._gone
                )
                may_have_more_pieces = others and not self._has_read_all()
                lost = 0 if may_have_more_pieces else max(last.lost - elsewhere, 0)
                records.put_batch(replace(last, lost=lost))

    def _has_read_all(self) -> bool:
        return all(arrival.key in self._records.sources for arrival in self._inventory.arrivals)


def _has_tail(parts: list[Part]) -> bool:
    return any(part.tail for part in parts)
