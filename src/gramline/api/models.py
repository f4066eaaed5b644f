"""Models without a project: `train`, `load`, and the `Model` that both return."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from types import MethodType
from typing import Any, TypeVar

import pyarrow as pa

from gramline.core.errors import InputError
from gramline.core.limits import limited
from gramline.core.progress import say
from gramline.core.settings import Settings
from gramline.models import contract, operations, saved
from gramline.models.loading import open_model
from gramline.models.registry import kind_of
from gramline.models.roles import Columns, Role, bind, check_roles, parse_columns, text_columns
from gramline.storage.readers import Input, ReadOptions
from gramline.storage.schemas import concatenate
from gramline.storage.writers import write_bytes, write_rows
from gramline.workspace.files import Files

PathLike = str | os.PathLike[str]
ColumnNames = Mapping[str, str | Iterable[str]] | None
S = TypeVar("S", bound=Settings)


class Model:
    """A trained model. The methods of its kind, such as `score` or `complete`, are here too.

    `data` is a path or glob, a list of paths, a list of lines, or an Arrow, pandas or Polars
    table. Keyword `options` are the kind's options for `apply` and the options for reading files.
    """

    def __init__(self, model: contract.Model[Any]) -> None:
        self.inner = model

    def __getattr__(self, name: str) -> Any:
        if name == "inner":  # It is not set yet, and looking for it would never end.
            raise AttributeError(name)
        value = getattr(self.inner, name)
        if isinstance(value, MethodType):
            vars(self)[name] = value  # Kept, since this look-up takes as long as scoring a word.
        return value

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.inner,)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *dir(self.inner)})

    def __getitem__(self, value: str) -> "Model":
        """The member for one value, of a model trained with `by`."""
        return Model(self.inner.member(value))

    def __contains__(self, word: str) -> bool:
        """Whether a language model knows a word, or a model trained with `by` has a value."""
        return word in self.inner

    def __repr__(self) -> str:
        return f"<gramline.Model {self.inner.kind}>"

    @property
    def notes(self) -> list[str]:
        """What training or loading had to say about this model."""
        return self.inner.state.notes

    @property
    def without_cache(self) -> "Model":
        """A mixture as it would be without its cache."""
        return Model(self.__getattr__("without_cache"))

    @property
    def trace(self) -> pa.Table:
        """The objective after each iteration of training."""
        return pa.Table.from_pylist([step._asdict() for step in self.inner.state.trace])

    def apply(
        self, data: Any, columns: ColumnNames = None, threads: int | None = None, **options: Any
    ) -> pa.Table:
        """The input's rows and columns, with the kind's columns added."""
        # A kind may have a short cut for a few lines, which skips the readers and the threads.
        is_plain_list = isinstance(data, list) and not (columns or options)
        quick = is_plain_list and getattr(self.inner, "apply_to_lines", None)
        if quick and (table := quick(data)) is not None:
            return table
        with limited(threads):
            return concatenate(self.stream(data, columns, **options))

    def stream(
        self, data: Any, columns: ColumnNames = None, **options: Any
    ) -> Iterator[pa.RecordBatch]:
        """`apply` batch by batch, in constant memory."""
        reading = take_settings(ReadOptions, options)
        chosen = self.inner.options_type.parse(options, "option")
        rows, given = self.read(data, columns, reading)
        return operations.apply(self.inner, rows, given, chosen)

    def evaluate(
        self,
        data: Any,
        columns: ColumnNames = None,
        threads: int | None = None,
        gold: PathLike | None = None,
        **options: Any,
    ) -> pa.Table:
        """One row for each metric: `metric`, `value`, its 95% interval `low` to `high`, and `n`.

        `gold` is a file of an aligner's gold links, for the first rows of `data`.
        """
        with limited(threads):
            rows, given = self.read(data, columns, ReadOptions.parse(options, "option"))
            batches = rows if gold is None else operations.with_gold(self.inner, rows, Path(gold))
            estimates = operations.evaluate(self.inner, batches, given).estimates()
        if not estimates:
            raise InputError("The input has no rows that this model can be evaluated on.")
        return pa.Table.from_pylist([estimate._asdict() for estimate in estimates])

    def tokenize(self, data: Any, columns: ColumnNames = None, **options: Any) -> pa.Table:
        """The input's rows, with a list `tokens` as the model sees them."""
        return concatenate(self.stream_tokens(data, columns, **options))

    def stream_tokens(
        self, data: Any, columns: ColumnNames = None, **options: Any
    ) -> Iterator[pa.RecordBatch]:
        """`tokenize` batch by batch."""
        tokenizer = getattr(self.inner, "tokenizer", None)
        if tokenizer is None:
            raise InputError(f"This {self.inner.kind} model has no tokeniser.")
        given, role = parse_columns(columns), Role("text")
        reading = ReadOptions.parse(options, "option")

        def tokens(batch: pa.RecordBatch) -> pa.RecordBatch:
            return pa.record_batch({"tokens": tokenizer(bind(batch, [role], given)[0]).lists()})

        rows = Input(data, reading, text_columns([role], given), once=True)
        return operations.extend(self.inner, rows, tokens)

    def save(self, folder: PathLike) -> None:
        """Writes the model to a folder that `gramline.load` opens."""
        saved.save(self.inner, Path(folder))

    def export(self, format: str, path: PathLike | None = None) -> None:
        """Writes one of the kind's export formats to a file, or to standard output."""
        self.inner.check_export(format)
        content = self.inner.export(format)
        destination = os.fspath(path) if path else None
        if isinstance(content, pa.Table):
            batches = content.to_batches() or [pa.RecordBatch.from_pylist([], content.schema)]
            write_rows(batches, destination, default_format="tsv")
        else:
            write_bytes(content, destination)

    def read(self, data: Any, columns: ColumnNames, reading: ReadOptions) -> tuple[Input, Columns]:
        """One pass over `data`, read for this model's roles."""
        roles, given = self.inner.input_roles(), parse_columns(columns)
        check_roles(given, roles)
        strings = text_columns(roles, given, self.inner.state.columns)
        return Input(data, reading, strings, once=True), given


