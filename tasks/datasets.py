"""A model's rows in the store, as the `Dataset` that its kind trains on."""

from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from gramline.core.identity import identity
from gramline.models import operations
from gramline.models.contract import Model
from gramline.models.dataset import Dataset, Host
from gramline.models.loading import open_model
from gramline.models.roles import Columns, Role
from gramline.models.text.tokenizer import Tokenizer
from gramline.storage.parts import Range, read_view, read_views
from gramline.storage.readers import ReadOptions
from gramline.storage.views import View, counted
from gramline.tasks.files import Files
from gramline.tasks.plan.training import Recipe
from gramline.tasks.row_keys import Blocklist
from gramline.tasks.workspace import Workspace

if TYPE_CHECKING:
    from gramline.models.counting import CountRun


class Counting(msgspec.Struct, frozen=True):
    """How the rows of a corpus are counted."""

    corpus: str
    tokenizer: Tokenizer
    order: int
    columns: Columns
    rows: Range

    @property
    def spec(self) -> str:
        return identity(self.tokenizer.fingerprint, self.order, self.columns.get("text"), self.rows)


class StoredRows(Dataset):
    """It answers `counts` from the store, where the flow has counted these rows already."""

    def __init__(
        self,
        workspace: Workspace,
        views: list[View],
        rows: Range,
        roles: tuple[Role, ...],
        given: Columns,
        host: Host | None = None,
    ) -> None:
        # Features that nobody named may be in any column.
        unnamed = any(role.type == "features" and role.name not in given for role in roles)
        names = [name.strip().lower() for r in roles for name in given.get(r.name, [r.name])]
        wanted = None if unnamed else {*names, *(name.partition(".")[0] for name in names)}
        # A file that lacks a column is read whole, so that the message can say what it has.
        if wanted and not all(wanted & {c.lower() for c in v.batch.columns} for v in views):
            wanted = None

        def read() -> Any:
            return read_views(workspace.objects, views, rows, wanted)

        # The first part that has such rows tells which roles are present.
        parts = (read_view(workspace.objects, view, rows, wanted).to_batches() for view in views)
        super().__init__(
            *operations.bound_rows(
                read, roles, given, chain.from_iterable(parts) if rows[0] < rows[1] else ()
            ),
            host=host,
        )
        self._workspace, self._views, self._rows, self._given = workspace, views, rows, given

    def counts(self, tokenizer: Tokenizer, order: int) -> "list[CountRun]":
        from gramline.models.counting import open_run

        spec = Counting("", tokenizer, order, self._given, self._rows).spec
        runs, missing = counted(self._workspace.store.read(), spec, self._views)
        if missing:
            return super().counts(tokenizer, order)
        folders = [folder for run in runs.values() for folder in run.folders]
        return [open_run(self._workspace.objects.path(folder)) for folder in folders]


def forgotten_rows(workspace: Workspace) -> Blocklist:
    """For the files that parameters name, which may well be a corpus's landing files."""
    blocks = workspace.store.read().blocks.values()
    return Blocklist(workspace.objects, [block for block in blocks if not block.by_id])


def used_by(workspace: Workspace, recipe: Recipe) -> dict[str, Model[Any]]:
    found = {role: workspace.model(version) for role, version in recipe.versions.items()}
    found |= {role: open_model(Path(path)) for role, path in recipe.paths.items()}
    return {role: found[role] for role in workspace.config.models[recipe.name].uses}


def training_rows(workspace: Workspace, recipe: Recipe, host: Host | None = None) -> Dataset:
    """The train split, with the dev split to tune on."""
    name, spec = recipe.name, workspace.config.models[recipe.name]
    host = host or Files(ReadOptions(), forgotten_rows(workspace))
    if spec.corpus is None:
        return Dataset(list, {}, host=host)
    train, dev, _ = workspace.config.corpora[spec.corpus].split.shares()
    columns = workspace.columns(name, spec.corpus)
    reading = operations.training_roles(
        workspace.kind(name), workspace.params(name), spec.uses, columns
    )
    data = StoredRows(workspace, recipe.views, (0.0, train), *reading, host)
    tuning = StoredRows(workspace, recipe.views, (train, train + dev), *reading, host)
    data.dev = tuning if tuning.columns else None
    return data


def counting_for(workspace: Workspace, recipe: Recipe) -> Counting | None:
    """The counts that training will ask for, if they can be stored batch by batch."""
    corpus, params = workspace.config.models[recipe.name].corpus, workspace.params(recipe.name)
    if corpus is None or params.by is not None:
        return None
    wanted = workspace.kind(recipe.name).counting(params, used_by(workspace, recipe))
    train = workspace.config.corpora[corpus].split.shares()[0]
    return wanted and Counting(
        corpus, *wanted, workspace.columns(recipe.name, corpus), (0.0, train)
    )
