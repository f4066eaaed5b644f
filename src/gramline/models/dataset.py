"""Training data as a kind sees it."""

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from gramline.core.arrays import BoolArray
from gramline.core.batches import BATCH_BYTES, rebatch
from gramline.core.errors import InputError
from gramline.core.long_rows import TOKEN_BYTES, check_long_rows
from gramline.core.memory import release_freed
from gramline.models.common.shards import Shards
from gramline.models.roles import Columns, Role

if TYPE_CHECKING:
    from gramline.models.counting import CountRun


class NoUsableRows(InputError):
    """There is nothing to train on."""


def no_usable_rows(detail: str = "") -> InputError:
    """The error for a kind to raise when it finds nothing to train on."""
    return NoUsableRows(f"The input has no usable rows to train on. {detail}".strip())


class Host:
    """What training needs from its caller, as no model opens users' files or knows of clusters."""

    def read_file(self, path: str, roles: tuple[Role, ...]) -> "Dataset":
        """The rows of a file that a parameter names, with a column for each role."""
        raise InputError(f"{path} cannot be read while training a model inside another.")

    def shards(self) -> Shards:
        """An empty holder for data that training passes over many times."""
        return Shards()


class Dataset:
    """Rows that can be read many times, as batches with one column for each role.

    `columns` names the user's columns behind each role that is present. `dev` holds rows to tune
    on, if the user or the project gave any.
    """

    def __init__(
        self,
        read: Callable[[], Iterable[pa.RecordBatch]],
        columns: Columns,
        dev: "Dataset | None" = None,
        host: "Host | None" = None,
    ) -> None:
        self._read = read
        self.columns = columns
        self.dev = dev
        self.host = host or Host()
        self.token_bytes = TOKEN_BYTES  # Decides which rows are too long for the memory limit.

    @classmethod
    def of(cls, **columns: pa.Array) -> "Dataset":
        """Bound columns that are already in memory, by role."""
        batch = pa.RecordBatch.from_pydict(columns)
        return cls(lambda: [batch], {role: [role] for role in columns})

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        return self.batches()

    def batches(self, size: int = BATCH_BYTES) -> Iterator[pa.RecordBatch]:
        """Batches of about `size` bytes, cut in the same places however the rows were stored."""
        release_freed()
        yield from rebatch(map(self._checked, self._read()), size)
        release_freed()

    def _checked(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        check_long_rows(batch, self.token_bytes)
        return batch

    def column(self, role: str) -> Iterator[pa.Array]:
        """One role's values, batch by batch."""
        return (batch.column(role) for batch in self)

    def renamed(self, **roles: str) -> "Dataset":
        """These rows for another kind: `renamed(text="target")`."""
        old_names, new_names = list(roles.values()), list(roles)
        return Dataset(
            lambda: (batch.select(old_names).rename_columns(new_names) for batch in self),
            {new: self.columns[old] for new, old in roles.items()},
            self.dev and self.dev.renamed(**roles),
            self.host,
        )

    def filtered(self, keep: Callable[[pa.RecordBatch], BoolArray | pa.Array]) -> "Dataset":
        """The rows, and the dev rows, for which `keep` is true."""
        return Dataset(
            lambda: (batch.filter(keep(batch)) for batch in self),
            self.columns,
            self.dev and self.dev.filtered(keep),
            self.host,
        )

    def group(
        self, value: str, read: Callable[[], Iterable[pa.RecordBatch]], columns: Columns
    ) -> "Dataset":
        """The subset of these rows that `read` gives. A store may have its counts under `value`."""
        return Dataset(read, columns, host=self.host)

    def sample(self, rows: int, seed: int = 0) -> pa.RecordBatch:
        """Up to `rows` rows drawn evenly, in their order, in one pass."""
        random = np.random.default_rng(seed)
        kept, draws = [], np.zeros(0)  # The rows with the smallest draws so far are kept.
        for batch in self:
            kept.append(batch)
            draws = np.concatenate([draws, random.random(len(batch))])
            if len(draws) > rows:
                chosen = np.sort(np.argpartition(draws, rows)[:rows])
                kept, draws = [pa.concat_batches(kept).take(chosen)], draws[chosen]
        if not len(draws):
            raise no_usable_rows()
        return pa.concat_batches(kept)

    def counts(self, tokenizer: Any, order: int) -> "list[CountRun]":
        """The n-gram counts of `text`, as sorted runs. A project answers from its store."""
        from gramline.models.counting import count

        return count(self.column("text"), tokenizer, order)

    def shards(self) -> Shards:
        """An empty set of shards, kept wherever this dataset's work runs."""
        return self.host.shards()

    def read_file(self, path: str, roles: Iterable[Role]) -> "Dataset":
        """The rows of a file that a parameter names, in any format."""
        return self.host.read_file(path, tuple(roles))
