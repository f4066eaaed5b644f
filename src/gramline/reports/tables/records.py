"""Rows of the report tables as Python objects. Arrow filters them first, since tables are long."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from operator import attrgetter
from types import SimpleNamespace
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from gramline.reports.tables.schemas import TABLES

Row = SimpleNamespace
Tables = Mapping[str, pa.Table]

# The columns that can hold corpus text. Messages count, since they can quote a row.
_CORPUS_TEXT = {
    "runs": ["error"],
    "findings": ["message"],
    "rejects": ["reason", "text"],
    "versions": ["notes"],
    "decisions": ["reason"],
    "moved": ["ngram"],
    "buckets": ["example"],
    "examples": ["text", "url", "detail", "original"],
}


def with_all_columns(tables: Tables) -> dict[str, pa.Table]:
    """Every table with every column. An older store lacks some, which become null."""
    result = {}
    for name, definition in TABLES.items():
        table, schema = tables.get(name, pa.table({})), definition.schema
        columns = [
            table[field.name] if field.name in table.column_names else pa.nulls(len(table))
            for field in schema
        ]
        result[name] = pa.table(columns, schema.names).cast(schema, safe=False)
    return result


def without_corpus_text(tables: Tables) -> dict[str, pa.Table]:
    """The tables with null wherever corpus text can be, and no picture that quotes any."""
    result = with_all_columns(tables)
    for name, columns in _CORPUS_TEXT.items():
        result[name] = result[name].drop_columns(columns)
    result["tallies"] = where(result["tallies"], subject="language")
    pictures = result["pictures"]
    kept = [not msgspec.json.decode(p)["quotes_corpus"] for p in pictures["picture"].to_pylist()]
    result["pictures"] = pictures.filter(pa.array(kept, pa.bool_()))
    return with_all_columns(result)


def where(table: pa.Table, **equal: Any) -> pa.Table:
    for column, value in equal.items():
        table = table.filter(pc.equal(table[column], pa.scalar(value, table[column].type)))
    return table


def total(table: pa.Table, column: str) -> int:
    return int(pc.sum(table[column]).as_py() or 0)


def with_column(table: pa.Table, name: str, values: pa.Array | pa.ChunkedArray) -> pa.Table:
    """The table with other values in one of its columns."""
    return table.set_column(table.column_names.index(name), name, values)


def rows(table: pa.Table, *order: str, **equal: Any) -> list[Row]:
    """The rows whose columns have the `equal` values, sorted by the columns in `order`."""
    table = where(table, **equal)
    if order:
        table = table.sort_by([(column, "ascending") for column in order])
    return [Row(**row) for row in table.to_pylist()]


def grouped(items: Iterable[Row], *columns: str) -> dict[Any, list[Row]]:
    """Rows by their value in one column, or their values in several, in order of appearance."""
    groups: dict[Any, list[Row]] = defaultdict(list)
    key = attrgetter(*columns)
    for row in items:
        groups[key(row)].append(row)
    return dict(groups)


def newest(measurements: Iterable[Row], *columns: str) -> list[Row]:
    """Among rows that agree in `columns`, those that were measured last."""
    kept = []
    for group in grouped(measurements, *columns).values():
        last = max(row.measured for row in group)
        kept += [row for row in group if row.measured == last]
    return kept
