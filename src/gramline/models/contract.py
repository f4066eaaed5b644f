"""The contract that every kind of model follows."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Generic, Literal, Self, TypeVar

import pyarrow as pa

from gramline.core.arrays import Array, Arrays, frozen
from gramline.core.errors import GramlineError
from gramline.core.pictures import AnyPicture
from gramline.core.settings import Settings, about
from gramline.models.common.trace import Iteration
from gramline.models.dataset import Dataset
from gramline.models.metrics import Metric
from gramline.models.roles import Columns, Role

if TYPE_CHECKING:
    from gramline.models.text.tokenizer import Tokenizer


class Params(Settings, frozen=True, kw_only=True):
    """The base of each kind's training parameters."""

    seed: Annotated[int, about("Seed of every random choice in training.", ge=0)] = 0
    by: Annotated[str | None, about("Train one model for each value of this column.")] = None

    def check(self) -> None:
        """Refuses a wrong combination of parameters, before any row is read."""

    def lossy(self) -> dict[str, Any]:
        """The parameters that hide part of the input, so that likelihoods stop being comparable."""
        return {}


class NoOptions(Settings, frozen=True, kw_only=True):
    """For kinds whose `apply` has nothing to choose."""


class Worse(GramlineError):
    """Raised by `contenders` for a challenger that is worse in a way that no metric would show."""


P = TypeVar("P", bound=Params)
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
    apply_bytes: ClassVar[int] = 1 << 20  # How much input one thread should take at a time.

    def __init__(self, params: P, state: State) -> None:
        state.arrays = {name: frozen(array) for name, array in state.arrays.items()}
        self.params = params
        self.state = state

    @classmethod
    @abstractmethod
    def train(cls, data: Dataset, params: P, uses: Uses) -> Self: ...

    @abstractmethod
    def apply(self, batch: pa.RecordBatch, options: Any) -> Mapping[str, pa.Array | Array]:
        """The kind's own columns, with one row for each row of the batch."""

    @abstractmethod
    def evaluate(self, batch: pa.RecordBatch) -> Arrays:
        """The statistics behind `metrics`, with one number for each row of the batch."""

    def export(self, format: str) -> pa.Table | Iterable[bytes]:
        """One of `exports`: a table, or the pieces of a file."""
        raise NotImplementedError(format)

    def pictures(self, sample: pa.RecordBatch) -> list[AnyPicture]:
        """What the report shows of this model, given up to a few thousand held-out rows."""
        return []

    def input_roles(self) -> tuple[Role, ...]:
        """The roles that this model reads, where they differ from its kind's."""
        return self.roles

    @classmethod
    def counting(cls, params: P, uses: Uses) -> "tuple[Tokenizer, int] | None":
        """What training will pass to `data.counts`, if that is known before reading any rows."""
        return None

    def succeeding(self, previous: Self, data: Dataset) -> Self:
        """This model as the next version of `previous`: with its cluster numbers, for example."""
        return self

    def contenders(self, champion: Self, data: Dataset) -> tuple["Model[Any]", "Model[Any]"]:
        """This model and the champion, in forms whose first metric can be fairly compared.

        `data` holds this model's training rows. InputError says that there are no such forms.
        """
        return self, champion
