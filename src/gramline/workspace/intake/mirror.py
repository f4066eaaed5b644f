"""What only a mirror does: old rows leave with their files, once the new rows are accepted."""

from collections import defaultdict
from collections.abc import Container, Mapping

import numpy as np
from msgspec.structs import replace

from gramline.core.arrays import BoolArray
from gramline.storage.landing import Arrival, Inventory
from gramline.storage.store.ledger import Batch
from gramline.storage.store.objects import Objects
from gramline.workspace.intake.lineages import LineageFinder
from gramline.workspace.intake.pool import is_convincing
from gramline.workspace.intake.records import CorpusRecords
from gramline.workspace.intake.recuts import Recut, find_recuts
from gramline.workspace.intake.repeats import filtered_parts, matched
from gramline.workspace.intake.succession import Succession, successors_of


def may_move_rows(inventory: Inventory) -> bool:
    """Whether old rows may have gone into other files. All must then be read in one wave."""
    return bool(inventory.gone) or any(map(_is_refilled, inventory.arrivals))


def _is_refilled(arrival: Arrival) -> bool:
    return arrival.known is not None and not any(arrival.known.sizes)


class Mirror:
    def __init__(
        self,
        objects: Objects,
        records: CorpusRecords,
        succession: Succession,
        finder: LineageFinder,
        inventory: Inventory,
        drafts: Mapping[str, Batch],
    ) -> None:
        self._objects, self._records, self._succession = objects, records, succession
        self._finder = finder
        self._gone = [key for key in inventory.gone if key in records.sources]
        self._arrivals = [*inventory.arrivals, *inventory.unfinished]
        recuts = self._find_recuts(drafts) if may_move_rows(inventory) else []
        self._recuts = [recut for recut in recuts if recut.pieces <= drafts.keys()]
        # The pieces of a table that is not all there yet are left for a later run.
        incomplete = [recut for recut in recuts if recut not in self._recuts]
        self.postponed = {key for recut in incomplete for key in recut.pieces}
        self._pieces = {key for recut in self._recuts for key in recut.pieces}
        self._moved = {key for recut in self._recuts for key in recut.old}

    def expects_rows_in(self, arrival: Arrival) -> bool:
        """Whether old rows would leave for a file, so that it matters if it is empty."""
        takes_a_place = arrival.namesake is not None and arrival.namesake not in self._moved
        return takes_a_place or arrival.key in self._pieces

    def _find_recuts(self, drafts: Mapping[str, Batch]) -> list[Recut]:
        records = self._records
        arrivals = [a for a in self._arrivals if not a.known or a.why == "has grown"]
        refilled = [arrival.key for arrival in arrivals if _is_refilled(arrival)]
        leaving = [batch for key in (*self._gone, *refilled) for batch in records.batches_of(key)]
        accepted = [batch for batch in leaving if batch.number not in records.set_aside]
        stand_ins = self._succession.stand_ins_for([batch.number for batch in leaving])
        old = defaultdict(list)
        for batch in (*accepted, *stand_ins):
            if batch.parts:
                old[batch.source].append(batch)
        return find_recuts(self._finder, old, arrivals, drafts) if old and drafts else []

    def follow_files(self, waiting: Container[str]) -> None:
        """Call it after the wave is admitted, with the names of the files that were not."""
        records = self._records
        numbers = {batch.source: number for number, batch in records.new.items()}
        self._replace_recut_tables(numbers)
        self._replace_other_files(numbers, waiting)
        if self._succession.stand_ins():
            for batch in [batch for batch in records.new.values() if batch.parts]:
                self._relieve_stand_ins(batch)
                self._hold_back_repeats(batch)

    def _replace_recut_tables(self, numbers: Mapping[str, int]) -> None:
        """The pieces of a table replace its old rows all at once, or the two would overlap."""
        records, succession = self._records, self._succession
        for recut in self._recuts:
            pieces = {numbers[key] for key in recut.pieces if key in numbers}
            leaving = [batch for key in recut.old for batch in records.batches_of(key)]
            succession.retire(leaving, pieces)
            numbers_leaving = {batch.number for batch in leaving}
            for batch in list(records.with_successors.values()):
                is_standing_in = batch.source in recut.old and succession.stood_in(batch)
                if batch.number in numbers_leaving or is_standing_in:
                    successors = successors_of(batch) | pieces
                    is_recut = batch.is_recut or len(successors) > 1
                    succession.set_successors(replace(batch, is_recut=is_recut), successors)

    def _replace_other_files(self, numbers: Mapping[str, int], waiting: Container[str]) -> None:
        """A file gives way to the one that has its name, or else to all that came as it went."""
        records = self._records
        new = [arrival for arrival in self._arrivals if not arrival.known]
        arrived = [numbers[arrival.key] for arrival in new if arrival.key in numbers]
        are_all_in = not any(arrival.file.name in waiting for arrival in new)
        by_namesake = {a.namesake: numbers[a.key] for a in new if a.key in numbers}
        for key in self._gone:
            if key in by_namesake:
                self._succession.retire(records.batches_of(key), [by_namesake[key]])
            if are_all_in and records.sources[key].name not in waiting:
                self._succession.retire(records.batches_of(key), arrived)
                records.drop_source(key)

    def _relieve_stand_ins(self, batch: Batch) -> None:
        """A file that was emptied or spoilt has grown, perhaps by the rows that it once had."""
        same_file, set_aside = self._records.batches_of(batch.source), self._records.set_aside
        spoilt = [other for other in same_file if other.number in set_aside]
        accepted = [other for other in same_file if other.number not in set_aside]
        numbers = [other.number for other in spoilt]
        if stand_ins := self._succession.stand_ins_for(numbers):
            was_empty = not any(other.parts for other in spoilt)
            if was_empty or self._finder.continues(accepted, stand_ins):
                self._succession.pass_on(numbers, [batch.number])

    def _hold_back_repeats(self, batch: Batch) -> None:
        """Rows that a stand-in has too become a batch of their own, which waits until it leaves."""
        by_successors = defaultdict(list)
        for stand_in in self._succession.stand_ins():
            if stand_in.parts and not (stand_in.is_recut and stand_in.gave_way_to([batch.number])):
                by_successors[tuple(stand_in.successors)].append(stand_in)
        for stand_ins in by_successors.values():
            awaited = successors_of(stand_ins[0])
            if not stand_ins[0].is_recut:  # Those that are in use must not begin to wait.
                awaited &= self._records.set_aside
            batch = self._records.new[batch.number]
            is_repeat = self._repeats_in(batch, stand_ins, awaited)
            if is_repeat.any():
                awaited.add(self._split_off(batch, is_repeat))
                for stand_in in stand_ins:
                    self._succession.set_successors(replace(stand_in, is_recut=True), awaited)
            if is_repeat.all():
                return

    def _repeats_in(self, batch: Batch, stand_ins: list[Batch], awaited: set[int]) -> BoolArray:
        """Which of a batch's rows the stand-ins have, besides those of the batches they await."""
        rows, held = self._finder.rows_of([batch]), np.sort(self._finder.rows_of(stand_ins))
        earlier = [other for other in self._records.stored if other.number in awaited]
        taken = self._finder.rows_of(earlier)
        is_repeat = matched(np.concatenate([taken, rows]), [held])[len(taken) :]
        is_same_file = any(other.source == batch.source for other in earlier)
        if is_same_file or is_convincing(len(np.unique(rows[is_repeat])), len(rows)):
            return is_repeat
        return np.zeros(len(rows), np.bool_)  # Any two files may share a few stock phrases.

    def _split_off(self, batch: Batch, chosen: BoolArray) -> int:
        """Gives the number of a batch that has just the chosen rows."""
        if chosen.all():
            return batch.number
        records, objects = self._records, self._objects
        records.put_batch(replace(batch, parts=filtered_parts(objects, batch.parts, ~chosen)))
        split = replace(
            batch,
            number=records.next_number,
            parts=filtered_parts(objects, batch.parts, chosen),
            # The rest of the delivery is counted once, with the other rows.
            bytes=0,
            rejects=[],
            without_input=0,
            forgotten=0,
            repeats=None,
        )
        records.put_batch(split)
        return split.number
