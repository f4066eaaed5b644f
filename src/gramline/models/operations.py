"""Training, applying and evaluating any kind, on batches with the user's columns."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from gramline.core.arrays import Arrays
from gramline.core.batches import BATCH_BYTES, in_rows, rebatch
from gramline.core.columns import renamed_clear_of
from gramline.core.errors import InputError, unknown
from gramline.core.limits import limits
from gramline.core.long_rows import check_long_rows, work_bytes
from gramline.core.memory import check_fits, spare_memory
from gramline.core.progress import quantity, track
from gramline.core.settings import Settings
from gramline.core.threads import parallel_map
from gramline.models.common.tables import left_out_note, sorted_as_trained, with_categories
from gramline.models.contract import Model, Params, Uses
from gramline.models.dataset import Dataset, no_usable_rows
from gramline.models.grouped import trainer_for
from gramline.models.metrics import Tally
from gramline.models.roles import Columns, Role, bind, find_column, resolve

R = TypeVar("R")
Read = Callable[[], Iterable[pa.RecordBatch]]
_MOST_TRAINING_BYTES = 120  # For a token. Kinds that search take more, but only when applied.
_PIECE_WORK_BYTES = (
    32 << 20
)  # The most that the rows of a piece may take, by a model's `row_bytes`.
_SPARE_PER_PIECE_BYTE = 256  # Work on a piece takes many times its size, and several are in hand.
_NOTE = b"note"  # In the metadata of bound rows: what binding has to tell the user.


def training_roles(
    kind: type[Model[Any]], params: Params, used: Iterable[str], columns: Columns
) -> tuple[tuple[Role, ...], Columns]:
    """The roles that training reads, and the columns that are named for them."""
    return trainer_for(kind, params).reading(used, columns)


def check_training(kind: type[Model[Any]], params: Params, used: Iterable[str]) -> None:
    """Refuses a wrong request before any row is read."""
    params.check()
    for role in used:
        if not trainer_for(kind, params).can_use(role):
            raise unknown(f"role for a model that {kind.kind} uses,", role, kind.uses)
    for name, path in named_files(params).items():
        if not path.exists():
            raise InputError(f"{name} names {path}, which does not exist.")


def named_files(params: Settings) -> dict[str, Path]:
    """The files that the settings name, and the companions that are read with them."""
    files = {}
    for name, setting in params.describe().items():
        if setting.is_file and (value := getattr(params, name)):
            files[name] = path = Path(value)
            if setting.companion and path.suffix and path.with_suffix(setting.companion).is_file():
                files[name + setting.companion] = path.with_suffix(setting.companion)
    return files


def bound_rows(
    read: Read,
    roles: tuple[Role, ...],
    given: Columns,
    start: Iterable[pa.RecordBatch] | None = None,
) -> tuple[Read, Columns]:
    """The rows with one column for each role, and the columns behind those that are present.

    The first batch decides which optional roles are present, so that every batch has one schema.
    `start` is a cheaper way to the first batch than `read`.
    """
    first = next((batch for batch in (read() if start is None else start) if len(batch)), None)
    if first is None:
        return list, {}
    types = {role.type for role in roles}
    chosen_by_us = "features" in types and not given.keys() & {"features", "text"}
    if "categories" in types:
        given = with_categories(first, _lazily(read), roles, given)
    schema = bind(first, roles, given, strict=True).schema
    columns = resolve(first.schema, roles, given)
    if chosen_by_us:
        schema = schema.with_metadata({_NOTE: left_out_note(first.schema, columns)})
    present = [role for role in roles if role.name in columns]
    fixed = given | {role.name: columns[role.name] for role in present if role.type == "features"}

    def read_bound() -> Iterator[pa.RecordBatch]:
        for batch in filter(len, read()):
            yield _conform(bind(batch, present, fixed, strict=True), schema)

    return read_bound, columns


def _lazily(read: Read) -> Iterator[pa.RecordBatch]:
    """Opens the input only if a batch is asked for."""
    yield from read()


def _conform(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    columns = []
    for field in schema:
        column = batch.column(field.name) if field.name in batch.schema.names else None
        if column is None or column.null_count == len(batch):
            column = pa.nulls(len(batch), field.type)
        if pa.types.is_struct(field.type):  # Files may differ in the case of their columns' names.
            column = pa.StructArray.from_arrays(column.flatten(), fields=list(field.type))
        if column.type != field.type:
            sizes = f"{field.type.list_size} and others {column.type.list_size}"
            raise InputError(f"Some rows have {sizes} {field.name}.")
        columns.append(column)
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def train(kind: type[Model[Any]], data: Dataset, params: Params, uses: Uses) -> Model[Any]:
    if not data.columns and not uses and not named_files(params):
        raise no_usable_rows()
    data.token_bytes = min(kind.token_bytes, _MOST_TRAINING_BYTES) * params.tokens_per_word()
    model = trainer_for(kind, params).train(data, uses)
    model.state.columns = data.columns
    if any(role.type == "features" for role in kind.roles):
        first = next(data.batches(size=1), None)
        if first is not None and (note := (first.schema.metadata or {}).get(_NOTE)):
            model.state.notes.append(note.decode())
    return model


def bind_for(
    model: Model[Any], batch: pa.RecordBatch, given: Columns, gold: bool
) -> pa.RecordBatch:
    """Binds a batch by the user's names, or else by those that the model was trained with."""
    roles = [role for role in model.input_roles() if gold or not role.gold]
    # Taking whichever columns are numeric could silently swap a model's features.
    kept = {"features", "categories", *(role.name for role in roles if role.keeps_column)}
    remembered = {}
    for role, names in model.state.columns.items():
        is_present = all(find_column(batch.schema, name) for name in names)
        is_required = role in kept and names != [role] and not find_column(batch.schema, role)
        if is_present or is_required:
            remembered[role] = names
    given = sorted_as_trained(given, model.state.columns)
    bound = bind(batch, roles, remembered | given, strict=True)
    check_long_rows(bound, _token_bytes(model))
    if limits().ceiling:  # Where no limit was asked for, the system pages a large model.
        remedy = "make the model smaller, or leave memory unset to have it read from disk as needed"
        check_fits(model.working_bytes, f"The {model.kind} model's arrays", remedy)
    return bound


