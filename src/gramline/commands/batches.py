"""Setting a batch aside and bringing it back. Neither destroys a row."""

from collections.abc import Iterable

from msgspec.structs import replace

from gramline.core.errors import InputError, check_known
from gramline.reports.publishing import publish_everywhere
from gramline.storage.store.ledger import Batch, Change, Ledger, MonitorResult
from gramline.storage.store.store import Conflict
from gramline.workspace.intake.lineages import batches_by_lineage, lineage_of
from gramline.workspace.intake.repeats import RowComparer
from gramline.workspace.intake.tables import with_batch_rows
from gramline.workspace.workspace import Workspace


def find_batch(ledger: Ledger, corpus: str, number: int) -> Batch:
    batch = ledger.batches.get(str(number))
    if batch is None or batch.corpus != corpus:
        owner = f" That is a batch of {batch.corpus}." if batch else ""
        raise InputError(
            f"{corpus} has no batch {number}.{owner} To list its batches, use "
            f"`gramline sql \"FROM batches WHERE corpus = '{corpus}'\"`."
        )
    return batch


def set_discarded(
    workspace: Workspace, corpus: str, numbers: Iterable[int], discarded: bool
) -> list[Batch]:
    """Discards or restores batches. Restoring one also accepts the alerts that it had."""
    store, numbers = workspace.store, sorted(set(numbers))
    check_known("corpus", [corpus], workspace.corpora)
    corpus = workspace.corpora[corpus].root.name
    for number in numbers:  # A wrong number must not leave the work half done.
        _changeable(store.read(), corpus, number, discarded)
    with store.exclusively():
        batches = [_set_discarded(workspace, corpus, number, discarded) for number in numbers]
        publish_everywhere(store, workspace.config)
    return batches


def _changeable(ledger: Ledger, corpus: str, number: int, discarded: bool) -> Batch:
    batch = find_batch(ledger, corpus, number)
    if batch.retired:
        raise InputError(
            f"Batch {number} has left {corpus}, since {batch.name} was deleted or replaced."
        )
    if batch.discarded == discarded:
        state = "discarded already" if discarded else "not discarded"
        raise InputError(f"Batch {number} is {state}.")
    return batch


def _set_discarded(workspace: Workspace, corpus: str, number: int, discarded: bool) -> Batch:
    store, snapshot = workspace.store, workspace.store.read()
    batch = _changeable(snapshot, corpus, number, discarded)
    settled = _settled(workspace, snapshot, replace(batch, discarded=discarded))
    change = Change(Ledger(batches=settled))
    statuses = ("open", "discarded") if discarded else ("discarded", "acknowledged")
    change.put.monitor_results = snapshot.with_status(*statuses, [number])
    change.put.monitor_results |= _cleared_results(snapshot, change, number)
    source = snapshot.sources.get(batch.source)
    if discarded and source and any(part.tail for part in batch.parts):
        # Its unfinished last line is read again when the file grows, and must stay aside.
        change.put.sources[batch.source] = replace(source, compare_whole=True)
    with_batch_rows(store.objects, change, {b.number for b in change.put.batches.values()})

    def decide(ledger: Ledger) -> Change:
        if ledger.batches_of(corpus) != snapshot.batches_of(corpus):
            raise Conflict(f"Another machine changed {corpus} meanwhile. Try again.")
        return change

    store.commit(decide)
    return change.put.batches[str(number)]


def _cleared_results(ledger: Ledger, change: Change, decided: int) -> dict[str, MonitorResult]:
    """Has the batches whose rows change judged again. An open alert stays for a person to close.

    A result is left blank and waiting, since a batch in use that has none is let through.
    """
    changed = {
        batch.number
        for key, batch in change.put.batches.items()
        if batch.rows > ledger.batches[key].rows
        or (batch.parts != ledger.batches[key].parts and batch.number != decided)
    }
    return {
        key: MonitorResult(result.monitor, result.batch, settings="", excess={}, awaits_pool=True)
        for key, result in ledger.monitor_results.items()
        if result.batch in changed and result.status != "open"
    }


def _settled(workspace: Workspace, ledger: Ledger, changed: Batch) -> dict[str, Batch]:
    """The batch, and the later deliveries of its file that take over or give back its rows."""
    lineage = batches_by_lineage(ledger, changed.corpus)[lineage_of(ledger.sources, changed.source)]
    comparer, batches = RowComparer(workspace.store.objects), {str(changed.number): changed}
    for position, batch in enumerate(lineage):
        batch = lineage[position] = changed if batch.number == changed.number else batch
        if batch.number >= changed.number and batch.repeats and not batch.discarded:
            settled = lineage[position] = comparer.settled(batch, lineage[:position])[0]
            if settled != batch:
                batches[str(batch.number)] = settled
    return batches
