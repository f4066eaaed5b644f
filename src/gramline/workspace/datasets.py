"""A model's rows in the store, as the `Dataset` that its kind trains on."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.threads import parallel_map
from gramline.models import operations
from gramline.models.contract import Model
from gramline.models.dataset import Dataset, Host
from gramline.models.roles import Columns, Role, bind
from gramline.models.text.tokenizer import Tokenizer
from gramline.storage.readers import ReadOptions
from gramline.storage.store.parts import (
    EVERY_ROW,
    Range,
    as_models_read,
    chosen_rows,
    read_named,
    read_view,
    read_views,
)
from gramline.storage.store.views import View
from gramline.workspace.blocks import BlockFilter
from gramline.workspace.count_folders import Counting, can_store_counts, stored_runs
from gramline.workspace.files import Files
from gramline.workspace.recipes import Recipe
from gramline.workspace.store import ProjectStore

if TYPE_CHECKING:
    from gramline.models.counting import CountRun


class StoredRows(Dataset):
    """It answers `counts` from the store, where a step has counted these rows already."""

    def __init__(
        self,
        store: ProjectStore,
        views: list[View],
        rows: Range,
        roles: tuple[Role, ...],
        named_columns: Columns,
        host: Host | None = None,
    ) -> None:
        names: list[str] | None = [n for r in roles for n in named_columns.get(r.name, [r.name])]
        if any(role.type == "features" and role.name not in named_columns for role in roles):
            names = None  # Features that nobody named may be in any column.
        # The first part that has such rows tells which roles are present. Its head is enough for
        # that, unless the values decide which columns are features.
        by_values = any(role.type in ("features", "categories") for role in roles)
        parts = (
            read_view(store.objects, view, rows, names, head).to_batches()
            for view in views
            for head in ((False,) if by_values else (True, False))
        )
        read, columns = operations.bound_rows(
            lambda: read_views(store.objects, views, rows, names),
            roles,
            named_columns,
            start=chain.from_iterable(parts) if rows[0] < rows[1] else (),
        )
        super().__init__(read, columns, host=host)
        self._stored_runs = partial(stored_runs, store, views, named_columns, rows)

    def counts(self, tokenizer: Tokenizer, order: int) -> "list[CountRun]":
        return self._stored_runs(tokenizer, order, None) or super().counts(tokenizer, order)

    def group(self, value: str, read: operations.Read, columns: Columns) -> Dataset:
        return _StoredGroup(read, columns, self.host, partial(self._stored_runs, group=value))


class _StoredGroup(Dataset):
    def __init__(
        self,
        read: operations.Read,
        columns: Columns,
        host: Host,
        stored_runs: "Callable[[Tokenizer, int], list[CountRun]]",
    ) -> None:
        super().__init__(read, columns, host=host)
        self._stored_runs = stored_runs

    def counts(self, tokenizer: Tokenizer, order: int) -> "list[CountRun]":
        return self._stored_runs(tokenizer, order) or super().counts(tokenizer, order)


def all_rows(
    store: ProjectStore,
    views: list[View],
    roles: tuple[Role, ...],
    named_columns: Columns,
    host: Host | None = None,
) -> Dataset:
    """Every split, for a kind that holds its rows. A row without an id gets `_part:_row`."""
    columns = {role.name: named_columns.get(role.name, [role.name]) for role in roles}
    names = [name for of_role in columns.values() for name in of_role]

    def read_one(view: View) -> list[pa.RecordBatch]:
        table = read_named(store.objects, view, names)
        chosen = np.flatnonzero(chosen_rows(store.objects, view, table, EVERY_ROW))
        if not len(chosen):
            return []
        (rows,) = as_models_read(table, view).take(chosen).combine_chunks().to_batches()
        bound = bind(rows, roles, named_columns)
        by_role = dict(zip(bound.schema.names, bound.columns, strict=True))
        places = pc.binary_join_element_wise(view.part.id, pa.array(chosen).cast(pa.string()), ":")
        by_role["id"] = pc.coalesce(by_role.get("id", places), places)
        return [pa.record_batch({role: by_role[role] for role in columns if role in by_role})]

    def read() -> Iterator[pa.RecordBatch]:
        return chain.from_iterable(parallel_map(read_one, views))

    return Dataset(read, columns, host=host)


def forgotten_rows(store: ProjectStore) -> BlockFilter:
    """For the files that parameters name, which may well be a corpus's landing files."""
    blocks = store.read().blocks.values()
    return BlockFilter(store.objects, [block for block in blocks if not block.by_id])


def used_by(store: ProjectStore, recipe: Recipe) -> dict[str, Model[Any]]:
    used = {role: store.model(version) for role, version in recipe.used_versions.items()}
    used |= {role: store.outside_model(Path(p)) for role, p in recipe.model.used_paths.items()}
    return {role: used[role] for role in recipe.model.spec.uses if role in used}


def training_rows(store: ProjectStore, recipe: Recipe, host: Host | None = None) -> Dataset:
    """The train split, with the dev split to tune on."""
    model, host = recipe.model, host or Files(ReadOptions(), forgotten_rows(store))
    if model.corpus is None:
        return Dataset(list, {}, host=host)
    train, dev, _ = model.shares
    reading = operations.training_roles(
        model.kind, model.params, model.spec.uses, model.columns(model.corpus)
    )
    if model.kind.holds_rows:
        return all_rows(store, recipe.views, *reading, host)
    data = StoredRows(store, recipe.views, (0.0, train), *reading, host)
    tuning = StoredRows(store, recipe.views, (train, train + dev), *reading, host)
    data.dev = tuning if tuning.columns else None
    return data


def counting_for(store: ProjectStore, recipe: Recipe) -> Counting | None:
    """The counts that training will ask for, if they can be stored batch by batch."""
    model = recipe.model
    if model.corpus is None or not can_store_counts(model.params, uses := used_by(store, recipe)):
        return None
    wanted = model.kind.counting(model.params, uses)
    _, columns = operations.training_roles(
        model.kind, model.params, uses, model.columns(model.corpus)
    )
    return wanted and Counting(model.corpus.name, *wanted, columns, (0.0, model.shares[0]))
