"""Opens a project: checks all of `gramline.toml` before any work starts, and finds the store."""

import os
from collections.abc import Iterable
from contextlib import AbstractContextManager

from gramline.core.limits import PREFECT_BYTES, limited
from gramline.workspace.assembly.corpora import make_corpora
from gramline.workspace.assembly.exports import make_exports
from gramline.workspace.assembly.levels import assign_levels
from gramline.workspace.assembly.models import make_models, models_in
from gramline.workspace.assembly.monitors import make_monitors
from gramline.workspace.assembly.sections import Sections
from gramline.workspace.conditions import check_row_by_row
from gramline.workspace.config import Config, as_list
from gramline.workspace.config_file import in_section, load_config
from gramline.workspace.items import ProjectModel
from gramline.workspace.store import ProjectStore


def open_workspace(
    path: str | os.PathLike[str], quiet: float = 0, earlier: ProjectStore | None = None
) -> "Workspace":
    """`earlier` is the store of a run that has ended, whose ledger is taken over if it can be."""
    workspace = Workspace(load_config(path), quiet)
    if earlier and earlier.objects.location == workspace.store.objects.location:
        workspace.store.resume(earlier)
    workspace.store.drop_erased_copies()
    return workspace


class Workspace:
    """A project's items and its store. A file is ingested once unchanged for `quiet` seconds."""

    def __init__(self, config: Config, quiet: float = 0) -> None:
        self.config = config
        self.name = config.path.parent.name
        sections = Sections(config)
        self.corpora = make_corpora(sections, quiet)
        self.models = make_models(sections, self.corpora)
        assign_levels(sections, self.corpora, self.models)
        self.exports = make_exports(sections, self.corpora, self.models)
        self.monitors = make_monitors(sections, self.corpora, self.models)
        self.store = ProjectStore(config.store_location)

    def limited(self) -> AbstractContextManager[None]:
        return limited(self.config.top.threads, self.config.top.memory, PREFECT_BYTES)

    def models_in(self, expressions: Iterable[str | None]) -> list[ProjectModel]:
        """The models whose scores some SQL expressions need."""
        return models_in(self.config, self.models, expressions)

    def check_conditions(self) -> None:
        """Parses the exports' SQL. That needs DuckDB, so it waits until there is work to do."""
        for name, export in self.config.exports.items():
            with in_section(self.config.path, f"exports.{name}"):
                for expression in filter(None, [*as_list(export.where), export.rank]):
                    check_row_by_row(expression)
