"""The contract that every cleaner follows."""

import glob
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, TypeVar

import pyarrow as pa

from gramline.cleaning.cuts import Measured
from gramline.core.arrays import Array
from gramline.core.batches import source_of
from gramline.core.columns import renamed_clear_of
from gramline.core.errors import InputError
from gramline.core.settings import Settings
from gramline.models.roles import Columns, Role, bind, find_column

if TYPE_CHECKING:
    from gramline.models.contract import Model

ROLES = (Role("text"), Role("html"), Role("url"), Role("language", "label"))


@dataclass(frozen=True)
class Context:
    """All that cleaners know of their surroundings. It must pickle."""

    folder: Path = field(default_factory=Path.cwd)  # File names are relative to it.
    columns: Columns = field(default_factory=dict)  # The user's column for each role.
    # Opens a model by its name or path. With none, a model is a path under `folder`.
    open_model: "Callable[[str], Model[Any]] | None" = None

    def file(self, name: str) -> Path:
        path = self.folder / Path(name).expanduser()
        if not path.is_file():
            raise InputError(f'There is no file "{name}" in {self.folder}.')
        return path

    def files(self, pattern: str) -> list[Path]:
        """The files of a name, a pattern or a folder. There must be one."""
        path = self.folder / Path(pattern).expanduser()
        if path.is_file():
            return [path]
        wanted = f"{glob.escape(str(path))}/**" if path.is_dir() else pattern
        names = glob.glob(wanted, root_dir=self.folder, recursive=True)  # noqa: PTH207
        paths = sorted(path for name in names if (path := self.folder / name).is_file())
        if not paths:
            raise InputError(f'"{pattern}" matches no file in {self.folder}.')
        return paths

    def column(self, batch: pa.RecordBatch, role: str) -> str | None:
        """The name of the batch's column for a role, if it has one."""
        return find_column(batch.schema, self.columns.get(role, [role])[0])

    def read(self, batch: pa.RecordBatch, role: str = "text") -> pa.Array:
        """The strings of a role, which the batch must have."""
        if role == "text" and not self.column(batch, role) and self.column(batch, "html"):
            place = source_of(batch) or "The input"
            raise InputError(f"{place} has HTML but no text. Put the cleaner html first.")
        named = {role: self.columns[role][:1]} if role in self.columns else {}
        return bind(batch, [Role(role)], named).column(0)

    def write(self, batch: pa.RecordBatch, values: pa.Array, role: str = "text") -> pa.RecordBatch:
        """The batch with other values for a role, in the column that they were read from."""
        name = self.column(batch, role) or self.columns.get(role, [role])[0]
        return with_column(batch, name, values)


def with_column(batch: pa.RecordBatch, name: str, values: pa.Array | Array) -> pa.RecordBatch:
    """The batch with a column replaced or added. `a.b` may be field b of the column a."""
    values = values if isinstance(values, pa.Array) else pa.array(values)
    name = find_column(batch.schema, name) or name
    if name in batch.schema.names:
        return batch.set_column(batch.schema.names.index(name), name, values)
    if find_column(batch.schema, name) is None:
        return batch.append_column(name, values)
    root, _, path = name.partition(".")
    parent = batch.column(root)
    fields = with_column(pa.RecordBatch.from_struct_array(parent), path, values)
    rebuilt = pa.StructArray.from_arrays(fields.columns, fields.schema.names, mask=parent.is_null())
    return with_column(batch, root, rebuilt)


def with_added(batch: pa.RecordBatch, added: Mapping[str, pa.Array | Array]) -> pa.RecordBatch:
    """The batch with more columns. One of its columns that is in the way becomes `input_NAME`."""
    names = [*renamed_clear_of(batch.schema.names, added), *added]
    return pa.record_batch([*batch.columns, *added.values()], names, metadata=batch.schema.metadata)


class Outcome(NamedTuple):
    """What a cleaner made of a batch. `batch`, `reasons` and `details` have all of its rows."""

    batch: pa.RecordBatch
    reasons: pa.Array | None = None  # Why each row is dropped. Null keeps it.
    details: pa.Array | None = None  # More about a dropped row, but never a piece of it.
    kept: pa.RecordBatch | None = None  # The kept rows, if they are not as `batch` has them.
    measured: Sequence[Measured] = ()  # For the report: its rows against each threshold.
    removed_lines: pa.Array | None = None  # For the report, too.


def reasons_from(codes: Array, reasons: Sequence[str]) -> pa.Array:
    """Null for each code that is 0 or False, the first reason for 1 or True, and so on."""
    return pa.array([None, *reasons], pa.string()).take(codes.astype("int32"))


class NoSettings(Settings, frozen=True, kw_only=True):
    """For cleaners that have nothing to choose."""


S = TypeVar("S", bound=Settings)


class Cleaner(ABC, Generic[S]):
    """Changes a batch's text, adds columns to it, or drops rows with a reason.

    Making one only checks its settings. What it does to a row does not depend on the other rows
    of the batch, and `clean` may be called from several threads at once.
    """

    name: ClassVar[str]
    revision: ClassVar[int] = 1  # Raised when the same rows would be cleaned differently.
    settings_type: ClassVar[type[Settings]] = NoSettings
    takes_empty_batches: ClassVar[bool] = True

    def __init__(self, settings: S, context: Context) -> None:
        self.settings = settings
        self.context = context

    def prepare(self) -> None:
        """Does the heavy set-up. It is called once, before the first batch."""

    @abstractmethod
    def clean(self, batch: pa.RecordBatch) -> Outcome: ...

    def conceal(self, dropped: pa.RecordBatch) -> pa.RecordBatch:
        """Rows that were dropped before they got past this cleaner, less what it must hide."""
        return dropped

    def files(self) -> list[Path]:
        """The files that it reads, whose content is part of its identity."""
        return []

    def models(self) -> list[str]:
        """The models that it opens through the context."""
        return []

    def expressions(self) -> list[str]:
        """The SQL that it runs."""
        return []
