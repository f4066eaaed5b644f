"""Reads the files that have landed, and commits their rows as batches."""

from collections.abc import Iterator

from msgspec.structs import replace

from gramline.core.progress import quantity, say
from gramline.storage.landing import Inventory
from gramline.storage.store.ledger import Batch, Change, Ledger, SourceRecord
from gramline.tasks.step import Done, Step, each_raw_corpus, rows_of
from gramline.workspace.intake.admission import Admission
from gramline.workspace.intake.arrivals import inventory_of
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
        workers = workers.that_see([arrival.file for arrival in job.arrivals])
        waiting = {arrival.file.name for arrival in job.arrivals}
        batches: list[Batch] = []
        for wave in list(in_waves(job.arrivals, workers.count)) or [[]]:
            deliveries, refusals = read_wave(workers, ledger, corpus, wave) if wave else ([], {})
            admission = Admission(self.store.objects, ledger, corpus, job)
            admission.take(deliveries)
            waiting -= {delivery.arrival.file.name for delivery in deliveries}
            # A file's old content stays until its new content is in, under whatever name.
            for key, record in job.updated.items():
                if record.name not in waiting:
                    admission.note(key, record)
            if corpus.settings.mirror and wave[-1:] == job.arrivals[-1:]:
                new = [arrival for arrival in job.arrivals if not arrival.known]
                keys = {arrival.key for arrival in new}
                arrived = [b.number for b in (*batches, *admission.batches) if b.source in keys]
                if not any(arrival.file.name in waiting for arrival in new):
                    gone = [key for key in job.gone if snapshot.sources[key].name not in waiting]
                    admission.drop_from_mirror(gone, arrived)
            if (after := self._commit(ledger, admission.change())) is None:
                return replace(done, summary="another run was first", again=True)
            ledger = after
            batches += admission.batches
            done.refusals |= refusals
        for note in [note for batch in batches for note in _notes(batch)][:MOST_NOTES]:
            say(note)
        summary = quantity(len(job.arrivals) - len(waiting), "file")
        if blocked := sum(batch.forgotten for batch in batches):
            summary += f", {quantity(blocked, 'forgotten row')} kept out"
        if rejected := sum(batch.rejected_rows for batch in batches):
            summary += f", {quantity(rejected, 'bad row')} set aside"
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


def _notes(batch: Batch) -> Iterator[str]:
    if batch.repeats and (batch.repeats.rows or batch.lost):
        note = f"{batch.name} came again, with {quantity(batch.rows, 'new row')}"
        note += f" and {batch.repeats.rows:,} that it had brought before."
        if batch.lost:
            note += f" It has lost {quantity(batch.lost, 'row')}, which the corpus keeps."
        yield note
