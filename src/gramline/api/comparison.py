"""`gramline.compare`: two models on the same rows."""

from typing import Any, NamedTuple

import pyarrow as pa

from gramline.api.models import ColumnNames, Model, PathLike, opened
from gramline.core.limits import limited
from gramline.core.progress import say
from gramline.evaluation import comparison
from gramline.models.roles import check_roles, parse_columns, text_columns
from gramline.storage.readers import Input, ReadOptions


class Comparison(NamedTuple):
    """`difference` is B's value less A's. `better` is "a", "b", "neither", or null if unfair."""

    metrics: pa.Table
    moved: pa.Table
    warnings: list[str]


def compare(
    a: Model | PathLike,
    b: Model | PathLike,
    data: Any,
    columns: ColumnNames = None,
    *,
    rows: int = 5,
    metric: str | None = None,
    threads: int | None = None,
    **options: Any,
) -> Comparison:
    """Each metric that both models have, with the paired difference and its 95% interval.

    `moved` has the `rows` that favour B most, and then those that favour A most, by `metric` or
    else the first that is fair. Keyword `options` are those for reading files.
    """
    models = opened(a), opened(b)
    roles = [role for model in models for role in model.input_roles()]
    given = parse_columns(columns)
    check_roles(given, dict.fromkeys(roles))
    strings = text_columns(roles, given, *(model.state.columns for model in models))
    with limited(threads):
        batches = Input(data, ReadOptions.parse(options, "option"), strings, once=True)
        return as_tables(comparison.compare(*models, batches, given, rows=rows, metric=metric))


def as_tables(result: comparison.Comparison) -> Comparison:
    for warning in result.warnings:
        say(f"Warning: {warning}")
    return Comparison(
        _table(result.metrics, comparison.Difference._fields),
        _table(result.moved, comparison.Moved._fields),
        result.warnings,
    )


def _table(rows: list[Any], names: tuple[str, ...]) -> pa.Table:
    return pa.table({name: [getattr(row, name) for row in rows] for name in names})
