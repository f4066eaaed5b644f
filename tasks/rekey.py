"""Hashes and dates stored rows again, after a change of the settings that those depend on."""

from msgspec.structs import replace

from gramline.core.errors import InputError
from gramline.core.threads import parallel_map
from gramline.storage.schemas import concatenate
from gramline.storage.store.ledger import Batch, Change, Exported, Ledger, Part
from gramline.storage.store.parts import (
    BANDS,
    CONTENT,
    DAY,
    KEY,
    described,
    read_table,
    user_columns,
    write_part,
)
from gramline.storage.store.store import Conflict
from gramline.tasks.step import Done, Step, each_raw_corpus, rows_of
from gramline.workspace.days import undated_batch_day
from gramline.workspace.intake.lineages import batches_by_lineage
from gramline.workspace.intake.repeats import RowComparer
from gramline.workspace.intake.rows import with_keys
from gramline.workspace.intake.sameness import files_of
from gramline.workspace.intake.tables import with_batch_rows
from gramline.workspace.items import ProjectCorpus
from gramline.workspace.row_keys import roles_in
from gramline.workspace.workers import Workers


class Rekey(Step[ProjectCorpus, list[Batch]]):
    name = "rekey"
    targets = staticmethod(each_raw_corpus)

    def reads(self) -> list[str]:
        return []

    def changes(self) -> str:
        return rows_of(self.target)

    def due(self, ledger: Ledger) -> list[list[Batch]]:
        corpus = self.target
        stale = [b for b in corpus.kept_batches(ledger) if b.keyed != corpus.keyed_identity]
        return [stale] if stale else []

    def why(self, job: list[Batch]) -> str:
        return "its columns, its dates or its kind of duplicate changed"

    def run(self, job: list[Batch], snapshot: Ledger, workers: Workers) -> Done:
        corpus = self.target
        work = [(batch, part) for batch in job for part in batch.parts]
        results = list(parallel_map(lambda pair: self._rekeyed(*pair), work))
        new_parts = (part for part, _ in results)
        change = Change()
        for batch in job:
            change.put.batches[str(batch.number)] = replace(
                batch,
                keyed=corpus.keyed_identity,
                parts=[next(new_parts) for _ in batch.parts],
                roles=batch.roles | roles_in(batch.columns, corpus.keying),
            )
            # Its bad rows may be good under the new settings.
            if batch.without_input and (source := snapshot.sources.get(batch.source)):
                change.put.sources[batch.source] = replace(source, reread=not source.replaced)
        self._rehash_repeats(snapshot, change.put.batches)
        counter = f"splits:{corpus.name}"
        change.put.counters[counter] = snapshot.counters.get(counter, 0)
        if any(split_changed for _, split_changed in results):
            change.put.counters[counter] += 1
        change.put.exported = _with_their_batches(snapshot, work)
        with_batch_rows(self.store.objects, change, {batch.number for batch in job})

        def decide(ledger: Ledger) -> Change:
            if any(ledger.batches.get(str(batch.number)) != batch for batch in job):
                raise Conflict(f"Another run changed {corpus.name} meanwhile. Run again.")
            return change

        self.store.commit_work(snapshot, decide)
        return Done(rows=sum(part.rows for _, part in work))

    def _rehash_repeats(self, ledger: Ledger, rekeyed: dict[str, Batch]) -> None:
        """A batch keeps the hashes of the repeated rows that it left out. Those change too."""
        for lineage in batches_by_lineage(ledger, self.target.name).values():
            comparer = RowComparer(self.store.objects)
            old = [batch for batch in lineage if str(batch.number) in rekeyed]
            new = [rekeyed[str(batch.number)] for batch in old]
            pairs = zip(files_of(old), files_of(new), strict=True)
            changes = tuple((before, after) for before, after in pairs if before != after)
            for batch in new:
                if changes and batch.repeats and batch.repeats.file:
                    repeats = comparer.rehashed(batch.repeats, changes)
                    rekeyed[str(batch.number)] = replace(batch, repeats=repeats)

    def _rekeyed(self, batch: Batch, part: Part) -> tuple[Part, bool]:
        """The part, and whether any of its rows may now be in another split.

        A part whose hashes and days come out the same is kept, so nothing made from it is redone.
        """
        corpus, objects = self.target, self.store.objects
        old = read_table(objects, part.file)
        day = undated_batch_day(corpus.settings, batch)
        aliases = corpus.aliases(batch)
        try:
            batches = user_columns(old).replace_schema_metadata({"source": batch.name}).to_batches()
            new = concatenate(with_keys(rows, corpus, day, aliases)[0] for rows in batches)
        except InputError:
            if not batch.discarded:
                raise
            return part, False  # Junk that was set aside must not stop the rest.

        def is_same(name: str) -> bool:
            was_there, is_there = name in old.column_names, name in new.column_names
            if not (was_there and is_there):
                return was_there == is_there
            return bool(old[name].equals(new[name].cast(old[name].type)))

        if all(map(is_same, (KEY, CONTENT, BANDS, DAY))):
            return described(part, old), False
        return write_part(objects, new, part.tail), not is_same(KEY)


def _with_their_batches(ledger: Ledger, work: list[tuple[Batch, Part]]) -> dict[str, Exported]:
    """Format 1 knows an exported file's rows only by their parts, which may now be replaced."""
    batch_of = {part.id: batch.number for batch, part in work}
    updated = {}
    for key, record in ledger.exported.items():
        if not record.batches:
            batches = {batch_of[part]: 0 for part in record.parts if part in batch_of}
            if batches:
                updated[key] = replace(record, batches=batches)
    return updated
