"""Turns the files that were read into batches, and records what has become of the others."""

import time
from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from gramline.storage import landing
from gramline.storage.store.ledger import Batch, Change, Ledger, SourceRecord, ranges_of
from gramline.storage.store.objects import Objects
from gramline.workspace.intake.deliveries import Delivery
from gramline.workspace.intake.lineages import (
    CONVINCING_ROWS,
    LineageFinder,
    batches_by_lineage,
    lineage_of,
    rows_delivered,
)
from gramline.workspace.intake.repeats import RowComparer
from gramline.workspace.intake.tables import with_batch_rows
from gramline.workspace.items import ProjectCorpus
from gramline.workspace.row_keys import roles_in


class Admission:
    """Builds one commit, for one wave of an inventory's files."""

    def __init__(
        self, objects: Objects, ledger: Ledger, corpus: ProjectCorpus, inventory: landing.Inventory
    ) -> None:
        self._objects = objects
        self._ledger = ledger
        self._corpus = corpus
        self._gone = set(inventory.gone)
        self._arriving = {arrival.key for arrival in inventory.arrivals if not arrival.known}
        self._change = Change(drop={"sources": []})
        self._last_old = self._number = ledger.counters.get("batches", 0)
        self._sources = ledger.sources_of(corpus.name)
        self._lineages = batches_by_lineage(ledger, corpus.name)
        self._finder = LineageFinder(
            objects, self._lineages, self._sources, ledger.batches_of(corpus.name)
        )
        self._comparer = RowComparer(objects, self._last_old)
        self._set_aside = ledger.set_aside()
        self.batches: list[Batch] = []  # The new ones.

    def change(self) -> Change | None:
        change = self._change
        if not change.put.sources and not change.put.batches and not change.drop["sources"]:
            return None
        change.put.counters["batches"] = self._number
        return with_batch_rows(self._objects, change, range(self._last_old + 1))

    def note(self, key: str, record: SourceRecord) -> None:
        """Records a file's new name or stamp, or that other content has taken its name."""
        if key in self._sources:
            lineage = self._sources[key].lineage
            self._sources[key] = self._change.put.sources[key] = replace(record, lineage=lineage)

    def drop_from_mirror(self, keys: list[str], arrived: list[int]) -> None:
        """The files' rows stand in until the batches that `arrived` as they went are accepted."""
        gone = {key for key in keys if self._sources.pop(key, None)}
        lineages = self._lineages.values()
        self._retire([b for batches in lineages for b in batches if b.source in gone], arrived)
        for key in sorted(gone):
            self._change.put.sources.pop(key, None)
            self._change.drop["sources"].append(key)

    def take(self, deliveries: list[Delivery]) -> None:
        settings, drafts = self._corpus.settings, [self._draft(each) for each in deliveries]
        compared = [d for d, each in zip(drafts, deliveries, strict=True) if self._may_repeat(each)]
        vanished = self._vanished() if compared else set()
        self._finder.expect(drafts)
        # Files under other names come first here, since one of them may have a namesake's rows.
        continued = self._finder.continued(compared, vanished) if vanished else {}
        moved_away = {lineage for lineages in continued.values() for lineage in lineages}
        # Where `dedup` is on, a copy under an unrelated name is left to it.
        by_content = settings.dedup == "none" and not settings.mirror
        fresh = [draft for draft in compared if draft.source in self._arriving]
        copied = self._finder.copied(fresh, self._lineages.keys() - vanished) if by_content else {}
        for delivery, draft in zip(deliveries, drafts, strict=True):
            arrival = delivery.arrival
            lineages = [*continued.get(draft.source, []), *copied.get(draft.source, [])]
            # Appended rows can repeat only other files' rows, and never the file's own.
            absorbed = [
                batch
                for name in {lineage_of(self._sources, name) for name in lineages}
                for batch in self._lineages[name]
                if arrival.start and batch.source != arrival.key
            ]
            namesake = arrival.namesake and lineage_of(self._sources, arrival.namesake)
            if namesake and namesake not in moved_away:
                lineages.append(namesake)
            if arrival.known:
                lineages.append(lineage_of(self._sources, arrival.key))
            if not lineages and not settings.mirror:
                lineages = self._finder.originals(draft, vanished, by_content)
            is_rotated = arrival.why == "was rewritten" and not lineages
            self._take(delivery, draft, self._joined(lineages, arrival.key), is_rotated, absorbed)
        by_lineage = defaultdict(list)
        for batch in self.batches:
            by_lineage[lineage_of(self._sources, batch.source)].append(batch)
        for lineage, batches in by_lineage.items():
            if settings.mirror:
                self._succeed_together([b.number for b in batches if b.source in self._arriving])
            else:
                self._count_losses(lineage, batches)

    def _may_repeat(self, delivery: Delivery) -> bool:
        """Files that are joined end to end look like the first of them, grown."""
        arrival = delivery.arrival
        if not arrival.start or not arrival.known:
            return True
        is_large = sum(part.rows for part in delivery.parts) >= CONVINCING_ROWS
        is_renamed = arrival.known.name != arrival.file.name
        return (is_large or is_renamed) and not self._corpus.settings.mirror

    def _vanished(self) -> set[str]:
        """The lineages whose files have gone, or of which only some pieces have come back."""
        staying = {key: source for key, source in self._sources.items() if key not in self._gone}
        present = {source.lineage or key for key, source in staying.items()}
        recut = {
            source.lineage or key
            for key, source in self._sources.items()
            if (not source.replaced if key in self._gone else key in self._arriving)
        }

        def lacks_rows(batches: list[Batch]) -> bool:
            in_files = rows_delivered(batch for batch in batches if batch.source in staying)
            return 0 < in_files < sum(batch.rows for batch in batches)

        vanished = self._lineages.keys() - present
        vanished |= {name for name in recut & present if lacks_rows(self._lineages.get(name, []))}
        return vanished - {name for name, batches in self._lineages.items() if not batches}

    def _count_losses(self, lineage: str, batches: list[Batch]) -> None:
        """A row that is in another file of the lineage is not lost. The last file tells of any."""
        for batch in (batch for batch in batches if batch.lost):
            others = [b for b in self._lineages[lineage] if b.source != batch.source]
            lost = batch.lost - rows_delivered(b for b in others if b.source not in self._gone)
            # Files that are yet to be read may be further pieces.
            is_last = batch is batches[-1] and (
                len(batches) == 1 or self._arriving <= self._sources.keys()
            )
            counted = replace(batch, lost=max(lost, 0) if is_last else 0)
            self.batches[batch.number - self._last_old - 1] = counted
            self._put(counted, lineage)

    def _draft(self, delivery: Delivery) -> Batch:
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

    def _joined(self, lineages: Iterable[str], key: str) -> str:
        """Makes one lineage of several, and gives its name."""
        first, *others = list(
            dict.fromkeys(lineage_of(self._sources, name) for name in lineages)
        ) or [key]
        for other in others:
            self._lineages[first] += self._lineages.pop(other, [])
        self._lineages[first].sort(key=lambda batch: batch.number)
        for source_key, source in self._sources.items() if others else ():
            if lineage_of(self._sources, source_key) in others:
                self._change.put.sources[source_key] = replace(source, lineage=first)
        if others:
            self._sources |= self._change.put.sources
        return first

    def _take(
        self,
        delivery: Delivery,
        draft: Batch,
        lineage: str,
        is_rotated: bool,
        absorbed: list[Batch],
    ) -> None:
        arrival, batch = delivery.arrival, replace(draft, number=self._number + 1)
        has_grown = arrival.why == "has grown"
        same_file = [other for other in self._lineages[lineage] if other.source == arrival.key]
        tails = [b for b in same_file if any(part.tail for part in (*b.parts, *b.rejects))]
        if has_grown and tails and not tails[-1].discarded:
            batch = replace(batch, continues=tails[-1].number)
            self._drop_tail(tails[-1], lineage)
        earlier, compare_whole = list(self._lineages[lineage]), False
        if repeated := (absorbed if arrival.start else earlier):
            batch = self._less_repeats(delivery, batch, repeated, lineage)
            had_tail, has_tail = (any(p.tail for p in b.parts) for b in (draft, batch))
            compare_whole = (
                bool(batch.lost) or had_tail != has_tail or any(b.discarded for b in earlier)
            )
        record = SourceRecord(
            corpus=self._corpus.name,
            name=arrival.file.name,
            sizes=landing.sizes_of(arrival.file),
            stamp=arrival.file.stamp,
            head=delivery.head,
            digest=delivery.digest,
            complete=delivery.complete,
            reading=self._corpus.reading_identity,
            lineage="" if lineage == arrival.key else lineage,
            compare_whole=compare_whole and delivery.complete is not None,
        )
        self._sources[arrival.key] = self._change.put.sources[arrival.key] = record
        is_empty = not (draft.parts or draft.rejects or draft.forgotten)
        if is_empty and (has_grown or is_rotated or arrival.why == "is reread"):
            return  # A blank line or a fresh log is no delivery, and must raise no alert.
        if batch.parts:
            self._close_alerts([other.number for other in earlier if not other.parts])
        self._number += 1
        self.batches.append(batch)
        self._put(batch, lineage)
        self._finder.note(lineage, [batch])
        if self._corpus.settings.mirror and batch.parts:
            self._relieve_stand_ins(batch, lineage)

    def _relieve_stand_ins(self, batch: Batch, lineage: str) -> None:
        """A file that was emptied or spoilt has grown, perhaps by the rows that it once had."""
        same_file = [other for other in self._lineages[lineage] if other.source == batch.source]
        aside = [other for other in same_file if other.number in self._set_aside]
        numbers = [other.number for other in aside]
        if standing_in := self._predecessors(numbers):
            accepted = [other for other in same_file if other.number not in numbers]
            was_empty = not any(other.parts for other in aside)
            if was_empty or self._finder.continues(accepted, standing_in):
                self._pass_on(numbers, [batch.number])

    def _less_repeats(
        self, delivery: Delivery, batch: Batch, earlier: list[Batch], lineage: str
    ) -> Batch:
        """The rows that the file has not brought before, or else all, in place of its old ones."""
        arrival = delivery.arrival
        is_same_file = arrival.known is not None and arrival.why != "is to be read another way"
        if is_same_file or not (arrival.known or self._corpus.settings.mirror):
            settled, uncorrected = self._comparer.settled(batch, earlier)
            if arrival.why == "is reread" and self._put_back(settled, uncorrected, lineage):
                settled = self._comparer.settled(batch, self._lineages[lineage])[0]
            # A last paragraph that has grown is not a second row beside its shorter self.
            if not (arrival.why == "has grown" and delivery.complete is None and settled.lost):
                return self._comparer.without_known_rejects(settled, earlier)
        discarded = [other for other in earlier if other.discarded]
        staying: list[Batch] = []
        if discarded:
            batch, staying = self._comparer.settled(batch, discarded)
        for other in staying:
            self._put(replace(other, source=arrival.key), lineage)
        replaced = [b for b in earlier if b.source == arrival.key or b.source in self._gone]
        self._retire([other for other in replaced if other not in staying], [batch.number])
        return batch

    def _put_back(self, batch: Batch, uncorrected: list[Batch], lineage: str) -> bool:
        """Returns unblocked rows to the batches that they were in, where those are set aside.

        Nothing records which forgotten row was whose. But a file that has only grown has them in
        the order of its batches, and a row that is in doubt stays aside.
        """
        earlier, before, taken = self._lineages[lineage], 0, 0
        is_in_order = not any(other.repeats for other in earlier)
        for other in earlier:
            start = max(before - batch.forgotten if is_in_order else 0, taken)
            before += other.forgotten
            is_in_file = other.source == batch.source or other in uncorrected or not other.discarded
            is_aside = other.forgotten and other.number in self._set_aside and is_in_file
            if is_aside and (parts := self._comparer.parts_between(batch, start, before)):
                forgotten = max(other.forgotten - sum(part.rows for part in parts), 0)
                self._put(replace(other, parts=other.parts + parts, forgotten=forgotten), lineage)
                taken = before
        return taken > 0

    def _drop_tail(self, batch: Batch, lineage: str) -> None:
        parts = [part for part in batch.parts if not part.tail]
        rejects = [part for part in batch.rejects if not part.tail]
        self._put(replace(batch, parts=parts, rejects=rejects), lineage)

    def _put(self, batch: Batch, lineage: str) -> None:
        self._change.put.batches[str(batch.number)] = batch
        others = [other for other in self._lineages[lineage] if other.number != batch.number]
        batches = others if batch.retired else [*others, batch]
        self._lineages[lineage] = sorted(batches, key=lambda other: other.number)

    def _retire(self, batches: list[Batch], successors: list[int]) -> None:
        """Content that was trusted stands in for its successors, should one be set aside."""
        numbers = {batch.number for batch in batches}
        self._pass_on(list(numbers), successors)
        for lineage, members in list(self._lineages.items()) if numbers else ():
            for batch in (batch for batch in members if batch.number in numbers):
                awaited = [] if batch.number in self._set_aside else successors
                self._put(_succeeded_by(replace(batch, retired=True), awaited), lineage)
        self._close_alerts(list(numbers))

    def _predecessors(self, numbers: list[int]) -> list[Batch]:
        """The batches whose place any of these has taken."""
        batches = self._ledger.batches | self._change.put.batches if numbers else {}
        return [
            batch for batch in batches.values() if batch.successors and batch.gave_way_to(numbers)
        ]

    def _pass_on(self, numbers: list[int], successors: list[int]) -> None:
        """What stands in for some batches will stand in for their successors instead."""
        for batch in self._predecessors(numbers if self._set_aside else []):
            if batch.gave_way_to(self._set_aside):
                awaited = {n for first, last in batch.successors for n in range(first, last + 1)}
                awaited = awaited.difference(numbers).union(successors)
                self._change.put.batches[str(batch.number)] = _succeeded_by(batch, sorted(awaited))

    def _succeed_together(self, numbers: list[int]) -> None:
        """The pieces of a table replace its old rows all at once, or the two would overlap."""
        for batch in self._predecessors(numbers if len(numbers) > 1 else []):
            recut = replace(batch, is_recut=True)
            self._change.put.batches[str(batch.number)] = _succeeded_by(recut, numbers)

    def _close_alerts(self, batches: list[int]) -> None:
        if batches:
            self._change.put.monitor_results |= self._ledger.with_status(
                "open", "superseded", batches
            )


def _succeeded_by(batch: Batch, numbers: list[int]) -> Batch:
    return replace(batch, replaced_by=min(numbers, default=None), successors=ranges_of(numbers))