def train(
    kind: str,
    data: Any = (),
    *,
    columns: ColumnNames = None,
    uses: "Mapping[str, Model | PathLike] | None" = None,
    dev: Any = None,
    threads: int | None = None,
    memory: str | int | None = None,
    **settings: Any,
) -> Model:
    """Trains on every row of `data`. `settings` are the kind's parameters and reading options."""
    model_type = kind_of(kind)
    reading = take_settings(ReadOptions, settings)
    params = model_type.params_type.parse(settings, f"parameter of {kind},")
    uses = uses or {}
    operations.check_training(model_type, params, uses)
    given = parse_columns(columns)
    check_roles(given, model_type.roles)
    roles, given = operations.training_roles(model_type, params, uses, given)

    files = Files(reading)
    with limited(threads, memory):
        used = {role: opened(model) for role, model in uses.items()}
        rows = files.dataset(data, roles, given)
        rows.dev = None if dev is None else files.dataset(dev, roles, given)
        model = operations.train(model_type, rows, params, used)
    for note in model.state.notes:
        say(f"Note: {note}")
    return Model(model)


def load(path: PathLike, **settings: Any) -> Model:
    """Opens a saved model, an ARPA file, a KenLM binary file, or a folder of such files.

    All but a saved model take the tokeniser's `settings`.
    """
    return Model(open_model(Path(path), settings))


def opened(model: Model | PathLike) -> contract.Model[Any]:
    """The instance of the kind's class, given a model or its path."""
    return (model if isinstance(model, Model) else load(model)).inner


def one_model(model: contract.Model[Any], name: str, group: str | None) -> contract.Model[Any]:
    """The model itself, or the member `group` of one trained with `by`. `name` is for messages."""
    chosen = model if group is None else model.member(group)
    if members := getattr(chosen, "members", None):
        raise InputError(f"{name} has one model for each of {', '.join(members)}. Add --group.")
    return chosen


def take_settings(settings: type[S], values: dict[str, Any]) -> S:
    """Removes the keys of `settings` from `values`, and parses them."""
    return settings.parse({key: values.pop(key) for key in settings.describe() if key in values})
