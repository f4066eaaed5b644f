"""Reads the files that have landed, and commits their rows as batches."""

from collections.abc import Iterator

from msgspec.structs import replace

from gramline.core.progress import quantity, say
from gramline.storage.landing import Inventory
from gramline.storage.store.ledger import Batch, Change, Ledger, SourceRecord
from gramline.tasks.step import Done, Step, each_raw_corpus, rows_of
from gramline.workspace.intake.admission import Admission
from gramline.workspace.intake.arrivals import inventory_of
from gramline.workspace.intake.inherited_blocks import inherited_blocks
from gramline.workspace.intake.mirror import may_move_rows
from gramline.workspace.intake.reading import in_waves, read_wave
from gramline.workspace.items import ProjectCorpus
from gramline.workspace.workers import Workers

MOST_NOTES = 10


class Ingest(Step[ProjectCorpus, Inventory]):
    """Each file is taken whole or not at all."""

    name = "ingest"
    targets = staticmethod(each_raw_corpus)
    _touched: dict[str, SourceRecord] | None = None

    def reads(self) -> list[str]:
        return []

    def changes(self) -> str:
        return rows_of(self.target)

    def due(self, ledger: Ledger) -> Iterator[Inventory]:
        files = inventory_of(ledger, self.target)
        if files.arrivals or (files.gone and self.target.settings.mirror):
            yield files
        else:
            self._touched = {
                k: record for k, record in files.updated.items() if not record.replaced
            }

    def why(self, job: Inventory) -> str:
        reasons = [f"{arrival.file.name} {arrival.why}" for arrival in job.arrivals]
        if job.gone and self.target.settings.mirror:
            reasons.append(f"the old rows of {quantity(len(job.gone), 'file')} leave the mirror")
        return "\n".join(reasons)

    def note_idle(self, ledger: Ledger) -> None:
        """Records renames and new stamps, so that those files are not hashed again."""
        if self._touched:
            change = Change(Ledger(sources=self._touched))
            self.store.commit(lambda now: change if now.sources == ledger.sources else None)

    def run(self, job: Inventory, snapshot: Ledger, workers: Workers) -> Done:
        corpus, ledger, done = self.target, snapshot, Done()
        blocks = inherited_blocks(ledger, corpus, job)
        if blocks.keys() - ledger.blocks.keys():
            self.store.commit_work(snapshot, Change(Ledger(blocks=blocks)))
            return Done(summary="it keeps out what was forgotten from its files", again=True)
        workers = workers.that_see([arrival.file for arrival in job.arrivals])
        waiting = {arrival.file.name for arrival in (*job.arrivals, *job.unfinished)}
        files, batches = len(waiting), list[Batch]()
        is_one_wave = corpus.settings.mirror and may_move_rows(job)
        for wave in [job.arrivals] if is_one_wave else in_waves(job.arrivals, workers.count):
            deliveries, refusals = read_wave(workers, ledger, corpus, wave) if wave else ([], {})
            admitted = Admission(self.store.objects, ledger, corpus, job).admit(deliveries, waiting)
            if (after := self._commit(ledger, admitted.change)) is None:
                return replace(done, summary="another run was first", again=True)
            ledger, waiting = after, admitted.waiting
            batches += admitted.batches
            done.refusals |= refusals
            for name in admitted.postponed[:MOST_NOTES]:
                say(f"{name} seems to be a piece of a table, and waits for the other pieces.")
        for note in [note for batch in batches for note in _notes(batch)][:MOST_NOTES]:
            say(note)
        summary = _summary(files - len(waiting), batches)
        return replace(done, rows=sum(batch.rows for batch in batches), summary=summary)

    def _commit(self, snapshot: Ledger, change: Change | None) -> Ledger | None:
        """None if another machine has ingested meanwhile, and the files must be listed again."""
        raced = False

        def decide(ledger: Ledger) -> Change | None:
            nonlocal raced
            raced = ledger.batches != snapshot.batches
            return None if raced else change

        after = self.store.commit_work(snapshot, decide)
        return None if raced else after


def _summary(files: int, batches: list[Batch]) -> str:
    summary = quantity(files, "file")
    if blocked := sum(batch.forgotten for batch in batches):
        summary += f", {quantity(blocked, 'forgotten row')} kept out"
    if rejected := sum(batch.rejected_rows for batch in batches):
        summary += f", {quantity(rejected, 'bad row')} set aside"
    return summary


def _notes(batch: Batch) -> Iterator[str]:
    if batch.repeats and (batch.repeats.rows or batch.lost):
        note = f"{batch.name} came again, with {quantity(batch.rows, 'new row')}"
        note += f" and {batch.repeats.rows:,} that it had brought before."
        if batch.lost:
            note += f" It has lost {quantity(batch.lost, 'row')}, which the corpus keeps."
        yield note
