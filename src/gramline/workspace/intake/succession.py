"""Retires batches whose place others take, and keeps track of which may stand in for which.

A retired batch *stands in*, and is in the corpus again, while any of its successors is set aside.
If it `is_recut`, all its successors *wait* meanwhile, since they have some of its rows.
`workspace/batches.py` applies those two rules.
"""

from collections.abc import Collection, Iterable

from msgspec.structs import replace

from gramline.storage.store.ledger import Batch, ranges_of
from gramline.workspace.intake.records import CorpusRecords


def successors_of(batch: Batch) -> set[int]:
    return {number for first, last in batch.successors for number in range(first, last + 1)}


class Succession:
    def __init__(self, records: CorpusRecords) -> None:
        self._records = records
        # As the commit began. It cannot be told later, as the batches that they await are retired.
        stand_ins = self.stand_ins()
        self._stood_in = {batch.number for batch in stand_ins}
        self._waiting = {
            number for batch in stand_ins if batch.is_recut for number in successors_of(batch)
        }

    def stand_ins(self) -> list[Batch]:
        return self._predecessors(self._records.set_aside)

    def stood_in(self, batch: Batch) -> bool:
        return batch.number in self._stood_in

    def stand_ins_for(self, numbers: Collection[int]) -> list[Batch]:
        return list(filter(self.stood_in, self._predecessors(numbers)))

    def _predecessors(self, numbers: Collection[int]) -> list[Batch]:
        retired = self._records.with_successors.values() if numbers else ()
        return [batch for batch in retired if batch.gave_way_to(numbers)]

    def retire(self, batches: Collection[Batch], successors: Collection[int]) -> None:
        """Only a batch that was in use may stand in. For any other, its own stand-in goes on."""
        numbers = {batch.number for batch in batches}
        for older in self._predecessors(numbers):
            if older.is_recut and not self.stood_in(older):
                self.set_successors(older, ())  # It would overlap what replaces its piece.
        self.pass_on(numbers, successors)
        for batch in batches:
            was_in_use = not (
                batch.number in self._records.set_aside or batch.number in self._waiting
            )
            self.set_successors(replace(batch, retired=True), successors if was_in_use else ())
        self._records.close_alerts(numbers)

    def pass_on(self, numbers: Collection[int], successors: Collection[int]) -> None:
        """What stands in for some batches will stand in for their successors instead."""
        for batch in self.stand_ins_for(numbers):
            self.set_successors(batch, successors_of(batch).difference(numbers).union(successors))

    def set_successors(self, batch: Batch, numbers: Iterable[int]) -> None:
        ranges = ranges_of(numbers)
        first = ranges[0][0] if ranges else None
        self._records.put_batch(replace(batch, replaced_by=first, successors=ranges))
