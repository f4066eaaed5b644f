"""A stored folder of counts is one sorted run or, under `by`, holds one for each group."""

import json
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from gramline.core.identity import identity
from gramline.models.contract import Params, Uses
from gramline.models.dataset import Dataset
from gramline.models.grouped import GROUP, Grouped, partition
from gramline.models.roles import Columns, Role
from gramline.models.text.tokenizer import Tokenizer
from gramline.storage.store.parts import Range
from gramline.storage.store.store import Store
from gramline.storage.store.views import View, counted

if TYPE_CHECKING:
    from gramline.models.counting import CountRun

_GROUPS = "groups"
_GROUPED = "grouped"  # A file of the groups' values, in JSON. Early stores left it empty.


class Counting(msgspec.Struct, frozen=True):
    """How the rows of a corpus are counted."""

    corpus: str
    tokenizer: Tokenizer
    order: int
    columns: Columns
    rows: Range

    @property
    def spec(self) -> str:
        text, group = self.columns.get("text"), self.columns.get(GROUP.name)
        grouping = [group] if group else []
        return identity(self.tokenizer.fingerprint, self.order, text, self.rows, *grouping)

    @property
    def roles(self) -> tuple[Role, ...]:
        return (Role("text"), GROUP) if GROUP.name in self.columns else (Role("text"),)


def can_store_counts(params: Params, uses: Uses) -> bool:
    """Not if another model supplies the groups, or has a tokeniser for each."""
    uses_groups = any(isinstance(model, Grouped) for model in uses.values())
    return params.by is None or not (params.by in uses or uses_groups)


def _group_folder(value: str) -> str:
    return f"{_GROUPS}/{identity(value)}"


def _mark_grouped(folder: Path, values: Iterable[str | None]) -> None:
    folder.mkdir()
    (folder / _GROUPED).write_text(json.dumps(list(dict.fromkeys(values))))


def runs_in(folder: Path) -> dict[Path, str | None]:
    """Each run, with the value of its group."""
    if not (folder / _GROUPED).exists():
        return {folder: None}
    values = json.loads((folder / _GROUPED).read_text() or "[]")
    named = {folder / _group_folder(value): value for value in values}
    return {run: named.get(run) for run in sorted(folder.glob(f"{_GROUPS}/*"))}


def write_counts(data: Dataset, counting: Counting, folder: Path) -> None:
    from gramline.models.counting import count, write_run

    datasets = {folder: data}
    if GROUP in counting.roles:
        groups = partition(data, None)
        _mark_grouped(folder, groups)
        datasets = {folder / _group_folder(value): rows for value, rows in groups.items()}
    for path, rows in datasets.items():
        write_run(count(rows.column("text"), counting.tokenizer, counting.order), path)


def merge_folders(folders: list[Path], merged: Path, share: int, shares: int) -> None:
    """Merges one of `shares` ranges of first words."""
    from gramline.models.counting import merge_part, open_run

    runs_by_group: dict[Path, list[Path]] = defaultdict(list)
    values = []
    for folder in folders:
        for run, value in runs_in(folder).items():
            values.append(value)
            runs_by_group[run.relative_to(folder)].append(run)
    if (folders[0] / _GROUPED).exists():
        _mark_grouped(merged, values)
    for group, runs in runs_by_group.items():
        merge_part([open_run(run) for run in runs], merged / group, share, shares)


def stored_runs(
    store: Store,
    views: list[View],
    columns: Columns,
    rows: Range,
    tokenizer: Tokenizer,
    order: int,
    group: str | None,
) -> "list[CountRun]":
    """The counts of all the rows or of one group. Empty unless every view has been counted so."""
    from gramline.models.counting import open_run

    records, missing = counted(
        store.read(), Counting("", tokenizer, order, columns, rows).spec, views
    )
    if missing or (group is not None) != (GROUP.name in columns):
        return []
    paths = [store.objects.path(folder) for record in records.values() for folder in record.folders]
    if group is not None:
        paths = [path for folder in paths if (path := folder / _group_folder(group)).exists()]
    return [open_run(path) for path in paths]
