"""A model's rows in the store, as the `Dataset` that its kind trains on."""

from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from gramline.core.identity import identity
from gramline.models import operations
from gramline.models.contract import Model
from gramline.models.dataset import Dataset, Host
from gramline.models.grouped import GROUP, Grouped
from gramline.models.roles import Columns, Role
from gramline.models.text.tokenizer import Tokenizer
from gramline.storage.readers import ReadOptions
from gramline.storage.store.parts import Range, read_view, read_views
from gramline.storage.store.views import View, counted
from gramline.tasks.plan.training import Recipe
from gramline.workspace.files import Files
from gramline.workspace.row_keys import Blocklist
from gramline.workspace.workspace import Workspace

if TYPE_CHECKING:
    from gramline.models.counting import CountRun

GROUPS = "groups"
GROUPED = "grouped"  # An empty file, since an object store cannot hold a folder with no groups.


class Counting(msgspec.Struct, frozen=True):
    """How the rows of a corpus are counted."""

    corpus: str
    tokenizer: Tokenizer
    order: int
    columns: Columns
    rows: Range

    @property
    def spec(self) -> str:
        return _spec_of(self.tokenizer, self.order, self.columns, self.rows)

    @property
    def grouped(self) -> bool:
        return GROUP.name in self.columns


def _spec_of(tokenizer: Tokenizer, order: int, columns: Columns, rows: Range) -> str:
    group = columns.get(GROUP.name, ())
    return identity(tokenizer.fingerprint, order, columns.get("text"), rows, *group)


def group_folder(value: str) -> str:
    """Where a group's run lies in a folder of counts."""
    return f"{GROUPS}/{identity(value)}"


def runs_in(folder: Path) -> list[Path]:
    """A folder of counts is one run, or holds one for each group."""
    return sorted(folder.glob(f"{GROUPS}/*")) if (folder / GROUPED).exists() else [folder]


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
        found = None if GROUP.name in self._given else self.stored_counts(tokenizer, order, "")
        return found or super().counts(tokenizer, order)

    def group(self, value: str, read: operations.Read, columns: Columns) -> Dataset:
        if GROUP.name not in self._given:  # A model supplies the groups.
            return super().group(value, read, columns)
        return _StoredGroup(self, value, read, columns)

    def stored_counts(self, tokenizer: Tokenizer, order: int, inside: str) -> "list[CountRun]":
        """The runs that lie `inside` the folders of counts, unless some rows are not counted."""
        from gramline.models.counting import open_run

        spec = _spec_of(tokenizer, order, self._given, self._rows)
        runs, missing = counted(self._workspace.store.read(), spec, self._views)
        folders = [folder for run in runs.values() for folder in run.folders if not missing]
        paths = [self._workspace.objects.path(folder) / inside for folder in folders]
        return [open_run(path) for path in paths if not inside or path.exists()]


class _StoredGroup(Dataset):
    def __init__(
        self, whole: StoredRows, value: str, read: operations.Read, columns: Columns
    ) -> None:
        super().__init__(read, columns, host=whole.host)
        self._stored_counts = partial(whole.stored_counts, inside=group_folder(value))

    def counts(self, tokenizer: Tokenizer, order: int) -> "list[CountRun]":
        return self._stored_counts(tokenizer, order) or super().counts(tokenizer, order)


def forgotten_rows(workspace: Workspace) -> Blocklist:
    """For the files that parameters name, which may well be a corpus's landing files."""
    blocks = workspace.store.read().blocks.values()
    return Blocklist(workspace.objects, [block for block in blocks if not block.by_id])


def used_by(workspace: Workspace, recipe: Recipe) -> dict[str, Model[Any]]:
    found = {role: workspace.model(version) for role, version in recipe.versions.items()}
    found |= {role: workspace.open_model(Path(path)) for role, path in recipe.paths.items()}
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
    name, spec = recipe.name, workspace.config.models[recipe.name]
    kind, params = workspace.kind(name), workspace.params(name)
    # A model that supplies the groups moves rows between them with each of its versions.
    if spec.corpus is None or params.by in spec.uses:
        return None
    uses = used_by(workspace, recipe)
    if params.by and any(isinstance(model, Grouped) for model in uses.values()):
        return None
    wanted = kind.counting(params, uses)
    columns = operations.training_roles(kind, params, uses, workspace.columns(name, spec.corpus))[1]
    train = workspace.config.corpora[spec.corpus].split.shares()[0]
    return wanted and Counting(spec.corpus, *wanted, columns, (0.0, train))
