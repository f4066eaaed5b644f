"""Turns the files that were read into batches, and records what has become of the others."""

import time
from collections.abc import Iterable

from msgspec.structs import replace

from gramline.storage import landing
from gramline.storage.store.ledger import Batch, Change, Ledger, Source
from gramline.storage.store.objects import Objects
from gramline.workspace.intake.lineages import (
    MOST_CANDIDATES,
    LineageFinder,
    batches_by_lineage,
    lineage_of,
)
from gramline.workspace.intake.reading import Delivery
from gramline.workspace.intake.repeats import RowComparer
from gramline.workspace.intake.tables import with_batch_rows
from gramline.workspace.items import ProjectCorpus
from gramline.workspace.row_keys import roles_in


class Admission:
    """Builds one commit, for one wave of a survey's files."""

    def __init__(
        self, objects: Objects, ledger: Ledger, corpus: ProjectCorpus, survey: landing.Survey
    ) -> None:
        self._objects, self._ledger, self._corpus, self._gone = (
            objects,
            ledger,
            corpus,
            set(survey.gone),
        )
        self._arriving = {arrival.key for arrival in survey.arrivals if not arrival.known}
        self._change = Change(drop={"sources": []})
        self._last_old = self._number = ledger.counters.get("batches", 0)
        self._sources = ledger.sources_of(corpus.name)
        self._lineages = batches_by_lineage(ledger, corpus.name)
        self._finder = LineageFinder(objects, self._lineages)
        self._comparer = RowComparer(objects, self._last_old)
        self.batches: list[Batch] = []  # The new ones.

    def change(self) -> Change | None:
        change = self._change
        if not change.put.sources and not change.put.batches and not change.drop["sources"]:
            return None
        change.put.counters["batches"] = self._number
        return with_batch_rows(self._objects, change, range(self._last_old + 1))

    def note(self, key: str, record: Source) -> None:
        """Records a file's new name or stamp, or that other content has taken its name."""
        if key in self._sources:
            lineage = self._sources[key].lineage
            self._sources[key] = self._change.put.sources[key] = replace(record, lineage=lineage)

    def drop_from_mirror(self, key: str) -> None:
        if self._sources.pop(key, None):
            lineages = self._lineages.values()
            self._retire([b for batches in lineages for b in batches if b.source == key], None)
            self._change.put.sources.pop(key, None)
            self._change.drop["sources"].append(key)

    def take(self, deliveries: list[Delivery]) -> None:
        drafts = [self._draft(delivery) for delivery in deliveries]
        staying = self._sources.keys() - self._gone - self._arriving
        present = {lineage_of(self._sources, key) for key in staying}
        whole = [draft for draft, d in zip(drafts, deliveries, strict=True) if not d.arrival.start]
        vanished = {c for draft in whole for c in self._finder.candidates(draft)} - present
        # Files under other names come first here, since one of them may have a namesake's rows.
        continued = {draft.source: self._continued(draft, vanished) for draft in whole if vanished}
        moved_away = {lineage for lineages in continued.values() for lineage in lineages}
        for delivery, draft in zip(deliveries, drafts, strict=True):
            arrival, lineages = delivery.arrival, list(continued.get(draft.source, []))
            namesake = arrival.namesake and lineage_of(self._sources, arrival.namesake)
            if namesake and namesake not in moved_away:
                lineages.append(namesake)
            if arrival.known:
                lineages.append(lineage_of(self._sources, arrival.key))
            if not lineages and not self._corpus.settings.mirror:
                lineages = self._copied(draft, vanished)
            is_rotated = arrival.why == "was rewritten" and not lineages
            self._take(delivery, draft, self._joined(lineages, arrival.key), is_rotated)

    def _draft(self, delivery: Delivery) -> Batch:
        file, columns = delivery.arrival.file, list(delivery.columns)
        return Batch(
            number=0,
            corpus=self._corpus.name,
            source=delivery.arrival.key,
            name=file.name,
            modified=landing.changed_at(file),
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

    def _continued(self, draft: Batch, vanished: set[str]) -> list[str]:
        """A table that is dumped anew may be cut into files in other places."""
        likely = [c for c in self._finder.candidates(draft) if c in vanished]
        singly = [c for c in likely[:MOST_CANDIDATES] if self._finder.continues(draft, [c])]
        if (singly and len(likely) == 1) or len(vanished) == 1 or not draft.parts:
            return singly
        return sorted(vanished) if self._finder.continues(draft, sorted(vanished)) else singly

    def _copied(self, draft: Batch, vanished: set[str]) -> list[str]:
        # Where `dedup` is on, a copy under an unrelated name is left to it.
        by_content_alone = self._corpus.settings.dedup == "none"
        likely = [c for c in self._finder.candidates(draft) if c not in vanished][:MOST_CANDIDATES]
        return [c for c in likely if self._finder.copies(draft, c, by_content_alone)]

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

    def _take(self, delivery: Delivery, draft: Batch, lineage: str, is_rotated: bool) -> None:
        arrival, batch = delivery.arrival, replace(draft, number=self._number + 1)
        has_grown = arrival.why == "has grown"
        same_file = [other for other in self._lineages[lineage] if other.source == arrival.key]
        tails = [b for b in same_file if any(part.tail for part in (*b.parts, *b.rejects))]
        if has_grown and tails and not tails[-1].discarded:
            batch = replace(batch, continues=tails[-1].number)
            self._drop_tail(tails[-1], lineage)
        earlier, compare_whole = list(self._lineages[lineage]), False
        if earlier and not arrival.start:
            batch = self._less_repeats(delivery, batch, earlier, lineage)
            had_tail, has_tail = (any(p.tail for p in b.parts) for b in (draft, batch))
            compare_whole = (
                bool(batch.lost) or had_tail != has_tail or any(b.discarded for b in earlier)
            )
        record = Source(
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

    def _less_repeats(
        self, delivery: Delivery, batch: Batch, earlier: list[Batch], lineage: str
    ) -> Batch:
        """The rows that the file has not brought before, or else all, in place of its old ones."""
        arrival = delivery.arrival
        is_same_file = arrival.known is not None and arrival.why != "is to be read another way"
        if is_same_file or not (arrival.known or self._corpus.settings.mirror):
            settled = self._comparer.settled(batch, earlier)[0]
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
        self._retire([other for other in replaced if other not in staying], batch.number)
        return batch

    def _drop_tail(self, batch: Batch, lineage: str) -> None:
        parts = [part for part in batch.parts if not part.tail]
        rejects = [part for part in batch.rejects if not part.tail]
        self._put(replace(batch, parts=parts, rejects=rejects), lineage)

    def _put(self, batch: Batch, lineage: str) -> None:
        self._change.put.batches[str(batch.number)] = batch
        others = [other for other in self._lineages[lineage] if other.number != batch.number]
        batches = others if batch.retired else [*others, batch]
        self._lineages[lineage] = sorted(batches, key=lambda other: other.number)

    def _retire(self, batches: list[Batch], successor: int | None) -> None:
        """Content that was trusted stands in for its successor, should that be set aside."""
        numbers = [batch.number for batch in batches]
        untrusted = self._ledger.set_aside().intersection(numbers) if numbers else set()
        for lineage, members in list(self._lineages.items()) if numbers else ():
            for batch in (batch for batch in members if batch.number in numbers):
                standing_in_for = None if batch.number in untrusted else successor
                self._put(replace(batch, retired=True, replaced_by=standing_in_for), lineage)
        for key, batch in self._ledger.batches.items() if untrusted else ():
            if batch.replaced_by in untrusted:
                self._change.put.batches[key] = replace(batch, replaced_by=successor)
        self._close_alerts(numbers)

    def _close_alerts(self, batches: list[int]) -> None:
        if batches:
            self._change.put.watches |= self._ledger.with_status("open", "superseded", batches)
