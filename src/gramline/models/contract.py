"""The contract that every kind of model follows."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, ClassVar, Generic, Literal, Self, TypeVar, cast

import pyarrow as pa

from gramline.core.arrays import Array, Arrays, frozen
from gramline.core.batches import SMALL_BATCH_BYTES
from gramline.core.errors import GramlineError, InputError, unknown
from gramline.core.long_rows import TOKEN_BYTES
from gramline.core.pictures import AnyPicture
from gramline.core.settings import Settings, about
from gramline.models.common.trace import Iteration
from gramline.models.dataset import Dataset
from gramline.models.metrics import Metric
from gramline.models.roles import Columns, Role


class Params(Settings, frozen=True, kw_only=True):
    """The base of each kind's training parameters."""

    seed: Annotated[int, about("Seed of every random choice in training.", ge=0)] = 0
    by: Annotated[str | None, about("Train one model for each value of this column.")] = None

    def check(self) -> None:
        """Refuses a wrong combination of parameters, before any row is read."""

    def tokens_per_word(self) -> int:
        """About how many tokens or features a word of text becomes, for estimates of memory."""
        return 1

    def lossy(self) -> dict[str, Any]:
        """The parameters that hide part of the input, so that likelihoods stop being comparable."""
        return {}


class NoOptions(Settings, frozen=True, kw_only=True):
    """For kinds whose `apply` has nothing to choose."""


class Worse(GramlineError):
    """Raised by `contenders` for a challenger that is worse in a way that no metric would show."""


P = TypeVar("P", bound=Params)
M = TypeVar("M", bound="Model[Any]")
Uses = Mapping[str, "Model[Any]"]


@dataclass
class State:
    """All that training found. It is what gets saved, so a model works from this alone."""

    arrays: Arrays = field(default_factory=dict)  # Flat, numeric, and memory-mapped when loaded.
    meta: dict[str, Any] = field(default_factory=dict)  # Plain JSON.
    parts: dict[str, "Model[Any]"] = field(default_factory=dict)  # Models inside this one.
    notes: list[str] = field(default_factory=list)  # What the user should know about the fit.
    trace: list[Iteration] = field(default_factory=list)
    columns: Columns = field(default_factory=dict)  # Where the training data had each role.


