"""A corpus's sources and batches, as they will be after the commit that is being built."""

from collections.abc import Collection, Iterable
from operator import attrgetter

from msgspec.structs import replace

from gramline.storage.store.ledger import Batch, Change, Ledger, SourceRecord
from gramline.workspace.intake.lineages import batches_by_lineage, lineage_of


class CorpusRecords:
    """Its attributes are for reading. Its methods keep them and `change` in step."""

    def __init__(self, ledger: Ledger, corpus: str) -> None:
        self._ledger = ledger
        self._merged_into: dict[str, str] = {}  # For the lineages that this commit ends.
        self.change = Change(drop={"sources": []})
        self.stored = ledger.batches_of(corpus)  # As they were before.
        self.sources = ledger.sources_of(corpus)
        self.lineages = batches_by_lineage(ledger, corpus)
        self.with_successors = {batch.number: batch for batch in self.stored if batch.successors}
        self.new: dict[int, Batch] = {}
        self.last_old_number = ledger.counters.get("batches", 0)
        self.set_aside = ledger.set_aside()

    @property
    def next_number(self) -> int:
        return self.last_old_number + len(self.new) + 1

    def lineage_of(self, key: str) -> str:
        """The lineage that a source is in now, or that another lineage has become part of."""
        lineage = lineage_of(self.sources, key)
        while lineage in self._merged_into:
            lineage = self._merged_into[lineage]
        return lineage

    def batches_of(self, source: str) -> list[Batch]:
        """Those that have not been retired."""
        lineage = self.lineages.get(self.lineage_of(source), [])
        return [batch for batch in lineage if batch.source == source]

    def put_source(self, key: str, record: SourceRecord) -> None:
        self.sources[key] = self.change.put.sources[key] = record

    def drop_source(self, key: str) -> None:
        del self.sources[key]
        self.change.put.sources.pop(key, None)
        self.change.drop["sources"].append(key)

    def put_batch(self, batch: Batch) -> None:
        """Adds or alters a batch. Its source's record must be there, unless it is retired."""
        self.change.put.batches[str(batch.number)] = batch
        if batch.number > self.last_old_number:
            self.new[batch.number] = batch
            self.change.put.counters["batches"] = self.next_number - 1
        self.with_successors.pop(batch.number, None)
        if batch.successors:
            self.with_successors[batch.number] = batch
        lineage = self.lineages[self.lineage_of(batch.source)]
        lineage[:] = [other for other in lineage if other.number != batch.number]
        if not batch.retired:
            lineage.append(batch)
            lineage.sort(key=attrgetter("number"))

    def merge(self, lineages: Iterable[str]) -> str:
        """Makes one lineage of one or more, and gives its name."""
        first, *others = dict.fromkeys(map(self.lineage_of, lineages))
        if others:
            for key in [key for key in self.sources if self.lineage_of(key) in others]:
                self.put_source(key, replace(self.sources[key], lineage=first))
            for other in others:
                self._merged_into[other] = first
                self.lineages[first] += self.lineages.pop(other, [])
            self.lineages[first].sort(key=attrgetter("number"))
        return first

    def close_alerts(self, batches: Collection[int]) -> None:
        if batches:
            superseded = self._ledger.with_status("open", "superseded", batches)
            self.change.put.monitor_results |= superseded
