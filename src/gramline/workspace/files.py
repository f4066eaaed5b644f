"""Users' files as training data: where the readers meet the models."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow as pa

from gramline.core.progress import track
from gramline.models.dataset import Dataset, Host
from gramline.models.operations import bound_rows
from gramline.models.roles import Columns, Role, text_columns
from gramline.storage.readers import Input, ReadOptions


class Files(Host):
    """Reads files for training. `screen` takes out rows that must not be trained on."""

    def __init__(
        self,
        reading: ReadOptions,
        screen: Callable[[pa.RecordBatch], pa.RecordBatch] = lambda rows: rows,
    ) -> None:
        self._reading, self._screen = reading, screen

    def dataset(self, data: Any, roles: tuple[Role, ...], given: Columns) -> Dataset:
        rows = Input(data, self._reading, text_columns(roles, given))
        read, columns = bound_rows(
            lambda: map(self._screen, track(rows, "Reading", len)), roles, given
        )
        return Dataset(read, columns, host=self)

    def read_file(self, path: str, roles: tuple[Role, ...]) -> Dataset:
        # The options given for the main input, such as its format, need not fit this file.
        return Files(ReadOptions(), self._screen).dataset(Path(path), roles, {})
