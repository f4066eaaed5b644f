"""Counts n-grams in DuckDB, and stores the counts so that no batch is tokenised twice."""

from collections.abc import Iterator

import msgspec
import pyarrow as pa

from gramline.models.dataset import Dataset
from gramline.storage.store.ledger import Change, Counts, Ledger
from gramline.storage.store.parts import PART_BYTES
from gramline.storage.store.views import View, counted, ids_of, in_groups, rows_counted, rows_in
from gramline.workspace.count_folders import Counting, merge_folders, write_counts
from gramline.workspace.datasets import StoredRows
from gramline.workspace.store import ProjectStore
from gramline.workspace.workers import Workers

MOST_RECORDS = 48  # Past this many records of counts, the smaller half are merged.
MOST_GROUP_BYTES = 16 * PART_BYTES
MOST_TAILS_APART = 4


def update_counts(
    workers: Workers, snapshot: Ledger, counting: Counting, views: list[View], windowed: bool
) -> int:
    """Counts the views that have no counts yet, and gives the number of their rows."""
    store, missing = workers.store, counted(snapshot, counting.spec, views)[1]
    groups = record_groups(missing, workers.count, windowed)
    new = {}
    for record in workers.map(count_views, [(counting, group) for group in groups]):
        new[record.folders[0]] = record
        store.commit_work(snapshot, Change(Ledger(counts={record.folders[0]: record})))
    records = counted(store.read(), counting.spec, views)[0]
    if workers.count > 1 and not windowed and len(new) > 1:
        # Merged into ranges of first words, they leave training nothing to merge on one machine.
        _merge(workers, snapshot, new)
    elif len(records) > MOST_RECORDS:
        _merge(workers, snapshot, dict(list(records.items())[MOST_RECORDS // 2 :]))
    return rows_in(missing)


def record_groups(
    views: list[View], workers: int, windowed: bool, most_bytes: int = MOST_GROUP_BYTES
) -> list[list[View]]:
    """Few large records train fastest. But a record goes when any of its views does.

    So the batches of a window, and unfinished last lines, are counted apart where they are few.
    """
    size = min(sum(view.part.bytes for view in views) // workers + 1, most_bytes)
    tails = [view for view in views if view.part.tail]
    tails = tails if len(tails) <= MOST_TAILS_APART else []
    by_batch = windowed and len({view.batch.number for view in views}) <= MOST_RECORDS
    together: dict[int, list[View]] = {}
    for view in views:
        if not (tails and view.part.tail):
            together.setdefault(view.batch.number if by_batch else 0, []).append(view)
    groups = [group for some in together.values() for group in in_groups(some, size, len(views))]
    return groups + [[view] for view in tails]


def count_views(store: ProjectStore, job: tuple[Counting, list[View]]) -> Counts:
    counting, views = job
    stored = StoredRows(store, views, counting.rows, counting.roles, counting.columns)
    sizes = []

    def read() -> Iterator[pa.RecordBatch]:
        for batch in stored:
            sizes.append(len(batch))
            yield batch

    with store.objects.adding("counts") as new:
        write_counts(Dataset(read, stored.columns), counting, new.path)
    size = sum(view.part.bytes for view in views)
    return Counts(counting.corpus, counting.spec, ids_of(views), size, [new.key], sum(sizes))


def _merge(workers: Workers, snapshot: Ledger, records: dict[str, Counts]) -> None:
    folders = [folder for record in records.values() for folder in record.folders]
    jobs = [(folders, share, workers.count) for share in range(workers.count)]
    commit_merged(workers.store, snapshot, records, list(workers.map(merge_counts, jobs)))


def commit_merged(
    store: ProjectStore, snapshot: Ledger, records: dict[str, Counts], folders: list[str]
) -> Counts:
    """Replaces some records by one for the folders that they were merged into."""
    merged = msgspec.structs.replace(
        next(iter(records.values())),
        views=[view for record in records.values() for view in record.views],
        bytes=sum(record.bytes for record in records.values()),
        folders=folders,
        rows=rows_counted(records.values()),
    )
    change = Change(Ledger(counts={folders[0]: merged}), {"counts": list(records)})
    store.commit_work(snapshot, change)
    return merged


def merge_counts(store: ProjectStore, job: tuple[list[str], int, int]) -> str:
    folders, share, shares = job
    with store.objects.adding("counts") as new:
        merge_folders([store.objects.path(folder) for folder in folders], new.path, share, shares)
    return new.key
