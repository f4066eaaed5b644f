"""Rows to ask about: files, data in memory, or a project's corpora and models, by name."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from gramline.api.models import PathLike
from gramline.core import duck
from gramline.core.errors import InputError, unknown
from gramline.core.progress import track
from gramline.models import saved
from gramline.models.dataset import Dataset
from gramline.models.operations import bound_rows
from gramline.models.roles import Columns, Role, bind, text_columns
from gramline.storage.readers import Input, ReadOptions

if TYPE_CHECKING:
    from gramline.workspace.workspace import Workspace


def project_names(project: PathLike | None) -> list[str]:
    """The corpora and models of a project, or of the one in this folder, if there is one."""
    if project is None and not Path("gramline.toml").exists():
        return []
    from gramline.workspace.config_file import load_config

    config = load_config(project)
    return [*config.corpora, *config.models]


def name_or_path(argument: str, names: list[str]) -> str | Path:
    """What a word on the command line means. A file comes before a name, and a folder after it."""
    path = Path(argument)
    if argument in names and not path.is_file():
        return argument
    if names and argument.isidentifier() and not path.exists():
        raise unknown("file, corpus or model", argument, names)
    return path


class RowSource:
    """`data` is as for `train`, or has the names of corpora and models, alone or among paths."""

    def __init__(
        self,
        data: Any,
        roles: tuple[Role, ...],
        given: Columns,
        reading: ReadOptions,
        project: PathLike | None,
    ) -> None:
        self._roles, self._given, self._project = roles, given, project
        items = list(data) if isinstance(data, list | tuple) else [data]
        paths = [item for item in items if isinstance(item, os.PathLike)]
        self.names = [item for item in items if isinstance(item, str)]
        is_named = bool(self.names) and len(self.names) + len(paths) == len(items)
        if is_named and set(project_names(project)).issuperset(self.names):
            data = paths or None
        else:
            self.names = []
        for path in paths:
            if Path(path, saved.HEADER).is_file():
                raise InputError(f"{path} is a saved model. Name the files that it was made from.")
        self._files = None if data is None else Input(data, reading, text_columns(roles, given))

    def rows(self, where: str | None) -> Dataset:
        """The rows for which an SQL condition holds, or all."""

        def read() -> Iterator[pa.RecordBatch]:
            for name in self.names:
                yield from self._stored(name, where)
            if self._files:
                for batch in _filtered(self._files, where) if where else self._files:
                    yield bind(batch, self._roles, self._given)

        return Dataset(*bound_rows(lambda: track(read(), "Reading", len), self._roles, {}))

    def workspace(self) -> "Workspace":
        from gramline.workspace.workspace import open_workspace

        return open_workspace(self._project or "gramline.toml")

    def _stored(self, name: str, where: str | None) -> Iterator[pa.RecordBatch]:
        from gramline.commands.query import named_rows

        return named_rows(self.workspace(), name, self._roles, self._given, where)


def _filtered(rows: Input, where: str) -> Iterator[pa.RecordBatch]:
    with duck.connect(memory_share=0.25) as connection, duck.explained(where):
        for batch in rows:
            chosen = connection.from_arrow(batch).filter(where).to_arrow_table()
            yield from chosen.replace_schema_metadata(batch.schema.metadata).to_batches()
