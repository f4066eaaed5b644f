"""`where` and `set`: SQL over each row."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import numpy as np
import pyarrow as pa

from gramline.cleaning.contract import Cleaner, Context, Outcome, reasons_from
from gramline.cleaning.cuts import Measured, Threshold, thresholds_in
from gramline.core.duck import connect, explained, literal
from gramline.core.errors import InputError
from gramline.core.limits import limits
from gramline.core.settings import Settings, about
from gramline.models.roles import column_of, find_column

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_POSITION = "_position_in_batch"


class WhereSettings(Settings, frozen=True, kw_only=True):
    condition: Annotated[str, about("SQL. Rows where it is false or null go.", min_length=1)]
    reason: Annotated[str | None, about("What to call the dropped rows. Else the SQL.")] = None


class Where(Cleaner[WhereSettings]):
    """Keeps the rows that meet an SQL condition."""

    name = "where"
    settings_type = WhereSettings

    _thresholds: dict[Threshold, str] | None = None  # Found with the first batch.

    def expressions(self) -> list[str]:
        return [self.settings.condition]

    def clean(self, batch: pa.RecordBatch) -> Outcome:
        condition = self.settings.condition
        with _connection(self.context) as connection, explained(f'where "{condition}"'):
            met = _evaluate(connection, self.context, batch, f"CAST(({condition}\n) AS BOOLEAN)")
            measured = self._measured(connection)
        reason = self.settings.reason or " ".join(condition.split())
        return Outcome(
            batch, reasons_from(~np.asarray(met.fill_null(False)), [reason]), measured=measured
        )

    def _measured(self, connection: "DuckDBPyConnection") -> list[Measured]:
        if self._thresholds is None:
            self._thresholds = thresholds_in(connection, self.settings.condition, "batch")
        if not self._thresholds:
            return []
        query = f"SELECT {', '.join(self._thresholds.values())} FROM batch ORDER BY {_POSITION}"
        columns = connection.sql(query).to_arrow_table().columns
        return [
            Measured.of(t, c.to_numpy()) for t, c in zip(self._thresholds, columns, strict=True)
        ]


class SetSettings(Settings, frozen=True, kw_only=True):
    columns: Annotated[
        dict[str, str], about("The SQL of each column. It may use those before it.", min_length=1)
    ]


class Set(Cleaner[SetSettings]):
    """Adds or replaces columns with SQL expressions."""

    name = "set"
    settings_type = SetSettings

    def expressions(self) -> list[str]:
        return list(self.settings.columns.values())

    def clean(self, batch: pa.RecordBatch) -> Outcome:
        with _connection(self.context) as connection:
            for name, expression in self.settings.columns.items():
                with explained(f'set {name} = "{expression}"'):
                    values = _evaluate(connection, self.context, batch, f"({expression}\n)")
                batch = self.context.write(batch, values, name)
        return Outcome(batch)


@contextmanager
def _connection(context: Context) -> "Iterator[DuckDBPyConnection]":
    """One thread's connection, since the threads work on different batches."""
    with connect(memory_share=0.5 / limits().threads) as connection:
        connection.execute("SET threads = 1; SET TimeZone = 'UTC'")
        connection.execute(f"SET file_search_path = {literal(str(context.folder))}")
        yield connection


def _evaluate(
    connection: "DuckDBPyConnection", context: Context, batch: pa.RecordBatch, expression: str
) -> pa.Array:
    """One value for each row. A role is also a column, under the role's name."""
    for role in context.columns:
        if not find_column(batch.schema, role) and (name := context.column(batch, role)):
            batch = batch.append_column(role, column_of(batch, name))
    numbered = batch.append_column(_POSITION, pa.array(np.arange(len(batch))))
    connection.register("batch", pa.table(numbered))
    # WHERE refuses windows and aggregates, whose values would depend on where batches are cut.
    connection.sql(f"SELECT 1 FROM batch WHERE {expression} IS NULL")
    found = connection.sql(f"SELECT {expression}, {_POSITION} FROM batch").to_arrow_table()
    if found.num_columns != 2 or len(found) != len(batch):
        raise InputError(f"{expression.strip()} must give one value for each row.")
    return found.column(0).combine_chunks().take(np.argsort(found.column(1).to_numpy()))
