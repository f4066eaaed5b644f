"""Users' files as training data: where the readers meet the models."""

from pathlib import Path
from typing import Any

from gramline.core.progress import track
from gramline.models.dataset import Dataset, Host
from gramline.models.operations import bound_rows
from gramline.models.roles import Columns, Role, text_columns
from gramline.storage.readers import Input, ReadOptions


class Files(Host):
    def __init__(self, reading: ReadOptions) -> None:
        self._reading = reading

    def dataset(self, data: Any, roles: tuple[Role, ...], given: Columns) -> Dataset:
        rows = Input(data, self._reading, text_columns(roles, given))
        read, columns = bound_rows(lambda: track(rows, "Reading", len), roles, given)
        return Dataset(read, columns, host=self)

    def read_file(self, path: str, roles: tuple[Role, ...]) -> Dataset:
        # The options given for the main input, such as its format, need not fit this file.
        return Files(ReadOptions()).dataset(Path(path), roles, {})
