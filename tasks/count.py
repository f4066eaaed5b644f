"""Counts n-grams in DuckDB, and stores the counts so that no batch is tokenised twice."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec
import pyarrow as pa

from gramline.models import counting as counts
from gramline.models.dataset import Dataset
from gramline.models.grouped import GROUP, partition
from gramline.models.roles import Role
from gramline.storage.store.ledger import Change, Counts, Ledger
from gramline.storage.store.parts import PART_BYTES
from gramline.storage.store.views import View, counted, in_groups, rows_counted
from gramline.tasks.step import commit, step
from gramline.workspace.datasets import GROUPED, Counting, StoredRows, group_folder, runs_in
from gramline.workspace.workspace import Workspace

MOST_RUNS = 48
MOST_GROUP_BYTES = 16 * PART_BYTES


class Group(msgspec.Struct, frozen=True):
    counting: Counting
    views: list[View]


class Merging(msgspec.Struct, frozen=True):
    """One of `parts` key ranges of some runs."""

    folders: list[str]
    part: int
    parts: int


def groups_to_count(
    ledger: Ledger, counting: Counting, views: list[View], workers: int, windowed: bool
) -> list[Group]:
    """Few large runs train fastest. A window drops whole batches, so its runs hold one each."""
    missing = counted(ledger, counting.spec, views)[1]
    size = min(sum(view.part.bytes for view in missing) // workers + 1, MOST_GROUP_BYTES)
    batches: dict[int, list[View]] = {}
    apart = windowed and len({view.batch.number for view in missing}) <= MOST_RUNS
    for view in missing:
        batches.setdefault(view.batch.number if apart else 0, []).append(view)
    groups = [group for own in batches.values() for group in in_groups(own, size, len(missing))]
    # An unfinished line will go, and must not take its neighbours' counts with it.
    tails = [view for view in missing if view.part.tail]
    if len(tails) <= 4:
        groups = [[view for view in group if not view.part.tail] for group in groups]
        groups += [[view] for view in tails]
    return [Group(counting, group) for group in groups if group]


@step
def count(workspace: Workspace, group: Group) -> Counts:
    how, views = group.counting, group.views
    roles = (Role("text"), GROUP) if how.grouped else (Role("text"),)
    stored, sizes = StoredRows(workspace, views, how.rows, roles, how.columns), []

    def read() -> Iterator[pa.RecordBatch]:
        for batch in stored:
            sizes.append(len(batch))
            yield batch

    def write(batches: Iterable[pa.RecordBatch], folder: Path) -> None:
        texts = (batch.column("text") for batch in batches)
        counts.write_run(counts.count(texts, how.tokenizer, how.order), folder)

    with workspace.objects.adding("counts") as (key, folder):
        if how.grouped:
            _mark_grouped(folder)
            for value, rows in partition(Dataset(read, stored.columns), None).items():
                write(rows, folder / group_folder(value))
        else:
            write(read(), folder)
    size = sum(view.part.bytes for view in views)
    return Counts(how.corpus, how.spec, [view.id for view in views], size, [key], sum(sizes))


def _mark_grouped(folder: Path) -> None:
    folder.mkdir()
    (folder / GROUPED).touch()


def runs_to_merge(
    ledger: Ledger, counting: Counting, views: list[View], overlapping: list[str]
) -> dict[str, Counts]:
    """The runs that workers have just made, or the smaller half once there are too many.

    Merged into key ranges, workers' runs leave training nothing to merge on one machine.
    """
    runs = counted(ledger, counting.spec, views)[0]
    if len(overlapping) > 1:
        return {key: runs[key] for key in overlapping if key in runs}
    return dict(list(runs.items())[MOST_RUNS // 2 :]) if len(runs) > MOST_RUNS else {}


@step
def merge_counts(workspace: Workspace, merging: Merging) -> str:
    paths = [workspace.objects.path(folder) for folder in merging.folders]
    alike: dict[Path, list[Path]] = defaultdict(list)
    for path in paths:
        for run in runs_in(path):
            alike[run.relative_to(path)].append(run)
    with workspace.objects.adding("counts") as (key, folder):
        if (paths[0] / GROUPED).exists():
            _mark_grouped(folder)
        for inside, own in alike.items():
            runs = [counts.open_run(run) for run in own]
            counts.merge_part(runs, folder / inside, merging.part, merging.parts)
    return key


def keep_counts(workspace: Workspace, seen: Ledger, run: Counts, merged: list[str]) -> None:
    """Commits a run, in place of those that were `merged` into it."""
    commit(workspace, seen, Change(Ledger(counts={run.folders[0]: run}), {"counts": merged}))


def merged_run(runs: dict[str, Counts], folders: list[str]) -> Counts:
    return msgspec.structs.replace(
        next(iter(runs.values())),
        views=[view for run in runs.values() for view in run.views],
        bytes=sum(run.bytes for run in runs.values()),
        folders=folders,
        rows=rows_counted(runs.values()),
    )