class Model(ABC, Generic[P]):
    """A trained model. Its methods may be called from several threads at once.

    Batches have one column for each role that is present. Null and empty rows pass through:
    `apply` gives each a row, and `evaluate` gives each zeros.
    """

    kind: ClassVar[str]
    revision: ClassVar[int] = 1  # Raised when training the same rows would give another model.
    params_type: ClassVar[type[Params]]
    options_type: ClassVar[type[Settings]] = NoOptions  # What `apply` can be asked for.
    roles: ClassVar[tuple[Role, ...]]
    uses: ClassVar[Mapping[str, str]] = {}  # For each `--use` role, what it is. "*" is any name.
    metrics: ClassVar[tuple[Metric, ...]]  # The gate uses the first that the rows give.
    main_output: ClassVar[str]  # The column of `apply` that goes to a plain text file.
    exports: ClassVar[Mapping[str, str]] = {}  # For each format, what it holds.
    # The column of `apply` that buckets are cut on, and whether its best rows are low or high.
    ranking: ClassVar[tuple[str, Literal["low", "high"]] | None] = None
    apply_bytes: ClassVar[int] = SMALL_BATCH_BYTES  # How much input a thread takes at a time.
    token_bytes: ClassVar[int] = TOKEN_BYTES  # The memory for each token of a row in hand.
    # Whether it holds its rows, where others learn from them. If so, a project gives it every
    # split, and neither measures nor gates it on held-out rows.
    holds_rows: ClassVar[bool] = False

    def __init__(self, params: P, state: State) -> None:
        state.arrays = {name: frozen(array) for name, array in state.arrays.items()}
        self.params = params
        self.state = state

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.params, self.state)  # What is cached may hold machine code.

    @classmethod
    @abstractmethod
    def train(cls, data: Dataset, params: P, uses: Uses) -> Self:
        """A model of `data`. `uses` has the models that it builds on, by role."""

    @abstractmethod
    def apply(self, batch: pa.RecordBatch, options: Any) -> Mapping[str, pa.Array | Array]:
        """The columns that the kind adds, with one row for each row of the batch."""

    @abstractmethod
    def evaluate(self, batch: pa.RecordBatch) -> Arrays:
        """The statistics behind `metrics`, with one number for each row of the batch."""

    def export(self, format: str) -> pa.Table | Iterable[bytes]:
        """One of `exports`: a table, or the pieces of a file."""
        raise NotImplementedError(format)

    def check_export(self, format: str) -> None:
        """Raises unless the model can be exported in this format."""
        if format not in self.exports:
            raise unknown(f"export format of {self.kind},", format, self.exports)

    def pictures(self, sample: pa.RecordBatch) -> list[AnyPicture]:
        """What the report shows of this model, given up to a few thousand held-out rows."""
        return []

    @cached_property
    def working_bytes(self) -> int:
        """How much of the model is in memory while it is applied: by default, all of it."""
        arrays, parts = self.state.arrays.values(), self.state.parts.values()
        return sum(array.nbytes for array in arrays) + sum(part.working_bytes for part in parts)

    def row_bytes(self) -> int:
        """The memory that `apply` takes for a row, however short: for each label's score, say."""
        return 128

    def input_roles(self) -> tuple[Role, ...]:
        """The roles that this model reads, where they differ from its kind's."""
        return self.roles

    @classmethod
    def counting(cls, params: P, uses: Uses) -> tuple[Any, int] | None:
        """The tokeniser and order that training will give `data.counts`, if known beforehand."""
        return None

    @classmethod
    def shard_holder(cls, params: P, uses: Uses) -> Self | None:
        """A model of no rows, if one that holds rows can be made in shards with these settings.

        With the results of its `shard` and `merged` as parts, it is the model of all their rows.
        """
        return None

    def shard(self, data: Dataset) -> Self:
        """A model of just these rows."""
        raise NotImplementedError

    def merged(self, others: Sequence[Self]) -> Self:
        """One model of its rows and the others', which answers faster than they do as parts."""
        raise NotImplementedError

    def succeeding(self, previous: Self, data: Dataset) -> Self:
        """This model as the next version of `previous`: with its cluster numbers, for example."""
        return self

    def contenders(self, champion: Self, data: Dataset) -> tuple["Model[Any]", "Model[Any]"]:
        """This model and the champion, in forms whose first metric can be fairly compared.

        `data` holds this model's training rows. InputError says that there are no such forms.
        """
        return self, champion

    def pairs_with(self, other: "Model[Any]") -> list[tuple["Model[Any]", "Model[Any]"]]:
        """Each model that scores rows for this one, with the one that scores them for `other`."""
        return [(self, other)]

    def member(self, name: str) -> "Model[Any]":
        """One of the models that this one hands its rows to."""
        raise unknown("group", name, [])

    def __contains__(self, name: str) -> bool:
        """Whether this is one of its words, for a kind that has the method `knows`."""
        return bool(cast(Any, self).knows(name))


def used_model(uses: Uses, role: str, kind: type[M]) -> M | None:
    """The model that is used in this role, if there is one. It must be of this kind."""
    model = uses.get(role)
    if model is None or isinstance(model, kind):
        return model
    raise InputError(f"The model used as {role} is of the kind {model.kind}, not {kind.kind}.")


@dataclass
class Trainer:
    """Trains one model of a kind on all rows."""

    kind: type[Model[Any]]
    params: Params

    def can_use(self, role: str) -> bool:
        """Whether `--use` may name this role."""
        return role in self.kind.uses or "*" in self.kind.uses

    def reading(self, used: Iterable[str], columns: Columns) -> tuple[tuple[Role, ...], Columns]:
        """The roles to read and the columns named for them, given the roles of the used models."""
        return self.kind.roles, columns

    def train(self, data: Dataset, uses: Uses) -> Model[Any]:
        return self.kind.train(data, self.params, uses)
