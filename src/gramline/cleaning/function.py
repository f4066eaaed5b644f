"""`python`: the user's function, from an Arrow batch to an Arrow batch."""

import traceback
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.cleaning import user_code
from gramline.cleaning.contract import Cleaner, Context, Outcome, reasons_from
from gramline.core.arrays import Int64Array
from gramline.core.batches import source_of
from gramline.core.errors import InputError, unknown
from gramline.core.progress import quantity
from gramline.core.settings import Settings, about

POSITION = "_position"  # Tells which of its rows the function has returned.


class PythonSettings(Settings, frozen=True, kw_only=True):
    function: Annotated[Any, about('"FILE.py:NAME" or "MODULE:NAME". In Python, also a function.')]
    arguments: Annotated[dict[str, Any], about("Keyword arguments that follow the batch.")] = (
        msgspec.field(default_factory=dict)
    )
    files: Annotated[
        tuple[str, ...], about("Other files that it reads, so that editing one redoes its work.")
    ] = ()


class Python(Cleaner[PythonSettings]):
    """Runs the user's function, which may change columns, add columns and leave rows out."""

    name = "python"
    settings_type = PythonSettings
    takes_empty_batches = False

    def __init__(self, settings: PythonSettings, context: Context) -> None:
        super().__init__(settings, context)
        function = settings.function
        if callable(function):
            self._label, self._place = getattr(function, "__name__", "function"), ""
            return
        self._label = str(function)
        self._place, _, self._name = self._label.rpartition(":")
        if not self._place or not self._name.isidentifier():
            raise InputError(f'function cannot be {function!r}. Write it as "FILE.py:NAME".')
        self._file()

    def _file(self) -> Path | None:
        """The function's file, if it is among the user's and not in an installed package."""
        if self._place.endswith(".py"):
            return self.context.file(self._place)
        beside = self.context.folder / f"{self._place}.py"
        return beside if beside.is_file() else None

    def files(self) -> list[Path]:
        named = [path for pattern in self.settings.files for path in self.context.files(pattern)]
        if not self._place:
            return named
        if file := self._file():
            return user_code.sources_of(file) + named
        try:
            spec = find_spec(self._place)
        except ImportError:
            spec = None
        if spec is None or spec.origin is None:
            raise InputError(f'{self._label}: there is no file or module "{self._place}".')
        return user_code.sources_of(Path(spec.origin)) + named

    def prepare(self) -> None:
        self._function: Callable[..., Any] = self.settings.function
        if not self._place:
            return
        try:
            file = self._file()
            module = user_code.load(file) if file else import_module(self._place)
        except (Exception, SystemExit) as error:
            raise InputError(f"{self._label} cannot be loaded: {_explained(error)}") from error
        functions = [name for name, value in vars(module).items() if callable(value)]
        if self._name not in functions:
            raise unknown(f"function in {self._place},", self._name, functions)
        self._function = getattr(module, self._name)

    def clean(self, batch: pa.RecordBatch) -> Outcome:
        source = source_of(batch)
        place = f"{self._label}, on {source}," if source else self._label
        numbered = batch.append_column(POSITION, pa.array(np.arange(len(batch))))
        try:
            returned = self._function(numbered, **self.settings.arguments)
        except (Exception, SystemExit) as error:
            raise InputError(f"{place} failed: {_explained(error)}") from error
        result = _as_batch(returned, place)
        positions = _positions(batch, result, place)
        dropped = np.ones(len(batch), np.bool_)
        dropped[positions] = False
        kept = result.select([name for name in result.schema.names if name != POSITION])
        kept = kept.take(np.argsort(positions)).replace_schema_metadata(batch.schema.metadata)
        return Outcome(batch, reasons_from(dropped, [self._label]), kept=kept)


def _explained(error: BaseException) -> str:
    """The error, with the line of the user's code that led to it."""
    frames = traceback.extract_tb(error.__traceback__)
    package = str(Path(__file__).parent)
    theirs = [
        f for f in frames if f.filename.endswith(".py") and not f.filename.startswith(package)
    ]
    nearby = [f for f in theirs if Path(f.filename).parent == Path(theirs[0].filename).parent]
    line = f" ({Path(nearby[-1].filename).name}, line {nearby[-1].lineno})" if nearby else ""
    return f"{type(error).__name__}: {error}{line}"


def _as_batch(returned: Any, place: str) -> pa.RecordBatch:
    if isinstance(returned, pa.RecordBatch):
        return returned
    if not (isinstance(returned, dict) or hasattr(returned, "columns")):
        raise InputError(f"{place} returned {type(returned).__name__}. Return an Arrow batch.")
    try:
        table = pa.table(returned)
    except (ValueError, TypeError) as error:
        raise InputError(f"{place} returned columns that make no batch: {error}") from None
    names = [name for name in table.column_names if name != "__index_level_0__"]
    return pa.record_batch({name: table[name].combine_chunks() for name in names})


def _positions(batch: pa.RecordBatch, result: pa.RecordBatch, place: str) -> Int64Array:
    """Which rows were returned: by their numbers, or else by a column that tells them apart."""
    if POSITION in result.schema.names:
        positions = result.column(POSITION)
    elif len(result) in (0, len(batch)):
        return np.arange(len(result))
    else:
        positions = _matched(batch, result)
    if positions is None:
        raise InputError(
            f"{place} returned {len(result):,} of {quantity(len(batch), 'row')}, but not which. "
            f"Keep the column {POSITION}, as `batch.filter(...)` does."
        )
    numbers = np.asarray(positions)
    if len(np.intersect1d(numbers, np.arange(len(batch)))) != len(numbers):
        raise InputError(f"{place} added rows or changed {POSITION}. A cleaner only drops rows.")
    return numbers.astype(np.int64)


def _matched(batch: pa.RecordBatch, result: pa.RecordBatch) -> pa.Array | None:
    for field in result.schema:
        if field in list(batch.schema) and not pa.types.is_nested(field.type):
            before = batch.column(field.name)
            positions = pc.index_in(result.column(field.name), before)
            if len(pc.unique(before)) == len(before) and not positions.null_count:
                return positions
    return None