def _token_bytes(model: Model[Any]) -> int:
    return model.token_bytes * int(model.params.tokens_per_word())


def added_columns(
    model: Model[Any], batch: pa.RecordBatch, columns: Columns, options: Settings
) -> pa.RecordBatch:
    added = model.apply(bind_for(model, batch, columns, gold=False), options)
    return pa.RecordBatch.from_pydict(dict(added))


def apply(
    model: Model[Any], batches: Iterable[pa.RecordBatch], columns: Columns, options: Settings
) -> Iterator[pa.RecordBatch]:
    """The rows with the kind's columns added."""
    return extend(model, batches, lambda batch: added_columns(model, batch, columns, options))


def extend(
    model: Model[Any],
    batches: Iterable[pa.RecordBatch],
    compute: Callable[[pa.RecordBatch], pa.RecordBatch],
) -> Iterator[pa.RecordBatch]:
    """The rows with computed columns added. An input column in the way becomes `input_NAME`."""

    def extended(batch: pa.RecordBatch) -> pa.RecordBatch:
        added = compute(batch)
        names = renamed_clear_of(batch.schema.names, added.schema.names)
        return pa.record_batch([*batch.columns, *added.columns], [*names, *added.schema.names])

    def results() -> Iterator[pa.RecordBatch]:
        if getattr(batches, "is_live", False):
            # Reading ahead in a pipe would hold results back until more rows come.
            for batch in batches:
                yield from map_pieces(model, extended, pieces(model, [batch]))
        else:
            yield from map_pieces(model, extended, pieces(model, batches))

    return track(results(), "Applying", len)


def statistics(
    model: Model[Any], batch: pa.RecordBatch, columns: Columns, shuffle_inputs: bool = False
) -> Arrays:
    """Each row's statistics. With `shuffle_inputs`, its answer goes with another row's input."""
    rows = bind_for(model, batch, columns, gold=True)
    if shuffle_inputs:
        others = rows.take(np.random.default_rng(0).permutation(len(rows)))
        answers = {role.name for role in model.input_roles() if role.gold}
        rows = pa.record_batch(
            {name: (rows if name in answers else others)[name] for name in rows.schema.names}
        )
    by_name = model.evaluate(rows)
    return {name: np.asarray(values, np.float64) for name, values in by_name.items()}


def evaluate(model: Model[Any], batches: Iterable[pa.RecordBatch], columns: Columns) -> Tally:
    tally = Tally(model.metrics)
    rows = track((piece for piece in pieces(model, batches) if len(piece)), "Evaluating", len)
    for measured in map_pieces(model, lambda batch: statistics(model, batch, columns), rows):
        tally.add(measured)
    return tally


def with_gold(
    model: Model[Any], batches: Iterable[pa.RecordBatch], path: Path
) -> Iterator[pa.RecordBatch]:
    """The first rows, with the answers that a file in the kind's format has for them."""
    if not hasattr(model, "read_gold"):
        raise InputError(f"A {model.kind} model takes its answers from a column, not from a file.")
    answers, done = model.read_gold(path), 0
    name = next(role.name for role in model.input_roles() if role.gold)
    for batch in batches:
        gold = answers[done : done + len(batch)]
        others = [column for column in batch.schema.names if column.lower() != name]
        yield batch[: len(gold)].select(others).append_column(name, gold)
        done += len(gold)
        if done == len(answers):
            return
    raise InputError(
        f"{path} has answers for {quantity(len(answers), 'row')}, but the input has {done:,}."
    )


def map_pieces(
    model: Model[Any], function: Callable[[pa.RecordBatch], R], batches: Iterable[pa.RecordBatch]
) -> Iterator[R]:
    """`function` of each batch, on as many threads as the model's work on them has memory for."""

    def cost(batch: pa.RecordBatch) -> int:
        return work_bytes(batch, _token_bytes(model)) + model_share

    model_share = model.working_bytes // limits().threads if limits().ceiling else 0
    return parallel_map(function, batches, cost)


def pieces(model: Model[Any], batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Batches cut to a size for one thread. None is held back, so a pipe keeps flowing."""
    most_rows = max(_PIECE_WORK_BYTES // model.row_bytes(), 1)
    for batch in batches:
        size = min(model.apply_bytes, spare_memory() // _SPARE_PER_PIECE_BYTE)
        # A small batch may be all there is to share among the threads.
        if limits().threads > 1 and batch.nbytes < BATCH_BYTES // 2:
            size = min(size, max(size, batch.nbytes) // 4)
        for piece in rebatch([batch], size) if len(batch) else [batch]:
            yield from in_rows(piece, most_rows)
