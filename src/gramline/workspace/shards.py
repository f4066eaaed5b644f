"""A model that holds its rows grows in shards. Versions share them, so none is written twice.

A shard is a saved model of some views. The ledger records it as `Counts`, so it is dropped when any
of its views is.
"""

import math
from collections import defaultdict
from typing import Any

import msgspec

from gramline.core.identity import identity
from gramline.models import saved
from gramline.models.contract import Model
from gramline.models.dataset import NoUsableRows, no_usable_rows
from gramline.models.roles import Columns
from gramline.storage.store.ledger import Change, Counts, Ledger
from gramline.storage.store.views import View, counted, ids_of
from gramline.workspace.counts import MOST_GROUP_BYTES, commit_merged, record_groups
from gramline.workspace.datasets import all_rows, used_by
from gramline.workspace.recipes import Recipe
from gramline.workspace.store import ProjectStore
from gramline.workspace.workers import Workers

MERGED_TOGETHER = 8  # Shards are merged once so many are within this factor in size.
WINDOW_SHARDS = 8  # A window is cut into at least so many, as its oldest is often rebuilt.
_SMALL_BYTES = 1 << 16  # Shards of fewer bytes of rows count as of one size.


class Sharding(msgspec.Struct, frozen=True):
    """How the shards of a model are made."""

    corpus: str
    holder: Model[Any]  # A model with no rows, which makes and merges the shards.
    columns: Columns
    spec: str  # The identity of all that a shard depends on, except its rows.


def sharding_for(store: ProjectStore, recipe: Recipe) -> Sharding | None:
    """None for a model that is trained whole."""
    model = recipe.model
    if model.corpus is None or not model.kind.holds_rows or model.params.by is not None:
        return None
    holder = model.kind.shard_holder(model.params, used_by(store, recipe))
    if holder is None:
        return None
    named = model.columns(model.corpus)
    columns = {role.name: named[role.name] for role in holder.roles if role.name in named}
    holder.state.columns = columns
    spec = identity([recipe.inputs[key] for key in ("kind", "parameters", "uses")], columns)
    return Sharding(model.corpus.name, holder, columns, spec)


def update_shards(
    workers: Workers, snapshot: Ledger, sharding: Sharding, views: list[View], windowed: bool
) -> list[str]:
    """Builds and merges what is due, and gives the shards' folders in the corpus's order."""
    store, most_bytes = workers.store, MOST_GROUP_BYTES
    if windowed:
        most_bytes = min(sum(view.part.bytes for view in views) // WINDOW_SHARDS + 1, most_bytes)
    records, missing = counted(snapshot, sharding.spec, views)
    groups = record_groups(missing, workers.count, windowed, most_bytes)
    for record in workers.map(build_shard, [(sharding, group) for group in groups]):
        key = identity(record.spec, record.views)
        records[key] = record
        store.commit_work(snapshot, Change(Ledger(counts={key: record})))

    places = {view.id: place for place, view in enumerate(views)}
    tails = {view.id for view in views if view.part.tail}  # These go as soon as their file grows.
    ordered = sorted(records.items(), key=lambda item: places[item[1].views[0]])
    lasting = {
        key: record
        for key, record in ordered
        if record.folders and not tails.issuperset(record.views)
    }
    merges = _merges(lasting, most_bytes)
    jobs = [(sharding.holder, [record.folders[0] for record in merge.values()]) for merge in merges]
    for merge, folder in zip(merges, workers.map(merge_shards, jobs), strict=True):
        records = {key: record for key, record in records.items() if key not in merge}
        records[folder] = commit_merged(store, snapshot, merge, [folder])

    in_order = sorted(records.values(), key=lambda record: places[record.views[0]])
    if not any(record.folders for record in in_order):
        raise no_usable_rows()
    return [folder for record in in_order for folder in record.folders]


def _merges(records: dict[str, Counts], most_bytes: int) -> list[dict[str, Counts]]:
    """The groups of shards to merge. Each is of one size, so that a row is seldom rewritten."""
    by_size: dict[int, list[dict[str, Counts]]] = defaultdict(lambda: [{}])
    for key, record in records.items():
        if 2 * record.bytes <= most_bytes:
            size_class = int(math.log(max(record.bytes / _SMALL_BYTES, 1), MERGED_TOGETHER))
            groups = by_size[size_class]
            if record.bytes + sum(other.bytes for other in groups[-1].values()) > most_bytes:
                groups.append({})
            groups[-1][key] = record
    # All but the last group of each size are as large as a shard may be.
    full = [group for groups in by_size.values() for group in groups[:-1]]
    numerous = [groups[-1] for groups in by_size.values() if len(groups[-1]) >= MERGED_TOGETHER]
    return full + numerous


def build_shard(store: ProjectStore, job: tuple[Sharding, list[View]]) -> Counts:
    sharding, views = job
    holder, size = sharding.holder, sum(view.part.bytes for view in views)
    try:
        rows = all_rows(store, views, holder.roles, sharding.columns)
        folders = [_stored(store, holder.shard(rows))]
    except NoUsableRows:
        folders = []
    return Counts(
        corpus=sharding.corpus, spec=sharding.spec, views=ids_of(views), bytes=size, folders=folders
    )


def merge_shards(store: ProjectStore, job: tuple[Model[Any], list[str]]) -> str:
    holder, folders = job
    return _stored(store, holder.merged([saved.load(store.objects.path(f)) for f in folders]))


def _stored(store: ProjectStore, shard: Model[Any]) -> str:
    with store.objects.adding("models") as new:
        saved.save(shard, new.path)
    return new.key
